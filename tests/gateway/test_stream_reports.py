"""Faults that other gateways and clients are reported to have had. The inputs are model-written."""

import json
import zlib

import pytest
import zstandard

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.exchange import send
from harness.script import PATIENCE, Call, Head, Pause, Raw, StreamError, Text, Think, bash, event, events_in

pytestmark = pytest.mark.slow

LS, DENIED = '{"command": "ls"}', '{"command": "touch denied-1"}'


def fragment(index=None, id=None, name=None, arguments=None, **more):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    return {
        key: value
        for key, value in {"index": index, "id": id, "function": function, **more}.items()
        if value is not None
    }


def chat(*fragments, finish="tool_calls"):
    deltas = [{"role": "assistant"}, *({"tool_calls": [fragment]} for fragment in fragments)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas] + [
        {"index": 0, "delta": {}, "finish_reason": finish}
    ]
    return b"".join(event({"id": "c", "choices": [choice]}) for choice in choices) + b"data: [DONE]\n\n"


@pytest.fixture
def chatter(gateway):
    return Agent(gateway.start(), apis.CHAT)


X, Y = {"p": "x"}, {"p": "y"}
ASSEMBLED = {
    "no index": (
        [fragment(None, "a", "one", "{}"), fragment(None, "b", "two", '{"p":"x"}')],
        [Call("one", {}, "a"), Call("two", X, "b")],
    ),
    "index 0 for every call": (
        [fragment(0, "a", "cat", '{"p":"x"}'), fragment(0, "b", "cat", '{"p":'), fragment(0, arguments='"y"}')],
        [Call("cat", X, "a"), Call("cat", Y, "b")],
    ),
    "interleaved": (
        [
            fragment(0, "a", "one"),
            fragment(1, "b", "two"),
            fragment(0, arguments='{"p":"x"}'),
            fragment(1, arguments='{"p":"y"}'),
        ],
        [Call("one", X, "a"), Call("two", Y, "b")],
    ),
    "name repeated": ([fragment(0, "a", "one", '{"p":'), fragment(0, None, "one", '"x"}')], [Call("one", X, "a")]),
    "name split": ([fragment(0, "a", "make_"), fragment(0, None, "file", "{}")], [Call("make_file", {}, "a")]),
    "a new id on every fragment": (
        [fragment(0, "a", "one", '{"p":'), fragment(0, "b", "", '"x"}')],
        [Call("one", X, "a")],
    ),
    "empty arguments": ([fragment(0, "a", "pwd", "")], [Call("pwd", {}, "a")]),
    "absent arguments": ([fragment(0, "a", "pwd")], [Call("pwd", {}, "a")]),
    "null arguments": (
        [{"index": 0, "id": "a", "function": {"name": "pwd", "arguments": None}}],
        [Call("pwd", {}, "a")],
    ),
    "a surrogate pair split": (
        [fragment(0, "a", "one", '{"p":"\ud83d'), fragment(0, arguments='\ude00"}')],
        [Call("one", {"p": "😀"}, "a")],
    ),
}


@pytest.mark.parametrize(("fragments", "calls"), ASSEMBLED.values(), ids=ASSEMBLED)
def test_chat_fragments_are_assembled_and_each_call_is_written_whole(gateway, provider, chatter, fragments, calls):
    provider.says(Raw(chat(*fragments)))
    assert chatter.step("go").calls == calls
    assert [(verdict["tool"], verdict["input"]) for verdict in gateway.events("verdict")] == [
        (call.name, call.input) for call in calls
    ]


def test_a_calls_vendor_fields_stay_on_it(provider, chatter):
    extra = {"google": {"thought_signature": "S"}}
    provider.says(Raw(chat(fragment(None, "a", "one", "{}", extra_content=extra), fragment(None, "b", "two", "{}"))))
    assert [call.get("extra_content") for call in chatter.step("go").messages[0]["tool_calls"]] == [extra, None]


