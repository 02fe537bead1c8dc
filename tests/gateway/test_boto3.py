"""Real boto3 on `invoke` and Converse, against a provider that accepts only the gateway's signature."""

import concurrent.futures
import json

import pytest

from harness import apis, eventstream
from harness.boto import CLIENT_KEY, BotoAgent, runtime_client
from harness.gateway import POLICY, REWRITE, hook
from harness.script import PATIENCE, Head, Raw, Text, Think, bash
from harness.signatures import Aws

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("api", apis.CLOUDS, ids=lambda api: api.name)

PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"
OPENING = [Text("Looking."), bash("ls unique")]


@pytest.fixture
def signing(gateway, provider):
    aws = Aws()
    gateway.env |= aws.env
    provider.authorize = aws.check
    return gateway.start(policy=POLICY + hook(REWRITE), upstream='credentials = "aws"')


@on_both
def test_the_usual_cases(signing, provider, api, streamed):
    agent = BotoAgent(signing, api, streamed, PROFILE)

    provider.says([Think("One."), Text("First."), bash("touch denied-1")], [Think("Two."), bash("ls")], [Text("Done.")])
    agent.turn("deny")
    assert agent.ran == ["ls"] and "forbidden" in provider.requests[-1].results[0]

    provider.says([bash("touch denied-2"), bash("touch fine"), bash("touch denied-3")], [Text("Done.")])
    agent.turn("mixed")
    assert ["forbidden" in result for result in provider.requests[-1].results[-3:]] == [True, False, True]

    provider.says([bash("touch draft-1")], [Text("Done.")])
    agent.turn("rewrite")
    assert "in place of yours" in provider.requests[-1].results[-1]

    provider.says([bash("touch asked-1")], [bash("touch asked-2")], [Text("Then not.")])
    turn = concurrent.futures.ThreadPoolExecutor(1).submit(agent.turn, "ask")
    signing.answer("allow")
    signing.answer("deny", "--reason", "not today")
    assert turn.result(PATIENCE).text.endswith("Then not.") and "not today" in provider.requests[-1].results[-1]

    provider.says([Think("Hm."), bash("pwd"), bash("touch halted-1")])
    assert "Halted Bash" in agent.turn("halt").text

    provider.says(*[[bash("date")]] * 6)
    assert "Halted: a loop" in agent.turn("loop").text

    resumed = BotoAgent(signing.restart(), api, streamed, PROFILE)
    resumed.history = agent.history
    provider.says([Text("Back.")])
    assert resumed.turn("resume").text == "Back." and b"[toolgate " not in provider.requests[-1].raw
    assert agent.ran == ["ls", "touch fine", "touch final-1", "touch asked-1", *["date"] * 6]
    assert {request.path.split("/")[2] for request in provider.requests} == {
        PROFILE.replace(":", "%3A").replace("/", "%2F")
    }
    assert all(CLIENT_KEY not in str(request.headers) for request in provider.requests)
    assert {event["model"] for event in signing.events("request")} == {PROFILE}


@on_both
def test_every_broken_stream_raises_and_releases_nothing(signing, provider, api):
    from botocore.exceptions import ClientError

    agent = BotoAgent(signing, api)
    frames = list(eventstream.framed(api.stream(Head(), OPENING), api is apis.BEDROCK))
    # Converse's message is whole without its last frame, which has only the usage.
    whole = len(frames) - (api is apis.CONVERSE)
    error = eventstream.header(":message-type", "error") + eventstream.header(":error-code", "Odd")
    for at in range(whole):
        flipped = [bytes([*frames[at][:place], frames[at][place] ^ 1, *frames[at][place + 1 :]]) for place in (2, 60)]
        for rest, complaint in [
            ([], "ended early"),
            ([frames[at][:-1]], "ended early"),
            *(([bad, *frames[at + 1 :]], "wrong checksum") for bad in flipped),
            (
                [eventstream.exception("throttlingException", "Slow down."), *frames[at:]],
                "throttlingException.*Slow down",
            ),
            ([eventstream.frame(error), *frames[at:]], "Odd"),
        ]:
            provider.says(Raw([*frames[:at], *rest], content_type=eventstream.CONTENT_TYPE))
            with pytest.raises(ClientError, match=complaint):
                agent.step("go")
    assert signing.effects() == []


def test_refusals_raise_bedrocks_own_exceptions(signing, provider):
    client = runtime_client(signing.port, {})
    body = json.dumps({"messages": [{"role": "user", "content": [{"text": "go"}]}]})
    with pytest.raises(client.exceptions.ValidationException, match="toolgate: .*use Converse"):
        client.invoke_model(modelId=PROFILE, body=body)
    with pytest.raises(client.exceptions.AccessDeniedException, match="toolgate: .*only Anthropic's models"):
        client.invoke_model_with_response_stream(modelId="us.amazon.nova-pro-v1:0", body=body)
    output = {"s3OutputDataConfig": {"s3Uri": "s3://bucket/key"}}
    with pytest.raises(client.exceptions.AccessDeniedException, match="toolgate: .*S3"):
        client.start_async_invoke(modelId="m", modelInput={}, outputDataConfig=output)
    assert provider.requests == []
