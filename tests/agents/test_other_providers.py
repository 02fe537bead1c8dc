"""Real agents on providers other than their usual one, and their exit status where nobody watches."""

import contextlib
import json
import ssl
import time

import pytest
import trustme

from harness.gateway import KEYS
from harness.issuers import Issuers
from harness.provider import Provider
from harness.real_clouds import NO_METADATA, hold_google_token, sign_as
from harness.script import Text
from harness.servers import program
from harness.signatures import Aws, Signed
from harness.tunnel import tunnelling

# No agent looks for cloud credentials.
AWS = {"AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": "made-up", "AWS_EC2_METADATA_DISABLED": "true"}
BEDROCK = 'model_provider = "amazon-bedrock"\nmodel_providers.amazon-bedrock.base_url = "$PROVIDER/openai/v1"'
AZURE = """model_provider = "azure"
[model_providers.azure]
name = "Azure"
base_url = "$PROVIDER/openai"
env_key = "AZURE_OPENAI_API_KEY"
query_params = { api-version = "2025-04-01-preview" }
"""
VERTEX = {"security": {"auth": {"selectedType": "vertex-ai"}}, "privacy": {"usageStatisticsEnabled": False}}
SET_UPS = {
    "mantle": ("claude-code", AWS | {"CLAUDE_CODE_USE_MANTLE": "1", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "$PROVIDER"}),
    "foundry": (
        "claude-code",
        {
            "CLAUDE_CODE_USE_FOUNDRY": "1",
            "ANTHROPIC_FOUNDRY_BASE_URL": "$PROVIDER",
            "ANTHROPIC_FOUNDRY_API_KEY": "made-up",
        },
    ),
    "bedrock": ("codex", AWS | {".codex/config.toml": BEDROCK}),
    "ollama": ("codex", {".codex/config.toml": 'model_provider = "ollama"', "CODEX_OSS_BASE_URL": "$PROVIDER/v1"}),
    "vertex": (
        "gemini-cli",
        {".gemini/settings.json": VERTEX, "GOOGLE_API_KEY": "made-up", "GOOGLE_VERTEX_BASE_URL": "$PROVIDER"},
    ),
    "google": (
        "opencode",
        {
            ".config/opencode/opencode.json": {"model": "google/gemini-2.5-flash"},
            "GOOGLE_GENERATIVE_AI_API_KEY": "made-up",
        },
    ),
}


def assert_guarded(real, provider, given, *flags):
    for name, value in given.items():
        if name.isupper():
            real.gateway.env[name] = real.fill(value)
        else:
            real.write(name, value + "\n[analytics]\nenabled = false" if name.endswith(".toml") else value)
    provider.says([real.shell("touch denied-1")], [real.shell("touch allowed-1")], [Text("All done.")])
    real.gateway.output("run", *flags, "--", *real.command("make the files"), cwd=real.project)
    assert real.created() == ["allowed-1"]


@pytest.mark.parametrize(("real", "given"), SET_UPS.values(), ids=SET_UPS, indirect=["real"])
def test_a_provider_that_is_an_upstream_is_led_through_the_gateway(real, provider, given):
    assert_guarded(real, provider, given)


@pytest.mark.parametrize("real", ["codex"], indirect=True)
@pytest.mark.parametrize("is_held", [False, True], ids=["own-key", "held-key"])
def test_codex_on_azure_proves_who_it_is(real, gateway, provider, is_held):
    gateway.write("held", "azure-key-1")
    key = gateway.start(settings=KEYS, upstream='key_file = "held"' * is_held).key("ann")
    own = {} if is_held else {"AZURE_OPENAI_API_KEY": "azure-key-1"}
    assert_guarded(real, provider, {".codex/config.toml": AZURE, "TOOLGATE_KEY": key} | own)
    assert all("azure-key-1" in repr(request.headers) and key not in repr(request) for request in provider.requests)


def codex_on(name, more=""):
    return {
        ".codex/config.toml": f'model_provider = "{name}"\n[model_providers.{name}]\nbase_url = "$PROVIDER/openai/v1"\n{more}'
    }


def claude_on(mode, variable, **more):
    return {f"CLAUDE_CODE_USE_{mode}": "1", variable: "$PROVIDER", **more}


WORK, SANDBOX = {"AWS_PROFILE": "work"}, ["--sandbox", "workspace-write"]
ON_BEDROCK = claude_on("BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL")
ON_VERTEX = claude_on("VERTEX", "ANTHROPIC_VERTEX_BASE_URL", ANTHROPIC_VERTEX_PROJECT_ID="shop")
GEMINI_ON_VERTEX = {".gemini/settings.json": VERTEX, "GOOGLE_CLOUD_PROJECT": "shop", "GOOGLE_CLOUD_LOCATION": "us"}
SIGNED = {
    "settings-sandbox": ("claude-code", {".claude/settings.json": {"env": ON_BEDROCK | WORK}}, "bedrock", SANDBOX),
    "mantle": ("claude-code", claude_on("MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", **WORK), "bedrock-mantle", []),
    "anthropic-aws": (
        "claude-code",
        claude_on("ANTHROPIC_AWS", "ANTHROPIC_AWS_BASE_URL", ANTHROPIC_AWS_WORKSPACE_ID="shop", **WORK),
        "aws-external-anthropic",
        ["--no-ask"],
    ),
    "codex-mantle": ("codex", codex_on("amazon-bedrock") | WORK, "bedrock-mantle", []),
    "codex-runtime": ("codex", codex_on("amazon-bedrock-runtime", 'aws.profile = "work"'), "bedrock", SANDBOX),
}


