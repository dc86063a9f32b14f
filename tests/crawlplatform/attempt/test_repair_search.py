from crawlplatform.attempt.repair.search import SearchRequest, search
from crawlplatform.protocol import Launch, RepairOrder


def test_without_the_good_jobs_folders_the_search_says_that_they_have_expired(tmp_path):
    order = RepairOrder.model_construct(folders=[])
    launch = Launch.model_construct(repair=order)
    request = SearchRequest(launch=launch, shadowed={}, egg=tmp_path / "egg")

    assert search(request, tmp_path).findings.error == "the last good job's archive has expired"
