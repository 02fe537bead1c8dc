"""What a request costs: the price table, the spellings of a model, and all that a provider charges for."""

import json
import resource
import subprocess
import sys
import tomllib

import pytest

from harness import apis
from harness.exchange import Exchange, send
from harness.gateway import ROOT
from harness.script import PATIENCE, Head, Pause, Raw, Text, bash

TABLE = tomllib.loads((ROOT / "policies/prices.toml").read_text())
BUDGET = "[[quotas]]\nusd_per_day = 1000\n"
OWN = """
flat = { input = 1, output = 10 }

[m]
input = 1
output = 10
cache_read = 0.1
cache_write = 1.25
long_cache_write = 2.5
web_search = 0.01
regional = 1.1
tiers = { fast = 3, priority = 2, flex = 0.5 }
long_context = { above = 5000, input = 4, output = 20 }
"""
PLAIN = {"input_tokens": 1000, "output_tokens": 100}


def price(model):
    """Of the plain usage, in millionths of a dollar."""
    return 1000 * TABLE[model]["input"] + 100 * TABLE[model]["output"]


def charged(gateway, model, usage=PLAIN, api=apis.ANTHROPIC, answering=None, **fields):
    """The event of a request whose response has this usage and these fields, with its cost in millionths."""
    usage = {"usageMetadata" if api is apis.GEMINI else "usage": usage}
    reply = api.whole(Head(model=answering or model), [Text("Hi.")]) | usage | fields
    gateway.provider.says(Raw(json.dumps(reply).encode(), content_type="application/json"))
    path, body = api.request([api.prompt("go")], False, False)
    done = send(gateway.port, path, body if api is apis.GEMINI else body | {"model": model})
    assert done.status == 200, done.body
    event = gateway.events("request")[-1]
    return event | {"cost": round(event.get("cost_usd", 0) * 1e6, 3)}


def with_own_prices(gateway, prices=OWN, settings=""):
    gateway.write("prices.toml", prices)
    return gateway.start(settings=f'telemetry.prices = "prices.toml"\n{settings}')


@pytest.mark.slow
def test_the_table_is_what_its_script_makes_of_the_pinned_list():
    made = subprocess.check_output([sys.executable, ROOT / "policies/update-prices.py"], text=True)
    assert made == (ROOT / "policies/prices.toml").read_text() and "Copyright (c) Pydantic" in made


@pytest.mark.parametrize(
    ("spelling", "model", "factor"),
    [
        ("claude-opus-5-6", "claude-opus-5-6", 1),
        ("claude-sonnet-5-6[1m]", "claude-sonnet-5-6", 1),
        ("gpt-6.3-astra", "gpt-6.3-astra", 1),
        ("anthropic/claude-opus-5.6", "claude-opus-5-6", 1),
        ("anthropic/claude-4.5-sonnet-20250929:nitro", "claude-sonnet-4-5", 1),
        ("openai/GPT-6.3-Astra-2026-12-11", "gpt-6.3-astra", 1),
        ("anthropic.claude-opus-5-6", "claude-opus-5-6", 1),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5", 1),
        ("us.anthropic.claude-sonnet-5-6", "claude-sonnet-5-6", 1.1),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-6-v1", "claude-opus-5-6", 1.1),
        ("claude-sonnet-4@20250514", "claude-sonnet-4-0", 1),
        ("us.amazon.nova-pro-v1:0", "nova-pro", 1),
        ("openai.gpt-oss-120b-1:0", "gpt-oss-120b", 1),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13", 1),
        ("deepseek/deepseek-v4-pro", "deepseek-v4-pro", 1),
    ],
)
def test_a_model_has_its_price_in_every_spelling(gateway, spelling, model, factor):
    event = charged(gateway.start(settings=BUDGET), spelling)
    assert event["cost"] == pytest.approx(price(model) * factor) and "priced_as" not in event
    assert gateway.metric("toolgate_cost_usd_total", gen_ai_request_model=model)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-haiku-9", "haiku"),
        ("us.anthropic.claude-sonnet-9-v1:0", "sonnet"),
        ("claude-sestina-9", "claude"),
        ("team-gpt-9-astra-preview", "astra"),
        ("codex-auto-review", "codex"),
    ],
)
def test_a_model_without_a_price_costs_as_the_dearest_of_its_family_and_that_is_said(gateway, model, family):
    event = charged(gateway.start(settings=BUDGET), model)
    highest = max(price(name) for name in TABLE if family in name)
    assert family in event["priced_as"] and highest <= event["cost"] <= highest * 1.101
    gateway.log.wait_for(f"`{model}` has no price.*({event['priced_as']})")


