"""What the page says and draws, in a browser."""

import json

import pytest

import auditor
from auditor.core.evidence import Evidence
from auditor.report.html import page as html
from auditor.report.html.pictures import pictures_of
from auditor.report.source_files import SourceRoot
from auditor.triage.causes import with_parsed_evidence
from tests.page.looking import WIDTHS, clipped, red_tensors, shown
from tests.runtime.builder import OUT, TEMP, Builder, read, write
from tests.support import EXAMPLES, SNAPSHOTS

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def every_rule():
    return auditor.check(SNAPSHOTS)


def open_all(page):
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    return page


def test_the_page_has_totals_causes_and_gaps(visit, mixed, mixed_store):
    page = visit(mixed)
    verdicts = auditor.open_store(mixed_store).run().manifest["totals"]["verdicts"]
    assert page.locator("#verdicts dd").all_inner_texts() == list(map(str, verdicts.values()))
    assert page.locator(".cause:has(.picture)").count() == len(shown(page))
    assert "dyn_stitch_edges.csv is empty" in page.inner_text("#unchecked")
    assert "Suppression unused (tensor gone)" in page.inner_text("#suppressions")


@pytest.mark.parametrize(
    ("source", "headline"),
    [
        (EXAMPLES / "war_buffer", "1 error"),
        (EXAMPLES / "producer_consumer", "No errors"),
        (EXAMPLES / "killed_before_flush", "No errors, but not all was checked"),
        (SNAPSHOTS / "unwritten-read", "No errors, but 1 warning"),
    ],
)
def test_the_headline_of_a_check(visit, source, headline):
    assert visit(html.check_page(auditor.check(source, select=["runtime"]))).inner_text("h1") == headline


def test_names_stay_text(visit, mixed):
    page = visit(mixed)
    assert page.locator("img, i").count() == 0
    assert page.locator("script").count() == 1
    assert "=1+1<img src=x onerror=alert(1)></script>\\x1b[2J'&{{7*7}}" in page.inner_text("#list")


def test_it_can_be_read_without_scripts(browser, mixed):
    page = browser.new_page(offline=True, java_script_enabled=False)
    page.set_content(mixed)
    assert (page.locator(".picture").first.is_visible(), page.locator("#filters").is_visible()) == (True, False)
    page.close()


def test_a_cause_leads_with_what_is_wrong_and_what_to_change(visit, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "kernels.py").write_text("@pypto.jit\ndef k():" + "".join(f"\n x <{at}" for at in range(3, 80)))
    results = auditor.check(EXAMPLES / "war_buffer")
    page = visit(html.check_page(results, SourceRoot(tmp_path)))
    text, evidence = page.inner_text(".cause"), with_parsed_evidence(results.violations)[0]["evidence"]
    parts = evidence["problem"], evidence["remedy"][1:], "x <64", "hiddenfunc"
    assert sorted(parts, key=text.index) == list(parts)
    marked = page.eval_on_selector_all(".marked", "all => all.map(one => [one.textContent, one.dataset.mark])")
    assert marked == [["x <64", "computes what is written"], ["x <66", "uses what is read"]]


def test_each_trace_on_which_a_rule_did_not_run_is_named_with_the_reason(visit, every_rule, mixed_store):
    stored = auditor.open_store(mixed_store).run()
    for results, text in ((every_rule, html.check_page(every_rule)), (stored, auditor.render_report(mixed_store))):
        entries = open_all(visit(text)).locator("#unchecked .rows > li, .skipped").all_inner_texts()
        rows = results.traces.join(results.scan("inputs").collect(), on=("trace", "kind")).drop_nulls("skipped")
        skips = [(name, *skip) for name, own in rows["name", "skipped"].rows() for skip in json.loads(own).items()]
        assert {skip["state"] for _, _, skip in skips} == {"blocked", "not applicable"}
        for name, rule, skip in skips:
            assert any(name in entry and rule in entry and skip["why"].replace("`", "") in entry for entry in entries)


@pytest.mark.parametrize("width", WIDTHS)
def test_it_is_legible_at_any_width(visit, mixed, every_rule, width):
    for text in (html.check_page(every_rule), mixed):
        page = open_all(visit(text, width=width))
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        sizes = page.eval_on_selector_all(
            ".picture text, .chart time, .key li",
            "all => all.map(one => parseFloat(getComputedStyle(one).fontSize) * (one.getScreenCTM?.().a ?? 1))",
        )
        assert min(sizes) >= 10
        assert clipped(page, ".picture") == 0
    assert page.locator("#unchecked .reason").first.bounding_box()["width"] >= 310


