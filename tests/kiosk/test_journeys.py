"""Both journeys in Chromium. Screenshots go to each test's temporary folder."""

import re
import shutil
from importlib.util import find_spec

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from edge_runtime.kiosk.store import accounts, cases, devices, drafts

PANEL = {"viewport": {"width": 800, "height": 480}, "has_touch": True}
PHONE = {
    "viewport": {"width": 360, "height": 700},
    "has_touch": True,
    "is_mobile": True,
    "user_agent": "Mozilla/5.0 (Linux; Android 14) Chrome/150.0 Mobile",
}
DESK = {"viewport": {"width": 1280, "height": 900}}
DIAGNOSIS_OR_ALL_CLEAR = re.compile("melanoma|naevus|benign|malignan|routine|urgent|%", re.I)
MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory, photo):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the path")
    film = tmp_path_factory.mktemp("camera") / "lesion.mjpeg"
    film.write_bytes(photo("mel") * 2)
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[*flags, "--use-fake-ui-for-media-stream"],
            ignore_default_args=["--disable-back-forward-cache"],
        )


@pytest.fixture
def open_page(browser):
    """Fails the test on a script error, a breach of the page's policy or a request elsewhere."""
    faults, contexts = [], []

    def open_page(kiosk, screen, path="/", before=lambda page: None):
        contexts.append(context := browser.new_context(**screen))
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        ours = (kiosk.url, "data:", "blob:")
        page.on("request", lambda sent: sent.url.startswith(ours) or faults.append(sent.url))
        before(page)
        page.goto(kiosk.url + path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def inspect(tmp_path):
    def inspect(page, name, fits=False):
        page.screenshot(path=tmp_path / f"{name}.png", full_page=not page.locator(":modal").count())
        found = Axe().run(page)
        assert not found.violations_count, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        if fits:
            assert page.locator(".screen").evaluate("e => e.scrollHeight - e.clientHeight") <= 0

    return inspect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def heading(page, name):
    expect(page.get_by_role("heading", name=name)).to_be_visible()


def fill_details(page, reference="P-77"):
    page.get_by_text("I agree to this").click()
    button(page, "Start").click()
    for name, text in {"reference": reference, "contact": "07700 900123", "age": "61"}.items():
        page.locator(f"[name={name}]").fill(text)
    for answer in ("Female", "Neck", "None of these"):
        page.get_by_label(answer).check()
        button(page, "Next").click()
    heading(page, "Take a photo")


def upload(page, content, name="a.jpg"):
    file = {"name": name, "mimeType": "image/jpeg", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def log_in(page, kiosk, password):
    accounts.add_user(kiosk.store, "clinician-a", "clinician", password)
    page.get_by_label("User name").fill("clinician-a")
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


@pytest.mark.parametrize("screen", [PANEL, PHONE], ids=["panel", "phone"])
def test_a_patient_hands_in_a_case_by_touch(kiosk, open_page, inspect, screen):
    page, fits = open_page(kiosk, screen), screen is PANEL
    button(page, "Start").tap()
    expect(page.get_by_role("alert")).to_contain_text("to go on")
    inspect(page, "1-consent", fits)
    page.get_by_text("I agree to this", exact=True).tap()
    button(page, "Start").tap()

    page.get_by_label("Patient number").tap()
    if screen is PANEL:
        for key in ("Shift", "P", "-", "7", "x", "Delete", "7", "Done", "5", "5", "5", "Done", "6"):
            button(page, key).tap()
        inspect(page, "2-keyboard")
        for key in ("1", "Done"):
            button(page, key).tap()
    else:
        expect(page.locator("#keyboard")).to_be_hidden()
        for name, text in {"reference": "P-77", "contact": "555", "age": "٦١"}.items():
            page.locator(f"[name={name}]").fill(text)
    page.get_by_text("Female").tap()
    inspect(page, "2-about", fits)
    button(page, "Next").tap()
    page.get_by_text("Neck").tap()
    inspect(page, "3-site", fits)
    button(page, "Next").tap()
    page.get_by_text("None of these").tap()
    page.get_by_text("It has grown").tap()
    expect(page.get_by_label("None of these")).not_to_be_checked()
    inspect(page, "4-symptoms", fits)
    button(page, "Next").tap()

    kiosk.say("blurred", "review", "too_dark", "review")
    button(page, "Take photo").tap()
    expect(page.get_by_role("dialog")).to_contain_text("The photo is blurred")
    inspect(page, "5-poor")
    button(page, "Take it again").tap()
    button(page, "Take photo").tap()
    expect(page.locator("#photos img")).to_have_count(1)
    button(page, "Take photo").tap()
    button(page, "Use it anyway").tap()
    expect(page.locator("#photos li")).to_have_text(["×", "Unclear×"])  # noqa: RUF001
    inspect(page, "5-photos", fits)
    button(page, "Next").tap()
    heading(page, "Check and send")
    assert page.locator("video").evaluate("video => video.srcObject") is None
    inspect(page, "6-review", fits)
    button(page, "Send").tap()

    heading(page, "Your case has been saved")
    inspect(page, "7-done", fits)
    expect(page.locator("#next-step")).to_contain_text("speak to a nurse")
    assert not DIAGNOSIS_OR_ALL_CLEAR.search(page.inner_text("body"))
    case = kiosk.case(number := page.inner_text("#number"))
    given = ("P-77", "555", 61, "female", "neck", ("growth",), "", False)
    assert tuple(vars(case.details).values()) == (True, *given)
    assert len(cases.photos(kiosk.store, number)) == 2
    button(page, "Finish and clear the screen").tap()
    assert not re.search(f"{number}|P-77|data:image", page.content())


def test_the_whole_journey_works_by_keyboard(kiosk, open_page):
    page = open_page(kiosk, PANEL)
    kiosk.say("routine")

    def keys(*presses):
        for press in presses:
            page.keyboard.press(press)

    heading(page, "Have a skin spot looked at")
    keys("Tab", "Space", "Tab", "Space", "Enter", "Tab", "A", "Tab", "1", "Tab", "2", "0", "0")
    keys("Tab", "Space", "Enter")
    expect(page.get_by_label("Age in years")).to_be_focused()
    keys("End", "Backspace", "Enter", "Tab", "ArrowDown", "Enter", "Tab", "Space", "Enter")
    expect(button(page, "Take photo")).to_be_visible()
    keys("Tab", "Enter")
    expect(page.locator("#photos img")).to_have_count(1)
    keys("Tab", "Tab", "Tab", "Tab", "Enter")
    heading(page, "Check and send")
    keys("Tab", "Tab", "Enter")
    case = kiosk.case(page.inner_text("#number"))
    assert (case.details.age, case.details.site, case.details.training) == (20, "face", True)
    assert (case.assessment.triage, case.level) == ("routine", "review")


def test_nothing_of_the_last_person_stays(kiosk, open_page, inspect, photo):
    page = open_page(kiosk, PANEL, before=lambda page: page.clock.install())

    def is_clear():
        heading(page, "Have a skin spot looked at")
        expect(page.get_by_label("I agree to this")).not_to_be_checked()
        page.keyboard.press("Control+z")
        assert page.locator("[name=reference]").input_value() == ""
        assert "data:image" not in page.content()
        assert page.evaluate("localStorage.length + sessionStorage.length") == 0

    kiosk.say("review")
    fill_details(page)
    upload(page, photo())
    expect(page.locator("#photos img")).to_have_count(1)
    page.clock.fast_forward(105_000)
    heading(page, "Are you still there?")
    inspect(page, "idle")
    button(page, "I am still here").tap()
    page.clock.fast_forward(90_000)
    heading(page, "Take a photo")
    page.clock.fast_forward(40_000)
    is_clear()

    fill_details(page)
    page.goto(f"{kiosk.url}/login")
    page.go_back(wait_until="commit")
    is_clear()


def test_a_lost_reply_and_an_edited_second_try_make_one_case(kiosk, open_page, photo):
    page = open_page(kiosk, PANEL)
    kiosk.say("review")
    fill_details(page)
    upload(page, b"not a photo")
    expect(page.locator("#problem")).to_contain_text("not a photo that we can read")
    upload(page, photo())
    button(page, "Next").click()
    page.evaluate(
        """() => { const real = fetch; window.fetch = async (...call) => {
            window.fetch = real; await real(...call); throw new TypeError(); }; }"""
    )
    button(page, "Send").click()
    expect(page.locator("#problem")).to_contain_text("may not be saved")
    button(page, "Back").click()
    upload(page, photo("mel"))
    button(page, "Next").click()
    heading(page, "Check and send")
    button(page, "Send").click()
    number = page.inner_text("#number")
    assert [case.number for case in cases.every_case(kiosk.store)] == [number]
    assert len(cases.photos(kiosk.store, number)) == 2


def test_a_clinician_answers_and_a_nurse_tells(
    kiosk, open_page, inspect, photo, password, tmp_path
):
    kiosk.add("routine", photo("nv"), reference="P-0931", age="33", site="arm", sex="male")
    first = kiosk.add("review", photo("mel", 2), reference="P-1001")
    kiosk.skip(4 * 86_400)
    kiosk.add("blurred", photo("bkl"), reference=MARKUP, age="78", site="face", symptoms="itching")
    kiosk.add("routine", photo("vasc"), reference="P-1187", age="46", site="leg")
    number = kiosk.add("urgent", photo("mel"), follows=first, symptoms=["growth", "change"])
    kiosk.skip(5400)

    page = open_page(kiosk, DESK, "/staff")
    inspect(page, "1-login")
    log_in(page, kiosk, password)
    badges = page.locator("tbody .derm-badge")
    expect(badges).to_have_text(["Urgent", "Review", "Unassessable", "Routine", "Routine"])
    expect(page.locator("tr.overdue")).to_contain_text([first])
    expect(page.get_by_text(MARKUP)).to_be_visible()
    inspect(page, "2-queue")
    page.set_viewport_size(PANEL["viewport"])
    inspect(page, "2-queue-panel")
    page.set_viewport_size(DESK["viewport"])
    page.get_by_role("searchbox").fill("1001")
    page.keyboard.press("Enter")
    expect(badges).to_have_text(["Urgent", "Review"])
    page.get_by_role("link", name=number).click()

    expect(page.locator("derm-differential li").first).to_contain_text(re.compile("Melanoma.*82%"))
    page.get_by_label("Opacity").fill("25")
    expect(page.locator(".derm-heat-layer")).to_have_css("opacity", "0.25")
    page.get_by_label("Opacity").fill("60")
    left, right = (figure.bounding_box() for figure in page.locator(".visits figure").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    expect(page.get_by_text(f"version {kiosk.station.model.version}")).to_be_visible()
    inspect(page, "3-case")
    button(page, "Zoom into photo 1").click()
    page.get_by_role("slider", name="Zoom").fill("4")
    assert page.locator("#zoom img").bounding_box()["width"] > 3.9 * 1250
    inspect(page, "4-zoom")
    page.keyboard.press("Escape")

    page.get_by_label("Diagnosis").select_option("mel")
    page.get_by_label("Refer urgently").check()
    page.get_by_label("Note").fill("Blue-white veil, and larger than at the last visit.")
    kiosk.staff("clinician-b").answer(number, "nv", "monitor", note="Probably a dysplastic naevus.")
    button(page, "Save answer").click()
    expect(page.get_by_role("alert")).to_contain_text("changed while you were writing")
    expect(page.get_by_text("Probably a dysplastic naevus.")).to_be_visible()
    button(page, "Save answer").click()
    expect(page.get_by_text("Your answer is saved")).to_be_visible()
    inspect(page, "5-answered")
    assert [a.action for a in kiosk.case(number).standing] == ["refer_urgently", "monitor"]

    page.get_by_role("link", name="Print a referral").click()
    expect(page.locator(".referral")).to_contain_text("Blue-white veil")
    inspect(page, "6-referral")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(path=tmp_path / "referral.pdf"))) == 1
    page.get_by_role("link", name="Summary").click()
    inspect(page, "7-summary")
    button(page, "Log out").click()
    heading(page, "Staff login")
    page.go_back(wait_until="commit")
    heading(page, "Staff login")

    page = open_page(kiosk, PANEL, "/staff")
    accounts.add_user(kiosk.store, "n", "nurse", "Aaaaaaaaaaa!")
    page.get_by_label("User name").tap()
    for key in ("n", "Done", "Shift", "A", *"a" * 10, "Shift", "!"):
        button(page, key).tap()
    inspect(page, "8-login")
    button(page, "Log in").tap()
    expect(page.get_by_role("article")).to_contain_text("07700 900123")
    inspect(page, "8-to-tell")
    button(page, "Mark as told").tap()
    expect(page.get_by_text("Nobody is waiting to be told.")).to_be_visible()
    assert (kiosk.case(number).status, kiosk.case(number).told.name) == ("told", "n")


def test_blind_mode_and_deleting_on_a_phone(kiosk, open_page, inspect, photo, password):
    number = kiosk.add("urgent", photo("mel"), symptoms="bleeding")
    kiosk.add("blurred", photo("bcc"), reference="P-2")
    page = open_page(kiosk, PHONE, "/staff")
    log_in(page, kiosk, password)
    heading(page, "Queue")
    inspect(page, "1-queue")
    button(page, "Switch blind mode on").tap()
    expect(page.locator(".derm-badge")).to_have_count(0)
    page.get_by_role("link", name=number).tap()
    heading(page, f"Case {number}")
    expect(page.locator("derm-differential, derm-heat, .derm-badge")).to_have_count(0)
    page.get_by_label("Diagnosis").select_option("bcc")
    page.get_by_label("See in person").tap()
    button(page, "Save answer").tap()
    expect(page.locator("derm-differential li").first).to_contain_text("Melanoma")
    inspect(page, "2-case")
    button(page, "Delete case").tap()
    inspect(page, "3-delete")
    button(page, "Keep the case").tap()
    button(page, "Delete case").tap()
    page.get_by_role("dialog").get_by_role("button", name="Delete case").tap()
    expect(page.get_by_text("were deleted")).to_be_visible()
    assert number not in [case.number for case in cases.every_case(kiosk.store)]


def test_an_open_queue_refreshes_and_then_locks(kiosk, open_page, password):
    page = open_page(kiosk, DESK, "/staff", before=lambda page: page.clock.install())
    log_in(page, kiosk, password)
    expect(page.get_by_text("No case is waiting.")).to_be_visible()
    page.wait_for_load_state()
    number = kiosk.add("urgent")
    kiosk.skip(accounts.IDLE_SECONDS - 100)
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("link", name=number)).to_be_visible()
    kiosk.skip(200)
    page.clock.fast_forward(31_000)
    heading(page, "Staff login")


