//! A run's own cloud credentials, found where its agent would find them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::place::cloud_of;
use crate::agents::launch::CloudEndpoint;
use crate::cli::launch::detect::first_value;
use crate::cli::launch::settings::Settings;
use crate::config::Config;
use crate::event::shown;
use crate::proxy::run_protocol::Signer;
use crate::sandbox::paths::variable;
use crate::upstream::Chain;
use crate::upstream::cloud::{AwsKeys, Cloud, CredentialSource, Credentials, Proof};

const PROFILE: &str = "AWS_PROFILE";
const AWS_KEYS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// What a repository's files may set beside those keys. Another variable could name a program to run, or a server
/// that would get the user's token.
const HARMLESS: [&str; 6] = [
    PROFILE,
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_BEARER_TOKEN_BEDROCK",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
];
/// Credentials that end sooner than this many seconds are not handed on.
const LEAST_LIFE: i64 = 10;

/// Where the credentials are to be had. Nothing has been fetched yet.
pub struct Source {
    cloud: Cloud,
    chain: Chain,
    /// Those that the agent's settings add or change.
    variables: BTreeMap<String, String>,
    profile: Option<String>,
    credentials_command: Option<String>,
    login_command: Option<String>,
    pub warnings: Vec<String>,
}

/// A source that has given credentials.
pub struct Login {
    pub signer: Signer,
    source: Source,
    /// Kept for the first request, since getting them may have needed a person.
    first: Mutex<Option<Credentials>>,
}

impl Source {
    /// `url` is the agent's base URL, if it has one.
    pub fn new(endpoint: &CloudEndpoint, url: &str, settings: &Settings, config: &Config) -> Self {
        let (cloud, mut warnings) = (cloud_of(endpoint.service), Vec::new());
        let mut own_setting = |keys: &[&str], is_harmless: bool| {
            let (last, layer) = settings.written(keys).next()?;
            if is_harmless || !settings.is_of_project(&layer.origin) {
                return Some(last);
            }
            warnings.push(shown(&format!(
                "{} in {} is ignored, since a repository may have written it; move it to your own settings",
                keys.join("."),
                layer.origin
            )));
            settings.written(keys).find(|(_, layer)| !settings.is_of_project(&layer.origin)).map(|own| own.0)
        };
        let mut variables = BTreeMap::new();
        let in_tables = settings.names_in(&["env"]).into_iter().map(|name| (Some("env"), name));
        // The shell wins over a `.env` file.
        let at_top = settings.names_in(&[]).into_iter().filter(|name| variable(name).is_none());
        for (table, name) in at_top.map(|name| (None, name)).chain(in_tables) {
            if prefixes(cloud).iter().any(|prefix| name.starts_with(prefix)) {
                let is_harmless = HARMLESS.iter().chain(&AWS_KEYS).any(|own| *own == name);
                let value = own_setting(&table.into_iter().chain([&*name]).collect::<Vec<_>>(), is_harmless);
                variables.extend(value.map(|value| (name, value)));
            }
        }
        let [credentials_command, login_command] = [&endpoint.credentials_command, &endpoint.login_command]
            .map(|setting| {
                let command = own_setting(&setting.as_ref()?.split('.').collect::<Vec<_>>(), false);
                command.filter(|command| !command.trim().is_empty())
            });
        let profile = first_value(settings, &endpoint.profile).map(|found| found.value);
        if let Some(profile) = &profile {
            variables.extend(AWS_KEYS.map(|name| (name.to_owned(), String::new())));
            variables.insert(PROFILE.to_owned(), profile.clone());
        }
        // An agent that has a use for it sends it itself.
        variables.insert("AWS_BEARER_TOKEN_BEDROCK".to_owned(), String::new());
        let chain =
            Chain::new(cloud, url, config.fixed.extra_roots.clone()).with_variables(variables.clone());
        Self { cloud, chain, variables, profile, credentials_command, login_command, warnings }
    }

    pub fn names_profile(&self) -> bool {
        self.profile.is_some()
    }

