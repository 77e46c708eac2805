"""The app as its user meets it."""

import io
import shutil
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from axe_playwright_python.sync_playwright import Axe
from flatbuffers import Builder
from PIL import Image, ImageFilter

from convert.web import write_site
from edge_runtime import Classifier, Patient, model_file
from edge_runtime.answers.prior import Prior
from edge_runtime.answers.triage import Thresholds
from edge_runtime.diagnoses import DIAGNOSES


@pytest.fixture(scope="module")
def chromium_arguments(example, tmp_path_factory):
    film = shutil.copy(example, tmp_path_factory.mktemp("camera") / "lesion.mjpeg")
    return ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"]


def upload(content):
    return {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": content}


def encoded(image, kind):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def assert_accessible(app):
    results = Axe().run(app.page)
    assert results.violations_count == 0, results.generate_report()
    assert (
        app.page.evaluate("document.documentElement.scrollWidth") == app.page.viewport_size["width"]
    )


def assert_shows(app, expected, tolerance=0.02):
    rows = app.page.eval_on_selector_all(
        "derm-differential li",
        """(rows) => rows.map((row) => [
          row.dataset.label, row.querySelector(".derm-name").textContent,
          row.querySelector(".derm-percent").textContent, "candidate" in row.dataset])""",
    )
    assert rows[0][:2] == [expected.top, DIAGNOSES[expected.top]]
    shown = {label: int(percent.strip("<>%")) / 100 for label, _, percent, _ in rows}
    assert shown == pytest.approx(dict(expected.probabilities), abs=tolerance)
    assert app.page.inner_text("#level") == expected.triage.capitalize()
    return [label for label, _, _, is_candidate in rows if is_candidate]


def test_a_photo_gets_its_differential_triage_and_backend(app, example, classifier):
    assert_accessible(app)
    app.choose(example)
    expected = classifier.predict(example)
    assert tuple(assert_shows(app, expected)) == expected.candidates
    assert app.text("#ran").startswith("lite-int8 on the CPU (WebAssembly)")
    assert "not a medical device" in app.page.inner_text("header")
    assert app.page.is_hidden("#unchecked")
    app.page.click("summary")
    assert_accessible(app)


def test_the_overlay_is_gradcam_for_the_chosen_label(app, example, classifier, tmp_path):
    with Image.open(example) as image:
        image.crop((170, 0, 600, 330)).save(photo := tmp_path / "off-centre.png")
    app.choose(photo)
    expected = classifier.predict(photo)
    for label, _ in expected.differential[:2]:
        app.page.select_option("#explained", label)
        side, pixels = app.page.eval_on_selector(
            ".derm-heat-layer",
            "(c) => [c.width, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]]",
        )
        heat = (np.reshape(pixels[3::4], (side, side)) / 255 - 0.2) / 0.8
        wanted = Image.fromarray(expected.gradcam(label)).resize((side, side), Image.BILINEAR)
        assert abs(heat - wanted).max() < 0.08
    box = app.page.locator("derm-heat img").bounding_box()
    assert box == pytest.approx(app.page.locator(".derm-heat-layer").bounding_box(), abs=0.5)
    assert box["width"] / box["height"] == pytest.approx(430 / 330, abs=0.01)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: image.filter(ImageFilter.GaussianBlur(8)),
        lambda image: image.point(lambda level: level // 8),
        lambda image: image.resize((120, 90)),
    ],
    ids=["blurred", "dark", "small"],
)
def test_a_poor_photo_gets_advice_and_no_diagnosis(app, example, classifier, spoil):
    with Image.open(example) as image:
        poor = encoded(spoil(image), "JPEG")
    app.choose(example)
    app.choose(upload(poor))
    assert app.page.inner_text("#level") == "Cannot be assessed"
    assert app.text("#advice li") == classifier.predict(poor).advice
    shown = app.page.inner_text("#answer").lower()
    assert "%" not in shown and not any(name in shown for name in DIAGNOSES.values())
    assert app.page.locator(".derm-heat-layer").count() == 0


