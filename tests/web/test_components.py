"""The components that the app shares with the kiosk, on a bare page under a strict policy."""

import shutil
from pathlib import Path

import pytest

import edge_runtime
from benchmarks.studies.browser import serving
from edge_runtime.explanation.colours import SIGNED

PAGE = """<!doctype html><html lang="de">
<meta http-equiv="Content-Security-Policy" content="default-src 'self'">
<link rel="stylesheet" href="shared.css">
<script type="module" src="differential.js"></script>
<script type="module" src="heat.js"></script>
<script type="module" src="camera.js"></script>
<derm-differential></derm-differential><derm-heat></derm-heat><derm-camera></derm-camera>"""
CAMERA_WORDS = ["start", "shutter", "stop", "next", "choose", "preview", "denied", "missing"]


@pytest.fixture(scope="module")
def chromium_arguments():
    return ["--use-fake-device-for-media-stream=device-count=2", "--deny-permission-prompts"]


@pytest.fixture
def page(browser, tmp_path):
    folder = shutil.copytree(Path(edge_runtime.__file__).with_name("web"), tmp_path / "web")
    (folder / "index.html").write_text(PAGE)
    with serving(folder) as address, browser.new_phone() as context:
        opened = context.new_page()
        opened.goto(address)
        yield opened


def set_up_camera(page, **options):
    script = """(camera, options) => {
      camera.setup(options);
      window.photos = [];
      camera.addEventListener("photo", (e) => photos.push([e.detail.source, e.detail.file.name]));
    }"""
    words = {word: word for word in CAMERA_WORDS}
    page.eval_on_selector("derm-camera", script, {"words": words, **options})


def test_the_differential_is_ranked_marked_and_never_certain(page):
    shown = {
        "probabilities": {"<b>": 0.004, "mel": 0.25, "nv": 0.996},
        "candidates": ["nv", "mel"],
        "names": {"mel": "Melanom"},
        "words": {"candidate": "offen"},
    }
    page.eval_on_selector("derm-differential", "(node, shown) => node.show(shown)", shown)
    rows = page.locator("li").all_text_contents()
    assert rows == ["nv offen>99\xa0%", "Melanom offen25\xa0%", "<b> <1\xa0%"]
    bar, fill = (
        page.locator(name).nth(1).bounding_box() for name in (".derm-bar", ".derm-bar-fill")
    )
    assert fill["width"] / bar["width"] == pytest.approx(0.25, abs=0.005)


def test_signed_heat_is_blue_below_zero_orange_above_and_clear_between(page):
    script = """(heat) => {
      const words = { photo: "", opacity: "opacity", low: "", legend: "", high: "" };
      const grid = [[-2, 0, 0, 2], [0, 0, 0, 0]];
      heat.show({ photo: document.createElement("canvas"), grid, scale: "signed", words });
      const layer = heat.querySelector(".derm-heat-layer"), last = layer.width - 1;
      const colour = (x, y) => [...layer.getContext("2d").getImageData(x, y, 1, 1).data];
      return [colour(0, 0), colour(last, 0), colour(0, last)[3], layer.style.opacity];
    }"""
    below, above, cover_at_zero, _ = page.eval_on_selector("derm-heat", script)
    assert (below, above) == ([*SIGNED[0], 255], [*SIGNED[-1], 255])
    assert below[2] > below[0] and above[0] > above[2]
    assert cover_at_zero < 20
    page.get_by_label("opacity").fill("20")
    assert page.eval_on_selector("derm-heat", script)[3] == "0.2"


@pytest.mark.parametrize(("peak", "layers"), [(-1, 0), (0, 0), (1e-9, 1)])
def test_a_grid_with_no_heat_says_so_in_place_of_a_cold_overlay(page, peak, layers):
    script = """(heat, peak) => {
      const words = { photo: "", opacity: "", low: "", legend: "", high: "", noMap: "none" };
      heat.show({ photo: document.createElement("canvas"), grid: [[-2, peak]], words });
    }"""
    page.eval_on_selector("derm-heat", script, peak)
    assert page.locator(".derm-heat-layer").count() == layers
    assert page.text_content("derm-heat") == ("" if layers else "none")


def test_a_blocked_camera_says_so_and_files_still_work(page, example):
    set_up_camera(page, multiple=True)
    page.click("text=start")
    page.wait_for_selector("[role=alert]:text('denied')")
    with page.expect_file_chooser() as chooser:
        page.click("text=choose")
    chooser.value.set_files([example, example])
    assert page.evaluate("photos") == [["file", "lesion.jpg"]] * 2
    assert page.text_content("[role=alert]") == ""


def test_the_next_camera_can_be_chosen_and_a_double_tap_takes_one_photo(page):
    page.context.grant_permissions(["camera"])
    set_up_camera(page)
    labels = []
    for action in ("start", "next", "next"):
        page.click(f"[data-action={action}]")
        page.wait_for_selector("derm-camera[live]")
        labels.append(page.eval_on_selector("video", "(v) => v.srcObject.getTracks()[0].label"))
    assert labels[0] == labels[2] != labels[1]
    page.eval_on_selector(
        "[data-action=shutter]", "(button) => { button.click(); button.click(); }"
    )
    page.wait_for_selector("derm-camera:not([live])")
    page.wait_for_timeout(300)
    assert page.evaluate("photos") == [["camera", "camera.jpg"]]
