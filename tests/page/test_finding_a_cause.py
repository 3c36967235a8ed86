"""Search, filters and links, in a browser."""

import pytest

import auditor
from auditor.report.html import page as html
from tests.page.conftest import FLOOD
from tests.page.looking import WIDTHS, is_in_view, opened, shown
from tests.runtime.helpers import copy_of
from tests.support import SNAPSHOTS
from tests.triage.helpers import kernel

pytestmark = pytest.mark.xdist_group("browser")


def test_filters_and_search(visit, mixed):
    page = visit(mixed)
    everything = shown(page)
    page.select_option("[name=kind]", "graph")
    assert shown(page, "rule") == ["gather-feeds-gather"]
    page.select_option("[name=state]", "suppressed")
    assert (shown(page), page.locator("#nothing").is_visible()) == ([], True)
    page.click("text=Clear")
    assert shown(page) == everything
    page.fill("#search", "ACCEPTED demo.py:11")
    page.press("#search", "Enter")
    assert (shown(page), page.locator("#shown").inner_text()) == (["suppressed"], "1")


def test_a_cause_is_found_by_any_of_its_traces_and_names_them_all(visit, nights):
    names = ["large", "medium", "xlarge"]
    for name in names:
        nights.add(name, kernel())
    nights.add("other", kernel("other"))
    nights.scan()
    page = visit(auditor.render_report(nights.store))
    page.fill("#search", "xlarge")
    assert shown(page, "kernel") == ["demo"]
    assert page.locator(".cause:visible .cases code:visible").all_inner_texts() == names


def test_a_word_that_names_a_kernel_does_not_find_longer_words(visit, nights):
    for name in ("war", "forward"):
        nights.add(f"test_{name}", kernel(name))
    copy_of(SNAPSHOTS / "unwritten-read" / "dump", nights.corpus / "doubtful")
    page = visit(html.check_page(auditor.check(nights.corpus)))
    for text, kernels in (("war", ["war"]), ("forw", ["forward"]), ("WAR (", ["war"]), ("war .*", [])):
        page.fill("#search", text)
        assert shown(page, "kernel") == kernels
    page.fill("#search", "warn")
    assert shown(page, "severity") == ["warning"]


def test_the_second_line_of_a_race_finds_the_causes_that_are_not_drawn_too(visit, flood):
    page = visit(flood, "#state=new&rule=read-write-race")
    assert page.locator(".cause:visible:has(.picture)").count() < FLOOD <= len(everything := shown(page, "kernel"))
    page.fill("#search", "demo.py:12")
    assert shown(page, "kernel") == everything


def test_each_count_in_a_menu_is_that_of_the_list_it_opens(visit, mixed):
    page = visit(mixed, "#kind=runtime&search=kernels")
    counts = []
    for name in ("state", "severity", "kind"):
        before = page.input_value(f"[name={name}]")
        for label in page.locator(f"[name={name}] option").all_inner_texts()[1:]:
            page.select_option(f"[name={name}]", label=label)
            counts.append(len(shown(page)))
            assert label.endswith(f" ({counts[-1]})")
        page.select_option(f"[name={name}]", before)
    assert 0 in counts and max(counts) > 1


def test_a_tile_of_a_page_that_left_causes_out_counts_those_it_opens(visit, flood_store, monkeypatch):
    monkeypatch.setattr(html, "MOST_CAUSES", 20)
    page = visit(auditor.render_report(flood_store), "#search=flood")
    page.click("#states a:text('new')")
    page.wait_for_selector("[name=state].chosen")
    total = auditor.diff(flood_store).totals["causes"]["new"]
    assert page.inner_text("#states .new dd") == f"{len(shown(page))} of {total}"


def test_a_link_that_ends_in_an_earlier_state_opens_its_cause(visit, mixed, mixed_store):
    [fingerprint] = auditor.diff(mixed_store).causes.filter(state="fixed")["fingerprint"]
    page = visit(mixed, f"#{fingerprint}-open")
    assert (opened(page), page.locator("#link-notice").is_visible()) == ([fingerprint], False)


def test_a_kernel_or_a_case_is_chosen_by_its_whole_name(visit, flood):
    page = visit(flood)
    page.select_option("[name=kernel]", label="kernel (1)")
    assert shown(page, "kernel") == ["kernel"]
    page.select_option("[name=kernel]", "")
    page.select_option("[name=case]", "flood1")
    assert shown(page, "kernel") == ["kernel1"]


