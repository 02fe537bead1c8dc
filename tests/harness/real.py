"""The real agents: where each is installed, its settings, and how it is given a task."""

import contextlib
import fcntl
import json
import os
import pathlib
import socket
import sqlite3
import struct

import pytest

from .gateway import POLICY, REWRITE, ROOT, hook
from .script import Call

INSTALLED = ROOT / "target/agents"
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def require_loopback_only():
    has_routes = len(pathlib.Path("/proc/net/route").read_text().splitlines()) > 1
    is_own_namespace = pathlib.Path("/proc/self/uid_map").read_text().split()[2] == "1"
    if has_routes or not is_own_namespace:
        pytest.skip("real agents run only under `unshare --map-root-user --net`")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def prepared(agent, gateway, provider):
    if agent.missing():
        pytest.skip(f"not installed: {agent.missing()}")
    # Agents drop or merge reasoning in the messages that the gateway leaves alone.
    provider.expects_answers = False
    provider.is_aside = lambda request: request.method != "POST" or not agent.is_step(request.body)
    agent.set_up(gateway.configure(policy=POLICY + hook(REWRITE)))
    return agent


class RealAgent:
    # Folders under INSTALLED, of which the first holds `program`.
    needs = ()
    env = {}
    # Files in its home folder.
    files = {}
    # Its name in the audit log.
    profile = None
    # The arguments that go on with the last conversation, or None if it cannot.
    resumes = None
    # What `run` has to say about its set-up.
    note = ""

    def missing(self):
        return [name for name in self.needs if not (INSTALLED / name / "installed").exists()]

    def set_up(self, gateway):
        self.gateway, self.home, self.project = gateway, gateway.folder / "home", gateway.folder / "project"
        self.project.mkdir()
        for name, text in self.files.items():
            self.write(name, text)
        folders = [str(INSTALLED / name / "env/bin") for name in self.needs[1:]]
        gateway.env |= {"PATH": os.pathsep.join([*folders, gateway.env["PATH"]]), "PWD": str(self.project)}
        gateway.env |= {name: self.fill(value) for name, value in self.env.items()}

    def tear_down(self):
        """Also checks what has to hold after every test."""

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(self.fill(text))

    def fill(self, text):
        text = text if isinstance(text, str) else json.dumps(text)
        return text.replace("$PROVIDER", self.gateway.provider.url).replace("$HOME", str(self.home))

    def command(self, task, resume=False):
        return [INSTALLED / self.needs[0] / self.program, *self.arguments, *(self.resumes if resume else []), task]

    def is_step(self, body):
        """Whether a request is a step of a turn, which the script answers."""
        return body.get("tools") or any(item.get("type") == "additional_tools" for item in body.get("input", []))

    def shell(self, command):
        return Call("bash", {"command": command, "description": "a step"})

    def answer(self, printed):
        """Text that holds its last reply."""
        return printed

    def created(self):
        return sorted(path.name for path in self.project.iterdir() if not path.name.startswith("."))


class ClaudeCode(RealAgent):
    name = profile = "claude-code"
    needs, program = ["claude-code"], "node_modules/@anthropic-ai/claude-code-linux-x64/claude"
    arguments, resumes = ["-p", "--allowedTools=Bash"], ["--continue"]
    env = {"ANTHROPIC_API_KEY": "sk-ant-made-up"}

    def shell(self, command):
        return Call("Bash", {"command": command})


class Codex(RealAgent):
    name = profile = "codex"
    needs, program = ["codex"], "node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
    # This model gets its tools directly.
    arguments = ["exec", "--skip-git-repo-check", "-s", "workspace-write", "-m", "gpt-5.5"]
    resumes = ["resume", "--last"]
    env = {"CODEX_API_KEY": "sk-made-up"}
    files = {".codex/config.toml": "[analytics]\nenabled = false\n"}

    def shell(self, command):
        return Call("exec_command", {"cmd": command})


class CodexCodeMode(Codex):
    name = "codex-code-mode"
    # The default model writes programs that call tools.
    arguments = Codex.arguments[:-2]

    def program_call(self, source):
        return Call("exec", source, is_free_text=True)

    def shell(self, command):
        return self.program_call(
            f"const done = await tools.exec_command({{cmd: {json.dumps(command)}}});\ntext(done.output);"
        )


class Dsh(RealAgent):
    name = profile = "dsh"
    needs, program = ["dsh", "bubblewrap"], "venv/bin/dsh"
    arguments = ["--profile", "headless"]
    env = {"DEEPSEEK_API_KEY": "sk-made-up", "DSH_HOME": "$HOME/.dsh"}

    @property
    def resumes(self):
        return [
            "--session-id",
            (self.gateway.events("verdict") + self.gateway.events("halt") + [{"session": ""}])[0]["session"],
        ]


class Opencode(RealAgent):
    name = profile = "opencode"
    needs, program = ["opencode"], "node_modules/opencode-linux-x64-baseline/bin/opencode"
    arguments, resumes = ["run"], ["--continue"]
    env = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": "$PROVIDER/v1", "apiKey": "sk-made-up"},
        "models": {"m": {"limit": {"context": 100000, "output": 8000}}},
    }
    files = {".config/opencode/opencode.json": {"model": "scripted/m", "provider": {"scripted": provider}}}


class GeminiCli(RealAgent):
    name = profile = "gemini-cli"
    needs, program = ["gemini-cli", "node"], "node_modules/.bin/gemini"
    arguments, resumes = ["-m", "gemini-2.5-flash", "--yolo"], ["--resume", "latest"]
    env = {"GEMINI_API_KEY": "made-up", "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
    files = {
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
    }

    def command(self, task, resume=False):
        return super().command(f"--prompt={task}", resume)

    def shell(self, command):
        return Call("run_shell_command", {"command": command})


class Crush(RealAgent):
    name = profile = "crush"
    needs, program = ["crush"], "env/bin/crush"
    arguments = ["run", "--quiet"]
    model = {"provider": "scripted", "model": "m"}
    provider = {
        "type": "openai-compat",
        "base_url": "$PROVIDER/v1",
        "api_key": "sk-made-up",
        "models": [{"id": "m", "name": "m", "context_window": 100000, "default_max_tokens": 8000}],
    }
    options = {"disable_provider_auto_update": True, "disable_metrics": True}
    files = {
        ".config/crush/crush.json": {
            "options": options,
            "providers": {"scripted": provider},
            "models": {"large": model, "small": model},
        }
    }

    def answer(self, printed):
        """`crush run` can exit before it has printed the end of a reply, which it has stored by then."""
        with contextlib.closing(sqlite3.connect(self.project / ".crush/crush.db")) as store:
            last = "SELECT parts FROM messages WHERE role = 'assistant' ORDER BY rowid DESC"
            [parts] = store.execute(last).fetchone()
        return "".join(part["data"]["text"] for part in json.loads(parts) if part["type"] == "text")


class SdkAgent(RealAgent):
    profile = "unknown"
    needs, program = ["agents-sdk"], "venv/bin/python"
    resumes = []
    env = {"OPENAI_API_KEY": "sk-made-up", "OPENAI_AGENTS_DISABLE_TRACING": "1"}

    def __init__(self, api):
        self.name, self.arguments = f"agents-sdk-{api}", [pathlib.Path(__file__).with_name("sdk_agent.py"), api]

    def shell(self, command):
        return Call("run_shell", {"command": command})


def every_agent():
    return [
        ClaudeCode(),
        Codex(),
        CodexCodeMode(),
        Dsh(),
        Opencode(),
        GeminiCli(),
        Crush(),
        SdkAgent("responses"),
        SdkAgent("chat_completions"),
    ]