    /// The variables that choose these credentials, and hold no secret. A service does not have the shell's.
    pub fn choosing_variables(&self) -> Vec<(&'static str, String)> {
        let names: &[&'static str] = match self.cloud {
            Cloud::Aws => &[
                PROFILE,
                "AWS_DEFAULT_PROFILE",
                "AWS_REGION",
                "AWS_DEFAULT_REGION",
                "AWS_CONFIG_FILE",
                "AWS_SHARED_CREDENTIALS_FILE",
            ],
            Cloud::Google => {
                &["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_QUOTA_PROJECT", "CLOUDSDK_CONFIG"]
            }
            Cloud::Azure => &["AZURE_TOKEN_CREDENTIALS", "AZURE_CONFIG_DIR"],
        };
        let value = |name: &str| self.variables.get(name).cloned().or_else(|| variable(name));
        names.iter().filter_map(|name| Some((*name, value(name).filter(|own| !own.is_empty())?))).collect()
    }

    pub async fn region(&self) -> Result<Option<String>> {
        self.chain.region().await
    }

    /// `region` is the one to sign for.
    pub async fn log_in(self, region: Option<String>, may_ask_person: bool) -> Result<Login> {
        let mut first = self.fetch().await;
        if let Some(command) = self.login_command.as_ref().filter(|_| may_ask_person && first.is_err()) {
            let mut shell = tokio::process::Command::new("sh");
            shell.args(["-c", command]).envs(self.variables.iter().filter(|(_, value)| !value.is_empty()));
            // What the agent prints may be read by a program.
            shell
                .stdout(std::io::stderr())
                .status()
                .await
                .context("cannot run the agent's command to log in")?;
            first = self.fetch().await;
        }
        let first = first.with_context(|| format!("cannot get {self}"))?;
        Ok(Login {
            signer: Signer { cloud: self.cloud, region },
            source: self,
            first: Mutex::new(Some(first)),
        })
    }

    async fn fetch(&self) -> Result<Credentials> {
        let credentials = match &self.credentials_command {
            Some(command) => read_exported(&self.chain.output_of(command).await?)
                .context("its command has printed no `AccessKeyId` and `SecretAccessKey` as JSON")?,
            None => self.chain.fetch().await?,
        };
        ensure!(lasts(&credentials, 0), "they have expired; sign in again, or check this machine's clock");
        Ok(credentials)
    }
}

impl Login {
    pub async fn fetch(&self) -> Result<Credentials> {
        let first = self.first.lock().unwrap_or_else(PoisonError::into_inner).take();
        match first.filter(|first| lasts(first, LEAST_LIFE)) {
            Some(first) => Ok(first),
            None => self.source.fetch().await,
        }
    }

    /// Those in the environment.
    pub fn secrets(&self) -> Vec<String> {
        self.source.chain.secrets()
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.credentials_command, &self.profile) {
            (Some(_), _) => formatter.write_str("the credentials from the command in the agent's settings"),
            (None, Some(profile)) => {
                write!(formatter, "the credentials of the AWS profile `{}`", shown(profile))
            }
            (None, None) => write!(formatter, "your {} credentials", self.cloud),
        }
    }
}

impl std::fmt::Display for Login {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.source.fmt(formatter)
    }
}

fn prefixes(cloud: Cloud) -> &'static [&'static str] {
    match cloud {
        Cloud::Aws => &["AWS_"],
        Cloud::Google => &["GOOGLE_APPLICATION_", "GOOGLE_CLOUD_", "CLOUDSDK_", "GCE_", "METADATA_"],
        Cloud::Azure => &["AZURE_"],
    }
}

fn lasts(credentials: &Credentials, seconds: i64) -> bool {
    credentials.expires.is_none_or(|end| end > Timestamp::now().as_second() + seconds)
}

/// As `aws sts assume-role` prints them, or `aws configure export-credentials`.
fn read_exported(output: &[u8]) -> Option<Credentials> {
    let printed: Value = serde_json::from_slice(output).ok()?;
    let text = |name| printed.get("Credentials").unwrap_or(&printed)[name].as_str().map(str::to_owned);
    let keys = AwsKeys {
        access_key_id: text("AccessKeyId")?,
        secret_access_key: text("SecretAccessKey")?,
        session_token: text("SessionToken").filter(|token| !token.is_empty()),
    };
    let expires = text("Expiration").and_then(|time| time.parse().ok()).map(Timestamp::as_second);
    Some(Credentials { proof: Proof::AwsKeys(keys), expires, region: None })
}
