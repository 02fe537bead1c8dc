"""What a step costs in toolgate, beside nginx, which inspects nothing, and LiteLLM with its tool guardrail.

Usage: tests/bench, which installs the peers. `tests/bench quick` leaves out LiteLLM and the extras, and draws no plot.
"""

import contextlib
import json
import os
import pathlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import types

from workload import KEY, MODELS, Client, Provider

from harness.collector import Collector
from harness.gateway import ROOT, Gateway, hook
from harness.servers import Postgres, free_port, nginx

IS_QUICK = sys.argv[1:] == ["quick"]
# Each with the word that asks the provider for it, the number of rounds, and the steps in a round. Many short rounds
# let a change in the machine's speed meet every peer alike. One paced step differs from the next by a quarter, for nginx too.
PACES = {"one write": ("At once.", 10 if IS_QUICK else 20, 50), "paced": ("PACED", 10 if IS_QUICK else 25, 1)}


def cpu(pid):
    """In milliseconds, with the children that it has waited for."""
    children = pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]
    return 1000 * (time.clock_gettime(~pid << 3 | 2) + sum(map(int, children)) / os.sysconf("SC_CLK_TCK"))


def megabytes(pid):
    return int(pathlib.Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def peer(pid, port, prefixes=("", ""), share=1, authority=None):
    """`share` is the part of the steps that it gets. With an `authority`, its own port speaks TLS."""
    prefixes = dict(zip(MODELS, prefixes, strict=True))

    def client(api, **workload):
        return Client(port, prefixes[api], api, authority=authority, **workload)

    return types.SimpleNamespace(pid=pid, share=share, client=client)


def direct(mock, protocol):
    return peer(mock.process.pid, mock.ports[protocol], authority=None if protocol == "plain" else mock.authority)


def toolgate(stack, folder, mock, protocol="plain", database=None, env=(), policy="", policies=()):
    gateway = Gateway(folder, types.SimpleNamespace(url=mock.url(protocol)), database)
    gateway.env |= dict(env)
    settings = "" if protocol == "plain" else f'extra_ca = "{mock.authority}"'
    stack.callback(gateway.start(policy=policy, policies=["builtin:baseline", *policies], settings=settings).stop)
    return peer(gateway.process.pid, gateway.port, ["/openai", "/anthropic"])


def plain_proxy(stack, folder, mock, protocol):
    port, scheme = free_port(), mock.url(protocol).split(":")[0]
    site = f"""client_body_buffer_size 4m; client_max_body_size 10m; keepalive_requests 100000;
        proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_name localhost;
        proxy_ssl_trusted_certificate {mock.authority};
        upstream mock {{ server 127.0.0.1:{mock.ports[protocol]}; keepalive 8; keepalive_requests 100000; }}
        server {{ listen 127.0.0.1:{port}; location / {{
            proxy_pass {scheme}://mock; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }} }}"""
    return peer(int(stack.enter_context(nginx(folder, site)).log.wait_for(r"start worker process (\d+)")), port)


def litellm(stack, folder, mock, protocol):
    bases = {"chat": ("openai", mock.url(protocol) + "/v1"), "messages": ("anthropic", mock.url(protocol))}
    models = [
        {
            "model_name": MODELS[api],
            "litellm_params": {"model": f"{kind}/{MODELS[api]}", "api_base": base, "api_key": "made-up"},
        }
        for api, (kind, base) in bases.items()
    ]
    rule = {"id": "no-rm", "tool_name": "Bash", "decision": "deny", "allowed_param_patterns": {"command": "rm -rf.*"}}
    guard = {
        "guardrail": "tool_permission",
        "mode": "post_call",
        "default_on": True,
        "default_action": "allow",
        "rules": [rule],
    }
    settings = {"general_settings": {"master_key": KEY}, "litellm_settings": {"telemetry": False}}
    guards = [{"guardrail_name": "tools", "litellm_params": guard | {"on_disallowed_action": "rewrite"}}]
    (folder / "litellm.yaml").write_text(json.dumps({"model_list": models, "guardrails": guards} | settings))
    local = ["ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "MODEL_COST_MAP", "POLICY_TEMPLATES"]
    env = {"HOME": str(folder), "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "HF_HUB_OFFLINE": "1"}
    port = free_port()
    command = [
        ROOT / "target/litellm/bin/litellm",
        "--config",
        folder / "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    env |= {f"LITELLM_LOCAL_{name}": "True" for name in local} | {"SSL_CERT_FILE": str(mock.authority)}
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    stack.callback(process.kill)
    # At this log level it does not say when it listens.
    ready = f"http://127.0.0.1:{port}/health/liveliness"
    subprocess.run(
        ["curl", "-so", "/dev/null", "--retry", "120", "--retry-delay", "1", "--retry-connrefused", ready],
        env={},
        check=True,
    )
    return peer(process.pid, port, share=0.02)


def measure(peers, api, rounds, steps, kilobytes=200, pace="At once."):
    """For each peer, the median CPU of a step over some rounds in which they take turns, and every step's times."""
    costs, times = {name: [] for name in peers}, {name: [] for name in peers}
    for own in peers.values():
        own.client(api, kilobytes=kilobytes).step()
    for name, own in [*peers.items()] * rounds:
        # A peer may close a connection that has waited for the others.
        client, count = own.client(api, kilobytes=kilobytes, pace=pace), max(1, int(steps * own.share))
        before = cpu(own.pid)
        times[name] += [client.step() for _ in range(count)]
        costs[name].append((cpu(own.pid) - before) / count)
    return {name: statistics.median(costs[name]) for name in peers}, times


def added(times, name, mark):
    """The median, and the 99th percentile where there are enough steps for one."""
    own, direct = (statistics.quantiles([step[mark] for step in times[whose]], n=100) for whose in [name, "direct"])
    ranks = [49, 98] if len(times[name]) >= 500 else [49]
    return " / ".join(f"{1000 * (own[rank] - direct[rank]):.1f}" for rank in ranks)


def draw(rows):
    """`rows` has each bar's label and its milliseconds."""
    longest, bars = max(cost for _, cost in rows), ""
    for number, (label, cost) in enumerate(rows):
        top, width, colour = (
            44 + 30 * number,
            max(1, 430 * cost / longest),
            "#3557d4" if "toolgate" in label else "#8b8d94",
        )
        bars += f'<text x="10" y="{top + 15}">{label}</text><rect x="190" y="{top}" width="{width:.1f}" height="20" fill="{colour}"/>'
        bars += f'<text x="{196 + width:.1f}" y="{top + 15}">{cost:.1f} ms</text>\n'
    size = f'width="700" height="{54 + 30 * len(rows)}"'
    title = '<text x="10" y="24" font-weight="bold">CPU for one step, on Chat Completions over TLS</text>'
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14"><rect {size} fill="#fff"/>'
    (ROOT / "docs/cost.svg").write_text(f"{frame}{title}\n{bars}</svg>\n")


def compare(peers):
    """Returns the bars of the plot."""
    rows, proxies = [], [name for name in peers if name != "direct"]
    for label, (pace, rounds, steps) in PACES.items():
        for api in MODELS:
            costs, times = measure(peers, api, rounds, steps, pace=pace)
            for name in proxies:
                cost = f"{costs[name]:.2f} ms of CPU, {costs[name] / costs['nginx']:.2f} times nginx"
                latency = f"added ms to text {added(times, name, 'text')}, to the call {added(times, name, 'call')}"
                print(f"{label}, {api}, {name}: {cost}; {latency}")
                rows += [(f"{name}, {label}", costs[name])] * (api == "chat" and "HTTP/2" not in name)
    print("MB afterwards:", {name: round(megabytes(peers[name].pid), 1) for name in proxies})
    return rows


def large_requests(own):
    small, large = (
        measure({"": own}, "messages", 10, steps, kilobytes=size)[0][""] for size, steps in [(200, 25), (2000, 5)]
    )
    print(f"2 MB beside 200 KB: {large / small:.1f} times the CPU")


def open_streams(name, own):
    clients = [own.client("chat", pace="HELD") for _ in range(1000)]
    for client in clients:
        client.send()
    for client in clients:
        client.read(until=b"word")
    print(f"1,000 open streams, {name}: {megabytes(own.pid):.0f} MB")


def side_by_side(stack, folder, mock, protocol):
    """`protocol` is the one between each peer and the provider. nginx and LiteLLM do not speak HTTP/2 there."""
    print(f"== {protocol}")
    folder.mkdir()
    gateways = {"toolgate": toolgate(stack, folder / "http1", mock, protocol)}
    if protocol == "TLS":
        gateways["toolgate on HTTP/2"] = toolgate(stack, folder / "http2", mock, "HTTP/2")
    peers = {"direct": direct(mock, protocol), "nginx": plain_proxy(stack, folder, mock, protocol), **gateways}
    rows = compare(peers | ({} if IS_QUICK else {"LiteLLM": litellm(stack, folder, mock, protocol)}))
    large_requests(gateways["toolgate"])
    for name, own in gateways.items():
        open_streams(name, own)
    return rows


def extras(stack, folder, mock):
    print("== options")
    postgres, collector = Postgres(folder, "fsync=on"), Collector()
    stack.callback(postgres.stop)
    variants = {
        "plain": {},
        "a shell hook": {"policy": hook("cat > /dev/null")},
        "lockdown": {"policies": ["builtin:lockdown"]},
        "telemetry": {"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}},
        "PostgreSQL": {"database": (postgres, postgres.url())},
    }
    peers = {name: toolgate(stack, folder / name, mock, **options) for name, options in variants.items()}
    costs, times = measure(peers, "messages", 10, 50)
    wait = {name: 1000 * statistics.median(step["call"] for step in times[name]) for name in peers}
    for name in list(peers)[1:]:
        print(
            f"{name}: {costs[name] - costs['plain']:+.2f} ms of CPU, {wait[name] - wait['plain']:+.2f} ms to the call"
        )
    own, cores = peers["plain"], sorted(os.sched_getaffinity(0))
    others = cores[1:] or cores
    for pid, allowed in [(own.pid, cores[:1]), (os.getpid(), others), (mock.process.pid, others)]:
        for thread in os.listdir(f"/proc/{pid}/task"):
            os.sched_setaffinity(int(thread), allowed)
    clients, start = [own.client("messages") for _ in range(16)], time.perf_counter()
    for _ in range(200):
        [client.send() for client in clients], [client.read() for client in clients]
    print(f"one core, 16 clients: {16 * 200 / (time.perf_counter() - start):.0f} steps a second")


resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch, contextlib.ExitStack() as stack:
    folder = pathlib.Path(scratch)
    mock = Provider(folder)
    stack.callback(mock.process.kill)
    for protocol in ["plain", "TLS"]:
        with contextlib.ExitStack() as peers:
            rows = side_by_side(peers, folder / protocol, mock, protocol)
    if not IS_QUICK:
        draw(rows)
        extras(stack, folder, mock)
