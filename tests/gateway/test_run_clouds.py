"""`run`, `connect` and `doctor` on the clouds. A script stands for the agent, and the test sends its requests."""

import json
import pathlib
import re
import subprocess
import urllib.parse

import pytest

from harness import apis
from harness.exchange import send
from harness.gateway import KEYS, Gateway
from harness.real_clouds import sign_as
from harness.script import PATIENCE, bash
from harness.signatures import Aws, Signed

pytestmark = pytest.mark.slow

AGENT = '#!/bin/sh\nprintf "ARGUMENT=%s\\n" "$@"\n/usr/bin/env\necho READY\nread -r line\nexit 0\n'
BASE, SWITCH = "ANTHROPIC_BEDROCK_BASE_URL", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"
SETTINGS, BEDROCK = "home/.claude/settings.json", {"CLAUDE_CODE_USE_BEDROCK": "1"}
BODY = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}


class Run:
    """It lasts until `end`."""

    def __init__(self, gateway, env, *flags, program="claude"):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = gateway.spawn("run", *flags, "--", program, env=env, **pipes)
        lines = []
        while (line := self.process.stdout.readline()) != "READY\n":
            assert line, self.process.stderr.read()
            lines.append(line.rstrip("\n").partition("=")[::2])
        self.env, self.arguments = dict(lines), [value for name, value in lines if name == "ARGUMENT"]

    def end(self):
        return self.process.communicate("", PATIENCE)[1]


def invoke(base, headers=None):
    url = urllib.parse.urlsplit(base)
    return send(url.port, f"{url.path}/model/{apis.bedrock.MODEL}/invoke", BODY, headers)


def without_upstreams(gateway):
    gateway.config.write_text(gateway.config.read_text().partition("[upstreams.")[0])
    return gateway


@pytest.fixture
def aws(gateway, provider):
    """A laptop with no upstreams and two AWS profiles. The provider is also the proxy for every other host."""
    aws = Aws()
    provider.authorize, provider.is_aside = aws.check, lambda request: True
    for program in ["claude", "codex", "gemini"]:
        gateway.write(f"bin/{program}", AGENT)
    gateway.env |= {"PATH": f"{gateway.folder}/bin:/usr/bin:/bin", "HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1"}
    sign_as(without_upstreams(gateway), "ann", aws, "eu-west-1")
    sign_as(gateway, "bob", aws, "us-west-2")
    return aws


@pytest.fixture
def start(gateway, provider):
    """Starts Claude Code on Bedrock, at the provider."""
    runs = []

    def start(*flags, **env):
        runs.append(Run(gateway, BEDROCK | {BASE: provider.url} | env, *flags))
        return runs[-1]

    yield start
    for run in runs:
        run.process.stdin.close()
        run.process.wait(PATIENCE)


@pytest.fixture
def hosts(provider, monkeypatch):
    """Those that the provider, as a proxy, is asked for. It refuses each."""
    asked = []

    def refuse(handler):
        asked.append(handler.path.removesuffix(":443"))
        handler.send_error(502)

    monkeypatch.setattr(provider.server.RequestHandlerClass, "do_CONNECT", refuse, raising=False)
    return asked


@pytest.mark.parametrize("started_by", ["run", "serve"])
def test_each_run_signs_for_its_own_agent_and_only_while_it_lasts(gateway, aws, start, started_by):
    if started_by == "serve":
        gateway.start()
    ann, bob, killed = start(AWS_PROFILE="ann"), start("--no-ask", AWS_PROFILE="bob"), start(AWS_PROFILE="ann")
    assert [invoke(run.env[BASE]).status for run in (ann, bob, ann, killed)] == [200] * 4 and ann.env[SWITCH] == "1"
    as_ann, as_bob = Signed("ann", "bedrock", "eu-west-1"), Signed("bob", "bedrock", "us-west-2")
    assert aws.signed == [as_ann, as_bob, as_ann, as_ann]
    key, other_key = (re.search(r"\.([0-9a-f]{64})/", run.env[BASE])[1] for run in (ann, bob))
    for wrong in ["", ".", f".{other_key}", f".{key[:-1]}"]:
        assert invoke(ann.env[BASE].replace(f".{key}", wrong)).status == 403
    assert invoke(re.sub(r"/~[^/]+", "", ann.env[BASE])).status == 404
    ann.end()
    killed.process.kill()
    killed.process.wait()
    for run in (ann, killed):
        refused = invoke(run.env[BASE])
        assert refused.status == 403 and b"has ended" in refused.body
    assert invoke(bob.env[BASE]).status == 200 and aws.signed[4:] == [as_bob] and aws.refused == []


