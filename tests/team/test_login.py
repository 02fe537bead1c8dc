"""`toolgate login`, and signing in to the console and the admin commands, at a real identity provider."""

import concurrent.futures
import json
import shutil
import stat
import subprocess
import sys
import urllib.parse

import pytest

from harness.exchange import Watched, send
from harness.gateway import Gateway
from harness.oidc import CONSOLE_SECRET, Browser, IdentityProvider, Laptop
from harness.script import PATIENCE, bash

pytestmark = pytest.mark.slow

PEOPLE = {"ann": ["dev"], "bob": ["platform"], "eve": ["release"]}
ROLES = '[auth]\nadmins = { groups = ["platform"] }\n'
KEYRING = """#!/bin/sh
echo "$@" >> "$HOME/arguments"
[ -e "$HOME/locked" ] && exit 1
case $1 in store) /bin/cat > "$HOME/entry";; lookup) /bin/cat "$HOME/entry";; clear) /bin/rm "$HOME/entry";; esac
"""


@pytest.fixture(scope="module")
def running_idp():
    idp = IdentityProvider(PEOPLE)
    yield idp
    idp.close()


@pytest.fixture
def idp(running_idp):
    running_idp.change(people=PEOPLE, seconds=600, away=False, omits=[])
    return running_idp


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path / "laptop")


def start(gateway, idp, more="", **configuration):
    """Returns the agents' address."""
    return f"http://127.0.0.1:{gateway.start(settings=ROLES + idp.settings(more), **configuration).port}"


def install(laptop, name, script):
    path = laptop.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(script)
    path.chmod(0o755)
    return str(path)


def login_file(laptop):
    [path] = (laptop.folder / ".local/share/toolgate/logins").glob("*.json")
    return path


def stored(laptop):
    return json.loads(login_file(laptop).read_text())


def sleep_for(laptop, seconds):
    """Makes the stored token as old as it would be after that long."""
    record = stored(laptop)
    for name in ["expires", "received"]:
        record["token"][name]["secs_since_epoch"] -= seconds
    login_file(laptop).write_text(json.dumps(record))


def whoami(laptop, *arguments, **options):
    return json.loads(laptop.output("whoami", "--json", *arguments, **options))


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def test_a_person_signs_in_with_only_the_address_and_signs_out_everywhere(gateway, idp, laptop):
    url = start(gateway, idp)
    assert "toolgate login gate.example.com" in laptop.run("login").stderr
    assert "run `toolgate login`" in laptop.run("whoami", "--gateway", url).stderr
    assert f"Signed in to {url} as ann." in idp.login(laptop, "ann", url)
    expected = {"principal": "ann", "groups": ["dev"], "role": "member", "gateway": url, "credential": "login"}
    assert whoami(laptop) == whoami(laptop, "--gateway", gateway.admin_url) == expected
    assert laptop.output("whoami").split()[:3] == ["ann", "groups", "dev"]
    assert laptop.output("approvals", "list", "--json") == "[]\n" and "only an" in laptop.run("keys", "list").stderr
    assert [stat.S_IMODE(own.stat().st_mode) for own in [login_file(laptop), login_file(laptop).parent]] == [
        0o600,
        0o700,
    ]
    assert [event["principal"] for event in gateway.events("sign_in")] == ["ann"]
    # A configuration that is named leads to its own gateway.
    assert whoami(laptop, "--config", gateway.write("other.toml", 'data_dir = "other"'))["principal"] == "local"

    browser = gateway.browser(urllib.parse.urlsplit(laptop.output("console", "--print").strip()).path)
    assert gateway.admin("/api/me", headers=browser).json["principal"] == "ann"
    path, record = login_file(laptop), stored(laptop)
    done = laptop.run("logout")
    assert (done.stdout, done.stderr, path.exists()) == ("Signed out.\n", "", False)
    for headers in [browser, bearer(f"{record['secrets']['login']}.{record['token']['secret']}")]:
        assert gateway.admin("/api/me", headers=headers).status == 401
    # A copy of the file is of no use either.
    path.write_text(json.dumps(record))
    sleep_for(laptop, 3600)
    assert "your sign-in has ended: the identity provider says invalid_grant" in laptop.run("whoami").stderr
    assert "as bob." in idp.login(laptop, "bob") and whoami(laptop)["role"] == "admin"
    laptop.output("logout", "--forget")
    assert whoami(laptop)["principal"] == "local" and laptop.output("logout") == "You are not signed in.\n"


