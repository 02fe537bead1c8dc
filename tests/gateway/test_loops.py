"""Cycles and nudges, and the kinds of loop and false alarm that users have reported in other agents."""

import itertools

import pytest

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.script import Call, Text, Think, bash


@pytest.fixture
def play(gateway, provider):
    """Runs the steps as one turn. Returns how many were answered, the halt if any, and which results had a nudge."""

    def play(steps, execute=lambda call: "same", agent=None, **configuration):
        agent = agent or Agent(gateway, apis.CHAT)
        gateway.start(**configuration)
        agent.execute = execute
        provider.says(*[step if isinstance(step, list) else [step] for step in steps], [Text("Done.")])
        halt = agent.turn("go").text.partition("Halted: ")[2].strip()
        provider.script.clear()
        answered = len(provider.requests) - (not halt)
        provider.says([bash("true")], [Text("Afresh.")])
        gateway.restart()
        assert agent.turn("try another way").text == "Afresh."
        return (
            answered,
            halt,
            [at + 1 for at, result in enumerate(provider.requests[-1].results) if "something else" in result],
        )

    return play


def test_the_third_repeat_is_nudged_and_the_sixth_halts(play, agent):
    steps = [[Think(f"Try {n}."), bash("make")] for n in range(9)]
    assert play(steps, agent=agent) == (6, "a loop: the same Bash step gave the same result 6 times", [3, 4, 5, 6])


@pytest.mark.parametrize("length", [2, 3, 4, 5])
@pytest.mark.slow
def test_a_cycle_halts_when_it_has_come_round_six_times(play, api, gateway, length):
    answered, halt, nudged = play([Call(f"tool{n % length}", {}) for n in range(40)], agent=Agent(gateway, api))
    assert answered == 6 * length and "(tool0, tool1" in halt and "6 times" in halt
    assert 2 * length < nudged[0] <= 3 * length


def test_a_cycle_is_found_where_the_provider_holds_the_history(play, gateway):
    answered, _, nudged = play([bash("a"), bash("b"), bash("c")] * 7, agent=ChainedAgent(gateway, apis.RESPONSES))
    assert (answered, nudged) == (18, list(range(7, 19)))


def test_text_between_the_repeats_and_a_new_description_hide_no_loop(play):
    assert play([[Text(f"Attempt {n}."), bash("make", description=f"try {n}")] for n in range(9)])[0] == 6


@pytest.mark.parametrize("error", ["Error: old_string is not in the file", "old_string not found in file"])
def test_the_same_error_from_varied_arguments_is_nudged_and_never_halted(play, error):
    edits = [Call("edit", {"file_path": "a", "old_string": " " * n}) for n in range(12)]
    assert play(edits, lambda call: error) == (12, "", list(range(3, 13)))


def test_a_denied_step_in_a_cycle_counts_and_keeps_the_history_as_it_was(play):
    answered, halt, nudged = play([bash("touch denied-1"), bash("ls")] * 9)
    assert (answered, "a loop" in halt, nudged) == (12, True, [6, 8, 10, 12])


NUMBERS = itertools.count()
PROGRESS = {
    "moving many files": ([bash(f"git mv {n} lib") for n in range(15)], lambda call: ""),
    "reading in blocks": ([Call("Read", {"file_path": "a", "offset": n}) for n in range(15)], lambda call: "0,0,0"),
    "a result that changes": ([bash("make")] * 15, lambda call: f"Error: {next(NUMBERS)} left"),
    "a cycle of six": ([bash(f"a {n % 6}") for n in range(40)], lambda call: ""),
    "an open process": ([Call("write_stdin", {"session_id": 1, "chars": ""})] * 15, lambda call: "running"),
    "a background job": ([Call("BashOutput", {"bash_id": "1"})] * 15, lambda call: "running"),
    "polling": ([bash("sleep 30 && gh run view")] * 15, lambda call: "queued"),
    "polling in two steps": ([bash("gh run view"), bash("sleep 30")] * 15, lambda call: "queued"),
}


@pytest.mark.parametrize("name", PROGRESS)
def test_progress_and_waiting_are_no_loop(play, name):
    steps, execute = PROGRESS[name]
    assert play(steps, execute) == (len(steps), "", [])


def test_polling_in_a_program_is_no_loop(play, gateway):
    agent = Agent(gateway, apis.RESPONSES)
    agent.headers["originator"] = "codex"
    assert play([Call("exec", {"code": "await tools.write_stdin({session_id: 1, chars: ''})"})] * 9, agent=agent) == (
        9,
        "",
        [],
    )


@pytest.mark.parametrize("place", ["policy", "settings"])
def test_an_exempt_call_neither_counts_nor_hides_a_loop(play, place):
    steps = [Call("mcp__ci__status", {})] * 8 + [bash("gh run view 1"), Call("mcp__ci__status", {}), bash("make")] * 7
    answered, halt, _ = play(steps, **{place: '[loops]\nexempt = ["mcp__ci", "Bash(gh run view *)"]'})
    assert answered == 8 + 18 and "same Bash step" in halt


def test_nudges_can_be_switched_off(play):
    assert play([bash("make")] * 5, settings="[loops]\nnudges = false") == (5, "", [])
