"""The admin port: its API against its description, signing in, and what a stranger can do."""

import os
import re

import jsonschema
import openapi_spec_validator
import pytest
import yaml

from harness import scene
from harness.gateway import ROOT
from harness.script import Text, bash

SPEC = yaml.safe_load((ROOT / "docs/admin-api.yaml").read_text())
OPERATIONS = [(method, path) for path, own in SPEC["paths"].items() for method in own]
PAGES = [
    "/",
    "/activity",
    "/sessions",
    "/tools",
    "/overview",
    "/spending",
    "/exceptions",
    "/policy",
    "/session?session=session-1",
]


def new_link(gateway):
    return gateway.output("console", "--print").strip().removeprefix(gateway.admin_url)


def test_the_description_is_valid_and_has_every_route():
    openapi_spec_validator.validate(SPEC)
    routes = re.findall(r'\.route\("(.*?)", (\w+)', (ROOT / "gateway/admin/api.rs").read_text())
    assert sorted((method, "/api" + path) for path, method in routes) == sorted(OPERATIONS)


def test_every_route_needs_a_token_and_answers_as_described(gateway):
    scene.fill(gateway.start(policy=scene.POLICY, policies=["builtin:baseline"]))
    scene.ask(gateway), gateway.key("b")
    ids = {"questions": gateway.questions()[1]["id"], "events": gateway.events("verdict")[0]["ref"]}
    ids["grants"] = gateway.events("grant")[0]["id"]
    gateway.output("approvals", "allow", gateway.questions()[0]["id"], "--always")
    ids["exceptions"] = gateway.events("exception")[0]["id"]
    # It takes the identity provider's code, and no credential.
    assert gateway.admin("/api/login", {}).status == 400
    for method, path in [own for own in OPERATIONS if own[1] != "/api/login"]:
        address = (
            path.replace("{id}", ids.get(path.split("/")[2], ""))
            + f"?call=ls&times=1&of=session&start={scene.SHOP[:4]}"
        )
        body = {"answer": "allow", "session": scene.SHOP, "name": "a", "key": "a"} if method == "post" else None
        assert gateway.admin(address, body, {}).status == 401, path
        response = gateway.admin(address, body)
        assert response.status == 200, (path, response.body)
        [(kind, content)] = SPEC["paths"][path][method]["responses"]["200"]["content"].items()
        assert response.headers["content-type"] == kind and response.body != b"[]", path
        if content:
            jsonschema.validate(response.json, content["schema"] | {"components": SPEC["components"]})


def test_a_link_signs_in_once_and_soon_and_no_other_get_changes_anything(gateway, provider, one_agent):
    provider.says([bash("touch asked-1")])
    link = new_link(gateway.start())
    one_agent.begin("go")
    id = gateway.next_question()
    assert gateway.admin(link, headers={}, method="HEAD").status == 403
    signed_in = gateway.admin(link, headers={}).headers
    cookie, proof = signed_in["set-cookie"], {"x-toolgate-proof": signed_in["location"].split("=")[1]}
    assert "HttpOnly" in cookie and "SameSite" in cookie and gateway.admin(link, headers={}).status == 401
    browser, before = {"cookie": cookie.split(";")[0]} | proof, gateway.events()
    assert "touch asked-1" in gateway.admin("/", headers=browser).body.decode()
    for path in [*PAGES, f"/questions/{id}", *(path.replace("{id}", id) for _, path in OPERATIONS)]:
        gateway.admin(path + ("" if "?" in path else "?answer=allow&session=session-1"), headers=browser)
    assert gateway.events() == before and [event["type"] for event in before[-2:]] == ["sign_in", "refusal"]
    late = new_link(gateway)
    as_cookie = {"cookie": cookie.split("=")[0] + "=" + late.split("/")[-1]} | proof
    assert gateway.admin("/", headers=as_cookie).status == 401
    gateway.sql("""UPDATE credentials SET about = replace(about, '"expires":"2', '"expires":"1')""")
    assert [gateway.admin(path, headers=browser).status for path in [late, "/"]] == [401, 401]
    assert not any(
        browser["cookie"][-64:].encode() in path.read_bytes() for path in (gateway.folder / "data").iterdir()
    )


def test_the_cookie_alone_reads_nothing(gateway, provider, one_agent):
    provider.says([bash("touch asked-1")])
    browser = gateway.start().browser(new_link(gateway))
    one_agent.begin("go")
    id, cookie = gateway.next_question(), {"cookie": browser["cookie"]}
    reads = [path.replace("{id}", id) for method, path in OPERATIONS if method == "get"]
    for path in [*PAGES, f"/questions/{id}", f"/activity/{id}", *reads]:
        for headers in [cookie, cookie | {"x-toolgate-proof": "0" * 64}, cookie | {"sec-fetch-site": "same-origin"}]:
            assert gateway.admin(path, headers=headers).status == 401, path
    assert len({gateway.admin(path, headers=cookie | {"accept": "text/html"}).body for path in PAGES}) == 1
    assert b"asked-1" not in gateway.admin("/", headers=cookie | {"accept": "text/html"}).body
    assert b"asked-1" in gateway.admin("/", headers=browser).body


def test_a_change_needs_the_consoles_own_page(gateway, provider, one_agent):
    provider.says([bash("touch asked-1")])
    browser = gateway.start().browser(new_link(gateway))
    one_agent.begin("go")
    path = f"/api/questions/{gateway.next_question()}/answer"
    for foreign in [
        {"origin": "https://a.example"},
        {"origin": "http://127.0.0.1:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
        {"x-toolgate-proof": ""},
        {"host": "a.example"},
    ]:
        assert gateway.admin(path, {"answer": "allow"}, browser | foreign).status == 403, foreign
    assert gateway.admin(path, {"answer": "allow"}, browser | {"content-type": "text/plain"}).status == 400
    assert gateway.admin("/api/sign-in-links", {}, browser).status == 403
    assert gateway.admin(path, {"answer": "allow"}, browser | {"origin": gateway.admin_url}).status == 200
    assert "local (console)" in gateway.admin(path, {"answer": "deny"}).json["error"]


@pytest.mark.parametrize("path", [*PAGES[:2], "/sign-in/x", "/assets/console.js", "/api/status", "/nowhere"])
def test_a_foreign_host_is_refused_and_nothing_can_be_framed(gateway, path):
    assert gateway.start().admin(path, headers=gateway.token | {"host": "a.example"}).status == 403
    policy = gateway.admin(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_console_opens_the_browser_with_a_link(gateway):
    opener = gateway.start().write("open", '#!/bin/sh\necho "$1" > opened')
    os.mkfifo(gateway.folder / "opened")
    assert gateway.output("console", env={"BROWSER": str(opener)}) == (gateway.folder / "opened").read_text()


def test_pages_of_the_log_join_up(gateway, provider, one_agent):
    provider.says([bash(f"ls {n}") for n in range(250)], [Text("Done.")])
    gateway.start(), one_agent.turn("go")
    found, path = [], "/activity?type=verdict"
    while path:
        page = gateway.admin(path.replace("&#38;", "&")).body.decode()
        found += re.findall(r"Bash ls (\d+)", page)
        path = "".join(re.findall(r'href="(.*)">Older', page))
    assert found == [str(n) for n in reversed(range(250))]
