"""The gateway signs each attempt for AWS itself, and nothing of a client's signature or of its own session leaks."""

import contextlib
import gzip
import json

import pytest

from harness import apis
from harness.apis.bedrock import MODEL, path_of
from harness.client import Agent
from harness.collector import Collector
from harness.exchange import send
from harness.gateway import KEYS, POLICY, hook
from harness.provider import Provider
from harness.script import Raw, Text, bash
from harness.servers import free_port
from harness.signatures import CLIENT_KEYS, Aws, Signed
from harness.tunnel import certified, tunnelling

pytestmark = pytest.mark.slow

AWS = 'credentials = "aws"'
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"


@pytest.fixture
def aws(gateway, provider):
    aws = Aws()
    gateway.env |= aws.env
    provider.authorize = aws.check
    return aws


def signature(service="bedrock"):
    return CLIENT_KEYS.sign("http://gateway.test/", service=service)


def body_of(api):
    return api.request([api.prompt("go")], False)[1]


def test_hidden_requests_their_retries_and_forks_are_signed(gateway, provider, aws):
    gateway.start(upstream=AWS, settings="audit.capture = true")
    for api in [apis.BEDROCK, apis.CONVERSE]:
        agent = Agent(gateway, api, session=api.name)
        agent.headers |= signature()
        busy = Raw(b'{"message":"later"}', 429, "application/json", {"retry-after": "0"})
        provider.says([bash("touch denied-1")], busy, [bash("ls")], [Text("Done.")], [Text("Forked.")])
        assert agent.turn("go").text == "Done." and agent.ran == ["ls"]
        provider.forget()
        assert "Forked." in gateway.output("sessions", "fork", api.name, "1", "--model", ARN)
        assert provider.requests[-1].path.startswith(path_of("", ARN).removeprefix("/bedrock"))
        provider.forget()
    assert aws.signed == [Signed("gateway", "bedrock", "us-east-1")] * 10 and aws.refused == []
    assert CLIENT_KEYS.token not in str(provider.requests) and CLIENT_KEYS.id not in str(provider.requests)


def test_any_path_query_and_body_is_signed_as_it_is_sent(gateway, provider, aws):
    gateway.start(upstream=f'{AWS}\nregion = " EU-West-1"\npass = ["/other"]', url=f"{provider.url}/prefix")
    provider.is_aside, seen = lambda request: True, []
    provider.authorize = lambda request: seen.append(request) or aws.check(request)
    body = json.dumps(body_of(apis.BEDROCK)).encode()
    for model in [MODEL, MODEL.replace(":", "%3a"), ARN.replace("/", "%2F"), path_of("", ARN).split("/")[3]]:
        for slash in ["/", "//"]:
            assert send(gateway.port, f"/bedrock{slash}model/{model}/invoke", body, signature()).status == 200
            assert seen[-1].path == f"/prefix{slash}model/{model}/invoke"
    assert send(gateway.port, path_of("invoke"), gzip.compress(body), {"content-encoding": "gzip"}).status == 200
    query = "type=SYSTEM_DEFINED&nextToken=a%2Fb+c%3D&empty="
    presigned = f"/bedrock/inference-profiles?X-Amz-Signature=1&{query}&X-Amz-Security-Token=2"
    assert send(gateway.port, presigned, None, {"x-amz-user-agent": "a"}, "GET").status == 200
    assert seen[-1].path == f"/prefix/inference-profiles?{query}"
    assert send(gateway.port, "/bedrock/other", b"x" * (3 << 20)).status == 200 and len(seen[-1].raw) == 3 << 20
    assert {signed.region for signed in aws.signed} == {"eu-west-1"} and aws.refused == []


def test_the_service_follows_the_route_where_the_host_does_not_say(gateway, provider, aws):
    gateway.start(upstream=AWS, settings=f'[upstreams.mantle]\nurl = "{provider.url}"\n{AWS}')
    provider.is_aside = lambda request: True
    for path, api, headers, service in [
        (path_of("converse"), apis.CONVERSE, signature("bedrock-mantle"), "bedrock"),
        ("/bedrock/v1/messages", apis.ANTHROPIC, {"x-api-key": "unused"}, "bedrock-mantle"),
        ("/bedrock/v1/messages", apis.ANTHROPIC, signature("s3"), "bedrock-mantle"),
        ("/bedrock/v1/messages", apis.ANTHROPIC, signature("aws-external-anthropic"), "aws-external-anthropic"),
        ("/bedrock/openai/v1/responses", apis.RESPONSES, {"authorization": "Bearer unused"}, "bedrock"),
        ("/bedrock/openai/v1/responses", apis.RESPONSES, signature("bedrock-mantle"), "bedrock-mantle"),
        ("/mantle/openai/v1/responses", apis.RESPONSES, {}, "bedrock-mantle"),
    ]:
        assert send(gateway.port, path, body_of(api), headers).status == 200
        assert aws.signed.pop().service == service, (path, headers)


