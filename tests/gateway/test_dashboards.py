"""dashboards/, against real Prometheus and Grafana's published types."""

import json
import re
import subprocess
import urllib.parse

import jsonschema
import pytest
import yaml

from harness import traffic
from harness.exchange import Watched, send
from harness.gateway import ROOT
from harness.script import Text, bash

pytestmark = pytest.mark.slow

TOOLS, FOLDER = ROOT / "target/monitoring", ROOT / "dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (FOLDER / "grafana").glob("*.json")}
VARIABLES = {"$__range": "10m", "$__rate_interval": "10m", "$agent": "unknown", "$model": "other|claude-sonnet-4-5"}


def tool(name):
    if not (TOOLS / name).exists():
        pytest.skip(f"not installed: {name}")
    return TOOLS / name


def promtool(*arguments, input=None):
    done = subprocess.run([tool("usr/bin/promtool"), *arguments], input=input, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def prometheus(gateway):
    """A function that runs a query on what has been scraped of the gateway up to now."""
    gateway.start(policy=traffic.POLICY_OF_ALL, policies=["builtin:secrets"])
    job = {
        "job_name": "toolgate",
        "scrape_interval": "100ms",
        "static_configs": [{"targets": [f"127.0.0.1:{gateway.admin_port}"]}],
    }
    config = gateway.write("prometheus.yml", {"scrape_configs": [job]})
    command = [
        tool("usr/bin/prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={gateway.folder}/series",
        "--web.listen-address=127.0.0.1:0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={}) as process:
        try:
            log = Watched().follow(process.stderr)
            log.wait_for("ready to receive")
            port = int(log.wait_for(r'Listening on" address=127.0.0.1:(\d+)'))
            yield lambda query: send(
                port, "/api/v1/query?" + urllib.parse.urlencode({"query": query}), method="GET"
            ).json["data"]["result"]
        finally:
            process.kill()


def test_every_panel_gets_data_from_real_prometheus(gateway, prometheus):
    for round in (1, 2):
        traffic.drive(gateway, f"session-{round}")
        # Prometheus announces no scrape, so it is asked until it has the round's last count.
        failures = gateway.metric("toolgate_store_failures_total")
        assert failures >= round
        gateway.until(lambda failures=failures: prometheus(f"sum(toolgate_store_failures_total) >= {failures}"))
    for _ in range(2):
        traffic.spend_as_a_member(gateway)
        spent = gateway.metric("toolgate_group_cost_usd_total", group="dev")
        gateway.until(lambda spent=spent: prometheus(f"toolgate_group_cost_usd_total >= {spent}"))
    assert len(DASHBOARDS) >= 4
    for panel in (panel for dashboard in DASHBOARDS.values() for panel in dashboard["panels"]):
        for target in panel["targets"]:
            values = [
                float(series["value"][1])
                for series in prometheus(re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"]))
            ]
            may_be_zero = re.search("_waiting|_open|_dropped", target["expr"])
            assert values and (max(values) > 0 or may_be_zero), (panel["title"], values)
    for variable in (variable for dashboard in DASHBOARDS.values() for variable in dashboard["templating"]["list"][1:]):
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert prometheus(f'{metric}{{{label}!=""}}')
    scraped = gateway.metrics()
    promtool("check", "metrics", input=scraped)
    assert all(name in scraped for name in re.findall(r"(?:toolgate|gen_ai)_\w+", (FOLDER / "alerts.yml").read_text()))


def test_prometheus_sees_the_increase_of_a_series_that_has_one_event(gateway, provider, one_agent, prometheus):
    gateway.until(lambda: prometheus("up == 1"))
    provider.says([bash("touch denied-1")], [Text("Done.")])
    one_agent.step("go")
    assert gateway.metric("toolgate_verdicts_total") == 1
    for series in ["toolgate_verdicts_total", "toolgate_added_duration_seconds_count"]:
        gateway.until(lambda series=series: prometheus(f"count_over_time({series}[10m]) > 2"))
        assert prometheus(f"increase({series}[10m]) > 0.5"), series


def test_a_total_counts_the_first_sample_of_a_series_from_a_collector(tmp_path):
    [total] = [
        target["expr"]
        for panel in DASHBOARDS["enforcement"]["panels"]
        for target in panel["targets"]
        if target["legendFormat"] == "calls"
    ]
    labels = 'agent="unknown", gen_ai_request_model="other"'
    series = [
        {"series": f'toolgate_verdicts_total{{{labels}, rule="{rule}"}}', "values": values}
        for rule, values in {"new": "_x25 1x5", "old": "9x30", "back after a gap": "7x5 _x20 7x5"}.items()
    ]
    query = {
        "expr": re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], total),
        "eval_time": "30m",
        "exp_samples": [{"labels": "{}", "value": 1}],
    }
    test = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [query]}]}
    (tmp_path / "test.yml").write_text(json.dumps(test))
    promtool("test", "rules", tmp_path / "test.yml")


def test_each_alert_fires_when_it_should_and_not_before():
    promtool("check", "config", FOLDER / "prometheus.yml")
    promtool("test", "rules", ROOT / "tests/alerts.yml")
    assert all(
        name in (ROOT / "tests/alerts.yml").read_text()
        for name in re.findall(r"alert: (\w+)", (FOLDER / "alerts.yml").read_text())
    )


@pytest.mark.parametrize("name", sorted(DASHBOARDS))
def test_a_dashboard_fits_grafanas_schema(name):
    dashboard, schema = DASHBOARDS[name], jsonschema.Draft7Validator(json.loads(tool("grafana.json").read_text()))
    schema.validate(dashboard)
    assert not schema.is_valid(dashboard | {"panels": [dashboard["panels"][0] | {"gridPos": {"x": "left"}}]})
    filters = [] if name == "spending" else ["agent", "model"]
    assert [variable["name"] for variable in dashboard["templating"]["list"]] == ["datasource", *filters]
    assert all(panel["title"].endswith("?") for panel in dashboard["panels"])


def test_the_compose_file_mounts_what_is_there_and_the_collector_uses_what_it_defines():
    services = yaml.safe_load((FOLDER / "compose.yml").read_text())["services"].values()
    mounted = [volume.split(":")[0] for service in services for volume in service["volumes"] if volume.startswith("./")]
    assert len(mounted) == 5 and all((FOLDER / path).exists() for path in mounted)
    collector = yaml.safe_load((FOLDER / "collector.yml").read_text())
    pipelines = collector["service"]["pipelines"]
    assert set(pipelines) == {"traces", "metrics", "logs"}
    assert all(
        set(names) <= set(collector[kind]) for pipeline in pipelines.values() for kind, names in pipeline.items()
    )
