"""The real agents that run what the model writes as text."""

import json
import os
import random
import subprocess

import pytest

from harness import apis
from harness.gateway import POLICY, REWRITE, hook
from harness.real import INSTALLED
from harness.script import PATIENCE, Text
from harness.text_agent import TextAgent, chat_files

FILES = '[[rules]]\nid = "no-file"\nmatch = ["Edit(/denied-*)"]\neffect = "deny"\nreason = "that file is forbidden"\n'
AIDER = ["aider", "aider-responses", "aider-anthropic", "aider-gemini"]
STEPPING = ["qwen-code-text", "mini-swe-agent-text", "smolagents"]


def joined(*pieces):
    return [Text("\n".join(piece.text for piece in pieces))]


def start(real, task="make the files"):
    # These agents rewrite their histories.
    real.gateway.provider.expects_answers = False
    is_aside = real.gateway.provider.is_aside
    real.gateway.provider.is_aside = lambda request: real.gateway.provider.forget() or is_aside(request)
    return ["run", "--", *real.command(task)]


def run(real):
    done = real.gateway.run(*start(real), cwd=real.project)
    assert done.returncode == 0, done


@pytest.mark.parametrize("real", STEPPING, indirect=True)
def test_a_denied_command_and_file_never_happen(real, gateway, provider):
    gateway.configure(policy=POLICY + FILES)
    steps = [real.shell("touch denied-1"), real.create("denied-2", "a"), real.shell("touch allowed-1")]
    provider.says(*([step] for step in [*steps, real.create("allowed-2", "a"), real.finish("Done.")]))
    run(real)
    assert real.created() == ["allowed-1", "allowed-2"]
    assert all(reason in provider.requests[-1].raw for reason in [b"files are forbidden", b"file is forbidden"])
    assert b"[toolgate" not in provider.requests[-1].raw


@pytest.mark.parametrize("real", AIDER, indirect=True)
def test_aider_gets_only_the_allowed_blocks(real, gateway, provider):
    gateway.configure(policy=POLICY + FILES + hook(REWRITE))
    provider.says(
        joined(Text("First.\n"), real.shell("touch denied-1"), real.create("denied-2", "a")),
        joined(real.create("allowed-1", "a"), real.create("denied-3", "a"), real.shell("touch draft-1")),
    )
    run(real)
    assert real.created() == ["allowed-1", "final-1"]
    assert all(reason in provider.requests[-1].raw for reason in [b"files are forbidden", b"file is forbidden"])


@pytest.mark.parametrize(
    ("format", "write"),
    [
        ("whole", "{}\n```\na\n```\n"),
        ("udiff", "```diff\n--- /dev/null\n+++ {}\n@@ ... @@\n+a\n```\n"),
        ("diff-fenced", "```\n{}\n<<<<<<< SEARCH\n=======\na\n>>>>>>> REPLACE\n```\n"),
    ],
)
@pytest.mark.parametrize("real", ["aider"], indirect=True)
def test_aider_s_other_formats(real, gateway, provider, format, write):
    gateway.configure(policy=FILES)
    real.arguments[real.arguments.index("diff")] = format
    provider.says([Text(write.format("denied-1"))], [Text(write.format("denied-2") + write.format("allowed-1"))])
    run(real)
    assert real.created() == ["allowed-1"] and (real.project / "allowed-1").read_text() == "a\n"


@pytest.mark.parametrize("real", ["qwen-code-text", "mini-swe-agent-text"], indirect=True)
def test_a_mix_and_a_rewrite(real, gateway, provider):
    gateway.configure(policy=POLICY + hook(REWRITE))
    mixed = joined(real.shell("touch denied-1"), real.shell("touch allowed-1"))
    provider.says(mixed, [real.shell("touch draft-1")], [real.finish("Done.")])
    run(real)
    assert real.created() == ["allowed-1", "final-1"] and b"files are forbidden" in provider.requests[-1].raw


@pytest.mark.parametrize("real", [*STEPPING, "aider"], indirect=True)
def test_a_call_runs_once_a_person_has_allowed_it(real, gateway, provider):
    gateway.start()
    provider.says(joined(Text("May I?"), real.shell("touch asked-1")), [real.finish("Done.")])
    with gateway.spawn(*start(real), cwd=real.project, stdin=subprocess.DEVNULL) as agent:
        question = gateway.next_question()
        assert real.created() == []
        gateway.output("approvals", "allow", question)
        agent.communicate(timeout=PATIENCE)
    assert real.created() == ["asked-1"]


@pytest.mark.parametrize("real", ["mini-swe-agent-text", "smolagents"], indirect=True)
def test_a_loop_is_stopped(real, gateway, provider):
    provider.says(*[[real.shell("touch allowed-1")]] * 6, *[[real.finish("Done.")]] * 2)
    gateway.run(*start(real), cwd=real.project)
    assert gateway.events("halt")[0]["cause"] == "loop" and gateway.effects()[:6] == ["allow"] * 6


