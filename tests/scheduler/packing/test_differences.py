import pytest

from crawlplatform.attempt.job_settings import FIXED
from scheduler.packing import differences
from scheduler.packing.checkout import Checkout
from scheduler.packing.contents import gather
from tests.support.checkouts import project


def contents(folder, files=None, **code):
    return gather(Checkout.read(project(folder, files, **code)), None, None)


def found(folder, files=None, **code):
    return [each.text for each in differences.find(contents(folder, files, **code))]


def settings(text):
    return {"shop/settings.py": f"ROBOTSTXT_OBEY = False\n{text}"}


def test_every_setting_that_a_node_fixes_is_explained():
    assert FIXED.keys() <= differences.OVERRIDES.keys()


def test_settings_that_stay_as_they_are_are_not_reported(tmp_path):
    text = "TELNETCONSOLE_ENABLED = False\n# LOG_FILE = 'a'\nFEEDS = {'s3://b/a.csv': {}}"
    files = settings(text) | {"shop/unused.py": "JOBDIR = 'a'", "shop/broken.py": "open(("}

    assert found(tmp_path, files, value="open('words.txt').read()") == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("LOG_FILE = os.environ.get('LOG')", "LOG_FILE is ignored"),
        ("JOBDIR: str = 'state'", "JOBDIR is ignored"),
        ("HTTPCACHE_ENABLED = True", "HTTPCACHE_ENABLED is on"),
        ("FILES_STORE = '/home/ann/files'", "FILES_STORE writes to /home/ann/files, which will be"),
        (r"IMAGES_STORE = r'C:\images'", r"IMAGES_STORE writes to C:\images"),
        ("FEEDS = {'out/%(name)s.csv': {'format': 'csv'}}", "FEEDS writes in a node's working"),
        ("FEEDS = {f'/srv/{DAY}.csv': {'format': 'csv'}}", "FEEDS writes to /srv/"),
        ("REDIS_URL = 'redis://:pw@localhost:6379'", "REDIS_URL names localhost"),
    ],
)
def test_a_setting_is_reported_with_its_place(tmp_path, text, words):
    [difference] = found(tmp_path, settings(text))

    assert difference.startswith(words)
    assert difference.endswith("(shop/settings.py:2)")


def test_imported_settings_and_a_spiders_own_are_found(tmp_path):
    files = settings("from .base import *") | {
        "shop/base.py": "JOBDIR = 'a'",
        "shop/more.py": "custom_settings = {'JOBDIR': 'b'}\nsettings.set('JOBDIR', 'c')",
    }

    [difference] = found(tmp_path, files)

    assert difference.endswith("(shop/base.py:1, shop/more.py:1, shop/more.py:2)")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("open('/etc/shop/words.txt')", "opens /etc/shop/words.txt, which will be a path on"),
        ("pathlib.Path('../words.txt')", "opens ../words.txt"),
        ("open('./private/key')", "not shipped because git ignores it"),
        ("load_dotenv()", "opens .env, which is not shipped because it is hidden"),
    ],
)
def test_a_path_that_a_node_will_lack_is_reported(tmp_path, code, words):
    files = {".gitignore": "private", "private/key": "", ".env": ""}

    [difference] = found(tmp_path, files, value=code)

    assert words in difference


def test_ignored_files_in_the_package_and_the_default_for_robots_txt_are_reported(tmp_path):
    files = {".gitignore": "local.py", "shop/local.py": "", "shop/settings.py": ""}

    assert found(tmp_path, files) == [
        "ROBOTSTXT_OBEY is not set, and is on by default.",
        "Not shipped, because git ignores them: shop/local.py.",
    ]


def test_pins_and_python_are_compared(tmp_path):
    pyproject = 'project = {requires-python = "<3.10", dependencies = ["Scrapy==2.5", "lxml>=4"]}'
    packed = contents(tmp_path, {"pyproject.toml": pyproject})

    [pin] = differences.of_pins(packed)
    [python] = differences.of_installation(packed, ["3.12.1", "3.11.7"])

    assert pin.text.startswith("The project requires Scrapy==2.5, and the platform runs on Scrapy")
    assert python.text == "The project requires Python <3.10, and runs on 3.11.7, 3.12.1 here."
    assert differences.of_installation(packed, ["3.12.1", "3.9.2"]) == []
