"""What only Bedrock has: its routes, its token counts, its binary stream, and Converse's rules for a history."""

import base64
import json

import pytest

from harness import apis, eventstream
from harness.apis.bedrock import MODEL, path_of
from harness.apis.converse import CACHE_POINT
from harness.client import Agent
from harness.exchange import send
from harness.gateway import POLICY, hook, printing
from harness.script import Call, Head, Native, Pause, Prompt, Raw, Text, Think, bash
from harness.tools import AGENTS, declare, tool

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("api", apis.CLOUDS, ids=lambda api: api.name)

ARN = f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{MODEL}"
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
SECRETS = {"policies": ["builtin:secrets"]}
DENIED = bash("touch denied-1")


def json_reply(body):
    return Raw(json.dumps(body).encode(), content_type="application/json")


def frames_of(api, *pieces):
    return list(eventstream.framed(api.stream(Head(), pieces), api is apis.BEDROCK))


def binary(*frames):
    return Raw(list(frames), content_type=eventstream.CONTENT_TYPE)


def converse(gateway, streamed=True, model=MODEL, edit=lambda body: body):
    agent = Agent(gateway, apis.CONVERSE, streamed)
    path, usual = path_of("converse-stream" if streamed else "converse", model), agent.request
    agent.request = lambda: (path, edit(usual()[1]))
    return agent


def test_look_ups_and_guardrails_pass_and_other_routes_are_refused_in_bedrocks_shape(gateway, provider):
    port = gateway.start(**SECRETS).port
    for method, path in [
        ("GET", "/inference-profiles?type=SYSTEM_DEFINED"),
        ("GET", "/inference-profiles/" + path_of("", ARN).split("/")[3]),
        ("GET", "/foundation-models/anthropic.claude-v2%3A1"),
        ("POST", "/guardrail/g1/version/1/apply"),
        ("POST", "/guardrail-checks/invoke"),
    ]:
        provider.says(json_reply({}))
        assert send(port, f"/bedrock{path}", {"text": TOKEN} if method == "POST" else None, method=method).status == 200
        assert provider.requests[-1].path == path and TOKEN.encode() not in provider.requests[-1].raw
    provider.requests.clear()
    claude, count = apis.BEDROCK.request([], False)[1], path_of("count-tokens")
    for path, body, status in [
        ("/bedrock/async-invoke", {}, 403),
        ("/bedrock/inference-profiles", {}, 403),
        (path_of("invoke-with-bidirectional-stream"), {}, 403),
        (path_of("novelty"), {}, 403),
        (path_of("invoke", "meta.llama3-70b-instruct-v1:0"), claude, 403),
        (f"/bedrock/model/{ARN}/invoke", claude, 403),
        ("/bedrock/model/..%2Fother/invoke", claude, 403),
        (path_of("invoke"), {"anthropic_version": "bedrock-2023-05-31", "prompt": "Human:"}, 400),
        (path_of("invoke"), {"messages": []}, 400),
        (path_of("converse"), {"messages": {}}, 400),
        (path_of("converse-stream"), b"{", 400),
        (count, {"input": {"invokeModel": {"body": "no base64"}}}, 400),
        (count, {"input": {"invokeModel": {"body": "e30="}}}, 400),
        (count, {"input": {"converse": {}, "invokeModel": {"body": "e30="}}}, 400),
        (count, b'{"input": {"converse": {}}, "input": {"converse": {}}}', 400),
    ]:
        refusal = send(port, path, body)
        kind = {400: "ValidationException", 403: "AccessDeniedException"}[status]
        assert (refusal.status, refusal.headers["x-amzn-errortype"]) == (status, kind), path
        assert refusal.json["message"].startswith("toolgate: ")
    assert provider.requests == []


def test_another_makers_model_passes_on_invoke_once_it_is_listed(gateway, provider):
    gateway.start(upstream='pass = ["/model/amazon.titan-embed-*/invoke"]')
    provider.says(json_reply({"embedding": [1]}))
    assert send(gateway.port, path_of("invoke", "amazon.titan-embed-text-v2:0"), {}).json == {"embedding": [1]}


