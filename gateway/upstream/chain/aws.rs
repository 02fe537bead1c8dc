//! AWS's chain, in the order of its command line.
//!
//! `reqsign` has a provider for each place. Its own chain goes on to the next place when one fails, which would sign as
//! somebody else, and it takes a role's first credentials from fewer places.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result, bail, ensure};
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, IMDSv2RegionProvider,
    ProcessCredentialProvider, Profile, RequestSigner, SSOCredentialProvider, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{CommandExecute, CommandOutput, Context, ProvideCredential, Signer};
use tokio::time::timeout;

use super::aws_files;
use super::environment::{Environment, METADATA_TIME, described, one_line};
use crate::upstream::cloud::hosts::{AwsHost, AwsService};
use crate::upstream::cloud::{AwsKeys, Credentials, Proof, without_session_token};

const API_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
pub(super) const SECRET_VARIABLES: [&str; 4] =
    ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN", API_KEY];
const SESSION_NAME: &str = "toolgate";
const MAX_ROLES: usize = 8;
const NOT_FOUND: &str = "no AWS credentials are found in the variables, the profile, the container or the instance; \
                         run `aws configure` or `aws sso login`, or set AWS_PROFILE";

#[derive(Default)]
pub(super) struct AwsChain {
    /// It keeps the token that it has refreshed, which the one in the file may no longer be good for.
    sso: Mutex<SSOCredentialProvider>,
}

/// One pass over the chain.
struct Search<'a> {
    chain: &'a AwsChain,
    environment: &'a Environment,
    context: Context,
    /// The selected profile.
    profile: Profile,
}

/// Runs a `credential_process` in a shell, since `reqsign` knows only double quotes.
#[derive(Debug)]
struct Script(Environment, String);

pub(super) async fn region(environment: &Environment) -> Result<Option<String>> {
    Ok(load(SharedConfig::new(), &aws_files::context(environment.clone())).await?.region().map(str::to_owned))
}

impl AwsChain {
    /// `url` is the upstream's.
    pub async fn fetch(&self, environment: &Environment, url: &str) -> Result<Credentials> {
        let host = url.parse().ok().and_then(|uri| AwsHost::of(&uri));
        let is_bedrock = host.is_none_or(|host| host.service != AwsService::Anthropic);
        if let Some(key) = environment.variables.get(API_KEY).filter(|_| is_bedrock) {
            return Ok(Credentials::token(key.to_owned(), None));
        }
        let context =
            aws_files::context(environment.redirecting("https://oidc.", "AWS_ENDPOINT_URL_SSO_OIDC"));
        let profile = load(SharedConfig::new(), &context).await?;
        Search { chain: self, environment, context, profile }.run().await
    }

    fn sso(&self) -> MutexGuard<'_, SSOCredentialProvider> {
        self.sso.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Search<'_> {
    async fn run(&self) -> Result<Credentials> {
        let mut region = self.profile.region().map(str::to_owned);
        let found = match self.configured().await? {
            Some(found) => found,
            None => {
                let found = self.of_instance().await.context(NOT_FOUND)?.context(NOT_FOUND)?;
                if region.is_none() {
                    region = IMDSv2RegionProvider::new().resolve_region(&self.context).await.ok().flatten();
                }
                found
            }
        };
        let expires = found.expires_in.map(|time| time.as_second());
        Ok(Credentials { proof: Proof::AwsKeys(keys_of(found)), expires, region })
    }

