"""What has to hold after any fault, checked against every byte that a client has received."""

import itertools
import json
import os
import re
import subprocess

from harness import apis
from harness.client import Agent
from harness.script import PATIENCE, Call, Text

from .wires import Wire

IS_LONG = os.environ.get("TEST_LONG") == "1"
MARK = re.compile(rb"mark\d{7}")
NUMBERS = itertools.count()


def marked(prefix="", tool="Bash", **more):
    """A call that can be told in any bytes. It has its mark twice, since a stream cuts its input in two."""
    mark = f"mark{next(NUMBERS):07}"
    return Call(tool, {"command": f"touch {prefix}{mark}", "description": mark, **more})


def denied():
    return marked("denied-")


class WitnessedAgent(Agent):
    def begin(self, prompt=None):
        exchange = super().begin(prompt)
        self.witness.open.add(exchange)
        exchange.reading.add_done_callback(lambda _: self.witness.close(exchange))
        return exchange


class Witness:
    def __init__(self, gateway):
        self.gateway, self.received, self.open = gateway, set(), set()

    def agent(self, api=apis.ANTHROPIC, streamed=True, **options):
        agent = WitnessedAgent(self.gateway, api, streamed, **options)
        agent.witness = self
        return agent

    def wire(self, api=apis.ANTHROPIC, streamed=True):
        """A bare connection, with a request that is yet to be sent."""
        path, body = api.request([api.prompt(f"request {next(NUMBERS)}")], streamed)
        return Wire(self.gateway.port, path, json.dumps(body).encode(), self.saw)

    def saw(self, received):
        self.received.update(MARK.findall(received))

    def close(self, exchange):
        self.saw(exchange.body)
        self.open.discard(exchange)

    def step(self, *responses):
        """The reply to a new conversation."""
        self.gateway.provider.script.clear()
        self.gateway.provider.says(*responses)
        return self.agent().step(f"conversation {next(NUMBERS)}")

    def assert_serves(self):
        call = marked()
        reply = self.step([denied()], [Text("Then this."), call])
        assert reply.commands == [call.input["command"]] and "rule no-denied" in reply.text

    def allowed(self):
        """The marks in stored allows. It goes line by line, as a soak's log is large."""
        marks = set()
        with self.gateway.spawn("audit", "export", stdout=subprocess.PIPE) as export:
            for event in map(json.loads, export.stdout):
                if event["type"] == "verdict" and event["effect"] == "allow":
                    input = json.dumps(event["input"]).encode()
                    assert b"denied-" not in input, event
                    marks.update(MARK.findall(input))
        assert export.wait(PATIENCE) == 0
        return marks

    def assert_sound(self):
        """The gateway serves, no call got out without a stored allow, and the log verifies."""
        self.assert_serves()
        for exchange in self.open.copy():
            self.saw(exchange.body)
        assert self.received and self.received.copy() - self.allowed() == set()
        verified = self.gateway.run("audit", "verify")
        assert verified.returncode == 0, verified.stdout + verified.stderr

    def assert_refuses(self, command, cause):
        """For a store that cannot be used: the command names it and the cause, and leaves its bytes alone."""
        store = self.gateway.folder / "data/toolgate.db"
        before = store.read_bytes()
        said = self.refusal(*command.split())
        assert re.search(cause, said) and store.name in said, said
        assert store.read_bytes() == before

    def refusal(self, *arguments):
        with self.gateway.spawn(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            said = ""
            for line in process.stdout:
                said += line
                if "is listening" in line:
                    process.kill()
        assert process.returncode == 1 and "panicked" not in said, said
        return said
