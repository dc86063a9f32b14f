import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.extract.block_detection import STAT_NAMES, PageProblem, detect_problem

SCRIPT = '<script src="/app.js"></script>'
PROSE = f"<p>{'Plenty of words here. ' * 50}</p>"
MENU = f"<nav>{'<a href=/x>Some section</a>' * 20}</nav>"
WIDGET = '<div class="g-recaptcha"></div>'


@pytest.mark.parametrize(
    ("status", "body", "problem"),
    [
        (200, f'<div id="root"></div>{SCRIPT}', PageProblem.NEEDS_JAVASCRIPT),
        (200, f"{MENU}<app-root>Loading...</app-root>{SCRIPT}", PageProblem.NEEDS_JAVASCRIPT),
        (
            200,
            f'<h1>Listings</h1><a href="/">Home</a><ul id="films"></ul>{SCRIPT}',
            PageProblem.NEEDS_JAVASCRIPT,
        ),
        (
            200,
            f"<noscript>You need to enable JavaScript to run this.</noscript>{SCRIPT}",
            PageProblem.NEEDS_JAVASCRIPT,
        ),
        (200, '<script>location = "/new"</script>', PageProblem.NEEDS_JAVASCRIPT),
        (200, f'{PROSE}<div id="app"></div>{SCRIPT}', None),
        (200, f"<h1>Short</h1><a href=/>Home</a>{SCRIPT}", None),
        (200, '<div id="app"></div><script type="application/ld+json">{}</script>', None),
        (200, f'{MENU * 5}<div id="app"></div>{SCRIPT}', PageProblem.NEEDS_JAVASCRIPT),
        (
            200,
            "<a href=/>Some quotes</a> <script>document.write('<p>')</script>",
            PageProblem.NEEDS_JAVASCRIPT,
        ),
        (403, 'Members only<script src="/recaptcha/index.js"></script>', PageProblem.FORBIDDEN),
        (404, f'<div id="root"></div>{SCRIPT}', None),
        (
            403,
            "<body><script>window._cf_chl_opt = {}</script>Verify you are human",
            PageProblem.BLOCK_PAGE,
        ),
        (200, "<h1>Pardon Our Interruption</h1>", PageProblem.BLOCK_PAGE),
        (403, "<h1>Members only</h1>", PageProblem.FORBIDDEN),
        (403, "", PageProblem.FORBIDDEN),
        (403, WIDGET, PageProblem.CAPTCHA),
        (
            200,
            '<form action="/validateCaptcha">Type the characters you see</form>',
            PageProblem.CAPTCHA,
        ),
        (200, "<h1>Please solve this CAPTCHA to go on</h1>", PageProblem.CAPTCHA),
        (429, f"Are you a robot?{WIDGET}", None),
        (200, f'<input type="password">Prove you are human{WIDGET}', None),
        (200, f"Subscribe to our letter{WIDGET}", None),
        (200, f"<h1>Are you a robot? A history of the CAPTCHA</h1>{PROSE}", None),
    ],
)
def test_block_pages_and_empty_pages_are_told_from_real_ones(status, body, problem):
    assert detect_problem(status, body.encode()) == problem


@given(
    st.binary()
    | st.lists(st.sampled_from([b"<", b"<!--", b"<?xml?>", b"\0", b"\xff\xfe", b"<body>"])).map(
        b"".join
    )
)
def test_random_bytes_never_raise_or_count_as_a_block_page(body):
    assert detect_problem(200, body) is None


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", PageProblem.NEEDS_JAVASCRIPT),
        ("<p>Something went wrong</p>", PageProblem.NEEDS_JAVASCRIPT),
        ("<p>Sold out</p>", None),
    ],
)
def test_a_rendered_page_is_empty_only_if_it_shows_nothing_or_an_error(content, problem):
    body = f'{MENU}<noscript>Enable JavaScript</noscript><div id="app">{content}</div>{SCRIPT}'

    assert detect_problem(200, body.encode(), rendered=True) == problem


def test_every_problem_is_counted_under_its_released_stat_name():
    names = [STAT_NAMES[problem] for problem in PageProblem]

    assert names == ["shell", "miss", "refusal", "wall", "captcha"]
