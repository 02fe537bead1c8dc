"""The OTLP that the binary sends, and /metrics."""

import collections
import json
import re

import pytest
from google.protobuf import json_format

from harness import apis, traffic
from harness.client import Agent
from harness.collector import SIGNALS, Collector, attributes, points
from harness.exchange import send
from harness.gateway import KEYS, POLICY, ROOT, hook
from harness.script import Call, Pause, Raw, Text, bash

pytestmark = pytest.mark.slow

TRACE, CLIENT_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def collector(gateway):
    collector = Collector()
    gateway.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
    yield collector
    collector.close()


def test_a_deny_a_hook_and_an_ask_in_all_three_signals(gateway, provider, collector, agent):
    gateway.start(policy=POLICY + hook("true"))
    agent.headers["traceparent"] = f"00-{TRACE}-{CLIENT_SPAN}-01"
    provider.says([bash("touch denied-1")], [bash("touch asked-1")])
    exchange = agent.begin("go")
    id = gateway.next_question()
    assert (gateway.metric("toolgate_questions_waiting"), gateway.metric("toolgate_streams_open")) == (1, 1)
    gateway.output("approvals", "allow", id)
    agent.finish(exchange)
    events = gateway.finish().events()

    spans = collector.items("traces")
    [root] = [span for span in spans if span.parent_span_id.hex() == CLIENT_SPAN]
    assert (root.name, root.kind, attributes(root)["http.response.status_code"]) == ("POST", root.SPAN_KIND_SERVER, 200)
    children = [span for span in spans if span.parent_span_id == root.span_id]
    inference = "generate_content m" if agent.api is apis.GEMINI else "chat m"
    once, twice = (
        ["admit", "restore", "review", "check_loops", "hook PreToolUse", "ask"],
        [inference, "forward", "hold", "judge", "record", "release"],
    )
    assert (
        collections.Counter(span.name for span in children) == collections.Counter(once + twice * 2)
        and len(spans) == len(children) + 1
    )
    assert all(
        root.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano <= root.end_time_unix_nano
        for span in children
    )
    rounds = [attributes(span) for span in children if span.name == inference]
    assert [
        (own["gen_ai.usage.input_tokens"], own["gen_ai.usage.output_tokens"], own["toolgate.hidden"]) for own in rounds
    ] == [(101, 5, False), (102, 5, True)]
    assert (
        {span.trace_id.hex() for span in spans}
        == {event["trace_id"] for event in events if event["session"]}
        == {TRACE}
    )

    metrics = {metric.name: points(metric) for metric in collector.items("metrics")}
    assert {
        (attributes(point)["effect"], attributes(point)["rule"], point.as_int) for point in metrics["toolgate.verdicts"]
    } == {("deny", "no-denied", 1), ("allow", "ask-first", 1)}
    assert {attributes(point)["gen_ai.token.type"]: point.sum for point in metrics["gen_ai.client.token.usage"]} == {
        "input": 203,
        "output": 10,
    }
    counts = {
        "gen_ai.client.operation.duration": 2,
        "toolgate.hook.duration": 1,
        "toolgate.answer.duration": 1,
        "toolgate.added.duration": 1,
    }
    assert {name: metrics[name][0].count for name in counts} == counts and metrics["toolgate.questions.waiting"][
        0
    ].as_int == 0
    assert ("gen_ai.client.operation.time_to_first_chunk" in metrics) == agent.streamed

    records = collector.items("logs")
    assert [attributes(record)["toolgate.id"] for record in records] == [event["id"] for event in events]
    [denied] = [record for record in records if attributes(record).get("toolgate.effect") == "deny"]
    assert (attributes(denied)["toolgate.rule"], denied.trace_id.hex(), denied.severity_text) == (
        "no-denied",
        TRACE,
        "WARN",
    )


