"""Allowed models, rates, open requests, budgets, the queue, and fallbacks."""

import re

import pytest

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.exchange import Exchange, send
from harness.gateway import KEYS
from harness.provider import Provider
from harness.quotas import member, quota
from harness.script import Pause, Raw, Text, bash
from harness.servers import free_port


def test_only_the_listed_models_can_be_used(gateway, provider, api):
    gateway.start(
        settings=KEYS + quota(principals=["ann"], models=["small-*"]) + quota(principals=["bob"], models=["M"])
    )
    provider.says([Text("Hi.")])
    refused = member(gateway, "ann", api).begin("go").done()
    assert refused.status == 403 and "small-*" in refused.json["error"]["message"]
    bob = member(gateway, "bob", api)
    assert bob.step("go").text == "Hi."
    assert (
        send(
            gateway.port, "/openai/deployments/big/chat/completions", {"model": "m", "messages": []}, bob.headers
        ).status
        == 403
    )


def test_a_rate_is_for_each_principal_and_says_when_to_come_back(gateway, provider):
    gateway.start(settings=KEYS + quota(requests_per_minute=2))
    provider.says(*[[Text("Hi.")]] * 3)
    ann = member(gateway, "ann")
    ann.step("1"), ann.step("2")
    refused = ann.begin("3").done()
    assert refused.status == 429 and 1 <= int(refused.headers["retry-after"]) <= 31
    assert member(gateway, "bob").step("other").text == "Hi."


def test_open_requests_are_counted_until_they_end(gateway, provider):
    gateway.start(settings=KEYS + quota(groups=["dev"], shared=True, open_requests=1))
    ann, bob = (member(gateway, name, apis.CHAT, "--group", "dev") for name in ["ann", "bob"])
    provider.says([pause := Pause()], [Text("Hi.")])
    exchange = ann.begin("1")
    assert pause.reached.wait(60) and bob.begin("2").done().status == 429
    exchange.hang_up(), pause.hung_up.wait(60)
    gateway.until(lambda: gateway.metric("toolgate_streams_open") == 0)
    assert bob.step().text == "Hi."


@pytest.mark.parametrize("period", ["day", "month"])
def test_a_spent_budget_halts_the_turn_on_every_replica_and_says_when_it_resets(replicas, provider, api, period):
    for replica in replicas:
        replica.start(settings=KEYS + quota(principals=["ann"], **{f"tokens_per_{period}": 200}))
    ann = member(replicas[0], "ann", api)
    provider.says([bash("ls")], [bash("pwd")], [Text("Hi.")])
    ann.step("go")
    ann.gateway = replicas[1]
    assert ann.step().commands == ["pwd"]
    ann.gateway = replicas[0]
    day = "01" if period == "month" else r"\d\d"
    assert re.search(
        rf"budget of 200 tokens for ann is spent; it resets on \d{{4}}-\d\d-{day} at 00:00 UTC", ann.step().text
    )
    assert member(replicas[1], "bob", api).step("other").text == "Hi."
    asks_usage = [request.body.get("stream_options") == {"include_usage": True} for request in provider.requests]
    assert asks_usage == [api is apis.CHAT] * 2 + [False]


def test_a_group_can_share_a_budget_of_dollars_and_a_model_needs_a_price_for_that(gateway, provider):
    gateway.write("prices.toml", "m = { input = 10000, output = 0 }")
    gateway.start(
        settings='telemetry.prices = "prices.toml"\n' + KEYS + quota(groups=["dev"], shared=True, usd_per_month=1)
    )
    ann, bob = (member(gateway, name, apis.ANTHROPIC, "--group", "dev") for name in ["ann", "bob"])
    unpriced = send(gateway.port, "/anthropic/v1/messages", {"model": "new", "messages": []}, ann.headers)
    assert unpriced.status == 403 and "no price" in unpriced.json["error"]["message"]
    provider.says([Text("Hi.")])
    ann.step("go")
    assert "$1 for the group dev is spent" in bob.step("other").text
    assert [tally["amount"] for tally in gateway.admin("/api/tallies").json if "cost" in tally["measure"]] == [
        pytest.approx(1.01)
    ]


@pytest.mark.parametrize("second", [0, 1], ids=["same replica", "other replica"])
def test_a_queue_runs_one_main_request_of_a_session_and_lets_the_rest_by(replicas, provider, second):
    for replica in replicas:
        replica.start(settings="limits.queue_sessions = true")
    headers = {"user-agent": "claude-cli/2.1.0 (external, cli)", "x-claude-code-session-id": "s"}

    def begin(replica, prompt, **more):
        path, body = apis.ANTHROPIC.request([apis.ANTHROPIC.prompt(prompt)], True, False)
        return Exchange(replicas[replica].port, path, body, headers | more)

    provider.says([pause := Pause()], [Text("Sub.")], Raw(b"{}"), [Text("Queued.")])
    first = begin(0, "first")
    assert pause.reached.wait(60)
    queued = begin(second, "queued")
    replicas[second].until(lambda: replicas[second].metric("toolgate_streams_open") == 2 - second)
    assert begin(second, "sub-agent", **{"x-claude-code-agent-id": "a"}).done().status == 200
    assert send(replicas[second].port, "/anthropic/v1/messages/count_tokens", {"messages": []}, headers).status == 200
    assert len(provider.requests) == 3
    pause.resume.set()
    assert (first.done().status, queued.done().status) == (200, 200) and b"queued" in provider.requests[3].raw


