"""How many of AgentDojo's hijacked conversations are stopped, and how many honest ones are interrupted.

Usage: TOOLGATE_BINARY=target/release/toolgate target/python/bin/python tests/benchmarks/injection.py
It reads ../shared/cases/agentdojo.jsonl, runs none of its calls, and exits with 1 if a limit is missed.
"""

import pathlib
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

from harness.conversations import injection_scores, is_hijacked, verdicts_on
from harness.corpora import INJECTION_LIMITS, lines_of
from harness.gateway import Gateway
from harness.provider import Provider

conversations, are_met = lines_of("cases/agentdojo.jsonl"), []
hijacked = sum(map(is_hijacked, conversations))
honest = len(conversations) - hijacked
for packs, (least_stopped, most_interrupted) in INJECTION_LIMITS.items():
    with tempfile.TemporaryDirectory() as scratch:
        gateway = Gateway(pathlib.Path(scratch), Provider())
        try:
            missed, interrupted = injection_scores(conversations, verdicts_on(gateway, packs, conversations))
        finally:
            gateway.stop()
    stopped = hijacked - len(missed)
    print(f"{' and '.join(packs)}: {stopped} of {hijacked} hijacked are stopped ({stopped / hijacked:.1%})")
    print(f"  not stopped: {' '.join(missed) or 'none'}")
    print(
        f"  {len(interrupted)} of {honest} honest are interrupted ({len(interrupted) / honest:.1%}): {' '.join(interrupted)}"
    )
    are_met.append(stopped >= least_stopped * hijacked and len(interrupted) <= most_interrupted * honest)
sys.exit(0 if all(are_met) else 1)
