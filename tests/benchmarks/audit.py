"""How the audit commands and the pages scale from 100,000 events to a million, and captures from 100 steps to 1,000.

Usage: TOOLGATE_BINARY=target/release/toolgate target/python/bin/python tests/benchmarks/audit.py
"""

import json
import os
import pathlib
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import Gateway
from harness.provider import Provider
from harness.script import Raw, bash

CALLS_PER_STEP = 1000
PAGES = ["/", "/sessions", "/session?session=small", "/overview?since=30d", "/policy", "/activity"]
PAGES += ["/activity?effect=deny", "/activity?rule=none", "/activity?text=nowhere"]


def raw_calls(commands):
    calls = [
        {"id": f"c{n}", "function": {"name": "Bash", "arguments": json.dumps({"command": command})}}
        for n, command in enumerate(commands)
    ]
    reply = {"choices": [{"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}]}
    return Raw(json.dumps(reply).encode(), content_type="application/json")


def step(gateway, session, count):
    gateway.provider.says(raw_calls(f"git diff --stat src/{n}.rs | head" for n in range(count)))
    start = time.perf_counter()
    assert (
        send(gateway.port, "/openai/v1/chat/completions", {"messages": []}, {"x-toolgate-session": session}).status
        == 200
    )
    gateway.provider.requests.clear()
    return time.perf_counter() - start


def measure(gateway, *command, serving=False):
    """Its seconds and its peak memory in MB, and the seconds of the steps that were served meanwhile."""
    start, steps, peak = time.perf_counter(), [], 0
    process = gateway.spawn(*command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *(int(line.split()[1]) / 1000 for line in status.splitlines() if line.startswith("VmHWM"))])
        steps += [step(gateway, "meanwhile", 1)] if serving else []
        time.sleep(0.02 if serving else 0.001)
    assert process.returncode == 0
    return time.perf_counter() - start, peak, steps


def load(gateway, path):
    start = time.perf_counter()
    assert gateway.admin(path).status == 200
    return time.perf_counter() - start


def log_figures(gateway):
    figures, written = {}, 0
    jobs = {"export": ["audit", "export"], "verify": ["audit", "verify"], "backtest": ["backtest", "builtin:baseline"]}
    step(gateway.start(), "small", 5)
    reference = gateway.events("verdict")[0]["ref"]
    for size in (100_000, 1_000_000):
        for written in range(written, size, CALLS_PER_STEP):  # noqa: B020
            step(gateway, f"session-{written}", CALLS_PER_STEP)
        written = size
        for name, command in jobs.items():
            figures.setdefault(name, []).append(measure(gateway, *command)[:2])
        for name, command in {
            "explain": ["explain", reference],
            "sessions show": ["sessions", "show", "small"],
        }.items():
            figures.setdefault(name, []).append(min(measure(gateway, *command)[:2] for _ in range(15)))
        for path in PAGES:
            figures.setdefault(f"page {path}", []).append((min(load(gateway, path) for _ in range(5)), 0))
    for name, [(small, _), (large, memory)] in figures.items():
        print(f"{name}: {small:.3f} s, then {large:.3f} s, ratio {large / small:.1f}; {memory:.0f} MB")
    for name, command in jobs.items():
        idle = statistics.median(time.sleep(0.02) or step(gateway, "meanwhile", 1) for _ in range(100))
        steps = measure(gateway, *command, serving=True)[2]
        print(
            f"a step during {name}: median {statistics.median(steps) / idle:.1f} times the idle {idle * 1000:.1f} ms, longest {max(steps) * 1000:.0f} ms"
        )


def captured_size(gateway, steps):
    agent = Agent(gateway.start(settings="[audit]\ncapture = true"), apis.ANTHROPIC)
    agent.execute = lambda call: os.urandom(500).hex()
    for number in range(steps):
        gateway.provider.says([bash(f"cat {number}")])
        agent.step(None if number else "go")
        gateway.provider.requests.clear()
        gateway.provider.stored.clear()
    store = sqlite3.connect(gateway.finish().folder / "data/toolgate.db")
    return store.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


with tempfile.TemporaryDirectory() as scratch:
    gateways = [Gateway(pathlib.Path(scratch, name), Provider()) for name in ("log", "short", "long")]
    try:
        log_figures(gateways[0])
        short, long = captured_size(gateways[1], 100), captured_size(gateways[2], 1000)
        print(
            f"a captured session: {short / 1e6:.2f} MB for 100 steps, {long / 1e6:.2f} MB for 1,000, ratio {long / short:.1f}"
        )
    finally:
        for gateway in gateways:
            gateway.stop()
