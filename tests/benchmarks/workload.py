"""One step of an agent, and a provider that answers it as cheaply as Python can.

A step is a request of 100 messages with a new last result, answered with 200 text deltas and a call. Run as a program,
this is the provider. It prints its port, sends an event every 5 ms to a request that has the word PACED, and stops after
the first text for one that has HELD.
"""

import asyncio
import itertools
import json
import pathlib
import socket
import sys
import time

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

from harness import apis
from harness.script import Call, Head, Text

PACE = 0.005
ROUTES = {"chat": "/v1/chat/completions", "messages": "/v1/messages"}
MODELS = {"chat": "gpt-4o", "messages": "claude-sonnet-4-5"}
KEY = "sk-made-up-0123456789abcdef0123456789abcdef"
LINE = '    let total = items.iter().map(|item| item.price("net") * item.count).sum::<u64>();\n'
NUMBERS = itertools.count()


def request(api, kilobytes, pace):
    """Its bytes, with NUMBER where a step's number goes."""
    schema = {"type": "object", "properties": {"command": {"type": "string"}}}
    names, messages = ["Bash", *(f"tool_{n}" for n in range(9))], []
    for n in range(49):
        id, input = f"call_{n}" + "_NUMBER" * (n == 48), {"command": f"cat src/{n}.rs"}
        result = f"{id}\n" + LINE * (kilobytes * 1000 // 53 // len(LINE))
        if api == "chat":
            call = {"id": id, "type": "function", "function": {"name": "Bash", "arguments": json.dumps(input)}}
            messages += [
                {"role": "assistant", "content": "Next.", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": id, "content": result},
            ]
        else:
            said = [{"type": "text", "text": "Next."}, {"type": "tool_use", "id": id, "name": "Bash", "input": input}]
            messages += [
                {"role": "assistant", "content": said},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
            ]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        if api == "chat"
        else {"name": name, "input_schema": schema}
        for name in names
    ]
    opening = [{"role": "user", "content": text} for text in [pace, "Review the code."]]
    return json.dumps(
        {"model": MODELS[api], "stream": True, "max_tokens": 1000, "tools": tools, "messages": opening + messages}
    ).encode()


class Client:
    def __init__(self, port, prefix, api, kilobytes=200, pace="At once."):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.body = request(api, kilobytes, pace)
        self.head = f"POST {prefix}{ROUTES[api]} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
        self.head += f"authorization: Bearer {KEY}\r\nx-toolgate-session: s\r\nx-toolgate-cwd: /home/dev/app\r\n"

    def send(self):
        body = self.body.replace(b"NUMBER", b"%d" % next(NUMBERS))
        self.started, self.reply, self.times = time.perf_counter(), b"", {}
        self.socket.sendall(f"{self.head}content-length: {len(body)}\r\n\r\n".encode() + body)

    def read(self, until=b"\r\n0\r\n\r\n"):
        """Returns the seconds until the first text, and until the call."""
        while until not in self.reply:
            self.reply += (chunk := self.socket.recv(1 << 20))
            assert chunk and self.reply.startswith(b"HTTP/1.1 200"), self.reply[:600]
            for name, mark in [("text", b"word"), ("call", b"git status")]:
                if name not in self.times and mark in self.reply:
                    self.times[name] = time.perf_counter() - self.started
        return self.times

    def step(self):
        self.send()
        assert len(self.read()) == 2, self.reply[-600:]
        return self.times


def events(api):
    """The harness writes a text in two deltas, so the second is repeated, with a number, as LiteLLM refuses equal ones."""
    stream = list(
        {"chat": apis.CHAT, "messages": apis.ANTHROPIC}[api].stream(Head(model=MODELS[api]), [Text("word word "), CALL])
    )
    last = max(at for at, event in enumerate(stream) if b"word" in event)
    texts = [stream[last].replace(b"word", b"word%d" % number) for number in range(199)]
    return [b"%x\r\n%s\r\n" % (len(event), event) for event in [*stream[:last], *texts, *stream[last + 1 :]]]


CALL = Call("Bash", {"command": "git status --short | head -n 100 && cargo test --workspace"}, "call_new")
REPLIES = {route.encode(): events(api) for api, route in ROUTES.items()}


async def serve(reader, writer):
    while True:
        try:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            # LiteLLM asks for the list of models.
            if not head.startswith(b"post"):
                writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                continue
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r")[0]))
            reply = REPLIES[head.split()[1].split(b"?")[0]]
            parts = [
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
                *reply,
                b"0\r\n\r\n",
            ]
            if b"PACED" not in body and b"HELD" not in body:
                writer.write(b"".join(parts))
                continue
            is_held, body = b"HELD" in body, None
            for part in parts:
                writer.write(part)
                await (reader.readexactly(1) if is_held and b"word" in part else asyncio.sleep(PACE))
        except (asyncio.IncompleteReadError, ConnectionError):
            return writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
