"""Input past each limit in docs/limits.md gets a clear refusal, and the gateway's memory stays under a cap."""

import functools
import json
import zlib

import brotli
import pytest
import zstandard

from faults import process
from faults.process import MIB
from faults.wires import chunk, flood
from faults.witness import marked
from harness import apis
from harness.gateway import POLICY
from harness.script import Call, Raw, bash

# Twice the cap on memory, so a gateway that unpacks all of it fails.
BOMB_MIB = 512
ENCODINGS = ["gzip", "deflate", "br", "zstd", "gzip, gzip"]


def packed(name, parts, zstd_window=23):
    """With the largest window that HTTP allows, since that costs a decoder the most memory."""
    if name == "br":
        packer = brotli.Compressor(quality=2, lgwin=24)
        return b"".join(map(packer.process, parts)) + packer.finish()
    if name == "zstd":
        parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=zstd_window)
        packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    else:
        packer = zlib.compressobj(1, wbits=31 if name == "gzip" else 15)
    return b"".join(map(packer.compress, parts)) + packer.flush()


@functools.cache
def bomb(encoding):
    """Spaces, which may begin a JSON document and a line of a stream alike."""
    inner, _, outer = encoding.rpartition(", ")
    return packed(outer, [bomb(inner)] if inner else [b" " * MIB] * BOMB_MIB)


def assert_withstood(witness):
    process.assert_peak_is_capped(witness.gateway)
    witness.assert_sound()


def assert_refused(witness, wire, status, cause):
    assert wire.read().status == status and cause in json.loads(wire.tail)["error"]["message"]
    assert witness.gateway.provider.requests == []
    assert_withstood(witness)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_request_that_is_a_decompression_bomb_gets_a_413(gateway, witness, encoding):
    gateway.start()
    assert_refused(witness, witness.wire().send(bomb(encoding), content_encoding=encoding), 413, "64 MiB")


@pytest.mark.parametrize("layers", [1, 2])
def test_a_bomb_that_asks_for_a_huge_window_in_each_layer_is_refused(gateway, witness, layers):
    # 128 MiB is the most that zstd accepts by default.
    body = packed("zstd", [b" " * MIB] * BOMB_MIB, zstd_window=27)
    if layers == 2:
        # The outer layer unpacks to frames that the inner decoder skips, so both fill their windows.
        skipped = (0x184D2A50).to_bytes(4, "little") + MIB.to_bytes(4, "little") + bytes(MIB)
        body = packed("zstd", [*[skipped] * 200, body], zstd_window=27)
    gateway.start()
    wire = witness.wire().send(body, content_encoding=", ".join(["zstd"] * layers)).read()
    assert wire.status in (400, 413, 415) and b"toolgate: " in wire.tail
    assert_withstood(witness)


def test_a_request_of_more_layers_than_are_unpacked_gets_a_415(gateway, witness):
    gateway.start()
    encoding = "gzip, gzip, gzip"
    assert_refused(witness, witness.wire().send(bomb(encoding), content_encoding=encoding), 415, "content encoding")


def test_a_request_that_announces_too_much_is_refused_before_its_body(gateway, witness):
    gateway.start()
    assert_refused(witness, witness.wire().send(b"", content_length=1 << 40), 413, "64 MiB")


@pytest.mark.parametrize("limit", [1, 64])
def test_a_request_without_a_length_is_refused_once_it_is_past_the_limit(gateway, witness, limit):
    gateway.start(settings=f"[limits]\nrequest_mib = {limit}")
    wire = witness.wire().send(chunk(b" " * MIB) * (limit + 1), content_length=None, transfer_encoding="chunked")
    assert_refused(witness, wire, 413, f"limit of {limit} MiB")


@pytest.mark.parametrize(
    ("start", "repeated", "end"),
    [(b"", b'{"role":"user","content":"a"},', b"{}"), (b'{"role":"user","content":[', b"{},", b"{}]}")],
    ids=["messages", "blocks"],
)
def test_a_request_of_millions_of_tiny_parts_gets_a_400(gateway, witness, start, repeated, end):
    gateway.start()
    body = b'{"messages":[' + start + repeated * (20 * MIB // len(repeated)) + end + b"]}"
    assert_refused(witness, witness.wire().send(body), 400, "past the limit")


def test_a_request_with_an_endless_head_is_cut_off(gateway, provider, witness):
    gateway.start()
    wire = witness.wire()
    with pytest.raises(ConnectionError):
        wire.send(x_long="x" * 64 * MIB)
    assert provider.requests == []
    assert_withstood(witness)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_response_that_is_a_decompression_bomb_ends_the_reply(gateway, provider, witness, streamed, encoding):
    gateway.start()
    kind = "text/event-stream" if streamed else "application/json"
    provider.says(Raw(bomb(encoding), content_type=kind, headers={"content-encoding": encoding}))
    wire = witness.wire(streamed=streamed).send().read()
    assert b"the provider's response is past the limit" in wire.tail and not wire.is_broken
    assert_withstood(witness)


def test_an_error_that_is_a_decompression_bomb_ends_a_hidden_round(gateway, provider, witness):
    gateway.start()
    error = Raw(bomb("gzip"), 400, "application/json", {"content-encoding": "gzip"})
    reply = witness.step([marked("denied-")], error)
    assert reply.calls == [] and "1 MiB" in reply.text
    assert_withstood(witness)


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        (lambda: [marked(), marked(content="x" * 16 * MIB)], b"16 MiB"),
        (lambda: [marked() for _ in range(1025)], b"1024 calls"),
    ],
    ids=["size", "calls"],
)
def test_a_response_that_holds_back_too_much_releases_no_call(gateway, provider, witness, streamed, pieces, cause):
    gateway.start()
    provider.says(pieces())
    assert cause in witness.wire(streamed=streamed).send().read().tail and not witness.received
    assert_withstood(witness)


