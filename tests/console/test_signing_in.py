"""Signing a browser in, and what a server on another port of the same host gets from it then."""

import contextlib

import pytest
from playwright.sync_api import expect

from harness.oidc import IdentityProvider
from harness.script import Raw, bash


def test_a_server_on_another_port_cannot_read_the_console_with_what_it_is_sent(
    gateway, provider, one_agent, page, sign_in
):
    sign_in()
    provider.says([bash("echo private")], Raw(b'<link rel="icon" href="data:,">', content_type="text/html"))
    one_agent.step("go")
    page.goto(provider.url)
    sent = {name: provider.requests[-1].headers[name] for name in ["cookie", "accept", "sec-fetch-mode"]}
    for path in ["/activity", "/api/events"]:
        assert b"private" not in gateway.admin(path, headers=sent).body
    page.goto(gateway.admin_url + "/activity")
    assert "echo private" in page.content()


def test_a_link_with_a_wrong_proof_signs_nobody_out_and_a_lost_proof_does(gateway, page, sign_in):
    sign_in()
    page.goto(gateway.admin_url + "/sessions#proof=0000")
    page.reload()
    expect(page.locator("h1")).to_have_text("Sessions")
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in to toolgate")


@pytest.mark.slow
def test_the_companys_login_leads_back_to_the_page_that_was_asked_for(gateway, page):
    with contextlib.closing(IdentityProvider({"ann": ["dev"]})) as idp:
        asked = gateway.start(settings=idp.settings()).admin_url + "/activity?effect=deny"
        page.goto(asked)
        idp.sign_in_page(page, "ann")
        expect(page).to_have_url(asked)
        expect(page.locator("h1")).to_have_text("Activity")
        expect(page.locator(".identity .name")).to_have_text("ann")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in to toolgate")
