import copy
import itertools
import json
import re

from ..script import Call, Native, Pause, Prompt, Result, StreamError, Text, Think, digest, halves, parsed, require
from .bedrock import model_in, path_of

CACHE_POINT = {"cachePoint": {"type": "default"}}


def event(name, data):
    return f"event: {name}\ndata: {json.dumps(data | {'p': 'abcd'})}\n\n".encode()


def is_call(block):
    return "toolUse" in block and block["toolUse"].get("type") != "server_tool_use"


class Converse:
    name = "converse"
    history_field = "messages"

    def serves(self, path):
        return bool(model_in(path)) and path.endswith(("/converse", "/converse-stream"))

    def is_streamed(self, path, body):
        return path.split("?")[0].endswith("-stream")

    def follows(self, body):
        return None

    def signature(self, before):
        return digest(before)

    def entries(self, body, held):
        for key in ("model", "stream"):
            require(key not in body, f"extraneous key [{key}] is not permitted")
        require(json.dumps(body).count('"cachePoint": {') <= 4, "A maximum of 4 cache points may be provided")
        # A stored prompt brings the first message, and the tools.
        opening = [{"role": "user", "content": [{"text": "stored"}]}] if "promptVariables" in body else []
        messages, entries = opening + body.get("messages", []), []
        self.check_order([message for message in messages if message["role"] != "system"])
        for message in messages:
            require(message["content"], "The content field in the Message object is empty")
            require("cachePoint" not in message["content"][0], "There is nothing available to cache")
            for block in message["content"]:
                require(len(block) == 1, f"a content block must have exactly one key: {list(block)}")
                entries += self.read_block(block, message["role"], entries)
        has_tool_blocks = any(isinstance(entry, Call | Result) for entry in entries)
        require(not (opening and "toolConfig" in body), "toolConfig cannot be used with a stored prompt")
        require(
            opening or "toolConfig" in body or not has_tool_blocks,
            "The toolConfig field must be defined when using toolUse and toolResult content blocks",
        )
        return entries

    def check_order(self, messages):
        roles, waiting = [message["role"] for message in messages], []
        require(roles[:1] == ["user"], "A conversation must start with a user message")
        require(
            all(role != after for role, after in itertools.pairwise(roles)),
            "A conversation must alternate between user and assistant roles",
        )
        for message in messages:
            if message["role"] == "assistant":
                waiting = [block["toolUse"]["toolUseId"] for block in message["content"] if is_call(block)]
                continue
            results = [block.get("toolResult") for block in message["content"] if "cachePoint" not in block]
            ids = [result["toolUseId"] for result in results if result]
            require(sorted(ids) == sorted(waiting), f"Expected toolResult blocks for the Ids {waiting}, and not {ids}")
            require(all(results[: len(ids)]), "toolResult blocks must come first in their message")

    def read_block(self, block, role, before):
        match block:
            case {"text": text} | {"guardContent": {"text": {"text": text}}}:
                require(text.strip(), "The text field in the ContentBlock object is blank")
                return [(Text if role == "assistant" else Prompt)(text.strip())]
            case {"reasoningContent": {"reasoningText": {"text": text, **more}}}:
                valid = self.signature([*(entry for entry in before if not isinstance(entry, Think)), text])
                require(more.get("signature") == valid, "Invalid `signature` in `thinking` block")
                return [Think(text, valid)]
            case {"toolUse": use} if is_call(block):
                require(isinstance(use["input"], dict), "The format of the value at toolUse.input is invalid")
                require(re.fullmatch(r"[\w.:-]{1,64}", use["toolUseId"]), "toolUseId failed to satisfy its pattern")
                return [Call(use["name"], parsed(json.dumps(use["input"])), use["toolUseId"])]
            case {"toolResult": result} if role == "user":
                failed = result.get("status") == "error"
                require(result["content"] or not failed, "The content of an error result cannot be empty")
                texts = [json.dumps(own["json"]) if "json" in own else own.get("text", "") for own in result["content"]]
                return [Result(result["toolUseId"], "\n\n".join(texts).strip(), failed)]
        return []

    def block(self, piece):
        match piece:
            case Text(text):
                return {"text": text}
            case Think(text, signature):
                return {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}
            case Call(name, input, id):
                return {"toolUse": {"toolUseId": id, "name": name, "input": input}}
            case Native(block):
                return block

    def whole(self, head, pieces):
        content = [self.block(piece) for piece in pieces if not isinstance(piece, Pause)]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if any(map(is_call, content)) else "end_turn",
            "usage": {"inputTokens": head.tokens, "outputTokens": 5, "totalTokens": head.tokens + 5},
            "metrics": {"latencyMs": 9},
        }

    def streamed_block(self, block):
        """Its start, if it has one, and its deltas."""
        match block:
            case {"text": text}:
                return None, [{"text": part} for part in halves(text)]
            case {"reasoningContent": {"reasoningText": reasoning}}:
                return None, [{"reasoningContent": {key: value}} for key, value in reasoning.items()]
            case {"reasoningContent": _}:
                return None, [block]
            case {"toolUse": {"input": input, **start}}:
                return {"toolUse": start}, [{"toolUse": {"input": part}} for part in halves(Call("", input).arguments)]
            case {"toolResult": {"content": content, **start}}:
                return {"toolResult": start}, [{"toolResult": content}]
        return block, []

    def stream(self, head, pieces):
        whole, index = self.whole(head, pieces), 0
        yield event("messageStart", {"role": "assistant"})
        for piece in pieces:
            if isinstance(piece, Pause):
                yield piece
                continue
            (start, deltas), place = self.streamed_block(self.block(piece)), {"contentBlockIndex": index}
            if start:
                yield event("contentBlockStart", place | {"start": start})
            for delta in deltas:
                yield event("contentBlockDelta", place | {"delta": delta})
            yield event("contentBlockStop", place)
            index += 1
        yield event("messageStop", {"stopReason": whole["stopReason"]})
        yield event("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]})

    def error(self, message):
        return {"message": message}

    def request(self, history, streamed, structured=False):
        # Roles have to alternate, so a prompt joins the results before it.
        turns = itertools.groupby(copy.deepcopy(history), lambda message: message["role"])
        history = [
            {"role": role, "content": [block for own in turn for block in own["content"]]} for role, turn in turns
        ]
        # All four cache points, two of them moving with the conversation.
        for message in history[-2:]:
            message["content"] += [CACHE_POINT] if message["content"] else []
        tool = {"toolSpec": {"name": "Bash", "inputSchema": {"json": {"type": "object"}}}}
        body = {
            "system": [{"text": "Be brief."}, CACHE_POINT],
            "toolConfig": {"tools": [tool, CACHE_POINT]},
            "messages": history,
        }
        format = {"type": "json_schema", "structure": {"jsonSchema": {"schema": "{}"}}}
        return path_of("converse-stream" if streamed else "converse"), body | (
            {"outputConfig": {"textFormat": format}} if structured else {}
        )

    def prompt(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def results(self, answered):
        blocks = [{"toolResult": {"toolUseId": call.id, "content": [{"text": text}]}} for call, text in answered]
        return [{"role": "user", "content": blocks}]

    def read_whole(self, response):
        """It keeps every block, so that a blank one is refused when it comes back."""
        message = response["output"]["message"]
        uses = [block["toolUse"] for block in message["content"] if is_call(block)]
        assert response["stopReason"] == ("tool_use" if uses else "end_turn") and "latencyMs" in response["metrics"]
        text = "".join(block.get("text", "") for block in message["content"])
        calls = [Call(use["name"], use["input"], use["toolUseId"]) for use in uses]
        return "", [message], text, calls, response["usage"]["inputTokens"]

    def read_stream(self, body):
        events = re.findall(r"(?m)^event: (.*)\ndata: (.*)", body.decode())
        return self.read_events((name, json.loads(data)) for name, data in events)

    def read_events(self, events):
        response, content, block, names = {}, [], None, []
        for name, data in events:
            assert "messageStop" not in names or name in ("metadata", "error"), f"{name} follows messageStop"
            assert data.get("contentBlockIndex", len(content)) == len(content)
            names.append(name)
            match name:
                case "error":
                    raise StreamError(data["error"]["message"])
                case "contentBlockStart":
                    assert block is None
                    block = data["start"]
                case "contentBlockDelta":
                    block = self.with_delta(block or {}, data["delta"])
                case "contentBlockStop":
                    if "toolUse" in block:
                        block["toolUse"]["input"] = json.loads(block["toolUse"]["input"])
                    content, block = [*content, block], None
                case "messageStop" | "metadata":
                    assert block is None
                    response |= data
        assert names[0] == "messageStart" not in names[1:] and names[-2:] == ["messageStop", "metadata"]
        return self.read_whole(response | {"output": {"message": {"role": "assistant", "content": content}}})

    def with_delta(self, block, delta):
        assert not block or block.keys() == delta.keys()
        match delta:
            case {"text": text}:
                block["text"] = block.get("text", "") + text
            case {"toolUse": {"input": part}}:
                block["toolUse"]["input"] = block["toolUse"].get("input", "") + part
            case {"toolResult": content}:
                block["toolResult"]["content"] = content
            case {"reasoningContent": {"redactedContent": _}}:
                return delta
            case {"reasoningContent": more}:
                reasoning = block.setdefault("reasoningContent", {"reasoningText": {}})["reasoningText"]
                reasoning |= {key: reasoning.get(key, "") + text for key, text in more.items()}
        return block
