"""`run` for the agents that take no headers: Qwen Code, mini-swe-agent, aider and smolagents. A script stands in for each."""

import json

import pytest

from harness.script import bash

pytestmark = pytest.mark.slow

# It prints its arguments and variables, and with SEND it makes a request that no prompt or header tells.
STAND_IN = """#!/usr/bin/env python3
import json, os, sys, urllib.request
print(json.dumps({"arguments": sys.argv[1:], **os.environ}))
if "SEND" in os.environ:
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": os.environ["SEND"]}]}).encode()
    headers = {"content-type": "application/json", "user-agent": os.environ.get("AS", "litellm")}
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
"""
ELSEWHERE = "https://elsewhere.example/v1"
OPENAI_MODEL = "smolagent --model-type OpenAIModel"


def run(gateway, command, files=(), **env):
    program, *arguments = command.split()
    written = [gateway.write(name, text) for name, text in dict(files).items()]
    done = gateway.run("run", "--", gateway.write(f"bin/{program}", STAND_IN), *arguments, env=env)
    for path in written:
        path.unlink()
    return done


def test_a_set_up_that_would_go_round_the_gateway_is_refused(gateway):
    gateway.start()
    providers = {"modelProviders": {"openai": [{"id": "m", "baseUrl": ELSEWHERE}]}}
    cases = [
        ("qwen", {"home/.qwen/settings.json": providers}, "elsewhere.example"),
        ("qwen", {"home/.qwen/settings.json": {"security": {"auth": {"baseUrl": ELSEWHERE}}}}, "elsewhere.example"),
        (f"qwen --openai-base-url={ELSEWHERE}", {}, "elsewhere.example"),
        ("qwen --auth-type qwen-oauth", {}, "Qwen login"),
        ("aider", {".env": f"OPENAI_BASE_URL={gateway.provider.url}"}, "cannot be changed for one run"),
        ("aider", {".aider.conf.yml": f"\ufeffopenai-api-base: {ELSEWHERE}\r\n"}, "elsewhere.example"),
        ("aider", {".aider.conf.yml": "model: groq/llama\n"}, "openai/NAME"),
        ("aider --model r1", {}, "DEEPSEEK_API_BASE"),
        ("mini -m openrouter/a/b", {}, "OPENROUTER_API_BASE"),
        ("mini --model-class portkey", {}, "fixed address"),
        ("mini -c own.yaml", {"own.yaml": f"model:\n  model_kwargs:\n    api_base: {ELSEWHERE}"}, "elsewhere.example"),
        ("smolagent hello", {}, "--model-type OpenAIModel"),
        (f"{OPENAI_MODEL} --model-id accounts/fireworks/m", {}, "--api-base"),
    ]
    for command, files, cause in cases:
        done = run(gateway, command, files)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr, (command, done.stderr)


def test_a_flag_for_the_base_url_is_rewritten_or_added(gateway, provider):
    gateway.start()
    for command in [
        f"{OPENAI_MODEL} --api-base={provider.url}/v1",
        OPENAI_MODEL,
        f"aider --openai-api-base {provider.url}/v1",
    ]:
        arguments = json.loads(run(gateway, command).stdout)["arguments"]
        [url] = [word for word in arguments if "http" in word]
        assert url.startswith(f"http://127.0.0.1:{gateway.port}/") and url.endswith("/openai/v1")
        assert arguments[arguments.index(url) - 1].endswith("-api-base")


def test_run_names_the_agent_its_session_and_its_folder(gateway, provider):
    gateway.start()
    for number, (command, user_agent) in enumerate(
        [("mini", "litellm"), ("mini --environment-class docker", "litellm"), ("mini", "opencode/1"), ("qwen", "curl")]
    ):
        provider.says([bash("ls")])
        assert run(gateway, command, SEND=f"task {number}", AS=user_agent).returncode == 0
    assert [(own["agent"], own["session"][:4], own.get("cwd")) for own in gateway.events("verdict")] == [
        ("mini-swe-agent", "run-", str(gateway.folder)),
        ("mini-swe-agent", "run-", None),
        # A program that the agent starts inherits its base URL, but is not taken for it.
        ("opencode", "open", None),
        ("unknown", "open", None),
    ]


def test_connect_knows_each_of_them(gateway):
    for name in ["qwen-code", "qwen", "mini-swe-agent", "aider", "smolagents"]:
        assert "/openai/v1" in gateway.output("connect", name)
