"""Listing and disabling people, what the log says of their requests and reads, and approval by another."""

import hashlib
import json

import pytest

from harness import apis
from harness.asking import ClaudeCode
from harness.client import Agent
from harness.gateway import POLICY, hook, printing
from harness.oidc import Browser, IdentityProvider, Laptop
from harness.people import PROXY, TEAM, begin, console, listed, status
from harness.script import Pause, bash

pytestmark = pytest.mark.slow

BY_ANOTHER = f"""{POLICY}
[[rules]]
id = "four-eyes"
match = ["Bash(touch asked-twice*)"]
effect = "ask"
self_approval = false

[[rules]]
id = "releases"
match = ["Bash(touch release*)"]
effect = "ask"
approvers = ["release"]
self_approval = false
"""


def test_the_list_has_last_use_groups_agents_and_versions(gateway, provider):
    gateway.start(settings=TEAM)
    agent = Agent(gateway, apis.ANTHROPIC, key=gateway.key("ann", "--group", "dev"))
    gateway.key("idle", "--group", "ops")
    for version in ["2.1.300", "2.1.301", "2.1.301"]:
        agent.headers["user-agent"] = f"claude-cli/{version} (external, cli)"
        agent.finish(begin(agent, bash("ls")))
    ann, idle = listed(gateway).values()
    assert [(own["agent"], own["version"]) for own in ann["agents"]] == [
        ("claude-code", "2.1.301"),
        ("claude-code", "2.1.300"),
    ]
    assert (ann["groups"], ann["disabled"], ann["keys"]) == (["dev"], False, 1)
    assert (idle["groups"], idle["last_used"], idle["agents"]) == (["ops"], None, [])
    assert "claude-code 2.1.301, claude-code 2.1.300" in gateway.output("principals", "list")
    used, unused = json.loads(gateway.output("keys", "list", "--json"))
    # The third step has written nothing.
    assert gateway.events("verdict")[0]["time"] <= used["last_used"] <= gateway.events("verdict")[1]["time"]
    assert unused["last_used"] is None and "LAST USED" in gateway.output("keys", "list")


def test_disabling_holds_at_once_on_every_replica_and_for_every_credential(replicas, provider):
    first, second = (replica.start(settings=TEAM + PROXY) for replica in replicas)
    key, admin, own = first.key("ann"), console(first, "root", "platform"), console(first, "ann")
    browser = second.browser(second.admin("/api/sign-in-links", {}, own).json["url"].removeprefix(second.admin_url))
    link = second.admin("/api/sign-in-links", {}, own).json["url"].removeprefix(second.admin_url)

    def statuses():
        for_agents = [status(second, headers) for headers in [{"x-toolgate-key": key}, {"x-user": "ann"}]]
        return for_agents + [second.admin("/api/status", headers=it).status for it in [own, browser, {"x-user": "ann"}]]

    assert statuses() == [200] * 5
    asking, streaming = (Agent(second, apis.ANTHROPIC, session=name, key=key) for name in "ab")
    asked = begin(asking, bash("touch asked-1"))
    second.next_question()
    streamed = begin(streaming, pause := Pause(), bash("ls"))
    pause.reached.wait()
    assert first.admin("/api/principals/disable", {"name": "ann"}, admin).json == {"changed": True, "known": True}
    pause.resume.set()
    assert first.questions() == []
    for reply in [asking.finish(asked), streaming.finish(streamed)]:
        assert reply.calls == [] and "disabled" in reply.text
    assert statuses() == [401] * 5 and second.admin(link, headers={}).status == 401
    assert status(second, {"x-user": "bob"}) == 200 and listed(second)["ann"]["disabled"]
    assert "Enabled" in first.output("principals", "enable", "ann") and statuses() == [200] * 5
    acts = [(own["type"], own["principal"], own["actor"]) for own in first.events() if own["type"].endswith("able")]
    assert acts == [("disable", "ann", "root"), ("enable", "ann", "local")]


