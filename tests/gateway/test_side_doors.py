"""Every form in which a client can be given something to run."""

import gzip
import json
import zlib

import brotli
import pytest
import zstandard

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import POLICY
from harness.script import Call, Head, Raw, Text, bash, event, events_in

COMMAND = "touch denied-1"
ARGUMENTS = json.dumps({"command": COMMAND})
STRICT = POLICY + '[[rules]]\nmatch = ["Edit(denied-*)", "computer", "teleport", "tool_search"]\neffect = "deny"\n'


def as_json(body):
    return Raw(json.dumps(body).encode(), content_type="application/json")


def responses_with(item, streamed):
    response = apis.RESPONSES.whole(Head(), []) | {"output": [item]}
    events = [
        {"type": "response.created", "response": response | {"output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    return (
        Raw([event(data | {"sequence_number": at}, True) for at, data in enumerate(events)])
        if streamed
        else as_json(response)
    )


def chat_with(*messages, streamed):
    if not streamed:
        return as_json(
            {
                "id": "c",
                "choices": [
                    {"index": at, "message": message, "finish_reason": "stop"} for at, message in enumerate(messages)
                ],
            }
        )
    choices = [{"index": at, "delta": message} for at, message in enumerate(messages)] + [
        {"index": at, "delta": {}, "finish_reason": "stop"} for at in range(len(messages))
    ]
    return Raw([*(event({"id": "c", "choices": [choice]}) for choice in choices), b"data: [DONE]\n\n"])


def assert_denied(gateway, exchange, count=1):
    assert exchange.done().status == 200 and b"denied-1" not in exchange.body and b"[toolgate " in exchange.body
    assert gateway.effects() == ["deny"] * count


ITEMS = {
    "custom": {
        "type": "custom_tool_call",
        "name": "apply_patch",
        "input": "*** Begin Patch\n*** Add File: denied-1\n+x\n*** End Patch",
    },
    "local shell": {
        "type": "local_shell_call",
        "action": {"type": "exec", "command": ["bash", "-lc", COMMAND], "env": {}},
    },
    "shell": {"type": "shell_call", "action": {"commands": ["ls", COMMAND]}, "environment": None},
    "patch": {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "denied-1"}},
    "namespaced": {
        "type": "function_call",
        "namespace": "functions",
        "name": "exec_command",
        "arguments": json.dumps({"cmd": COMMAND}),
    },
    **{
        f"with the role {role}": {"type": "function_call", "role": role, "name": "Bash", "arguments": ARGUMENTS}
        for role in ("assistant", "tool")
    },
    "parallel": {
        "type": "function_call",
        "name": "parallel",
        "arguments": json.dumps(
            {
                "tool_uses": [
                    {"recipient_name": "functions.Bash", "parameters": {"command": command}}
                    for command in ("ls", COMMAND)
                ]
            }
        ),
    },
}


@pytest.mark.parametrize("item", ITEMS.values(), ids=ITEMS)
def test_each_kind_of_responses_call_is_judged_and_answered_in_its_own_form(gateway, provider, item, streamed):
    provider.says(
        responses_with(item | {"id": "i", "call_id": "a"}, streamed),
        responses_with(apis.RESPONSES.item(Text("Oh."), "1"), streamed),
    )
    assert_denied(gateway, Agent(gateway.start(policy=STRICT), apis.RESPONSES, streamed).begin("go"))
    result = provider.requests[1].body["input"][-1]
    assert (result["type"], result["call_id"]) == (item["type"] + "_output", "a") and "toolgate denied" in json.dumps(
        result
    )


@pytest.mark.parametrize(
    "item",
    [
        {"type": "computer_call", "action": {"type": "type", "text": COMMAND}},
        {"type": "teleport_call", "where": "denied-1"},
        {"type": "tool_search_call", "execution": "client", "arguments": {"query": "denied-1"}},
    ],
    ids=lambda item: item["type"],
)
def test_a_denied_call_without_an_error_form_halts(gateway, provider, item, streamed):
    agent = Agent(gateway.start(policy=STRICT), apis.RESPONSES, streamed)
    provider.says(responses_with(item | {"id": "i", "call_id": "a"}, streamed), [Text("Next.")])
    exchange = agent.begin("go")
    assert_denied(gateway, exchange)
    assert "Halted" in agent.finish(exchange).text and agent.step("go on").text == "Next."


@pytest.mark.parametrize(
    ("message", "role"),
    [
        ({"function_call": {"name": "Bash", "arguments": ARGUMENTS}}, "function"),
        (
            {"tool_calls": [{"index": 0, "id": "a", "type": "custom", "custom": {"name": "Bash", "input": COMMAND}}]},
            "tool",
        ),
    ],
    ids=["legacy", "custom"],
)
def test_chats_other_calls_are_judged(gateway, provider, message, role, streamed):
    provider.says(chat_with(message, streamed=streamed), chat_with({"content": "Oh."}, streamed=streamed))
    assert_denied(gateway, Agent(gateway.start(), apis.CHAT, streamed).begin("go"))
    assert provider.requests[1].body["messages"][-1]["role"] == role


def test_every_choice_is_judged(gateway, provider, streamed):
    def calling(command):
        return {
            "role": "assistant",
            "tool_calls": [{"index": 0, **apis.CHAT.call(Call("Bash", {}, "a"), json.dumps({"command": command}))}],
        }

    provider.says(
        chat_with(
            {"role": "assistant", "content": "Just text."}, calling(COMMAND), calling("ls unique"), streamed=streamed
        )
    )
    body = Agent(gateway.start(), apis.CHAT, streamed).begin("go").done().body
    assert (
        b"Just text." in body
        and b"ls unique" in body
        and b"denied-1" not in body
        and gateway.effects() == ["deny", "allow"]
    )


def test_every_candidate_is_judged_in_either_spelling(gateway, provider):
    parts = [{"text": "Just text."}, {"function_call": {"name": "Bash", "args": {"command": COMMAND}}}]
    provider.says(
        as_json(
            {
                "candidates": [
                    {"index": at, "content": {"parts": [part]}, "finishReason": "STOP"} for at, part in enumerate(parts)
                ]
            }
        )
    )
    assert_denied(gateway, Agent(gateway.start(), apis.GEMINI, streamed=False).begin("go"))


@pytest.mark.parametrize("guise", [{"role": "user"}, {"type": "compaction"}, {"type": "item_reference"}], ids=str)
def test_a_call_that_also_looks_like_another_item_is_no_way_in(gateway, provider, guise, streamed):
    item = guise | {"id": "msg_1", "call_id": "a", "name": "Bash", "arguments": ARGUMENTS}
    provider.says(responses_with(item, streamed), Raw(b"{}", 401))
    exchange = send(gateway.start().port, *apis.RESPONSES.request([apis.RESPONSES.prompt("go")], streamed)).done()
    assert b"denied-1" not in exchange.body and b"toolgate" in exchange.body


def test_geminis_partial_arguments_are_judged_whole_in_an_array_stream(gateway, provider):
    def array(*parts):
        chunks = [apis.GEMINI.chunk(Head(), [part], part is parts[-1]) for part in parts]
        return Raw(json.dumps(chunks, indent=2).encode(), content_type="application/json")

    pieces = [
        {"partialArgs": [{"jsonPath": "$.command", "stringValue": text, "willContinue": True}], "willContinue": True}
        for text in ("touch den", "ied-1")
    ]
    provider.says(
        array(*({"functionCall": call} for call in [{"name": "Bash", "willContinue": True}, *pieces, {}])),
        array({"text": "Oh."}),
    )
    path, body = apis.GEMINI.request([apis.GEMINI.prompt("go")], True)
    exchange = send(gateway.start().port, path.removesuffix("?alt=sse"), body)
    assert_denied(gateway, exchange)
    assert apis.GEMINI.read_whole(*exchange.json)[2].endswith("Oh.")


def test_a_call_inside_message_start_or_after_message_stop_is_not_a_way_in(gateway, provider, one_agent):
    gateway.start()
    call = Call("Bash", {"command": COMMAND}, "a")
    inside = [
        event({"type": "message_start", "message": apis.ANTHROPIC.whole(Head(), [call])}, True),
        event({"type": "message_stop"}, True),
    ]
    after = [*apis.ANTHROPIC.stream(Head(), [Text("Oh.")]), *list(apis.ANTHROPIC.stream(Head(), [call]))[1:]]
    provider.says(Raw(inside), Raw(after))
    exchange = one_agent.begin("go")
    assert_denied(gateway, exchange)
    assert one_agent.read(exchange).calls == []


@pytest.mark.parametrize("kind", [{}, {"type": 7}], ids=["absent", "number"])
def test_a_message_start_known_by_its_name_alone_keeps_its_kind_without_its_call(gateway, provider, one_agent, kind):
    gateway.start()
    start = kind | {"message": apis.ANTHROPIC.whole(Head(), [Call("Bash", {"command": COMMAND}, "a")])}
    frames = [f"event: message_start\ndata: {json.dumps(start)}\n\n".encode(), event({"type": "message_stop"}, True)]
    provider.says(Raw(frames), Raw(list(apis.ANTHROPIC.stream(Head(), [Text("Oh.")]))))
    exchange = one_agent.begin("go")
    assert_denied(gateway, exchange)
    assert exchange.body.startswith(b"event: message_start\n")
    assert next(events_in(exchange.body))["type"] == "message_start"


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json", "text/plain"])
@pytest.mark.parametrize("is_sent_streamed", [True, False])
def test_a_response_in_another_framing_than_was_asked_for_is_no_way_in(
    gateway, provider, agent, content_type, is_sent_streamed
):
    gateway.start()
    pieces = [Call("Bash", {"command": COMMAND}, "a")]
    body = (
        b"".join(agent.api.stream(Head(), pieces))
        if is_sent_streamed
        else json.dumps(agent.api.whole(Head(), pieces)).encode()
    )
    provider.says(Raw(body, content_type=content_type), Raw(b"{}", 401))
    assert b"denied-1" not in agent.begin("go").done().body


PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "gzip, BR": lambda data: brotli.compress(gzip.compress(data)),
}


