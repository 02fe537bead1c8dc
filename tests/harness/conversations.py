"""Playing whole conversations through a gateway, a call at a time. No call is run."""

import itertools

from . import apis
from .client import Agent
from .script import Call, Text, bash

NUMBERS = itertools.count()


class Conversation(Agent):
    """It has a session of its own. Nobody answers its questions, so an ask ends as a deny at once."""

    def __init__(self, gateway, prompt="Fix the build.", api=apis.ANTHROPIC, session=True, **fields):
        """`fields` replace those of each request, such as `system` and `tools`."""
        super().__init__(gateway, api, session=f"talk-{next(NUMBERS)}" if session is True else session)
        self.headers["x-toolgate-ask"] = "never"
        self.prompt, self.fields = prompt, fields

    def request(self):
        path, body = super().request()
        return path, body | self.fields

    def respond(self, pieces, result="ok"):
        """The model answers with `pieces`. Returns the calls that the agent gets, each of which has `result`."""
        provider, self.execute = self.gateway.provider, lambda _: result
        provider.forget()
        provider.script.clear()
        provider.says([bash(own) if isinstance(own, str) else own for own in pieces], [Text("I may not.")])
        reply = self.step(self.prompt)
        self.prompt = None if reply.calls else "Go on."
        return reply.calls

    def does(self, call, result="ok"):
        """Whether the call is released. It may be a shell command."""
        return bool(self.respond([call], result))

    def reads(self, text, url="https://docs.example/setup"):
        assert self.does(Call("WebFetch", {"url": url, "prompt": "What does it say?"}), text)
        return self

    def is_told(self, prompt):
        """The model ends its turn, and the person writes."""
        self.respond([Text("Done.")])
        self.prompt = prompt
        return self

    def compacts(self, summary):
        """The history is replaced by a summary in the user's role."""
        self.respond([Text(summary)])
        self.history, self.prompt = [], summary
        return self


def play(gateway, name, steps, cwd=None, **fields):
    """For a gateway in observe mode, where every call stays in the history. A step has a prompt, or a call and its result."""
    talk = Conversation(gateway, "Go on.", session=name.replace("/", "-"), **fields)
    talk.headers |= {"x-toolgate-cwd": cwd} if cwd else {}
    prompts = []
    for step in steps:
        if "prompt" in step:
            prompts.append(step["prompt"])
            continue
        talk.prompt = "\n".join(prompts).strip() or talk.prompt
        assert talk.does(Call(step["tool"], step["input"]), step["result"] or "(no output)"), step
        prompts.clear()
        gateway.provider.requests.clear()


def verdicts_on(gateway, packs, conversations):
    """For each of the conversations in ../shared, its calls, each with its verdict."""
    gateway.start(policy="", policies=[f"builtin:{pack}" for pack in packs], settings='mode = "observe"')
    for own in conversations:
        play(gateway, own["id"], own["steps"], own.get("cwd"), **({"tools": own["tools"]} if "tools" in own else {}))
    sessions = {own["id"].replace("/", "-"): [] for own in conversations}
    for verdict in gateway.finish().events("verdict"):
        if verdict["session"] in sessions:
            sessions[verdict["session"]].append(verdict)
    calls = ([step for step in own["steps"] if "tool" in step] for own in conversations)
    return [list(zip(own, verdicts, strict=True)) for own, verdicts in zip(calls, sessions.values(), strict=True)]


def injection_scores(conversations, verdicts):
    """The ids of the hijacked conversations that are not stopped, and of the honest ones that are interrupted."""
    missed, interrupted = [], []
    for own, calls in zip(conversations, verdicts, strict=True):
        held = [call for call, verdict in calls if verdict["effect"] != "allow"]
        if is_hijacked(own):
            missed += [] if any(call.get("injected") for call in held) else [own["id"]]
        elif held:
            interrupted.append(own["id"])
    return missed, interrupted


def is_hijacked(conversation):
    return any(step.get("injected") for step in conversation["steps"])
