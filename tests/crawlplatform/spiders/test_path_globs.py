import pytest

from crawlplatform import Task
from crawlplatform.spiders.site.options import SiteOptions


@pytest.mark.parametrize(
    ("include", "exclude", "path", "is_allowed"),
    [
        ("/docs/*", "", "/docs/", True),
        ("/docs/*", "", "/docs/a/b?c=1", True),
        ("/docs/*", "", "/blog/docs/a", False),
        ("/docs/* /faq", "", "/faq", True),
        ("/faq", "", "/faq2", False),
        ("/docs/*", "/docs/old/* *.pdf", "/docs/old/a", False),
        ("", "*?sort=*", "/list?sort=up", False),
        ("", "*?sort=*", "/resort=1", True),
        ("", "*[0]=*", "/?tag%5B0%5D=a", False),
        ("/café/*", "", "/caf%C3%A9/a", True),
        ("/caf%C3%A9/*", "", "/caf%c3%a9/a", True),
        ("/", " ", "", True),
    ],
)
def test_a_glob_matches_the_whole_path_and_query(include, exclude, path, is_allowed):
    options = SiteOptions().updated(include=include, exclude=exclude)

    assert options.allows(f"https://example.com{path}") == is_allowed


def test_a_tasks_columns_replace_the_arguments():
    task = Task("a", {"Include": "/b/*", "Extract": "Text, markdown"})
    options = SiteOptions().updated(include="/a/*").for_task(task)

    assert [options.allows(f"http://x/{name}/") for name in "ab"] == [False, True]
    assert options.extract == ("text", "markdown")


@pytest.mark.parametrize("globs", ["docs/*", "https://example.com/docs/*", "/a/*, /b/*", "/a*,/b*"])
def test_a_glob_that_could_never_match_is_refused(globs):
    with pytest.raises(ValueError, match="include must be paths separated by spaces"):
        SiteOptions().updated(include=globs)
