"""`toolgate report --by`, held against sums that are made here from the exported log."""

import collections
import csv
import datetime
import io
import json
import random
import shutil
import subprocess

import pytest

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import KEYS, ROOT
from harness.script import Pause, Raw, Text, bash

pytestmark = pytest.mark.slow

DIMENSIONS = ["group", "principal", "project", "model", "agent"]
SETTINGS = f'telemetry.prices = "prices.toml"\n{KEYS}\nauditors = {{ principals = ["audit"] }}\n'
BLOCK = 16384
FORMULA = '=HYPERLINK("x"),\x1b[2J'


def report(gateway, by, *flags, since="2000-01-01", **options):
    return json.loads(gateway.output("report", "--by", by, "--since", since, "--json", *flags, **options))


def costs(bill):
    return {row["name"]: row["cost_usd"] for row in bill["rows"]}


def names_of(request, by):
    if by != "group":
        return [request.get(by) or (by == "project" and request.get("cwd")) or "(no project)"]
    if "groups" not in request and request["principal"] != "local":
        return ["(not recorded)"]
    return request.get("groups") or ["(no group)"]


def assert_equals_log(bill, requests):
    expected = collections.defaultdict(float)
    for request in requests:
        for name in (names := names_of(request, bill["by"])):
            expected[name] += request.get("cost_usd", 0) / len(names)
    assert costs(bill) == pytest.approx(dict(expected))
    assert bill["totals"]["requests"] == len(requests)
    for field in ["input_tokens", "output_tokens"]:
        assert bill["totals"][field] == sum(own.get("usage", {}).get(field) or 0 for own in requests)
    for field, total in bill["totals"].items():
        assert sum(row[field] for row in bill["rows"]) == pytest.approx(total), field


@pytest.fixture
def team(gateway, provider):
    """Its log has a request of each kind that is counted apart."""
    gateway.write("prices.toml", "m = { input = 10000, output = 0 }")
    gateway.start(settings=SETTINGS + '[[quotas]]\nprincipals = ["bob"]\ntokens_per_day = 1_000_000')

    def member(name, *groups, cwd=None):
        key = gateway.key(name, *(flag for group in groups for flag in ["--group", group]))
        agent = Agent(gateway, apis.ANTHROPIC, session=f"{name}{groups}", key=key)
        agent.headers["x-toolgate-cwd"] = cwd or f"/home/{name}/shop"
        return agent

    def post(agent, model, usage, path=""):
        reply = {"id": "r", "content": []} | ({"usage": usage} if usage else {})
        provider.says(Raw(json.dumps(reply).encode(), content_type="application/json"))
        body = {"model": model, "messages": []}
        assert send(gateway.port, f"/anthropic/v1/messages{path}", body, agent.headers).status == 200

    provider.says([bash("touch denied-1")], *[[Text("Hi.")]] * 4)
    member("ann", "dev").step("denied")
    member("ann", "ops", cwd="/srv/wiki").step("after a move")
    (bob := member("bob", "dev", "ops", "vpn")).step("in three groups")
    (cy := member("cy")).step("in none")
    post(cy, FORMULA, {"input_tokens": 7, "output_tokens": 1})
    post(cy, "claude-haiku-9", {"input_tokens": 7, "output_tokens": 1})
    post(cy, "m", None, "/count_tokens")
    post(bob, "m", None)
    provider.says([Text("Long."), pause := Pause()])
    exchange = cy.begin("hang up")
    assert pause.reached.wait(60) and exchange.hang_up()
    gateway.until(lambda: len(gateway.events("request")) == 10)
    return gateway


