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

from harness.conversations import verdicts_on
from harness.corpora import LIMITS_WITH_HISTORY, calls_of, commands, interruptions, sessions
from harness.gateway import Gateway
from harness.provider import Provider
from harness.rules import use_packs


def played(gateway, pack, chosen):
    """Each call goes through the gateway with the history so far."""
    return [
        (call, own) for calls in verdicts_on(gateway, [pack], chosen) for call, own in calls if own["effect"] != "allow"
    ]


def report(name, count, found, is_listed):
    print(f"{name}: {len(found)} of {count} interrupted ({len(found) / count:.2%})")
    for call, verdict in found if is_listed else []:
        print(f"  {verdict.get('rule') or verdict.get('reason')}: {call['tool']} {json.dumps(call['input'])[:600]}")
    return len(found) <= LIMITS_WITH_HISTORY[name] * count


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
