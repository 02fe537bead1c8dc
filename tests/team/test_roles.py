"""What members, auditors and admins can do, and that nothing crosses between principals."""

import json
import re

import pytest
import yaml

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.exchange import Exchange, send
from harness.gateway import KEYS, POLICY, ROOT, hook, printing
from harness.script import Pause, Raw, Text, bash

ROLES = KEYS + '\nadmins.groups = ["platform"]\nauditors.principals = ["auditor"]'
DEPLOYS = '[[rules]]\nid = "deploys"\nmatch = ["Bash(touch asked-deploy*)"]\neffect = "ask"\napprovers = ["release"]\n'
ROUTES = [
    (method, path)
    for path, own in yaml.safe_load((ROOT / "docs/admin-api.yaml").read_text())["paths"].items()
    for method in own
    # It takes the identity provider's code, and no credential. test_login.py has its refusals.
    if path != "/api/login"
]
# The status for the owner of the data, another member, an auditor and an admin. Other routes give all four a 200.
STATUSES = {
    "post /api/questions/{id}/answer": [200, 404, 403, 200],
    "post /api/sessions/stop": [200, 404, 403, 200],
    "post /api/sessions/resume": [200, 404, 403, 200],
    "post /api/grants/{id}/revoke": [200, 404, 403, 200],
    "post /api/exceptions/{id}/confirm": [200, 404, 403, 200],
    "post /api/exceptions/{id}/remove": [200, 404, 403, 200],
    "get /api/keys": [403, 403, 200, 200],
    "get /api/replicas": [403, 403, 200, 200],
    "post /api/keys": [403, 403, 403, 200],
    "post /api/keys/revoke": [403, 403, 403, 200],
    "post /api/audit-checkpoint": [403, 403, 200, 200],
    "get /api/audit-export": [403, 403, 200, 200],
    "get /api/audit-feed": [403, 403, 200, 200],
    "get /api/principals": [403, 403, 200, 200],
    "post /api/principals/disable": [403, 403, 403, 200],
    "post /api/principals/enable": [403, 403, 403, 200],
    "post /api/principals/erase": [403, 403, 403, 200],
    "get /api/audit-keys": [403, 403, 200, 200],
    "get /api/audit-columns": [403, 403, 200, 200],
}
PEOPLE = {"owner": [], "other": [], "auditor": [], "admin": ["--group", "platform"]}


def person(gateway, name, *flags):
    return {"authorization": f"Bearer {gateway.key(name, '--console', *flags)}"}


def ask(gateway, agent, command):
    gateway.provider.says([bash(command)])
    return agent.begin("go"), gateway.next_question()


@pytest.fixture
def ids(gateway):
    """The owner has a grant, an exception and a waiting question, and everything of theirs has the word `private` in it."""
    gateway.start(settings=ROLES)
    agent = Agent(gateway, apis.CHAT, session="private-session", key=gateway.key("owner"))
    exchange, first = ask(gateway, agent, "touch asked-private")
    gateway.output("approvals", "allow", first, "--remember")
    agent.finish(exchange)
    exchange, second = ask(gateway, agent, "touch asked-private-always")
    gateway.output("approvals", "allow", second, "--always")
    agent.finish(exchange)
    gateway.key("spare")
    return {
        "events": first,
        "exceptions": gateway.events("exception")[0]["id"],
        "grants": gateway.events("grant")[0]["id"],
        "questions": ask(gateway, agent, "touch asked-private-2")[1],
    }


def call(gateway, ids, method, path, headers):
    body = {"answer": "deny", "session": "private-session", "name": "new", "key": "spare"} if method == "post" else None
    path += "?of=session&start=p" if path == "/api/ids" else ""
    path += "?times=1" if path == "/api/exception-suggestions" else ""
    return gateway.admin(path.replace("{id}", ids.get(path.split("/")[2], "")), body, headers)


@pytest.mark.parametrize("name", PEOPLE)
def test_each_role_against_each_route(gateway, provider, ids, name):
    headers, place = person(gateway, name, *PEOPLE[name]), list(PEOPLE).index(name)
    provider.says([Text("Oh.")])
    for method, path in sorted(ROUTES):
        response = call(gateway, ids, method, path, headers)
        assert response.status == STATUSES.get(f"{method} {path}", [200] * 4)[place], (method, path, response.body)
        listings = ["events", "sessions", "grants", "questions", "ids", "report", "exceptions", "exception-suggestions"]
        is_theirs = method == "get" and path.split("/")[2] in listings
        if name == "other" or (is_theirs and "ending" not in path):
            assert (b"private" in response.body) == (name != "other"), path
        if path == "/api/tallies":
            assert bool(response.json) == (name != "other")


