"""Real agents that have only a toolgate key, on two replicas behind nginx."""

import subprocess

import pytest

from harness.gateway import KEYS, POLICY, Gateway
from harness.script import PATIENCE, Pause, Raw, Text, Think
from harness.servers import free_port, load_balancer


@pytest.mark.parametrize("real", ["claude-code", "codex", "gemini-cli", "dsh", "agents-sdk-responses"], indirect=True)
def test_a_task_is_finished_although_a_replica_is_killed(real, gateway, provider, postgres, tmp_path, request):
    database, port, admin_port = (postgres, postgres.new_database()), free_port(), free_port()
    replicas = [Gateway(tmp_path / name, provider, database) for name in "ab"]
    for replica in replicas:
        replica.env["PROVIDER_KEY"] = "held-key-1"
        request.addfinalizer(replica.start(settings=KEYS, upstream='key_env = "PROVIDER_KEY"').stop)
    gateway.config.write_text("")
    gateway.env = {name: value for name, value in gateway.env.items() if not name.endswith("API_KEY")}
    gateway.env |= {"TOOLGATE_URL": f"http://127.0.0.1:{port}", "TOOLGATE_KEY": replicas[0].key("ann")}
    provider.says(
        [Think("One."), real.shell("touch denied-1")],
        [Think("Two."), real.shell("touch allowed-1")],
        [Think("Three."), real.shell("touch denied-2"), real.shell("touch allowed-2")],
        Raw([pause := Pause()]),
        [Think("Four."), real.shell("touch allowed-3")],
        [Text("All done.")],
    )
    with (
        load_balancer(tmp_path, replicas, port, admin_port),
        gateway.spawn("run", "--", *real.command("make the files"), cwd=real.project, stdout=subprocess.PIPE) as agent,
    ):
        assert pause.reached.wait(PATIENCE)
        [serving] = [replica for replica in replicas if provider.requests[-1].connection[1] in replica.open_ports()]
        serving.stop()
        assert "All done." in agent.communicate(timeout=2 * PATIENCE)[0]
    assert real.created() == ["allowed-1", "allowed-2", "allowed-3"]
    assert ["forbidden" in result for result in provider.requests[-1].results] == [True, False, True, False, False]
    assert all("held-key-1" in repr(own.headers) and "tgk_" not in repr(own) for own in provider.requests)
    verdicts = serving.events("verdict")
    assert {verdict["principal"] for verdict in verdicts} == {"ann"} and len(verdicts) == 5
    assert len({event["writer"] for event in serving.events("request")}) == 2 and "intact" in serving.output(
        "audit", "verify"
    )


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
@pytest.mark.parametrize("real", ["claude-code", "codex", "gemini-cli", "opencode", "crush", "dsh"], indirect=True)
def test_the_denies_of_a_repository_hold(real, gateway, provider, is_remote):
    gateway.env["PROVIDER_KEY"] = "held-key-1"
    gateway.start(policy="", **({"settings": KEYS, "upstream": 'key_env = "PROVIDER_KEY"'} if is_remote else {}))
    if is_remote:
        gateway.env |= {"TOOLGATE_URL": f"http://127.0.0.1:{gateway.port}", "TOOLGATE_KEY": gateway.key("ann")}
    (real.project / ".toolgate.toml").write_text(POLICY)
    provider.says([real.shell("touch denied-1")], [real.shell("touch allowed-1")], [Text("All done.")])
    gateway.output("run", "--", *real.command("make the files"), cwd=real.project)
    assert (real.project / "allowed-1").exists() and not (real.project / "denied-1").exists()
    assert ".toolgate.toml says" in provider.requests[-1].results[0]
