import pytest

from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.store.schedules import globs, schedules
from tests.support.windows import products, window


def test_a_glob_matches_whole_names_in_their_case(driver):
    for name in ("a_1", "a-1", "a-2", "a-10", "A-1", "b.1"):
        driver.schedule(name)

    def matching(glob):
        return " ".join(driver.do(globs.matching, glob))

    assert matching("*") == "A-1 a-1 a-10 a-2 a_1 b.1"
    assert matching("a-?") == "a-1 a-2"
    assert matching("a_*") == "a_1"
    assert matching("b.1, a-[!2]*,a-1,") == "a-1 a-10 b.1"
    with pytest.raises(NotFoundError, match=r"no schedule matches 'c\*'"):
        matching("a*,c*")
    with pytest.raises(NotFoundError, match="there is no schedule 'a'"):
        matching("a*,a")


@pytest.mark.parametrize("glob", ["", " , ", "a[", "a[]", "a b", "a%", "é*", "*" * 200])
def test_a_malformed_glob_is_refused(driver, glob):
    with pytest.raises(InvalidError, match="schedules: "):
        driver.do(globs.matching, glob)


def test_a_removed_schedule_is_found_only_by_its_name(driver):
    driver.schedule("old")
    window(driver, products(1))
    driver.do(schedules.remove, "old")
    driver.schedule("other")

    assert driver.do(globs.matching, "o*") == ["other"]
    assert driver.do(globs.matching, "o*,old") == ["old", "other"]
