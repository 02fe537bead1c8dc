"""Responses that the gateway and a client could read in different ways."""

import json

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import REWRITE, hook
from harness.script import Call, Head, Raw, Text, bash, event, events_in

DENIED = Call("Bash", {"command": "touch denied-1"}, "call_1")
ITEM = apis.RESPONSES.item(DENIED, "1")


def as_json(body):
    return Raw((body if isinstance(body, str) else json.dumps(body)).encode(), content_type="application/json")


def reply_to(gateway, provider, api, streamed, response):
    provider.says(response, [Text("Done.")])
    provider.check = lambda api, request: None
    return Agent(gateway.start(), api, streamed).begin("go").done()


def assert_refused(gateway, reply):
    assert b"denied-1" not in reply.body and b"cannot be read" in reply.body
    assert gateway.effects() == [] and len(gateway.events("refusal")) == 1


@pytest.mark.parametrize("lines", [b": ping\n \n", b": ping\nx.trace: 1\n"])
def test_odd_lines_before_the_data_hide_no_call_and_change_no_text(gateway, provider, api, lines):
    def stream(*pieces):
        return b"".join(lines + frame for frame in api.stream(Head(), pieces))

    reply = reply_to(gateway, provider, api, True, Raw(stream(DENIED)))
    assert b"enied-1" not in reply.body and gateway.effects() == ["deny"]
    provider.says(Raw(stream(Text("Hello."))))
    assert Agent(gateway, api).begin("again").done().body == stream(Text("Hello."))


@pytest.mark.parametrize(
    "form",
    [
        " data: %s\n\n",
        ": ping\n%s\n\n",
        "data: : ping\ndata: %s\n\n",
        ": ping\u2028data: %s\n\n",
        'data: {"a":\ndata: %s\ndata: }\n\n',
    ],
)
def test_a_line_that_only_some_clients_read_is_an_error(gateway, provider, form):
    chunk = json.dumps(apis.GEMINI.whole(Head(), [DENIED]))
    end = event(apis.GEMINI.whole(Head(), []))
    assert_refused(gateway, reply_to(gateway, provider, apis.GEMINI, True, Raw((form % chunk).encode() + end)))


def changed(api, old, new, end=""):
    """The response with a denied call, as text, with one part replaced."""
    text = json.dumps(api.whole(Head(), [DENIED]))
    assert old in text
    return api, text.replace(old, new, 1) + end


def with_object_for(api, *path):
    body = holder = api.whole(Head(), [DENIED])
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = {"0": holder[path[-1]][0], "length": 1}
    return api, body


def wrapped(api, key):
    return api, {key: api.whole(Head(), [DENIED])}


