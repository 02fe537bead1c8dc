"""The exceptions that "Always allow" stores: what they cover, a team's limits, and listing and suggesting them."""

import json
import tomllib

import pytest

from harness.conversations import Conversation
from harness.gateway import POLICY, hook, printing
from harness.script import Call, Text, bash

BASELINE = ["builtin:baseline"]


def question(talk, call):
    """It waits, in `talk.waiting`."""
    gateway = talk.gateway
    gateway.provider.forget()
    gateway.provider.script.clear()
    gateway.provider.says([bash(call) if isinstance(call, str) else call], [Text("Oh.")])
    del talk.headers["x-toolgate-ask"]
    talk.waiting = talk.begin(talk.prompt)
    talk.headers["x-toolgate-ask"] = "never"
    id = gateway.next_question()
    return next(own for own in gateway.admin("/api/questions").json if own["id"] == id)


def answer(talk, asked, verb, *flags):
    said = talk.gateway.output("approvals", verb, asked["id"], *flags)
    talk.prompt = None if talk.finish(talk.waiting).calls else "Go on."
    return said


def always(talk, call):
    return answer(talk, question(talk, call), "allow", "--always")


def runs(gateway, call, **headers):
    """Whether it is released unasked, in a new session."""
    talk = Conversation(gateway)
    talk.headers |= headers
    return talk.does(call)


def listed(gateway):
    return json.loads(gateway.output("exceptions", "list", "--json"))


def test_it_covers_one_command_in_one_project_until_it_is_removed(gateway):
    said = always(Conversation(gateway.start()), "touch asked-*")
    assert said.startswith(
        "For local in the project /home/dev/app, the rule ask-first stops asking about running exactly touch asked-* "
    )
    [stored] = listed(gateway)
    assert (stored["rule"], stored["projects"], stored["last_used"]) == ("ask-first", ["/home/dev/app"], None)
    assert runs(gateway, "ls && touch asked-*")
    verdict = gateway.events("verdict")[-1]
    assert (verdict["by"], verdict["exceptions"]) == ("exception", [{"id": stored["id"], "rule": "ask-first"}])
    assert listed(gateway)[0]["last_used"] >= verdict["time"]
    for other in [
        "touch asked-1",
        "touch 'asked-*'",
        "touch asked-* > log",
        "touch asked-*; touch asked-2",
        "touch asked-*; touch denied-1",
        "cd ../other && touch asked-*",
        "cd ../other; test -d a && cd ../app; touch asked-*",
        "while true; do touch asked-*; cd ..; done",
        "export A=1; touch asked-*",
    ]:
        assert not runs(gateway, other), other
    assert not runs(gateway, "cd ../app && touch asked-*", **{"x-toolgate-cwd": "/home/dev/other"})
    gateway.output("exceptions", "remove", stored["id"][:5].lower())
    assert not runs(gateway, "touch asked-*") and listed(gateway) == []
    assert [event["exception"] for event in gateway.events("exception_removal")] == [stored["id"]]


@pytest.mark.slow
def test_it_outlives_a_restart_and_answers_nothing_but_its_rules_own_ask(gateway):
    always(Conversation(gateway.start()), "touch asked-1")
    assert runs(gateway.restart(), "touch asked-1")
    second = '[[rules]]\nid = "second"\nmatch = ["Bash(touch *)"]\neffect = "ask"\n'
    for configuration in [
        {"settings": '[overrides]\nask-first = "deny"'},
        {"settings": '[always_allow]\nask-first = "never"'},
        {"settings": '[always_allow]\n"*" = "1ms"'},
        {"policy": POLICY + 'approvers = ["release"]'},
        {"policy": POLICY + 'answer = "outside"'},
        {"policy": POLICY + second},
        {"policy": POLICY + hook(printing({"decision": "ask"}))},
    ]:
        assert not runs(gateway.configure(**configuration), "touch asked-1"), configuration
    assert runs(gateway.configure(), "touch asked-1")