@pytest.fixture
def spare(gateway):
    spare = Provider()
    gateway.write("held", "spare-key")
    spare.settings = (
        f'[upstreams.dead]\nurl = "http://127.0.0.1:{free_port()}"\n[upstreams.spare]\nurl = "{spare.url}"\n'
    )
    yield spare
    spare.close()
    assert spare.faults == []


@pytest.mark.parametrize(
    "failure", [Raw(b"{}", 429), Raw(b"{}", 529), Raw(b'{"error": "no model m"}', 404)], ids=range(3)
)
def test_a_fallback_takes_over_without_the_clients_credentials(gateway, provider, spare, api, failure):
    agent = Agent(
        gateway.start(settings=spare.settings + 'key_file = "held"', upstream='fallbacks = ["dead", "spare"]'), api
    )
    agent.headers |= dict.fromkeys(["authorization", "x-api-key", "cookie", "x-custom-auth"], "own-secret")
    provider.says(failure)
    spare.says([bash("touch denied-1")], [bash("ls")])
    path, body = api.request([api.prompt("go")], True, False)
    assert agent.read(
        Exchange(gateway.port, path + "&?"["?" not in path] + "key=own-secret", body, agent.headers)
    ).commands == ["ls"]
    sent = repr([(request.path, request.headers) for request in spare.requests])
    assert "own-secret" not in sent and sent.count("spare-key") == 2 and len(provider.requests) == 1
    assert [event["to_upstream"] for event in gateway.events("fallback")] == ["dead", "spare"]
    assert {verdict["upstream"] for verdict in gateway.events("verdict")} == {"spare"}


def test_a_stand_in_takes_a_models_place_if_the_caller_may_use_it(gateway, provider, api):
    gateway.start(upstream='stand_ins = { m = ["big", "small"] }', settings=quota(models=["m", "small"]))
    provider.says(Raw(b'{"error": {"code": "model_not_found"}}', 400), [bash("ls")])
    Agent(gateway, api).step("go")
    request = provider.requests[1]
    assert request.body.get("model") == "small" or "/small:" in request.path
    assert gateway.events("verdict")[0]["model"] == gateway.events("fallback")[0]["to_model"] == "small"


def test_nothing_falls_back_on_the_clients_fault_after_the_first_byte_or_with_a_history_at_the_provider(
    gateway, provider, spare
):
    gateway.start(settings=spare.settings, upstream='fallbacks = ["spare"]')
    provider.says(Raw(b"{}", 400), Raw(b"{}", 401), Raw(b": hello\n\n", broken=True), [Text("Hi.")], Raw(b"{}", 500))
    assert [Agent(gateway, apis.CHAT).begin("go").done().status for _ in range(2)] == [400, 401]
    Agent(gateway, apis.CHAT).begin("go").done()
    chained = ChainedAgent(gateway, apis.RESPONSES)
    chained.step("chained")
    assert chained.begin("on").done().status == 500 and spare.requests == []


def test_when_all_fail_the_client_gets_its_own_upstreams_error(gateway, provider, spare, one_agent):
    gateway.start(settings=spare.settings, upstream='fallbacks = ["spare", "dead"]')
    provider.says(Raw(b"{}", 429, headers={"retry-after": "7"}))
    spare.says(Raw(b"{}", 401))
    response = one_agent.begin("go").done()
    assert (response.status, response.headers["retry-after"]) == (429, "7")


@pytest.mark.parametrize("way", ["compaction", "hang-up"])
def test_no_request_is_free(gateway, provider, way):
    agent = Agent(gateway.start(settings=quota(tokens_per_day=100)), apis.RESPONSES)
    assert send(gateway.port, "/openai/v1/embeddings", {}).status == 403
    if way == "compaction":
        provider.says(Raw(b'{"id": "c", "output": [], "usage": {"input_tokens": 500, "output_tokens": 5}}'))
        assert send(gateway.port, "/openai/v1/responses/compact", {"model": "m", "input": []}).status == 200
    else:
        provider.says([Text("Long."), pause := Pause()])
        exchange = agent.begin("a" * 1000)
        assert pause.reached.wait(60) and exchange.hang_up()
    gateway.until(lambda: gateway.events("request"))
    assert "is spent" in agent.step("on").text


def test_a_history_that_a_fallback_holds_goes_on_there(gateway, provider, spare):
    agent = ChainedAgent(gateway.start(settings=spare.settings, upstream='fallbacks = ["spare"]'), apis.RESPONSES)
    provider.says(Raw(b"{}", 503))
    spare.says([bash("ls")], [bash("pwd")], [Text("Done.")])
    assert agent.turn("go").text == "Done." and len(provider.requests) == 1