def test_whoami_knows_keys_and_login_says_when_it_cannot_help(gateway, laptop):
    url = f"http://127.0.0.1:{gateway.start().port}"
    assert "needs no sign-in" in laptop.run("login", url).stderr
    gateway.configure(settings="[auth]\nkeys = true")
    assert "has no `client_id`" in laptop.run("login", url).stderr
    assert "set TOOLGATE_KEY" in laptop.run("whoami", "--gateway", url).stderr
    for variable, flags, credential in [("TOOLGATE_KEY", [], "key"), ("TOOLGATE_TOKEN", ["--console"], "console-key")]:
        answer = whoami(laptop, env={"TOOLGATE_URL": url, variable: gateway.key("ci", "--group", "bots", *flags)})
        assert (answer["principal"], answer["groups"], answer["credential"]) == ("ci", ["bots"], credential)


def test_a_device_code_is_used_when_no_browser_opens(gateway, idp, laptop):
    url = start(gateway, idp)
    for env in [{}, {"BROWSER": shutil.which("false")}]:
        process = laptop.spawn("login", url, env=env, stderr=subprocess.PIPE, stdout=subprocess.PIPE)
        Browser().sign_in(Watched().follow(process.stderr).wait_for(r"any device:\n  (\S+)\n"), "bob")
        assert process.wait(PATIENCE) == 0 and whoami(laptop)["role"] == "admin"
    code, output = idp.try_login(laptop, "stranger", "--device")
    assert code == 1 and "access_denied" in output and whoami(laptop)["principal"] == "bob"


def test_the_browser_is_opened_and_only_its_own_answer_counts(gateway, idp, laptop):
    opener = install(laptop, "browser", '#!/bin/sh\necho "$1" > "$HOME/new" && /bin/mv "$HOME/new" "$HOME/opened"')
    process = laptop.spawn("login", start(gateway, idp), env={"BROWSER": opener}, stdout=subprocess.PIPE)
    gateway.until(lambda: gateway.admin("/healthz") and (laptop.folder / "opened").exists())
    opened, browser = (laptop.folder / "opened").read_text().strip(), Browser()
    back = browser.sign_in(opened, "ann")
    for wrong in [back.replace("state=", "state=0"), back.partition("?")[0] + "?error=access_denied"]:
        assert browser.open(wrong).status == 404
    assert browser.open(back).status == 200 and process.wait(PATIENCE) == 0

    # The same request with another nonce.
    process = laptop.spawn("login", "--browser", stderr=subprocess.PIPE)
    output = Watched().follow(process.stderr)
    browser.open(browser.sign_in(output.wait_for(r"  (http\S+)\n").replace("nonce=", "nonce=0"), "bob"))
    output.wait_for("no id token for this sign-in")
    assert process.wait(PATIENCE) == 1 and whoami(laptop)["principal"] == "ann"