def test_the_model_that_answers_counts_too(gateway):
    gateway.start()
    for asked in ["codex-auto-review", "openrouter/auto", "gpt-6-luna"]:
        event = charged(gateway, asked, answering="gpt-6-sol")
        assert event["cost"] == price("gpt-6-sol") and "priced_as" not in event


def test_a_users_prices_extend_the_built_in_ones(gateway):
    own = '"ours" = { input = 1, output = 1 }\n"Claude-Haiku-4.5" = { input = 0, output = 2 }\n"gpt-5" = {}\n'
    own += 'dated = { input = 1, output = 0, later = { from = "2001-01-01", price = { input = 2, output = 0 } } }\n'
    own += 'soon = { input = 1, output = 0, later = { from = "2999-01-01", price = { input = 2, output = 0 } } }\n'
    with_own_prices(gateway, own)
    costs = {"ours": 1100, "claude-haiku-4-5-20251001": 200, "dated": 2000, "soon": 1000}
    costs |= {name: price(name) for name in ["claude-sonnet-4-6", "gpt-5"]}
    assert {model: charged(gateway, model)["cost"] for model in costs} == costs


WRITTEN = PLAIN | {"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 600}}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
GEMINI = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
FOR_12_HOURS = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 600}}


@pytest.mark.parametrize(
    ("api", "usage", "fields", "cost"),
    [
        (apis.ANTHROPIC, WRITTEN, {}, 2000 + 500 + 1500),
        (apis.RESPONSES, PLAIN | {"input_tokens_details": FOR_12_HOURS}, {}, 1000 + 500 + 1500),
        (apis.ANTHROPIC, PLAIN | {"speed": "fast", "service_tier": "standard"}, {}, 6000),
        (apis.ANTHROPIC, PLAIN | {"speed": "standard", "service_tier": "priority"}, {}, 4000),
        (apis.ANTHROPIC, PLAIN | {"inference_geo": "us"}, {}, 2200),
        (apis.ANTHROPIC, PLAIN | {"server_tool_use": {"web_search_requests": 2}}, {}, 22000),
        (apis.RESPONSES, PLAIN, {"service_tier": "priority"}, 4000),
        (apis.RESPONSES, PLAIN, {"service_tier": "default"}, 2000),
        (apis.CHAT, CHAT, {"service_tier": "flex"}, 1000),
        (apis.GEMINI, GEMINI | {"serviceTier": "priority"}, {}, 4000),
        (apis.GEMINI, GEMINI | {"trafficType": "ON_DEMAND_PRIORITY"}, {}, 4000),
        (apis.CHAT, CHAT | {"prompt_tokens": 5000}, {}, 6000),
        (apis.CHAT, CHAT | {"prompt_tokens": 5001}, {"service_tier": "priority"}, 2 * (20004 + 2000)),
        (apis.ANTHROPIC, PLAIN | {"cache_read_input_tokens": 5000}, {}, 24000 + 2000),
    ],
)
def test_all_that_a_provider_charges_for_is_counted(gateway, api, usage, fields, cost):
    assert charged(with_own_prices(gateway), "m", usage, api, **fields)["cost"] == cost


