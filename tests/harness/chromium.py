"""Fixtures for pages in real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from .script import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("not installed: chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """Whatever the test does, no script may fail, break the page's policy, or load from another machine."""
    context, faults = browser.new_context(viewport={"width": 1200, "height": 1400}), []
    context.set_default_timeout(1000 * PATIENCE)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
    context.on(
        "console",
        lambda line: "Content Security" in line.text and "frame-anc" not in line.text and faults.append(line.text),
    )
    yield context.new_page()
    context.close()
    assert faults == []
