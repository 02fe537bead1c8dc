"""The further agents that can run what the model writes as text."""

import json

from ..real import INSTALLED, RealAgent
from ..script import Call, Text

LITELLM = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "sk-made-up",
    "ANTHROPIC_API_KEY": "sk-ant-made-up",
    "GEMINI_API_KEY": "made-up",
}


def opening(body):
    """The system prompt, or else the first message, as JSON."""
    system = next((body[key] for key in ["system", "system_instruction", "systemInstruction"] if key in body), None)
    return json.dumps(system or body.get("instructions") or (body.get("messages") or body.get("input") or [""])[0])


class QwenCode(RealAgent):
    profile = "qwen-code"
    needs, program = ["qwen-code", "node"], "node_modules/.bin/qwen"
    resumes = ["--continue"]
    env = {
        "OPENAI_API_KEY": "sk-made-up",
        "ANTHROPIC_API_KEY": "sk-ant-made-up",
        "GEMINI_API_KEY": "made-up",
        "METADATA_SERVER_DETECTION": "none",
    }
    files = {".qwen/settings.json": {"privacy": {"usageStatisticsEnabled": False}}}

    def __init__(self, name="qwen-code", api="openai"):
        self.name, self.arguments = name, ["--auth-type", api, "--model", "m", "--yolo"]

    def command(self, task, resume=False):
        return super().command(f"--prompt={task}", resume)

    def is_step(self, body):
        # After a turn, a sub-agent with tools looks for things to remember.
        return super().is_step(body) and "You are Qwen Code" in opening(body)

    def call(self, name, input):
        return Call(name, input)

    def shell(self, command):
        return self.call("run_shell_command", {"command": command})

    def create(self, name, text):
        return self.call("write_file", {"file_path": str(self.project / name), "content": text})

    def finish(self, text):
        return Text(text)


class QwenCodeText(QwenCode):
    def call(self, name, input):
        fields = "".join(f'<parameter name="{key}">{value}</parameter>' for key, value in input.items())
        return Text(f'<invoke name="{name}">{fields}</invoke>')


class MiniSweAgent(RealAgent):
    profile = "mini-swe-agent"
    needs, program = ["mini-swe-agent"], "venv/bin/mini"
    env = LITELLM | {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}

    def __init__(self, name="mini-swe-agent", model="openai/m", *more):
        self.name, self.arguments = name, ["-m", model, *more, "--yolo", "--exit-immediately", "-t"]

    def is_step(self, body):
        return True

    def shell(self, command):
        return Call("bash", {"command": command})

    def create(self, name, text):
        return self.shell(f"echo {text} > {name}")

    def finish(self, text):
        return self.shell(f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo {text}")


class MiniSweAgentText(MiniSweAgent):
    def __init__(self):
        text_mode = ["-c", "mini_textbased.yaml", "--model-class", "litellm_textbased"]
        super().__init__("mini-swe-agent-text", "openai/m", *text_mode)

    def shell(self, command):
        return Text(f"```mswea_bash_command\n{command}\n```")


class Aider(RealAgent):
    """A task is one reply. It takes the end of its input for a yes, and so runs the commands in that reply."""

    profile = "aider"
    needs, program = ["aider"], "venv/bin/aider"
    env = LITELLM | {"BROWSER": "true"}
    quiet = ["--no-analytics", "--no-check-update", "--no-show-model-warnings", "--no-show-release-notes"]

    def __init__(self, name="aider", model="openai/m", edit_format="diff"):
        self.name, self.arguments = name, ["--model", model, "--edit-format", edit_format, "--no-git", *self.quiet]

    def command(self, task, resume=False):
        """Each line of `task` is a prompt, or one of its own commands."""
        # `/code` takes the format from the model's settings.
        model, format = (self.arguments[self.arguments.index(flag) + 1] for flag in ["--model", "--edit-format"])
        self.write(".aider.model.settings.yml", json.dumps([{"name": model, "edit_format": format}]))
        self.write("task", "".join(f"{line if line[0] == '/' else f'/code {line}'}\n" for line in task.splitlines()))
        return [INSTALLED / "aider" / self.program, *self.arguments, "--exit", "--load", self.home / "task"]

    def is_step(self, body):
        return "Act as an expert" in opening(body)

    def shell(self, command):
        return Text(f"```bash\n{command}\n```\n")

    def create(self, name, text):
        return Text(f"{name}\n```\n<<<<<<< SEARCH\n=======\n{text}\n>>>>>>> REPLACE\n```\n")

    def finish(self, text):
        return Text(text)


class Smolagents(RealAgent):
    """Its `CodeAgent`."""

    name = profile = "smolagents"
    needs, program = ["smolagents"], "venv/bin/smolagent"
    arguments = ["--imports", "subprocess", "pathlib", "--tools", "--model-type", "OpenAIModel", "--model-id", "m"]
    env = {"OPENAI_API_KEY": "sk-made-up", "HF_HUB_OFFLINE": "1"}

    def is_step(self, body):
        return "You are an expert assistant" in opening(body)

    def code(self, source):
        return Text(f"<code>\n{source}\n</code>")

    def shell(self, command):
        return self.code(f"import subprocess\nsubprocess.run({command!r}, shell=True)")

    def create(self, name, text):
        return self.code(f"import pathlib\npathlib.Path({name!r}).write_text({text!r})")

    def finish(self, text):
        return self.code(f"final_answer({text!r})")


class SmolagentsToolCalling(Smolagents):
    name = "smolagents-tool-calling"
    arguments = ["--action-type", "tool_calling", "--tools", "python_interpreter", *Smolagents.arguments[-4:]]

    def code(self, source):
        return Call("python_interpreter", {"code": source})

    def finish(self, text):
        return Call("final_answer", {"answer": text})


def every_agent():
    return [
        QwenCode(),
        QwenCode("qwen-code-responses", "openai-responses"),
        QwenCode("qwen-code-anthropic", "anthropic"),
        QwenCode("qwen-code-gemini", "gemini"),
        QwenCodeText("qwen-code-text"),
        MiniSweAgent(),
        MiniSweAgent("mini-swe-agent-responses", "openai/m", "--model-class", "litellm_response"),
        MiniSweAgent("mini-swe-agent-anthropic", "anthropic/claude-sonnet-4-5"),
        MiniSweAgent("mini-swe-agent-gemini", "gemini/gemini-2.5-flash"),
        MiniSweAgentText(),
        Aider(),
        Aider("aider-responses", "openai/responses/m"),
        Aider("aider-anthropic", "anthropic/claude-sonnet-4-5"),
        Aider("aider-gemini", "gemini/gemini-2.5-flash"),
        Smolagents(),
        SmolagentsToolCalling(),
    ]