@on_both
def test_an_id_keeps_its_spelling_and_is_decoded_for_the_list_of_models(gateway, provider, api):
    gateway.start(settings=f'[[quotas]]\nmodels = ["{MODEL}", "{ARN}"]')
    path, body = api.request([api.prompt("go")], True)
    action = path.split("/")[-1]
    for id in [MODEL, MODEL.replace(":", "%3a"), ARN.replace("/", "%2F"), ARN.replace("/", "%2F").replace(":", "%3A")]:
        provider.forget()
        provider.says([DENIED], [Text("Done.")])
        assert send(gateway.port, f"/bedrock/model/{id}/{action}", body).status == 200
        assert [request.path for request in provider.requests[-2:]] == [f"/model/{id}/{action}"] * 2
    assert [event["model"] for event in gateway.events("request")] == [MODEL] * 4 + [ARN] * 4
    assert "`other:1` is not among yours" in send(gateway.port, path_of(action, "other:1"), body).json["message"]


@pytest.mark.parametrize("api, prefix", [(apis.ANTHROPIC, "/anthropic"), (apis.RESPONSES, "/openai"), (apis.CHAT, "")])
def test_mantles_routes_are_judged(gateway, provider, api, prefix):
    agent = Agent(gateway.start(), api)
    usual = agent.request
    agent.request = lambda: (f"/bedrock{prefix}/{usual()[0].split('/', 2)[2]}", usual()[1])
    provider.says([DENIED], [bash("ls")])
    assert agent.step("go").commands == ["ls"]


@on_both
def test_a_token_count_is_restored_reviewed_and_redacted(gateway, provider, api):
    agent = Agent(
        gateway.start(policy=POLICY + hook(printing({"context": "Reviewed."}), "PostToolUse"), **SECRETS), api
    )

    def count():
        request, path = agent.request()[1], path_of("count-tokens")
        wrapped = {"invokeModel": {"body": base64.b64encode(json.dumps(request).encode()).decode()}}
        provider.says(json_reply({"inputTokens": 7}))
        exchange = send(gateway.port, path, {"input": wrapped if api is apis.BEDROCK else {"converse": request}})
        assert exchange.json == {"inputTokens": 7} and provider.requests[-1].path == path.removeprefix("/bedrock")
        return exchange

    agent.history.append(api.prompt("go"))
    assert count().sent == provider.requests[-1].raw
    agent.execute = lambda _: f"token: {TOKEN}"
    provider.says([Think("Hm."), DENIED], [bash("env")])
    agent.step()
    count()
    input = provider.requests[-1].body["input"]
    counted = input.get("converse") or json.loads(base64.b64decode(input["invokeModel"]["body"]))
    *_, refusal, _, result = api.entries(counted, [])
    assert "forbidden" in refusal.text and "[REDACTED" in result.text and result.text.endswith("Reviewed.")
    assert TOKEN not in str(counted) and "[toolgate" not in str(counted)
    event = gateway.events("request")[-1]
    assert (event["operation"], event["model"], event["side"]) == ("count_tokens", MODEL, True)


@on_both
def test_a_stream_that_comes_byte_by_byte_with_every_kind_of_header_keeps_its_frames(gateway, provider, api):
    values = [b"", b"", b"1", b"12", b"1234", b"12345678", b"\0\1x", "x", b"12345678", bytes(16)]
    headers = b"".join(eventstream.header(f"h{kind}", value, kind) for kind, value in enumerate(values))
    first, *rest = frames_of(api, Text("Héllo."))
    body = b"".join([first, eventstream.event("novelty", b"{}", headers), *rest])
    provider.says(binary(*(bytes([byte]) for byte in body)))
    assert Agent(gateway.start(), api).begin("go").done().raw == body
    assert gateway.events("request")[0]["usage"] == {"input_tokens": 100, "output_tokens": 5}


@on_both
def test_a_hidden_round_is_tried_again_after_an_exception_that_may_pass(gateway, provider, api):
    agent, half = Agent(gateway.start(), api), frames_of(api, Text("Half."))[:-3]
    busy = eventstream.exception("throttlingException", "Slow down.")
    if api is apis.BEDROCK:
        busy = eventstream.chunk(b'{"type": "error", "error": {"type": "overloaded_error"}}')
    provider.says([DENIED], binary(*half, busy), [bash("ls")])
    assert agent.step("go").commands == ["ls"]
    provider.says([DENIED], binary(eventstream.exception("validationException", "No.")), [Text("Back.")])
    assert "Halted" in agent.step().text
    assert agent.step("more").text == "Back." and b"Half." not in provider.requests[-1].raw


