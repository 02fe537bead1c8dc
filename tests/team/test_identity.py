"""Keys, tokens, a trusted proxy, TLS, and the provider's key in the gateway."""

import base64
import http.client
import json
import re
import ssl
import time

import jwt
import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness import apis
from harness.client import Agent
from harness.exchange import send
from harness.gateway import KEYS, hook
from harness.provider import Provider
from harness.script import Raw, Text, bash


def status(gateway, headers, path="/openai/v1/models"):
    gateway.provider.script.clear()
    gateway.provider.says(Raw(b"{}"))
    return send(gateway.port, path, headers=headers, method="GET").status


@pytest.mark.parametrize(
    "place", ["x-toolgate-key", "authorization", "x-api-key", "api-key", "x-goog-api-key", "query"]
)
def test_a_key_proves_its_name_from_any_place_and_is_never_forwarded_or_stored(gateway, provider, api, place):
    key = gateway.configure(settings=KEYS).key("ann")
    path, body = Agent(gateway.start(), api).api.request([api.prompt("go")], False, False)
    headers = {} if place == "query" else {place: f"Bearer {key}" if place == "authorization" else key}
    provider.says([bash(f"echo {key}")])
    assert send(gateway.port, path + f"?key={key}" * (place == "query"), body, headers).status == 200
    assert key not in repr(provider.requests[0].headers) + provider.requests[0].path
    assert gateway.events("verdict")[0]["principal"] == "ann"
    assert not any(key.encode() in path.read_bytes() for path in (gateway.folder / "data").iterdir())


def test_without_a_good_key_the_answer_is_401_in_the_apis_shape(gateway, provider, api):
    gateway.start(settings=KEYS + '\n[[modes]]\nprincipals = ["local"]\nmode = "observe"')
    revoked, agent = gateway.key("ann"), Agent(gateway, api)
    assert status(gateway, {"x-toolgate-key": revoked}) == 200
    [listed] = json.loads(gateway.output("keys", "list", "--json"))
    gateway.output("keys", "revoke", listed["id"])
    others = [gateway.key("ann", "--console"), gateway.key("ann", "--expires", "1ms"), gateway.token["authorization"]]
    for key in ["", "wrong", "tgk_" + "0" * 64, revoked, *others]:
        agent.headers["x-toolgate-key"] = key
        response = agent.begin("go").done()
        assert response.status == 401 and response.json["error"]["message"].startswith("toolgate: ")
        assert response.json.keys() == api.error("").keys()
    assert len(provider.requests) == 1 and [event["principal"] for event in gateway.events("key_revocation")] == ["ann"]


def test_keys_are_printed_once_and_listed_without_their_secrets(gateway):
    done = gateway.run("keys", "create", "ann", "--group", "ops,dev", "--expires", "90d")
    assert done.stdout.startswith("tgk_") and done.stdout.count("\n") == 1 and " " not in done.stdout
    listing = gateway.output("keys", "list")
    assert "ops,dev" in listing and done.stdout.strip() not in listing
    for name in ["local", "", "a\u202eb"]:
        assert "a principal's name" in gateway.run("keys", "create", name).stderr
    assert "no key has that" in gateway.run("keys", "revoke", "bob").stderr


def test_an_open_address_needs_authentication_at_the_start_and_at_a_reload(gateway):
    gateway.listen = "0.0.0.0:0"
    assert "[auth]" in gateway.configure().run("serve").stderr
    key = gateway.start(settings=KEYS).key("ann")
    gateway.configure()
    assert [status(gateway, headers) for headers in [{}, {"x-toolgate-key": key, "host": "gate.example"}]] == [401, 200]


class Issuer(Provider):
    def __init__(self):
        super().__init__()
        self.keys = {"one": rsa.generate_private_key(65537, 2048)}

    def respond(self, request):
        kinds = {"one": jwt.algorithms.RSAAlgorithm, "two": jwt.algorithms.ECAlgorithm}
        keys = [kinds[id].to_jwk(key.public_key(), as_dict=True) | {"kid": id} for id, key in self.keys.items()]
        shared = {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(b"s" * 33).decode()}
        body = (
            {"keys": [{"kty": "new"}, shared, *keys]} if request.path == "/keys" else {"jwks_uri": self.url + "/keys"}
        )
        return Raw(json.dumps(body).encode(), content_type="application/json")

    def token(self, kid="one", algorithm="RS256", key=None, **claims):
        claims = {
            "iss": self.url,
            "aud": "toolgate",
            "sub": "ann",
            "groups": ["ops"],
            "exp": time.time() + 600,
        } | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        return {"authorization": "Bearer " + jwt.encode(claims, key or self.keys.get(kid), algorithm, {"kid": kid})}


