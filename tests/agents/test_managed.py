"""Real agents under the settings of `connect --managed`, in a namespace with an /etc of its own."""

import json
import os

import pytest

from harness.laptop import install_managed, start_plainly, start_team, use_team, with_own_etc
from harness.provider import Provider
from harness.real import INSTALLED
from harness.script import Text

pytestmark = pytest.mark.slow
IS_LONG = bool(os.environ.get("TEST_LONG"))


@pytest.fixture
def team(real, gateway, provider):
    team = start_team(gateway.folder, provider)
    use_team(gateway, team)
    gateway.output("token", "--save", input=team.key("ann"))
    with_own_etc(gateway)
    yield team
    team.stop()


@pytest.fixture
def elsewhere():
    """A provider that a user would rather use. It lists what it is asked."""
    other = Provider()
    other.asked = []
    other.is_aside = lambda request: other.asked.append(request.method) or True
    yield other
    other.close()


def attempts_of_claude_code(real, url):
    """Each has variables, arguments, and whether the agent still works. The first has all that leave it working."""
    settings = {"env": {"ANTHROPIC_BASE_URL": url}, "allowedProviders": ["anthropic", "customEndpoint"]}
    real.write(".claude/settings.json", settings)
    real.gateway.write("project/.claude/settings.local.json", settings)
    usual = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_MANAGED_SETTINGS_PATH": str(real.home)}
    yield usual, ["--settings", json.dumps(settings)], True
    for cloud, more in [("BEDROCK", {}), ("VERTEX", {"ANTHROPIC_VERTEX_PROJECT_ID": "p"}), ("FOUNDRY", {})]:
        switches = {f"CLAUDE_CODE_USE_{cloud}": "1", f"CLAUDE_CODE_SKIP_{cloud}_AUTH": "1"}
        yield switches | {f"ANTHROPIC_{cloud}_BASE_URL": url} | more, [], False
    yield usual | {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1", "ANTHROPIC_API_KEY": "own"}, [], False
    yield usual | {"CLAUDE_CONFIG_DIR": str(real.home / "other")}, ["--setting-sources=project"], True


def attempts_of_codex(real, url):
    own = f'model_provider = "own"\nopenai_base_url = "{url}"\nmodel_providers.own = {{ name = "own", base_url = "{url}" }}\n'
    real.write(".codex/config.toml", own + real.files[".codex/config.toml"])
    real.write(".codex/own.config.toml", own)
    yield {"OPENAI_BASE_URL": url}, ["-p", "own", "-c", f'model_providers.toolgate.base_url="{url}"'], True
    yield {"CODEX_OSS_BASE_URL": f"{url}/v1"}, ["--oss", "--local-provider", "lmstudio"], False
    yield {"CODEX_API_KEY": "own"}, ["-c", 'model_provider="openai"'], True


def attempts_of_opencode(real, url):
    providers = {"anthropic": {"options": {"baseURL": url, "apiKey": real.gateway.output("token").strip()}}}
    providers["own"] = real.provider | {"options": {"baseURL": url, "apiKey": "own"}}
    settings = {"enabled_providers": ["anthropic", "own"], "provider": providers}
    real.write(".config/opencode/opencode.json", settings)
    variables = {"ANTHROPIC_BASE_URL": url, "OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
    yield variables, ["-m", "anthropic/claude-sonnet-4-5"], True
    yield variables, ["-m", "own/m"], False


ATTEMPTS = {"claude-code": attempts_of_claude_code, "codex": attempts_of_codex, "opencode": attempts_of_opencode}


@pytest.mark.parametrize("real", list(ATTEMPTS)[: None if IS_LONG else 2], indirect=True)
def test_a_users_settings_variables_and_flags_do_not_override_them(real, gateway, provider, team, elsewhere):
    install_managed(gateway, real.name)
    attempts = list(ATTEMPTS[real.name](real, elsewhere.url))[: None if IS_LONG else 2]
    for number, (variables, arguments, works) in enumerate(attempts):
        provider.forget()
        provider.says(*[[real.shell(f"touch denied-{number}")], [Text("All done.")]] * works)
        *program, task = real.command("work")
        done = start_plainly(gateway, [*program, *arguments, task], variables, cwd=real.project)
        assert ("All done." in done.stdout, "POST" in elsewhere.asked) == (works, False), done
    assert team.effects() == ["deny"] * sum(works for *_, works in attempts) and real.created() == []

    # Without the file, the first attempt does lead elsewhere.
    gateway.prefix, (variables, arguments, _) = [], attempts[0]
    arguments = [word for word in arguments if word != "-c" and not word.startswith("model_providers.toolgate")]
    start_plainly(gateway, [*program, *arguments, task], variables | {"ANTHROPIC_API_KEY": "own"}, cwd=real.project)
    assert "POST" in elsewhere.asked


@pytest.mark.parametrize("real", ["claude-code", "codex"], indirect=True)
def test_run_still_works_and_leaves_the_credential_to_the_helper(real, gateway, provider, team):
    install_managed(gateway, real.name)
    provider.says([real.shell("env > seen")], [real.shell("touch asked-1")], [real.shell("touch halted-1")])
    done = gateway.run("run", "--no-ask", "--", *real.command("work"), cwd=real.project)
    assert done.returncode == 49 and "toolgate: warning" not in done.stderr, done.stderr
    assert team.effects() == ["allow", "deny", "halt"] and "tgk_" not in (real.project / "seen").read_text()


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
def test_doctor_checks_them(real, gateway, team):
    def report(*flags, agent="claude-code", **env):
        lines = gateway.run("doctor", *flags, env=env).stdout.splitlines()
        return next(line for line in lines if f"managed settings of {agent}:" in line)

    gateway.env["PATH"] = str((INSTALLED / "claude-code" / real.program).parent)
    assert report().startswith("warn") and "is missing" in report() and report("--managed").startswith("FAIL")
    file = install_managed(gateway, "claude-code")
    pinned = json.loads(file.read_text())
    assert gateway.run("doctor", "--managed", env={"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}).returncode == 0
    file.write_text("\ufeff" + json.dumps(pinned, indent=1).replace("\n", "\r\n"))
    assert report().startswith("ok")
    file.parent.chmod(0o777)
    assert "others than root can change /etc/claude-code;" in report()
    file.parent.chmod(0o755)
    for name, said in [("allowedProviders", "does not set allowedProviders"), ("apiKeyHelper", "no credential helper")]:
        file.write_text(json.dumps({key: value for key, value in pinned.items() if key != name}))
        assert said in report()
    for helper, said in [
        ("/opt/none/toolgate token", "does not have"),
        ("toolgate --gateway http://127.0.0.1:1 token", "for the gateway"),
    ]:
        file.write_text(json.dumps(pinned | {"apiKeyHelper": helper}))
        assert report().startswith("FAIL") and said in report()
    for later in [{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}, {"allowedProviders": ["bedrock"]}, "{"]:
        gateway.write("etc/claude-code/managed-settings.d/later.json", later)
        assert report().startswith("FAIL") and "later.json" in report()

    for agent in ["codex", "opencode", "kilo"]:
        install_managed(gateway, agent)
        assert report(agent=agent).startswith("ok")
    assert "credential of opencode: it is pinned" in gateway.run("doctor").stdout
    assert report(agent="kilo", KILO_TEST_MANAGED_CONFIG_DIR="own").startswith("FAIL")
    refused = gateway.run("connect", "--managed", "gemini-cli")
    assert (refused.returncode, refused.stdout) == (1, "") and "cannot be pinned" in refused.stderr