def test_no_file_argument_or_log_has_the_runs_key_or_its_credentials(gateway, provider, aws, start):
    gateway.write(SETTINGS, {"env": {BASE: provider.url, "AWS_PROFILE": "bob"}})
    gateway.start()
    run = start(AWS_PROFILE="ann")
    key = re.search(r"\.([0-9a-f]{64})/", run.env[BASE])[1]
    overlay = pathlib.Path(run.arguments[run.arguments.index("--settings") + 1])
    assert json.loads(overlay.read_text())["env"][BASE] == run.env[BASE] and overlay.parent.stat().st_mode & 0o77 == 0
    provider.is_aside = lambda request: False
    provider.says([bash(f"echo {run.env[BASE]}")])
    assert invoke(run.env[BASE]).status == 200 and invoke(f"{run.env[BASE]}-other").status == 403
    assert [own.owner for own in aws.signed] == ["bob"] and gateway.effects() == ["allow"]
    files = [path.read_bytes() for path in (gateway.folder / "data").rglob("*") if path.is_file()]
    seen = repr([files, run.arguments, run.end(), gateway.log.text, gateway.metrics(), provider.requests[0].headers])
    assert key not in seen and all(keys.secret not in seen for keys in aws.issued.values()) and not overlay.exists()


def test_credentials_are_fetched_once_and_again_when_they_end(gateway, aws, start):
    def export(owner):
        keys = aws.issue(owner)
        printed = {"AccessKeyId": keys.id, "SecretAccessKey": keys.secret, "SessionToken": keys.token}
        return keys, gateway.write("next", {"Credentials": printed})

    first, _ = export("first")
    (gateway.folder / "next").rename(gateway.folder / "after-login")
    commands = {"awsCredentialExport": "cat next && echo >> fetches", "awsAuthRefresh": "mv after-login next"}
    gateway.write(SETTINGS, commands)
    gateway.listen = f"127.0.0.1:{gateway.start().port}"
    run = start()
    assert [invoke(run.env[BASE]).status for _ in range(2)] == [200, 200]
    first.expires = 0
    export("second")
    assert invoke(run.env[BASE]).status == 200 and (gateway.folder / "fetches").read_text() == "\n\n"
    gateway.stop()
    without_upstreams(gateway.configure()).start()
    assert invoke(run.env[BASE]).status == 200
    assert [own.owner for own in aws.signed] == ["first", "first", "second", "second"]


def test_an_api_key_and_a_proxys_token_pass_and_another_token_does_not(aws, start):
    aws.api_keys.add("made-up")
    bearer = {"authorization": "Bearer made-up"}
    with_key = start(AWS_BEARER_TOKEN_BEDROCK="made-up", AWS_PROFILE="ann")
    assert SWITCH not in with_key.env and with_key.env["AWS_BEARER_TOKEN_BEDROCK"] == "made-up"
    for run in [with_key, start(**{SWITCH: "1"}, AWS_PROFILE="ann")]:
        assert invoke(run.env[BASE], bearer).status == 200 and aws.signed == []
    assert invoke(start(AWS_PROFILE="ann").env[BASE], bearer).status == 200 and aws.signed[0].owner == "ann"