def test_the_pages_and_filters_show_a_member_nothing_of_anothers(gateway, ids):
    other, auditor = person(gateway, "other"), person(gateway, "auditor")
    pages = [
        "/",
        "/activity",
        "/sessions",
        "/exceptions",
        f"/activity/{ids['events']}",
        f"/questions/{ids['questions']}",
    ]
    wanted = "?principal=owner&session=private-session"
    for path in [*pages, "/session" + wanted, *(f"/api/{kind}{wanted}" for kind in ["events", "sessions", "grants"])]:
        assert [b"private" in gateway.admin(path, headers=own).body for own in [other, auditor]] == [False, True], path
    assert b"Allow once" not in gateway.admin("/", headers=auditor).body


def test_one_principals_always_allow_is_not_anothers(gateway, provider, ids):
    for name, released in [("owner", ["touch asked-private-always"]), ("other", [])]:
        agent = Agent(gateway, apis.CHAT, session="later", key=gateway.key(name))
        agent.headers["x-toolgate-ask"] = "never"
        provider.script.clear()
        provider.forget()
        provider.says([bash("touch asked-private-always")], [Text("Oh.")])
        assert agent.step("go").commands == released


def test_an_agents_key_never_works_on_the_admin_port(gateway, ids):
    key = gateway.key("admin", "--group", "platform")
    for headers in [
        {"authorization": f"Bearer {key}"},
        {"x-toolgate-key": key},
        {"cookie": f"toolgate-{gateway.admin_port}={key}"},
    ]:
        assert {call(gateway, ids, method, path, headers).status for method, path in ROUTES} == {401}
    form = send(
        gateway.admin_port, "/sign-in", f"key={key}".encode(), {"content-type": "application/x-www-form-urlencoded"}
    )
    assert form.status == 401 and "set-cookie" not in form.headers


def test_a_browser_is_its_keys_holder_until_that_is_revoked(gateway, ids):
    key = gateway.key("other", "--console")
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert (
        send(gateway.admin_port, "/sign-in", f"key={key}".encode(), form | {"origin": "https://a.example"}).status
        == 403
    )
    signed_in = send(gateway.admin_port, "/sign-in", f"key={key}".encode(), form).headers
    by_form = {"cookie": signed_in["set-cookie"].split(";")[0], "x-toolgate-proof": signed_in["location"].split("=")[1]}
    link = gateway.output("console", "--print", "--gateway", gateway.admin_url, env={"TOOLGATE_TOKEN": key})
    browsers = [by_form, gateway.browser(link.strip().removeprefix(gateway.admin_url))]
    assert [gateway.admin("/api/questions", headers=own).json for own in browsers] == [[], []]
    gateway.output("keys", "revoke", "other")
    assert [gateway.admin("/", headers=own).status for own in browsers] == [401, 401]


def test_a_poll_that_was_open_when_its_key_was_revoked_delivers_nothing(gateway, provider):
    auditor = person(gateway.start(settings=ROLES), "auditor")
    agent = Agent(gateway, apis.CHAT, key=gateway.key("owner"))
    version = gateway.admin("/api/questions", headers=auditor).headers["etag"].strip('"')
    reads = gateway.metric("toolgate_store_duration_seconds_count", operation="read")
    poll = Exchange(gateway.admin_port, f"/api/questions?unless={version}", None, auditor, "GET")
    gateway.until(lambda: gateway.metric("toolgate_store_duration_seconds_count", operation="read") >= reads + 2)
    gateway.output("keys", "revoke", "auditor")
    ask(gateway, agent, "touch asked-private")
    assert poll.done().status == 401 and b"private" not in poll.body