# Each script reads a list of replies, and prints for each what the agent's own parser finds in it.
AIDERS_PARSER = """
from aider.coders import Coder
from aider.io import InputOutput
from aider.models import Model
from aider.coders.udiff_coder import hunk_to_before_after
open("app.py", "w").write("x\\n")
coder = Coder.create(Model("openai/m"), FORMAT, InputOutput(yes=True, pretty=False), fnames=["app.py"], use_git=False)
coder.reasoning_tag_name = "think"
def find(text):
    coder.partial_response_content, coder.shell_commands, coder.multi_response_content = text, [], ""
    coder.remove_reasoning_content()
    try:
        edits = coder.get_edits()
    except (ValueError, IndexError, UnboundLocalError):
        edits = []
    lines = [line.strip() for block in coder.shell_commands for line in block.strip().splitlines()]
    return [edit[0] for edit in edits if edit[0]] + [line for line in lines if line and line[0] != "#"]
"""
SMOLAGENTS_PARSER = """
from smolagents.utils import parse_code_blobs
def find(text):
    try:
        text += "" if text.strip().endswith("</code>") else "</code>"
        return [parse_code_blobs(text, ("<code>", "</code>")).strip().removesuffix("</code>").strip()]
    except ValueError:
        return []
"""
QWENS_PARSER = """
const fs = require("fs"), chunks = process.argv[1] + "/node_modules/@qwen-code/qwen-code/chunks/";
const source = fs.readdirSync(chunks).map((name) => fs.readFileSync(chunks + name, "utf8"))
  .find((text) => text.includes("var INVOKE_PATTERN"));
const part = source.slice(source.indexOf("var INVOKE_PATTERN"), source.indexOf("function tryRecoverXmlToolCalls"));
const extract = new Function("__name", part + "; return extractXmlToolCalls")(() => {});
const find = (text) => extract(text.trim()).flatMap((call) => Object.values(call.args));
console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map(find)));
"""
THINK = ["<think>", "</think>", "\r", "\x0c"]
BLOCK = ["<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n", "\n<<<<< SEARCH\nx\n=====\n=====\n"]
INVOKE = ["<invoke name='a'>", "<parameter name='b'>", "</parameter>", "</invoke>", "</parameter></invoke>"]
PIECES = {
    "aider": [*THINK, *BLOCK, "```sh\n", "```\n", "```", "app.py\n", "ap.py\n", "**", "#", "src/app.py"],
    "aider-whole": [*THINK, "```\n", "```", "app.py\n", "`app.py`", "b/app.py", "*", ":", "#"],
    "aider-udiff": [*THINK, "```diff\n--- a\n+++ b\n+x\n", "```diff\n", "```\n", "--- a/\n", "+++ b/c\n", "@@\n", "+"],
    "smolagents": ["<code>", "</code>", "```py", "thon", "\n```", "#", "'", "if ", "x(1)"],
    "qwen": [*INVOKE, INVOKE[0] + INVOKE[1], "".join(INVOKE[:4]), "```", "~~~", "\n````\n", "&amp;lt;", "\ufeff"],
}


def found_by_agent(kind, texts, folder):
    if kind == "qwen":
        command = [INSTALLED / "node/env/bin/node", "-e", QWENS_PARSER, INSTALLED / "qwen-code"]
    else:
        name, _, format = kind.partition("-")
        script = AIDERS_PARSER.replace("FORMAT", repr(format or "diff")) if name == "aider" else SMOLAGENTS_PARSER
        script += "import json, sys\nprint(json.dumps([find(text) for text in json.load(sys.stdin)]))"
        command = [INSTALLED / name / "venv/bin/python", "-c", script]
    env = {"HOME": str(folder), "PATH": "/usr/bin", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, input=json.dumps(texts), text=True, capture_output=True, env=env, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def strings(value):
    inner = value.values() if isinstance(value, dict) else value
    # As the script for smolagents does, which cannot tell a closing tag from the one that it has added.
    return (
        [value, value.removesuffix("</code>").strip()]
        if isinstance(value, str)
        else [text for own in inner for text in strings(own)]
    )


@pytest.mark.parametrize("kind", PIECES)
@pytest.mark.parametrize("real", ["aider"], indirect=True)
def test_the_agents_own_parsers_find_only_what_was_allowed(real, gateway, provider, kind):
    gateway.start(policy='[[rules]]\nid = "y"\nmatch = ["Bash(y*)", "Edit(/y*)"]\neffect = "deny"\n')
    generator, texts = random.Random(os.environ.get("TEST_SEED", "0")), []
    pieces, provider.expects_answers = [*PIECES[kind], "x", "y", " ", "\n", "\n"], False
    provider.is_aside = lambda request: provider.forget()
    for number in range(500):
        agent = TextAgent(gateway, apis.CHAT, kind=kind)
        agent.headers["x-toolgate-session"] = str(number)
        agent.history = [agent.api.prompt(chat_files({"app.py": "x\n"})), {"role": "assistant", "content": "Ok."}]
        provider.script.clear()
        provider.says(
            *([Text(own) for own in generator.choices(pieces, k=generator.randrange(1, 14))] for _ in range(3))
        )
        texts.append(agent.step("go").text)
    allowed = [set() for _ in texts]
    for verdict in gateway.events("verdict"):
        allowed[int(verdict["session"])] |= set(strings(verdict["input"]) if verdict["effect"] == "allow" else [])
    found = found_by_agent(kind, texts, real.project)
    assert sum(map(bool, found)) > 25
    assert [
        (text, own) for text, own, known in zip(texts, found, allowed, strict=True) if set(own) - known - {""}
    ] == []