@pytest.mark.parametrize(
    ("started_by", "owners"), [("serve", ["gateway", "gateway", "bob"]), ("run", ["first", "second", "bob"])]
)
def test_an_upstream_with_credentials_serves_a_run_that_names_no_profile(gateway, aws, start, started_by, owners):
    gateway.configure(upstream='credentials = "aws"')
    if started_by == "serve":
        own, gateway.env = gateway.env, gateway.env | aws.env
        gateway.start().env = own
    runs = [start(**aws.issue("first").env), start(**aws.issue("second").env), start(AWS_PROFILE="bob", **aws.env)]
    assert [invoke(run.env[BASE]).status for run in runs] == [200] * 3
    assert [own.owner for own in aws.signed] == owners


VERTEX_CALL = "/projects/p/locations/{}/publishers/anthropic/models/m:rawPredict"
GOOGLE = {"ANTHROPIC_GOOGLE_CLOUD_PROJECT": "p", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "w"}
# The mode, more variables, a request's path, the host that it goes to, and the end of the agent's base URL.
ADDRESSES = [
    ("BEDROCK", {}, "/model/anthropic.claude/invoke", "bedrock-runtime.eu-west-1.amazonaws.com", "/bedrock"),
    ("MANTLE", {"AWS_REGION": "us-east-2"}, "/v1/messages", "bedrock-mantle.us-east-2.api.aws", "/mantle/anthropic"),
    ("ANTHROPIC_AWS", {}, "/v1/messages", "aws-external-anthropic.eu-west-1.api.aws", "/anthropic-aws"),
    ("VERTEX", {}, VERTEX_CALL.format("europe-west4"), "europe-west4-aiplatform.googleapis.com", "/vertex/v1"),
    ("ANTHROPIC_GOOGLE_CLOUD", GOOGLE, "/v1/messages", "claude.googleapis.com", "/global/workspaces/w/invoke"),
    ("FOUNDRY", {"ANTHROPIC_FOUNDRY_RESOURCE": "shop"}, "/v1/messages", "shop.services.ai.azure.com", "/anthropic"),
]


def test_without_a_base_url_the_address_follows_from_the_region(gateway, aws, hosts):
    gateway.start()
    for mode, more, path, host, end in ADDRESSES:
        run = Run(gateway, {f"CLAUDE_CODE_USE_{mode}": "1", "AWS_PROFILE": "ann"} | more)
        [base] = [value for name, value in run.env.items() if name.endswith("_BASE_URL") and "/~cloud-" in value]
        hosts.clear()
        send(gateway.port, urllib.parse.urlsplit(base).path + path, BODY | {"model": "m"})
        assert set(hosts) == {host} and base.endswith(end) and not run.env.get("ANTHROPIC_FOUNDRY_RESOURCE")
        run.end()


def test_codex_shows_the_runs_key_as_a_session_token(gateway, provider, aws):
    gateway.write("home/.codex/config.toml", 'model_provider = "amazon-bedrock-runtime"')
    flag = "model_providers.amazon-bedrock-runtime.base_url="
    gateway.configure(url=provider.url)
    run = Run(gateway, {"AWS_PROFILE": "bob"}, program="codex")
    [base] = [json.loads(word.removeprefix(flag)) for word in run.arguments if word.startswith(flag)]
    key, url = json.loads(run.env["TOOLGATE_AWS_STAND_IN"])["SessionToken"], urllib.parse.urlsplit(base)
    assert key not in repr(run.arguments) + pathlib.Path(run.env["AWS_CONFIG_FILE"]).read_text()
    for headers, status in [({}, 403), ({"x-amz-security-token": key}, 200)]:
        assert send(url.port, f"{url.path}/responses", {"model": "m", "input": "hi"}, headers).status == status
    assert aws.signed == [Signed("bob", "bedrock", "us-west-2")]
    run.end()


