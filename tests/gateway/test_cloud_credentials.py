"""Each cloud's chain finds credentials in its usual places, renews them, and says why when there are none."""

import contextlib
import hashlib
import json
import textwrap
import time

import pytest

from harness.exchange import Exchange, send
from harness.issuers import ROLE, SECRET, Issuers, iso
from harness.script import Raw
from harness.servers import free_port
from harness.signatures import Aws
from harness.tunnel import certified, tunnelling

pytestmark = pytest.mark.slow


@pytest.fixture
def issuers(provider):
    provider.is_aside = lambda request: True
    with contextlib.closing(Issuers(Aws())) as issuers:
        yield issuers
    assert issuers.faults == []


@pytest.fixture
def aws(provider, issuers):
    provider.authorize = issuers.aws.check
    return issuers.aws


@pytest.fixture
def ask(gateway):
    """The answer to one request, from a gateway that is started anew with these variables."""
    usual = dict(gateway.env)

    def ask(cloud, env, settings=""):
        gateway.stop()
        gateway.env = usual | {name: str(value) for name, value in env.items()}
        gateway.start(upstream=f'credentials = "{cloud}"', settings=settings)
        return look_up(gateway)

    return ask


def look_up(gateway):
    return send(gateway.port, "/openai/v1/models", None, {"authorization": "Bearer unused"}, "GET")


def container(issuers):
    env = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuers.url}/container", "AWS_REGION": "us-east-1"}
    return env | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": SECRET}


def instance(issuers):
    return {"AWS_EC2_METADATA_DISABLED": "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT": issuers.url}


def write_profiles(gateway, issuers, aws):
    process = gateway.write("a folder/keys.json", issuers.keys("process", "SessionToken") | {"Version": 1})
    token = gateway.write("token", SECRET + "\n")
    sso = "sso_account_id = 123456789012\nsso_role_name = dev\nsso_session"
    profiles = {
        "process": f"credential_process = cat '{process}'",
        "role": f"role_arn = {ROLE}a\nsource_profile = default\nexternal_id = ours\nduration_seconds = 900",
        "roles": f"role_arn = {ROLE}b\nsource_profile = role",
        "own": f"role_arn = {ROLE}c\nsource_profile = own\n{aws.issue('own').ini}",
        "of-process": f"role_arn = {ROLE}d\nsource_profile = process",
        "of-sso": f"role_arn = {ROLE}e\nsource_profile = sso",
        "of-container": f"role_arn = {ROLE}f\ncredential_source = EcsContainer",
        "web": f"role_arn = {ROLE}g\nweb_identity_token_file = {token}",
        "sso": f"{sso} = current",
        "refreshed": f"{sso} = old",
        "signed-out": f"{sso} = absent",
        "login": "login_session = someone",
        "broken": "credential_process = sh -c 'echo the vault is locked >&2; exit 3'",
        "circle": f"role_arn = {ROLE}h\nsource_profile = circle",
        "of-wrong": f"role_arn = {ROLE}i\nsource_profile = wrong",
    }
    text = "[default]\nregion = eu-west-1\ns3 =\n  max_queue_size = 9\n"
    text += "".join(f"[profile {name}]\nregion = us-west-2\n{lines}\n" for name, lines in profiles.items())
    for name, seconds in [("current", 3600), ("old", -60), ("absent", None)]:
        text += f"[sso-session {name}]\nsso_region = us-east-1\nsso_start_url = https://start.test\n"
        if seconds:
            cached = {"accessToken": SECRET if seconds > 0 else "old", "expiresAt": iso(time.time() + seconds)}
            cached |= {"refreshToken": SECRET, "clientId": "c", "clientSecret": "s"}
            cached["registrationExpiresAt"] = iso(time.time() + 3600)
            gateway.write(f"home/.aws/sso/cache/{hashlib.sha1(name.encode()).hexdigest()}.json", cached)
    gateway.write("home/.aws/config", "\ufeff" + text.replace("\n", "\r\n"))
    wrong = aws.issue("wrong")
    keys = f"[default]\n{aws.issue('default', is_session=False).ini}[wrong]\n{wrong.ini}"
    gateway.write("home/.aws/credentials", keys)
    wrong.secret = "another"
    cli = gateway.write(
        "bin/aws", f"#!/bin/sh\n[ \"$1 $2 $6\" = 'configure export-credentials login' ] && cat '{process}'"
    )
    endpoints = {f"AWS_ENDPOINT_URL_{name}": issuers.url for name in ["STS", "SSO", "SSO_OIDC"]}
    return endpoints | {"PATH": f"{cli.parent}:{gateway.env['PATH']}"}