def test_awss_own_hosts_give_the_region_and_the_service_and_look_ups_reach_the_control_plane(gateway, aws):
    hosts = ["bedrock-runtime.eu-west-3.amazonaws.com", "bedrock.eu-west-3.amazonaws.com"]
    hosts.append("bedrock-mantle.us-west-2.api.aws")
    tls = certified(gateway.folder, *hosts)
    with contextlib.closing(Provider(tls)) as provider, tunnelling({443: provider.port}) as (proxy, _):
        provider.is_aside, seen = lambda request: True, []
        provider.authorize = lambda request: seen.append(request.headers["host"]) or aws.check(request)
        gateway.env["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy}"
        upstreams = (
            f'[upstreams.bedrock]\n{AWS}\nregion = "eu-west-3"\n[upstreams.b]\nurl = "https://{hosts[2]}:443"\n{AWS}'
        )
        gateway.start(settings=f'extra_ca = "ca.pem"\n{upstreams}')
        assert send(gateway.port, path_of("invoke"), body_of(apis.BEDROCK)).status == 200
        assert send(gateway.port, "/bedrock/inference-profiles/us.a%3A0", method="GET").status == 200
        assert send(gateway.port, "/b/openai/v1/responses", body_of(apis.RESPONSES)).status == 200
    assert seen == hosts
    scopes = [(signed.service, signed.region) for signed in aws.signed]
    assert scopes == [("bedrock", "eu-west-3"), ("bedrock", "eu-west-3"), ("bedrock-mantle", "us-west-2")]


def test_an_api_key_passes_and_no_other_key_does(gateway, provider, aws):
    gateway.start(upstream=AWS, settings=f'{KEYS}\n[upstreams.plain]\nurl = "{provider.url}"')
    key, provider.is_aside, seen = gateway.key("ann"), lambda request: True, []
    provider.authorize = lambda request: seen.append(request.headers) or aws.check(request)
    aws.api_keys |= {"ABSKofTheClient", "other-form"}
    invoke, messages = (path_of("invoke"), body_of(apis.BEDROCK)), ("/bedrock/v1/messages", body_of(apis.ANTHROPIC))
    plain = (invoke[0].replace("/bedrock/", "/plain/"), invoke[1])
    for request, token in [(invoke, "other-form"), (messages, "ABSKofTheClient"), (plain, "other-form")]:
        assert send(gateway.port, *request, {"authorization": f"Bearer {token}", "x-toolgate-key": key}).status == 200
        assert seen[-1]["authorization"] == f"Bearer {token}" and aws.signed == []
    assert send(gateway.port, *messages, {"x-api-key": "ABSKofTheClient", "x-toolgate-key": key}).status == 200
    assert seen[-1]["x-api-key"] == "ABSKofTheClient" and "authorization" not in seen[-1]
    for token in [key, "sk-ant-api03-of-another-provider", "eyJhbGciOi.of.another"]:
        assert send(gateway.port, *invoke, {"authorization": f"Bearer {token}", "x-toolgate-key": key}).status == 200
        assert token not in str(seen) and aws.signed.pop()
    assert key not in str(seen)
    assert send(gateway.port, *invoke, signature()).status == 401
    assert send(gateway.port, "/bedrock/v1/files", None, {"x-toolgate-key": key}, "GET").status == 403
    assert aws.signed == []


def test_a_signature_that_the_gateway_cannot_replace_gets_the_remedy(gateway, provider):
    gateway.env["KEY"] = "ABSKofTheGateway"
    gateway.start(settings=f'[upstreams.keyed]\nurl = "{provider.url}"\nkey_env = "KEY"')
    answers = [
        send(gateway.port, path_of("invoke"), body_of(apis.BEDROCK), signature()),
        send(gateway.port, "/bedrock/inference-profiles?X-Amz-Signature=1", method="GET"),
    ]
    for answer in answers:
        assert answer.status == 400 and 'set credentials = "aws" under [upstreams.bedrock]' in answer.json["message"]
    assert provider.requests == []
    provider.says([Text("Hi.")])
    path = path_of("invoke").replace("/bedrock/", "/keyed/")
    assert send(gateway.port, path, body_of(apis.BEDROCK), signature()).status == 200
    headers = provider.requests[0].headers
    assert headers["authorization"] == "Bearer ABSKofTheGateway" and "x-amz-" not in str(headers)


def test_a_signature_error_shows_no_session_token_anywhere(gateway, provider, aws):
    with contextlib.closing(Collector()) as collector:
        gateway.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "TOOLGATE_LOG": "trace"}
        gateway.start(upstream=AWS, settings="audit.capture = true", policy=POLICY + hook("env >> hook-env"))
        agent = Agent(gateway, apis.BEDROCK)
        agent.headers |= signature()

        def then_refuse(request):
            aws.keys.secret = "another"
            return [bash("touch denied-1")]

        provider.says([bash("ls")], then_refuse)
        shown = [agent.turn("go").text.encode()]
        for answer in [agent.begin("again").done(), send(gateway.port, "/bedrock/foundation-models", method="GET")]:
            assert answer.status == 403 and answer.headers["x-amzn-errortype"] == "InvalidSignatureException"
            assert "x-amz-security-token:[hidden]\n" in answer.json["message"]
            shown.append(answer.body)
        quote = json.dumps({"Message": aws.keys.token}).replace("/", "\\/").encode()
        headers = {"content-encoding": "gzip", "x-amzn-errormessage": aws.keys.token}
        provider.authorize = lambda request: Raw(gzip.compress(quote), 400, "application/json", headers)
        answer = send(gateway.port, "/bedrock/foundation-models", method="GET")
        assert answer.json == {"Message": "[hidden]"}
        shown += [str(answer.headers).encode(), gateway.run("sessions", "fork", "session-1", "1").stderr.encode()]
        gateway.finish()
        assert collector.items("traces") and aws.refused == ["InvalidSignature"] * 3
        shown += [request.raw for request in collector.requests]
    shown += [path.read_bytes() for path in [gateway.folder / "hook-env", *(gateway.folder / "data").glob("*.db*")]]
    shown += [gateway.log.text.encode(), gateway.output("audit", "export").encode()]
    for secret in [b"OfTheScriptedProvider", b"scripted/secret", CLIENT_KEYS.token.encode()]:
        assert [number for number, text in enumerate(shown) if secret in text] == []