def test_every_split_adds_up_to_the_log_and_says_how(team):
    requests = team.events("request")
    for by in DIMENSIONS:
        assert_equals_log(report(team, by), requests)
    bill, today = report(team, "group"), json.loads(team.output("report", "--since", "1h", "--json"))["totals"]
    shared = today.keys() & bill["totals"].keys()
    assert len(shared) == 5 and all(bill["totals"][field] == pytest.approx(today[field]) for field in shared)
    assert costs(bill)["vpn"] == pytest.approx(1.04 / 3)
    kinds = ["hidden", "side", "estimated", "family_priced", "unpriced", "unreported"]
    assert [bill["totals"][f"{kind}_requests"] for kind in kinds] == [1] * 6
    assert bill["totals"]["budget_estimate_usd"] > 0 and len(bill["notes"]) == 7
    table = team.output("report", "--by", "GROUP", "--since", "1h")
    assert all(note in table for note in bill["notes"]) and "Divided equally: 2 requests" in table
    assert ["Total", f"${bill['totals']['cost_usd']:.2f}", "10"] in [line.split()[:3] for line in table.splitlines()]
    for name, cost in costs(bill).items():
        label = name.replace("(", r"\(").replace(")", r"\)")
        assert team.metric("toolgate_group_cost_usd_total", group=label) == pytest.approx(cost)
    assert "cy" not in [word.strip('"') for word in team.metrics().split('"')] and "/home" not in team.metrics()

    start, end = requests[2]["time"], requests[5]["time"]
    assert_equals_log(report(team, "principal", "--until", end, since=start), requests[2:5])

    done = team.run("report", "--by", "model", "--since", "1h", "--csv")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert rows[-1]["model"] == "'" + FORMULA.replace("\x1b", r"\u{1b}") and "no known price" in done.stderr
    assert sum(float(row["cost_usd"]) for row in rows) == pytest.approx(bill["totals"]["cost_usd"])
    assert team.admin("/api/spending.csv?by=model").body.decode() == done.stdout
    assert "\x1b" not in team.output("report", "--by", "model", "--since", "1h")
    for flags, cause in [
        (["--csv"], "needs --by"),
        (["--by", "team"], "group, principal, project, model, agent"),
        (["--by", "group", "--until", "2d"], "ends before it begins"),
    ]:
        done = team.run("report", *flags)
        assert done.returncode and cause in done.stderr

    named = (
        '[report]\ngroups = ["d*", "ops"]\nprojects = { shop = ["*/shop/"], cy = ["/home/cy/shop"], srv = ["/srv"] }'
    )
    team.configure(settings=SETTINGS + named)
    assert costs(report(team, "group")) == pytest.approx(
        {"dev": 2.03 + 0.52, "ops": 1.03 + 0.52, "(no group)": costs(bill)["(no group)"]}
    )
    assert costs(report(team, "project")) == pytest.approx({"shop": 3.07, "srv": 1.03, "cy": costs(bill)["(no group)"]})


def test_through_a_gateway_a_member_gets_only_their_own(team):
    requests, remote = team.events("request"), ["--gateway", team.admin_url]
    ann, auditor = ({"TOOLGATE_TOKEN": team.key(name, "--console")} for name in ["ann", "audit"])
    own = [request for request in requests if request["principal"] == "ann"]
    assert_equals_log(report(team, "group", *remote, env=ann), own)
    assert_equals_log(report(team, "group", *remote, env=auditor), requests)
    assert_equals_log(report(team, "project", *remote, "--principal", "ann", env=auditor), own)
    refused = team.run("report", "--by", "model", "--principal", "bob", *remote, env=ann)
    assert refused.returncode and "only an auditor or an admin" in refused.stderr
    page = team.admin("/spending?by=principal", headers={"authorization": f"Bearer {ann['TOOLGATE_TOKEN']}"}).body
    assert b"<b>ann</b>" in page and b"bob" not in page


def time_of(second):
    return (datetime.datetime(2020, 1, 1) + datetime.timedelta(seconds=second)).isoformat(timespec="milliseconds") + "Z"


def fill_blocks(gateway):
    """Gives a new store a few events in each of eight blocks, in only roughly the order of time, and returns them."""
    gateway.key("first")
    chance, events, rows = random.Random(1), [], []
    for number in range(1, 320):
        position, principal = number * BLOCK // 40, chance.choice(["ann", "bob", "cy"])
        event = {"id": f"{number:012}", "time": time_of(10 * number + chance.randrange(90))}
        event |= {"type": chance.choice(["request", "request", "result"]), "principal": principal}
        event |= {"agent": chance.choice("ab"), "model": chance.choice("mn"), "cwd": f"/{chance.choice('xy')}"}
        event |= chance.choice([{}, {"groups": []}, {"groups": ["dev"]}, {"groups": ["dev", "ops"], "project": "/z"}])
        event |= {"usage": {"input_tokens": chance.randrange(1, 999), "output_tokens": 1}, "cost_usd": chance.random()}
        events.append(event)
        line = json.dumps(event, separators=(",", ":"))
        rows.append(f"({position}, '{event['id']}', NULL, '{principal}', NULL, 0, '{line}')")
    gateway.sql("DELETE FROM events")
    gateway.sql(f"INSERT INTO events VALUES {', '.join(rows)}")
    if gateway.database:
        gateway.sql("SELECT setval('positions', max(position)) FROM events")
    return events