def test_a_bad_file_gets_its_cause_and_no_answer(app, example):
    jpeg = example.read_bytes()
    with Image.open(example) as image:
        png, webp, tiff = (encoded(image, kind) for kind in ("PNG", "WEBP", "TIFF"))
    size = jpeg.index(b"\xff\xc0") + 5
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + png[24:29]
    causes = {
        b"": "cannot read",
        b"not a photo": "cannot read",
        tiff: "cannot read",
        jpeg[:100]: "cut short",
        jpeg[: len(jpeg) * 9 // 10]: "cut short",
        png[: len(png) * 9 // 10]: "cut short",
        webp[: len(webp) * 9 // 10]: "cut short",
        jpeg[:size] + struct.pack(">HH", 20000, 20000) + jpeg[size + 4 :]: "too large",
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]: "too large",
    }
    for content, cause in causes.items():
        app.choose(example)
        assert app.page.is_visible("#answer") and app.text("#problem") == ""
        app.choose(upload(content))
        assert cause in app.page.inner_text("#problem"), content[:16]
        assert app.page.is_hidden("#answer") and app.page.locator("#answer img").count() == 0
    assert_accessible(app)


def test_a_slow_photo_neither_shows_the_last_answer_nor_replaces_the_next(app, example):
    app.choose(example)
    app.page.evaluate("""() => {
      File.prototype.arrayBuffer = function () {
        delete File.prototype.arrayBuffer;
        return new Promise((resolve) => { window.finish = () => resolve(this.arrayBuffer()); });
      };
    }""")
    app.page.set_input_files("input[type=file]", example)
    assert app.page.is_hidden("#answer")
    app.choose(upload(encoded(Image.new("RGB", (300, 300)), "JPEG")))
    app.page.evaluate("finish()")
    app.page.wait_for_timeout(1000)
    assert app.page.inner_text("#level") == "Cannot be assessed"


def test_the_camera_takes_a_photo_and_is_released(app, example, classifier):
    app.choose(example)
    app.page.click("text=Use the camera")
    app.reach("preview")
    assert app.page.is_hidden("#answer")
    assert_accessible(app)
    track = app.page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    app.page.click("text=Take the photo")
    app.reach("answered")
    assert track.evaluate("(track) => track.readyState") == "ended"
    taken = app.page.eval_on_selector(
        "derm-heat img",
        """async (image) => {
          await image.decode();
          const context = new OffscreenCanvas(1, 1).getContext("2d");
          context.drawImage(image, -20, -20);
          return [...context.getImageData(0, 0, 1, 1).data].slice(0, 3);
        }""",
    )
    with Image.open(example) as image:
        assert taken == pytest.approx(image.getpixel((20, 20)), abs=20)
    top = app.page.get_attribute("derm-differential li", "data-label")
    assert top == classifier.predict(example).top


def test_the_photo_is_neither_sent_nor_stored(app, example):
    count_stored = "async () => (await (await caches.open((await caches.keys())[0])).keys()).length"
    stored, requests = app.page.evaluate(count_stored), []
    app.context.on("request", lambda request: requests.append(request.url))
    app.served.clear()
    app.choose(example)
    app.page.eval_on_selector("derm-heat img", "(image) => image.decode()")
    assert requests and all(url.startswith("blob:") for url in requests)
    assert not [path for path in app.served if not path.endswith("service-worker.js")]
    assert app.page.evaluate(count_stored) == stored
    assert app.page.evaluate("async () => [localStorage.length, await indexedDB.databases()]") == [
        0,
        [],
    ]

    # The same server under another name is another origin, which neither page nor worker may reach.
    elsewhere = app.address.replace("127.0.0.1", "localhost") + "elsewhere"
    attempt = "(url) => fetch(url, { mode: 'no-cors' }).catch(() => {})"
    for scope in (app.page, app.page.workers[0]):
        scope.evaluate(attempt, elsewhere)
    assert not [path for path in app.served if path.endswith("elsewhere")]


def test_chromium_finds_it_installable(browser, chromium, app, tmp_path):
    # A private profile, as the other tests have, never installs anything.
    profile = browser.browser_type.launch_persistent_context(tmp_path, executable_path=chromium)
    page = profile.new_page()
    page.goto(app.address)
    page.wait_for_selector("[data-state=ready]", timeout=60_000)
    errors = profile.new_cdp_session(page).send("Page.getInstallabilityErrors")
    page.wait_for_selector("#install")
    profile.close()
    assert errors == {"installabilityErrors": []}


def test_a_new_model_arrives_whole_and_then_works_offline(new_app, lite_with, example, tmp_path):
    write_site(str(lite_with(thresholds=Thresholds(1.0, 0.9))), tmp_path)
    app = new_app(tmp_path / "changed-web").start()
    app.choose(example)
    assert app.page.inner_text("#level") == "Routine"
    assert "not an all-clear" in app.page.inner_text("#step")
    assert_accessible(app)

    write_site(str(lite_with(thresholds=Thresholds(0.0, None))), tmp_path)
    app.page.reload()
    app.page.wait_for_selector("#update")
    app.go_offline()
    with app.page.expect_navigation():
        app.page.click("#update")
    app.reach("ready", "failed")
    app.choose(example)
    assert app.page.inner_text("#level") == "Urgent"
    assert len(app.page.evaluate("caches.keys()")) == 1
    assert_accessible(app)


def test_a_format_1_file_answers_with_a_warning(
    new_app, lite_with, classifier, example, monkeypatch
):
    graph = schema.ModelT.InitFromPackedBuf(classifier.path.read_bytes())
    (signature,) = graph.signatureDefs
    (checks,) = [output for output in signature.outputs if output.name == b"checks"]
    signature.outputs.remove(checks)
    graph.subgraphs[0].outputs = [i for i in graph.subgraphs[0].outputs if i != checks.tensorIndex]
    builder = Builder()
    builder.Finish(graph.Pack(builder), b"TFL3")
    as_dict = model_file.asdict

    def without_later_keys(info):
        fields = as_dict(info)
        del fields["self_test"]["checks"]
        later = ("checks", "min_side", "candidate_floors", "branches", "framing", "photo_types")
        later += ("close_ups", "context", "close_up_weight")
        return {key: fields[key] for key in fields if key not in later} | {"format_version": 1}

    monkeypatch.setattr(model_file, "asdict", without_later_keys)
    path = lite_with(bytes(builder.Output()), thresholds=Thresholds())
    write_site(str(path), path.parent)
    app = new_app(path.with_name("changed-web"), service_workers="block").start()
    app.choose(example)
    assert assert_shows(app, Classifier(path, delegate="cpu").predict(example)) == []
    assert "does not check the photo" in app.page.inner_text("#triage")


@pytest.mark.parametrize("fault", ["self-test", "damaged", "too new", "could not be downloaded"])
def test_a_bad_model_takes_no_photos(
    new_app, site, lite_with, classifier, tmp_path, fault, monkeypatch
):
    model = shutil.copytree(site, tmp_path / "site") / "model.tflite"
    if fault == "self-test":
        right = classifier.info.self_test
        lite_with(self_test=replace(right, class_maps=right.class_maps[::-1])).replace(model)
    elif fault == "too new":
        with monkeypatch.context() as patch:
            patch.setattr(model_file, "asdict", lambda info: {"format_version": 99})
            lite_with().replace(model)
    elif fault == "damaged":
        content = bytearray(model.read_bytes())
        content[1_000_000] ^= 1
        model.write_bytes(content)
    else:
        model.unlink()
    app = new_app(model.parent).start()
    assert fault in app.page.inner_text("#problem")
    assert app.page.locator("input[type=file]").count() == 0
    assert "Works offline" not in app.page.inner_text("body")


def test_cancelling_the_camera_or_a_double_tap_keeps_the_answer(app, example):
    app.choose(example)
    level = app.page.inner_text("#level")
    app.page.click("text=Use the camera")
    app.page.click("text=Cancel")
    assert app.page.inner_text("#level") == level and app.page.is_visible("#answer")
    app.page.click("text=Use the camera")
    app.page.dblclick("text=Take the photo", delay=40)
    app.reach("answered")
    app.page.wait_for_timeout(600)
    assert app.page.is_visible("#answer")


def test_a_problem_shows_above_the_buttons_in_landscape(new_app):
    app = new_app().start()
    app.page.set_viewport_size({"width": 740, "height": 300})
    app.choose(upload(b"not a photo"))
    problem, buttons = (app.page.locator(part).bounding_box() for part in ("#problem", "#camera"))
    assert 0 < problem["y"] < problem["y"] + problem["height"] <= buttons["y"]


def test_an_edited_page_does_no_harm_and_an_edited_script_is_named(new_app, lite_with, tmp_path):
    write_site(str(lite_with()), tmp_path)
    site = tmp_path / "changed-web"
    (site / "index.html").write_text((site / "index.html").read_text() + "<p>Another version")
    app, shares = new_app(site), []
    app.context.expose_function("heard", shares.append)
    app.context.add_init_script(
        """new MutationObserver(() => heard(document.querySelector("progress").value))
             .observe(document, { subtree: true, attributeFilter: ["value"] })"""
    )
    app.start()
    assert "Another version" not in app.page.content() and "Works offline" in app.text("#offline")
    assert any(0 < share < 1 for share in shares)

    write_site(str(lite_with(thresholds=Thresholds(0.0, None))), tmp_path / "new")
    shutil.copytree(tmp_path / "new/changed-web", site, dirs_exist_ok=True)
    sound = (site / "words.js").read_bytes()
    (site / "words.js").write_bytes(sound + b"// edited")
    app.page.evaluate("dispatchEvent(new Event('online'))")
    app.page.wait_for_selector("text=the site's words.js is missing or has been changed")
    (site / "words.js").write_bytes(sound)
    app.page.evaluate("setInterval(() => dispatchEvent(new Event('online')), 500)")
    app.page.wait_for_selector("#update")


def test_a_calibrated_file_gives_python_s_probabilities(new_app, lite_with, classifier, example):
    weights = np.geomspace(3, 0.3, len(classifier.info.labels)).tolist()
    path = lite_with(prior=Prior(4, weights))
    write_site(str(path), path.parent)
    app = new_app(path.with_name("changed-web"), service_workers="block").start()
    app.choose(example)
    expected = Classifier(path).predict(example)
    assert expected.malignant_probability > 1.5 * classifier.predict(example).malignant_probability
    assert_shows(app, expected, tolerance=0.04)


def test_the_patients_story_gives_pythons_answer_and_goes_with_the_photo(
    new_app, lite_with, example, tmp_path
):
    random = np.random.default_rng(0)
    patient = Patient.from_options(67, "back", "itching")
    terms = {name: random.normal(0, 0.4, 8).tolist() for name in patient.facts()}
    terms["site trunk"] = [0, 0, 0, 0, 6, 0, 0, 0]
    path = lite_with(context={"dermoscopy": terms})
    write_site(str(path), path.parent)
    app = new_app(path.with_name("changed-web"), service_workers="block").start()
    app.choose(example)
    model, page = Classifier(path), app.page
    page.get_by_text("Add age, site and symptoms").click()
    page.get_by_label("Age in years").fill("67")
    page.get_by_label("Where it is").select_option("trunk")
    page.get_by_label("None of these").check()
    page.get_by_label("Itches").check()
    assert not page.get_by_label("None of these").is_checked()
    expected = model.with_patient(alone := model.predict(example), patient)
    assert (expected.triage, alone.triage != "urgent") == ("urgent", True)
    assert_shows(app, expected, tolerance=0.06)
    assert f"The photo alone gives “{alone.triage.capitalize()}”" in app.text("#alone")
    assert_accessible(app)
    page.screenshot(path=tmp_path / "story.png", full_page=True)

    page.set_input_files("input[type=file]", upload(example.read_bytes()))
    page.wait_for_selector("#alone:empty", state="attached")
    assert_shows(app, alone)
    assert page.get_by_label("Age in years").input_value() == ""
