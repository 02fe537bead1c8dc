"""Slack with gateways that share PostgreSQL."""

from harness import apis
from harness.client import Agent
from harness.script import bash

ME = 'U0ME = { principal = "local" }'


def test_a_question_is_posted_once_and_any_replica_takes_its_click_or_updates_it(replicas, provider, slack):
    for count, replica in enumerate(replicas, 1):
        replica.start(settings=slack.settings(replica, ME))
        slack.until(lambda count=count: len(slack.connections) == count)
    a, b = replicas
    commands = [f"touch asked-{number}" for number in range(12)]
    provider.says([bash(command) for command in commands], [bash("touch asked-last")])
    agent = Agent(a, apis.CHAT)
    exchange, questions = agent.begin("go"), [a.next_question() for _ in commands]
    for number, question in enumerate(questions):
        slack.click(slack.message(question), "Allow once", "U0ME", connection=slack.connections[number % 2])
    assert agent.finish(exchange).commands == commands
    assert [slack.message(question, "Allowed once by local (slack)") for question in questions] == slack.messages

    agent.begin()
    question = a.next_question()
    a.until(lambda: question in a.sql("SELECT value FROM memories WHERE kind = 'slack-posts'"))
    a.stop()
    assert slack.message(question, "Cancelled").buttons == {} and len(slack.messages) == len(commands) + 1
    assert b.output("audit", "verify")


def test_a_replica_that_cannot_post_leaves_that_to_another(replicas, provider, slack):
    a, b = replicas
    settings = slack.settings(a, ME)
    a.env["BOT_TOKEN"] = "revoked"
    provider.says([bash("touch asked-1")])
    Agent(a.start(settings=settings), apis.CHAT).begin("go")
    a.log.wait_for("invalid_auth")
    b.start(settings=slack.settings(b, ME))
    assert slack.message(a.next_question()).buttons
