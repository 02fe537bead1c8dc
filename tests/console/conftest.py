import pytest
from playwright.sync_api import expect

from harness.chromium import browser, page

__all__ = ["browser", "page"]


@pytest.fixture
def sign_in(gateway, page):
    def sign_in(**configuration):
        page.goto(gateway.start(**configuration).output("console", "--print"))
        expect(page).to_have_url(gateway.admin_url + "/")

    return sign_in