def test_disabling_ends_tokens_and_sign_ins_of_the_identity_provider(gateway, tmp_path, request):
    idp, laptop = IdentityProvider({"ann": ["dev"]}), Laptop(tmp_path / "laptop")
    request.addfinalizer(idp.close)
    url = f"http://127.0.0.1:{gateway.start(settings=idp.settings()).port}"
    idp.login(laptop, "ann", url)
    [path] = laptop.folder.rglob("logins/*.json")
    page, token = idp.console(gateway, "ann"), json.loads(path.read_text())["token"]["secret"]
    assert status(gateway, {"x-toolgate-key": token}) == 200 and listed(gateway)["ann"]["groups"] == ["dev"]
    gateway.output("principals", "disable", "ann")
    assert status(gateway, {"x-toolgate-key": token}) == gateway.admin("/api/status", headers=page).status == 401
    assert "disabled" in laptop.run("sessions", "list").stderr
    assert "disabled" in idp.try_login(laptop, "ann", "--browser", url)[1]
    browser = Browser()
    refused = browser.open(gateway.admin_url + idp.console_callback(gateway, "ann", browser))
    assert refused.status == 401 and b"disabled" in refused.body
    named = [own["credential"] for own in gateway.events("refusal") if own["principal"] == "ann"]
    assert set(named) == {f"token:{hashlib.sha256(token.encode()).hexdigest()[:16]}"}
    signed_in = [(own["credential"][:8], own["address"]) for own in gateway.events("sign_in")]
    assert signed_in == [("sign-in:", "127.0.0.1")] * 2


def test_a_name_that_was_never_seen_can_be_disabled_and_slack_obeys(gateway, slack):
    users = 'U0ANN = { principal = "ann", groups = ["release"] }\nU0DEV = { principal = "dev", groups = ["release"] }'
    gateway.configure(policy=BY_ANOTHER, settings=TEAM + PROXY + slack.settings(gateway, users))
    assert "nobody has used the name ann" in gateway.run("principals", "disable", " ann").stderr
    assert "already" in gateway.output("principals", "disable", "ann") and len(gateway.events("disable")) == 1
    assert "a principal's name" in gateway.run("principals", "disable", "local").stderr
    assert status(gateway.start(), {"x-user": "ann"}) == 401 and listed(gateway)["ann"]["disabled"]
    agent = Agent(gateway, apis.ANTHROPIC, key=gateway.key("dev"))
    exchange = begin(agent, bash("touch release-1"))
    message = slack.message(gateway.next_question())
    for user, why in [("U0ANN", "disabled"), ("U0DEV", "other than dev")]:
        slack.click(message, "Allow once", user)
        assert why in slack.told(user)
    gateway.output("principals", "enable", "ann")
    slack.click(message, "Allow once", "U0ANN")
    assert agent.finish(exchange).commands == ["touch release-1"]


def test_events_have_the_credential_and_the_address_that_can_be_believed(gateway, provider):
    key = gateway.start(settings=TEAM).key("ann")
    [made] = json.loads(gateway.output("keys", "list", "--json"))
    balanced = 'load_balancers = ["127.0.0.1", "10.0.0.0/8"]'
    cases = [
        ("", {"x-forwarded-for": "192.0.2.1"}, "127.0.0.1"),
        (balanced, {}, "127.0.0.1"),
        (balanced, {"x-forwarded-for": "192.0.2.1, 198.51.100.7:4711, 10.1.1.1"}, "198.51.100.7"),
        (balanced, {"x-forwarded-for": "10.2.2.2, [2001:db8::1]"}, "2001:db8::1"),
        (balanced, {"x-forwarded-for": "192.0.2.1, <b>unknown"}, "127.0.0.1"),
        (PROXY, {"x-forwarded-for": "192.0.2.1"}, "192.0.2.1"),
        (PROXY, {"x-forwarded-for": "192.0.2.1", "x-toolgate-replaced": "X-User"}, "127.0.0.1"),
    ]
    for number, (settings, headers, _) in enumerate(cases):
        agent = Agent(gateway.configure(settings=TEAM + settings), apis.CHAT, session=f"case-{number}", key=key)
        agent.headers |= headers
        agent.finish(begin(agent, bash("ls")))
    for kind in ["request", "verdict"]:
        seen = [(own["credential"], own["address"]) for own in gateway.events(kind)]
        assert seen == [(made["id"], address) for *_, address in cases]
    assert status(gateway, {"x-toolgate-key": "tgk_wrong", "x-forwarded-for": "192.0.2.9"}) == 401
    assert {"address": "192.0.2.9", "principal": None}.items() <= gateway.events("refusal")[0].items()
    assert key not in gateway.output("audit", "export")


