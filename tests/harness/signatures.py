"""AWS's side of a signature. botocore works out what it has to be, and only the keys that were issued here count."""

import dataclasses
import hashlib
import itertools
import json
import re
import time
import urllib.parse

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from .script import Raw

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/\d{8}/([\w-]+)/([\w-]+)/aws4_request, ?SignedHeaders=([\w;-]+), ?Signature=(\w+)"
)


@dataclasses.dataclass
class Keys:
    id: str
    secret: str
    token: str | None
    # Whose they are.
    owner: str
    expires: float = float("inf")

    @property
    def env(self):
        env = {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret}
        return env | ({"AWS_SESSION_TOKEN": self.token} if self.token else {})

    @property
    def ini(self):
        return "".join(f"{name.lower()} = {value}\n" for name, value in self.env.items())

    def sign(self, url, body=b"", method="POST", service="bedrock", region="us-east-1"):
        """The headers that a client with these keys sends."""
        request = AWSRequest(method, url, {"x-amz-content-sha256": hashlib.sha256(body).hexdigest()}, body)
        SigV4Auth(Credentials(self.id, self.secret, self.token), service, region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}


@dataclasses.dataclass
class Signed:
    owner: str
    service: str
    region: str


# An agent's own, which are good for nothing.
CLIENT_KEYS = Keys("ASIACLIENT", "the-clients-secret", "the/clients+session/token==", "client")


class Aws:
    """Set `provider.authorize = aws.check`, and give the gateway `aws.env`."""

    def __init__(self, region="us-east-1"):
        self.issued, self.numbers = {}, itertools.count()
        # A `Signed` for each request that was accepted, and the error's type for each other.
        self.signed, self.refused = [], []
        self.api_keys = set()
        self.keys = self.issue("gateway")
        self.env = self.keys.env | {"AWS_REGION": region}

    def issue(self, owner, seconds=float("inf"), is_session=True):
        number = next(self.numbers)
        token = f"IQoJb3JpZ2lu/Session+{number}/OfTheScriptedProvider==" if is_session else None
        keys = Keys(f"ASIASCRIPTED{number:08}", f"scripted/secret+key-{number}", token, owner, time.time() + seconds)
        self.issued[keys.id] = keys
        return keys

    def check(self, request):
        """None if the request is accepted, or else AWS's answer."""
        headers = request.headers
        if (headers.get("authorization", "").removeprefix("Bearer ") or headers.get("x-api-key")) in self.api_keys:
            return None
        if not (match := AUTHORIZATION.fullmatch(headers.get("authorization", ""))):
            return self.refuse("MissingAuthenticationToken", "Missing Authentication Token")
        id, region, service, names, signature = match.groups()
        keys, names = self.issued.get(id), names.split(";")
        if not keys or headers.get("x-amz-security-token") != keys.token:
            return self.refuse("UnrecognizedClient", "The security token included in the request is invalid.")
        if keys.expires < time.time():
            return self.refuse("ExpiredToken", "The security token included in the request is expired")
        path, _, query = request.path.partition("?")
        required = {"host", "x-amz-date", *(name for name in headers if name.startswith("x-amz-"))}
        if not required <= set(names) <= set(headers) or "x-amz-" in query.lower():
            return self.refuse("IncompleteSignature", f"{sorted(required)} have to be signed, and in one way")
        own = AWSRequest(request.method, f"http://{headers['host']}{path}", {name: headers[name] for name in names})
        own.params = urllib.parse.parse_qsl(query, keep_blank_values=True)
        own.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials(keys.id, keys.secret), service, region)
        # botocore would take the header's word for the body.
        canonical = signer.canonical_request(own).rpartition("\n")[0] + "\n" + hashlib.sha256(request.raw).hexdigest()
        if signer.signature(signer.string_to_sign(own, canonical), own) != signature:
            return self.refuse(
                "InvalidSignature",
                "The request signature we calculated does not match the signature you provided.\n\n"
                f"The Canonical String for this request should have been\n'{canonical}'\n",
            )
        self.signed.append(Signed(keys.owner, service, region))
        return None

    def refuse(self, kind, message):
        self.refused.append(kind)
        body = json.dumps({"message": message}).encode()
        return Raw(body, 403, "application/json", {"x-amzn-errortype": f"{kind}Exception"})
