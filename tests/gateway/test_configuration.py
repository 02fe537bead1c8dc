"""Files that people write, reloading them, and the store's format."""

import contextlib
import sqlite3

import pytest

from harness.gateway import POLICY, hook
from harness.script import Text, bash

RULE = '[[rules]]\nid = "r"\nmatch = ["Bash(ls *)"]\neffect = "deny"\n'


@pytest.mark.parametrize(
    ("configuration", "place", "advice"),
    [
        ({"settings": 'mdoe = "yolo"'}, "toolgate.toml:5:1", "did you mean `mode`?"),
        ({"settings": 'mode = "Observe"'}, "toolgate.toml:5:8", "did you mean `observe`?"),
        ({"settings": '[overrides]\nno-denid = "off"'}, "toolgate.toml:6:1", "did you mean `no-denied`?"),
        ({"settings": "[approvals]\ntimeout = 10"}, "toolgate.toml:6:11", "with its unit"),
        ({"settings": "[loops]\nwindow = 3"}, "toolgate.toml:5:1", "larger than `threshold`"),
        ({"url": "api.example"}, "toolgate.toml:7:7", "https://"),
        ({"policy": RULE.replace("effect", "efect")}, "policy.toml:4:1", "did you mean `effect`?"),
        ({"policy": RULE.replace("*)", "*")}, "policy.toml:3:10", "closing parenthesis"),
        ({"policy": RULE.replace("Bash(ls *)", "ls -l")}, "policy.toml:3:10", "write `Bash(ls -l)`"),
        ({"policy": RULE + RULE}, "policy.toml:6:6", "duplicate rule id"),
        ({"policy": hook("true", "PreToolUs")}, "policy.toml:3:9", "did you mean `PreToolUse`?"),
        ({"policy": hook("true", matcher="Bash(ls *)")}, "policy.toml:5:11", "tool names"),
    ],
)
def test_a_mistake_stops_the_start_and_is_shown_in_its_place(gateway, configuration, place, advice):
    done = gateway.configure(**configuration).run("serve")
    assert done.returncode == 1 and place in done.stderr and advice in done.stderr


def test_a_file_with_a_bom_and_crlf_reads_the_same(gateway):
    for path in (gateway.config, gateway.folder / "policy.toml"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert gateway.check("touch denied-1")[0]["rule"] == "no-denied"


def test_a_named_configuration_has_to_exist(gateway):
    gateway.config.unlink()
    assert f"cannot read {gateway.config}" in gateway.run("check").stderr


def test_a_saved_policy_applies_to_the_next_request_and_a_broken_one_does_not(gateway, provider, one_agent):
    gateway.start(policy="")
    policy = gateway.folder / "policy.toml"

    def is_released():
        provider.script.clear()
        provider.says([bash("ls")], [Text("Oh.")])
        return one_agent.step("go").calls != []

    assert is_released()
    policy.write_text(RULE)
    assert not is_released()
    policy.write_text(RULE.replace("deny", "alow"))
    assert not is_released()
    gateway.log.wait_for("policy.toml:4:10")
    policy.unlink()
    assert not is_released()
    policy.write_text("")
    assert is_released()
    assert [reload["applied"] for reload in gateway.events("reload")] == [True, False, False, True]


def test_a_request_keeps_the_policy_that_it_began_with(gateway, provider, one_agent):
    gateway.start()
    provider.says([bash("touch asked-1")], [bash("ls")])
    exchange = one_agent.begin("go")
    id = gateway.next_question()
    gateway.configure(POLICY + RULE)
    gateway.log.wait_for("is in force")
    gateway.output("approvals", "deny", id)
    assert one_agent.finish(exchange).commands == ["ls"]


def test_the_loop_limits_are_configurable_and_a_changing_result_is_no_loop(gateway, provider, one_agent):
    gateway.start(settings="[loops]\nwindow = 4\nthreshold = 2")
    results = iter(["a", "b", "c", "a", "d", "e", "a", "a", "a"])
    one_agent.execute = lambda call: next(results)
    provider.says(*[[bash("ls")]] * 9)
    assert "3 times" in one_agent.turn("go").text and len(one_agent.ran) == 9


def test_denied_steps_count_towards_a_loop(gateway, provider, agent):
    gateway.start()
    provider.says(*[[bash("touch denied-1")], [bash("touch denied-1")], [bash("ls")]] * 3)
    assert "a loop" in agent.turn("go").text and gateway.effects().count("deny") == 6


def test_a_store_from_a_newer_toolgate_is_left_alone(gateway):
    gateway.start().stop()
    with contextlib.closing(sqlite3.connect(gateway.folder / "data/toolgate.db")) as store:
        assert store.execute("PRAGMA user_version").fetchone() == (4,)
        store.execute("PRAGMA user_version = 99")
    assert "upgrade toolgate" in gateway.run("serve").stderr