def test_no_signal_carries_anything_private_and_the_manual_lists_all_that_they_carry(gateway, collector):
    traffic.drive(gateway.start(policy=traffic.POLICY_OF_ALL, policies=["builtin:secrets"]), "one")
    traffic.spend_as_a_member(gateway)
    scraped = gateway.metrics()
    gateway.finish()
    sent = b"".join(request.raw for request in collector.requests) + scraped.encode()
    assert not re.search(b"private|ghp_", sent.replace(str(gateway.folder).encode(), b""))

    manual = (ROOT / "docs/telemetry.md").read_text()
    rows = {
        name: (prometheus, set(re.findall("`(.+?)`", labels)))
        for name, prometheus, labels in re.findall(r"(?m)^\| `(\S+)` \| `(\S+)` \| .* \|(.*)\|$", manual)
    }
    assert {name: labels for name, (_, labels) in rows.items()} == {
        metric.name: {key for point in points(metric) for key in attributes(point)}
        for metric in collector.items("metrics")
    }
    assert {prometheus for prometheus, _ in rows.values()} == set(re.findall(r"# TYPE (\S+)", scraped))
    holders = [holder for span in collector.items("traces") for holder in (span, *span.events)]
    listed = set(
        re.findall(
            r"`((?:gen_ai|toolgate|http|server|error)\.[\w.]+)`", manual.split("## Traces")[1].split("## Metrics")[0]
        )
    )
    set_in_code = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.rs"))
    assert {key for holder in holders for key in attributes(holder)} <= listed and all(
        f'"{name}"' in set_in_code for name in listed
    )
    public = re.findall(r'"(\w+)"', re.search(r"PUBLIC_FIELDS.*?= \[(.*?)\]", set_in_code, re.DOTALL)[1])
    fields = set(re.findall(r"`(\w+)`", manual.split("## Logs")[1].split("\n## ")[0]))
    assert (
        set(public)
        | {key.removeprefix("toolgate.") for record in collector.items("logs") for key in attributes(record)}
        <= fields
    )


def test_inputs_are_one_opt_in_and_masked(gateway, provider, collector, one_agent):
    gateway.start(settings="[telemetry]\ninputs = true")
    provider.says([bash(f"echo {traffic.TOKEN}")])
    one_agent.step("go")
    [verdict] = gateway.finish().events("verdict")
    assert (
        verdict in [json.loads(record.body.string_value) for record in collector.items("logs")]
        and "REDACTED" in verdict["input"]["command"]
    )


@pytest.mark.parametrize(
    ("variables", "signals"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, []),
        ({"OTEL_SDK_DISABLED": "TRUE"}, []),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, []),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/xml"}, []),
        ({"OTEL_TRACES_SAMPLER": "ALWAYS_OFF"}, ["/v1/logs", "/v1/metrics"]),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "1%"}, ["/v1/logs", "/v1/metrics"]),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "no address"}, []),
        ({"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "otlp"}, ["/v1/logs", "/v1/traces"]),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, ["/v1/logs", "/v1/metrics"]),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "URL/own/logs"}, ["/own/logs"]),
    ],
)
def test_the_standard_variables_choose_the_signals(gateway, collector, variables, signals):
    gateway.env |= {name: value.replace("URL", collector.url) for name, value in variables.items()}
    traffic.priced_request(gateway.start())
    assert gateway.metric("gen_ai_client_operation_duration_seconds_count") == 1
    gateway.finish()
    assert sorted({request.path for request in collector.requests}) == signals