    /// The first place that is set up decides, also when it fails.
    async fn configured(&self) -> Result<Option<Credential>> {
        let (profile, name) = (&self.profile, self.profile.name());
        if let Some(found) = self.ask(EnvCredentialProvider::new()).await? {
            return Ok(Some(found));
        }
        if setting(profile, "role_arn").is_none() {
            let session = self.environment.variables.get("AWS_ROLE_SESSION_NAME");
            let found = self.ask(self.web_identity(session)).await;
            if let Some(found) = found.context("the web identity of AWS_WEB_IDENTITY_TOKEN_FILE")? {
                return Ok(Some(found));
            }
        }
        if let Some(found) =
            self.of_profile(profile, 0).await.with_context(|| format!("the AWS profile `{name}`"))?
        {
            return Ok(Some(found));
        }
        ensure!(
            name == "default" || ["region", "output"].iter().any(|key| setting(profile, key).is_some()),
            "the AWS profile `{name}` is not found, or has no credentials; check AWS_PROFILE"
        );
        self.of_container().await
    }

    /// `depth` is the number of roles that are assumed with it.
    async fn of_profile(&self, profile: &Profile, depth: usize) -> Result<Option<Credential>> {
        let get = |key| setting(profile, key);
        // These need a person. The command line keeps what it got when it last asked one.
        let needs_person = get("login_session").is_some() || get("role_arn").and(get("mfa_serial")).is_some();
        match get("role_arn") {
            // As a role's source, a profile's own keys come before its role.
            _ if depth > 0 && static_keys(profile).is_some() => self.of_keys(profile).await,
            _ if needs_person => {
                let name = profile.name().replace('\'', r"'\''");
                self.of_process(&format!(
                    "aws configure export-credentials --format process --profile '{name}'"
                ))
                .await
            }
            Some(role) => Box::pin(self.of_role(profile, role, depth)).await,
            _ if get("sso_account_id").or(get("sso_role_name")).is_some() => self.of_sso(profile).await,
            None => self.of_keys(profile).await,
        }
    }

    /// A process comes after the keys in `credentials`, and before those in `config`.
    async fn of_keys(&self, profile: &Profile) -> Result<Option<Credential>> {
        let without_config = SharedConfig::new().with_profile(profile.name()).with_config_file("");
        let keys = static_keys(&load(without_config, &self.context).await?);
        match (keys, setting(profile, "credential_process")) {
            (None, Some(command)) => self.of_process(command).await,
            (keys, _) => Ok(keys.or_else(|| static_keys(profile))),
        }
    }

    async fn of_role(&self, profile: &Profile, role: &str, depth: usize) -> Result<Option<Credential>> {
        ensure!(depth < MAX_ROLES, "its `source_profile`s lead in a circle");
        let get = |key| setting(profile, key);
        let source = match (get("web_identity_token_file"), get("source_profile"), get("credential_source")) {
            (Some(file), ..) => {
                let provider = self.web_identity(get("role_session_name")).with_role_arn(role);
                return self.ask(provider.with_web_identity_token_file(file)).await;
            }
            (_, Some(name), None) => {
                let source = load(SharedConfig::new().with_profile(name), &self.context).await?;
                self.of_profile(&source, depth + 1).await?
            }
            (_, None, Some("Environment")) => self.ask(EnvCredentialProvider::new()).await?,
            (_, None, Some("EcsContainer")) => self.of_container().await?,
            (_, None, Some("Ec2InstanceMetadata")) => self.of_instance().await?,
            _ => bail!(
                "`role_arn` needs either `source_profile`, or a `credential_source` of Environment, EcsContainer or Ec2InstanceMetadata"
            ),
        };
        let source = source.with_context(|| format!("the source of the role {role} has no credentials"))?;
        self.assume(profile, role, keys_of(source))
            .await
            .with_context(|| format!("cannot assume the role {role}"))
    }

