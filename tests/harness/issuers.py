"""The servers that give out the clouds' credentials, all on one port: STS, SSO, token endpoints, metadata services."""

import datetime
import json
import time
import urllib.parse

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .provider import Provider
from .script import Raw, Refused, require

# What every mock here takes as a password, a refresh token or an identity's token.
SECRET = "the-issuers-accept-this"
ROLE = "arn:aws:iam::123456789012:role/"


def iso(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def as_json(value, status=200):
    return Raw(json.dumps(value).encode(), status, "application/json")


class Issuers(Provider):
    """Set `provider.authorize = issuers.check` for bearer tokens. AWS's keys are issued by, and checked with, `aws`."""

    def __init__(self, aws, tls=None):
        super().__init__(tls)
        self.aws, self.seconds = aws, 3600
        self.url = f"https://localhost:{self.port}" if tls else self.url
        # The owner and the end of each token, and the owner for each request that was accepted.
        self.tokens, self.accepted = {}, []
        self.public_key = None

    def check(self, request):
        owner, expires = self.tokens.get(request.headers.get("authorization", "").removeprefix("Bearer "), ("", 0))
        if expires < time.time():
            return as_json({"error": {"message": "the token is not valid"}}, 401)
        self.accepted.append(owner)
        return None

    def token(self, owner):
        token = f"scripted-access-token-{next(self.numbers)}"
        self.tokens[token] = (owner, time.time() + self.seconds)
        return token

    def service_account(self):
        """The content of a key file of Google's."""
        key = rsa.generate_private_key(65537, 2048)
        self.public_key = key.public_key()
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        account = {"type": "service_account", "client_email": "service-account", "token_uri": f"{self.url}/token"}
        return account | {"private_key": key.private_bytes(*form).decode()}

    def respond(self, request):
        self.requests.append(request)
        path, _, query = request.path.partition("?")
        is_json = request.raw.startswith(b"{")
        fields = request.body if is_json else dict(urllib.parse.parse_qsl(request.raw.decode() or query))
        try:
            answer = self.of_aws(request, path, fields) or self.of_google(request, path, fields)
            return answer or self.of_azure(request, path, fields)
        except Refused as refusal:
            return as_json({"error": "invalid_grant", "error_description": str(refusal)}, 400)

    def keys(self, owner, token="Token"):
        keys = self.aws.issue(owner, self.seconds)
        fields = {"AccessKeyId": keys.id, "SecretAccessKey": keys.secret}
        return fields | {token: keys.token, "Expiration": iso(keys.expires)}

    def of_aws(self, request, path, fields):
        if action := fields.get("Action"):
            if action == "AssumeRole":
                if refusal := self.aws.check(request):
                    return refusal
                source = self.aws.signed.pop()
                require(source.service == "sts", "it is signed for another service")
            else:
                require(fields["WebIdentityToken"] == SECRET, "the token is wrong")
            owner = f"{fields['RoleArn'].removeprefix(ROLE)} from {source.owner if action == 'AssumeRole' else 'web'}"
            keys = "".join(f"<{name}>{value}</{name}>" for name, value in self.keys(owner, "SessionToken").items())
            result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
            return Raw(f"<{action}Response>{result}</{action}Response>".encode(), content_type="text/xml")
        if "grantType" in fields:
            require(fields["refreshToken"] == SECRET, "the token is wrong")
            return as_json({"accessToken": SECRET, "expiresIn": 3600})
        if path == "/federation/credentials":
            require(request.headers["x-amz-sso_bearer_token"] == SECRET, "the token is wrong")
            keys = self.aws.issue(f"sso {fields['role_name']}", self.seconds)
            names = {"accessKeyId": keys.id, "secretAccessKey": keys.secret, "sessionToken": keys.token}
            return as_json({"roleCredentials": names | {"expiration": int(keys.expires * 1000)}})
        if path == "/container":
            require(request.headers["authorization"] == SECRET, "the token is wrong")
            return as_json(self.keys("container"))
        if path.startswith("/latest/"):
            require(request.method == "PUT" or request.headers["x-aws-ec2-metadata-token"] == SECRET, "no session")
            texts = {"token": SECRET, "": "role", "region": "ap-south-1"}
            text = texts.get(path.rpartition("/")[2])
            return Raw(text.encode()) if text else as_json(self.keys("instance") | {"Code": "Success"})
        return None

    def of_google(self, request, path, fields):
        if path.startswith("/computeMetadata/"):
            require(request.headers["metadata-flavor"] == "Google", "the header is missing")
            return self.grant("metadata server")
        if path.endswith(":generateAccessToken"):
            require(not self.check(request), "the token is wrong")
            token = self.token(f"impersonation by {self.accepted.pop()}")
            return as_json({"accessToken": token, "expireTime": iso(time.time() + self.seconds)})
        if path != "/token":
            return None
        if "assertion" in fields:
            claims = jwt.decode(fields["assertion"], self.public_key, ["RS256"], audience=f"{self.url}/token")
            require(claims["scope"].endswith("/cloud-platform"), "the scope is wrong")
            return self.grant(claims["iss"])
        require(SECRET in fields.values(), "the token is wrong")
        return self.grant("person" if "refresh_token" in fields else "federation")

    def of_azure(self, request, path, fields):
        audience = fields.get("scope") or fields.get("resource", "")
        require(audience.removesuffix("/.default") == "https://cognitiveservices.azure.com", "the scope is wrong")
        if path == "/tenant/oauth2/v2.0/token":
            require(SECRET in fields.values(), "the secret is wrong")
            return self.grant("client secret" if "client_secret" in fields else "workload")
        is_instance = path == "/metadata/identity/oauth2/token"
        require(is_instance or request.headers["x-identity-header"] == SECRET, "the header is wrong")
        more = {"expires_on": str(int(time.time() + self.seconds)), "resource": audience}
        return self.grant("virtual machine" if is_instance else "app service", **more)

    def grant(self, owner, **more):
        return as_json({"access_token": self.token(owner), "token_type": "Bearer", "expires_in": self.seconds, **more})
