"""Runs the tests in the agent's folder: the arguments, or else the usual command for that kind of project."""

import json
import subprocess
import sys
from pathlib import Path

USUAL = {
    "Cargo.toml": ["cargo", "test"],
    "go.mod": ["go", "test", "./..."],
    "package.json": ["npm", "test"],
    "pyproject.toml": ["python3", "-m", "pytest"],
    "Makefile": ["make", "test"],
}

event = json.load(sys.stdin)
# A remote client must not choose where code runs.
if event["toolgate"]["principal"] != "local" or not event["cwd"]:
    sys.exit()
folder = Path(event["cwd"])
command = sys.argv[1:] or next((words for name, words in USUAL.items() if (folder / name).exists()), [])
if command:
    tests = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if tests.returncode:
        print(json.dumps({"decision": "block", "reason": f"`{' '.join(command)}` fails:\n{tests.stdout[-4000:]}"}))