@on_both
def test_a_wait_is_filled_with_events_that_leave_the_message_as_it_is(gateway, provider, api):
    agent = Agent(gateway.start(), api)
    provider.says([bash("ls"), pause := Pause()], [Text("Done.")])
    exchange = agent.begin("go")
    exchange.seen.wait_for("ping")
    pause.resume.set()
    assert agent.finish(exchange).commands == ["ls"] and agent.step().text == "Done."


def test_the_invocations_metrics_reach_the_agent_and_stand_in_for_a_missing_usage(gateway, provider):
    events = b"".join(apis.BEDROCK.stream(Head(), [bash("ls")])).replace(b'"usage"', b'"other"')
    provider.says(Raw(events))
    assert b'"invocationLatency"' in Agent(gateway.start(), apis.BEDROCK).begin("go").done().body
    assert gateway.events("request")[0]["usage"] == {"input_tokens": 100, "output_tokens": 5}


def test_the_counts_in_the_headers_are_the_last_rounds(gateway, provider):
    for count, piece in [("1", Call(DENIED.name, DENIED.input, "call_1")), ("2", Text("Done."))]:
        body, headers = apis.BEDROCK.whole(Head(), [piece]), {"x-amzn-bedrock-input-token-count": count}
        provider.says(Raw(json.dumps(body).encode(), 200, "application/json", headers))
    exchange = Agent(gateway.start(), apis.BEDROCK, streamed=False).begin("go").done()
    assert exchange.headers.get_all("x-amzn-bedrock-input-token-count") == ["2"]


def test_an_agent_that_counts_only_text_gets_empty_deltas_inside_the_notice(gateway, provider):
    agent = converse(gateway.start())
    agent.headers |= AGENTS["claude-code"]
    provider.says([bash("touch asked-1")], [Text("Done.")])
    exchange = agent.begin("go")
    exchange.seen.wait_for('"text":""')
    gateway.answer("allow")
    assert all(block != {"text": ""} for block in agent.finish(exchange).messages[0]["content"])
    assert agent.step().text == "Done."


def test_converses_usage_counts_the_cache_and_the_tier(gateway, provider):
    usage = {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 10, "cacheWriteInputTokens": 100}
    usage["cacheDetails"] = [{"ttl": "1h", "inputTokens": 60}, {"ttl": "5m", "inputTokens": 40}]
    metadata = eventstream.event("metadata", json.dumps({"usage": usage, "serviceTier": {"type": "flex"}}).encode())
    provider.says(binary(*frames_of(apis.CONVERSE, Text("Hi."))[:-1], metadata))
    converse(gateway.start()).begin("go").done()
    assert gateway.events("request")[0]["usage"] == {
        "input_tokens": 111,
        "output_tokens": 2,
        "cache_read_tokens": 10,
        "cache_write_tokens": 100,
        "long_cache_write_tokens": 60,
        "tier": "flex",
    }


def test_cache_points_are_moved_and_never_added(gateway, provider, streamed):
    agent = converse(gateway.start(), streamed)
    provider.says([Text("Both."), DENIED, bash("ls")], [bash("touch halted-1")], [Text("Right.")])
    agent.turn("go")
    agent.step("more")
    assert [json.dumps(request.body).count("cachePoint") for request in provider.requests] == [3, 4, 4]
    assert [message["content"][-1] == CACHE_POINT for message in provider.requests[-1].body["messages"][-3:]] == [
        False,
        True,
        True,
    ]


def test_a_structured_reply_is_known_again_when_a_cache_point_has_moved_on(gateway, provider, streamed):
    agent = converse(gateway.start(), streamed)
    agent.structured = True
    provider.says([DENIED], [Text("{}")], [Text("[]")])
    assert [agent.step(prompt).text for prompt in ["go", "more"]] == ["{}", "[]"]
    assert "forbidden" in provider.requests[-1].results[0]