@pytest.mark.parametrize("other_way", ["", '[auth.proxy]\naddresses = ["10.0.0.7"]\nheader = "X-User"'])
def test_turning_keys_off_ends_all_that_came_from_a_key(gateway, other_way):
    def link(**env):
        printed = gateway.output("console", "--print", "--gateway", gateway.admin_url, env=env)
        return printed.strip().removeprefix(gateway.admin_url)

    key = gateway.start(settings=f"{KEYS}\n{other_way}").key("ann", "--console")
    people = [{"x-toolgate-key": key}, gateway.browser(link(TOOLGATE_TOKEN=key)), gateway.browser(link())]
    unused = link(TOOLGATE_TOKEN=key)
    assert [gateway.admin("/", headers=own).status for own in people] == [200] * 3
    gateway.configure(settings=f"[auth]\nkeys = false\n{other_way}").log.wait_for("configuration is in force")
    assert [gateway.admin("/", headers=own).status for own in people] == [401, 401, 200]
    assert gateway.admin(unused, headers={}).status == 401


def test_a_member_cannot_lift_an_admins_stop(gateway, provider, ids):
    owner, target = person(gateway, "owner"), {"session": "private-session"}
    assert [gateway.admin("/api/sessions/stop", target, own).status for own in [owner, gateway.token, owner]] == [
        200,
        200,
        403,
    ]
    assert gateway.admin("/api/sessions/resume", target, owner).status == 403


def test_the_commands_work_from_another_machine(gateway, provider, ids, tmp_path_factory):
    laptop = type(gateway)(tmp_path_factory.mktemp("laptop"), provider)
    laptop.env["TOOLGATE_URL"] = f"http://127.0.0.1:{gateway.port}"
    assert "set TOOLGATE_TOKEN" in laptop.run("approvals", "list").stderr
    laptop.env["TOOLGATE_TOKEN"] = gateway.key("admin", "--console", "--group", "platform")
    assert laptop.output("audit", "export") == gateway.output("audit", "export")
    assert "trusted the keys" in laptop.output("audit", "verify")
    for command in [["approvals", "list"], ["explain", ids["events"]], ["sessions", "list"], ["grants", "list"]]:
        assert "private" in laptop.output(*command), command
    assert "asked-private" in laptop.output("sessions", "show", "private-session")
    laptop.output("grants", "revoke", ids["grants"]), laptop.output("sessions", "stop", "private-session")
    assert laptop.key("new") and "Revoked 1" in laptop.output("keys", "revoke", "new")
    assert gateway.events("key")[-1]["actor"] == gateway.events("revocation")[0]["revoked_by"] == "admin"
    assert (
        "needs the store itself" in laptop.run("purge", "--principal", "a").stderr
        and not (laptop.folder / "data").exists()
    )


def test_a_rule_with_approvers_is_answered_only_by_them(gateway):
    allowing = hook(printing({"decision": "allow"}), "PermissionRequest")
    agent = Agent(gateway.start(settings=ROLES, policy=POLICY + DEPLOYS + allowing), apis.CHAT, key=gateway.key("ann"))
    exchange, id = ask(gateway, agent, "touch asked-deploy")
    people = [person(gateway, "ann"), person(gateway, "bob"), person(gateway, "rae", "--group", "release")]
    assert [len(gateway.admin("/api/questions", headers=own).json) for own in people] == [1, 0, 1]
    assert [gateway.admin(f"/api/questions/{id}/answer", {"answer": "allow"}, own).status for own in people] == [
        403,
        404,
        200,
    ]
    reply = agent.finish(exchange)
    assert reply.commands == ["touch asked-deploy"] and "approval from release" in reply.text
    assert "by rae" in gateway.admin(f"/api/questions/{id}/ending", headers=people[2]).json["ending"]
    assert b"asked-deploy" not in gateway.admin("/api/events", headers=people[2]).body


def test_a_session_id_a_reference_and_a_grant_stay_with_their_principal(gateway, provider):
    gateway.start(settings=KEYS)
    ann, again, bob = (Agent(gateway, apis.ANTHROPIC, key=gateway.key(name)) for name in ["ann", "ann", "bob"])
    provider.says([bash("touch denied-private")])
    exchange, id = ask(gateway, ann, "touch asked-1")
    gateway.output("approvals", "allow", id, "--remember")
    ann.finish(exchange)
    provider.expects_answers = False
    for agent in [bob, again]:
        agent.history, agent.headers["x-toolgate-ask"] = list(ann.history), "never"
        provider.forget()
        provider.says([bash("touch asked-1")], [Text("Oh.")])
        sent, reply = len(provider.requests), agent.step()
        assert (b"denied-private" in provider.requests[sent].raw) == bool(reply.calls) == (agent is again)
    assert "--principal" in gateway.run("sessions", "stop", "session-1").stderr
    gateway.output("sessions", "stop", "session-1", "--principal", "bob")
    assert again.step().text == "Oh." and "stopped" in bob.step("on").text


