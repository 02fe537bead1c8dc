import re
import urllib.parse

from ..script import event, require
from .anthropic import Anthropic

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def model_in(path):
    found = re.search(r"/model/([^/]+)/[\w-]+$", path.split("?")[0])
    return found and urllib.parse.unquote(found[1])


def path_of(action, model=MODEL):
    return f"/bedrock/model/{urllib.parse.quote(model, safe='')}/{action}"


class Bedrock(Anthropic):
    """Anthropic's Messages behind `invoke`."""

    name = "bedrock"

    def serves(self, path):
        return bool(model_in(path)) and path.endswith(("/invoke", "/invoke-with-response-stream"))

    def is_streamed(self, path, body):
        return path.split("?")[0].endswith("-stream")

    def entries(self, body, held):
        require(body.get("anthropic_version") == "bedrock-2023-05-31", "anthropic_version: Field required")
        for key in ("model", "stream"):
            require(key not in body, f"{key}: Extra inputs are not permitted")
        return super().entries(body, held)

    def stream(self, head, pieces):
        *events, _ = super().stream(head, pieces)
        metrics = {"inputTokenCount": head.tokens, "outputTokenCount": 5, "invocationLatency": 9, "firstByteLatency": 3}
        return iter([*events, event({"type": "message_stop", "amazon-bedrock-invocationMetrics": metrics}, True)])

    def error(self, message):
        return {"message": message}

    def request(self, history, streamed, structured=False):
        _, body = super().request(history, streamed, structured)
        del body["model"], body["stream"]
        action = "invoke-with-response-stream" if streamed else "invoke"
        return path_of(action), {"anthropic_version": "bedrock-2023-05-31"} | body