@pytest.fixture
def issuer(gateway):
    issuer = Issuer()
    gateway.start(settings=f'[auth.oidc]\nissuer = "{issuer.url}"\naudience = "toolgate"')
    yield issuer
    issuer.close()


def test_a_token_gives_its_name_and_groups_and_keys_rotate(gateway, provider, one_agent, issuer):
    one_agent.headers |= issuer.token()
    provider.says([bash("ls")])
    one_agent.step("go")
    [verdict] = gateway.events("verdict")
    assert (verdict["principal"], verdict["groups"]) == ("ann", ["ops"]) and "authorization" not in provider.requests[
        0
    ].headers
    issuer.keys = {"two": ec.generate_private_key(ec.SECP256R1())}
    assert [status(gateway, headers) for headers in [issuer.token("two", "ES256"), one_agent.headers]] == [200, 401]


def test_bad_tokens_are_refused(gateway, provider, issuer):
    tokens = {
        "expired": issuer.token(exp=time.time() - 120),
        "endless": issuer.token(exp=None),
        "early": issuer.token(nbf=time.time() + 600),
        "unsigned": issuer.token("none", "none"),
        "wrong audience": issuer.token(aud="another"),
        "no audience": issuer.token(aud=None),
        "wrong issuer": issuer.token(iss="https://a.example"),
        "wrong key": issuer.token(key=rsa.generate_private_key(65537, 2048)),
        "published secret": issuer.token("shared", "HS256", b"s" * 33),
        "other algorithm": issuer.token("one", "HS256", b"s" * 33),
        "reserved name": issuer.token(sub="local"),
    }
    assert {name: status(gateway, headers) for name, headers in tokens.items()} == dict.fromkeys(tokens, 401)
    assert provider.requests == [] and status(gateway, issuer.token()) == 200


def oidc(issuer, more="", name=None):
    return (
        f'[auth.oidc]\nissuer = "{name or issuer.url}"\naudience = "toolgate"\njwks_url = "{issuer.url}/keys"\n{more}'
    )


def test_a_token_needs_every_required_claim(gateway, issuer):
    required = 'required_claims = { owner = ["acme", 7], sub = "repo:acme/*", "a.b" = true, groups = "ops" }'
    gateway.configure(settings=oidc(issuer, required))
    good = {"owner": "acme", "sub": "repo:acme/app", "a": {"b": True}}
    assert [status(gateway, issuer.token(**good | own)) for own in [{}, {"owner": "7"}, {"owner": 7}]] == [200] * 3
    for wrong in [{"owner": None}, {"owner": "acme-2"}, {"owner": {}}, {"sub": "repo:acme2/a"}, {"groups": []}]:
        assert status(gateway, issuer.token(**good | wrong)) == 401, wrong


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("https://token.actions.githubusercontent.com", "repository_owner"),
        ("https://Token.Actions.GitHubUserContent.com/", "repository_owner"),
        ("https://accounts.google.com", "hd"),
        ("accounts.google.com", "hd"),
        ("https://gitlab.com", "namespace_path"),
    ],
)
def test_an_issuer_that_anybody_can_use_needs_a_claim_that_names_its_owner(gateway, name, claim):
    def check(claims):
        return gateway.configure(settings=oidc(gateway.provider, claims, name)).run("check", "ls")

    for claims in [
        "",
        *(f"required_claims.{own}" for own in ["email_verified = true", f'{claim} = "*"', 'sub = "r*"']),
    ]:
        assert re.search(f"(?s)anybody can get a token.*required_claims.*{claim}", check(claims).stderr), claims
    assert check(f'required_claims.{claim} = "acme"').returncode == 0


def test_googles_tokens_name_their_issuer_with_or_without_the_scheme(gateway, issuer):
    gateway.configure(settings=oidc(issuer, 'required_claims.hd = "acme.example"', "https://accounts.google.com"))
    names = ["https://accounts.google.com", "accounts.google.com", "http://accounts.google.com"]
    assert [status(gateway, issuer.token(iss=name, hd="acme.example")) for name in names] == [200, 200, 401]
    assert status(gateway, issuer.token(iss=names[1])) == 401
    assert not any("authorization" in request.headers for request in gateway.provider.requests)


