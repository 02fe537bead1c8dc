"""The real agents on the clouds, before a provider that takes only the right signature or token."""

from .issuers import Issuers
from .real import ClaudeCode
from .signatures import Aws

# Claude Code's own name for what keeps Google's library from the metadata server.
NO_METADATA = {"METADATA_SERVER_DETECTION": "none"}


def sign_as(gateway, profile, aws, region="eu-west-1"):
    """Adds an AWS profile to the home folder."""
    config = gateway.folder / "home/.aws/config"
    before = config.read_text() if config.exists() else ""
    gateway.write("home/.aws/config", f"{before}[profile {profile}]\nregion = {region}\n{aws.issue(profile).ini}")


def hold_google_token(gateway, name="vertex"):
    """Gives the gateway an upstream with a service account. Returns the server that knows its tokens."""
    issuers, provider = Issuers(Aws()), gateway.provider
    gateway.env |= NO_METADATA
    gateway.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(gateway.write("account.json", issuers.service_account()))
    gateway.more_upstreams = f'[upstreams.{name}]\nurl = "{provider.url}"\ncredentials = "google"\n'
    provider.authorize = issuers.check
    return issuers


class ClaudeCodeOnBedrock(ClaudeCode):
    name = "claude-code-bedrock"
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work", "ANTHROPIC_BEDROCK_BASE_URL": "$PROVIDER"}

    def set_up(self, gateway):
        super().set_up(gateway)
        self.aws = Aws()
        sign_as(gateway, "work", self.aws)
        gateway.provider.authorize = self.aws.check

    def tear_down(self):
        assert self.aws.refused == []
        assert {(own.owner, own.service, own.region) for own in self.aws.signed} == {("work", "bedrock", "eu-west-1")}


class ClaudeCodeOnVertex(ClaudeCode):
    name = "claude-code-vertex"
    env = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "shop", "CLOUD_ML_REGION": "global"}
    note = "toolgate: note: the gateway's key pays"

    def set_up(self, gateway):
        super().set_up(gateway)
        self.issuers = hold_google_token(gateway)
        gateway.configure(policy=(gateway.folder / "policy.toml").read_text())

    def tear_down(self):
        self.issuers.close()
        assert set(self.issuers.accepted) == {"service-account"}


def on_clouds():
    return [ClaudeCodeOnBedrock(), ClaudeCodeOnVertex()]
