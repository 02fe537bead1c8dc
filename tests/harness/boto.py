"""An agent on real boto3, which signs with made-up keys of its own."""

import json

from .apis import CONVERSE
from .apis.bedrock import MODEL
from .client import Agent, Reply
from .script import PATIENCE, event

CLIENT_KEY = "AKIDOFTHECLIENT"


def runtime_client(port, headers, **config):
    """`headers` are read for each request."""
    # Importing it takes a while, which the other tests need not wait for.
    import boto3
    from botocore.config import Config

    client = boto3.Session(CLIENT_KEY, "made-up", "made-up-token", "us-east-1").client(
        "bedrock-runtime",
        endpoint_url=f"http://127.0.0.1:{port}/bedrock",
        config=Config(
            retries={"total_max_attempts": 1}, read_timeout=PATIENCE, proxies={}, defaults_mode="legacy", **config
        ),
    )
    client.meta.events.register("before-send", lambda request, **_: request.headers.update(headers))
    return client


class BotoAgent(Agent):
    def __init__(self, gateway, api, streamed=True, model=MODEL):
        super().__init__(gateway, api, streamed)
        self.model, self.client = model, runtime_client(gateway.port, self.headers)

    def step(self, prompt=None):
        self.history += [self.api.prompt(prompt)] if prompt else []
        return self.finish(self.converse() if self.api is CONVERSE else self.invoke())

    def read(self, parts):
        return Reply(*parts, b"")

    def converse(self):
        request = {"modelId": self.model, **self.request()[1]}
        if not self.streamed:
            return self.api.read_whole(self.client.converse(**request))
        return self.api.read_events(
            item for own in self.client.converse_stream(**request)["stream"] for item in own.items()
        )

    def invoke(self):
        request = {"modelId": self.model, "body": json.dumps(self.request()[1])}
        if not self.streamed:
            return self.api.read_whole(json.load(self.client.invoke_model(**request)["body"]))
        chunks = self.client.invoke_model_with_response_stream(**request)["body"]
        return self.api.read_stream(b"".join(event(json.loads(own["chunk"]["bytes"])) for own in chunks))