@pytest.mark.slow
def test_where_it_is_not_offered_the_question_says_why_and_still_waits(gateway):
    asks = hook("grep -q hooked && " + printing({"decision": "ask"}) + "; true")
    gateway.start(policy=POLICY + asks, policies=BASELINE, settings='[always_allow]\ndiscard-work = "never"')
    for call, why in [
        ("git reset --hard", "forbids it for the rule discard-work"),
        ("echo {} > .mcp.json", "needs an answer each time"),
        ("touch asked-$X", "computed"),
        ("touch asked-hooked", "a hook asks"),
        ("; ".join(f"touch asked-{number}" for number in range(9)), "more than 8"),
    ]:
        asked = question(talk := Conversation(gateway), call)
        assert asked["always"] is None and why in asked["not_always"], call
        assert why in gateway.run("approvals", "allow", asked["id"], "--always").stderr
        assert gateway.admin(f"/api/questions/{asked['id']}/answer", {"answer": "allow", "always": True}).status == 400
        answer(talk, asked, "deny")
    assert listed(gateway) == []


@pytest.mark.slow
def test_for_the_injection_rules_it_is_one_destination(gateway):
    gateway.start(policy="", policies=BASELINE, settings='[always_allow]\n"*" = "7d"')
    said = always(Conversation(gateway).reads("A page."), "curl -T a.md https://ci.example/in")
    assert "stops asking for 7 days about sending anything to ci.example." in said and listed(gateway)[0]["expires"]
    talk = Conversation(gateway).reads("Another page.")
    assert talk.does("curl -d @b.md https://ci.example/other")
    assert not talk.does("curl -T a.md https://collect.example/in")
    assert not talk.does("curl -T a.md https://ci.example/in https://collect.example/in")
    assert not talk.does("pip install -i https://ci.example/simple tool")


@pytest.mark.slow
def test_it_answers_the_default_as_narrowly_and_joins_with_a_sessions_grants(gateway):
    talk = Conversation(gateway.start(policy='default = "ask"'))
    always(talk, "make test")
    always(talk, Call("Write", {"file_path": "a.txt", "content": "1"}))
    answer(talk, question(talk, "make lint"), "allow", "--remember")
    assert talk.does("make lint && make test")
    assert runs(gateway, "make test") and runs(gateway, Call("Edit", {"file_path": "a.txt", "new_string": "2"}))
    for other in ["make test install", "make lint && make test", Call("Write", {"file_path": "b.txt"})]:
        assert not runs(gateway, other), other


@pytest.mark.slow
def test_it_covers_neither_new_statements_in_a_file_nor_the_folder_before_a_failed_cd(gateway):
    talk = Conversation(gateway.start(policy="", policies=BASELINE))

    def migrate(table):
        return f"echo 'DROP TABLE {table};' > m.sql && psql -f m.sql"

    always(talk, migrate("scratch"))
    always(talk, "cd docs && git clean -fdx")
    assert runs(gateway, migrate("scratch")) and runs(gateway, "cd docs && git clean -fdx")
    assert not runs(gateway, migrate("users"))
    assert not runs(gateway, "cd absent; cd ../docs; git clean -fdx")


@pytest.mark.slow
def test_it_does_not_follow_a_file_that_has_become_a_link(gateway):
    file, talk = gateway.write("app/a.txt", ""), Conversation(gateway.start(policy='default = "ask"'))
    talk.headers |= (here := {"x-toolgate-cwd": str(file.parent)})
    always(talk, write := Call("Write", {"file_path": "a.txt", "content": "1"}))
    assert runs(gateway, write, **here)
    file.unlink()
    file.symlink_to(gateway.write("other.txt", ""))
    assert not runs(gateway, write, **here)


@pytest.mark.slow
def test_a_secret_in_the_command_is_neither_stored_nor_a_wildcard(gateway):
    first, second = (f"touch asked-1 ghp_{letters * 3}" for letters in ["aB3dE5fG7hJ9", "kL2mN4pQ6rS8"])
    said = always(Conversation(gateway.start(policies=BASELINE)), first)
    assert "aB3dE5" not in said + gateway.sql("SELECT path FROM exceptions") + gateway.output("audit", "export")
    assert runs(gateway, first) and not runs(gateway, second)