def requests_in(events, start="", end="9"):
    return [event for event in events if event["type"] == "request" and start <= event["time"] < end]


def test_the_stored_sums_of_blocks_give_what_the_events_do_for_any_period(gateway):
    events, chance = fill_blocks(gateway), random.Random(2)
    for by in DIMENSIONS * 3:
        start, end = sorted(chance.choice(events)["time"] for _ in range(2))
        assert_equals_log(report(gateway, by, "--until", end, since=start), requests_in(events, start, end))
    assert gateway.sql("SELECT count(*) FROM spending_blocks") == "6"
    bobs = [event for event in events if event["principal"] == "bob"]
    assert_equals_log(report(gateway, "group", "--principal", "bob"), requests_in(bobs))
    assert "an older toolgate" in "".join(report(gateway, "group")["notes"])

    # A block that lies within the period is not read again.
    gateway.sql(f"UPDATE events SET line = '' WHERE position / {BLOCK} = 1")
    assert_equals_log(report(gateway, "agent"), requests_in(events))

    # A gateway of an older version prunes the events, and leaves the sums.
    gateway.sql(f"DELETE FROM events WHERE position < {100 * BLOCK // 40}")
    assert_equals_log(bill := report(gateway, "model"), requests_in(events[99:]))
    assert "retention has removed" in bill["notes"][-1]

    gateway.start(settings='audit.keep_for = "1d"')
    gateway.until(lambda: gateway.sql("SELECT count(*) FROM spending") == "0")
    assert report(gateway, "model")["rows"] == []


def test_a_released_store_adds_up(gateway):
    stored = ROOT / "tests/stores/1"
    (gateway.folder / "data").mkdir()
    if gateway.database:
        subprocess.run([*gateway.database[0].psql(gateway.database[1]), "-f", stored / "postgres.sql"], check=True)
    else:
        shutil.copy(stored / "toolgate.db", gateway.folder / "data")
    requests = requests_in(map(json.loads, (stored / "log.jsonl").read_text().splitlines()))
    assert requests
    for by in DIMENSIONS:
        assert_equals_log(report(gateway, by), requests)


def test_an_erased_person_is_left_out_as_in_the_log_and_the_report_says_so(gateway, provider):
    gateway.write("prices.toml", "m = { input = 10000, output = 0 }")
    gateway.start(settings=SETTINGS)
    provider.says(*[[bash("ls")]] * 6)
    for at, name in enumerate(["stayer", "leaver"] * 3):
        agent = Agent(gateway, apis.ANTHROPIC, session=str(at), key=gateway.key(name, "--group", "dev"))
        agent.headers["x-toolgate-cwd"] = f"/home/{name}"
        agent.step(f"go {at}")
        if at % 2 and gateway.database:
            gateway.sql(f"SELECT setval('positions', nextval('positions') + {BLOCK})")
        elif at % 2:
            gateway.sql(
                f"INSERT INTO events SELECT max(position) + {BLOCK}, 'gap', NULL, NULL, NULL, 0, '{{}}' FROM events"
            )
    gateway.key("last")
    assert set(costs(report(gateway, "principal"))) == {"stayer", "leaver"}
    assert gateway.sql("SELECT count(*) FROM spending WHERE project = '/home/leaver'") == "2"
    gateway.output("principals", "erase", "leaver", "--yes")
    assert gateway.sql("SELECT count(*) FROM spending WHERE principal || project LIKE '%leaver%'") == "0"
    events = [json.loads(line) for line in gateway.output("audit", "export").splitlines() if line != "{}"]
    for by in DIMENSIONS:
        assert_equals_log(bill := report(gateway, by), requests_in(events))
        assert bill["totals"]["requests"] == 3 and "erased people" in bill["notes"][-1]
        assert bill["erased_events"] == sum(event["type"] == "erased" for event in events) > 0
