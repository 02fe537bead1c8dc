"""Approves a script whose every command only looks, and only inside the working directory."""

import json
import re
import sys

LOOKS = re.compile(r"(ls|pwd|cat|head|tail|wc|grep|git status|git branch --show-current|git log --oneline$)( |$)")


def only_looks(action: dict[str, str], cwd: str) -> bool:
    if action["action"] == "execute":
        return bool(LOOKS.match(action["path"]))
    # Hidden files are where secrets live.
    below = action["path"].removeprefix(cwd)
    return action["action"] == "read" and bool(cwd) and f"{action['path']}/".startswith(f"{cwd}/") and "/." not in below


call = json.load(sys.stdin)
# An assignment, an expansion or a glob could make a command do something else.
is_plain = not re.search(r"[$`=*?\[]", call["tool_input"].get("command", "$"))
if is_plain and all(only_looks(action, call["cwd"]) for action in call["toolgate"]["actions"]):
    print(json.dumps({"decision": "allow"}))
