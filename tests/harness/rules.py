"""Helpers for tests of rules. Commands are strings for the matcher, and are never run."""

import json

from harness.script import Text, bash

PROJECT = "/home/dev/app"


def rules(default="allow", **patterns):
    entries = (
        f'[[rules]]\nid = "{effect}"\neffect = "{effect}"\nmatch = {json.dumps(match)}\n'
        for effect, match in patterns.items()
    )
    return f'default = "{default}"\n' + "".join(entries)


def call(tool, input, **more):
    return {"tool": tool, "input": input, "cwd": PROJECT, **more}


def read(path, **more):
    return call("Read", {"file_path": str(path)}, **more)


def write(path, **more):
    return call("Write", {"file_path": str(path), "content": ""}, **more)


def program(source, **more):
    return call("exec", source, **{"agent": "codex", **more})


def assert_effects(gateway, unreadable=(), **calls):
    """`deny` is a rule's or the default's. A call that is denied for being unreadable goes in `unreadable`."""
    listed = [(effect, call) for effect, each in {**calls, "unreadable": unreadable}.items() for call in each]
    answers = gateway.check(*(call for _, call in listed))
    told = [
        "unreadable"
        if "cannot be read" in (answer["reason"] or "") and answer["effect"] == "deny"
        else answer["effect"]
        for answer in answers
    ]
    wrong = [
        f"{own} for {call!r}, not {effect}: {answer}"
        for (effect, call), own, answer in zip(listed, told, answers, strict=True)
        if own != effect
    ]
    assert not wrong, "\n".join(wrong)


def use_packs(gateway, *packs):
    gateway.config.write_text(f'data_dir = "data"\npolicies = {json.dumps([f"builtin:{pack}" for pack in packs])}')
    return gateway


def play(provider, agent, *calls):
    """Whether the last call is released. Each is a step of its own."""
    for call in calls:
        provider.script.clear()
        provider.says([bash(call) if isinstance(call, str) else call], [Text("No way.")])
        is_released = bool(agent.step("go on").calls)
    return is_released