def test_aws_finds_credentials_in_every_place(gateway, issuers, aws, ask):
    web = {"AWS_ROLE_ARN": f"{ROLE}pod", "AWS_WEB_IDENTITY_TOKEN_FILE": gateway.write("token", SECRET)}
    for env, owner, region in [
        (aws.env | container(issuers), "gateway", "us-east-1"),
        (web | {"AWS_ENDPOINT_URL_STS": issuers.url, "AWS_DEFAULT_REGION": "eu-north-1"}, "pod from web", "eu-north-1"),
        (container(issuers) | {"AWS_ACCESS_KEY_ID": "", "AWS_PROFILE": ""}, "container", "us-east-1"),
        (instance(issuers), "instance", "ap-south-1"),
    ]:
        assert ask("aws", env).status == 200
        assert (aws.signed[-1].owner, aws.signed[-1].region) == (owner, region)
    env = write_profiles(gateway, issuers, aws) | container(issuers) | {"AWS_REGION": ""}
    for profile, owner in {
        "default": "default",
        "process": "process",
        "role": "a from default",
        "roles": "b from a from default",
        "own": "c from own",
        "of-process": "d from process",
        "of-sso": "e from sso dev",
        "of-container": "f from container",
        "web": "g from web",
        "sso": "sso dev",
        "refreshed": "sso dev",
        "login": "process",
    }.items():
        answer = ask("aws", env | {"AWS_PROFILE": profile})
        assert answer.status == 200, answer.body
        assert aws.signed[-1].owner == owner
        assert aws.signed[-1].region == ("eu-west-1" if profile == "default" else "us-west-2")
    aws.api_keys.add("ABSKoftheGateway")
    assert ask("aws", {"AWS_BEARER_TOKEN_BEDROCK": "ABSKoftheGateway"}).status == 200
    assert aws.refused == []


def test_aws_reads_its_files_as_its_own_tools_do(gateway, issuers, aws, ask):
    keys, other, region = aws.issue("keys").ini, aws.issue("other").ini, "region = eu-west-1\n"
    printed = gateway.write("a #1 ; b.json", issuers.keys("process", "SessionToken") | {"Version": 1})
    process = f"credential_process = cat '{printed}' ; the vault's\n"
    nested = "s3 =\n  region = us-west-2\n" + textwrap.indent(other, "  ")
    for config, credentials, owner in [
        (f'[profile "a"]\n{region}', f"[a]\n{keys}", "keys"),
        (f"[ profile  a ] # ours\n{region}{keys}[profile old] # unused\n{other}", "", "keys"),
        (f"[profile a]\n\t{region}", textwrap.indent(f"[a]\n{keys}", "  "), "keys"),
        ("[profile a]\nREGION: eu-west-1 # Ireland\n", f"[a]\n{keys}".replace("\n", " # since May\r\n"), "keys"),
        (f"[profile a]\n{region}output =\n{keys}{nested}", "", "keys"),
        (f"[profile a]\n{nested}{region}[profile b]\n[profile a]\n{keys}", "", "keys"),
        (f"[profile a]\n{region}{keys}{process}", "", "process"),
        (f"[profile a]\n{region}{process}", f"[a]\n{keys}", "keys"),
    ]:
        gateway.write("home/.aws/config", config)
        gateway.write("home/.aws/credentials", f"[default]\n{other}{credentials}")
        assert ask("aws", {"AWS_DEFAULT_PROFILE": "a"}).status == 200, config
        assert (aws.signed[-1].owner, aws.signed[-1].region) == (owner, "eu-west-1"), config
    assert ask("aws", {"AWS_PROFILE": "a", "AWS_DEFAULT_PROFILE": "default"}).status == 200
    assert aws.signed[-1].owner == "keys"
    gateway.write("home/.aws/credentials", f"[a]\n{keys}[b\n{other}")
    assert b"cannot read ~/.aws/config" in ask("aws", {"AWS_PROFILE": "a"}).body


