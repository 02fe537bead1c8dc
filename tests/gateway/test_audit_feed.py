"""Following the log: by a cursor, into a file, and from a time on."""

import contextlib
import json
import subprocess

import pytest

from harness.exchange import Watched
from harness.proof import export, talk
from harness.script import Call
from harness.servers import free_port

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def tail(gateway, *flags):
    with gateway.spawn("audit", "tail", *flags, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            yield Watched().follow(process.stdout)
        finally:
            process.kill()


def cursor_of(line):
    return "{pos}:{hash}".format(**json.loads(line))


def test_tail_shows_a_whole_period_and_ends_with_it(gateway, provider, one_agent):
    provider.says([Call("a", {"n": n}) for n in range(25)])
    one_agent.gateway.start()
    one_agent.step("go")
    verdicts = gateway.events("verdict")
    with tail(gateway, "--since", "1h", "--type", "verdict", "--json") as seen:
        seen.wait_for(verdicts[-1]["hash"])
        assert [json.loads(line) for line in seen.text.splitlines()] == verdicts
    last = gateway.output("audit", "tail", "--since", "1h", "--until", "now", "--type", "verdict", "--json", "-n", "3")
    assert [json.loads(line) for line in last.splitlines()] == verdicts[-3:]
    assert gateway.output("audit", "tail", "--json", "--until", "2020-01-01") == ""
    for command in [["audit", "export"], ["audit", "search"], ["backtest", "policy.toml"]]:
        assert "no session sesion-1" in gateway.run(*command, "--session", "sesion-1").stderr
    assert gateway.run("audit", "export", "--session", "session-1").stderr == ""


def test_a_file_gets_each_event_once_across_restarts_of_both_sides(gateway, provider):
    copy, port = gateway.folder / "copy.jsonl", free_port()
    gateway.config.write_text(
        gateway.config.read_text().replace('n_listen = "127.0.0.1:0', f'n_listen = "127.0.0.1:{port}')
    )
    flags = ["--gateway", gateway.start().admin_url, "--output", copy]

    def has_caught_up():
        return copy.exists() and copy.read_bytes() == b"".join(export(gateway))

    with tail(gateway, *flags) as said:
        talk(gateway, provider, "first")
        gateway.until(has_caught_up)
        assert "is writing to it" in gateway.run("audit", "tail", *flags).stderr
        gateway.stop()
        said.wait_for("trying again")
        talk(gateway.start(), provider, "second")
        gateway.until(has_caught_up)
    copy.write_bytes(copy.read_bytes()[:-40])
    talk(gateway, provider, "third")
    with tail(gateway, *flags):
        gateway.until(has_caught_up)
    for text in ["notes", "notes\n"]:
        assert "does not end in an event" in gateway.run("audit", "tail", "--output", gateway.write("a", text)).stderr
        assert (gateway.folder / "a").read_text() == text


def test_a_cursor_goes_on_or_says_what_is_lost(gateway, provider):
    def feed(cursor):
        return gateway.admin(f"/api/audit-feed?after={cursor}&limit=3")

    talk(gateway.start(), provider, "first")
    lines, cursor, collected = export(gateway.restart()), "0", []
    while events := (page := feed(cursor).json)["events"]:
        cursor, collected = page["cursor"], collected + [event["line"].encode() + b"\n" for event in events]
    assert collected == lines and page["cursor"] == cursor
    for own in [cursor_of(lines[3]), str(json.loads(lines[3])["pos"])]:
        assert export(gateway, "--after", own) == lines[4:]
    for wrong in [f"{json.loads(lines[3])['pos']}:{'0' * 16}", "9999"]:
        assert feed(wrong).status == 409 and "restored" in gateway.run("audit", "tail", "--after", wrong).stderr
    for wrong in ["x", "-1", "1:z", "1:2:3", "9" * 30]:
        assert feed(wrong).status == 400
    gateway.finish().start(settings='[audit]\nkeep_for = "1ms"')
    gateway.until(lambda: not gateway.events("verdict"))
    assert feed(cursor_of(lines[3])).status == 410 and feed("0").json["events"]
    assert "retention" in gateway.run("audit", "export", "--after", cursor_of(lines[3])).stderr