@pytest.mark.parametrize(
    ("api", "conversation"), [(apis.RESPONSES, None), (apis.RESPONSES, "conv_1"), (apis.ANTHROPIC, None)], ids=range(3)
)
def test_a_stored_response_cannot_be_continued_by_another(gateway, provider, api, conversation):
    gateway.write("held", "held-key-1")
    gateway.start(settings=KEYS, upstream='key_file = "held"')
    ann, bob = (ChainedAgent(gateway, api, conversation=conversation) for _ in range(2))
    ann.headers["x-toolgate-key"], bob.headers["x-toolgate-key"] = gateway.key("ann"), gateway.key("bob")
    if conversation:
        provider.says(Raw(b'{"id": "conv_1"}'))
        assert send(gateway.port, "/openai/v1/conversations", {}, ann.headers).json == {"id": "conv_1"}
        assert bob.begin("mine?").done().status == 404 and provider.requests.pop()
    provider.says([bash("touch denied-1")], [Text("A secret.")], [Text("More.")])
    ann.step("go")
    for bob.previous in [*re.findall(r"resp_\d+", repr(provider.stored)), ann.previous, "resp_elsewhere"]:
        assert bob.begin("what was said?").done().status == 404
    assert ann.step("on").text == "More." and len(provider.requests) == 3
    gateway.output("purge", "--principal", "ann")
    bob.previous = ann.previous
    assert bob.begin().done().status == 404


def test_a_layer_tightens_for_its_people_and_loosens_nothing(gateway, provider):
    allowing = hook(printing({"decision": "allow"})) + hook(printing({"decision": "allow"}), "PermissionRequest")
    gateway.write("loose.toml", '[[rules]]\nmatch = ["*"]\neffect = "allow"\n' + allowing)
    gateway.write("strict.toml", 'default = "ask"\n[[rules]]\nmatch = ["Bash(ls *)"]\neffect = "allow"')
    scoped = [{"file": "loose.toml", "groups": ["dev"]}, {"file": "strict.toml", "principals": ["bob"]}]
    modes = '\n[[modes]]\ngroups = ["trusted"]\nmode = "yolo"\n[[modes]]\nprincipals = ["eve"]\nmode = "enforce"'
    shared = POLICY + '[[rules]]\nmatch = ["Bash(make *)"]\neffect = "allow"\n' + hook(printing({"decision": "allow"}))
    gateway.start(settings=KEYS + modes, policy=shared, policies=scoped)
    commands = ["ls", "make", "touch asked-1", "touch denied-1"]

    def released(name, *flags, **headers):
        agent = Agent(gateway, apis.CHAT, key=gateway.key(name, *flags))
        agent.headers |= {"x-toolgate-ask": "never"} | headers
        provider.forget()
        provider.says([bash(command) for command in commands])
        return agent.step("go").commands

    assert released("ann", "--group", "dev") == released("eve", "--group", "trusted") == commands[:2]
    assert released("bob", "--group", "dev") == ["ls"]
    assert released("tim", "--group", "trusted") == commands[:3]
    lines = [{"tool": "Bash", "input": {"command": "make"}, "principal": name} for name in ["ann", "bob"]]
    assert [line["effect"] for line in gateway.check(*lines)] == ["allow", "ask"]
    rules = gateway.admin("/api/policy", headers=person(gateway, "ann")).json["rules"]
    assert [rule["for"] for rule in gateway.admin("/api/policy").json["rules"][len(rules) :]] == [
        ["group dev"],
        ["bob"],
    ]


def test_a_client_can_add_a_pack_and_no_more(gateway, provider, one_agent):
    gateway.start()
    one_agent.headers["x-toolgate-pack"] = "Read-Only"
    provider.says([bash("ls"), bash("echo a > b"), bash("touch denied-1")])
    assert one_agent.step("go").commands == ["ls"]
    one_agent.headers["x-toolgate-pack"] = "/etc/passwd"
    assert "must name one of" in one_agent.begin().done().json["error"]["message"]