def test_a_fallback_is_signed_for_its_own_region_without_the_clients_key(gateway, provider, aws):
    down = f'[upstreams.bedrock]\nurl = "http://127.0.0.1:{free_port()}"\nfallbacks = ["west"]'
    gateway.start(settings=f'{down}\n[upstreams.west]\nurl = "{provider.url}"\n{AWS}\nregion = "us-west-2"')
    agent = Agent(gateway, apis.CONVERSE)
    agent.headers["authorization"] = "Bearer ABSKofTheClient"
    provider.says([bash("touch denied-1")], [Text("Done.")])
    assert agent.step("go").text.endswith("Done.")
    assert aws.signed == [Signed("gateway", "bedrock", "us-west-2")] * 2


def test_settings_that_clash_are_refused_at_load(gateway):
    url, runtime = 'url = "http://127.0.0.1:1"', 'url = "https://bedrock-runtime.us-east-1.amazonaws.com"'
    for entry, words in [
        (f'{url}\n{AWS}\nkey_env = "KEY"', "`credentials` and `key_env` both"),
        (f'{url}\n{AWS}\nkey_header = "api-key"', "`key_header` is for a key"),
        (f'{url}\ncredentials = "gcp"', '"google" for Vertex'),
        (f'{url}\n{AWS}\nregion = "US East (Ohio)"', "no region's name"),
        (f'{AWS}\nregion = "US East (Ohio)"', "no region's name"),
        (f'{AWS}\nregion = "us-east1"', "no region's name on AWS"),
        (f'{runtime}\n{AWS}\nregion = "eu-west-1"', "its `url` is in us-east-1"),
        (f'{runtime}\ncredentials = "azure"', 'write credentials = "aws"'),
        ('credentials = "azure"', "has no `url`"),
        (f'{runtime}\nfallbacks = ["anthropic"]', "does not translate"),
        (f'{url}\ncredentials = "google"\nfallbacks = ["gemini"]', "does not translate"),
        ('url = "https://bedrock-mantle.us-east-1.api.aws"\nfallbacks = ["openai"]', "`model_names`"),
    ]:
        done = gateway.configure(settings=f"[upstreams.cloud]\n{entry}").run("check", "--json")
        assert done.returncode and words in done.stderr and "toolgate.toml:" in done.stderr, (entry, done.stderr)
