"""The Helm chart, with real Helm and no cluster. What a pod would be given is laid out in a folder, and served."""

import json
import re
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from harness import apis
from harness.client import Agent
from harness.gateway import POLICY, ROOT, Gateway, hook
from harness.released import replicas_of
from harness.script import Text, bash
from harness.servers import program

pytestmark = pytest.mark.slow

CHART = ROOT / "deploy/helm/toolgate"
URLS = {"publicUrl": "https://gate.example.com", "adminUrl": "https://console.example.com"}
CONFIGURATION = """\ufeffpolicies = ["team.toml"]\r
exceptions = [{ rule = "no-denied", match = ["Bash(touch denied-2)"], expires = 2999-03-31 }]\r
quotas = [{ groups = ["interns"], tokens_per_month = 500_000_000, usd_per_day = 0.5e3 }]\r
overrides = { "Bash(a b)" = "off" }\r
upstreams.anthropic.url = "PROVIDER"\r
[auth]\r
keys = true\r
auditors.groups = ["monitoring"]\r
oidc = { issuer = "PROVIDER", audience = "toolgate", client_id = "toolgate", console_client_id = "console" }\r
"""
EVERYTHING = URLS | {
    "config": CONFIGURATION,
    "files": {"team.toml": POLICY + '[[rules]]\nmatch = ["Bash(a b)"]\neffect = "deny"' + hook("env > ../../tmp/seen")},
    "oidcClientSecret": {"secret": "login"},
    "shutdownSeconds": 600,
    "ingress": {"enabled": True, "className": "nginx", "tlsSecret": "certificate"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True, "labels": {"release": "prometheus"}},
    "image": {"repository": "registry.example.com/toolgate", "tag": "1"},
    "imagePullSecrets": [{"name": "registry"}],
    "serviceAccountName": "gateway",
    "env": [{"name": "TZ", "value": "UTC"}],
    "volumes": [{"name": "roots", "emptyDir": {}}],
    "volumeMounts": [{"name": "roots", "mountPath": "/etc/roots"}],
    "podAnnotations": {"a": "1"},
    "podLabels": {"b": "2"},
    "nodeSelector": {"pool": "shared"},
    "tolerations": [{"key": "shared", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
}
LEAST = {"replicas": 1, "providerKeys": [], "signingKey": {"secret": ""}, "podDisruptionBudget": {"enabled": False}}


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, values):
        (tmp_path / "values.yaml").write_text(json.dumps(values))
        command = [
            program("helm", str(ROOT / "target/helm/bin")),
            *arguments,
            CHART,
            "--values",
            tmp_path / "values.yaml",
        ]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)

    return run


def render(helm, values):
    done = helm("template", "gate", "--namespace", "ai", values=values)
    assert done.returncode == 0, done.stderr
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(done.stdout)}


@pytest.mark.parametrize(("values", "count"), [({}, 4), (LEAST, 3), (EVERYTHING, 7)], ids=["default", "least", "all"])
def test_the_chart_passes_its_linter_and_fits_the_schemas(helm, values, count):
    linted, manifests = helm("lint", "--strict", values=values), render(helm, values)
    assert linted.returncode == 0 and len(manifests) == count, linted.stdout
    pod = manifests["Deployment"]["spec"]["template"]
    for manifest in manifests.values():
        if "monitoring.coreos.com" not in manifest["apiVersion"]:
            kubernetes_validate.validate(manifest, "1.35", strict=True)
        selector = manifest.get("spec", {}).get("selector", {})
        selected = manifests["Service"] if manifest["kind"] == "ServiceMonitor" else pod
        assert selector.get("matchLabels", selector).items() <= selected["metadata"]["labels"].items()
    [container] = pod["spec"]["containers"]
    assert {own["name"] for own in container["volumeMounts"]} == {own["name"] for own in pod["spec"]["volumes"]}

    shutdown = tomllib.loads(manifests["ConfigMap"]["data"]["toolgate.toml"])["shutdown_timeout"]
    leaving = container["lifecycle"]["preStop"]["exec"]["command"][1]
    assert pod["spec"]["terminationGracePeriodSeconds"] > int(leaving) + int(shutdown[:-1]) + closing_seconds()


def closing_seconds():
    """The longest that a gateway takes to end, once its replies have."""
    code = "".join((ROOT / "gateway" / name).read_text() for name in ["server/lifecycle.rs", "telemetry/service.rs"])
    seconds = lambda name: int(re.search(rf"{name}: Duration = Duration::from_secs\((\d+)\)", code)[1])  # noqa: E731
    return sum(code.count(f"timeout({name}") * seconds(name) for name in ["SHUTDOWN_STEP_TIMEOUT", "FLUSH_TIMEOUT"])


