"""What the commands of real agents see of the credential, under `run` and after `connect`."""

import json
import re

import pytest

from harness.exchange import send
from harness.laptop import printed_json, sign_in_to_team, start_plainly, start_relay, start_team, use_team
from harness.script import Text

pytestmark = pytest.mark.slow


def long(*names):
    return [pytest.param(name, marks=pytest.mark.long) for name in names]


def seen_by(real):
    return (real.project / "seen").read_text()


@pytest.mark.parametrize(
    "real",
    ["claude-code", "codex", *long("gemini-cli", "opencode", "crush", "dsh", "agents-sdk-responses")],
    indirect=True,
)
def test_under_run_no_command_sees_the_key(real, gateway, provider, request):
    team = start_team(gateway.folder, provider)
    request.addfinalizer(team.stop)
    use_team(gateway, team)
    provider.says([real.shell("env > seen")], [Text("All done.")])
    gateway.output("run", "--", *real.command("look"), cwd=real.project, env={"TOOLGATE_KEY": team.key("ann")})
    assert "PATH=" in seen_by(real) and "tgk_" not in seen_by(real)
    assert [verdict["principal"] for verdict in team.events("verdict")] == ["ann"]


@pytest.mark.parametrize("real", ["claude-code", *long("codex", "gemini-cli")], indirect=True)
def test_after_connect_the_agent_works_past_the_tokens_expiry(real, gateway, provider, request):
    issuer, team = sign_in_to_team(gateway, request, seconds=4)
    if real.name == "gemini-cli":
        start_relay(gateway, request)
    printed = gateway.output("connect", real.name)
    match real.name:
        case "claude-code":
            real.write(".claude/settings.json", json.loads(printed_json(printed)))
        case "codex":
            lines = re.findall(r"(?m)^    (model_provider.*toolgate.*\n)", printed)
            real.write(".codex/config.toml", "".join(lines) + real.files[".codex/config.toml"])
        case _:
            gateway.env |= dict(re.findall(r"export (GOOGLE_GEMINI_BASE_URL)=(\S+)", printed), GEMINI_API_KEY="any")

    def once_the_token_has_expired(_):
        bearer = {"authorization": f"Bearer {gateway.output('token').strip()}"}
        team.until(lambda: send(team.port, "/~toolgate", None, bearer, "GET").status == 401)
        issuer.change(seconds=600)
        return [real.shell("env > seen")]

    provider.says(once_the_token_has_expired, [Text("All done.")])
    done = start_plainly(gateway, real.command("look"), cwd=real.project)
    assert "All done." in done.stdout, done
    assert "PATH=" in seen_by(real) and "eyJ" not in seen_by(real)

    # `run` still works with those settings.
    provider.forget()
    provider.says([Text("Also under run.")])
    assert "Also under run." in gateway.output("run", "--", *real.command("again"), cwd=real.project)
