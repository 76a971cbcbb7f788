"""The report in Chromium, opened as a file and offline."""

import base64
import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import causalbayes as cb


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if program is None and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        no_network = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program, args=no_network)


@pytest.fixture
def visit(browser):
    """Open a file; in the end, require that it raised no error and asked for nothing else."""
    pages, faults = [], []

    def opened(path, **options):
        # The page's own policy is switched off, so that it cannot hide a lapse in the escaping.
        page = browser.new_page(offline=True, **{"bypass_csp": True} | options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []


def column(page, table, number):
    return page.locator(f"#{table}-table td:nth-child({number})").all_text_contents()


@pytest.mark.parametrize("scripts", [True, False])
def test_names_stay_text(visit, marked, scripts):
    page = visit(marked.path, java_script_enabled=scripts)
    assert page.title() == marked.title == page.text_content("h1")
    assert column(page, "columns", 1) == [*marked.study.variables, marked.covariate]
    assert column(page, "conditions", 1) == list(marked.study.conditions)
    assert page.locator("b, i, u, img:not([src^=data])").count() == 0
    assert page.locator("script").count() == 2
    assert page.is_visible("#explorer") == scripts
    assert not scripts or page.evaluate("window.ran") is None
    for image in page.locator("img").all():
        drawing = ElementTree.fromstring(base64.b64decode(image.get_attribute("src").split(",")[1]))
        assert marked.third in drawing.itertext()


def test_choosing_a_variable_shows_its_causes_and_effects(visit, marked):
    page = visit(marked.path, bypass_csp=False)
    page.get_by_label(marked.second, exact=True).click()  # Its node in the figure.
    assert page.text_content("#its-causes li") == f"{marked.first} >99%, raises"
    assert page.text_content("#its-effects li") == f"{marked.third} >99%, lowers"
    assert marked.knockout in page.text_content("#its-treatments")
    page.click("#its-effects button")
    assert page.text_content("#its-causes li") == f"{marked.second} >99%, lowers"
    page.select_option("#choice", label=marked.first)
    assert page.text_content("#its-effects button") == marked.second


def test_tables_sort_by_value_and_filter_by_plain_text(visit, marked):
    page = visit(marked.path)
    table = page.locator("#responses-table")
    for falling in True, False:
        table.get_by_role("button", name="Moved by").click()
        values = list(map(float, column(page, "responses", 3)))
        assert values == sorted(values, reverse=falling)
        assert min(values) < -2 < 2 < max(values)
    table.get_by_role("searchbox").fill("`${1}` __PROTO")
    assert column(page, "responses", 1) == [marked.knockout]
    assert column(page, "responses", 2) == [marked.third]


def test_long_tables_come_in_pages_and_nothing_overflows_a_phone(visit, tmp_path):
    study = cb.datasets.simulate(12, degree=4, random_seed=1).study()
    cb.report(cb.discover(study), study, tmp_path / "long.html", checks=False)
    page = visit(tmp_path / "long.html", viewport={"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert len(column(page, "effects", 1)) == 15
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(column(page, "effects", 1)) == 60
    page.click("#effects-table .more")
    assert len(column(page, "effects", 1)) > 60
    page.emulate_media(media="print")
    assert page.locator("nav, input, select").filter(visible=True).count() == 0
