"""Hooks that hang, flood, fork, or never read their input."""

import json
import os
import select

import pytest

from faults import process
from faults.process import MIB
from faults.witness import marked
from harness.gateway import POLICY, hook, printing
from harness.script import PATIENCE, Text

HANG = "tail -f /dev/null"
# Every process of a hook inherits this descriptor, so the pipe's end says that all of them are gone.
WATCHED = "exec 3> alive; "
# Five children that keep the hook's input and output open until the test ends them.
FORK = "exec 4< leash; for n in 1 2 3 4 5; do cat <&4 & done; "


class Scene:
    """A gateway with a hook on the tool `faulty`, and the means to see and to end that hook's processes."""

    def __init__(self, gateway, witness):
        self.gateway, self.witness = gateway, witness
        for name in ["alive", "leash"]:
            os.mkfifo(gateway.folder / name)
        self.alive = os.open(gateway.folder / "alive", os.O_RDONLY | os.O_NONBLOCK)
        self.leash = os.fdopen(os.open(gateway.folder / "leash", os.O_RDWR), "wb")

    def start(self, command, event="PreToolUse", settings="", **options):
        faulty = hook(WATCHED + command, event, matcher="faulty", **options)
        self.gateway.start(policy=POLICY + hook("true", matcher="Bash") + faulty, settings=settings)
        self.witness.assert_serves()
        self.before = process.at_rest(self.gateway)
        return self

    def verdict(self, **more):
        reply = self.witness.step([marked(tool="faulty", **more)], [Text("Oh.")])
        verdict = self.gateway.events("verdict")[-1]
        assert len(reply.calls) == (verdict["effect"] == "allow")
        return verdict["effect"], verdict.get("reason", "")

    def assert_nothing_is_left(self):
        try:
            os.read(self.alive, 1)
        except BlockingIOError:
            assert select.select([self.alive], [], [], PATIENCE)[0], "a process of the hook lives on"
        process.assert_comes_back_to(self.gateway, self.before)
        process.assert_peak_is_capped(self.gateway)
        self.witness.assert_sound()


@pytest.fixture
def scene(gateway, witness):
    scene = Scene(gateway, witness)
    yield scene
    scene.leash.close()
    os.close(scene.alive)


@pytest.mark.parametrize(
    "command",
    [
        f"trap '' TERM INT HUP; {HANG}",
        f"exec <&- >&- 2>&-; {HANG} > /dev/null",
        "kill -STOP $$",
        f"{printing({'decision': 'allow'})}; {HANG}",
        f"{FORK}wait",
    ],
    ids=["ignores signals", "closes its pipes", "is stopped", "has said allow", "waits for children"],
)
def test_a_hook_that_hangs_denies_and_is_ended(scene, command):
    effect, reason = scene.start(command, timeout="300ms").verdict()
    assert effect == "deny" and "timed out" in reason
    scene.assert_nothing_is_left()


def test_more_hanging_hooks_than_places_all_deny_and_free_their_places(scene, gateway, witness):
    scene.start(HANG, timeout="200ms", settings="[limits]\nrunning_hooks = 2")
    assert witness.step([marked(tool="faulty") for _ in range(6)], [Text("Oh.")]).calls == []
    assert gateway.effects()[2:] == ["deny"] * 6
    scene.assert_nothing_is_left()


@pytest.mark.parametrize(
    "command",
    [
        "yes",
        "yes >&2",
        "yes & yes >&2",
        "cat /dev/zero",
        "for n in 1 2 3 4 5; do yes & done; wait",
        "trap '' PIPE; while :; do yes; done",
    ],
    ids=["output", "errors", "both", "one line", "children", "goes on"],
)
def test_a_hook_that_floods_denies_and_is_ended(scene, command):
    effect, reason = scene.start(command, timeout="1h").verdict()
    assert effect == "deny" and "1 MiB" in reason
    scene.assert_nothing_is_left()


def test_a_reason_of_almost_a_mebibyte_is_shortened(scene, provider):
    effect, reason = scene.start("yes | head -c 1000000 >&2; exit 2").verdict()
    assert effect == "deny" and len(reason) < 10_000 and len(provider.requests[-1].results[0]) < 10_000
    scene.assert_nothing_is_left()


@pytest.mark.parametrize(("command", "cause"), [(HANG, "timed out"), ("yes", "1 MiB")], ids=["hangs", "floods"])
def test_a_result_is_withheld_from_the_model_if_its_hook_fails(scene, provider, witness, command, cause):
    scene.start(command, "PostToolUse", timeout="300ms" if command == HANG else "1h")
    provider.says([marked(tool="faulty")], [Text("Oh.")])
    agent = witness.agent()
    agent.execute = lambda call: "unreviewed " * 100_000
    agent.turn("go")
    [result] = provider.requests[-1].results
    assert cause in result and "unreviewed" not in result
    scene.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("ending", "effect"),
    [("exit 0", "allow"), ("exit 2", "deny"), (printing({"decision": "deny"}), "deny")],
    ids=["allows", "denies", "prints"],
)
def test_children_that_keep_a_hooks_pipes_open_do_not_hold_up_its_verdict(scene, gateway, ending, effect):
    assert scene.start(FORK + ending, timeout="1h").verdict(content="x" * MIB)[0] == effect
    # A hook may leave work running in the background, but the gateway keeps nothing for it.
    process.assert_comes_back_to(gateway, scene.before)
    scene.leash.close()
    scene.assert_nothing_is_left()


def test_a_child_that_has_left_the_process_group_does_not_hold_up_a_timeout(scene, gateway):
    effect, reason = scene.start("exec 4< leash; setsid cat <&4 & wait", timeout="300ms").verdict()
    assert effect == "deny" and "timed out" in reason
    process.assert_comes_back_to(gateway, scene.before)
    scene.leash.close()
    scene.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("command", "effect", "reason"),
    [
        ("true", "allow", ""),
        ("echo no >&2; exit 2", "deny", "no"),
        (f"exec <&-; {printing({'decision': 'deny', 'reason': 'unread'})}", "deny", "unread"),
        ("head -c 10 > /dev/null", "allow", ""),
        (HANG, "deny", "timed out"),
    ],
    ids=["exits", "denies", "closes it", "reads a little", "hangs"],
)
def test_a_hook_need_not_read_an_input_that_is_larger_than_a_pipe(scene, command, effect, reason):
    verdict = scene.start(command, timeout="300ms" if command == HANG else "1h").verdict(content="x" * MIB)
    assert verdict[0] == effect and reason in verdict[1]
    scene.assert_nothing_is_left()


def test_a_hook_that_fills_its_pipes_before_it_reads_gets_all_of_its_input(scene, gateway):
    scene.start("yes | head -c 500000; yes | head -c 500000 >&2; cat > input", timeout="1h")
    assert scene.verdict(content="x" * MIB)[0] == "allow"
    assert len(json.loads((gateway.folder / "input").read_text())["tool_input"]["content"]) == MIB
    scene.assert_nothing_is_left()
