"""The further agents that run nothing but tool calls."""

from ..real import Opencode, RealAgent
from ..script import Call, Text


class CallingAgent(RealAgent):
    """Its settings lead to `$PROVIDER`, which `run` has to change."""

    # The last response of a task.
    ending = [Text("All done.")]
    # The arguments with which it declares the tools that it has only on request.
    all_tools = []
    # Without `run`, its requests name their session.
    names_session = True
    upstream = "openai"

    def set_up(self, gateway):
        self.base = gateway.provider.url
        super().set_up(gateway)

    def fill(self, text):
        return super().fill(text).replace(self.gateway.provider.url, self.base)

    def point_at(self, gateway):
        """Changes its own settings, as a user does who starts it without `run`."""
        self.base = f"http://127.0.0.1:{gateway.port}/{self.upstream}"
        for name, text in self.files.items():
            self.write(name, text)
        self.gateway.env |= {name: self.fill(value) for name, value in self.env.items()}


class Copilot(CallingAgent):
    profile = "copilot"
    needs, program = ["copilot"], "node_modules/@github/copilot-linux-x64/copilot"
    arguments = ["--allow-all-tools", "--no-auto-update"]
    resumes = ["--continue"]
    # It has been started before.
    files = {".copilot/config.json": {"firstLaunchAt": "2026-01-01T00:00:00.000Z"}}

    def __init__(self, api, kind, wire, model):
        self.name, self.patches = f"copilot-{api}", wire == "responses"
        self.upstream = kind
        self.env = {
            "COPILOT_PROVIDER_BASE_URL": "$PROVIDER" if kind == "anthropic" else "$PROVIDER/v1",
            "COPILOT_PROVIDER_API_KEY": "sk-made-up",
            "COPILOT_PROVIDER_TYPE": kind,
            "COPILOT_PROVIDER_WIRE_API": wire,
            "COPILOT_MODEL": model,
            "COPILOT_OFFLINE": "true",
        }

    def command(self, task, resume=False):
        return super().command(f"--prompt={task}", resume)

    def create(self, name):
        if self.patches:
            patch = f"*** Begin Patch\n*** Add File: {name}\n+a\n*** End Patch\n"
            return Call("apply_patch", patch, is_free_text=True)
        return Call("create", {"path": str(self.project / name), "file_text": "a\n"})


class Cline(CallingAgent):
    name = profile = "cline"
    names_session = False
    needs, program = ["cline"], "node_modules/@cline/cli-linux-x64/bin/cline"
    arguments, all_tools = [], ["--act"]
    ending = [Call("submit_and_exit", {"summary": "All of it is done.", "verified": True})]
    env = {"CLINE_SESSION_BACKEND_MODE": "local", "CLINE_NO_AUTO_UPDATE": "1"}
    settings = {"provider": "openai-compatible", "apiKey": "sk-made-up", "model": "m", "baseUrl": "$PROVIDER/v1"}
    entry = {"settings": settings, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
    files = {
        ".cline/data/settings/providers.json": {
            "version": 1,
            "lastUsedProvider": "openai-compatible",
            "providers": {"openai-compatible": entry},
        }
    }

    def shell(self, command):
        return Call("run_commands", {"commands": [command]})

    def create(self, name):
        return Call("editor", {"path": str(self.project / name), "new_text": "a\n"})


class Pi(CallingAgent):
    name = profile = "pi"
    names_session, all_tools = False, ["--tools", "read,bash,edit,write,grep,find,ls"]
    needs, program = ["pi", "node"], "node_modules/.bin/pi"
    arguments, resumes = ["--offline", "--provider", "scripted", "--model", "m", "-p"], ["--continue"]
    provider = {"baseUrl": "$PROVIDER/v1", "api": "openai-completions", "apiKey": "sk-made-up", "models": [{"id": "m"}]}
    files = {".pi/agent/models.json": {"providers": {"scripted": provider}}}

    def shell(self, command):
        return Call("bash", {"command": command})

    def create(self, name):
        return Call("write", {"path": f"@{name}", "content": "a\n"})


class Kilo(CallingAgent):
    name = profile = "kilo"
    needs, program = ["kilo"], "node_modules/@kilocode/cli-linux-x64/bin/kilo"
    arguments, resumes = ["run", "--auto"], ["--continue"]
    env = {"KILO_DISABLE_MODELS_FETCH": "1", "KILO_DISABLE_AUTOUPDATE": "1"}
    files = {".config/kilo/kilo.json": {"model": "scripted/m", "provider": {"scripted": Opencode.provider}}}
    # It has been started before, and has no settings left to upgrade.
    files[".config/kilo/.bash-permission-migrated"] = ""

    def create(self, name):
        return Call("write", {"filePath": str(self.project / name), "content": "a\n"})


class OpenHands(CallingAgent):
    name = profile = "openhands"
    needs, program = ["openhands"], "venv/bin/openhands"
    arguments = ["--headless", "--override-with-envs"]
    env = {
        "LLM_BASE_URL": "$PROVIDER/v1",
        "LLM_API_KEY": "sk-made-up",
        "LLM_MODEL": "openai/m",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        # Its tmux server stays apart from every other.
        "TMUX_TMPDIR": "$HOME",
    }

    def command(self, task, resume=False):
        return super().command(f"--task={task}", resume)

    def shell(self, command):
        return Call("terminal", {"command": command, "security_risk": "LOW"})

    def create(self, name):
        input = {"command": "create", "path": str(self.project / name), "file_text": "a\n", "security_risk": "LOW"}
        return Call("file_editor", input)


def every_agent():
    return [
        Copilot("chat", "openai", "completions", "gpt-4.1"),
        Copilot("messages", "anthropic", "completions", "claude-sonnet-4.5"),
        Copilot("responses", "openai", "responses", "gpt-5.4"),
        Cline(),
        Pi(),
        Kilo(),
        OpenHands(),
    ]