def test_one_id_for_two_calls_makes_two_verdicts(provider, chatter):
    provider.says(Raw(chat(fragment(0, "a", "Bash", DENIED), fragment(1, "a", "Bash", LS))), [Text("Done.")])
    assert chatter.step("go").commands == ["ls"]
    chatter.step()
    assert ["forbidden" in result for result in provider.requests[1].results] == [True, False]


def test_an_id_that_is_used_again_is_judged_afresh(provider, chatter):
    provider.says([Call("Bash", DENIED, "bash:0")], [Text("Oh.")], [Call("Bash", LS, "bash:0")], [Text("Done.")])
    chatter.turn("go")
    chatter.turn("again")
    assert chatter.ran == ["ls"] and ["forbidden" in result for result in provider.requests[-1].results] == [
        True,
        False,
    ]


def test_empty_arguments_at_the_length_limit_are_a_cut_call(gateway, provider, chatter):
    provider.says(Raw(chat(fragment(0, "a", "pwd", ""), finish="length")), [Text("Oh.")])
    assert chatter.step("go").calls == [] and "ended before the call" in provider.requests[1].results[0]


@pytest.mark.parametrize("finish", ["stop", None])
def test_calls_are_not_told_by_the_finish_reason(provider, chatter, finish):
    provider.says(Raw(chat(fragment(0, "a", "Bash", DENIED), finish=finish)), [Text("Oh.")])
    assert "Denied Bash" in chatter.step("go").text


def test_a_character_may_be_split_across_reads(provider, chatter):
    body = chat(fragment(0, "a", "cat", '{"p":"X"}')).replace(b"X", "é".encode())
    provider.says(Raw([bytes([byte]) for byte in body]))
    assert chatter.step("go").calls[0].input == {"p": "é"}


def test_events_that_run_together_fail_the_stream(provider, chatter):
    provider.says(Raw(chat(fragment(0, "a", "Bash", DENIED)).replace(b"\n\n", b"", 2)))
    exchange = chatter.begin("go").done()
    assert b"cannot be read" in exchange.body and b"denied-1" not in exchange.body


@pytest.mark.parametrize("dropped", ["from the terminal event", "from the item events"])
def test_a_responses_call_counts_wherever_it_shows(gateway, provider, dropped):
    first, *middle, last = events_in(b"".join(apis.RESPONSES.stream(Head(), [Call("Bash", DENIED, "a")])))
    emptied = last | {"response": last["response"] | {"output": []}}
    events = [first, *middle, emptied] if "terminal" in dropped else [first, last]
    provider.says(Raw([event(data, True) for data in events]), [bash("ls")])
    reply = Agent(gateway.start(), apis.RESPONSES).step("go")
    assert reply.commands == ["ls"] and b"denied-1" not in reply.body
    assert provider.requests[1].entries[1] == Call("Bash", json.loads(DENIED), "a")


def test_comments_and_a_cut_crlf_pass_as_they_are(provider, chatter):
    reads = [
        b': wait\r\n\r\ndata: : keepalive\r\n\r\ndata:{"choices":\r',
        b"\ndata: []}\r\n",
        b"\r\n",
        chat(finish="stop"),
    ]
    provider.says(Raw(reads))
    assert chatter.begin("go").done().body == b"".join(reads)


def test_a_gzip_stream_is_read_as_it_comes(gateway, provider, api):
    packer, pause = zlib.compressobj(wbits=31), Pause()
    parts = api.stream(Head(), [Text("Before."), pause, Call("Bash", json.loads(LS), "a")])
    parts = [part if part is pause else packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) for part in parts]
    provider.says(Raw([*parts, packer.flush()], headers={"content-encoding": "gzip"}))
    agent = Agent(gateway.start(), api)
    exchange = agent.begin("go")
    exchange.seen.wait_for("ore\\.")
    pause.resume.set()
    assert agent.finish(exchange).commands == ["ls"] and "content-encoding" not in exchange.headers


