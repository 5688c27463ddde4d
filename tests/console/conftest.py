import shutil
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from driftmend.web.app import create_app
from driftmend.web.server import listen, url_of
from tests.console.client import PASSWORD, Client, add_user
from tests.intake.site import Site

_PATIENCE = 90_000


@pytest.fixture
def site(state):
    return Site(state)


@pytest.fixture
def console(state):
    """Signed in as the admin."""
    return Client(state).as_user()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def new_tab(browser):
    """A browser of its own each time. An error in the console's script fails the test."""
    contexts, errors = [], []

    def make(**options):
        contexts.append(browser.new_context(**options))
        contexts[-1].set_default_timeout(_PATIENCE)
        tab = contexts[-1].new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        return tab

    yield make
    for context in contexts:
        context.close()
    assert not errors


@contextmanager
def _serving(state):
    server = uvicorn.Server(uvicorn.Config(create_app(state), log_config=None, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield url_of(listener)
        server.should_exit = True
        thread.join()


@pytest.fixture
def address(state):
    """A real server in this process, so that it shares the test's clock."""
    with _serving(state) as url:
        yield url


@pytest.fixture
def visit(state, address, new_tab):
    """visit("/pipelines") signs in, and arrives there."""

    def sign_in(path, name="admin", role="admin", **options):
        add_user(state, name, role)
        tab = new_tab(base_url=address, **options)
        tab.goto(path)
        tab.get_by_label("User name").fill(name)
        tab.get_by_label("Password").fill(PASSWORD)
        tab.keyboard.press("Enter")
        tab.wait_for_url(path)
        return tab

    return sign_in