@pytest.mark.parametrize(
    ("model", "api", "usage", "fields", "cost"),
    [
        ("claude-opus-5-5", apis.ANTHROPIC, WRITTEN, {}, 6000 + 400 * 5 + 600 * 8),
        ("claude-opus-5-5", apis.ANTHROPIC, PLAIN | {"speed": "fast"}, {}, 12000),
        ("gpt-6.2-astra", apis.RESPONSES, PLAIN, {"service_tier": "priority"}, 24000),
        ("gpt-6.2-astra", apis.RESPONSES, PLAIN | {"input_tokens": 300_000}, {}, 300_000 * 16 + 6000),
        # The list has no such tier for this model, so it is that of its maker's others.
        ("gemini-3.5-flash", apis.CHAT, CHAT, {"service_tier": "priority"}, 2400 * 1.8),
    ],
)
def test_the_built_in_table_has_the_surcharges(gateway, model, api, usage, fields, cost):
    assert charged(gateway.start(), model, usage, api, **fields)["cost"] == cost


def test_a_streamed_reply_has_its_tier_too(gateway, provider):
    with_own_prices(gateway)
    for api in [apis.CHAT, apis.RESPONSES]:
        stream = b"".join(api.stream(Head(), [Text("Hi.")]))
        for tier in [b"default", b"priority"]:
            provider.says(Raw(stream.replace(b'"model": "m"', b'"model": "m", "service_tier": "%s"' % tier)))
            path, body = api.request([api.prompt("go")], True, False)
            send(gateway.port, path, body)
        usual, faster = (event["cost_usd"] for event in gateway.events("request")[-2:])
        assert faster == pytest.approx(2 * usual)


MESSAGE = PLAIN | {"type": "message"}


@pytest.mark.parametrize(
    ("iterations", "tokens", "cost"),
    [
        ([], 1000, 2000),
        ([MESSAGE], 1000, 2000),
        ([{"type": "compaction", "input_tokens": 4500, "output_tokens": 50}, MESSAGE], 5500, 5000 + 2000),
        ([{"type": "compaction", "input_tokens": 4500, "output_tokens": 50}], 5500, 5000 + 2000),
        ([MESSAGE, PLAIN | {"type": "advisor_message", "model": "claude-opus-5-5"}], 2000, 2000 + 6000),
        ([MESSAGE, PLAIN | {"type": "fallback_message", "model": "claude-opus-5-5"}], 2000, 2000 + 6000),
        ([MESSAGE, PLAIN | {"type": "advisor_message", "model": "unheard-of"}], 2000, 4000),
    ],
)
def test_each_iteration_is_charged_at_the_price_of_its_model(gateway, iterations, tokens, cost):
    event = charged(with_own_prices(gateway), "m", PLAIN | {"iterations": iterations})
    assert (event["usage"]["input_tokens"], event["cost"]) == (tokens, cost)


@pytest.mark.parametrize("ending", ["hung up", "broken"])
def test_a_reply_that_breaks_off_is_charged_for_what_was_written(gateway, provider, api, ending):
    with_own_prices(gateway, "m = { input = 0, output = 1000000 }", "[[quotas]]\nusd_per_day = 900")
    parts = list(api.stream(Head(), [Text("word " * 800 + "end."), pause := Pause(), Text("Never sent.")]))
    provider.says(Raw(parts) if ending == "hung up" else Raw(parts[: parts.index(pause)], broken=True))
    exchange = Exchange(gateway.port, *api.request([api.prompt("go")], True, False))
    exchange.seen.wait_for(r"end\.")
    if ending == "hung up":
        exchange.hang_up()
    gateway.until(lambda: gateway.events("request"))
    [event] = gateway.events("request")
    assert 1000 <= event["cost_usd"] < 1200 and event["estimate"]["tokens"] >= 900
    assert gateway.metric("toolgate_cost_usd_total") == event["cost_usd"]
    tallies = [tally["amount"] for tally in gateway.admin("/api/tallies").json if "cost" in tally["measure"]]
    assert sum(tallies) == event["cost_usd"]
    assert b"is spent" in send(gateway.port, *api.request([api.prompt("more")], False, False)).body


