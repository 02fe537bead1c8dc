"""Lists of models, prices, fallbacks and telemetry know the clouds' names for models."""

import json
import urllib.parse

import pytest

from harness import apis
from harness.apis.bedrock import path_of
from harness.exchange import send
from harness.script import Head, Raw, Text
from harness.servers import free_port

pytestmark = pytest.mark.slow

HAIKU, OPUS = "anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic.claude-opus-4-5-20251101-v1:0"
ARN = "arn:aws:bedrock:us-east-1:123456789012:"
PROFILE = f"{ARN}application-inference-profile/o3b2c3"
NAMES = f'model_names = {{ "{PROFILE}" = "claude-haiku-4-5", team-chat = "gpt-5" }}'


def on_bedrock(model):
    return path_of("converse", model), apis.CONVERSE.request([apis.CONVERSE.prompt("go")], False)[1]


def on_vertex(model):
    body = apis.BEDROCK.request([apis.BEDROCK.prompt("go")], False)[1] | {"anthropic_version": "vertex-2023-10-16"}
    return f"/anthropic/v1/projects/p/locations/us-east5/publishers/anthropic/models/{model}:rawPredict", body


def on_azure(model):
    return f"/openai/openai/deployments/{model}/chat/completions", apis.CHAT.request([apis.CHAT.prompt("go")], False)[1]


def ask(gateway, path, body):
    """The provider answers anything, and names no model that has a price."""
    api = apis.CONVERSE if "converse" in path else apis.CHAT if "chat/" in path else apis.ANTHROPIC
    gateway.provider.says(Raw(json.dumps(api.whole(Head(), [Text("Hi.")])).encode(), content_type="application/json"))
    answer = send(gateway.port, path, body)
    gateway.provider.script.clear()
    return answer


def test_a_list_of_models_allows_their_names_on_the_clouds_and_no_others(gateway):
    models = '["claude-haiku-4-5", "eu.anthropic.claude-opus-*", "gpt-5"]'
    gateway.start(upstream=NAMES, settings=f"[[quotas]]\nmodels = {models}")
    allowed = [HAIKU, f"us.{HAIKU}", f"global.{HAIKU}", f"{ARN}inference-profile/us.{HAIKU}", f"eu.{OPUS}"]
    allowed += [f"arn:aws:bedrock:us-east-1::foundation-model/{HAIKU}", PROFILE, "o3b2c3"]
    refused = [OPUS, f"us.{OPUS}", f"{PROFILE}0", f"{ARN}custom-model/{HAIKU}", "us.anthropic.claude-haiku-4-5-1"]
    for place, yes, no in [
        (on_bedrock, allowed, refused),
        (on_vertex, ["claude-haiku-4-5@20251001", "claude-haiku-4-5%4020251001"], ["claude-opus-4-5@20251101"]),
        (on_azure, ["team-chat", "Team-Chat"], ["other-chat"]),
    ]:
        statuses = {model: ask(gateway, *place(model)).status for model in yes + no}
        assert statuses == dict.fromkeys(yes, 200) | dict.fromkeys(no, 403)


def test_a_name_of_ones_own_is_priced_and_counted_as_its_model(gateway):
    gateway.start(upstream=NAMES, settings="[[quotas]]\nusd_per_day = 10")
    for request in [on_bedrock(f"global.{HAIKU}"), on_bedrock(PROFILE), on_vertex("claude-haiku-4-5@20251001")]:
        assert ask(gateway, *request).status == 200
    assert ask(gateway, *on_azure("team-chat")).status == 200
    first, by_profile, by_vertex, _ = events = gateway.events("request")
    assert first["cost_usd"] == by_profile["cost_usd"] > 0 and by_profile["model"] == PROFILE
    assert not any("priced_as" in event for event in events)
    assert [first["provider"], by_vertex["provider"]] == ["aws.bedrock", "gcp.vertex_ai"]
    haiku = gateway.metric("toolgate_cost_usd_total", gen_ai_request_model="claude-haiku-4-5")
    assert haiku == pytest.approx(2 * first["cost_usd"] + by_vertex["cost_usd"])
    assert gateway.metric("toolgate_cost_usd_total", gen_ai_request_model="gpt-5")
    # Its id starts as the names of one of OpenAI's families do.
    unknown = ask(gateway, *on_bedrock(f"{PROFILE}0"))
    assert unknown.status == 403 and b"`model_names`" in unknown.body


def test_azure_is_named_by_its_route(gateway):
    printed = {"accessToken": "a-token-of-the-cli", "expires_on": 4_000_000_000, "tokenType": "Bearer"}
    gateway.env["PATH"] = str(gateway.write("bin/az", f"#!/bin/sh\necho '{json.dumps(printed)}'").parent)
    gateway.start(upstream='credentials = "azure"')
    ask(gateway, *on_azure("team-chat"))
    ask(gateway, "/anthropic/anthropic/v1/messages", apis.ANTHROPIC.request([apis.ANTHROPIC.prompt("go")], False)[1])
    assert [event["provider"] for event in gateway.events("request")] == ["azure.ai.openai", "azure.ai.inference"]
    assert [request.headers["authorization"] for request in gateway.provider.requests] == [
        "Bearer a-token-of-the-cli"
    ] * 2


def test_a_stand_in_takes_the_models_place_in_the_path(gateway, provider):
    for place, asked, stand_in in [
        (on_bedrock, f"us.{OPUS}", f"{ARN}inference-profile/us.{HAIKU}"),
        (on_vertex, "claude-opus-4-5%4020251101", "claude-haiku-4-5@20251001"),
    ]:
        gateway.stop()
        gateway.start(upstream=f'stand_ins = {{ "claude-opus-4-5" = ["{stand_in}"] }}')
        provider.says(Raw(b'{"message":"The provided model identifier is invalid."}', 400, "application/json"))
        assert ask(gateway, *place(asked)).status == 200
        first, second = provider.requests[-2:]
        assert second.path == "/" + place(stand_in)[0].split("/", 2)[2] and second.raw == first.raw
        assert gateway.events("fallback")[-1]["model"] == urllib.parse.unquote(asked)


def test_a_fallback_gets_its_own_name_for_the_model_and_its_own_location(gateway, provider):
    names = f'"eu.{HAIKU}" = "claude-haiku-4-5", spare-chat = "gpt-5"'
    spare = f'[upstreams.spare]\nurl = "{provider.url}"\nregion = "europe-west1"\nmodel_names = {{ {names} }}'
    gateway.start(url=f"http://127.0.0.1:{free_port()}", upstream=f'fallbacks = ["spare"]\n{NAMES}', settings=spare)
    for request, expected in [
        (on_bedrock(f"us.{HAIKU}"), f"/model/eu.{HAIKU}/converse".replace(":", "%3A")),
        (on_azure("team-chat"), "/openai/deployments/spare-chat/chat/completions"),
        (
            on_vertex("claude-opus-4-5"),
            "/locations/europe-west1/publishers/anthropic/models/claude-opus-4-5:rawPredict",
        ),
    ]:
        assert ask(gateway, *request).status == 200 and provider.requests[-1].path.endswith(expected)