def test_a_phone_shows_a_long_line_whole_with_both_its_marks(visit, tmp_path):
    dump = Builder("demo")
    start = dump.task(write(TEMP), line=2)
    dump.task(write(TEMP), after=[start], line=3)
    dump.task(read(TEMP), write(OUT), after=[start], line=3)
    (tmp_path / "kernels").mkdir()
    line = "buffer[index] = pypto.add(" + "buffer[index - 1], " * 6 + ")"
    (tmp_path / "kernels" / "demo.py").write_text(f"def demo():\n{' ' * 24}pass\n{' ' * 24}{line}")
    results = auditor.check(dump.save(tmp_path / "dump"), select=["read-write-race"])
    page = visit(html.check_page(results, SourceRoot(tmp_path)), width=360)
    assert page.get_attribute(".marked", "data-mark") == "the write and the read"
    assert (page.inner_text(".marked").strip(), clipped(page, "pre, .marked")) == (line, 0)


def test_a_deadlock_has_an_arrow_from_each_blocked_entry_to_what_it_awaits(visit, samples):
    """One is within a queue, and the other between the two."""
    results = auditor.check([SNAPSHOTS / "deadlock", samples / "superkernel" / "03-deadlock"])
    page = open_all(visit(html.check_page(results)))
    joined = page.eval_on_selector_all(
        "[data-rule=deadlock] .picture .closing",
        """arrows => arrows.map(arrow => [0, arrow.getTotalLength()].map(length => {
            const {x, y} = arrow.getPointAtLength(length);
            const touches = box => Math.abs(x - box.x - box.width / 2) <= box.width / 2 + 1
                && y > box.y && y < box.y + box.height;
            return [...arrow.parentNode.querySelectorAll("rect")].find(one => touches(one.getBBox())).classList[1];
        }))""",
    )
    assert joined == [["blocked", "awaited"]] * 3
    assert all(word in page.inner_text("[data-rule=deadlock] .key") for word in ("blocked", "awaited", "waits for"))


def test_a_cycle_says_why_it_draws_fewer_ops_than_it_counts(visit, samples):
    page = visit(html.check_page(auditor.check(samples / "graph" / "faulty" / "op-cycle", select=["op-cycle"])))
    assert page.locator(".cause").first.locator(".picture .node").count() == 5
    assert "with 5 of the 7 ops. Other cycles tie in the rest: VIEW 10011, ASSEMBLE 10012." in page.inner_text(".note")


def test_backticks_become_code(visit, every_rule):
    page = open_all(visit(html.check_page(every_rule)))
    assert "`" not in page.inner_text("body")
    assert "out[:] = result" in page.locator(".remedy code").all_inner_texts()


def test_each_remedy_that_asks_for_a_report_names_extract_and_the_page_gives_the_command(visit, every_rule):
    causes = open_all(visit(html.check_page(every_rule))).locator(".cause:has(.remedy:text-matches('[Rr]eport'))")
    assert causes.count() > 20
    assert all(f"auditor extract {SNAPSHOTS} " in text for text in causes.all_inner_texts())


def test_the_kernel_is_drawn_with_its_missing_order_in_red(visit):
    page = visit(html.check_page(auditor.check(EXAMPLES / "war_buffer")))
    figure = page.locator("figure").first
    texts = ["loop 1", "kernels.py:64", "loop 2", "kernels.py:66", "x", "buf", "out"]
    assert figure.locator(".picture text").all_text_contents() == texts
    arrow = figure.locator(".picture .missing")
    assert arrow.evaluate("arrow => getComputedStyle(arrow).stroke") == "rgb(198, 47, 62)"
    assert arrow.evaluate("arrow => arrow.getPointAtLength(0).y > arrow.getPointAtLength(999).y")


def test_races_on_different_tensors_have_different_pictures(visit, samples):
    source = samples / "runtime" / "real" / "up_mla_prolog_v32.tar.zst"
    page = open_all(visit(html.check_page(auditor.check(source, select=["write-write-race"]))))
    shapes = [" ".join(red_tensors(cause)).split()[0] for cause in page.locator(".cause").all()]
    assert sorted(shapes) == ["512x128x1x4", "512x128x1x512", "512x128x1x64"]


@pytest.mark.parametrize("name", ["cell-write-conflict", "cell-write-conflict.warning"])
def test_a_cell_conflict_has_its_tensor_in_red(visit, name):
    page = visit(html.check_page(auditor.check(SNAPSHOTS / name, select=["cell-write-conflict"])))
    assert red_tensors(page.locator(".cause")) == ["temp"]


def test_what_follows_from_a_cause_stands_under_it(visit):
    results = auditor.check(SNAPSHOTS / "cell-write-conflict", select=["runtime"])
    [conflict] = results.violations.filter(rule="cell-write-conflict")["fingerprint"]
    for fragment in (f"#{conflict}", "#rule=cell-write-conflict"):
        page = visit(html.check_page(results), fragment)
        assert (page.inner_text("h1"), shown(page, "rule")) == ("1 error", ["write-write-race"])
        assert f"cell-write-conflict {conflict}" in page.inner_text(".cause[open] .argument")


def test_a_page_that_would_be_too_large_says_what_it_left_out(flood_store, monkeypatch):
    monkeypatch.setattr(html, "MOST_BYTES", 150_000)
    page = auditor.render_report(flood_store)
    assert len(page.encode()) <= 150_000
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
        assert any(picture.caption == "The cycle" for picture in pictures) >= finding["rule"].endswith("cycle")