def test_reading_the_data_of_others_is_logged_once(gateway, provider):
    gateway.start(settings=TEAM)
    agent = Agent(gateway, apis.CHAT, key=gateway.key("ann"))
    agent.finish(begin(agent, bash("ls")))
    auditor, ann, bob = console(gateway, "sam", "security"), console(gateway, "ann"), console(gateway, "bob")
    [verdict] = gateway.events("verdict")
    paths = ["/api/status", "/api/events?principal=sam", "/api/events?principal=nobody", "/api/sessions", "/activity"]
    paths += ["/api/events?principal=ann", f"/activity/{verdict['id']}", "/session?session=session-1", "/"]
    for headers in [auditor, ann, bob]:
        for path in paths * 2:
            gateway.admin(path, headers=headers)
    for _ in range(2):
        gateway.output("sessions", "show", "session-1"), gateway.output("audit", "export", "--principal", "ann")
    reads = gateway.events("read")
    # A period may have ended meanwhile, but not twice.
    seen = [(own["actor"], own["what"], own.get("of_principal")) for own in reads]
    assert len(seen) < 2 * len(set(seen)) and set(seen) == {
        ("local", "audit export", None),
        ("sam", "sessions", None),
        ("sam", "activity", None),
        ("sam", "events", "ann"),
        ("sam", "activity", "ann"),
        ("sam", "session", "ann"),
        ("local", "sessions show", "ann"),
        ("local", "audit export", "ann"),
    }
    assert all(own["address"] == "127.0.0.1" and own["credential"] for own in reads if own["actor"] == "sam")


def test_each_command_through_the_gateway_is_a_read_of_its_own(gateway):
    gateway.start(settings=TEAM).key("ann")
    sam = {"TOOLGATE_URL": gateway.admin_url, "TOOLGATE_TOKEN": gateway.key("sam", "--console", "--group", "security")}
    for command in ["search --principal ann", "search --type key", "export", "export --type key"]:
        gateway.output("audit", *command.split(), env=sam)
    reads = [(own["what"], own.get("of_principal")) for own in gateway.events("read") if own["actor"] == "sam"]
    assert set(reads) == {
        ("events for audit search", "ann"),
        ("events for audit search", None),
        ("events for audit export", None),
    }
    assert reads.count(("events for audit export", None)) >= 2 and reads[1] == ("events for audit search", None)


def test_a_lone_developers_log_gets_nothing_new(gateway, provider, one_agent):
    gateway.start()
    one_agent.finish(begin(one_agent, bash("ls")))
    gateway.admin("/activity"), gateway.admin("/api/events"), gateway.output("sessions", "list")
    assert list(listed(gateway)) == ["local"] and gateway.sql("SELECT count(*) FROM uses") == "0"
    assert not any(own["type"] == "read" or {"credential", "address"} & own.keys() for own in gateway.events())


def test_nothing_of_the_askers_answers_a_rule_that_needs_another(gateway, provider):
    yes = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    gateway.start(settings=TEAM)
    agent = ClaudeCode(gateway, key=gateway.key("ann", "--group", "platform,release"))
    ann, member = console(gateway, "ann", "platform", "release"), console(gateway, "bob")
    others = {"asked-twice": console(gateway, "root", "platform"), "release": console(gateway, "kim", "release")}
    # Before the rule demands another, she has the same call remembered in both ways.
    gateway.configure(POLICY, TEAM + '[approvals]\nanswer = "outside"')
    exchange = begin(agent, bash("touch asked-twice"))
    both = {"answer": "allow", "remember": True, "always": True}
    assert gateway.admin(f"/api/questions/{gateway.next_question()}/answer", both, ann).status == 200
    agent.finish(exchange)
    policy = BY_ANOTHER + hook(printing(yes), "PermissionRequest") + hook(printing({"decision": "allow"}))
    gateway.configure(policy, 'mode = "yolo"\n' + TEAM)
    for name, other in others.items():
        exchange = begin(agent, bash(f"touch {name}"))
        path = f"/api/questions/{gateway.next_question()}/answer"
        refused = gateway.admin(path, {"answer": "allow"}, ann)
        assert refused.status == 403 and "other than ann" in refused.json["error"]
        assert b"Allow once" not in gateway.admin("/", headers=ann).body
        assert gateway.admin(path, {"answer": "allow"}, member).status == 404
        assert gateway.admin(path, both, other).status == 400
        assert gateway.admin(path, {"answer": "allow", "remember": True}, other).status == 200
        assert agent.finish(exchange).commands == [f"touch {name}"]
    assert agent.finish(begin(agent, bash("touch release"))).commands == ["touch release"]
    assert [own.get("excludes_asker") for own in gateway.events("question")] == [None, True, True]