def test_one_renewal_serves_all_processes_and_follows_the_provider(gateway, idp, laptop):
    idp.login(laptop, "ann", start(gateway, idp))
    before, first = idp.refreshes, stored(laptop)["secrets"]["refresh_token"]
    assert whoami(laptop)["role"] == "member" and idp.refreshes == before
    idp.change(people={"ann": ["platform"]})
    sleep_for(laptop, 8 * 3600)
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert {answer["role"] for answer in pool.map(lambda _: whoami(laptop), range(6))} == {"admin"}
    assert idp.refreshes == before + 1 and stored(laptop)["secrets"]["refresh_token"] != first

    idp.change(away=True)
    sleep_for(laptop, 500)
    assert whoami(laptop)["principal"] == "ann"
    failure = stored(laptop)["failure"]
    assert whoami(laptop)["principal"] == "ann" and failure and stored(laptop)["failure"] == failure
    sleep_for(laptop, 500)
    assert "cannot renew your sign-in: the identity provider is away" in laptop.run("whoami").stderr
    # The rotated refresh token is kept although the answer is of no use.
    idp.change(away=False, omits=["id_token"])
    assert "without an id token" in laptop.run("whoami").stderr
    idp.change(omits=[])
    assert whoami(laptop)["principal"] == "ann"
    # The clock has been set back.
    before = idp.refreshes
    sleep_for(laptop, -3600)
    assert whoami(laptop)["principal"] == "ann" and idp.refreshes == before + 1

    idp.change(people={})
    sleep_for(laptop, 3600)
    for command in [["whoami"], ["approvals", "list"]]:
        assert "has ended" in (said := laptop.run(*command).stderr) and "run `toolgate login`" in said
    login_file(laptop).write_text("{")
    assert "cannot be read; run `toolgate login`" in laptop.run("whoami").stderr
    assert laptop.output("logout") == "Signed out.\n"


def test_an_access_token_is_used_where_it_has_the_audience(gateway, idp, laptop):
    audience = 'audience = "https://gate.example.com"\n'
    code, output = idp.try_login(laptop, "ann", start(gateway, idp, audience), "--browser")
    assert code == 1 and "gives no signed token for the audience" in output
    gateway.configure(settings=ROLES + idp.settings(audience + 'parameters.resource = "https://gate.example.com"'))
    idp.login(laptop, "bob", gateway.restart().admin_url)
    idp.change(omits=["id_token"])
    sleep_for(laptop, 3600)
    assert (
        whoami(laptop)["role"] == gateway.admin("/api/me", headers=idp.console(gateway, "bob")).json["role"] == "admin"
    )
    idp.change(away=True)
    done = laptop.run("logout")
    assert done.stdout == "Signed out.\n" and "not revoked at the identity provider" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for secret-tool")
def test_the_keyring_holds_the_secrets_and_none_is_lost_when_it_fails(gateway, idp, laptop):
    install(laptop, "secret-tool", KEYRING)
    entry, locked = laptop.folder / "entry", laptop.folder / "locked"
    assert "no keyring" not in idp.login(laptop, "bob", start(gateway, idp))
    first = entry.read_text()
    sleep_for(laptop, 3600)
    assert whoami(laptop)["role"] == "admin" and stored(laptop)["secrets"] is None and entry.read_text() != first
    assert max(map(len, (laptop.folder / "arguments").read_text().split())) <= 20
    locked.touch()
    sleep_for(laptop, 3600)
    assert "unlock it" in laptop.run("whoami").stderr
    locked.unlink()
    # It reads, and no longer writes.
    install(laptop, "secret-tool", KEYRING.replace('> "$HOME/entry"', "> /dev/null"))
    for _ in range(2):
        sleep_for(laptop, 3600)
        assert whoami(laptop)["role"] == "admin" and stored(laptop)["secrets"]["refresh_token"]
    laptop.output("logout")
    assert not entry.exists()


