"""HTTP and async hooks, `hooks test`, and the examples in hooks/."""

import json
import os
import re
import socket

import pytest

from harness.dialects import hook_file
from harness.gateway import POLICY, ROOT, hook, printing
from harness.provider import Provider
from harness.script import Call, Pause, Raw, Text, bash


@pytest.fixture
def service():
    service = Provider()
    yield service
    service.close()


def http_hook(url, more=""):
    return f'[[hooks]]\nevent = "PreToolUse"\nurl = "{url}"\n{more}\n'


def example(name):
    return [ROOT / f"hooks/{name}.toml"]


def test_an_http_hook_takes_and_returns_the_same_json_over_one_connection(gateway, provider, one_agent, service):
    gateway.env |= {"HOOK_KEY": "listed", "OTHER": "unlisted"}
    headers = {"authorization": "Bearer ${HOOK_KEY}$OTHER"}
    file = hook_file(
        gateway,
        "claude-code",
        "",
        type="http",
        url=f"{service.url}/secret-path",
        headers=headers,
        allowedEnvVars=["HOOK_KEY"],
    )
    gateway.start(policies=[file])
    service.says(Raw(b'{"decision": "block", "reason": "the service says no"}'), Raw(b""))
    provider.says([bash("make")], [bash("ls")])
    assert one_agent.step("go").commands == ["ls"] and "the service says no" in provider.requests[1].results[0]
    first, second = service.requests
    assert (first.body["tool_input"], first.headers["authorization"]) == ({"command": "make"}, "Bearer listed")
    assert first.connection == second.connection and "secret-path" not in gateway.output("audit", "export")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Raw(b"{}", 403), "answered 403"),
        (Raw(b"", 302, headers={"location": "/b"}), "answered 302"),
        (Raw(b"<html>Sign in</html>"), "not one valid JSON"),
        (Raw(b"{" + b" " * (1 << 20) + b"}"), "1 MiB"),
        (Raw([Pause()]), "timed out"),
        (None, "could not be reached"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_http_hook_fails_closed(judged, service, answer, reason):
    service.says(answer)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = service.url if answer else f"http://127.0.0.1:{closed.getsockname()[1]}"
        verdict = judged(http_hook(url, 'timeout = "300ms"' * (reason == "timed out")))
    assert verdict["effect"] == "deny" and reason in verdict["reason"]


def test_an_async_hook_delays_no_call_takes_no_place_and_decides_nothing(gateway, judged):
    os.mkfifo(gateway.folder / "release")
    policy = hook("cat release; exit 2", **{"async": True}) + hook("true")
    assert judged(policy, settings="[limits]\nrunning_hooks = 1")["effect"] == "allow"
    (gateway.folder / "release").write_text("")
    assert [(run.get("async"), run.get("decision")) for run in gateway.finish().events("hook")] == [
        (None, None),
        (True, "deny"),
    ]


def test_hooks_test_shows_each_hook_and_the_folded_result_for_a_recorded_call(gateway, judged):
    reference = judged(call=Call("exec_command", {"cmd": "make \x1b[2J"}))["ref"]
    gateway.configure(
        hook(printing({"updated_input": {"command": "ls"}, "context": "a note"}))
        + hook("echo unsure >&2; exit 2")
        + hook("exit 3", "Stop")
    )
    shown = gateway.output("hooks", "test", "--recorded", reference)
    assert (
        json.loads(re.search(r"stdin +(.*)", shown)[1])["tool_input"] == {"command": "make \x1b[2J"}
        and "\x1b" not in shown
    )
    for line in [
        "policy.toml:2",
        r"stderr +unsure",
        r"exit +2",
        r"time +\d+ ms",
        "Result: deny: unsure",
        r'input +{"command":"ls"}',
        "context +a note",
    ]:
        assert re.search(line, shown), line
    assert "failed: it ended with exit code 3" in gateway.output("hooks", "test", "--event", "stop")
    assert "no event" in gateway.run("hooks", "test", "--recorded", "000000000000").stderr


def test_the_hook_that_opens_the_manual_works(judged):
    block = re.search(r"(?s)```toml\n(.*?)```", (ROOT / "docs/hooks.md").read_text())[1]
    assert block.count("\n") <= 10
    assert [judged(block, bash(f"deploy {place}"))["effect"] for place in ("prod", "staging")] == ["deny", "allow"]


def test_protect_files(judged):
    calls = [
        Call("Write", {"file_path": "a/.env", "content": ""}),
        bash("sed -i s/a/b/ Cargo.lock"),
        bash("cat Cargo.lock > a"),
    ]
    assert [judged(call=call, policies=example("protect-files"))["effect"] for call in calls] == [
        "deny",
        "deny",
        "allow",
    ]


def test_prefer_uv(judged):
    made = bash("pip install a && python -m pip list; echo '; pip install b'; uv pip list", timeout=5)
    released = {"command": "uv pip install a && uv pip list; echo '; pip install b'; uv pip list", "timeout": 5}
    assert judged(call=made, policies=example("prefer-uv"))["released"] == [released]


def test_approve_read_only(gateway):
    gateway.configure(policies=example("approve-read-only"))
    approved = ["ls -l && git status", "cat a | wc -l"]
    for command in [*approved, "ls; make", "cat a > b", "cat .env", "cat ../a", "PATH=. ls", "lsof", "cat $(ls)"]:
        assert ("Result: allow" in gateway.output("hooks", "test", "--event", "PermissionRequest", command)) == (
            command in approved
        ), command


def test_shorten_results(gateway, provider, one_agent):
    gateway.start(policies=example("shorten-results"))
    one_agent.execute = lambda call: "start" + "-" * int(call.input["command"]) + "end"
    provider.says([bash("100000"), bash("1")], [Text("Done.")])
    one_agent.turn("go")
    long, short = provider.requests[-1].results
    assert re.fullmatch(r"start-{9995}\n\[80008 characters .*\n-{9997}end", long) and short == "start-end"


def test_post_question(gateway, provider, one_agent, service):
    gateway.env["CHAT_WEBHOOK_URL"] = service.url
    gateway.start(policy=POLICY, policies=example("post-question"))
    service.says(Raw([posted := Pause()]))
    posted.resume.set()
    provider.says([bash("touch asked-1")])
    exchange = one_agent.begin("go")
    assert posted.reached.wait(60)
    gateway.output("approvals", "allow", re.search(r"approvals allow (\w+)", service.requests[0].body["text"])[1])
    assert one_agent.finish(exchange).commands == ["touch asked-1"]


def test_require_tests(gateway, provider, one_agent):
    one_agent.headers["x-toolgate-cwd"] = str(gateway.write("app/Makefile", "test:\n\tls fixed").parent)
    gateway.start(policies=example("require-tests"))
    one_agent.execute = lambda call: gateway.write("app/fixed", "").name
    provider.says([Text("Done.")], [bash("touch fixed")], [Text("Fixed.")])
    assert one_agent.turn("go").text == "Fixed." and "`make test` fails" in provider.requests[1].entries[-1].text
