"""A failing Hub ends in one commit, or else in one message."""

import pytest

import subwordlab
from pipelines.push import repository
from pipelines.push.repository import with_retries
from tests.support.hub import Answer


@pytest.mark.parametrize(
    ("error_type", "message"),
    [
        (PermissionError, "no permission"),
        (FileNotFoundError, "upload failed"),
        (TimeoutError, "connection"),
    ],
)
def test_the_errors_that_xet_raises(monkeypatch, error_type, message):
    def attempt():
        raise error_type("from the storage")

    monkeypatch.setattr(repository, "_BACKOFF_SECONDS", (0,))
    with pytest.raises(subwordlab.UserError, match=message):
        with_retries(attempt, "user/m", lambda event: None)


def test_transient_failures_end_in_one_commit(hub, push, small_run):
    hub.faults = {
        "create": [Answer(429, b"", {"Retry-After": 7})],
        "preupload": [Answer(503)],
        "store": ["drop"],
        "commit": ["drop", "lose"],
    }
    outcome = push(small_run, "user/m", "--json")
    assert (outcome.json["commit"], hub.commits) == (hub.head("user/m"), ["user/m"])
    assert "Trying again in 7 s" in outcome.err and not any(hub.faults.values())


@pytest.mark.parametrize(
    ("route", "fault", "message", "requests"),
    [
        ("commit", "drop", "connection", 4),
        ("store", "drop", "connection", 24),
        ("commit", Answer(429), "rate limit", 4),
        ("info", Answer(429, b"", {"RateLimit": '"api";r=0;t=280'}), "in 280 s", 1),
        ("info", Answer(200, b"<html>Sign in to the network"), "is not the Hub's", 4),
        ("commit", Answer(413, {"error": "Quota exceeded"}), "Quota exceeded", 1),
    ],
)
def test_lasting_failures_end_in_one_message(hub, push, small_run, route, fault, message, requests):
    hub.faults[route] = [fault] * 50
    assert message in push(small_run, "user/m").error
    assert (hub.requests.count(route), hub.commits) == (requests, [])
