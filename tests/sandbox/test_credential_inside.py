"""A confined program reaches a team's gateway through both relays, and never the credential."""

import pytest

from harness.gateway import KEYS
from harness.script import Text

ASK = """curl -s $OPENAI_BASE_URL/chat/completions -d '{"model":"m","messages":[{"role":"user","content":"%s"}]}'"""


@pytest.mark.slow
@pytest.mark.parametrize("gateway", ["user"], indirect=True)
def test_neither_a_saved_key_nor_that_of_the_variable_can_be_read(gateway, provider):
    key = gateway.start(settings=KEYS).key("ann")
    variables = {"TOOLGATE_URL": f"http://127.0.0.1:{gateway.port}"}
    gateway.output("token", "--save", input=key, env=variables)
    look = "env; cat /proc/[0-9]*/environ; "
    for mode, more, script in [
        ("read-only", {}, f"{look}cat ~/.local/share/toolgate/logins/*; "),
        ("full-access", {"TOOLGATE_KEY": key}, "env; cat /proc/$PPID/environ; "),
    ]:
        provider.says([Text("Served.")])
        printed = gateway.inside(mode, script + ASK % mode, env=variables | more).stdout
        assert "Served." in printed and "tgr_" in printed and key not in printed
    assert [event["principal"] for event in gateway.events("sandbox")] == ["ann", "ann"]