@pytest.mark.parametrize("most", [html.MOST_CAUSES, 20])
def test_a_flood_of_new_errors_hides_no_other_state_or_rule(visit, flood, flood_store, monkeypatch, most):
    monkeypatch.setattr(html, "MOST_CAUSES", most)
    page = visit(auditor.render_report(flood_store) if most < FLOOD else flood)
    assert page.locator("#left-out").count() == (most < FLOOD)
    for name, label in (("state", "suppressed (1)"), ("state", "fixed (1)"), ("rule", "deadlock (1)")):
        page.select_option(f"[name={name}]", label=label)
        assert shown(page, name) == [label.split()[0]]
        assert page.locator(".cause:visible .picture").first.is_visible()
        page.click("text=Clear")


def test_filtering_far_down_brings_the_results_into_view(visit, flood):
    page = visit(flood)
    page.evaluate("scrollTo(0, 6000)")
    page.locator("#search").evaluate("box => box.focus({preventScroll: true})")
    page.keyboard.insert_text("floo")
    assert len(shown(page)) > 100
    assert is_in_view(page.locator(".cause:visible > summary").first)


@pytest.mark.parametrize("width", WIDTHS)
def test_the_bar_covers_no_heading_that_a_link_or_the_keyboard_leads_to(visit, flood, flood_store, width):
    fingerprint = auditor.diff(flood_store).causes["fingerprint"][100]
    page = visit(flood, f"#{fingerprint}", width)
    assert opened(page) == [fingerprint]
    assert is_in_view(page.locator(f"[id='{fingerprint}'] > summary"))
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        assert is_in_view(page.locator("summary:focus"))


def test_each_cause_offers_its_link(visit, mixed):
    page = visit(mixed)
    cause = page.locator(".cause").nth(2)
    cause.locator("summary").click()
    cause.get_by_role("link", name="Link to this cause").click()
    assert page.url.endswith(f"#{cause.get_attribute('id')}")
    page.reload()
    assert opened(page) == [cause.get_attribute("id")]


def test_a_link_by_prefix_or_to_a_hidden_cause_opens_it(visit, flood, flood_store):
    fingerprints = auditor.diff(flood_store).causes["fingerprint"]
    page = visit(flood, f"#{fingerprints[50][:7].upper()}")
    assert opened(page) == [fingerprints[50]]
    page.select_option("[name=rule]", "deadlock")
    page.evaluate("fingerprint => location.hash = fingerprint", fingerprints[60])
    page.wait_for_selector(f"[id='{fingerprints[60]}'][open]")
    assert (opened(page), page.input_value("[name=rule]")) == ([fingerprints[60]], "")


def test_a_link_that_leads_to_no_one_cause_gets_a_notice(visit, flood_store, monkeypatch):
    monkeypatch.setattr(html, "MOST_CAUSES", 100)
    text, left_out = auditor.render_report(flood_store), auditor.diff(flood_store).causes["fingerprint"][200]
    for fragment, said in ((left_out, "among those left out"), ("a", "starts several"), ("%zz<b>", "No cause")):
        page = visit(text, f"#{fragment}")
        assert said in page.inner_text("#link-notice")
        assert (opened(page), is_in_view(page.locator("#link-notice"))) == ([], True)


def test_filters_outlast_leaving_the_page_and_can_be_shared(visit, mixed, tmp_path):
    page = visit(mixed)
    page.select_option("[name=kind]", "runtime")
    page.fill("#search", "kernels.py")
    filtered, address = shown(page, "kernel"), page.url
    assert 0 < len(filtered) < page.locator(".cause").count()
    (elsewhere := tmp_path / "elsewhere.html").write_text("<title>Elsewhere</title>")

    def is_as_it_was():
        page.locator("#filters button").wait_for()  # the filters come back just after the page has loaded
        controls = page.input_value("[name=kind]"), page.input_value("#search")
        return (controls, shown(page, "kernel")) == (("runtime", "kernels.py"), filtered)

    page.goto(elsewhere.as_uri())
    page.go_back()
    assert is_as_it_was()
    page.click("header a[href='#unchecked']")
    # The page notes its filters in an event that follows the click.
    page.evaluate("async () => { while (!history.state) await new Promise((done) => setTimeout(done, 10)); }")
    page.goto(elsewhere.as_uri())
    page.go_back()
    assert is_as_it_was()
    page.goto(elsewhere.as_uri())
    page.goto(address)
    assert is_as_it_was()
