"""Hook files in the agents' own formats."""

FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini-cli": ".gemini/settings.json",
    "crush": "crush.json",
}
GEMINI_EVENTS = {
    "PreToolUse": "BeforeTool",
    "PostToolUse": "AfterTool",
    "UserPromptSubmit": "BeforeAgent",
    "Stop": "AfterAgent",
}


def hook_file(gateway, dialect, command, event="PreToolUse", matcher="", folder="app", name=None, **more):
    event = GEMINI_EVENTS.get(event, event) if dialect == "gemini-cli" else event
    entry = {"command": command, **more}
    group = entry if dialect == "crush" else {"hooks": [{"type": "command", **entry}]}
    return gateway.write(f"{folder}/{name or FILES[dialect]}", {"hooks": {event: [{"matcher": matcher, **group}]}})