def test_the_chart_has_the_programs_version_and_the_alerts(helm):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    rules = render(helm, {"alerts": {"enabled": True}})["PrometheusRule"]["spec"]
    assert rules == yaml.safe_load((ROOT / "dashboards/alerts.yml").read_text()), "copy the file into the chart again"


def test_values_that_could_not_work_are_refused_with_their_remedy(helm):
    for values, said in [
        ({"replicaCount": 3}, "replicaCount"),
        ({"database": {"secret": ""}}, "/database/secret"),
        ({"files": {"toolgate.toml": ""}}, "toolgate.toml"),
        ({"publicUrl": "gate.example.com"}, "/publicUrl"),
        ({"config": "[auth"}, "not valid TOML"),
        ({"config": 'mode = "observe"'}, "nothing would authenticate"),
        ({"config": 'auth.keys = true\nstore.url = "postgres://a"'}, "use `database`"),
        ({"config": 'auth.keys = true\nupstreams.anthropic.key_env = "A"'}, "from `providerKeys`"),
        ({"config": 'auth.keys = true\naudit.signing_key_file = "a"'}, "`signingKey.secret`"),
        ({"oidcClientSecret": {"secret": "login"}}, "needs [auth.oidc]"),
        ({"ingress": {"enabled": True}}, "needs `publicUrl`"),
        ({"ingress": {"enabled": True}} | dict.fromkeys(URLS, "https://a.example"), "different ones"),
    ]:
        done = helm("template", values=values)
        assert done.returncode == 1 and said in done.stderr, (values, done.stderr)


def as_pod(folder, provider, manifests, secrets):
    """A gateway with the pod's variables and volumes, which are below `folder` in place of the root."""
    gateway, pod = Gateway(folder, provider), manifests["Deployment"]["spec"]["template"]["spec"]
    [container], volumes = pod["containers"], {volume["name"]: volume for volume in pod["volumes"]}
    for variable in container["env"]:
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        gateway.env[variable["name"]] = secrets[source["name"]][source["key"]] if source else variable["value"]
    for mount in container["volumeMounts"]:
        place, volume = folder / mount["mountPath"][1:], volumes[mount["name"]]
        place.mkdir(parents=True)
        for name, text in manifests["ConfigMap"]["data"].items() if "configMap" in volume else []:
            text = re.sub(r'"(/var/lib|/run)/', rf'"{folder}\1/', re.sub(r"0\.0\.0\.0:878[78]", "127.0.0.1:0", text))
            (place / name).write_text(text.replace("PROVIDER", provider.url))
        for secret in (source["secret"] for source in volume.get("projected", {}).get("sources", [])):
            for item in secret["items"]:
                (place / item["path"]).write_text(secrets[secret["name"]][item["key"]])
    gateway.config = folder / re.search(r"TOOLGATE_CONFIG=/(\S+)", (ROOT / "deploy/Dockerfile").read_text())[1]
    return gateway


def test_pods_serve_the_rendered_configuration_with_their_secrets(helm, tmp_path, provider, postgres):
    manifests, signing_key = render(helm, EVERYTHING), "5a" * 32
    own = {"STORE_URL": postgres.new_database(), "ANTHROPIC_API_KEY": "made-up-key", "SIGNING_KEY": signing_key}
    secrets = {"toolgate": own, "login": {"OIDC_CLIENT_SECRET": "made-up-secret"}}
    a, b = pods = [as_pod(tmp_path / name, provider, manifests, secrets) for name in "ab"]
    try:
        for pod in pods:
            pod.start()
        [container] = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
            assert a.admin(container[probe]["httpGet"]["path"], headers={"host": "10.1.2.3:8788"}).status == 200

        agent = Agent(b, apis.ANTHROPIC, key=a.key("ann"))
        provider.says([bash("touch denied-1")], [bash("touch denied-2")], [Text("Done.")])
        agent.step("go")
        for agent.headers["host"] in ["gate.example.com", "gate-toolgate.ai.svc:8787"]:
            provider.says([Text("Done.")])
            assert agent.step("Go on.").text == "Done."
        assert agent.ran == ["touch denied-2"] and provider.requests[-1].headers["x-api-key"] == "made-up-key"
        seen = (b.folder / "tmp/seen").read_text()
        assert "TZ=UTC" in seen and not any(value in seen for secret in secrets.values() for value in secret.values())

        token = a.key("prometheus", "--console", "--group", "monitoring")
        [endpoint] = manifests["ServiceMonitor"]["spec"]["endpoints"]
        scraped = a.admin(endpoint["path"], headers={"host": "10.1.2.3:8788", "authorization": f"Bearer {token}"})
        assert b"toolgate_replica_info" in scraped.body and len(replicas_of(a)) == 2
        assert len({event["key"] for event in a.finish().events("checkpoint")}) == 1
    finally:
        for pod in pods:
            pod.stop()