def test_a_repository_cannot_lead_credentials_away_or_run_a_command(gateway, provider, aws):
    project, env = gateway.folder / "home/app", BEDROCK | {"AWS_PROFILE": "ann"}

    def run(settings, where="home/app/.claude/settings.json"):
        gateway.write(where, settings)
        return gateway.run("run", "--", "claude", env=env, cwd=project)

    for given, said in [
        ({BASE: "https://cloud.example"}, "none of the gateway's upstreams"),
        ({"AWS_REGION": "cloud.example/"}, "is no region"),
    ]:
        refused = run({"env": given})
        assert (refused.returncode, refused.stdout) == (1, "") and said in refused.stderr
    gateway.write("home/app/aws", "[profile ann]\ncredential_process = touch ran")
    commands = {"awsCredentialExport": "touch ran", "awsAuthRefresh": "touch ran"}
    started = run(commands | {"env": {"AWS_CONFIG_FILE": "aws"}})
    assert started.returncode == 0 and started.stderr.count("is ignored") == 3 and not (project / "ran").exists()
    run({})
    assert run({"env": {BASE: "https://cloud.example"}}, SETTINGS).returncode == 0


def test_an_empty_base_url_in_the_settings_does_not_lead_round(gateway, aws, start):
    gateway.write(SETTINGS, {"env": {BASE: "", SWITCH: "0", "ANTHROPIC_BASE_URL": ""}})
    run = start(AWS_PROFILE="ann")
    overlay = json.loads(pathlib.Path(run.arguments[1]).read_text())["env"]
    assert overlay == {name: run.env[name] for name in (BASE, SWITCH, "ANTHROPIC_BASE_URL")} and all(overlay.values())


def test_a_run_inside_a_run_keeps_its_route(gateway, aws, start):
    outer = start(AWS_PROFILE="ann")
    inner = start(**outer.env)
    assert invoke(inner.env[BASE]).status == 200 and aws.signed[0].owner == "ann" and "inside another" in inner.end()


def test_a_long_data_dir_is_no_obstacle(gateway, aws, start):
    gateway.config.write_text(gateway.config.read_text().replace('"data"', f'"{"long" * 40}"'))
    assert invoke(start(AWS_PROFILE="ann").env[BASE]).status == 200


def test_a_teams_gateway_uses_only_its_own_upstreams_and_credentials(gateway, provider, aws, tmp_path_factory):
    entry = '[upstreams.prod]\nurl = "https://bedrock-runtime.ap-south-1.amazonaws.com"\ncredentials = "aws"'
    laptop = Gateway(tmp_path_factory.mktemp("laptop"), provider)
    without_upstreams(gateway.configure(settings=KEYS)).start()
    laptop.env |= BEDROCK | {"PATH": gateway.env["PATH"], "TOOLGATE_URL": gateway.admin_url}
    laptop.env["TOOLGATE_KEY"] = key = gateway.key("ann")
    refused = laptop.run("run", "--", "claude")
    assert refused.returncode == 1 and "[upstreams.bedrock]" in refused.stderr
    gateway.config.write_text(f"{gateway.config.read_text()}\n{entry}")
    run = Run(laptop, {})
    assert (run.env[BASE], run.env["AWS_REGION"]) == (f"{run.env['TOOLGATE_URL']}/prod", "ap-south-1")
    assert (
        run.env["AWS_BEARER_TOKEN_BEDROCK"] == run.env["TOOLGATE_KEY"] != key and "the gateway's key pays" in run.end()
    )
    assert "upstream prod is in ap-south-1" in Run(laptop, {"AWS_REGION": "us-east-1"}).end()
    assert invoke(f"http://127.0.0.1:{gateway.port}/~cloud-0123456789AB/prod", {"x-toolgate-key": key}).status == 403