def test_aws_says_what_fails_and_never_signs_as_somebody_else(gateway, issuers, aws, ask):
    off = instance(issuers) | {"AWS_EC2_METADATA_DISABLED": "True"}
    assert b"no AWS credentials are found" in ask("aws", off).body and issuers.requests == []
    assert b"set `region` under [upstreams.openai]" in ask("aws", aws.keys.env).body
    env = write_profiles(gateway, issuers, aws) | container(issuers)
    for profile, words in {
        "misspelt": "profile `misspelt` is not found",
        "broken": "the vault is locked",
        "signed-out": "aws sso login --profile signed-out",
        "circle": "lead in a circle",
        "of-wrong": "cannot assume the role",
    }.items():
        answer = ask("aws", env | {"AWS_PROFILE": profile})
        assert answer.status == 502 and words in answer.body.decode()
        assert "OfTheScriptedProvider" not in answer.body.decode() + gateway.log.text
    assert aws.signed == []


def test_credentials_are_fetched_once_for_many_and_again_before_and_after_they_expire(gateway, issuers, aws):
    gateway.env |= container(issuers)
    gateway.start(upstream='credentials = "aws"')
    assert issuers.requests == []
    crowd = [Exchange(gateway.port, "/openai/v1/models", method="GET") for _ in range(12)]
    assert {exchange.done().status for exchange in crowd} == {200} and len(issuers.requests) == 1
    for keys in aws.issued.values():
        keys.expires = 0
    issuers.seconds = 3
    assert look_up(gateway).status == 200 and len(issuers.requests) == 2
    gateway.until(lambda: look_up(gateway).status == 200 and len(issuers.requests) == 3)
    assert aws.refused == ["ExpiredToken"]


def test_a_lack_of_rights_is_relayed_without_a_fetch(gateway, provider, issuers, aws, ask):
    provider.authorize = lambda request: Raw(b'{ "message": "not authorized to perform" }', 403)
    answer = ask("aws", container(issuers))
    assert (answer.status, answer.body, len(issuers.requests)) == (
        403,
        b'{ "message": "not authorized to perform" }',
        1,
    )


def test_google_finds_credentials_in_every_place(gateway, provider, issuers, ask):
    seen = []
    provider.authorize = lambda request: seen.append(request.headers) or issuers.check(request)
    metadata = {"GCE_METADATA_HOST": f"127.0.0.1:{issuers.port}", "NO_GCE_CHECK": ""}
    for off in [{"NO_GCE_CHECK": "True"}, {"METADATA_SERVER_DETECTION": "none"}]:
        assert b"gcloud auth application-default login" in ask("google", metadata | off).body
    assert (
        b"cannot read absent.json" in ask("google", metadata | {"GOOGLE_APPLICATION_CREDENTIALS": "absent.json"}).body
    )
    assert issuers.requests == []
    assert ask("google", metadata).status == 200
    person = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "revoked"}
    person |= {"token_uri": f"{issuers.url}/token", "quota_project_id": "billed"}
    usual = "home/.config/gcloud/application_default_credentials.json"
    gateway.write(usual, person)
    assert b"application_default_credentials.json (try `gcloud" in ask("google", metadata).body
    gateway.write(usual, "\ufeff" + json.dumps(person | {"refresh_token": SECRET}))
    assert ask("google", metadata).status == 200 and seen[-1]["x-goog-user-project"] == "billed"
    federation = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{issuers.url}/token",
        "credential_source": {"file": str(gateway.write("token", SECRET))},
    }
    for content in [federation, issuers.service_account()]:
        answer = ask("google", {"GOOGLE_APPLICATION_CREDENTIALS": gateway.write("key.json", content)})
        assert answer.status == 200, answer.body
    issuers.tokens.clear()
    assert look_up(gateway).status == 200
    assert issuers.accepted == ["metadata server", "person", "federation", "service-account", "service-account"]


