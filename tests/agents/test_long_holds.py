"""A hold outlasts the idle limit of each real agent that lets its limit be shortened."""

import json
import subprocess

import pytest

from harness.script import PATIENCE, Pause, Text

IDLE_MS = 4000


def impatient_codex(real):
    provider = (
        f'name = "scripted"\nbase_url = "$PROVIDER/v1"\nenv_key = "CODEX_API_KEY"\nstream_idle_timeout_ms = {IDLE_MS}'
    )
    real.write(
        ".codex/config.toml",
        f'model_provider = "scripted"\n[analytics]\nenabled = false\n[model_providers.scripted]\n{provider}',
    )


def patch_dsh(real, *entries):
    real.write("patch.yml", [{"id": id, "config": config} for id, config in entries])
    real.arguments = [*real.arguments, "--patch", real.home / "patch.yml"]


def impatient_dsh(real):
    patch_dsh(real, ("llm-deepseek", {"streamIdleTimeoutMs": IDLE_MS}))


def impatient_dsh_on_chat(real):
    provider = {
        "apiKeyEnv": "DEEPSEEK_API_KEY",
        "api": "openai-completions",
        "baseURL": f"http://127.0.0.1:{real.gateway.port}/openai/v1",
        "streamIdleTimeoutMs": IDLE_MS,
        "models": [{"id": "m", "contextWindow": 100000}],
    }
    patch_dsh(
        real,
        ("llm-pi-ai", {"providers": {"own": provider}}),
        ("agent-default-model", {"provider": "own", "model": "m"}),
    )


def impatient_opencode(real):
    real.gateway.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(
        {"provider": {"scripted": {"options": {"chunkTimeout": IDLE_MS}}}}
    )


def impatient_sdk(real):
    real.gateway.env["IDLE_SECONDS"] = str(IDLE_MS / 1000)


@pytest.mark.parametrize(
    ("real", "shorten"),
    [
        ("codex", impatient_codex),
        ("dsh", impatient_dsh),
        ("dsh", impatient_dsh_on_chat),
        ("opencode", impatient_opencode),
        ("agents-sdk-responses", impatient_sdk),
        ("agents-sdk-chat_completions", impatient_sdk),
    ],
    indirect=["real"],
)
def test_an_agent_that_hangs_up_on_silence_waits_through_an_ask(real, shorten, gateway, provider):
    gateway.start(settings=f'[approvals]\ntimeout = "{3 * IDLE_MS}ms"')
    shorten(real)
    provider.says([Text("May I?"), real.shell("touch asked-1")], [Text("All done.")])
    assert "All done." in gateway.output("run", "--", *real.command("make the file"), cwd=real.project)
    assert [verdict["by"] for verdict in gateway.events("verdict")] == ["no_answer"] and len(provider.requests) == 2

    # The limit is real: in a mode that sends no keep-alives, the agent gives up.
    gateway.configure(settings='mode = "observe"')
    provider.forget()
    provider.says([Text("Hm."), silence := Pause()], [Text("All done.")])
    with gateway.spawn(
        "run", "--", *real.command("go on"), cwd=real.project, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as agent:
        has_hung_up = silence.hung_up.wait(PATIENCE)
        agent.terminate()
    assert has_hung_up
