"""A plain agent: it keeps the history that it is given, and pretends to run calls."""

import dataclasses
import json

from .exchange import Exchange


@dataclasses.dataclass
class Reply:
    id: str
    messages: list
    text: str
    calls: list
    input_tokens: int
    body: bytes

    @property
    def commands(self):
        return [call.input["command"] for call in self.calls]


class Agent:
    def __init__(self, gateway, api, streamed=True, session="session-1", key=None):
        self.gateway, self.api, self.streamed, self.structured = gateway, api, streamed, False
        self.headers = {"x-toolgate-cwd": "/home/dev/app"} | ({"x-toolgate-session": session} if session else {})
        self.headers |= {"x-toolgate-key": key} if key else {}
        self.history, self.ran = [], []
        self.execute = lambda call: f"ran {json.dumps(call.input, sort_keys=True)}"

    def request(self):
        return self.api.request(self.history, self.streamed, self.structured)

    def begin(self, prompt=None):
        """Sends the history, with one more prompt if given."""
        self.history += [self.api.prompt(prompt)] if prompt else []
        return Exchange(self.gateway.port, *self.request(), self.headers)

    def read(self, exchange):
        assert exchange.done().status == 200 and not exchange.is_broken, exchange.body
        return Reply(
            *(self.api.read_stream(exchange.body) if self.streamed else self.api.read_whole(exchange.json)),
            exchange.body,
        )

    def finish(self, exchange):
        """Takes the reply into the history, with a result for each call."""
        reply = self.read(exchange)
        self.ran += [call.input.get("command") for call in reply.calls if isinstance(call.input, dict)]
        self.keep(reply, self.api.results([(call, self.execute(call)) for call in reply.calls]) if reply.calls else [])
        return reply

    def keep(self, reply, results):
        self.history += reply.messages + results

    def step(self, prompt=None):
        return self.finish(self.begin(prompt))

    def turn(self, prompt=None):
        """Returns the last reply."""
        reply = self.step(prompt)
        while reply.calls:
            reply = self.step()
        return reply


class ChainedAgent(Agent):
    """Leaves the history with the provider, and sends only what is new."""

    def __init__(self, gateway, api, streamed=True, conversation=None):
        super().__init__(gateway, api, streamed)
        self.previous, self.conversation = None, conversation

    def request(self):
        path, body = super().request()
        if self.api.name == "anthropic":
            return path, body | {
                "thread": {"type": "continue", "previous_message_id": self.previous}
                if self.previous
                else {"type": "create"}
            }
        link = {"conversation": self.conversation} if self.conversation else {"previous_response_id": self.previous}
        return path, body | {"store": True} | link

    def keep(self, reply, results):
        self.previous, self.history = reply.id, results