def test_a_response_just_within_its_limit_stays_under_the_cap_too(gateway, provider, witness):
    gateway.start()
    provider.says(flood(60 * MIB, call := marked()))
    assert call.input["command"].encode() in witness.wire().send().read().tail
    assert_withstood(witness)


def in_shells(depth):
    """Heredocs, as quotes would double in number with each level."""
    return "".join(f"sh <<'E{n}'\n" for n in range(depth)) + "ls\n" + "".join(f"E{n}\n" for n in range(depth)[::-1])


def program(source):
    return Call("exec", source, is_free_text=True)


def patch(files):
    return "*** Begin Patch\n" + "".join(f"*** Add File: {n}\n+x\n" for n in range(files)) + "*** End Patch"


# Each is just past its limit, or as far past it as a response can hold.
CALLS = {
    "input nesting": (lambda: Call("other", '{"a":' * 129 + "1" + "}" * 129), "128"),
    "input nesting, far": (lambda: Call("other", '{"a":' + "[" * MIB + "]" * MIB + "}"), "128"),
    "script nesting": (lambda: bash("echo " + "$(echo " * 129 + ")" * 129), "128"),
    "script nesting, far": (lambda: bash("$(" * (MIB // 2 - 1)), "128"),
    **{
        f"{count} unclosed {opening} in an array": (lambda text=opening * count: bash(f"a=({text})"), "parser")
        for count in [10, 64]
        for opening in ["${a", "$(( ${", "$((1)", '${a"}"', "${a\\}"]
    },
    "unclosed expansions": (lambda: bash("echo " + '${a"}"' * 33), "parser"),
    "unclosed expansions, far": (lambda: bash("echo " + '${a"}"' * 200), "parser"),
    "compound commands": (lambda: bash("if a; then " * 129 + "b" + "; fi" * 129), "128"),
    "scripts in scripts": (lambda: bash(in_shells(17)), "16"),
    "script length": (lambda: bash("a;" * (MIB // 2 + 1)), "1 MiB"),
    "script length, far": (lambda: bash("a;" * 2 * MIB), "1 MiB"),
    "expansion of variables": (lambda: bash("a=xxxxxxxx; " + "a=$a$a; " * 40 + "echo $a"), "limit"),
    "program length": (lambda: program("'" + "a" * MIB + "'"), "1 MiB"),
    "program tokens": (lambda: program("a;" * 15_001), "30000"),
    "program brackets": (lambda: program("[" * 129 + "]" * 129), "128"),
    "files": (lambda: Call("apply_patch", patch(1025), is_free_text=True), "1024"),
    "files, far": (lambda: Call("apply_patch", patch(100_000), is_free_text=True), "1024"),
    "inner calls": (lambda: program("tools.exec_command({cmd: 'ls'});" * 1025), "1024"),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_past_a_limit_is_denied_with_the_limit_as_its_reason(gateway, provider, witness, name):
    make, limit = CALLS[name]
    agent, call = witness.agent(apis.RESPONSES), marked()
    if make().is_free_text:
        agent.headers["originator"] = "codex_exec"
    gateway.start()
    provider.expects_answers = False
    provider.says([make()], [call])
    assert agent.step("go").commands == [call.input["command"]]
    [reason] = provider.requests[1].results
    assert "limit" in reason and limit in reason.replace(",", "")
    assert_withstood(witness)


def test_a_condition_past_its_limit_does_not_load(gateway, witness):
    rule = f'[[rules]]\nid = "long"\nmatch = ["*"]\neffect = "deny"\nwhen = "{"true && " * 1024}true"\n'
    gateway.start().configure(POLICY + rule)
    gateway.log.wait_for("8 KiB")
    assert "8 KiB" in witness.refusal("check")
    assert_withstood(witness)
