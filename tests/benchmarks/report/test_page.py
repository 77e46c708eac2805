"""benchmark.html, in Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.analysis.choice import Budget
from benchmarks.analysis.regression import Baseline
from benchmarks.report.findings import Findings
from benchmarks.report.page import render_page
from benchmarks.results import SingleStream, Sustained, Window

MARKUP = "<img src=x onerror=document.title='x'>"


@pytest.fixture(scope="module")
def page(made_up, tmp_path_factory):
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("install Chromium to test the page")
    windows = [
        Window(30.0 * n, 20.0 + max(0, n - 6), 55.0 + 3 * n, 2400.0, ["throttling"] * (n > 6))
        for n in range(1, 11)
    ]
    long_modes = {"mlperf": SingleStream(7.25, 8000, 60.0), "sustained": Sustained(1.2, windows)}
    pi = made_up.run(
        made_up.row("lite-int8", 20, 0.74, **long_modes),
        made_up.row("lite-float", 45, 0.73),
        made_up.row("fm6-int8", 800, 0.78, by_turn=[0.8, 1, 1.2]),
        made_up.row("fm6-int8", 1, delegate="gpu", speed=None, unavailable=MARKUP),
        warnings=["The board reached 85 °C; cool it."],
    )
    other = made_up.run(made_up.row(MARKUP, 5, 0.74), made_up.row("fm6", 60, 0.78), device=MARKUP)
    earlier = made_up.run(made_up.row("lite-int8", 20, memory=50))
    changes = Baseline(Path("old"), [earlier], 0.1).compare(pi)
    file = tmp_path_factory.mktemp("page") / "benchmark.html"
    file.write_bytes(render_page(Findings([pi, other], Budget(100), changes)))
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=chromium).new_page()
        opened.troubles = []
        opened.on("console", lambda message: opened.troubles.append(message.text))
        opened.on("request", lambda to: to.url == file.as_uri() or opened.troubles.append(to.url))
        opened.goto(file.as_uri())
        yield opened


def test_it_stands_alone_and_names_stay_text(page):
    assert (page.troubles, page.locator("img, script").count()) == ([], 0)
    assert page.locator(".legend li").all_inner_texts() == ["Raspberry Pi 5", MARKUP]
    assert f"gpu is unavailable for fm6-int8: {MARKUP}" in page.inner_text("#configurations")


def test_it_recommends_warns_and_compares(page):
    advice = page.locator("#what-to-ship b").all_inner_texts()
    assert advice[0].startswith(
        "Recommended within 100 ms at p90: lite-int8, cpu, 1 thread (20.2 ms"
    )
    assert advice[1].startswith("Recommended within 100 ms at p90: fm6, cpu")
    assert "Raspberry Pi 5 was spoiled. The board reached 85 °C" in page.inner_text(".caution")
    regressed = page.locator("tr:has(.regression) td").all_inner_texts()
    assert regressed == ["peak memory (MB)", "50.0", "70.0", "regression"]
    assert page.locator("#single-stream td").all_inner_texts() == ["7.25", "8,000", "60"]
    assert page.locator("#sustained svg").first.locator(".throttled").count() == 4


def test_dots_and_intervals_lie_where_the_axes_say(page):
    chart = page.locator("#frontier svg").first

    def middle(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def tick(text):
        return middle(chart.get_by_text(text, exact=True))

    point = chart.locator(".point", has_text="Raspberry Pi 5: lite-int8")
    assert middle(point.locator("circle")) == pytest.approx((tick("20")[0], tick("0.74")[1]), abs=3)
    assert point.locator("text").text_content() == "lite-int8"
    bar = point.locator(".interval").last.bounding_box()
    assert (bar["y"], bar["y"] + bar["height"]) == pytest.approx(
        (tick("0.76")[1], tick("0.72")[1]), abs=4
    )
    beaten = chart.locator(".point:not(.leads) title").all_text_contents()
    assert (chart.locator(".leads").count(), beaten) == (
        4,
        ["Raspberry Pi 5: lite-float, cpu, 1 thread: 45.5 ms, 0.730"],
    )


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
