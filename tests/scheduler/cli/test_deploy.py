from scheduler.cli.deploy import _describe_unverified


def test_the_schedules_that_cannot_be_verified_take_one_line():
    obstacles = {f"p{n}": f"job id{n} has no archive" for n in range(190)} | {
        "new": "it has no job"
    }

    line = _describe_unverified([{"schedule": k, "obstacle": v} for k, v in obstacles.items()])

    assert line == (
        "Not verified: p0 and 189 more, because job id0 has no archive. new, because it has no job."
    )