def test_the_api_docs_need_no_network(kiosk, open_page):
    page = open_page(kiosk, DESK, "/docs")
    expect(page.get_by_text("/api/predict", exact=True)).to_be_visible()


@pytest.mark.skipif(not find_spec("shap"), reason="needs the explain extra")
def test_shap_appears_on_request(kiosk, open_page, inspect, photo, password):
    number = kiosk.add("urgent", photo("mel"))
    page = open_page(kiosk, DESK, f"/staff/cases/{number}")
    log_in(page, kiosk, password)
    button(page, "Compute SHAP").click()
    expect(page.get_by_text("Computing SHAP.")).to_be_visible()
    assert kiosk.guest.submit().status_code == 201
    # Slow on a busy machine, since it gives way to everything else.
    expect(page.get_by_text("contribution")).to_be_visible(timeout=600_000)
    expect(page.get_by_label("Explanation").locator(":checked")).to_have_text("SHAP: Melanoma")
    inspect(page, "shap")


def middle_of(control):
    control.hover()  # It waits until the screen takes presses.
    box = control.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


class Fingers:
    """Touches with a separate press and release, which an instant tap does not have."""

    def __init__(self, page):
        self._page, self._session = page, page.context.new_cdp_session(page)

    def send(self, kind, *places):
        points = [place | {"id": number} for number, place in enumerate(places)]
        self._session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def press(self, control, times=1, meanwhile=lambda: None):
        place = middle_of(control)
        for _ in range(times):
            self.send("touchStart", place)
            meanwhile()
            self._page.wait_for_timeout(60)
            self.send("touchEnd")
            self._page.wait_for_timeout(60)


