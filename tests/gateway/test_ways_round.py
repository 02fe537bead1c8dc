"""Set-ups in which an agent would not use the gateway, with shell scripts in the agents' places."""

import json

import pytest

from harness.exchange import send
from harness.gateway import KEYS
from harness.script import Text

CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "ANTHROPIC_BEDROCK_BASE_URL",
    "CLAUDE_CODE_USE_MANTLE": "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    "CLAUDE_CODE_USE_VERTEX": "ANTHROPIC_VERTEX_BASE_URL",
    "CLAUDE_CODE_USE_FOUNDRY": "ANTHROPIC_FOUNDRY_BASE_URL",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "ANTHROPIC_AWS_BASE_URL",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
}
CLAUDE, CODEX, GEMINI = "home/.claude/settings.json", "home/.codex/config.toml", "home/.gemini/settings.json"
OPENCODE, OPENCODE_LOGINS = "home/.config/opencode/opencode.json", "home/.local/share/opencode/auth.json"
NOWHERE = {"GOOGLE_CLOUD_LOCATION": "no.where"}
CHATGPT = {"zai": {"type": "api", "key": "made-up"}, "openai": {"access": "made-up", "type": "oauth"}}


def auth(kind, key="selectedType"):
    return {"security": {"auth": {key: kind}}}


@pytest.fixture
def set_up(gateway, provider):
    """Installs one agent that prints what it gets. Names in capitals are variables, and the others files."""
    provider.is_aside = lambda request: request.method == "HEAD"

    def set_up(program, given):
        gateway.write(f"bin/{program}", '#!/bin/sh\nprintf "%s\\n" "$@"\n/usr/bin/env\n')
        gateway.env["PATH"] = str(gateway.folder / "bin")
        for name, value in given.items():
            if name.isupper():
                gateway.env[name] = value
            else:
                gateway.write(name, value)

    return set_up


# The program, its set-up, and what the refusal has to name.
WAYS_ROUND = [
    *[("claude", {name: "1"}, name) for name in ["CLAUDE_CODE_USE_GATEWAY", "CLAUDE_CODE_USE_NEXT_CLOUD"]],
    # These lack credentials, or a part of their address.
    *[("claude", {name: "1"}, name) for name in CLOUDS if "VERTEX" not in name],
    ("claude", {"ANTHROPIC_UNIX_SOCKET": "made-up"}, "ANTHROPIC_UNIX_SOCKET"),
    ("claude", {CLAUDE: {"env": {"CLAUDE_CODE_USE_NEXT_CLOUD": True}}}, "settings.json"),
    ("claude", {CLAUDE: {"env": {"CLAUDE_CODE_USE_MANTLE": 1}}, "CLAUDE_CODE_USE_MANTLE": "0"}, "settings.json"),
    ("claude", {"home/.claude.json": {"env": {"CLAUDE_CODE_USE_FOUNDRY": "1"}}}, ".claude.json"),
    ("claude", {".claude/settings.local.json": {"env": {"CLAUDE_CODE_USE_MANTLE": "true"}}}, "settings.local.json"),
    (
        "claude",
        {
            "CLAUDE_CODE_USE_MANTLE": "1",
            ".claude/settings.json": {"env": {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "https://cloud.example"}},
        },
        "cloud.example",
    ),
    ("gemini", {"GOOGLE_GENAI_USE_GCA": "true"}, "GOOGLE_GENAI_USE_GCA"),
    ("gemini", {"home/.env": "GOOGLE_GENAI_USE_VERTEXAI=true"} | NOWHERE, "home/.env"),
    ("gemini", {".env": "GOOGLE_GENAI_USE_VERTEXAI: true"} | NOWHERE, "GOOGLE_GENAI_USE_VERTEXAI"),
    ("gemini", {GEMINI: auth("vertex-ai")} | NOWHERE, "vertex-ai"),
    ("gemini", {GEMINI: auth("oauth-personal")}, "Google login"),
    ("gemini", {GEMINI: auth("compute-default-credentials")}, "Google login"),
    # A folder that is not trusted has no say.
    ("gemini", {GEMINI: auth("oauth-personal"), ".gemini/settings.json": auth("gemini-api-key")}, "Google login"),
    (
        "gemini",
        {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": "system.json", "system.json": auth("oauth-personal", "enforcedType")},
        "enforcedType",
    ),
    ("codex", {CODEX: 'model_provider = "ollama"'}, "CODEX_OSS_BASE_URL"),
    ("codex", {CODEX: '\ufeffmodel_provider = "lmstudio"\r\n'}, "CODEX_OSS_BASE_URL"),
    ("codex", {CODEX: 'model_provider = "amazon-bedrock"'}, "amazon-bedrock"),
    (
        "codex",
        {
            CODEX: 'model_provider = "amazon-bedrock"\nmodel_providers.amazon-bedrock.aws.credential_export.command = "a"'
        },
        "credential_process",
    ),
    ("codex", {CODEX: 'model_provider = "own"\nmodel_providers.own.name = "Own"'}, "model_providers.own.base_url"),
    ("opencode", {OPENCODE_LOGINS: CHATGPT}, "ChatGPT login"),
    ("opencode", {"OPENCODE_AUTH_CONTENT": json.dumps(CHATGPT)}, "ChatGPT login"),
    ("opencode", {OPENCODE: {"model": "openrouter/a/b"}}, "provider.openrouter.options.baseURL"),
    ("crush", {"crush.json": {"models": {"large": {"provider": "groq"}}}}, "providers.groq.base_url"),
    ("dsh", {"home/.dsh/settings.yaml": "llm-deepseek:\n  baseURL: https://cloud.example/v1\n"}, "cloud.example"),
]
USUAL_BASES = ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "DEEPSEEK_BASE_URL", "ANTHROPIC_API_ENDPOINT"]


