import shutil

import pytest
from playwright.sync_api import sync_playwright

import auditor
from tests.runtime.helpers import copy_of
from tests.support import EXAMPLES, SNAPSHOTS, require
from tests.triage.conftest import mixed_store, nights  # noqa: F401
from tests.triage.helpers import Bucket, kernel, output

FLOOD = 230


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page's text, offline. Any dialog, console message or request for something else fails the test."""
    path, events = tmp_path / "report.html", []

    def note(happening):
        if not getattr(happening, "url", "").startswith(tmp_path.as_uri()):
            events.append(happening)

    def visit(text, fragment="", width=1280):
        path.write_text(text, encoding="utf-8")
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri() + fragment)
        return tab

    for event in (watched := ("console", "pageerror", "dialog", "request")):
        tab.on(event, note)
    yield visit
    for event in watched:
        tab.remove_listener(event, note)
    assert events == []


@pytest.fixture(scope="session")
def mixed(mixed_store):  # noqa: F811
    return auditor.render_report(mixed_store)


@pytest.fixture(scope="session")
def flood_store(tmp_path_factory):
    """A night with more new races than a page draws, and one cause each that is open, fixed and suppressed."""
    bucket = Bucket(tmp_path_factory.mktemp("flood"))
    for day in (1, 2):
        bucket.add(f"mended/{output(day)}", kernel("mended", racy=day == 1))
        bucket.add(f"accepted/{output(day)}", kernel("accepted"))
        copy_of(SNAPSHOTS / "deadlock" / "dump", bucket.corpus / "hang" / output(day))
        if day == 2:
            for number in range(FLOOD):
                bucket.add(f"flood{number}/{output(day)}", kernel(f"kernel{number or ''}"))
            copy_of(EXAMPLES / "killed_before_flush", bucket.corpus / "killed" / output(day))
        bucket.scan(suppress=[{"kernel": "accepted", "reason": "known"}])
    return bucket.store


@pytest.fixture(scope="session")
def flood(flood_store):
    return auditor.render_report(flood_store)