def test_server_tools_and_unknown_blocks_pass_and_are_restored(gateway, provider, streamed):
    use = {"toolUseId": "s1", "name": "nova_grounding", "type": "server_tool_use", "input": {"query": "q"}}
    blocks = [
        {"reasoningContent": {"redactedContent": "c2VjcmV0"}},
        {"toolUse": use},
        {"toolResult": {"toolUseId": "s1", "status": "success", "content": [{"text": "found"}]}},
        {"novelty": {"a": [1.5]}},
    ]
    agent = converse(gateway.start(), streamed)
    provider.says([*map(Native, blocks), Native({"text": " "}), DENIED], [Text("Done.")], [Text("Still.")])
    assert agent.step("go").messages[0]["content"][:4] == blocks
    agent.step("more")
    assert provider.requests[-1].body["messages"][1]["content"][:-1] == blocks and gateway.effects() == ["deny"]


def test_a_policy_can_refuse_the_tools_that_the_service_runs(gateway, provider):
    gateway.start(policy='refuse_provider_tools = ["nova_grounding", "web_search"]')
    for fields in [
        {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
        {"additionalModelRequestFields": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}},
    ]:
        assert "refuse_provider_tools" in send(gateway.port, path_of("converse"), fields).json["message"]


def test_a_request_without_tools_gets_hidden_calls_as_text(gateway, provider):
    agent = converse(gateway.start())
    provider.says([DENIED], [Text("I may not.")], [Text("A summary.")])
    agent.step("go")
    provider.forget()
    summarising = converse(gateway, edit=lambda body: {"messages": body["messages"]})
    summarising.history = agent.history
    assert summarising.step("Sum up.").text == "A summary."
    _, call, result, *_ = provider.requests[-1].entries
    assert "touch denied-1" in call.text and "forbidden" in result.text


def test_a_stored_prompt_needs_no_messages(gateway, provider, streamed):
    def with_variables(body):
        return {"promptVariables": {"key": {"text": TOKEN}}} | (
            {"messages": body["messages"]} if body["messages"] else {}
        )

    agent = converse(
        gateway.start(**SECRETS), streamed, "arn:aws:bedrock:us-east-1:123456789012:prompt/P1:1", with_variables
    )
    provider.says([DENIED], [bash("ls")], [Text("Done.")])
    assert agent.turn().text == "Done." and agent.ran == ["ls"] and len(provider.requests[-1].results) == 2
    assert all(TOKEN.encode() not in request.raw for request in provider.requests)


def test_a_result_has_a_status_only_for_the_models_that_take_one(gateway, provider):
    gateway.start()
    for model, status in [(MODEL, "error"), ("us.amazon.nova-pro-v1:0", "error"), ("us.meta.llama4-v1:0", None)]:
        provider.forget()
        provider.says([DENIED], [Text("Done.")])
        converse(gateway, model=model).step("go")
        assert provider.requests[-1].body["messages"][-1]["content"][0]["toolResult"].get("status") == status


def test_a_started_reply_and_its_hidden_round_are_one_message(gateway, provider):
    agent = converse(gateway.start())
    agent.history = [apis.CONVERSE.prompt("go"), {"role": "assistant", "content": [{"text": "I will"}]}]
    provider.says([Text("try."), DENIED], [Text("Done.")], [Text("Still.")])
    agent.step()
    assert agent.step("more").text == "Still."


def test_hooks_see_guarded_prompts_and_results_in_json(gateway, provider):
    agent = converse(gateway.start(policy=hook("cat >> seen", "UserPromptSubmit") + hook("cat >> seen", "PostToolUse")))
    agent.history = [{"role": "user", "content": [{"guardContent": {"text": {"text": "go"}}}]}]
    provider.says([bash("ls")], [Text("Done.")])
    agent.step()
    agent.history[-1]["content"][0]["toolResult"]["content"].append({"json": {"files": ["unique"]}})
    agent.step()
    prompt, result = gateway.seen()
    assert (
        prompt["prompt"] == "go" and "unique" in str(result["tool_response"]) and "ran" in str(result["tool_response"])
    )
    assert provider.requests[-1].entries[0] == Prompt("go")


def test_a_tool_is_the_same_on_converse_and_elsewhere(gateway):
    gateway.start()
    for api in [apis.ANTHROPIC, apis.CONVERSE]:
        declare(gateway, tool("mcp__wiki__search"), api=api)
    assert len(json.loads(gateway.output("tools", "list", "--json"))) == 1 and gateway.events("tool_change") == []
