"""The pages as a reader meets them, in Chromium and offline."""

import csv
import re
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

from glmmbench.judge.verdicts.record import LIMITS
from glmmbench.report.pages.site import write_report, write_single_page, write_study
from glmmbench.results.exhibit import Exhibit, Layer, Panel, Table

COLOUR = "swatch => swatch.innerHTML.match(/#[0-9a-f]{6}/)[0]"
HOSTILE = '=1+1 <img src=x onerror="throw 1"></svg></script> $\\frac{a$ &amp; {{7*7}} #%'


@pytest.fixture(scope="module")
def site(reefs_run, tmp_path_factory):
    return write_report(reefs_run, tmp_path_factory.mktemp("reports") / "a folder é").parent


def block(page, name):
    return page.locator(f'[id="{name}"]')


def colour_of(page, method):
    swatch = page.locator("td.method").get_by_text(method, exact=True).first.locator("use").get_attribute("href")
    return page.locator(swatch).evaluate(COLOUR)


def rows(table):
    cells = "found => found.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return table.locator("tbody tr:not(.note)").evaluate_all(cells)


def save(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def text_cut_off(page):
    return page.evaluate(
        """() => [...document.querySelectorAll("figure text")].filter((text) => {
            const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
            return inner.left < outer.left - 1 || inner.right > outer.right + 1
                || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
        }).map((text) => text.textContent)"""
    )


def overlapping_text(page):
    return page.evaluate(
        """() => [...document.querySelectorAll(".panels svg")].flatMap((panel) => {
            const texts = [...panel.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
            const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
                && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 0.4 * Math.min(a.height, b.height);
            return texts.filter(([, box], k) => texts.slice(k + 1).some(([, other]) => meet(box, other)));
        }).map(([text]) => text.textContent)"""
    )


def test_index_answers_for_each_case_on_the_first_screen(site, visit):
    page = visit(site / "index.html")
    reefs, made_up, remote = page.locator(".case").all_inner_texts()
    assert "4 of 8 methods agree" in reefs
    assert "It stopped 4.5 below the best." in reefs
    assert "ours 2 ms\nagainst 40 ms for peer" in reefs
    assert "Simulated data" in made_up
    assert "peer 20 ms" in made_up
    assert "Put counts.rdata in the data folder." in remote
    last = page.locator(".case").last.bounding_box()
    assert last["y"] + last["height"] < 800
    overview = rows(block(page, "_all:overview"))
    assert overview[0] == ["ours", "✓ 2 ms", "✓ 30 ms"]
    assert overview[3] == ["hasty", "✗ 100 µs", ""]
    for text in (LIMITS, "Test Chip 9", "numba 0.68.1", "Collected by A. Diver"):
        assert text in page.inner_text("main")
    page.get_by_role("link", name="reefs", exact=True).click()
    assert page.inner_text("h1") == "Fish on reefs"


def test_case_page_gives_every_method_its_status_and_reason(site, visit, reefs_run):
    page = visit(site / "reefs.html")
    verdicts = block(page, "reefs/verdicts")
    shown = {row[0]: row for row in rows(verdicts)}
    assert shown["hasty"][1:8] == ["differs", "ok", "Laplace", "−250.125", "−254.625", "4.500", "100 µs"]
    for record in reefs_run.select("reefs", "zip"):
        assert record.status.replace("_", " ") in shown[record.method]
        assert all(note in verdicts.inner_text() for note in record.notes)
    assert "quadrature (21 nodes)" in verdicts.inner_text()


def test_case_page_answers_on_its_first_screen_and_tracks_the_reader(site, visit):
    page = visit(site / "reefs.html")
    found = page.locator(".answer").first
    for text in ("4 of 8 methods agree", "cover is not centred", "ours, in 2 ms", "1 of 1 fails", "nb is best by AIC"):
        assert text in found.inner_text()
    box = found.bounding_box()
    assert box["y"] + box["height"] < 800
    page.locator("nav.sections").get_by_role("link", name="Speed").click()
    page.locator("nav.sections [aria-current]").get_by_text("Error against time").wait_for(timeout=10_000)
    assert overlapping_text(page) == []


def test_priors_diagnostics_and_criteria_are_printed(site, visit):
    page = visit(site / "reefs.html")
    model = block(page, "reefs/model").inner_text()
    assert "ranef: gamma(100, 2.5) on sd((Intercept)|reef)" in model
    assert "fixef, by default: normal(0, 2.5) on cover" in model
    assert rows(block(page, "reefs:chains"))[0] == ["chain", "ok", "4", "1000", "1.002", "1500", "0.27", "750", ""]
    assert rows(block(page, "reefs:criteria")) == [["chain", "512.3", "515.7", "516.9"]]
    assert "poisson, given the effects" in block(page, "reefs:criteria").inner_text()


def test_an_interval_is_drawn_where_the_axis_says(site, visit):
    page = visit(site / "reefs.html")
    panels = block(page, "reefs:coefficients").locator(".panels svg")
    assert panels.count() == 4
    cover = panels.nth(1)

    def centre(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    one, more = (centre(cover.get_by_text(tick, exact=True))[0] for tick in ("1", "1.2"))
    colour = colour_of(page, "hasty")
    across, down = centre(cover.locator(f'path[stroke="{colour}"]').first)
    assert 1 + 0.2 * (across - one) / (more - one) == pytest.approx(1.3, abs=0.005)
    assert down == pytest.approx(centre(cover.get_by_text("hasty", exact=True))[1], abs=2)


def test_a_method_keeps_its_colour_where_the_order_changes(site, visit):
    def first_colour(page, name):
        return block(page, name).locator(".panels path[stroke]:not([stroke-width])").first.get_attribute("stroke")

    reefs, made_up = visit(site / "reefs.html"), visit(site / "made-up.html")
    ours, peer = (colour_of(reefs, method) for method in ("ours", "peer"))
    assert ours != peer
    assert first_colour(reefs, "reefs:coefficients") == first_colour(made_up, "made-up:coefficients") == ours
    assert first_colour(made_up, "made-up:timing") == peer


def test_variants_are_folded_until_a_link_or_the_printer_opens_them(site, visit):
    page = visit(site / "reefs.html")
    detail = block(page, "reefs.nb:verdicts")
    assert not detail.is_visible()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert detail.is_visible()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert not detail.is_visible()
    page.locator(".answer").first.get_by_role("link", name="nb", exact=True).click()
    detail.wait_for(state="visible", timeout=5000)


def test_figures_and_tables_can_be_saved_from_the_page(site, visit):
    page = visit(site / "made-up.html")
    figure = block(page, "made-up:coefficients")
    svg = save(page, figure.get_by_text("SVG"))
    assert svg.suggested_filename == "made-up.coefficients.simulated.svg"
    assert {"Simulated data", "cover", "peer"} <= set(ElementTree.parse(svg.path()).getroot().itertext())
    with save(page, figure.get_by_text("PNG")).path().open("rb") as png:
        assert imread(png).std() > 0.02
    table = save(page, block(page, "made-up:estimates").get_by_text("CSV"))
    lines = list(csv.DictReader(table.path().read_text(encoding="utf-8-sig").splitlines()))
    assert [(line["method"], line["estimate"]) for line in lines if line["term"] == "cover"] == [
        ("ours", "1.0"),
        ("peer", "1.0"),
    ]
    page.evaluate("window.print = () => { window.printed = true }; 0")
    figure.get_by_text("PDF").click()
    page.wait_for_function("window.printed")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1


def test_single_file_holds_every_case_and_its_links_resolve(reefs_run, tmp_path, visit):
    page = visit(write_single_page(reefs_run, tmp_path / "alone" / "all.html"))
    assert [path.name for path in (tmp_path / "alone").iterdir()] == ["all.html"]
    assert page.locator("article").count() == 3
    ids = page.eval_on_selector_all("[id]", "found => found.map(element => element.id)")
    links = page.eval_on_selector_all("a:not([download])", "found => found.map(link => link.getAttribute('href'))")
    assert len(ids) == len(set(ids))
    assert set(links) <= {f"#{name}" for name in ids}


def test_names_stay_text(builder, tmp_path, visit):
    builder.case(HOSTILE, title=HOSTILE, description=HOSTILE, credit=HOSTILE)
    for model in ("plain", HOSTILE):
        builder.model(HOSTILE, model, [("cond", HOSTILE), ("cond", "$a$<b>")], formula=HOSTILE, notes=[HOSTILE])
        builder.fit(HOSTILE, model, HOSTILE, verdict="differs", reason=HOSTILE)
        builder.fit(HOSTILE, model, "ours")
    panel = Panel(layers=[Layer(kind="bars", x=[0], y=[1], label=HOSTILE)], categories=[HOSTILE], y_label=HOSTILE)
    table = Table(columns=[HOSTILE], rows=[[HOSTILE]])
    builder.exhibit(HOSTILE, "../odd", section="data", title=HOSTILE, panels=[panel], table=table, equations=[HOSTILE])
    page = visit(write_report(builder.stored(), tmp_path / "report"))
    assert page.inner_text("h1") == HOSTILE
    assert page.locator("img").count() == 0
    assert "$a$<b>" in page.locator("figure text").all_text_contents()
    saved = save(page, page.locator('section[id$="/data"]').get_by_text("CSV"))
    assert list(csv.reader(saved.path().read_text(encoding="utf-8-sig").splitlines())) == [[f"'{HOSTILE}"]] * 2


def test_twenty_methods_and_sixty_coefficients_fit_a_phone_and_paper(builder, tmp_path, visit):
    builder.case("wide")
    terms = [f"factor(management_regime_of_the_site)level{number}:scale(canopy_cover)" for number in range(60)]
    builder.model("wide", "wide", [("cond", term) for term in terms], formula="y ~ " + "x" * 200)
    for number in range(20):
        builder.fit("wide", "wide", f"quadrature:nodes={number}", seconds=0.001 * 2**number)
    page = visit(write_report(builder.stored(), tmp_path / "report"), width=360)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    panels = block(page, "wide:coefficients").locator(".panels svg")
    assert panels.count() == 60
    assert panels.first.bounding_box()["width"] >= 0.95 * float(panels.first.get_attribute("width"))
    assert len(set(page.eval_on_selector_all("defs > g", f"found => found.map({COLOUR})"))) == 20
    assert not overflows(page)
    assert text_cut_off(page) == overlapping_text(page) == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert not overflows(page)


@pytest.mark.parametrize("name", ["index", "reefs", "remote"])
def test_pages_fit_a_phone(site, visit, name):
    page = visit(site / f"{name}.html", width=360)
    assert not overflows(page)
    assert text_cut_off(page) == []


def test_study_page(tmp_path, visit):
    line = Layer(kind="line", x=[10, 1000, 100_000], y=[0.001, 0.1, 10], label="ours")
    panel = Panel(layers=[line], x_log=True, y_log=True, x_label="Groups")
    table = Table(columns=["Method", "Exponent"], rows=[["ours", 1.02]])
    exhibit = Exhibit(key="time", section="study", title="Time", reading="It is linear.", panels=[panel], table=table)
    provenance = {"methods": ["ours"], "machine": {"processor": "Test Chip 9"}}
    page = visit(write_study("Growth", "From 10 groups up.", [exhibit], provenance, tmp_path, ["csv"]))
    for text in ("Simulated data", "From 10 groups up.", "It is linear.", "Test Chip 9"):
        assert text in page.inner_text("main")
    assert rows(block(page, "study:time")) == [["ours", "1.02"]]
    assert (tmp_path / "tables" / "study.time.simulated.csv").read_text().split() == ["Method,Exponent", "ours,1.02"]