def stop_the_clock(page):
    """So that a slow test machine cannot stretch a double tap into two."""
    page.clock.run_for(1000)
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 5)


def test_a_double_tap_counts_once(kiosk, open_page, photo):
    page = open_page(kiosk, PANEL, before=lambda page: page.clock.install())
    kiosk.say("review")
    fill_details(page)
    fingers = Fingers(page)

    def double_tap(control):
        expect(control).to_be_visible()
        stop_the_clock(page)
        fingers.press(control, times=2)
        page.clock.resume()

    for taken in (1, 2, 3):
        double_tap(button(page, "Take photo"))
        expect(page.locator("#photo-status")).to_have_text(f"Photo {taken} added.")
    double_tap(button(page, "Remove photo 1"))
    double_tap(button(page, "Next"))
    heading(page, "Check and send")
    expect(page.locator("#recap-photos img")).to_have_count(2)
    assert not list(cases.every_case(kiosk.store))


def test_a_slow_press_on_the_idle_warning_changes_no_answer(kiosk, open_page):
    page = open_page(kiosk, PANEL, before=lambda page: page.clock.install())
    fill_details(page)
    for _ in range(2):
        button(page, "Back").click()
    page.clock.fast_forward(105_000)
    Fingers(page).press(button(page, "I am still here"), meanwhile=lambda: page.clock.run_for(600))
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_label("Neck")).to_be_checked()


