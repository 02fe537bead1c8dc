"""A real agent on its own screen, in tmux."""

import json
import re
import subprocess
import time

from .exchange import Watched
from .script import PATIENCE

# The arguments that open each agent's screen, and what it shows once it takes a prompt.
SCREENS = {
    "claude-code": ([], "auto mode on"),
    "codex-code-mode": (["-s", "workspace-write", "-a", "never"], r"(?i)gpt-.* · "),
    "opencode": ([], "Ask anything"),
    "gemini-cli": (["-m", "gemini-2.5-flash", "--yolo"], "Type your message"),
    "crush": (["--yolo"], "Yolo mode"),
}


def skip_first_run_questions(real):
    project = str(real.project)
    match real.name:
        case "claude-code":
            approved = {"approved": [real.env["ANTHROPIC_API_KEY"][-20:]]}
            state = {"hasCompletedOnboarding": True, "customApiKeyResponses": approved}
            real.write(".claude.json", state | {"projects": {project: {"hasTrustDialogAccepted": True}}})
        case "codex-code-mode":
            trust = f'[projects.{json.dumps(project)}]\ntrust_level = "trusted"\n'
            # A test types so fast that Codex would take it for a paste, and then lose a typed answer.
            typed = "disable_paste_burst = true\n"
            real.write(".codex/config.toml", typed + real.files[".codex/config.toml"] + trust)
            real.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "sk-made-up"})


class Screen:
    def __init__(self, gateway, command, cwd, is_run=True):
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(gateway.folder / "tmux")]
        launcher = [gateway.binary, "--config", gateway.config, "run", "--"] if is_run else []
        session = ["new-session", "-x", "160", "-y", "60", *launcher, *command]
        # A control client reports all output, so that there is something to wait on.
        self.client = subprocess.Popen(
            [*self.tmux, "-C", *session],
            cwd=cwd,
            env=gateway.env | {"LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            errors="replace",
        )
        self.output = Watched().follow(self.client.stdout)
        self.output.wait_for("%session-changed")

    def text(self):
        captured = subprocess.run([*self.tmux, "capture-pane", "-p", "-J"], capture_output=True, text=True)
        return captured.stdout

    def shows(self, pattern, seconds):
        return self.comes_to(lambda: re.search(pattern, self.text()), seconds)

    def comes_to(self, holds, seconds):
        """It looks again whenever the screen changes."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.output.has_ended:
            seen = len(self.output.text)
            if holds():
                return True
            with self.output.changed:
                self.output.changed.wait_for(
                    lambda seen=seen: len(self.output.text) > seen, deadline - time.monotonic()
                )
        return False

    def wait_for(self, pattern):
        assert self.shows(pattern, PATIENCE), f"no {pattern!r} on:\n{self.text()}"

    def press(self, *keys):
        subprocess.run([*self.tmux, "send-keys", *keys], check=True)

    def submit(self, prompt, answer):
        self.type_in(prompt, lambda: re.search(answer, self.text()))

    def type_in(self, text, is_taken):
        self.press("-l", text)
        self.wait_for(re.escape(text))
        self.enter(is_taken)

    def enter(self, is_taken):
        """Agents ignore an Enter that looks like part of a paste, or that comes while they are busy, so it is repeated."""
        for _ in range(PATIENCE // 3):
            self.press("Enter")
            if self.comes_to(is_taken, 3):
                return
        raise AssertionError(f"Enter has led to nothing on:\n{self.text()}")

    def close(self):
        subprocess.run([*self.tmux, "kill-server"], capture_output=True)
        self.client.wait(PATIENCE)
