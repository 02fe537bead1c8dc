"""One person's time at a company, from signing in to being erased, with real parts all through."""

import contextlib
import datetime
import json
import subprocess
import types

import pytest
from playwright.sync_api import expect

from harness import apis
from harness.chromium import browser, page
from harness.client import Agent
from harness.exchange import send
from harness.gateway import Gateway
from harness.laptop import HELD_KEY
from harness.oidc import IdentityProvider, Laptop
from harness.script import PATIENCE, Text, Think
from harness.servers import free_port, load_balancer
from harness.traffic import priced_request

__all__ = ["browser", "page"]

LEAVER = "leaver@example.com"
PEOPLE = {LEAVER: ["dev", "release"], "approver": ["release"], "admin": ["platform"], "auditor": ["security"]}
POLICY = """
[[rules]]
id = "four-eyes"
match = ["Bash(touch released-*)"]
effect = "ask"
approvers = ["release"]
self_approval = false
"""
SETTINGS = """
public_url = "{url}"
admin_url = "{console}"
shutdown_timeout = "100ms"
audit.signing_key_env = "SIGNING_KEY"

[auth]
admins = {{ groups = ["platform"] }}
auditors = {{ groups = ["security"] }}
"""


@pytest.fixture
def company(tmp_path, provider, postgres):
    """An identity provider, and two replicas on PostgreSQL behind nginx."""
    database, ports = (postgres, postgres.new_database()), [free_port(), free_port()]
    url, console = (f"http://127.0.0.1:{port}" for port in ports)
    with contextlib.ExitStack() as stack:
        idp = stack.enter_context(contextlib.closing(IdentityProvider(PEOPLE, backdated=30)))
        settings = SETTINGS.format(url=url, console=console) + idp.settings()
        replicas = [Gateway(tmp_path / name, provider, database) for name in "ab"]
        for replica in replicas:
            replica.listen, replica.admin_listen = (f"127.0.0.1:{free_port()}" for _ in range(2))
            replica.env |= {"PROVIDER_KEY": HELD_KEY, "SIGNING_KEY": "5a" * 32}
            stack.callback(replica.stop)
            replica.start(policy=POLICY, settings=settings, upstream='key_env = "PROVIDER_KEY"')
        stack.enter_context(load_balancer(tmp_path, replicas, *ports))

        def laptop_of(name):
            idp.login(laptop := Laptop(tmp_path / name), name, url)
            return laptop

        yield types.SimpleNamespace(
            idp=idp, replicas=replicas, port=ports[0], url=url, console=console, laptop_of=laptop_of
        )


def now():
    return datetime.datetime.now(datetime.UTC).isoformat()


def audit(auditor, period):
    """Exports the period, verifies it with no gateway, and holds the report against it. Returns the file and the rows."""
    exported = auditor.output("audit", "export", *period)
    offline = Laptop(auditor.folder / "offline")
    (offline.folder / "keys").write_text(auditor.output("audit", "keys"))
    lines = exported.splitlines(keepends=True)
    for kept, code in [(lines, 0), (lines[:5] + lines[6:], 1)]:
        (offline.folder / "export").write_text("".join(kept))
        assert offline.run("audit", "verify", "--file", "export", "--key", "keys", *period).returncode == code
    requests = [event for event in map(json.loads, lines) if event["type"] == "request"]
    tokens = sum(own["usage"]["output_tokens"] for own in requests if "usage" in own)
    cost = sum(own.get("cost_usd", 0) for own in requests)
    assert tokens > 0 and cost > 0
    for by in ["group", "project", "model", "agent", "principal"]:
        report = json.loads(auditor.output("report", "--by", by, "--json", *period))
        totals = [report["totals"][name] for name in ["requests", "output_tokens", "cost_usd"]]
        assert totals == pytest.approx([len(requests), tokens, cost])
    return exported, {row["name"] for row in report["rows"]}


@pytest.mark.parametrize("real", ["claude-code"], indirect=True)
def test_a_person_signs_in_works_is_approved_across_a_restart_and_is_erased(real, gateway, provider, company, page):
    idp, (a, b), since = company.idp, company.replicas, now()
    admin, auditor, approver = map(company.laptop_of, ["admin", "auditor", "approver"])
    gateway.config.write_text("")
    gateway.env = {name: value for name, value in gateway.env.items() if not name.endswith("API_KEY")}
    idp.change(seconds=5)
    idp.login(gateway, LEAVER, company.url)

    def status_of(token):
        return send(company.port, "/~toolgate", None, {"authorization": f"Bearer {token}"}, "GET").status

    def once_the_token_has_expired(_):
        token = gateway.output("token").strip()
        a.until(lambda: status_of(token) == 401)
        idp.change(seconds=600)
        return [real.shell("env > seen")]

    def release():
        return [Think("Ready."), Text("I will release it."), real.shell("touch released-1")]

    provider.says(once_the_token_has_expired, release(), release(), [Text("All done.")])
    with gateway.spawn("run", "--", *real.command("ship it"), cwd=real.project, stdout=subprocess.PIPE) as agent:
        a.until(lambda: a.questions() or agent.poll() is not None)
        [id] = (question["id"] for question in a.questions())
        assert gateway.run("approvals", "allow", id).returncode == 1

        asking, other = (a, b) if id in a.log.text else (b, a)
        asking.finish()
        assert other.next_question() == id
        asking.start()

        page.goto(f"{company.console}/questions/{id}")
        idp.sign_in_page(page, "approver")
        page.locator(f"#q-{id}").get_by_role("button", name="Allow once").click()
        assert "All done." in agent.communicate(timeout=PATIENCE)[0]
    page.reload()
    expect(page.locator("#ending")).to_contain_text("Allowed once by approver")
    assert real.created() == ["released-1", "seen"] and "eyJ" not in (real.project / "seen").read_text()

    provider.is_aside = lambda request: True
    priced_request(b, headers={"x-toolgate-key": approver.output("token").strip()})
    token = gateway.output("token").strip()
    assert status_of(token) == 200 and LEAVER in admin.output("principals", "list")
    admin.output("principals", "disable", LEAVER)
    assert [Agent(own, apis.ANTHROPIC, key=token).begin("go").done().status for own in (a, b)] == [401, 401]

    period = ["--since", since, "--until", now()]
    before, names = audit(auditor, period)
    assert names == {LEAVER, "approver"} and "released-1" in before

    admin.output("principals", "erase", LEAVER, "--yes")
    after, names = audit(auditor, period)
    assert names == {"approver"} and after.count("\n") == before.count("\n") and '"type":"erased"' in after
    postgres, url = a.database
    dump = subprocess.check_output([postgres.bin / "pg_dump", url], text=True)
    assert not any(text in stored for text in [LEAVER, "released-1", "ship it"] for stored in [dump, after])
    assert status_of(token) == 401 and "intact" in auditor.output("audit", "verify")
