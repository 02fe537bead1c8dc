import json

from ..script import Call, Pause, Prompt, Result, StreamError, Text, Think, events_in, halves, parsed, require

SIGNATURE = "c2lnbmVk"
UNSIGNED = "skip_thought_signature_validator"


class Gemini:
    name = "gemini"
    history_field = "contents"

    def serves(self, path):
        return path.lower().endswith("generatecontent")

    def is_streamed(self, path, body):
        return ":stream" in path

    def follows(self, body):
        return None

    def signature(self, before):
        return ""

    def entries(self, body, held):
        entries, calls = [], []
        for content in body["contents"]:
            require(content["parts"], "contents.parts must not be empty")
            results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            require(
                [result["name"] for result in results] == [call["functionCall"]["name"] for call in calls],
                "the number of function response parts must equal the number of function call parts",
            )
            calls = [part for part in content["parts"] if "functionCall" in part]
            require(
                not calls or calls[0].get("thoughtSignature") in (SIGNATURE, UNSIGNED),
                "Function call is missing a thought_signature",
            )
            for part in content["parts"]:
                entries += self.read_part(part, content["role"], entries)
        return entries

    def read_part(self, part, role, before):
        def number(kind):
            return str(sum(isinstance(entry, kind) for entry in before))

        if "functionCall" in part:
            return [
                Call(
                    part["functionCall"]["name"], parsed(json.dumps(part["functionCall"].get("args", {}))), number(Call)
                )
            ]
        if "functionResponse" in part:
            response = part["functionResponse"]["response"]
            return [Result(number(Result), "\n\n".join(map(str, response.values())).strip(), "error" in response)]
        kind = Prompt if role == "user" else Think if part.get("thought") else Text
        text = part.get("text", "")
        # A text may come back as one part or as many.
        if kind is Text and before and isinstance(before[-1], Text):
            text = before.pop().text + text
        return [kind(text.strip() if kind is not Text else text)] * bool(text.strip())

    def parts(self, pieces):
        signature = {"thoughtSignature": SIGNATURE}
        for piece in pieces:
            match piece:
                case Pause():
                    yield piece
                case Text(text):
                    yield from ({"text": part} for part in halves(text))
                case Think(text):
                    yield {"text": text, "thought": True}
                case Call(name, input):
                    yield {"functionCall": {"name": name, "args": input}, **signature}
                    signature = {}

    def chunk(self, head, parts, is_last=False):
        tokens = head.tokens if is_last else None
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0} | (
            {"finishReason": "STOP"} if tokens else {}
        )
        usage = (
            {"usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 5, "totalTokenCount": tokens + 5}}
            if tokens
            else {}
        )
        return {"candidates": [candidate], **usage, "modelVersion": head.model, "responseId": head.id}

    def whole(self, head, pieces):
        return self.chunk(head, [part for part in self.parts(pieces) if not isinstance(part, Pause)], True)

    def stream(self, head, pieces):
        for part in self.parts(pieces):
            yield part if isinstance(part, Pause) else f"data: {json.dumps(self.chunk(head, [part]))}\r\n\r\n".encode()
        yield f"data: {json.dumps(self.chunk(head, [{'text': ''}], True))}\r\n\r\n".encode()

    def error(self, message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def request(self, history, streamed, structured=False):
        body = {"contents": history, "tools": [{"functionDeclarations": [{"name": "Bash"}]}]}
        method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
        return f"/gemini/v1beta/models/m:{method}", body | (
            {"generationConfig": {"responseMimeType": "application/json"}} if structured else {}
        )

    def prompt(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def results(self, answered):
        return [
            {
                "role": "user",
                "parts": [
                    {"functionResponse": {"name": call.name, "response": {"output": text}}} for call, text in answered
                ],
            }
        ]

    def read_whole(self, *chunks):
        if "error" in chunks[-1]:
            raise StreamError(chunks[-1]["error"]["message"])
        finishes = [chunk["candidates"][0].get("finishReason") for chunk in chunks]
        assert finishes == [None] * (len(chunks) - 1) + ["STOP"] and len({chunk["responseId"] for chunk in chunks}) == 1
        parts = [
            part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"] if part != {"text": ""}
        ]
        calls = [
            Call(part["functionCall"]["name"], part["functionCall"]["args"]) for part in parts if "functionCall" in part
        ]
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        tokens = chunks[-1].get("usageMetadata", {}).get("promptTokenCount")
        return chunks[0]["responseId"], [{"role": "model", "parts": parts}], text, calls, tokens

    def read_stream(self, body):
        return self.read_whole(*events_in(body))
