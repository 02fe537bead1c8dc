"""Plain agents that have a question tool, and answer as the real ones do on the wire."""

import json

from . import apis
from .client import Agent
from .script import Call


class AskingAgent(Agent):
    """It stops at a question. `choose`, `type` and `send_back` then give its result."""

    def __init__(self, gateway, streamed=True, **options):
        super().__init__(gateway, self.api, streamed, **options)
        self.headers |= self.own_headers
        self.declares, self.more = True, {}

    def request(self):
        path, body = super().request()
        return path, body | ({"tools": self.tools()} if self.declares else {}) | self.more

    def keep(self, reply, results):
        self.question = next((call for call in reply.calls if call.name == self.tool), None)
        self.calls = reply.calls
        super().keep(reply, [] if self.question else results)

    @property
    def asked(self):
        return self.question.input["questions"][0]

    @property
    def text(self):
        return self.asked["question"]

    @property
    def labels(self):
        return [option["label"] for option in self.asked["options"]]

    def send_back(self, text):
        self.history += self.api.results([(self.question, text)])
        return self

    def choose(self, label):
        return self.send_back(self.chosen(label))

    def type(self, text):
        return self.choose(text)

    def dismiss(self):
        return self.send_back(self.dismissed)

    def shell(self, command):
        return Call("Bash", {"command": command})


class ClaudeCode(AskingAgent):
    api, tool = apis.ANTHROPIC, "AskUserQuestion"
    own_headers = {"user-agent": "claude-cli/2.1.358 (external, cli)"}
    dismissed = "The user doesn't want to proceed with this tool use. The tool use was rejected."

    def tools(self):
        return [{"name": "Bash"}, {"name": self.tool}]

    def chosen(self, label):
        said = f'Your questions have been answered: "{self.text}"="{label}".'
        return said + " You can now continue with these answers in mind."

    def type(self, text):
        return self.send_back(
            f'The user answered: "{self.text}"="{text}". Read the answers carefully — they may request '
            "clarification, changes, or that you not proceed — and follow what they actually say."
        )


class Opencode(AskingAgent):
    api, tool = apis.CHAT, "question"
    own_headers = {"user-agent": "opencode/1.19.5"}
    dismissed = "The user dismissed this question"

    def tools(self):
        return [{"type": "function", "function": {"name": name}} for name in ["Bash", self.tool]]

    def chosen(self, label):
        said = f'User has answered your questions: "{self.text}"="{label}".'
        return said + " You can now continue with the user's answers in mind."


class GeminiCli(AskingAgent):
    api, tool = apis.GEMINI, "ask_user"
    own_headers = {"user-agent": "GeminiCLI-tui/0.72.0"}

    def tools(self):
        return [{"functionDeclarations": [{"name": "Bash"}, {"name": self.tool}]}]

    def chosen(self, label):
        return json.dumps({"answers": {"0": label}})

    def dismiss(self):
        self.history.pop()
        self.gateway.provider.forget()
        return self


class Codex(AskingAgent):
    """Under `toolgate run`."""

    api, tool = apis.RESPONSES, "request_user_input"
    own_headers = {"originator": "codex-tui", "x-toolgate-questions": "on"}
    dismissed = "aborted by user after 2.3s"

    def tools(self):
        return [{"type": "function", "name": "Bash"}]

    def chosen(self, *answers):
        return json.dumps({"answers": {self.asked["id"]: {"answers": answers}}})

    def type(self, text):
        return self.send_back(self.chosen("None of the above", f"user_note: {text}"))


class PlainCodex(AskingAgent):
    """Its question returns at once, and a sleep waits for the answer, which is a message."""

    api, tool = apis.RESPONSES, "request_user_input_async"
    own_headers = {"originator": "codex-tui"}
    dismissed = "aborted by user after 2.3s"

    def tools(self):
        return [{"type": "function", "name": name} for name in ["Bash", self.tool]]

    @property
    def text(self):
        return self.asked["title"]

    @property
    def labels(self):
        return self.asked["options"]

    def send_back(self, text):
        self.history += self.api.results(zip(self.calls, ['{"accepted":true}', text], strict=True))
        return self

    def message(self, answer):
        item = json.dumps([self.tool, self.question.id, 0], separators=(",", ":"))
        answers = json.dumps([{"answer": answer, "question": self.text[:500], "questionItemId": item}])
        return self.api.prompt(f"<send_user_message_question_reply>\n{answers}\n</send_user_message_question_reply>")

    def choose(self, label):
        self.send_back("Wall time: 3.5 seconds\nSleep interrupted by new input.")
        self.history.append(self.message(label))
        return self


ASKING_AGENTS = [ClaudeCode, Codex, PlainCodex, Opencode, GeminiCli]
