import pytest

from tests.release.versions import RELEASED_COMMITS, install


@pytest.fixture(scope="session", params=RELEASED_COMMITS)
def release(request, tmp_path_factory):
    return install(request.param, tmp_path_factory.mktemp("release"))
