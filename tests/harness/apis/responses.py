import json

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
from .chat import Chat


class Responses:
    name = "responses"
    history_field = "input"
    error = Chat.error

    def serves(self, path):
        return path.endswith("/responses")

    def is_streamed(self, path, body):
        return body.get("stream", False)

    def follows(self, body):
        return body.get("previous_response_id") or body.get("conversation")

    def signature(self, before):
        return digest(before[-1])

    def entries(self, body, held):
        items = [self.prompt(body["input"])] if isinstance(body["input"], str) else body["input"]
        entries, ids = list(held), [item["id"] for item in items if "id" in item]
        require(len(ids) == len(set(ids)), "Duplicate item found")
        hosted = {item["call_id"] for item in items if item.get("type") == "clock_call" or "environment" in item}
        for item, following in zip(items, [*items[1:], {}], strict=False):
            require("toolgate" not in item.get("id", ""), f"Item with id '{item.get('id')}' not found")
            match item.get("type", "message"):
                case _ if item.get("call_id") in hosted:
                    pass
                case "message":
                    entries.append((Text if item["role"] == "assistant" else Prompt)(text_of(item["content"]).strip()))
                case "reasoning":
                    text = text_of(item["summary"])
                    require(
                        item["encrypted_content"] == self.signature([text]),
                        "The encrypted content could not be verified",
                    )
                    is_followed = following.get("role") == "assistant" or following.get("type", "").endswith("_call")
                    require(is_followed, "Item of type 'reasoning' was provided without its required following item")
                    entries.append(Think(text, item["encrypted_content"]))
                case "function_call":
                    entries.append(Call(item["name"], parsed(item["arguments"]), item["call_id"]))
                case kind if kind.endswith("_call") and "call_id" in item:
                    entries.append(Call(item.get("name", kind), item.get("input", ""), item["call_id"]))
                case "tool_search_output" if item["call_id"]:
                    entries.append(Result(item["call_id"], json.dumps(item["tools"])))
                case kind if kind.endswith("_call_output"):
                    entries.append(Result(item["call_id"], text_of(item["output"]).strip()))
        return entries

    def item(self, piece, id):
        match piece:
            case Native(item):
                return item
            case Text(text):
                content = [{"type": "output_text", "text": text, "annotations": []}]
                return {
                    "type": "message",
                    "id": f"msg_{id}",
                    "role": "assistant",
                    "status": "completed",
                    "content": content,
                }
            case Think(text, signature):
                return {
                    "type": "reasoning",
                    "id": f"rs_{id}",
                    "summary": [{"type": "summary_text", "text": text}],
                    "encrypted_content": signature,
                }
            case Call(name, text, call_id, True):
                return {
                    "type": "custom_tool_call",
                    "id": f"ctc_{id}",
                    "status": "completed",
                    "call_id": call_id,
                    "name": name,
                    "input": text,
                }
            case Call(name, _, call_id):
                return {
                    "type": "function_call",
                    "id": f"fc_{id}",
                    "status": "completed",
                    "call_id": call_id,
                    "name": name,
                    "arguments": piece.arguments,
                }

    def whole(self, head, pieces):
        output = [
            self.item(piece, f"{head.id}_{at}") for at, piece in enumerate(pieces) if not isinstance(piece, Pause)
        ]
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        usage = {"input_tokens": head.tokens, "output_tokens": 5, "total_tokens": head.tokens + 5, **details}
        return {
            "id": head.id,
            "object": "response",
            "created_at": 1,
            "model": head.model,
            "status": "completed",
            "output": output,
            "usage": usage,
        }

    def stream(self, head, pieces):
        whole = self.whole(head, pieces)
        numbers, items = iter(range(10**9)), enumerate(whole["output"])

        def write(kind, **fields):
            return event({"type": f"response.{kind}", "sequence_number": next(numbers), **fields}, True)

        yield write("created", response={**whole, "status": "in_progress", "output": [], "usage": None})
        for piece in pieces:
            if isinstance(piece, Pause):
                yield piece
                continue
            index, item = next(items)
            place = {"output_index": index, "item_id": item["id"]}
            emptied = {key: type(item[key])() for key in ("content", "arguments", "input", "summary") if key in item}
            yield write("output_item.added", output_index=index, item=item | emptied)
            if isinstance(piece, Text):
                yield write(
                    "content_part.added",
                    **place,
                    content_index=0,
                    part={"type": "output_text", "text": "", "annotations": []},
                )
                yield from (
                    write("output_text.delta", **place, content_index=0, delta=part) for part in halves(piece.text)
                )
            if isinstance(piece, Call) and piece.is_free_text:
                yield from (write("custom_tool_call_input.delta", **place, delta=part) for part in halves(piece.input))
            elif isinstance(piece, Call):
                yield from (
                    write("function_call_arguments.delta", **place, delta=part) for part in halves(piece.arguments)
                )
                yield write("function_call_arguments.done", **place, arguments=piece.arguments)
            yield write("output_item.done", output_index=index, item=item)
        yield write("completed", response=whole)

    def request(self, history, streamed, structured=False):
        body = {
            "model": "m",
            "stream": streamed,
            "store": False,
            "tools": [{"type": "function", "name": "Bash"}],
            "input": history,
        }
        return "/openai/v1/responses", body | ({"text": {"format": {"type": "json_schema"}}} if structured else {})

    def prompt(self, text):
        return {"role": "user", "content": text}

    def results(self, answered):
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in answered]

    def read_whole(self, response):
        assert response["status"] == "completed"
        items = response["output"]
        calls = [
            Call(item["name"], parsed(item["arguments"]), item["call_id"])
            for item in items
            if item["type"] == "function_call"
        ]
        text = "".join(text_of(item["content"]) for item in items if item["type"] == "message")
        return response["id"], items, text, calls, response["usage"]["input_tokens"]

    def read_stream(self, body):
        events = list(events_in(body))
        if events[-1]["type"] == "response.failed":
            raise StreamError(events[-1]["response"]["error"]["message"])
        assert [data["sequence_number"] for data in events] == list(range(len(events)))
        assert len({data["response"]["id"] for data in events if "response" in data}) == 1
        kinds = [data["type"] for data in events]
        assert kinds[0] == "response.created" and kinds.count("response.created") == 1
        assert kinds.index("response.completed") == len(kinds) - 1
        done = [data for data in events if data["type"] == "response.output_item.done"]
        added = [data["output_index"] for data in events if data["type"] == "response.output_item.added"]
        assert added == [data["output_index"] for data in done] == list(range(len(done)))
        assert [data["item"] for data in done] == events[-1]["response"]["output"]
        return self.read_whole(events[-1]["response"])