    async fn assume(&self, profile: &Profile, role: &str, keys: AwsKeys) -> Result<Option<Credential>> {
        let (region, get) = (self.sts_region(), |key| setting(profile, key));
        let source = StaticCredentialProvider::new(&keys.access_key_id, &keys.secret_access_key);
        let source = keys.session_token.iter().fold(source, |source, token| source.with_session_token(token));
        let signer = Signer::new(self.context.clone(), source, RequestSigner::new("sts", &region));
        let mut provider = AssumeRoleCredentialProvider::new(role.to_owned(), signer)
            .with_role_session_name(get("role_session_name").unwrap_or(SESSION_NAME).to_owned())
            .with_region(region)
            .with_regional_sts_endpoint();
        if let Some(id) = get("external_id") {
            provider = provider.with_external_id(id.to_owned());
        }
        if let Some(seconds) = get("duration_seconds") {
            provider =
                provider.with_duration_seconds(seconds.parse().context("`duration_seconds` is no number")?);
        }
        let assumed = provider.provide_credential(&self.context).await;
        assumed.map_err(|error| one_line(&without_session_token(&described(error), &keys)))
    }

    fn web_identity(&self, session: Option<&str>) -> AssumeRoleWithWebIdentityCredentialProvider {
        AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_role_session_name(session.unwrap_or(SESSION_NAME).to_owned())
            .with_region(self.sts_region())
            .with_regional_sts_endpoint()
    }

    fn sts_region(&self) -> String {
        self.profile.region().unwrap_or("us-east-1").to_owned()
    }

    async fn of_sso(&self, profile: &Profile) -> Result<Option<Credential>> {
        let mut provider = self.chain.sso().clone().with_profile(profile.name());
        if let Some(portal) = self.environment.variables.get("AWS_ENDPOINT_URL_SSO") {
            provider =
                provider.with_endpoint(format!("{}/federation/credentials", portal.trim_end_matches('/')));
        }
        let found = self.ask(provider).await;
        if found.is_err() {
            // So that the token of a new login is read.
            *self.chain.sso() = SSOCredentialProvider::new();
        }
        found.with_context(|| format!("its sign-in fails (try `aws sso login --profile {}`)", profile.name()))
    }

    async fn of_process(&self, command: &str) -> Result<Option<Credential>> {
        let context =
            self.context.clone().with_command_execute(Script(self.environment.clone(), command.to_owned()));
        let found = ProcessCredentialProvider::new().with_command("sh").provide_credential(&context).await;
        found.map_err(|error| one_line(&described(error)))
    }

    async fn of_container(&self) -> Result<Option<Credential>> {
        self.ask(ECSCredentialProvider::new()).await.context("the container's AWS credentials")
    }

    async fn of_instance(&self) -> Result<Option<Credential>> {
        let found = timeout(METADATA_TIME, self.ask(IMDSv2CredentialProvider::new())).await;
        found.ok().context("the instance's metadata service does not answer")?
    }

    async fn ask(
        &self,
        provider: impl ProvideCredential<Credential = Credential>,
    ) -> Result<Option<Credential>> {
        provider.provide_credential(&self.context).await.map_err(|error| one_line(&described(error)))
    }
}

impl CommandExecute for Script {
    async fn command_execute(&self, shell: &str, _arguments: &[&str]) -> reqsign_core::Result<CommandOutput> {
        self.0.command_execute(shell, &["-c", &self.1]).await
    }
}

async fn load(files: SharedConfig, context: &Context) -> Result<Profile> {
    files.load(context).await.context("cannot read ~/.aws/config and ~/.aws/credentials")
}

fn setting<'p>(profile: &'p Profile, key: &str) -> Option<&'p str> {
    profile.get(key).filter(|value| !value.is_empty())
}

fn static_keys(profile: &Profile) -> Option<Credential> {
    let get = |key| setting(profile, key).map(str::to_owned);
    Some(Credential {
        access_key_id: get("aws_access_key_id")?,
        secret_access_key: get("aws_secret_access_key")?,
        session_token: get("aws_session_token").or_else(|| get("aws_security_token")),
        expires_in: None,
    })
}

fn keys_of(Credential { access_key_id, secret_access_key, session_token, .. }: Credential) -> AwsKeys {
    AwsKeys {
        access_key_id,
        secret_access_key,
        session_token: session_token.filter(|token| !token.is_empty()),
    }
}
