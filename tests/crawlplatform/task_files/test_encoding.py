import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError
from crawlplatform.task_files.entries import read_tasks


def read(content, encoding=""):
    task_file = read_tasks(io.BytesIO(content), encoding=encoding)
    return [key for key, _ in task_file.entries], task_file.encoding


def saved(keys, encoding):
    return "\r\n".join(["key", *keys]).encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("windows-1251", "чайник"),
        ("windows-1251", "чайник утюг холодильник"),
        ("windows-1251", "Київ Львів Харків"),
        ("koi8-r", "чайник утюг холодильник"),
        ("cp866", "чайник утюг холодильник"),
        ("windows-1250", "Łódź Gdańsk Wrocław Białystok"),
        ("windows-1250", "Plzeň Třebíč Děčín Kroměříž"),
        ("windows-1253", "Αθήνα Θεσσαλονίκη Πάτρα"),
        ("windows-1254", "Eskişehir Diyarbakır Muğla Şanlıurfa"),  # noqa: RUF001
        ("windows-1255", "ירושלים חיפה נתניה"),
        ("windows-1256", "القاهرة الرياض بيروت"),
        ("cp874", "กรุงเทพมหานคร เชียงใหม่ ภูเก็ต"),
        ("cp932", "東京都 大阪府 さいたま市"),
        ("gb18030", "北京市 上海市 广州市 电水壶"),
        ("big5", "臺北市 高雄市 臺中市 電熱水壺"),
        ("cp949", "서울특별시 부산광역시 인천광역시"),
        ("utf-8", "Köln чайник 東京都"),
        ("utf-8", "007 010"),
    ],
)
def test_a_short_list_is_read_in_its_own_encoding(encoding, words):
    assert read(saved(words.split(), encoding)) == (words.split(), encoding)


@pytest.mark.parametrize(
    "key",
    [
        *("Köln", "café", "José", "Peña", "naïve", "São Paulo", "Forêt", "Sørensen", "Niccolò"),
        *("Straße", "É", "à", "£5", "€20", "5°", "½", "©2020", "O\u2019Brien", "a\xa0b"),
    ],
)
def test_one_accent_is_windows_1252(key):
    assert read(saved(["007", key], "cp1252"))[0] == ["007", key]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("is_stated", [False, True])
def test_a_byte_order_mark_names_the_encoding(encoding, is_stated):
    content = "\ufeffkey\r\nчайник".encode(encoding)  # noqa: RUF001
    stated = encoding.removesuffix("-le").removesuffix("-be") if is_stated else ""
    assert read(content, stated) == (["чайник"], encoding)


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_the_encoding_may_show_only_at_the_end_of_a_large_file(ending):
    content = ending.join(["key", *["1" * 1000] * 1100, "чайник\x1a"]).encode("cp1251")
    keys, encoding = read(content)
    assert (keys[-1], encoding) == ("чайник", "windows-1251")


@pytest.mark.parametrize("key", ["%PDF-ö", "<meta charset=gb18030>öö", "+AGE-", "~{<:~}"])
def test_a_key_is_not_taken_for_a_declaration_of_the_format(key):
    assert read(saved([key], "utf-8")) == ([key], "utf-8")


@given(st.lists(st.text(st.characters(categories=["L", "Nd", "Sc"]), min_size=1), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(words):
    keys = [f"1{word}1" for word in words]
    assert read(saved(keys, "utf-8")) == (keys, "utf-8")


@given(st.binary(), st.sampled_from(["", "utf-8", "utf-16", "utf-32", "cp1251", "sjis", "idna"]))
def test_any_bytes_give_valid_keys_or_a_clear_error(content, encoding):
    try:
        keys, _ = read(b"key\n" + content, encoding)
    except InvalidError:
        return
    assert all(key.encode() for key in keys)


@pytest.mark.parametrize(
    ("stated", "codec", "key", "reported"),
    [
        ("Windows-1250", "cp1250", "Peńa", "windows-1250"),
        ("win-1251", "cp1251", "я", "windows-1251"),
        ("1257", "cp1257", "Rīga", "windows-1257"),
        ("latin1", "cp1252", "€20", "windows-1252"),
        ("Shift_JIS", "cp932", "①", "cp932"),
        ("macintosh", "mac-roman", "Köln", "mac-roman"),
        ("utf-16", "utf-16-le", "Köln", "utf-16-le"),
        ("UTF-16BE", "utf-16-be", "Köln", "utf-16-be"),
    ],
)
def test_a_stated_encoding_is_used(stated, codec, key, reported):
    assert read(saved([key], codec), stated) == ([key], reported)


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "undefined", "a\0b", " "])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InvalidError, match=r"there is no encoding .* such as utf-8"):
        read(b"key\n1", name)


@pytest.mark.parametrize(
    ("codec", "stated", "message"),
    [
        ("cp1251", "utf-8", "line 3: it is not utf-8; set encoding to the right one"),
        ("cp1251", "utf-16", "it is not utf-16"),
        ("utf-8", "cp1251", "it is UTF-8, not windows-1251; leave encoding out"),
        ("utf-8-sig", "cp1251", "its byte order mark says that it is utf-8, not cp1251"),
        ("utf-16", "utf-8", "its byte order mark says that it is utf-16-le, not utf-8"),
    ],
)
def test_a_wrong_encoding_is_refused(codec, stated, message):
    with pytest.raises(InvalidError, match=message):
        read(saved(["007", "чайник"], codec), stated)


def test_utf16_without_a_byte_order_mark_asks_for_the_encoding():
    with pytest.raises(InvalidError, match="if it is UTF-16, set encoding to utf-16"):
        read(saved(["007"], "utf-16-le"))


def test_a_utf8_file_with_a_line_in_another_encoding_is_refused():
    content = saved(["Köln", "München", ""], "utf-8") + "Zürich".encode("cp1252")
    with pytest.raises(InvalidError, match=r"mostly UTF-8, but not in 'Z\?rich'"):
        read(content)


def test_a_workbook_has_no_encoding():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["чайник"])
    book.save(file)
    assert read(file.getvalue(), "cp1251") == (["чайник"], None)
