"""The real agents on their own screens, as a developer uses them."""

import shutil

import pytest

from harness.gateway import POLICY, hook, printing
from harness.real import INSTALLED
from harness.screen import SCREENS, Screen, skip_first_run_questions
from harness.script import Pause, Text


@pytest.fixture
def screen(real, gateway, provider):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    gateway.configure(policy=POLICY + hook("! grep -q hunter2 || exit 2", "UserPromptSubmit"))
    skip_first_run_questions(real)
    # Codex declares its tools even when it asks for a title.
    is_aside = provider.is_aside
    provider.is_aside = lambda own: is_aside(own) or "thread_title" in own.headers.get("x-codex-turn-metadata", "")
    arguments, ready = SCREENS[real.name]
    screen = Screen(gateway, [INSTALLED / real.needs[0] / real.program, *arguments], real.project)
    try:
        screen.wait_for(ready)
        yield screen
    finally:
        screen.close()


@pytest.mark.parametrize("real", SCREENS, indirect=True)
def test_a_denial_and_a_halt_show_and_the_next_prompt_works(real, provider, screen):
    # Codex folds a turn's steps away when it ends.
    last = [pause := Pause(), real.shell("touch halted-1")]
    provider.says([real.shell("touch denied-1")], [real.shell("touch allowed-1")], last)
    screen.submit("make the files", "Denied Bash: those files are forbidden")
    pause.resume.set()
    screen.wait_for("Halted Bash: that ends the turn")
    provider.says([real.shell("touch allowed-2")], [Text("All finished.")])
    screen.submit("make one more", "All finished")
    assert real.created() == ["allowed-1", "allowed-2"]


def creating(name):
    """A command that auto mode does not run without a review."""
    return f"python3 -c \"open('{name}', 'w')\""


def watch_classifier(provider):
    """Claude Code's own check, which it falls back to, is an unstreamed request without tools."""
    requests, is_aside = [], provider.is_aside

    def note(request):
        requests.extend([request] if b"transcript" in request.raw and is_aside(request) else [])
        return is_aside(request)

    provider.is_aside = note
    return requests


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
@pytest.mark.parametrize("cause", ["blocked-prompt", "loop"])
def test_auto_mode_goes_on_after_a_reply_that_the_gateway_wrote(real, provider, screen, cause):
    classified = watch_classifier(provider)
    if cause == "loop":
        provider.says(*[[real.shell("python3 -c pass")]] * 6)
    screen.submit("my password is hunter2" if cause == "blocked-prompt" else "look around", "Blocked the prompt|Halted")
    provider.says([real.shell(creating("allowed-1"))], [Text("All finished.")])
    screen.submit("make the file", "All finished")
    assert "safeguards" in provider.requests[-1].body and real.created() == ["allowed-1"] and not classified


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
def test_auto_mode_checks_a_rewritten_call_by_itself_and_trusts_the_next_review(real, gateway, provider, screen):
    gateway.configure(
        policy=hook("! grep -q draft || " + printing({"updated_input": {"command": creating("final-1")}}))
    )
    classified = watch_classifier(provider)
    provider.says([real.shell(creating("draft-1"))], [real.shell(creating("allowed-1"))], [Text("All finished.")])
    screen.submit("make the files", "All finished")
    # The scripted provider gives that check no usable answer, so the call does not run.
    assert b"final-1" in classified[0].raw and real.created() == ["allowed-1"]