def test_a_reply_that_breaks_off_keeps_the_input_that_was_reported(gateway, provider, one_agent):
    with_own_prices(gateway, "m = { input = 1000000, output = 0 }")
    provider.says(Raw(list(apis.ANTHROPIC.stream(Head(tokens=77_000), [Text("Well."), Pause()]))))
    exchange = one_agent.begin("go")
    exchange.seen.wait_for(r"ll\.")
    exchange.hang_up()
    gateway.until(lambda: gateway.events("request"))
    [event] = gateway.events("request")
    assert event["usage"]["input_tokens"] == event["cost_usd"] == 77_000


@pytest.mark.parametrize("last", [Text("Done."), bash("ls"), bash("touch asked-1")], ids=["text", "call", "ask"])
def test_a_reply_that_ends_while_the_store_is_away_is_counted_once(gateway, provider, one_agent, last):
    # A limit on the size of files makes each write fail, if its signal is ignored.
    gateway.prefix = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"]
    with_own_prices(gateway, "m = { input = 1000000, output = 0 }", "[[quotas]]\nusd_per_day = 100")
    provider.says([Text("Looking."), pause := Pause(), last], [Text("Past the budget.")])
    exchange = one_agent.begin("go")
    assert pause.reached.wait(PATIENCE)
    usual = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    if gateway.database:
        gateway.sql("ALTER TABLE events RENAME TO away")
    else:
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    pause.resume.set()
    exchange.done()
    another = apis.CHAT.request([apis.CHAT.prompt("more")], False, False)
    assert send(gateway.port, *another).status >= 500 and len(provider.requests) == 1
    if gateway.database:
        gateway.sql("ALTER TABLE away RENAME TO events")
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, usual)
    gateway.until(lambda: gateway.events("request"))
    assert b"is spent" in send(gateway.port, *another).body
    assert [event["cost_usd"] for event in gateway.finish().events("request")] == [101]
    gateway.output("audit", "verify")


@pytest.mark.parametrize(
    ("more", "output"),
    [
        ({"total_tokens": 6100, "completion_tokens_details": {"reasoning_tokens": 5000}}, 5100),
        ({"completion_tokens_details": {"reasoning_tokens": 5000}}, 5100),
        ({"total_tokens": 1150}, 150),
        ({"total_tokens": 1100, "completion_tokens_details": {"reasoning_tokens": 50}}, 100),
        ({"completion_tokens": 100.0}, 100),
    ],
)
def test_reasoning_counts_once_wherever_it_is_reported(gateway, more, output):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | more
    assert charged(with_own_prices(gateway), "flat", usage, apis.CHAT)["cost"] == 1000 + 10 * output


def test_a_usage_of_zero_is_estimated_for_a_budget(gateway):
    event = charged(with_own_prices(gateway, settings=BUDGET), "flat", {"input_tokens": 0, "output_tokens": 0})
    assert event["estimate"]["tokens"] > 10


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_reply_that_cannot_be_read_is_charged_what_it_reports(gateway, provider, mode):
    reply = {"choices": {"0": {}}, "usage": {"prompt_tokens": 9000, "completion_tokens": 9}}
    provider.says(Raw(json.dumps(reply).encode(), content_type="application/json"))
    send(with_own_prices(gateway, settings=f'mode = "{mode}"').port, *apis.CHAT.request([], False))
    assert gateway.finish().events("request")[0]["usage"] == {"input_tokens": 9000, "output_tokens": 9}


def test_a_new_cache_is_charged_for_its_tokens(gateway, provider):
    provider.says(Raw(b'{"name": "cachedContents/a", "usageMetadata": {"totalTokenCount": 9000}}'))
    send(with_own_prices(gateway).port, "/gemini/v1beta/cachedContents", {"model": "models/flat"})
    assert gateway.events("request")[0]["cost_usd"] == pytest.approx(0.009)
