import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.studies.browser import PHONE, QuietHandler, serving
from convert.web import write_site


class App:
    """The site in a new browser profile with a phone's screen, under a path as on most hosts."""

    def __init__(self, context, site):
        self.context, self.served, self.errors = context, [], []
        served = self.served

        class Recording(QuietHandler):
            def log_request(self, *_):
                served.append(self.path)

        self._server = contextlib.ExitStack()
        self.address = f"{self._server.enter_context(serving(site.parent, Recording))}{site.name}/"
        context.set_default_timeout(60_000)
        context.on("weberror", lambda event: self.errors.append(event.error.message))

    def start(self):
        self.page = self.context.new_page()
        self.page.goto(self.address)
        self.reach("ready", "failed")
        return self

    def reach(self, *states):
        self.page.wait_for_selector(",".join(f"body[data-state={state}]" for state in states))

    def choose(self, photo):
        self.page.set_input_files("input[type=file]", photo)
        self.reach("answered", "refused")

    def text(self, selector):
        return self.page.text_content(selector)

    def go_offline(self):
        self._server.close()
        self.context.set_offline(True)

    def close(self):
        self.context.close()
        self._server.close()


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium")
    if not path and not os.environ.get("CI"):
        pytest.skip("install Chromium to test the web app")
    return path


@pytest.fixture(scope="module")
def chromium_arguments():
    return []


@pytest.fixture(scope="module")
def browser(chromium, chromium_arguments):
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=chromium_arguments)
        launched.new_phone = lambda **more: launched.new_context(
            **playwright.devices[PHONE], **more
        )
        yield launched


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    out = tmp_path_factory.mktemp("site")
    write_site("lite", out)
    return out / "lite-int8-web"


@pytest.fixture(scope="module")
def app(browser, site):
    opened = App(browser.new_phone(permissions=["camera"]), site).start()
    assert opened.text("#problem") == ""
    yield opened
    opened.close()
    assert opened.errors == []


@pytest.fixture
def new_app(browser, site):
    """Makes apps that are not yet started."""
    with contextlib.ExitStack() as stack:

        def make(folder=site, **options):
            made = App(browser.new_phone(**options), folder)
            return stack.enter_context(contextlib.closing(made))

        yield make