@pytest.mark.parametrize("scoped", ["layer", "quota", "mode"])
def test_a_token_whose_groups_are_unknown_is_refused_where_groups_matter(gateway, issuer, scoped):
    def configure(more=""):
        tables = {"quota": '[[quotas]]\ngroups = ["ops"]', "mode": '[[modes]]\ngroups = ["ops"]\nmode = "enforce"'}
        layers = [{"file": "builtin:read-only", "groups": ["ops"]}] * (scoped == "layer")
        gateway.configure(settings=oidc(issuer, more) + "\n" + tables.get(scoped, ""), policies=layers)

    unknown = [{}, {"_claim_names": {"groups": "src1"}}, {"hasgroups": True}, {"groups": {"ops": 1}}]
    unknown += [{"groups": text} for text in ["dev,ops", '["ops"]', True]]
    tokens = [issuer.token(**{"groups": None} | claims) for claims in [{"groups": []}, *unknown]]
    assert [status(gateway, token) for token in tokens] == [200] * 8
    configure()
    assert [status(gateway, token) for token in tokens] == [200] + [401] * 7
    configure('default_groups = ["ops"]')
    assert [status(gateway, token) for token in tokens] == [200] * 2 + [401] * 6
    gateway.provider.script.clear()
    gateway.provider.says([bash("ls")])
    Agent(gateway, apis.CHAT, key=tokens[1]["authorization"]).step("go")
    assert gateway.events("verdict")[0]["groups"] == ["ops"]


@pytest.mark.parametrize(("addresses", "expected"), [("127.0.0.0/8", 200), ("10.0.0.7", 401)])
def test_a_header_counts_only_from_the_listed_proxy(gateway, provider, addresses, expected):
    proxy = f'[auth.proxy]\naddresses = ["{addresses}"]\nheader = "X-User"\ngroups_header = "X-Groups"'
    gateway.start(settings=f'[auth]\nauditors.groups = ["security"]\n{proxy}')
    named = {"x-user": "ann", "x-groups": "dev, security"}
    assert [status(gateway, named), gateway.admin("/api/keys", headers=named).status] == [expected] * 2
    assert [status(gateway, headers) for headers in [{}, {"x-user": "local"}, named | {"X-User": "bob"}]] == [401] * 3
    assert status(gateway, named | {"origin": "https://a.example"}) == 403
    assert not any("x-user" in request.headers for request in provider.requests)


def test_both_ports_serve_tls_and_take_a_renewed_certificate(gateway):
    def renew():
        authority, context = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(context)
        authority.cert_pem.write_to_path(gateway.folder / "ca.pem")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(gateway.folder / "cert.pem")
        certificate.private_key_pem.write_to_path(gateway.folder / "key.pem")
        return context

    def check(context):
        for port in [gateway.port, gateway.admin_port]:
            connection = http.client.HTTPSConnection("127.0.0.1", port, context=context)
            connection.request("GET", "/~toolgate")
            assert connection.getresponse().status == 200

    context, files = renew(), '{ certificate = "cert.pem", key = "key.pem" }'
    gateway.start(settings=f'tls = {files}\nadmin_tls = {files}\nextra_ca = "ca.pem"\n{KEYS}')
    check(context)
    check(context := renew())
    token = {"TOOLGATE_TOKEN": gateway.key("ann", "--console")}
    assert "No question" in gateway.output(
        "approvals", "list", "--gateway", f"https://127.0.0.1:{gateway.port}", env=token
    )
    assert gateway.output("console", "--print").startswith("https://")
    gateway.write("key.pem", "half written")
    check(context)
    assert "key.pem holds no private key" in gateway.finish().run("serve").stderr