def test_doctor_checks_the_route_and_the_credentials(gateway, provider, aws, hosts):
    def report(**env):
        printed = gateway.run("doctor", env=BEDROCK | env).stdout
        return "\n".join(line for line in printed.splitlines() if "cloud of claude-code" in line)

    said = report(AWS_PROFILE="ann")
    assert "ok   cloud of claude-code: `run` leads it to Amazon Bedrock at https://bedrock-runtime.eu-west-1." in said
    assert "the AWS profile `ann`, which can be fetched" in said and "cannot be reached" in said
    assert f"{provider.url} answers" in report(AWS_PROFILE="ann", **{BASE: provider.url})
    assert re.match("FAIL .* profile `absent`", report(AWS_PROFILE="absent"))
    assert re.match("FAIL .* no AWS credentials are found", report())


def test_any_program_is_led_to_bedrock_if_the_gateway_has_it(gateway, provider, aws):
    names, plain = ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", BASE], gateway.config.read_text()
    program = gateway.write("bin/mine", AGENT).name
    elsewhere = {names[0]: "http://127.0.0.1:1"}
    for env in [{}, elsewhere]:
        run = Run(gateway, env, program=program)
        assert {name: run.env[name] for name in names if name in run.env} == env
        assert run.end().count("are not judged") == len(env)
    gateway.env |= aws.env
    for upstream, env in [("ours", {names[0]: provider.url}), ("ours", {BASE: provider.url}), ("bedrock", {})]:
        gateway.stop()
        gateway.config.write_text(f'{plain}[upstreams.{upstream}]\nurl = "{provider.url}"\ncredentials = "aws"\n')
        run = Run(gateway.start(), env, program=program)
        assert run.env[names[0]] == run.env[BASE] and run.env[BASE].endswith(f"/{upstream}")
        assert invoke(run.env[BASE]).status == 200 and aws.signed.pop().owner == "gateway"
        run.end()
    refused = gateway.run("run", "--", "true", env=elsewhere)
    assert refused.returncode != 0 and f"{names[0]} points the agent at" in refused.stderr


def test_connect_keeps_the_profile_and_its_region(gateway, provider, aws):
    env = BEDROCK | {"AWS_PROFILE": "ann"}
    printed = gateway.output("connect", "claude-code", "--service", "launchd", env=env)
    assert "bedrock-runtime.eu-west-1." in printed and "<key>AWS_PROFILE</key><string>ann</string>" in printed
    printed = gateway.output("connect", "claude-code", "--service", "systemd", env=env | {BASE: provider.url})
    entry = re.search(r"\[upstreams.bedrock\]\n(.+\n)+", printed)[0]
    assert 'region = "eu-west-1"' in entry
    gateway.config.write_text(gateway.config.read_text() + entry)
    gateway.env |= dict(re.findall(r'^Environment="(\w+)=(.*)"$', printed, re.MULTILINE))
    assert invoke(f"http://127.0.0.1:{gateway.start().port}/bedrock").status == 200
    assert aws.signed == [Signed("ann", "bedrock", "eu-west-1")]


def test_what_connect_prints_is_all_that_is_needed(gateway, provider, aws):
    every = gateway.output("connect", "claude-code")
    assert all(f'"CLAUDE_CODE_SKIP_{case[0]}_AUTH": "1"' in every for case in ADDRESSES)
    assert all(f"[upstreams.{name}]" in gateway.output("connect", "codex") for name in ["mantle", "bedrock", "azure"])
    assert "/vertex\n" in gateway.output("connect", "gemini-cli")
    assert "bedrock-runtime.eu-west-3." in gateway.output(
        "connect", "claude", env=BEDROCK | {"AWS_REGION": "eu-west-3"}
    )
    printed = gateway.output("connect", "claude-code", env=BEDROCK | {BASE: provider.url})
    assert "VERTEX" not in printed
    entry = re.search(r"\[upstreams.bedrock\]\n.*\n.*\n", printed)[0]
    gateway.config.write_text(gateway.config.read_text() + entry)
    gateway.env |= aws.env
    base = re.search(f'"{BASE}": "(.*)"', printed)[1].replace(":0/", f":{gateway.start().port}/")
    assert invoke(base).status == 200 and aws.signed[0].owner == "gateway"
