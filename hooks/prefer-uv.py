"""Rewrites pip to uv pip where it starts a command."""

import json
import re
import sys

# Quoted text, comments and heredocs come first, so that they are skipped.
TOKENS = re.compile(
    r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\#[^\n]*|<<.*
    |(?P<start>(?:^|[;&|(\n])[ \t]*)(?:pip3?|python3?\ -m\ pip)(?=\ (?:install|uninstall|list|freeze|show|check)\b)""",
    re.VERBOSE | re.DOTALL,
)

command = json.load(sys.stdin)["tool_input"].get("command", "")
rewritten = TOKENS.sub(lambda token: token[0] if token["start"] is None else f"{token['start']}uv pip", command)
if rewritten != command:
    print(json.dumps({"updated_input": {"command": rewritten}}))
