import shutil

import pytest
from playwright.sync_api import sync_playwright

import auditor
from auditor.core.evidence import Evidence
from auditor.report.html import page as html
from auditor.report.html.pictures import pictures_of
from auditor.triage.causes import with_parsed_evidence
from tests.support import require

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, mixed_store, tmp_path):
    """The report, offline. Any request, dialog or console message fails the test."""
    path = tmp_path / "report.html"
    path.write_text(auditor.render_report(mixed_store), encoding="utf-8")
    page, events = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: events.append(happening))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert events == [path.as_uri()]


def shown(page, attribute="state"):
    return [cause.get_attribute(f"data-{attribute}") for cause in page.locator(".cause:visible").all()]


def test_the_page_has_totals_trend_causes_and_gaps(page, mixed_store):
    verdicts = auditor.open_store(mixed_store).run().manifest["totals"]["verdicts"]
    assert page.locator("#verdicts dd").all_inner_texts() == list(map(str, verdicts.values()))
    assert page.locator("h1").inner_text().startswith("1 new error ")
    assert page.locator("#trend .bar.violations:visible").count() == 2
    assert list(dict.fromkeys(shown(page))) == ["new", "unresolved", "not_rechecked", "resolved", "suppressed"]
    assert page.locator(".cause:has(.picture)").count() == len(shown(page))
    assert "missing edge" in page.locator(".cause .picture").first.text_content()
    assert "The two queues" in page.locator("[data-kind=superkernel]").text_content()
    assert "dyn_stitch_edges.csv is empty" in page.locator("#unchecked").inner_text()
    assert "Suppression unused (tensor gone)" in page.locator("#suppressions").inner_text()


def test_filters_and_search(page):
    everything = shown(page)
    page.select_option("[name=kind]", "graph")
    assert shown(page, "rule") == ["gather-feeds-gather"]
    page.select_option("[name=state]", "resolved")
    assert (shown(page), page.locator("#nothing").is_visible()) == ([], True)
    page.select_option("[name=kind]", "")
    assert shown(page) == ["resolved"]
    page.select_option("[name=state]", "")
    page.fill("#search", "ACCEPTED demo.py:11")
    page.press("#search", "Enter")
    assert (shown(page), page.locator("#shown").inner_text()) == (["suppressed"], "1")
    page.fill("#search", "")
    assert shown(page) == everything


def test_names_stay_text(page):
    assert page.locator("img, b, i").count() == 0
    assert page.locator("script").count() == 1
    assert "=1+1<img src=x onerror=alert(1)></script>\\x1b[2J'&{{7*7}}" in page.locator("summary").first.inner_text()


def test_a_page_that_would_be_too_large_says_what_it_left_out(mixed_store, monkeypatch):
    most = len(auditor.render_report(mixed_store).encode()) - 1
    monkeypatch.setattr(html, "MOST_BYTES", most)
    page = auditor.render_report(mixed_store)
    assert len(page.encode()) <= most
    assert 'id="left-out"' in page
    assert 'data-state="new"' in page.partition("<body>")[2]


def test_each_finding_of_the_samples_has_a_picture(samples):
    sources = samples / "runtime" / "constructed", samples / "graph" / "faulty", samples / "superkernel"
    findings = with_parsed_evidence(auditor.check(sources).violations)
    assert len({finding["rule"] for finding in findings}) > 20
    for finding in findings:
        pictures = pictures_of(Evidence.of(finding["evidence"]))
        assert pictures, finding["rule"]
        assert all(picture.shapes for picture in pictures), finding["rule"]
        assert (pictures[0].caption == "The cycle") == finding["rule"].endswith("cycle") or "path" in finding[
            "evidence"
        ]
