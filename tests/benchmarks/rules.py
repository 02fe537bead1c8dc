"""What 1,000 more rules cost.

Usage: python3 tests/benchmarks/rules.py target/release/toolgate
It reads ../shared/commands, and runs none of the commands.
"""

import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

COMMANDS = pathlib.Path(__file__).resolve().parents[3] / "shared/commands"
RUNS = 11
# A tenth of the rules has each form. Some share a program or a folder with what the agents use.
FORMS = [
    "Bash(tool{} deploy *)", "Bash(git verb{} *)", "Bash(go test --flag{} *)", "Bash(* --token{}=*)", "Read(/internal/private{}/**)",
    "Read(*.key{})", "Edit(~/.app{}/**)", "Edit(//etc/service{}.conf)", "WebFetch(domain:*.host{}.example)", "mcp__server{}",
]  # fmt: skip


def check(binary, config, name):
    with (COMMANDS / name).open() as lines:
        start = time.perf_counter()
        subprocess.run(
            [binary, "--config", config, "check", "--json"],
            stdin=lines,
            capture_output=True,
            check=True,
            env={"HOME": str(config.parent)},
        )
        return time.perf_counter() - start


def main(binary, folder):
    alone, more = folder / "alone.toml", folder / "more.toml"
    alone.write_text("")
    more.write_text('policies = ["builtin:baseline", "rules.toml"]')
    entry = '[[rules]]\nid = "r{}"\nmatch = ["{}"]\neffect = "deny"\nreason = "not here"\n'
    (folder / "rules.toml").write_text("".join(entry.format(n, FORMS[n % len(FORMS)].format(n)) for n in range(1000)))
    pairs = [[check(binary, config, "commands.jsonl") for config in (alone, more)] for _ in range(RUNS)]
    first, second = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"the baseline alone: {first * 1000:.0f} ms; with 1,000 more rules: {second * 1000:.0f} ms; ratio {second / first:.2f}"
    )


with tempfile.TemporaryDirectory() as scratch:
    main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(scratch))