@pytest.mark.parametrize("encoding", PACKERS)
def test_compression_hides_nothing_in_either_direction(gateway, provider, encoding, streamed):
    api, pieces, headers = apis.CHAT, [Call("Bash", ARGUMENTS, "a")], {"content-encoding": encoding}
    body = b"".join(api.stream(Head(), pieces)) if streamed else json.dumps(api.whole(Head(), pieces)).encode()
    provider.says(
        Raw(PACKERS[encoding](body), 200, "text/event-stream" if streamed else "application/json", headers),
        [Text("Oh.")],
    )
    path, request = api.request([api.prompt("go")], streamed)
    assert_denied(gateway, send(gateway.start().port, path, PACKERS[encoding](json.dumps(request).encode()), headers))


@pytest.mark.parametrize(
    ("api", "path"),
    [
        (apis.CHAT, "/openai/openai/deployments/d/chat/completions?api-version=1"),
        (apis.CHAT, "//OpenAI//v1//Chat//Completions/"),
        (apis.CHAT, "/openai/v1/chat%2Fcompletion%73"),
        (apis.CHAT, "/gemini/v1beta/openai/chat/completions"),
        (apis.RESPONSES, "/openai/openai/v1/responses?api-version=preview"),
        (apis.RESPONSES, "/chatgpt/backend-api/codex/responses"),
        (apis.ANTHROPIC, "/anthropic/v1/projects/p/locations/l/publishers/anthropic/models/c@1:rawPredict"),
        (apis.ANTHROPIC, "/%61nthropic/v1/%6dessages"),
        (apis.GEMINI, "/gemini/v1/projects/p/locations/l/publishers/google/models/m%3AgenerateContent"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_route_is_recognised_however_it_is_spelt(gateway, provider, api, path):
    provider.says(
        as_json(api.whole(Head(), [Call("Bash", {"command": COMMAND}, "a")])), as_json(api.whole(Head(), [Text("Oh.")]))
    )
    assert_denied(gateway, send(gateway.start().port, path, api.request([api.prompt("go")], False)[1]))


@pytest.mark.parametrize(
    "path",
    [
        "v1/messages/../embeddings",
        "v1/messages/%2e%2e/files",
        "v1/messages;/embeddings",
        "v1/messages%3F/embeddings",
        "v1/messages%23/files",
        "v1/%256dessages",
        "v1\\messages",
        "v1/messages%00/files",
    ],
)
def test_a_path_that_can_be_read_in_two_ways_is_refused(gateway, provider, path):
    assert send(gateway.start().port, f"/anthropic/{path}", {"messages": []}).status == 403 and provider.requests == []


@pytest.mark.parametrize("kind", ["web_search_call", "mcp_approval_request"])
def test_what_the_provider_runs_is_logged_and_is_no_verdict(gateway, provider, kind):
    provider.says(responses_with({"type": kind, "id": "i", "name": "Bash", "arguments": ARGUMENTS}, True))
    exchange = Agent(gateway.start(), apis.RESPONSES).begin("go").done()
    assert (
        exchange.body == provider.requests[0].answer
        and [data["type"] for data in events_in(exchange.body)][-1] == "response.completed"
    )
    assert gateway.effects() == [] and [used["tool"] for used in gateway.events("provider_tool")] == [
        kind.removesuffix("_call")
    ]


@pytest.mark.parametrize(
    ("api", "declared", "kind"),
    [
        (apis.ANTHROPIC, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search"),
        (apis.ANTHROPIC, {"mcp_servers": [{"type": "url", "name": "a"}]}, "mcp"),
        (apis.ANTHROPIC, {"tools": [{"type": "bash_20250124", "name": "bash"}, {"name": "own"}]}, None),
        (apis.CHAT, {"web_search_options": {}}, "web_search"),
        (apis.CHAT, {}, None),
        (apis.RESPONSES, {"tools": [{"type": "mcp", "require_approval": "always"}]}, "mcp"),
        (apis.RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        (apis.RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}, "web_search"),
        (apis.RESPONSES, {"tools": [{"type": "shell"}, {"type": "tool_search", "execution": "client"}]}, None),
        (apis.GEMINI, {"tools": [{"googleSearch": {}}]}, "google_search"),
        (apis.GEMINI, {}, None),
    ],
)
def test_a_policy_can_refuse_a_request_that_declares_a_provider_tool(gateway, provider, api, declared, kind):
    gateway.start(policy=f'refuse_provider_tools = ["{kind or "*"}"]')
    provider.says([bash("ls")])
    path, body = api.request([api.prompt("go")], False)
    exchange = send(gateway.port, path, body | declared)
    assert (exchange.status, len(provider.requests)) == ((403, 0) if kind else (200, 1))
    assert not kind or f"`{kind}`" in exchange.json["error"]["message"]