def test_google_impersonates_through_the_proxy(gateway, provider, ask):
    tls = certified(gateway.folder, "oauth2.googleapis.com", "iamcredentials.googleapis.com")
    account = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a@p.iam.gserviceaccount.com"
    content = {
        "type": "impersonated_service_account",
        "service_account_impersonation_url": f"{account}:generateAccessToken",
        "source_credentials": {"client_id": "c", "client_secret": "s", "refresh_token": SECRET},
        "delegates": [],
    }
    with contextlib.closing(Issuers(None, tls)) as issuers, tunnelling({443: issuers.port}) as (proxy, _):
        provider.is_aside, provider.authorize = lambda request: True, issuers.check
        env = {"GOOGLE_APPLICATION_CREDENTIALS": gateway.write("key.json", content)}
        answer = ask("google", env | {"HTTPS_PROXY": f"http://127.0.0.1:{proxy}"}, 'extra_ca = "ca.pem"')
    assert issuers.accepted == ["impersonation by person"], answer.body


def test_azure_finds_credentials_in_every_place(gateway, provider, ask):
    tls = certified(gateway.folder, "localhost")
    with contextlib.closing(Issuers(None, tls)) as issuers:
        provider.is_aside, provider.authorize = lambda request: True, issuers.check
        printed = {"accessToken": issuers.token("az"), "expires_on": int(time.time() + 3600), "tokenType": "Bearer"}
        cli = gateway.write("bin/az", f"#!/bin/sh\necho '{json.dumps(printed)}'")
        usual = {"AZURE_AUTHORITY_HOST": issuers.url, "AZURE_POD_IDENTITY_AUTHORITY_HOST": issuers.url}
        usual |= {"AZURE_TOKEN_CREDENTIALS": "", "PATH": cli.parent}
        application = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client"}

        def answer(env):
            return ask("azure", usual | env, 'extra_ca = "ca.pem"')

        for env in [
            {"AZURE_TOKEN_CREDENTIALS": "dev"},
            {"AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://127.0.0.1:{free_port()}"},
            {},
            {"IDENTITY_ENDPOINT": f"{issuers.url}/app", "IDENTITY_HEADER": SECRET},
            application | {"AZURE_FEDERATED_TOKEN_FILE": gateway.write("token", SECRET)},
            application | {"AZURE_CLIENT_SECRET": SECRET},
        ]:
            assert (got := answer(env)).status == 200, got.body
        issuers.tokens.clear()
        assert look_up(gateway).status == 200
        for env, words in [
            (application | {"AZURE_CLIENT_SECRET": "wrong"}, b"the secret is wrong"),
            ({"AZURE_CLIENT_SECRET": SECRET}, b"AZURE_TENANT_ID is not set"),
            ({"AZURE_TOKEN_CREDENTIALS": "dev", "PATH": gateway.folder}, b"run `az login`"),
            ({"AZURE_TOKEN_CREDENTIALS": "other"}, b"has to be `prod`, `dev`"),
        ]:
            assert words in answer(env).body
        assert issuers.accepted == ["az", "az", "virtual machine", "app service", "workload", *["client secret"] * 2]