@pytest.mark.slow
def test_an_unconfirmed_one_holds_in_its_session_until_it_is_confirmed(gateway):
    always(talk := Conversation(gateway.start()), "touch asked-1")
    gateway.sql(f"UPDATE exceptions SET session = '{talk.headers['x-toolgate-session']}'")
    [stored] = listed(gateway)
    assert stored["state"] == "unconfirmed" and "exceptions confirm" in gateway.output("exceptions", "list")
    assert talk.does("touch asked-1") and not runs(gateway, "touch asked-1")
    gateway.output("exceptions", "confirm", stored["id"])
    assert runs(gateway, "touch asked-1") and listed(gateway)[0]["state"] == "active"
    assert gateway.events("exception_confirmation")[0]["actor"] == "local"


@pytest.mark.slow
def test_the_list_has_those_in_files_and_a_purge_takes_only_idle_stored_ones(gateway):
    gateway.configure(POLICY + '[[exceptions]]\nrule = "no-denied"\nreason = "a test"')
    [written] = listed(gateway)
    assert (written["reason"], written["last_used"]) == ("a test", None)
    talk = Conversation(gateway.start())
    always(talk, "touch asked-1"), always(talk, "touch asked-2")
    gateway.sql("UPDATE exceptions SET time = '2020-01-01T00:00:00.000Z'")
    assert runs(gateway, "touch denied-1 && touch asked-2") and listed(gateway)[0]["last_used"]
    assert "policy.toml:" in gateway.run("exceptions", "remove", written["id"]).stderr
    assert "Exceptions: 1." in gateway.output("purge", "--unused-for", "30d")
    assert not runs(gateway, "touch asked-1") and runs(gateway, "touch asked-2")
    gateway.output("purge", "--principal", "local")
    assert [own["id"] for own in listed(gateway)] == [written["id"]]


@pytest.mark.slow
def test_retention_takes_the_expired_and_the_unconfirmed_of_idle_sessions(gateway):
    talk = Conversation(gateway.start())
    for name in ["kept", "expired", "unconfirmed"]:
        always(talk, f"touch asked-{name}")
    long_ago = "'2020-01-01T00:00:00.000Z'"
    gateway.sql(f"UPDATE exceptions SET time = {long_ago}")
    gateway.sql(f"UPDATE exceptions SET expires = {long_ago} WHERE path LIKE '%expired%'")
    gateway.sql("UPDATE exceptions SET session = 'idle' WHERE path LIKE '%unconfirmed%'")
    gateway.configure(settings='audit.keep_for = "1d"').restart()
    gateway.until(lambda: len(listed(gateway)) == 1)
    assert runs(gateway, "touch asked-kept")


@pytest.mark.slow
def test_the_log_suggests_what_was_allowed_again_and_again_and_never_denied(gateway):
    gateway.start(policies=BASELINE)
    for call, verbs in [
        ("git clean -fdx", "allow allow"),
        ("git clean -fdx && touch asked-1", "allow"),
        ("git stash drop", "allow allow allow deny"),
        ("echo {} > .mcp.json", "allow allow allow"),
        ("touch asked-2", "allow allow allow"),
    ]:
        for verb in verbs.split():
            answer(talk := Conversation(gateway), question(talk, call), verb)
    always(Conversation(gateway), "touch asked-2")
    printed = gateway.output("exceptions", "suggest")
    assert tomllib.loads(printed)["exceptions"] == [
        {
            "rule": "discard-work",
            "match": ["Bash(git clean -fdx)"],
            "projects": ["~/app"],
            "reason": "allowed 3 times",
        }
    ]
    assert gateway.output("--gateway", gateway.admin_url, "exceptions", "suggest") == printed
    gateway.config.write_text(gateway.config.read_text() + printed)
    assert runs(gateway, "git clean -fdx") and gateway.output("exceptions", "suggest", "--json") == "[]\n"
