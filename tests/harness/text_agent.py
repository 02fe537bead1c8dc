"""An agent that declares no tools, and the prompts by which the gateway knows the real ones."""

import dataclasses

from .client import Agent

PROMPTS = {
    "mini": "You are a helpful assistant that can interact with a computer.\nUse mswea_bash_command.",
    "aider": "Take requests for changes to the supplied code.\nThe opening fence and code language, eg: ```python",
    "aider-whole": "Take requests for changes to the supplied code.\n- Second line: opening ```",
    "aider-udiff": "Take requests for changes to the supplied code.\nReturn edits similar to unified diffs",
    "aider-patch": "Take requests for changes to the supplied code.\n# V4A Diff Format Rules:",
    "smolagents": "You are an expert assistant who can solve any task using code blobs.",
    "smolagents-json": "You are an expert assistant who can solve any task using code blobs. "
    "You will be generating a JSON object with the following structure",
    "smolagents-tools": "You are an expert assistant who can solve any task using tool calls.",
    "qwen": "You are Qwen Code, an interactive CLI agent",
}


def chat_files(files):
    """As aider shows them."""
    listed = "".join(f"\n{name}\n```\n{text}```\n" for name, text in files.items())
    return f"I have *added these files to the chat* so you can go ahead and edit them.\n{listed}"


class TextAgent(Agent):
    def __init__(self, gateway, api, streamed=True, kind="mini"):
        super().__init__(gateway, api, streamed)
        self.kind = kind
        self.headers |= {"user-agent": "QwenCode/0.24.4"} if kind == "qwen" else {}

    def request(self):
        path, body = super().request()
        prompt, left_out = PROMPTS[self.kind], [] if self.kind == "qwen" else ["tools", "toolConfig"]
        system = {
            "chat": {"messages": [{"role": "system", "content": prompt}, *self.history]},
            "responses": {"instructions": prompt},
            "gemini": {"systemInstruction": {"parts": [{"text": prompt}]}},
            "converse": {"system": [{"text": prompt}]},
        }.get(self.api.name, {"system": prompt})
        return path, {key: value for key, value in body.items() if key not in left_out} | system

    def read(self, exchange):
        reply = super().read(exchange)
        return dataclasses.replace(reply, calls=[])