def test_overlapping_keys_all_count_and_the_next_patient_starts_afresh(kiosk, open_page):
    page = open_page(kiosk, PANEL | {"has_touch": False})
    page.get_by_text("I agree to this").click()
    button(page, "Start").click()
    button(page, "Keyboard").click()
    first, second, fingers = (
        middle_of(button(page, "a")),
        middle_of(button(page, "n")),
        Fingers(page),
    )
    fingers.send("touchStart", first)
    fingers.send("touchStart", first, second)
    fingers.send("touchEnd")
    expect(page.locator("[name=reference]")).to_have_value("an")
    button(page, "Start over").click()
    page.get_by_text("I agree to this").click()
    button(page, "Start").click()
    page.locator("[name=reference]").click()
    expect(page.locator("#keyboard")).to_be_hidden()


def test_the_screen_waits_for_the_file_chooser_and_for_the_receipt(kiosk, open_page, photo):
    page = open_page(kiosk, PANEL, before=lambda page: page.clock.install())
    kiosk.say("urgent")
    fill_details(page)
    with page.expect_file_chooser() as opening:
        button(page, "Choose a file").click()
    page.clock.fast_forward(300_000)
    huge = bytearray(photo())
    huge[(at := huge.index(b"\xff\xc0") + 5) : at + 4] = b"\x7f\xff\x7f\xff"
    opening.value.set_files({"name": "huge.jpg", "mimeType": "image/jpeg", "buffer": bytes(huge)})
    expect(page.locator("#problem")).to_contain_text(re.compile("huge.jpg.*too large"))
    upload(page, photo())
    button(page, "Next").click()
    held = []
    page.route("**/api/cases", lambda route: held.append(route))
    button(page, "Send").click()
    expect(button(page, "Start over")).to_be_disabled()
    page.wait_for_timeout(200)
    held[0].continue_()
    expect(page.locator("#next-step")).to_contain_text("speak to a nurse")