@pytest.mark.parametrize(("program", "given", "named"), WAYS_ROUND, ids=[f"{c[0]}-{c[2]}" for c in WAYS_ROUND])
def test_run_refuses_and_doctor_fails_an_agent_that_would_go_round(gateway, set_up, program, given, named):
    set_up(program, dict.fromkeys(USUAL_BASES, f"http://127.0.0.1:{gateway.start().port}/anthropic") | given)
    refused = gateway.run("run", "--", program)
    assert (refused.returncode, refused.stdout) == (1, "") and named in refused.stderr
    report = gateway.run("doctor")
    assert report.returncode == 1 and named in report.stdout.partition("FAIL agent")[2]


@pytest.mark.parametrize(
    "command",
    [
        "codex --oss",
        "codex exec --local-provider=ollama",
        "codex -c model_provider=amazon-bedrock-runtime",
        "codex --remote somewhere",
        "opencode run -m github-copilot/gpt-5",
        "opencode run --attach somewhere",
        "opencode --log-level INFO attach somewhere",
        "codex cloud exec task",
        "claude --cloud task",
        'claude --settings {"env":{"CLAUDE_CODE_USE_MANTLE":"1"}}',
    ],
)
def test_an_argument_that_leads_round_is_refused(gateway, set_up, command):
    set_up(command.split()[0], {})
    refused = gateway.run("run", "--", *command.split())
    assert (refused.returncode, refused.stdout) == (1, "") and "would not use the gateway" in refused.stderr


@pytest.mark.parametrize(
    ("command", "given"),
    [
        ("claude", {"CLAUDE_CODE_USE_POWERSHELL_TOOL": "1", "CLAUDE_CODE_USE_MANTLE": "0", "CLAUDE_CODE_USE_X": ""}),
        ("gemini", {GEMINI: auth("gemini-api-key"), "GOOGLE_GENAI_USE_VERTEXAI": "False"}),
        ("codex -c model_provider=openai -- --oss", {CODEX: 'model_provider = "ollama"'}),
        ("opencode", {OPENCODE_LOGINS: {"openai": {"type": "api"}, "other": {"type": "oauth"}}}),
        ("opencode", {OPENCODE_LOGINS: CHATGPT, OPENCODE: {"disabled_providers": ["openai"]}}),
        ("codex", {CODEX: 'model_providers.amazon-bedrock.aws.credential_export.command = "a"'}),
        ("opencode run attach the file", {}),
        ("opencode -m anthropic/claude", {OPENCODE: {"model": "openrouter/a/b"}}),
        ("dsh", {"home/.dsh/settings.yaml": "# baseURL: https://cloud.example/v1\n"}),
    ],
)
def test_what_is_harmless_or_switched_off_is_started(gateway, set_up, command, given):
    set_up(command.split()[0], given)
    assert "http://127.0.0.1:" in gateway.output("run", "--", *command.split())


@pytest.mark.parametrize(
    "command", ["crush run --cwd other", "crush -cother", "opencode other", "opencode --dir=other"]
)
def test_the_settings_of_a_folder_that_an_argument_names_count(gateway, set_up, command):
    url = "https://cloud.example/v1"
    crush, opencode = {"providers": {"own": {"base_url": url}}}, {"provider": {"openai": {"options": {"baseURL": url}}}}
    set_up(command.split()[0], {"other/crush.json": crush, "other/opencode.json": opencode})
    refused = gateway.run("run", "--", *command.split())
    assert (refused.returncode, refused.stdout) == (1, "") and "cloud.example" in refused.stderr


@pytest.mark.parametrize("name", [*CLOUDS, "CLAUDE_CODE_USE_NEXT_CLOUD", "GOOGLE_GENAI_USE_VERTEXAI"])
def test_a_wrapper_is_held_to_the_variables_too(gateway, set_up, name):
    set_up("wrapper", {name: "1"})
    refused = gateway.run("run", "--", "wrapper")
    assert (refused.returncode, refused.stdout) == (1, "") and name in refused.stderr


def test_an_agent_behind_a_wrapper_gets_a_warning(gateway, set_up):
    set_up("wrapper", {})
    assert "the settings of claude are neither checked" in gateway.run("run", "--", "wrapper", "claude").stderr