def test_the_gateways_disk_says_nothing_of_a_remote_principals_files(gateway, provider):
    (gateway.folder / "link").symlink_to(".env")
    gateway.configure(policy='[[rules]]\nmatch = ["Read(.env)"]\neffect = "deny"')
    line = {"tool": "Bash", "input": {"command": "cat link"}, "cwd": str(gateway.folder)}
    assert [own["effect"] for own in gateway.check(line, line | {"principal": "ann"})] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("settings", "policies", "message"),
    [
        ("", [{"file": "builtin:secrets", "groups": ["a"]}], "hold for everyone"),
        ("", [{"file": "builtin:careful", "groups": []}], "for nobody"),
        ('[[modes]]\nmode = "yolo"', [], "for nobody"),
        ("[auth]\nkey = true", [], "did you mean `keys`"),
        ('[auth.proxy]\naddresses = ["proxy"]\nheader = "a"', [], "write an IP address"),
        ('[upstreams.a]\nurl = "http://a"\nfallbacks = ["opnai"]', [], "did you mean `openai`"),
        ('[upstreams.a]\nurl = "http://a"\nkey_env = "A"\nkey_file = "a"', [], "only one of"),
        ('[store]\nurl = "postgres://a:private@b/c?sslmode=on"', [], "`sslmode` must be"),
    ],
)
def test_a_mistake_in_the_settings_is_named(gateway, settings, policies, message):
    said = gateway.configure(settings=settings, policies=policies).run("check").stderr
    assert message in said and "private" not in json.dumps(said)


def test_the_askers_own_grant_does_not_do_for_approvers_and_theirs_does(gateway, provider):
    agent = Agent(gateway.start(settings=KEYS), apis.CHAT, key=gateway.key("ann"))
    for policy in [POLICY + DEPLOYS, POLICY + DEPLOYS]:
        exchange, id = ask(gateway, agent, "touch asked-deploy")
        gateway.output("approvals", "allow", id, "--remember"), agent.finish(exchange)
        gateway.write("policy.toml", policy)
    provider.says([bash("touch asked-deploy")])
    assert agent.step().calls and [verdict["by"] for verdict in gateway.events("verdict")] == [
        "person",
        "person",
        "grant",
    ]


def test_a_key_in_a_call_or_a_result_goes_to_no_reader_and_no_provider(gateway, provider):
    key = gateway.start(settings=KEYS).key("ann")
    agent = Agent(gateway, apis.CHAT, key=key)
    agent.execute = lambda call: f"KEY={key}"
    exchange, id = ask(gateway, agent, f"touch asked-1 {key}")
    assert key.encode() not in gateway.admin("/").body + gateway.admin("/api/questions").body
    assert "not remembered" in gateway.output("approvals", "allow", id, "--remember")
    provider.says([Text("Oh.")])
    agent.finish(exchange), agent.step()
    assert provider.requests[-1].results == ["KEY=[REDACTED:toolgate-key]"]


def test_a_revoked_key_gets_no_call_from_a_request_that_is_open(gateway, provider):
    agent = Agent(gateway.start(settings=KEYS), apis.CHAT, key=gateway.key("ann"))
    provider.says([pause := Pause(), bash("ls")])
    exchange = agent.begin("go")
    assert pause.reached.wait(60) and gateway.output("keys", "revoke", "ann")
    pause.resume.set()
    reply = agent.finish(exchange)
    assert reply.calls == [] and "revoked" in reply.text


def test_no_pass_entry_opens_anothers_data_and_metrics_need_a_role_behind_a_proxy(gateway, provider):
    gateway.write("held", "held-key-1")
    gateway.start(
        settings=f'admin_url = "https://console.example"\n{KEYS}', upstream='key_file = "held"\npass = ["**"]'
    )
    headers = {"x-toolgate-key": gateway.key("bob")}
    for path in ["responses/resp_1", "files", "vector_stores"]:
        assert send(gateway.port, f"/openai/v1/{path}", headers=headers, method="GET").status == 403
    provider.says(Raw(b"{}"))
    assert send(gateway.port, "/openai/v1/rerank", {}, headers).status == 200
    assert [gateway.admin("/metrics", headers=own).status for own in [{}, {"host": "console.example"}]] == [200, 401]