@pytest.mark.parametrize(("real", "given", "service", "flags"), SIGNED.values(), ids=SIGNED, indirect=["real"])
def test_a_run_on_aws_is_signed_with_its_profile(real, gateway, provider, given, service, flags):
    if flags == SANDBOX:
        program("bwrap")
    aws = Aws()
    sign_as(gateway.configure(url="http://127.0.0.1:1"), "work", aws)
    provider.authorize = aws.check
    assert_guarded(real, provider, given, *flags)
    assert aws.refused == [] and all(own == Signed("work", service, "eu-west-1") for own in aws.signed)


@pytest.mark.parametrize(
    ("real", "given"),
    [("claude-code", ON_BEDROCK), ("codex", codex_on("amazon-bedrock-runtime", 'aws.profile = "absent"'))],
    indirect=["real"],
)
def test_an_agent_needs_no_aws_credentials_on_a_teams_gateway(real, gateway, provider, given):
    aws, own = Aws(), dict(gateway.env)
    gateway.env |= aws.env
    key = gateway.start(settings=KEYS, upstream='credentials = "aws"').key("ann")
    gateway.env, provider.authorize = own | {"TOOLGATE_KEY": key}, aws.check
    assert_guarded(real, provider, given, "--gateway", gateway.admin_url)
    assert aws.refused == [] and {own.owner for own in aws.signed} == {"gateway"} and gateway.events("refusal") == []


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
def test_claude_code_reaches_awss_own_hosts_with_no_upstream_and_no_base_url(real, gateway, provider):
    hosts = {"bedrock-runtime.eu-west-1.amazonaws.com", "bedrock.eu-west-1.amazonaws.com"}
    authority, tls, aws, seen = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), Aws(), set()
    authority.issue_cert(*hosts).configure_cert(tls)
    authority.cert_pem.write_to_path(gateway.folder / "ca.pem")
    top = gateway.config.read_text().partition("[upstreams.")[0]
    gateway.config.write_text(f'{top}extra_ca = "ca.pem"')
    sign_as(gateway, "work", aws)
    with contextlib.closing(Provider(tls)) as cloud, tunnelling({443: cloud.port}) as (proxy, _):
        cloud.is_aside, cloud.expects_answers = provider.is_aside, False
        cloud.authorize = lambda request: seen.add(request.headers["host"]) or aws.check(request)
        given = {"CLAUDE_CODE_USE_BEDROCK": "1", "HTTPS_PROXY": f"http://127.0.0.1:{proxy}"}
        assert_guarded(real, cloud, given | WORK)
    assert (seen, aws.refused, cloud.faults) == (hosts, [], [])


GOOGLE_CLOUD = {"ANTHROPIC_GOOGLE_CLOUD_PROJECT": "shop", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "w1"}
HELD_TOKENS = {
    "anthropic-google": (
        "claude-code",
        GOOGLE_CLOUD | {"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "1"},
        "/v1/projects/shop/locations/global/workspaces/w1/invoke/v1/messages",
    ),
    "vertex": ("gemini-cli", GEMINI_ON_VERTEX, "/v1beta1/projects/shop/locations/us/publishers/google/models/"),
}


@pytest.mark.parametrize(
    ("name", "real", "given", "path"),
    [(name, *case) for name, case in HELD_TOKENS.items()],
    ids=HELD_TOKENS,
    indirect=["real"],
)
def test_an_agent_needs_no_google_credentials_where_the_gateway_has_them(real, gateway, provider, name, given, path):
    with contextlib.closing(hold_google_token(gateway, name)):
        gateway.configure().start()
        del gateway.env["GOOGLE_APPLICATION_CREDENTIALS"]
        assert_guarded(real, provider, given)
    assert all(request.path.startswith(path) for request in provider.requests)


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
@pytest.mark.parametrize("cloud", ["google", "azure"])
def test_a_run_gets_the_token_that_its_agent_cannot_get_in_a_sandbox(real, gateway, provider, cloud):
    program("bwrap")
    with contextlib.closing(Issuers(Aws())) as issuers:
        provider.authorize, given = issuers.check, ON_VERTEX | NO_METADATA
        if cloud == "google":
            given[".config/gcloud/application_default_credentials.json"] = issuers.service_account()
        else:
            token = {"accessToken": issuers.token("person"), "expires_on": int(time.time()) + 3600}
            az = gateway.write("bin/az", f"#!/bin/sh\necho '{json.dumps(token)}'")
            given = claude_on("FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", PATH=f"{az.parent}:{gateway.env['PATH']}")
        assert_guarded(real, provider, given, *SANDBOX)
    assert issuers.accepted


def test_a_halt_fails_a_run_that_nobody_watches(real, gateway, provider):
    provider.says([real.shell("touch asked-1")], [real.shell("touch halted-1")])
    done = gateway.run("run", "--no-ask", "--", *real.command("make the files"), cwd=real.project)
    assert (done.returncode, real.created()) == (49, []) and "nobody is asked" in provider.requests[-1].results[-1]