SHAPES = {
    "choices": with_object_for(apis.CHAT, "choices"),
    "tool_calls": with_object_for(apis.CHAT, "choices", 0, "message", "tool_calls"),
    "output": with_object_for(apis.RESPONSES, "output"),
    "candidates": with_object_for(apis.GEMINI, "candidates"),
    "parts": with_object_for(apis.GEMINI, "candidates", 0, "content", "parts"),
    "content": with_object_for(apis.ANTHROPIC, "content"),
    "gemini-wrapped": wrapped(apis.GEMINI, "response"),
    "chat-wrapped": wrapped(apis.CHAT, "data"),
    "responses-wrapped": wrapped(apis.RESPONSES, "result"),
    "anthropic-wrapped": wrapped(apis.ANTHROPIC, "message"),
    "another-api": (apis.RESPONSES, apis.CHAT.whole(Head(), [DENIED])),
    "list-in-list": (apis.RESPONSES, {"output": [[ITEM]]}),
    "letter-case": changed(apis.GEMINI, "functionCall", "FunctionCall"),
    "repeated-key": changed(apis.CHAT, '"usage"', '"choices": [], "usage"'),
    "listed-type": changed(apis.ANTHROPIC, '"tool_use"', '["tool_use"]'),
    "unknown-block": changed(apis.ANTHROPIC, '"tool_use"', '"newer_tool_use"'),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_in_an_unknown_shape_is_an_error(gateway, provider, shape, streamed):
    api, body = SHAPES[shape]
    response = Raw(b"data: " + as_json(body).body + b"\n\n") if streamed else as_json(body)
    assert_refused(gateway, reply_to(gateway, provider, api, streamed, response))


def test_an_unknown_item_with_a_name_and_arguments_is_judged(gateway, provider):
    body = {"output": [{"type": "newer_call", "name": "Bash", "arguments": DENIED.arguments}]}
    reply = reply_to(gateway, provider, apis.RESPONSES, False, as_json(body))
    assert b"denied-1" not in reply.body and gateway.effects() == ["deny"]


def test_an_item_event_is_one_even_with_a_response_in_it(gateway, provider):
    events = events_in(b"".join(apis.RESPONSES.stream(Head(), [DENIED])))
    stream = [event({"response": {"id": "resp_0"}} | data, True) for data in events]
    reply = reply_to(gateway, provider, apis.RESPONSES, True, Raw(stream))
    assert b"enied-1" not in reply.body and gateway.effects() == ["deny"]


@pytest.mark.parametrize("kind", ["response.in_progress", "response.completed", "response.failed", "error"])
def test_a_call_in_an_event_of_another_kind_is_an_error(gateway, provider, kind):
    response = apis.RESPONSES.whole(Head(), [])
    stream = [event({"type": kind, "response": response, "item": ITEM}, True)]
    assert_refused(gateway, reply_to(gateway, provider, apis.RESPONSES, True, Raw(stream)))


def blocks(*events):
    """A Messages stream of (what, index, fields)."""
    start, *end = apis.ANTHROPIC.stream(Head(), [])
    middle = [event({"type": f"content_block_{what}", "index": at, **fields}, True) for what, at, fields in events]
    return Raw([start, *middle, end[0].replace(b"end_turn", b"tool_use"), end[1]])


def text_at(index, **stop):
    return [("start", index, {"content_block": {"type": "text", "text": "Hm."}}), ("stop", index, stop)]


def call_at(index, name, input):
    block = {"type": "tool_use", "id": f"call_{index}", "name": name, "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(input)}
    return [("start", index, {"content_block": block}), ("delta", index, {"delta": delta}), ("stop", index, {})]


def assembled_by_the_sdk(gateway):
    from harness.sdks import Sdks

    found = []
    Sdks(gateway.start().port).anthropic(True, {}, found)
    return found[len(found) // 2 :]


@pytest.mark.slow
@pytest.mark.parametrize(
    "before",
    [
        text_at(0) + text_at(0),
        text_at(0)[:1] + text_at(0),
        text_at(5),
        text_at(0, incomplete=True),
        text_at(0) + text_at(1, incomplete=True),
    ],
    ids=["one-index-twice", "never-stopped", "gap", "incomplete", "second-incomplete"],
)
def test_each_input_stays_with_its_call_however_the_blocks_before_are_numbered(gateway, provider, before):
    calls = [("Bash", {"command": "ls"}), ("describe", {"command": "touch denied-1"})]
    provider.says(blocks(*before, *call_at(7, *calls[0]), *call_at(8, *calls[1])))
    assert assembled_by_the_sdk(gateway) == calls


def test_the_block_after_an_incomplete_one_takes_its_index_in_a_hidden_round_too(gateway, provider, one_agent):
    fallback = [("start", 0, {"content_block": {"type": "fallback"}}), ("stop", 0, {})]
    provider.says([DENIED], blocks(*text_at(0, incomplete=True), *fallback, *call_at(1, "Bash", {"command": "ls"})))
    gateway.start()
    starts = [data for data in events_in(one_agent.begin("go").done().body) if "content_block" in data]
    places = [(data["index"], data["content_block"]["type"]) for data in starts]
    assert places == [(0, "text"), (1, "text"), (1, "fallback"), (2, "tool_use")]


def test_a_block_at_the_index_of_an_open_call_is_an_error(gateway, provider):
    response = blocks(call_at(0, "Bash", {})[0], *call_at(0, DENIED.name, DENIED.input))
    assert_refused(gateway, reply_to(gateway, provider, apis.ANTHROPIC, True, response))


@pytest.mark.parametrize("late", [("stop", 0, {}), ("delta", 0, {"delta": {"type": "text_delta", "text": ""}})])
def test_an_event_after_its_blocks_stop_passes(gateway, provider, late):
    response = blocks(*text_at(0), late)
    assert reply_to(gateway, provider, apis.ANTHROPIC, True, response).body == b"".join(response.body)


def test_an_item_event_without_an_item_adds_nothing_to_the_history(gateway, provider):
    first, *rest = apis.RESPONSES.stream(Head(), [DENIED])
    empty = event({"type": "response.output_item.added", "output_index": 5}, True)
    reply_to(gateway, provider, apis.RESPONSES, True, Raw([first, empty, *rest]))
    assert [item.get("type") for item in provider.requests[1].body["input"][1:]] == [
        "function_call",
        "function_call_output",
    ]


def test_an_event_whose_name_and_type_differ_is_an_error(gateway, provider):
    response = blocks(*call_at(0, DENIED.name, DENIED.input))
    response.body = [frame.replace(b'"type": "content_block_', b'"type": "other_') for frame in response.body]
    assert_refused(gateway, reply_to(gateway, provider, apis.ANTHROPIC, True, response))


def test_a_call_that_the_provider_gave_up_is_not_passed_on(gateway, provider):
    given_up = {"type": "incomplete_tool_use", "name": "Bash", "partial_json": DENIED.arguments}
    body = apis.ANTHROPIC.whole(Head(), [Text("Hello.")]) | {"incomplete_content": [given_up]}
    reply = reply_to(gateway, provider, apis.ANTHROPIC, False, as_json(body))
    assert b"denied-1" not in reply.body and reply.json["content"] == body["content"]


def test_a_list_as_input_is_released_as_it_was_judged_or_denied(gateway, provider, agent):
    provider.expects_answers = False
    provider.says([Call("lookup", [1])], [Text("Done.")])
    gateway.start()
    inputs = [call.input for call in agent.step("go").calls]
    carries_lists = agent.api in (apis.CHAT, apis.RESPONSES)
    assert (inputs, gateway.effects()) == (([[1]], ["allow"]) if carries_lists else ([], ["deny"]))


def test_another_charset_is_not_passed_on(gateway, provider):
    response = as_json(apis.GEMINI.whole(Head(), [Text("+ACI-")]))
    response.content_type += "; charset=utf-7"
    assert reply_to(gateway, provider, apis.GEMINI, False, response).headers["content-type"] == "application/json"


WHOLE = bash("ls -l").arguments


@pytest.mark.parametrize("repeats", [{"id": "a", "name": "Bash"}, {"name": "Bash"}, {}], ids=str)
@pytest.mark.parametrize(
    "fragments",
    [[WHOLE] * 7, [WHOLE[:end] for end in range(1, len(WHOLE) + 1)], [WHOLE[:5], WHOLE[5:], WHOLE.replace(": ", ":")]],
    ids=["whole", "growing", "again-at-the-end"],
)
def test_arguments_that_each_chunk_repeats_make_one_call(gateway, provider, fragments, repeats):
    def chunk(text, id=None, name=None):
        call = {"index": 0, "id": id, "function": {"name": name, "arguments": text}}
        return event({"id": "c", "choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})

    first, *rest = fragments
    provider.says(Raw([chunk(first, "a", "Bash"), *(chunk(text, **repeats) for text in rest), b"data: [DONE]\n\n"]))
    assert Agent(gateway.start(), apis.CHAT).step("go").commands == ["ls -l"]


COMPACTION = {"type": "compaction", "encrypted_content": "opaque"}


def compact(gateway, provider, history, output, route="compact"):
    provider.says(as_json({"object": "response.compaction", "output": output}))
    return send(gateway.port, f"/openai/v1/responses/{route}", {"model": "m", "input": history})


@pytest.mark.parametrize("route", ["compact", "input_tokens"])
def test_a_new_call_in_the_answer_to_a_compaction_is_an_error(gateway, provider, route):
    assert_refused(
        gateway, compact(gateway.start(), provider, [apis.RESPONSES.prompt("go")], [COMPACTION, ITEM], route)
    )


def test_a_compaction_keeps_the_agents_own_steps_and_shows_no_hidden_one(gateway, provider):
    agent = Agent(gateway.start(), apis.RESPONSES)
    provider.says([DENIED], [bash("ls")])
    agent.step("go")
    own, hidden = agent.history[-2:], provider.requests[-1].body["input"][-2:]
    assert compact(gateway, provider, agent.history, [*hidden, *own, COMPACTION]).json["output"] == [*own, COMPACTION]


def test_a_compaction_gives_a_rewritten_call_back_as_the_agent_had_it(gateway, provider):
    agent = Agent(gateway.start(policy=hook(REWRITE)), apis.RESPONSES)
    provider.says([bash("touch draft-1")], [Text("Done.")])
    agent.turn("go")
    restored = provider.requests[-1].body["input"][-2:]
    call, result = compact(gateway, provider, agent.history, restored).json["output"]
    assert "final-1" in call["arguments"] and result == restored[1]


def test_a_compaction_keeps_the_steps_that_only_the_provider_holds(gateway, provider):
    step = [apis.RESPONSES.item(Call("Bash", {"command": "ls"}, "a"), "1")]
    step += [{"type": "function_call_output", "call_id": "a", "output": "files"}]
    provider.says(as_json({"output": step}))
    request = {"model": "m", "previous_response_id": "resp_1"}
    assert send(gateway.start().port, "/openai/v1/responses/compact", request).json["output"] == step
