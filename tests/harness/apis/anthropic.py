import copy
import json
import re

from ..script import (
    Call,
    Native,
    Pause,
    Prompt,
    Result,
    StreamError,
    Text,
    Think,
    digest,
    event,
    events_in,
    halves,
    parsed,
    require,
    text_of,
)


class Anthropic:
    name = "anthropic"
    history_field = "messages"

    def serves(self, path):
        return path.endswith(("/messages", ":rawPredict", ":streamRawPredict"))

    def is_streamed(self, path, body):
        return body.get("stream", False)

    def follows(self, body):
        return body.get("thread", {}).get("previous_message_id")

    def signature(self, before):
        return digest(before)

    def entries(self, body, held):
        require(
            json.dumps(body).count('"cache_control": {') <= 4,
            "A maximum of 4 blocks with cache_control may be provided",
        )
        self.check_order(body["messages"])
        entries = list(held)
        for message in body["messages"]:
            require(message["content"] or message["role"] == "system", "all messages must have non-empty content")
            content = message["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                entries += self.read_block(block, message["role"])
                if block["type"] == "thinking":
                    require("cache_control" not in block, "cache_control cannot be set on a thinking block")
                    # Leaving out all earlier thinking is no edit.
                    unthinking = [entry for entry in entries[:-1] if not isinstance(entry, Think)]
                    valid = self.signature([*unthinking, block["thinking"]])
                    require(
                        block["signature"] == valid,
                        "Invalid `signature` in `thinking` block. The block is bound to a different conversation",
                    )
        ids = [entry.id for entry in entries if isinstance(entry, Call)]
        require(
            len(ids) == len(set(ids)) and all(re.fullmatch(r"[\w-]+", id) for id in ids), "tool_use ids must be unique"
        )
        return entries

    def check_order(self, messages):
        roles = [message["role"] for message in messages]
        for before, role, after in zip([None, *roles], roles, [*roles[1:], "assistant"], strict=False):
            is_placed = before in ("user", "system") and after != "user"
            require(
                role != "system" or is_placed, "a system message must follow a user message and precede the model's"
            )
        waiting = []
        for message in (message for message in messages if message["role"] == "assistant"):
            blocks = message["content"] if isinstance(message["content"], list) else []
            waiting += [block["id"] for block in blocks if block["type"] in ("server_tool_use", "mcp_tool_use")]
            waiting = [id for id in waiting if all(block.get("tool_use_id") != id for block in blocks)]
            goes_on = message is messages[-1] or any(block["type"] == "tool_use" for block in blocks)
            require(goes_on or not waiting, f"server tool use {waiting} was found without a corresponding result")

    def read_block(self, block, role):
        match block["type"]:
            case "text":
                require(block["text"].strip(), "text content blocks must contain non-whitespace text")
                return [(Text if role == "assistant" else Prompt)(block["text"].strip())]
            case "thinking":
                return [Think(block["thinking"], block["signature"])]
            case "tool_use":
                require(isinstance(block["input"], dict), "tool_use.input must be an object")
                return [Call(block["name"], parsed(json.dumps(block["input"])), block["id"])]
            case "tool_result":
                return [
                    Result(block["tool_use_id"], text_of(block.get("content")).strip(), block.get("is_error", False))
                ]
        return []

    def block(self, piece):
        match piece:
            case Text(text):
                return {"type": "text", "text": text}
            case Think(text, signature):
                return {"type": "thinking", "thinking": text, "signature": signature}
            case Call(name, input, id):
                return {"type": "tool_use", "id": id, "name": name, "input": input}
            case Native(block):
                return block

    def reviews(self, head, pieces):
        uses = {
            piece.id: {"type": "evaluated", "outcome": "not_flagged"} for piece in pieces if isinstance(piece, Call)
        }
        results = [{"type": "dangerous_tool_use", "status": {"type": "available", "tool_uses": uses}}]
        return {"safeguard_results": results} if head.is_reviewed else {}

    def whole(self, head, pieces):
        stop = "tool_use" if any(isinstance(piece, Call) for piece in pieces) else "end_turn"
        content = [self.block(piece) for piece in pieces if not isinstance(piece, Pause)]
        usage = {"input_tokens": head.tokens, "output_tokens": 5}
        return {
            "id": head.id,
            "type": "message",
            "role": "assistant",
            "model": head.model,
            "content": content,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": usage,
        } | self.reviews(head, pieces)

    def stream(self, head, pieces):
        whole, index = self.whole(head, pieces), 0
        whole.pop("safeguard_results", None)
        yield event({"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}, True)
        for piece in pieces:
            match piece:
                case Pause():
                    yield piece
                    continue
                case Native():
                    start, deltas = piece, []
                case Text(text):
                    start, deltas = Text(""), [{"type": "text_delta", "text": part} for part in halves(text)]
                case Think(text, signature):
                    start = Think("")
                    deltas = [
                        {"type": "thinking_delta", "thinking": text},
                        {"type": "signature_delta", "signature": signature},
                    ]
                case Call(name, _, call_id):
                    start = Call(name, {}, call_id)
                    deltas = [{"type": "input_json_delta", "partial_json": part} for part in halves(piece.arguments)]
            yield event({"type": "content_block_start", "index": index, "content_block": self.block(start)}, True)
            for delta in deltas:
                yield event({"type": "content_block_delta", "index": index, "delta": delta}, True)
            yield event({"type": "content_block_stop", "index": index}, True)
            index += 1
        yield event(
            {
                "type": "message_delta",
                "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None} | self.reviews(head, pieces),
                "usage": whole["usage"],
            },
            True,
        )
        yield event({"type": "message_stop"}, True)

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def request(self, history, streamed, structured=False):
        history = copy.deepcopy(history)
        # As Claude Code can: all four marks, two of them moving with the conversation.
        mark = {"cache_control": {"type": "ephemeral"}}
        for message in history[-2:]:
            if message["content"] and message["content"][-1]["type"] != "thinking":
                message["content"][-1].update(mark)
        system = [{"type": "text", "text": "Be brief.", **mark}] * 2
        body = {
            "model": "m",
            "max_tokens": 99,
            "stream": streamed,
            "system": system,
            "tools": [{"name": "Bash"}],
            "messages": history,
        }
        return "/anthropic/v1/messages", body | (
            {"output_config": {"format": {"type": "json_schema"}}} if structured else {}
        )

    def prompt(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def results(self, answered):
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in answered]
        return [{"role": "user", "content": blocks}]

    def read_whole(self, message):
        blocks = [block for block in message["content"] if block["type"] != "text" or block["text"].strip()]
        calls = [Call(block["name"], block["input"], block["id"]) for block in blocks if block["type"] == "tool_use"]
        assert message["stop_reason"] == ("tool_use" if calls else "end_turn")
        text = "".join(block.get("text", "") for block in blocks)
        return message["id"], [{"role": "assistant", "content": blocks}], text, calls, message["usage"]["input_tokens"]

    def read_stream(self, body):
        message, open_block, arguments, stopped = None, None, "", False
        for data in events_in(body):
            assert not stopped, "an event follows message_stop"
            match data["type"]:
                case "error":
                    raise StreamError(data["error"]["message"])
                case "message_start":
                    assert message is None
                    message = data["message"]
                case "content_block_start":
                    assert open_block is None and data["index"] == len(message["content"])
                    open_block, arguments = data["content_block"], ""
                case "content_block_delta":
                    assert data["index"] == len(message["content"])
                    arguments += data["delta"].get("partial_json", "")
                    for key in {"text", "thinking", "signature"} & data["delta"].keys():
                        open_block[key] = open_block.get(key, "") + data["delta"][key]
                case "content_block_stop":
                    message["content"].append(open_block | ({"input": json.loads(arguments)} if arguments else {}))
                    open_block = None
                case "message_delta":
                    assert open_block is None
                    message |= data["delta"] | {"usage": message["usage"] | data["usage"]}
                case "message_stop":
                    stopped = True
        assert stopped
        return self.read_whole(message)
