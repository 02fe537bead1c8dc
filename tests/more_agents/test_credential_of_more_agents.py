"""The further agents work through the relay of `run`, and their commands do not see the key."""

import pytest

from harness.laptop import start_team
from harness.script import Text

ONE_OF_EACH = ["copilot-chat", "cline", "pi", "kilo", "openhands", "qwen-code", "mini-swe-agent", "aider", "smolagents"]


@pytest.mark.parametrize("real", ONE_OF_EACH, indirect=True)
def test_no_command_sees_the_key(real, gateway, provider, request):
    team = start_team(gateway.folder, provider)
    request.addfinalizer(team.stop)
    ending = real.ending if hasattr(real, "ending") else [real.finish("Done.")]
    provider.says([Text("Looking.\n\n"), real.shell("env > seen")], ending)
    variables = {"TOOLGATE_URL": team.url, "TOOLGATE_KEY": team.key("ann")}
    gateway.output("run", "--", *real.command("look around"), cwd=real.project, env=variables)
    seen = (real.project / "seen").read_text()
    assert "PATH=" in seen and "tgk_" not in seen
    assert team.events("verdict")[0]["principal"] == "ann"
    # aider ends after one reply.
    provider.script.clear()