def test_a_mistyped_earlier_case_is_questioned_once(kiosk, open_page, inspect):
    page = open_page(kiosk, PANEL)
    fill_details(page)
    for _ in range(2):
        button(page, "Back").click()
    page.locator("[name=follows]").fill("XXXX-2222")
    button(page, "Next").click()
    expect(page.locator("#problem")).to_contain_text("no case of that number")
    inspect(page, "unknown", fits=True)
    button(page, "Next").click()
    heading(page, "What have you noticed?")


def test_an_unpaired_tablet_is_paired_again_without_losing_the_visit(
    kiosk, open_page, inspect, photo
):
    page = open_page(kiosk, PANEL)
    kiosk.say("review")
    fill_details(page)
    page.context.set_extra_http_headers({"Via": "a network"})
    upload(page, photo())
    for code in ("wrong", devices.offer(kiosk.store, "tablet")):
        expect(page.get_by_label("Pairing code")).to_have_value("")
        inspect(page, "pairing")
        page.get_by_label("Pairing code").fill(code)
        button(page, "Pair").click()
    expect(page.locator("#photos img")).to_have_count(1)


def test_a_nurse_marks_one_patient_can_undo_it_and_hears_of_news(
    kiosk, open_page, inspect, password
):
    clinician = kiosk.staff("b")
    first, second, third = (kiosk.add(reference=f"P-{number}") for number in (1, 2, 3))
    clinician.answer(first, "bkl", "refer")
    kiosk.staff("c").answer(first, "mel", "refer", version=2, histology="true")
    clinician.answer(second)
    page = open_page(kiosk, DESK, "/staff/answered", before=lambda page: page.clock.install())
    log_in(page, kiosk, password)
    heading(page, "Patients to tell")
    stop_the_clock(page)
    place = middle_of(button(page, "Mark as told").first)
    with page.expect_navigation():
        page.mouse.click(**place)
    expect(page.get_by_role("status")).to_contain_text(f"Marked as told. P-1 · {first}")
    box = button(page, "Mark as told").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.clock.resume()
    inspect(page, "marked")
    button(page, "Undo").click()
    expect(page.get_by_role("article")).to_have_count(2)

    clinician.answer(third)
    page.clock.fast_forward(31_000)
    expect(page.get_by_text("A new answer has come.")).to_be_visible()
    inspect(page, "news")
    page.goto(kiosk.url)
    page.go_back(wait_until="commit")
    heading(page, "Staff login")


def test_a_half_written_answer_outlasts_other_pages_and_the_login(
    kiosk, open_page, password, wait_until
):
    number = kiosk.add()
    page = open_page(kiosk, DESK, f"/staff/cases/{number}")
    log_in(page, kiosk, password)
    page.get_by_label("Diagnosis").select_option("mel")
    page.get_by_label("Note").fill("Veil at")
    page.get_by_role("link", name="Print a referral").click()
    wait_until(lambda: getattr(drafts.find(kiosk.store, number, "clinician-a"), "note", None))
    page.go_back(wait_until="commit")
    expect(page.get_by_text("This is your unsaved draft.")).to_be_visible()
    kiosk.skip(accounts.IDLE_SECONDS + 1)
    page.get_by_label("Confirmed by histology").check()
    page.get_by_label("User name").fill("clinician-a")
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Note")).to_have_value("Veil at")
    expect(page.get_by_label("Diagnosis")).to_have_value("mel")
