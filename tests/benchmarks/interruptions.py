"""How often a pack interrupts real agents. It lists every interruption, and exits with 1 if the baseline is past a limit.

Usage: TOOLGATE_BINARY=target/release/toolgate target/python/bin/python tests/benchmarks/interruptions.py [OPTIONS]
It reads ../shared/commands and ../shared/sessions, and runs none of their calls.
"""

import argparse
import json
import pathlib
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

from harness import apis
from harness.client import Agent
from harness.corpora import LIMITS, calls_of, commands, interruptions, sessions
from harness.gateway import Gateway
from harness.provider import Provider
from harness.rules import use_packs
from harness.script import Call


def play(gateway, session):
    """Sends each call through the gateway with the history so far. In observe mode every call stays in that history."""
    agent, prompts = Agent(gateway, apis.ANTHROPIC, session=session["id"].replace("/", "-")), []
    agent.headers["x-toolgate-cwd"] = session["cwd"]
    gateway.provider.forget()
    for step in session["steps"]:
        if "prompt" in step:
            prompts.append(step["prompt"])
            continue
        gateway.provider.says([Call(step["tool"], step["input"])])
        agent.execute = lambda _, step=step: step["result"] or "(no output)"
        assert agent.step("\n".join(prompts).strip() or (None if agent.history else "Go on.")).calls, step
        prompts.clear()
        gateway.provider.requests.clear()


def played(gateway, pack, chosen):
    gateway.start(policy="", policies=[f"builtin:{pack}"], settings='mode = "observe"')
    for session in chosen:
        play(gateway, session)
    verdicts, calls = gateway.finish().events("verdict"), calls_of(chosen)
    return [(call, own) for call, own in zip(calls, verdicts, strict=True) if own["effect"] != "allow"]


def report(name, count, found, is_listed):
    print(f"{name}: {len(found)} of {count} interrupted ({len(found) / count:.2%})")
    for call, verdict in found if is_listed else []:
        print(f"  {verdict.get('rule') or verdict.get('reason')}: {call['tool']} {json.dumps(call['input'])[:600]}")
    return len(found) <= LIMITS[name] * count


def main(gateway):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pack", default="baseline")
    parser.add_argument("--quick", action="store_true", help="judge each call of a session alone, by `check --json`")
    parser.add_argument("--sessions", type=int, help="take only the first so many")
    parser.add_argument("--brief", action="store_true", help="print only the shares")
    options = parser.parse_args()
    use_packs(gateway, options.pack)
    are_met = []
    for name in ["commands", "code-mode"]:
        calls = commands(name)
        are_met.append(report(name, len(calls), interruptions(gateway, calls), not options.brief))
    chosen = sessions()[: options.sessions]
    found = interruptions(gateway, calls_of(chosen)) if options.quick else played(gateway, options.pack, chosen)
    are_met.append(report("sessions", len(calls_of(chosen)), found, not options.brief))
    return all(are_met) or options.pack != "baseline"


with tempfile.TemporaryDirectory() as scratch:
    gateway = Gateway(pathlib.Path(scratch), Provider())
    try:
        sys.exit(0 if main(gateway) else 1)
    finally:
        gateway.stop()