@pytest.mark.parametrize("name", [None, "guard"])
def test_headers_the_service_name_and_resource_attributes(gateway, collector, name):
    gateway.env |= {
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20a",
        "OTEL_RESOURCE_ATTRIBUTES": "team=core%20tools",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS": "",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    }
    gateway.env |= {"OTEL_SERVICE_NAME": name} if name else {}
    traffic.priced_request(gateway.start())
    gateway.finish()
    assert {request.headers["authorization"] for request in collector.requests} == {"Bearer a"}
    for signal in SIGNALS:
        assert (
            attributes(next(collector.resources(signal)).resource).items()
            >= {"service.name": name or "toolgate", "team": "core tools"}.items()
        )


def test_the_protocol_can_be_json_for_all_signals_or_for_one(gateway, collector):
    gateway.env |= {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json", "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/protobuf"}
    traffic.priced_request(gateway.start())
    gateway.finish()
    sent = {request.path.split("/")[-1]: request for request in collector.requests}
    assert {signal: request.headers["content-type"] for signal, request in sent.items()} == {
        "traces": "application/json",
        "metrics": "application/json",
        "logs": "application/x-protobuf",
    }
    for signal in ["traces", "metrics"]:
        assert "gen_ai.request.model" in str(json_format.Parse(sent[signal].raw, SIGNALS[signal][0]()))
    assert re.search(rb'"traceId": *"[0-9a-f]{32}"', sent["traces"].raw)


def test_every_variable_without_an_effect_is_named(gateway, collector):
    ignored = {
        "OTEL_EXPORTER_OTLP_COMPRESSION": "zstd",
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": "key.pem",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization: private",
        "OTEL_EXPORTER_OTLP_LOGS_TIMEOUT": "10s",
        "OTEL_EXPORTER_OTLP_ENDPIONT": collector.url,
        "OTEL_METRICS_EXPORTER": "otlp,console",
        "OTEL_METRIC_EXPORT_INTERVAL": "1m",
        "OTEL_BSP_EXPORT_TIMEOUT": "1000",
        "OTEL_PROPAGATORS": "b3",
        "OTEL_SDK_DISABLED": "1",
        "OTEL_TRACES_SAMPLER_ARG": "0.1",
    }
    gateway.env |= ignored | {"OTEL_BLRP_SCHEDULE_DELAY": "100", "OTEL_SERVICE_NAME": "a", "OTEL_LOG_LEVEL": ""}
    log = gateway.start().log.text
    assert set(re.findall(r"WARN (OTEL_\w+)", log)) == set(ignored) and "private" not in log


@pytest.mark.parametrize("is_running", [True, False])
def test_what_commands_write_is_exported_once(gateway, collector, is_running):
    gateway.configure(settings=KEYS)
    if is_running:
        gateway.start()
    without = {"OTEL_EXPORTER_OTLP_ENDPOINT": ""}
    key = gateway.output("keys", "create", "ann", env=without).strip()
    gateway.output("keys", "revoke", "ann"), gateway.output("purge", "--principal", "ann")
    # With [auth], this export would log a read after the last gateway has gone.
    events = gateway.finish().start().finish().configure().events()
    records = [attributes(record) for record in collector.items("logs")]
    assert sorted(record["toolgate.id"] for record in records) == sorted(event["id"] for event in events)
    [made] = [record for record in records if record["toolgate.type"] == "key"]
    assert (made["toolgate.principal"], made["toolgate.key_id"]) == ("ann", gateway.events("key")[0]["key_id"])
    assert not any(key.encode() in request.raw for request in collector.requests)


def test_a_stuck_collector_holds_up_no_request_and_no_stop_and_drops_are_counted(
    gateway, provider, collector, one_agent
):
    collector.answer = Raw([stuck := Pause()])
    gateway.env |= {
        f"OTEL_{kind}_{name}": value
        for kind in ("BSP", "BLRP")
        for name, value in {"MAX_QUEUE_SIZE": "8", "SCHEDULE_DELAY": "1"}.items()
    }
    gateway.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "3600000"
    gateway.start()
    assert stuck.reached.wait(60)
    provider.says(*[[bash(f"ls {n}")] for n in range(20)], [Text("Done.")])
    assert one_agent.turn("go").text == "Done."
    assert all(gateway.metric("toolgate_telemetry_dropped_total", signal=signal) > 30 for signal in ("traces", "logs"))
    assert "before the collector has taken" in gateway.finish().log.wait_for(".*collector.*")


def test_a_collector_that_refuses_is_named_once_and_its_drops_are_counted(gateway, collector):
    collector.answer = Raw(b"", 401)
    gateway.env |= {"OTEL_BLRP_SCHEDULE_DELAY": "1", "OTEL_TRACES_EXPORTER": "none"}
    gateway.start().log.wait_for("the collector takes no logs: it answered 401")
    gateway.finish()
    last = [metric for metric in collector.items("metrics") if metric.name == "toolgate.telemetry.dropped"][-1]
    assert sum(point.as_int for point in points(last)) > 0 and gateway.log.text.count("takes no logs") == 1


def test_cost_comes_from_the_price_table_and_an_unknown_model_has_none(gateway):
    traffic.priced_request(gateway.start(), "unheard-of")
    assert (gateway.metric("toolgate_cost_usd_total"), gateway.metric("toolgate_unpriced_responses_total")) == (None, 1)
    traffic.priced_request(gateway)
    cost = gateway.metric("toolgate_cost_usd_total", gen_ai_request_model="claude-sonnet-4-5")
    assert cost == pytest.approx((100 * 3 + 50 * 15 + 1000 * 0.3 + 200 * 3.75) / 1e6)
    gateway.write("prices.toml", "Unheard-Of = { input = 1, output = 2 }")
    traffic.priced_request(gateway.configure(settings='[telemetry]\nprices = "prices.toml"'), "own/unheard-of")
    assert gateway.metric("toolgate_cost_usd_total", gen_ai_request_model="unheard-of") == pytest.approx(1400 / 1e6)
    assert (
        gateway.metric("toolgate_cache_tokens_total", kind="read"),
        gateway.metric("gen_ai_client_token_usage_sum", gen_ai_token_type="input"),
    ) == (3000, 3900)


def test_usage_that_is_not_reported_is_unknown_and_is_never_asked_for(gateway, provider):
    body = json.dumps({"model": "gpt-5", "stream": True, "messages": []}).encode()
    provider.says(
        Raw(
            b'data: {"id": "a", "choices": [{"index": 0, "delta": {"content": "a"}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'
        )
    )
    send(gateway.start().port, "/openai/v1/chat/completions", body)
    assert provider.requests[0].raw == body and "usage" not in gateway.events("request")[0]
    assert gateway.metric("gen_ai_client_token_usage_count") is gateway.metric("toolgate_cost_usd_total") is None


def test_invented_names_add_no_series(gateway, provider):
    gateway.start()
    counts = []
    for number in range(30):
        agent = Agent(gateway, apis.CHAT, session=f"s{number}")
        provider.says([Call(f"tool{number}", {})])
        path, body = agent.api.request([agent.api.prompt(f"go {number}")], True)
        send(gateway.port, path, body | {"model": f"gpt-5-{number + 100}"}, {"user-agent": f"agent{number}"})
        send(gateway.port, f"/openai/route{number}", {}), send(gateway.port, f"/upstream{number}/v1/responses", {})
        counts.append(len(gateway.metrics().splitlines()))
    assert counts[1] == counts[-1]


def test_metrics_need_the_token_off_loopback_and_no_web_page_gets_them(gateway):
    assert send(gateway.start().admin_port, "/metrics", headers={"host": "a.example"}, method="GET").status == 403
    gateway.stop()
    gateway.config.write_text(
        gateway.config.read_text().replace('admin_listen = "127.0.0.1', 'admin_listen = "0.0.0.0')
    )
    token = {
        "authorization": f"Bearer {(gateway.start().folder / 'data/admin-token').read_text().strip()}",
        "host": "a.example",
    }
    assert [send(gateway.admin_port, "/metrics", headers=headers, method="GET").status for headers in ({}, token)] == [
        401,
        200,
    ]


def test_the_process_log_can_be_json(gateway):
    gateway.env["TOOLGATE_LOG_FORMAT"] = "json"
    gateway.start().finish().log.wait_for("stopping")
    assert [json.loads(line)["level"] for line in gateway.log.text.splitlines()] == ["INFO", "INFO"]