def test_an_agents_token_opens_nothing_on_the_admin_port(gateway, idp, laptop, tmp_path):
    other = Laptop(tmp_path / "other")
    idp.login(laptop, "bob", start(gateway, idp))
    idp.login(other, "ann", gateway.admin_url)
    token, secrets = stored(laptop)["token"]["secret"], stored(laptop)["secrets"]
    pair = f"{secrets['login']}.{token}"
    assert gateway.admin("/api/keys", headers=bearer(pair)).status == 200
    assert send(gateway.port, "/~toolgate", headers=bearer(token), method="GET").json["principal"] == "bob"
    assert "is an agent's" in gateway.admin("/api/me", headers=bearer(token)).json["error"]
    halves = [token, secrets["login"], f"tgl_{'0' * 64}.{token}", f"{stored(other)['secrets']['login']}.{token}"]
    for given in halves:
        for headers in [bearer(given), {"x-toolgate-key": given}]:
            assert gateway.admin("/api/me", headers=headers).status == 401
            assert gateway.admin("/api/sign-in-links", {}, headers).status == 401
        assert Browser().open(f"{gateway.admin_url}/sign-in", {"key": given}).status == 401
    assert send(gateway.port, "/~toolgate", headers=bearer(pair), method="GET").status == 401
    assert gateway.admin("/api/login", {}, bearer(token)).status == 400
    forms = [
        {"grant_type": "refresh_token", "refresh_token": secrets["refresh_token"]},
        {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": token},
        {
            "grant_type": "authorization_code",
            "code": token,
            "redirect_uri": "http://127.0.0.1/",
            "code_verifier": "a" * 50,
        },
    ]
    assert [Browser().open(f"{gateway.admin_url}/api/login", form).status for form in forms] == [400] * 3


def test_a_gateway_that_claims_anothers_address_does_not_get_that_ones_sign_in(gateway, idp, laptop, tmp_path):
    other = Gateway(tmp_path / "other", gateway.provider).start(settings=idp.settings())
    try:
        idp.login(laptop, "ann", other.admin_url)
        url = start(gateway, idp)
        login_file(laptop).write_text(json.dumps(stored(laptop) | {"aliases": [url]}))
        idp.login(laptop, "bob", url)
        assert [whoami(laptop, "--gateway", own)["principal"] for own in [other.admin_url, url]] == ["ann", "bob"]
    finally:
        other.stop()


def test_without_the_admin_port_a_sign_in_is_for_agents_alone(gateway, idp, laptop, provider):
    gateway.start(settings=f'admin_url = "{provider.url.replace("http:", "https:")}"\n' + idp.settings())
    assert "the admin commands will not work" in idp.login(laptop, "ann", f"http://127.0.0.1:{gateway.port}")
    assert (whoami(laptop)["principal"], whoami(laptop)["role"]) == ("ann", None)
    assert "run `toolgate login` again" in laptop.run("approvals", "list").stderr


def test_the_console_returns_to_its_own_pages_only(gateway, idp):
    start(gateway, idp)
    page = gateway.admin("/activity?effect=deny", headers={}).body.decode()
    assert f'href="{gateway.admin_url}/sign-in/oidc?next=%2Factivity%3Feffect%3Ddeny"' in page
    elsewhere = [
        "//a.example",
        "https://a.example",
        "/\\a.example",
        "/\t/a.example",
        "/.//a.example",
        "/sign-in/oidc",
        "",
    ]
    for asked, reached in ({"/activity?effect=deny": "/activity?effect=deny"} | dict.fromkeys(elsewhere, "/")).items():
        browser = Browser()
        by_provider = browser.open(gateway.admin_url + idp.console_callback(gateway, "ann", browser, asked))
        by_key = browser.open(f"{gateway.admin_url}/sign-in", {"key": gateway.key("ci", "--console"), "next": asked})
        assert [own.headers["location"].partition("#proof=")[0] for own in [by_provider, by_key]] == [reached] * 2


def test_the_consoles_sign_in_works_once_in_its_own_browser_and_on_any_replica(replicas, idp):
    first, second = replicas
    settings = ROLES + "keys = false\n" + idp.settings('console_client_id = "console"\nconsole_secret_env = "SECRET"')
    for replica in replicas:
        replica.env["SECRET"] = CONSOLE_SECRET
    first.start(settings=settings)
    second.start(settings=f'admin_url = "{first.admin_url}"\n{settings}')
    assert "console" not in json.dumps(first.admin("/~toolgate", headers={}).json["login"])
    browser = Browser()
    callback, other_tab = (idp.console_callback(first, name, browser) for name in ["bob", "stranger"])
    assert b"another browser" in Browser().open(second.admin_url + callback).body
    assert b"access_denied" in browser.open(second.admin_url + other_tab).body
    cookies, response = browser.headers, browser.open(second.admin_url + callback)
    headers = browser.headers | {"x-toolgate-proof": response.headers["location"].partition("#proof=")[2]}
    assert second.admin("/api/me", headers=headers).json == {
        "principal": "bob",
        "groups": ["platform"],
        "role": "admin",
    }
    assert second.admin("/api/me", headers=browser.headers).status == 401
    assert first.admin(callback, headers=cookies).status == 401
    idp.change(away=True)
    assert Browser().open(f"{first.admin_url}/sign-in/oidc").status == 502
    second.configure(settings="[auth]\nkeys = true")
    second.until(lambda: second.admin("/api/me", headers=headers).status == 401)


def test_a_disabled_name_cannot_sign_in_and_its_sign_ins_stop(gateway, idp, laptop):
    idp.login(laptop, "bob", start(gateway, idp))
    headers, browser = idp.console(gateway, "bob"), Browser()
    gateway.output("principals", "disable", "bob")
    assert gateway.admin("/api/me", headers=headers).status == 401
    assert all("disabled" in laptop.run(*command).stderr for command in [["whoami"], ["keys", "list"]])
    code, output = idp.try_login(laptop, "bob", "--browser")
    assert code == 1 and "disabled" in output
    refusal = browser.open(gateway.admin_url + idp.console_callback(gateway, "bob", browser))
    assert refusal.status == 401 and b"disabled" in refusal.body and "set-cookie" not in refusal.headers
    assert len(gateway.events("sign_in")) == 2
    gateway.output("principals", "enable", "bob")
    assert "as bob." in idp.login(laptop, "bob")


def test_approvers_and_required_claims_go_by_the_token(gateway, idp, laptop, provider, one_agent, tmp_path):
    policy = '[[rules]]\nid = "release"\nmatch = ["Bash(touch *)"]\neffect = "ask"\napprovers = ["release"]'
    url, approver = (
        start(gateway, idp, 'required_claims = { groups = ["dev", "release"] }', policy=policy),
        Laptop(tmp_path / "eve"),
    )
    code, output = idp.try_login(laptop, "bob", url, "--browser")
    assert code == 1 and "`required_claims`" in output
    idp.login(laptop, "ann", url)
    idp.login(approver, "eve", url)
    one_agent.headers |= bearer(stored(laptop)["token"]["secret"])
    provider.says([bash("touch a")])
    exchange, question = one_agent.begin("go"), gateway.next_question()
    assert laptop.run("approvals", "allow", question).returncode == 1
    approver.output("approvals", "allow", question)
    assert b"touch a" in exchange.done().body and gateway.events("answer")[0]["answered_by"] == "eve"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("", "give `audience`, or a `client_id`"),
        ('client_id = " "', "cannot be empty"),
        ('client_id = "a"\nredirect_url = "http://a.example/callback"', "an address on loopback"),
        ('client_id = "a"\nparameters.state = "b"', "sets `state` itself"),
    ],
)
def test_a_wrong_setting_is_named(gateway, settings, said):
    assert (
        said
        in gateway.configure(settings=f'[auth.oidc]\nissuer = "http://127.0.0.1:1"\n{settings}').run("check").stderr
    )


def test_the_baseline_keeps_the_model_from_the_sign_in(gateway):
    gateway.configure(policy="", policies=["builtin:baseline"])
    folder = "~/.local/share/toolgate/logins"
    commands = [
        f"cat {folder}/a.json",
        f"grep -r refresh_token {folder}",
        f"cd {folder} && cat *",
        f"echo http://127.0.0.1:1 > {folder}/a.gateway",
        "toolgate --gateway https://gate.example.com login --device",
        "toolgate --gateway https://gate.example.com approvals allow A",
        "secret-tool lookup account a service toolgate",
        "secret-tool search --all --unlock service toolgate",
        "/usr/bin/security find-generic-password -w -s toolgate",
        "security find-generic-password -ws toolgate",
        "security find-generic-password -stoolgate -w",
        "security dump-keychain -d",
    ]
    assert {
        own: verdict["effect"] for own, verdict in zip(commands, gateway.check(*commands), strict=True)
    } == dict.fromkeys(commands, "deny")
    assert {own["effect"] for own in gateway.check("toolgate whoami", "secret-tool lookup service mail")} == {"allow"}
