"""The log forgets old dumps, and no fault's life may change for that."""

import pytest

import auditor
from auditor.triage.ledger import forgetting
from tests.triage.helpers import Bucket

# Each night's dumps, as whether they race and the rows of their argument.
STORIES = {
    "shapes fixed in turn": (0, [[(True, 64), (True, 32)], [(False, 64)], [(False, 32)], [(False, 32)], [(False, 32)]]),
    "one shape left to fix": (
        0,
        [[(True, 64), (True, 32)], [(False, 64)], [(False, 16)], [(False, 16)], [(False, 32)]],
    ),
    "moves to another shape": (
        1,
        [[(True, 64)], [(True, 32)], [(True, 32)], [(False, 64)], [(True, 32)], [(True, 32)]],
    ),
    "clean retries": (1, [[(True, 64)], [(True, 64), (False, 64)], [(True, 64)], [(True, 64)]]),
    "clean retries, more room": (
        2,
        [[(True, 64)], [(True, 64), (False, 64)], [(True, 64)], [(True, 64)], [(True, 64)]],
    ),
}


@pytest.mark.parametrize(("room", "story"), STORIES.values(), ids=STORIES)
def test_a_life_is_told_alike_with_little_room(tmp_path, monkeypatch, room, story):
    whole, bounded = Bucket(tmp_path / "whole"), Bucket(tmp_path / "bounded")
    for day, dumps in enumerate(story, 1):
        for at, (racy, rows) in enumerate(dumps):
            whole.dump(day, f"02000{at}", racy=racy, rows=rows)
    whole.scan()
    monkeypatch.setattr(forgetting, "REMEMBERED", room)
    for day, dumps in enumerate(story, 1):
        for at, (racy, rows) in enumerate(dumps):
            bounded.dump(day, f"02000{at}", racy=racy, rows=rows)
        bounded.scan()
        bounded.empty()
    columns = "state", "first_seen", "opened_at", "fixed_at", "reopened", "seen"
    assert auditor.history(bounded.store)[columns].rows() == auditor.history(whole.store)[columns].rows()