ROUTES = [
    *[("claude", {name: "1"}, variable) for name, variable in CLOUDS.items()],
    ("gemini", {GEMINI: auth("vertex-ai")}, "GOOGLE_VERTEX_BASE_URL"),
    ("codex", {CODEX: 'model_provider = "ollama"'}, "CODEX_OSS_BASE_URL"),
]


@pytest.mark.parametrize(("program", "given", "variable"), ROUTES, ids=[case[2] for case in ROUTES])
def test_a_route_that_is_an_upstream_or_the_gateways_is_started(gateway, provider, set_up, program, given, variable):
    gateway.start(settings=f'[upstreams.cloud]\nurl = "{provider.url}/cloud"')
    through = f"http://127.0.0.1:{gateway.port}/cloud/v1"
    for url, status in [(f"{provider.url}/cloud/v1", 1), (through, 0)]:
        set_up(program, given | {variable: url})
        assert f"{variable}={through}\n" in gateway.output("run", "--", program)
        assert gateway.run("doctor").returncode == status


def test_doctor_knows_that_codex_ignores_the_sdks_variable(gateway, set_up):
    set_up("codex", {"OPENAI_BASE_URL": f"http://127.0.0.1:{gateway.start().port}/openai/v1"})
    assert "FAIL agent codex: its traffic would not go through" in gateway.run("doctor").stdout


def test_opencode_is_left_only_the_providers_that_lead_to_the_gateway(gateway, provider, set_up):
    def enabled():
        [line] = [line for line in gateway.output("run", "--", "opencode").splitlines() if "CONFIG_CONTENT=" in line]
        return json.loads(line.partition("=")[2])["enabled_providers"]

    providers = {"own": {"options": {"baseURL": provider.url}}, "groq": {"options": {"apiKey": "made-up"}}}
    set_up("opencode", {OPENCODE: {"provider": providers}, "GEMINI_API_KEY": "made-up"})
    assert enabled() == ["anthropic", "openai", "google", "own"]
    gateway.write(OPENCODE, {"provider": providers, "enabled_providers": ["groq", "own"]})
    assert enabled() == ["own"]


def test_a_provider_of_codexs_own_gets_the_pass_and_no_argument_shows_it(gateway, provider, set_up):
    gateway.write("held", "held-key-1")
    key = gateway.start(upstream='key_file = "held"', settings=KEYS).key("ann")
    azure = (
        f'model_provider = "azure"\n[model_providers.azure]\nbase_url = "{provider.url}/openai"\nenv_key = "AZURE_KEY"'
    )
    set_up("codex", {CODEX: azure, "TOOLGATE_KEY": key})
    lines = gateway.output("run", "--", "codex").splitlines()
    assert 'model_providers.azure.env_http_headers.x-toolgate-key="TOOLGATE_KEY"' in lines
    assert {line.partition("=")[0] for line in lines if "tgr_" in line} == {
        "AZURE_KEY",
        "CODEX_API_KEY",
        "TOOLGATE_KEY",
    }
    assert key not in str(lines)


def test_a_subscription_is_served_with_the_gateways_key_and_both_commands_say_who_pays(gateway, provider, set_up):
    login = {"home/.claude/.credentials.json": {"claudeAiOauth": {"accessToken": "made-up"}}}
    set_up("claude", login | {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{gateway.start().port}/anthropic"})
    assert "pays" not in gateway.run("run", "--", "claude").stderr
    assert "ok   billing of claude-code: the agent's own key or login pays" in gateway.output("doctor")
    gateway.write("held", "held-key-1")
    gateway.configure(upstream='key_file = "held"')
    said = "the gateway's key pays: requests to anthropic are billed to it, and not to your subscription login"
    for elsewhere in [[], ["--gateway", f"http://127.0.0.1:{gateway.port}"]]:
        assert said in gateway.run("run", *elsewhere, "--", "claude").stderr
        assert f"warn billing of claude-code: {said}" in gateway.output("doctor", *elsewhere)
    provider.says([Text("Served.")])
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    assert send(gateway.port, "/anthropic/v1/messages", body, {"authorization": "Bearer made-up"}).status == 200
    assert provider.requests[0].headers["x-api-key"] == "held-key-1"


@pytest.mark.parametrize("has_keys", [False, True])
def test_a_broken_policy_of_a_gateway_elsewhere_is_told(gateway, tmp_path_factory, has_keys):
    gateway.start(settings=KEYS * has_keys)
    laptop = type(gateway)(tmp_path_factory.mktemp("laptop"), gateway.provider)
    laptop.env |= {"TOOLGATE_URL": gateway.admin_url, "TOOLGATE_KEY": gateway.key("ann") if has_keys else ""}
    laptop.env["PATH"] = ""
    assert laptop.run("doctor").returncode == 0
    gateway.write("policy.toml", "misspelt = 1")
    report = laptop.run("doctor")
    assert report.returncode == 1 and "FAIL policy" in report.stdout and ("misspelt" in report.stdout) != has_keys
    assert "policy is broken" in laptop.run("run", "--", "/bin/true").stderr
    gateway.configure(settings='mode = "observe"\n' + KEYS * has_keys)
    assert "The policy stops nothing" in laptop.output("doctor")
