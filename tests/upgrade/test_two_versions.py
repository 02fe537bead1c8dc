"""The upgrade of docs/upgrading.md, with the released program itself. `tests/run long` builds that and runs this."""

import concurrent.futures
import json
import signal

import pytest

from harness import apis
from harness.asking import ClaudeCode
from harness.client import Agent
from harness.gateway import KEYS, ROOT, Gateway
from harness.released import EXPECTED, released_database, replicas_of, resume
from harness.script import PATIENCE, Pause, Text, Think, bash

RELEASED = ROOT / "target/released/toolgate"
ASK_OUTSIDE = 'approvals.answer = "outside"\n'


@pytest.fixture
def versions(tmp_path, provider, postgres):
    """The released version and this one, on the released version's store. Neither is started."""
    if not RELEASED.exists():
        pytest.skip(
            "the released version is not built; tests/install-released needs the commit 9765918 in git's history"
        )
    database = released_database(postgres)
    old, new = (Gateway(tmp_path / name, provider, database) for name in ["old", "new"])
    old.binary = RELEASED
    yield old, new
    old.stop()
    new.stop()


def test_the_old_version_serves_through_the_migration_and_conversations_move_between_the_two(versions, provider):
    old, new = versions
    old.start(policy=EXPECTED["policy"])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        starting, steps = pool.submit(new.start, policy=EXPECTED["policy"]), 0
        while not (steps and starting.done()):
            provider.says([bash("ls")])
            assert Agent(old, apis.CHAT, session="busy").step(f"Step {steps}.").commands == ["ls"]
            steps += 1
        starting.result()

    for api in apis.ALL:
        agent = resume(new, api)
        for number, agent.gateway in enumerate([old, new, old, new]):
            # The provider refuses a history that does not extend the one before.
            provider.says(
                [Think("Hm."), bash("touch denied-1")], [bash(f"touch draft-{number}"), bash("touch denied-2")]
            )
            assert agent.step().commands == [f"touch final-{number}"]

    assert sorted(own["version"] is None for own in replicas_of(new)) == [False, True]
    new.until(lambda: new.metric("toolgate_replicas_differing") == 1)
    totals = json.loads(new.output("report", "--by", "model", "--since", "2000-01-01", "--json"))["totals"]
    assert totals["requests"] == len(new.events("request"))
    old.stop(signal.SIGTERM)
    assert "ERROR" not in old.log.text + new.log.text
    assert len(replicas_of(new)) == 1 and "intact" in new.output("audit", "verify")
    for command in [["serve"], ["audit", "export"]]:
        assert "from a newer toolgate" in old.run(*command).stderr


def test_keys_answers_and_stops_hold_across_the_versions(versions, provider):
    old, new = versions
    key = old.configure(settings=KEYS).key("ann")
    old.start()
    new.start(settings=ASK_OUTSIDE + KEYS)
    for number, (asking, answering) in enumerate([(old, new), (new, old)]):
        agent = ClaudeCode(asking, key=key, session="shared")
        provider.says([bash(f"touch asked-{number}")], [bash(f"touch asked-{number}")])
        exchange = agent.begin(f"Task {number}.")
        question = asking.next_question()
        assert [own["id"] for own in answering.questions()] == [question]
        answering.output("approvals", "allow", question, "--remember")
        assert agent.finish(exchange).commands == [f"touch asked-{number}"]
        agent.gateway = answering
        assert agent.step().commands == [f"touch asked-{number}"]

    later = Agent(old, apis.CHAT, key=new.key("bob"))
    provider.says([Text("Hello.")])
    assert later.step("Hello.").text == "Hello."
    provider.says([Text("Working."), pause := Pause(), bash("ls")])
    exchange = (agent := Agent(old, apis.CHAT, key=key, session="shared")).begin("Go on.")
    assert pause.reached.wait(PATIENCE)
    new.output("sessions", "stop", "shared")
    assert "has stopped" in agent.finish(exchange).text
    new.output("keys", "revoke", "bob")
    assert later.begin("Again.").done().status == 401
    assert "intact" in new.output("audit", "verify")


def test_what_the_guide_says_does_not_hold_beside_an_old_replica(versions, provider):
    old, new = versions
    key = old.configure(settings=KEYS).key("ann")
    old.start()
    new.start(settings=KEYS)
    agent, provider.expects_answers = ClaudeCode(new, key=key), False
    provider.says([bash("touch asked-1")], [Text("It was cancelled.")])
    agent.step("go")
    new.until(lambda: new.events("answer")[-1]["answer"] == "cancelled")
    agent.choose("Allow once")
    assert agent.step().commands == []

    new.output("principals", "disable", "ann")
    assert Agent(new, apis.CHAT, key=key).begin("Hello.").done().status == 401
    provider.says([Text("Hello.")])
    assert Agent(old, apis.CHAT, key=key).step("Hello.").text == "Hello."
