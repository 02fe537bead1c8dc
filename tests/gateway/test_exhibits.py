"""A question shows what will run."""

import pytest

from harness import scene
from harness.script import Call, bash

PROGRAM = (
    'if (load("a")) await tools.exec_command({cmd: "touch asked-1"});\n'
    + 'await tools.exec_command({cmd: "ls"});\n' * 30
)


@pytest.mark.parametrize(
    ("calls", "shown"),
    [
        ([Call("write_stdin", {"session_id": 7, "chars": keys}) for keys in ["make all", "\n"]], ["│ make all\n"]),
        ([Call("exec_command", {"cmd": "make", "workdir": "/srv"})], ["in          /srv\n"]),
        ([Call("exec", PROGRAM, is_free_text=True)], ["run a program", 'if (load("a"))', "Asked about"]),
        (
            [
                Call(
                    "MultiEdit",
                    {"file_path": "a", "edits": [{"old_string": "a", "new_string": "b", "replace_all": True}]},
                )
            ],
            ["replace_all: true"],
        ),
        (
            [Call("Edit", {"file_path": "a", "old_string": "# a\n", "new_string": "# a"})],
            ["the next line is joined on"],
        ),
        ([Call("Write", {"file_path": "a", "content": ""})], ["The file will be empty"]),
        ([bash("python -c 'if 0:\n  pass\n\n\n\n  print(1)'")], ["│   print(1)"]),
    ],
    ids=range(7),
)
def test_nothing_that_matters_is_left_out(gateway, provider, calls, shown):
    agent = scene.codex(gateway.start(policy='default = "ask"'))
    for call in calls:
        provider.says([call])
        exchange, id = agent.begin("go"), gateway.next_question()
        listing = gateway.output("approvals", "list")
        assert "waits for an answer" in gateway.output("explain", id)
        gateway.output("approvals", "allow", id)
        agent.finish(exchange)
    assert [text for text in shown if text not in listing] == [] and listing.count("Asked about") <= 4


def test_a_fold_says_when_it_holds_a_match(gateway, provider, one_agent):
    provider.says([bash(("touch asked-1\n" + "echo ok\n" * 40) * 10)])
    gateway.start(), one_agent.begin("go"), gateway.next_question()
    assert b"WITH 2 MORE THAT MATCHED" in gateway.admin("/").body