@pytest.mark.parametrize("source", ['key_env = "HELD"', 'key_file = "held"', 'key_command = "cat held"'])
def test_the_gateways_key_replaces_the_clients_and_reaches_no_hook(gateway, provider, api, source):
    gateway.env["HELD"] = "held-key-1" if "env" in source else ""
    gateway.write("held", "\ufeffheld-key-1\r\n")
    agent = Agent(gateway.start(upstream=source, policy=hook("env > env")), api)
    agent.headers |= {
        "authorization": "Bearer own",
        "x-api-key": "own",
        "x-goog-api-key": "own",
        "openai-project": "own",
    }
    provider.says([bash("ls")])
    agent.step("go")
    sent = {name: value for name, value in provider.requests[0].headers.items() if "own" in value or "held" in value}
    usual = {"anthropic": {"x-api-key": "held-key-1"}, "gemini": {"x-goog-api-key": "held-key-1"}}
    assert sent == usual.get(api.name, {"authorization": "Bearer held-key-1"})
    assert "held-key" not in (gateway.folder / "env").read_text()


def test_the_key_is_fetched_once_and_again_after_a_401(gateway, provider, one_agent):
    gateway.write("held", "old")
    gateway.start(upstream='key_command = "echo >> fetches; cat held"')
    provider.says([Text("One.")], [Text("Two.")], Raw(b"{}", 401), [Text("Three.")], Raw(b'{"echo": "new"}', 401))
    one_agent.step("1"), one_agent.step("2")
    gateway.write("held", "new")
    assert one_agent.step("3").text == "Three." and (gateway.folder / "fetches").read_text() == "\n\n"
    assert [request.headers["x-api-key"] for request in provider.requests] == ["old", "old", "old", "new"]
    assert "the provider refuses it" in one_agent.begin("4").done().json["error"]["message"]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_with_the_gateways_key_no_route_shows_anothers_data(gateway, provider, mode):
    gateway.write("held", "held-key-1")
    gateway.start(upstream='key_file = "held"', settings=f'mode = "{mode}"')
    for method, path in [
        ("GET", "files"),
        ("GET", "files/file-1"),
        ("HEAD", "files/file-1"),
        ("DELETE", "files/file-1"),
        ("GET", "files/file-1/content"),
        ("POST", "uploads/upload-1/complete"),
        ("GET", "responses/resp_1"),
        ("GET", "batches"),
    ]:
        assert send(gateway.port, f"/openai/v1/{path}", method=method).status == 403, path
    assert status(gateway, {}) == 200 and [request.headers["authorization"] for request in provider.requests] == [
        "Bearer held-key-1"
    ]


def test_run_connect_and_doctor_use_a_gateway_elsewhere(gateway, tmp_path_factory):
    gateway.write("held", "held-key-1")
    key = gateway.start(upstream='key_file = "held"', settings=KEYS).key("ann")
    laptop, url = type(gateway)(tmp_path_factory.mktemp("laptop"), gateway.provider), f"http://127.0.0.1:{gateway.port}"
    laptop.config.write_text("")
    laptop.env["TOOLGATE_URL"] = url
    assert (
        "set TOOLGATE_KEY" in laptop.run("run", "--", "true").stderr
        and "set TOOLGATE_KEY" in laptop.run("doctor").stdout
    )
    assert "wrong" in laptop.run("run", "--", "true", env={"TOOLGATE_KEY": "tgk_0"}).stderr
    laptop.env |= {"TOOLGATE_KEY": key, "TOOLGATE_TOKEN": "for-the-person"}
    for address in [url, gateway.admin_url]:
        env = dict(line.split("=", 1) for line in laptop.output("run", "--gateway", address, "--", "env").splitlines())
        assert env["OPENAI_BASE_URL"] == f"{env['TOOLGATE_URL']}/~relay-{env['OPENAI_API_KEY']}/openai/v1"
        assert key not in str(env) and "TOOLGATE_TOKEN" not in env
    assert "knows you as ann" in laptop.output("doctor") and not list((laptop.folder / "home").iterdir())
    gateway.configure(settings=f'public_url = "https://gate.example"\nadmin_url = "https://console.example/"\n{KEYS}')
    instructions = laptop.output("connect", "claude-code")
    assert "https://gate.example/anthropic" in instructions and "--gateway https://gate.example" in instructions
    assert "toolgate-relay" in instructions and '"serve"' not in instructions and key not in instructions
    agent = Agent(gateway, apis.CHAT, key=key)
    gateway.provider.says([bash("touch asked-1")])
    assert agent.begin("go").seen.wait_for(r"https://console.example/questions/(\w+) ") == gateway.next_question()
    assert gateway.admin("/", headers=gateway.token | {"host": "console.example"}).status == 200