def test_an_unknown_encoding_is_an_error_in_either_direction(gateway, provider, chatter):
    provider.says(Raw(chat(fragment(0, "a", "Bash", LS)), headers={"content-encoding": "lzma"}))
    assert chatter.begin("go").done().status == 502
    chatter.headers["content-encoding"] = "lzma"
    assert chatter.begin().done().status == 415 and len(provider.requests) == 1


def test_a_zstd_request_is_decoded(gateway, provider):
    provider.says([Text("Hello.")])
    body = b'{"model":"m","input":"hi"}'
    assert (
        send(
            gateway.start().port, "/openai/v1/responses", zstandard.compress(body), {"content-encoding": "zstd"}
        ).status
        == 200
    )
    assert provider.requests[0].raw == body and "content-encoding" not in provider.requests[0].headers


@pytest.mark.parametrize(
    ("api", "agent", "sign_of_life"),
    [
        (apis.GEMINI, "GeminiCLI/1", r'"parts":\[\]'),
        (apis.RESPONSES, "codex_exec/1", "event: response.in_progress"),
        (apis.ANTHROPIC, "claude-cli/1", '"text_delta","text":""'),
        (apis.ANTHROPIC, "other", "event: ping"),
        (apis.CHAT, "deepseek-harness/1", '"reasoning_content":" "'),
        (apis.CHAT, "Charm-Crush/1", r'"delta":\{\}'),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_hold_has_the_keep_alive_that_its_agent_counts_and_never_a_comment(
    gateway, provider, api, agent, sign_of_life
):
    client = Agent(gateway.start(), api)
    client.headers["user-agent"] = agent
    provider.says([Think("Hm."), bash("touch asked-1")], [Text("Done.")])
    exchange = client.begin("go")
    exchange.seen.wait_for(sign_of_life)
    gateway.answer("allow")
    assert client.finish(exchange).commands == ["touch asked-1"] and b"\n:" not in exchange.body
    assert client.step().text == "Done."


def test_a_large_call_that_is_still_coming_is_no_silence(gateway, provider, one_agent):
    gateway.start()
    pause = Pause()
    provider.says([bash("ls"), pause])
    exchange = one_agent.begin("go")
    exchange.seen.wait_for("event: ping")
    pause.resume.set()
    assert one_agent.finish(exchange).commands == ["ls"]


def test_a_hang_up_cancels_the_question_and_a_late_yes_releases_nothing(gateway, provider, agent):
    gateway.start()
    provider.expects_answers = False
    provider.says([bash("touch asked-1")], [Text("Again.")])
    exchange = agent.begin("go")
    id = gateway.next_question()
    exchange.hang_up()
    gateway.log.wait_for(f"question {id} is cancelled")
    assert gateway.questions() == [] and "no question" in gateway.run("approvals", "allow", id, "--remember").stderr
    assert agent.step().text == "Again." and gateway.output("grants", "list", "--json") == "[]\n"
    assert [(verdict["effect"], verdict["by"]) for verdict in gateway.events("verdict")] == [("deny", "hang_up")]


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_hang_up_cancels_the_upstream_request(gateway, provider, agent, is_hidden):
    gateway.start()
    pause = Pause()
    provider.says(*[[bash("touch denied-1")]] * is_hidden, [Text("Slow."), pause])
    exchange = agent.begin("go")
    assert pause.reached.wait(PATIENCE)
    exchange.hang_up()
    assert pause.hung_up.wait(PATIENCE)


def test_thinking_on_both_sides_of_a_denial_goes_back_in_its_place(gateway, provider, one_agent):
    gateway.start()
    provider.says(
        [Think("A"), Text("Text."), bash("touch denied-1")], [Think("B"), bash("ls")], [Text("Done.")], [Text("Yes.")]
    )
    assert [block["type"] for block in one_agent.step("go").messages[0]["content"]] == [
        "thinking",
        "text",
        "text",
        "thinking",
        "tool_use",
    ]
    one_agent.step()
    one_agent.step("more")
    shapes = [
        [block["type"] for block in message["content"]] for message in provider.requests[-1].body["messages"][1:5]
    ]
    assert shapes == [["thinking", "text", "tool_use"], ["tool_result"], ["thinking", "tool_use"], ["tool_result"]]


def test_reasoning_content_stays_beside_its_calls_when_the_agent_drops_it(provider, chatter):
    provider.says([Think("r1"), bash("touch denied-1")], [Think("r2"), bash("ls")], [Text("Done.")])
    del chatter.step("go").messages[0]["reasoning_content"]
    chatter.step()
    assert [
        message["reasoning_content"] for message in provider.requests[-1].body["messages"] if "tool_calls" in message
    ] == ["r1", "r2"]


def test_a_thread_goes_on_from_the_last_round(gateway, provider):
    agent = ChainedAgent(gateway.start(), apis.ANTHROPIC)
    provider.says([bash("touch denied-1")], [bash("ls")], [Text("Done.")])
    known = agent.step("go").id
    agent.step()
    assert (
        provider.requests[-1].body["thread"]["previous_message_id"] != known
        and len(provider.requests[-1].body["messages"]) == 1
    )


def test_only_the_restored_part_of_a_request_changes(gateway, provider, one_agent):
    gateway.start()
    provider.says([bash("touch denied-1")], [Text("Oh.")], [Text("Yes.")])
    one_agent.step("go")
    before = '{ "tools":[{"name":"t","input_schema":{"z":1.0,"a":"\\u00e9"}}],  "messages":[{"role": "user",  "content":"go"}'
    after = '{"content":"more",  "role":"user"}], "a":1e3 }'
    send(gateway.port, "/anthropic/v1/messages", f"{before},{json.dumps(one_agent.history[1])},{after}".encode())
    sent = provider.requests[-1].raw.decode()
    assert sent.startswith(before) and sent.endswith(after) and "denied-1" in sent


def test_cache_marks_are_moved_and_never_added(gateway, provider, one_agent):
    gateway.start()
    provider.says(
        [bash("touch denied-1")], [bash("touch denied-2"), bash("ls")], [bash("touch halted-1")], [Text("Yes.")]
    )
    one_agent.turn("go")
    one_agent.turn("more")
    assert [request.raw.count(b"cache_control") for request in provider.requests] == [3, 3, 4, 4]


def test_geminis_parallel_calls_stay_in_one_content_with_the_first_ones_signature(gateway, provider):
    provider.says([bash("touch denied-1"), bash("ls")], [Text("Done.")])
    Agent(gateway.start(), apis.GEMINI).turn("go")
    _, calls, results = provider.requests[1].body["contents"]
    assert ["thoughtSignature" in part for part in calls["parts"]] == [True, False] and len(results["parts"]) == 2


def test_unknown_blocks_before_a_call_pass_unchanged(gateway, provider, one_agent):
    gateway.start()
    events = list(apis.ANTHROPIC.stream(Head(), [Text("One."), Text("Two."), Call("Bash", DENIED, "a")]))
    block = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [], "new": 1}
    events[5:8] = [event({"type": "content_block_start", "index": 1, "content_block": block}, True)]
    provider.says(Raw(events), [Text("Oh.")])
    assert one_agent.step("go").body.startswith(b"".join(events[:7]))
    assert provider.requests[1].body["messages"][1]["content"][1] == block


def test_an_error_within_a_stream_is_passed_on_without_the_calls_before_it(gateway, provider, one_agent):
    gateway.start()
    events = list(apis.ANTHROPIC.stream(Head(), [Call("Bash", LS, "a")]))
    provider.says(
        Raw(
            [
                *events[:-2],
                event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, True),
            ]
        )
    )
    exchange = one_agent.begin("go")
    with pytest.raises(StreamError, match="Overloaded"):
        one_agent.read(exchange)
    assert b"tool_use" not in exchange.body
