"""The ledger's story, on the page and in `explain`."""

import shutil
from itertools import pairwise

import pytest

import auditor
from tests.page.looking import WIDTHS, opened, shown
from tests.support import REPOSITORY
from tests.triage.helpers import Bucket, cli, damage, kernel, output

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Four commits, one a night. One race comes to master and then to a branch, one is fixed, and one stops dumping."""
    bucket = Bucket(tmp_path_factory.mktemp("story"))
    for day in (1, 2, 3, 4):
        bucket.dump(day, case="master", racy=day >= 2)
        bucket.dump(day, case="release", racy=day == 4)
        bucket.dump(day, case="mended", name="mended", racy=day < 4)
        if day == 1:
            bucket.dump(day, case="silent", name="silent")
        if day == 4:
            damage(bucket.dump(day, case="torn"))
        accepted = [{"case": "torn", "gaps": True, "reason": "known"}]
        bucket.scan(labels={"commit": f"c{day}"}, max_age="36h" if day == 4 else None, suppress=accepted)
    return bucket


def test_each_cause_says_since_when_in_which_case(visit, story):
    page = visit(auditor.render_report(story.store))
    assert page.inner_text("h1") == "2 open errors, 1 of them new"  # that one is open on master too
    assert page.locator("#states dd").all_inner_texts() == ["1", "2", "1", "0"]
    page.select_option("[name=case]", "master")
    assert shown(page) == ["open"]
    told = page.inner_text(".cause:visible .cases")
    assert "Open since 2026-01-02 02:00 (commit=c2). Last clean on 2026-01-01 02:00" in told
    assert ([f"master/{output(day)}" in told for day in (1, 2, 3, 4)], "release" in told) == (
        [False, *[True] * 3],
        False,
    )
    page.click("#states a:text('fixed')")
    page.wait_for_selector("[data-state=fixed][open]")
    assert shown(page, "kernel") == ["mended"]
    assert "Fixed on 2026-01-04 02:00 (commit=c4)" in page.inner_text(".cause:visible")
    assert "No dump since 2026-01-01 02:00. It has 1 open fault." in page.inner_text("#missing li:has-text('silent')")
    assert "a suppression accepts this" in page.inner_text("#unchecked li:has-text('torn')")


@pytest.mark.parametrize("is_gone", [False, True])
def test_the_headline_agrees_with_the_gate_on_a_test_that_was_killed(visit, nights, is_gone):
    damage(nights.dump(1, case="a", racy=False))
    nights.dump(2, case="a", racy=False)
    assert nights.scan(fail_on="open").exit_code == 0
    page = visit(auditor.render_report(nights.store))
    assert (page.inner_text("h1"), page.locator("header a").count()) == ("No open errors", 0)
    assert "It exited 0 with --fail-on open" in page.inner_text("header")
    assert "a later dump makes up for this" in page.inner_text("#unchecked .rows")

    damage(killed := nights.dump(2, case="z", racy=False))
    nights.scan()
    if is_gone:
        shutil.rmtree(killed)
    assert nights.scan(fail_on="open").exit_code == 3
    page = visit(auditor.render_report(nights.store))
    assert page.inner_text("h1") == "No open errors, but not all was checked"
    assert page.inner_text("header a") == "1 case not fully checked"
    assert page.locator("#unchecked .rows > li > span code").all_inner_texts() == [f"z/{output(2)}", f"a/{output(1)}"]


def test_the_same_gap_of_many_nights_is_one_row(visit, nights):
    for case, day in (("a", 1), ("a", 2), ("a", 3), ("b", 2)):
        damage(nights.dump(day, case=case, racy=False))
    nights.scan()
    page = visit(auditor.render_report(nights.store))
    assert page.locator("#unchecked .rows > li > span").all_inner_texts() == [
        f"a/{output(3)} unreadable and 2 more traces of this case",
        f"b/{output(2)} unreadable",
    ]
    assert "--top 0" not in page.inner_text("#unchecked")


def test_each_case_has_its_own_reason_for_a_suppression(visit, nights):
    for case in "ab":
        nights.dump(1, case=case)
    nights.scan(suppress=[{"case": case, "reason": f"ticket {case}"} for case in "ab"])
    page = visit(auditor.render_report(nights.store), "#state=suppressed")
    reasons = [page.inner_text(f"[data-case={case}] .notice") for case in "ab"]
    assert (
        reasons == page.locator(".cause .notice").all_inner_texts() == ["Suppressed: ticket a", "Suppressed: ticket b"]
    )


def test_a_cause_stands_since_its_earliest_case(visit, nights):
    for case, days in (("z", ("20251230", "20260101")), ("a", ("20260101",))):
        for day in days:
            nights.add(f"{case}/output_{day}_020000_000001_100_host", kernel())
    nights.scan()
    assert visit(auditor.render_report(nights.store)).inner_text(".spread") == "2 cases · since 2025-12-30"


def test_each_stream_says_how_it_stands_and_leads_to_its_causes(visit, nights):
    for day in (1, 2):
        for branch, name, is_racy in (("main", "demo", True), ("fix&co", "other", day == 2), ("stable", "demo", False)):
            nights.add(f"{branch}/c{day}/gemm/{output(day)}", kernel(name, is_racy))
        nights.scan(label_pattern=r"corpus/(?P<branch>[^/]+)/(?P<commit>c\d)")
    page = visit(auditor.render_report(nights.store), width=360)
    assert [row.split("\n") for row in page.locator("#streams li").all_inner_texts()] == [
        [f"branch={branch}", standing, "Last dump 2026-01-02 02:00, of c2"]
        for branch, standing in (
            ("fix&co", "1 new error"),
            ("main", "1 error still open"),
            ("stable", "No open errors"),
        )
    ]
    assert page.locator("#streams a[href]").count() == 2
    page.click("#streams a")
    page.wait_for_selector("[name=stream].chosen")
    assert shown(page, "kernel") == ["other"]
    told = page.inner_text(".cause:visible .cases")
    assert "gemm branch=fix&co\nOpen since 2026-01-02 02:00 (commit=c2)" in told and "main/" not in told


def test_the_trend_has_the_open_faults_of_each_night(visit, story):
    page = visit(auditor.render_report(story.store))
    titles = page.eval_on_selector_all("#trend ol li", "all => all.map(one => one.title.split(',')[0])")
    assert titles == [f"2026-01-0{day}: {errors} error" for day, errors in ((1, 2), (2, 3), (3, 3), (4, 3))]
    heights = [bar.bounding_box()["height"] for bar in page.locator("#trend ol .bar").all()]
    assert heights[0] / heights[1] == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("days", [2, 7, 11, 60])
def test_the_dates_of_the_trend_never_overlap(visit, nights, days):
    for stamp in ("20251231", f"2026{1 + (days - 2) // 31:02}{1 + (days - 2) % 31:02}"):
        nights.add(f"a/output_{stamp}_020000_000001_100_host", kernel())
    nights.scan()
    page = visit(auditor.render_report(nights.store))
    assert page.locator("#trend ol li").count() == days
    for width in (320, *WIDTHS):
        page.set_viewport_size({"width": width, "height": 800})
        boxes = [label.bounding_box() for label in page.locator("#trend time").all()]
        assert len(boxes) > 1
        assert all(left["x"] + left["width"] + 2 <= right["x"] for left, right in pairwise(boxes))
        assert boxes[-1]["x"] + boxes[-1]["width"] <= width


def test_a_fault_is_followed_from_an_older_release_and_by_its_former_fingerprint(visit, nights, tmp_path):
    """So no earlier run is ever beyond comparison."""
    nights.dump(1)
    former = nights.scan().violations["fingerprint"][0]
    nights.empty()
    nights.dump(2, split=True)
    assert nights.scan().violations["fingerprint"][0] != former
    page = visit(auditor.render_report(nights.store), f"#{former[:8]}")
    assert (shown(page), len(opened(page))) == (["open"], 1)

    old = shutil.copytree(REPOSITORY / "tests" / "fixtures" / "store-format-1", tmp_path / "old")
    page = visit(auditor.render_report(old))
    assert page.locator(".cause:has(.picture)").count() == len(shown(page)) > 0


def test_a_damaged_earlier_run_is_named_as_the_reason(visit, nights):
    nights.dump(1)
    first = nights.scan().run
    (nights.store / "_sightings" / f"run={first}" / "part-0.parquet").write_bytes(b"torn")
    nights.dump(2)
    nights.scan()
    notice = visit(auditor.render_report(nights.store)).inner_text("header .notice")
    assert "An earlier run is damaged" in notice
    assert first in notice


def test_explain_tells_the_state_in_each_case_even_after_a_prune(story, tmp_path):
    store = shutil.copytree(story.store, tmp_path / "store")
    auditor.prune(store, keep=1)
    faults = auditor.history(store)
    printed = cli("explain", store, faults.filter(case="master")["fingerprint"][0]).stdout
    assert "\nopen: Open in case master since 2026-01-02 02:00" in printed
    assert "\nnew: Open in case release since 2026-01-04 02:00 (commit=c4)." in printed
    printed = cli("explain", store, faults.filter(case="mended")["fingerprint"][0]).stdout
    assert "\nfixed: Fixed in case mended on 2026-01-04" in printed
