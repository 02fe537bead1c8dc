//! Google's Application Default Credentials: a named file, the one of `gcloud`, or the metadata server.

use std::io::ErrorKind;

use anyhow::{Context as _, Result, ensure};
use reqsign_core::{Context, Env, ProvideCredential};
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider, VmMetadataCredentialProvider,
};
use serde::Deserialize;
use tokio::time::timeout;

use super::environment::{Environment, METADATA_TIME, described, one_line, read_file};
use crate::upstream::cloud::{Credentials, Proof};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
const NOT_FOUND: &str = "no Google credentials are found in a file or on a metadata server; \
                         run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";

/// The fields that `reqsign` does not act on.
#[derive(Deserialize)]
struct CredentialFile {
    r#type: String,
    token_uri: Option<String>,
    quota_project_id: Option<String>,
}

pub(super) async fn fetch(environment: &Environment) -> Result<Credentials> {
    let (found, in_file) = match find_file(environment).await? {
        Some((path, bytes)) => {
            // The parser's own message could quote a secret.
            let file: CredentialFile = serde_json::from_slice(&bytes)
                .ok()
                .with_context(|| format!("{path} is no file of Google credentials"))?;
            let found = of_file(&environment.context(), &file, &bytes)
                .await
                .map_err(|error| one_line(&described(error)));
            let remedy = match file.r#type.as_str() {
                "authorized_user" => " (try `gcloud auth application-default login`)",
                _ => "",
            };
            (
                found.with_context(|| format!("the Google credentials in {path}{remedy}"))?,
                file.quota_project_id,
            )
        }
        None => (of_metadata_server(environment).await.context(NOT_FOUND)?, None),
    };
    let token = found.and_then(|found| found.token).context(NOT_FOUND)?;
    let quota_project =
        environment.var("GOOGLE_CLOUD_QUOTA_PROJECT").or(in_file).filter(|name| !name.is_empty());
    Ok(Credentials {
        proof: Proof::Token { token: token.access_token, quota_project },
        expires: token.expires_at.map(|time| time.as_second()),
        region: None,
    })
}

/// Its path and its content.
async fn find_file(environment: &Environment) -> Result<Option<(String, Vec<u8>)>> {
    let named = environment.var("GOOGLE_APPLICATION_CREDENTIALS");
    let in_home = || Some(format!("{}/.config/gcloud", environment.home_dir()?.display()));
    let folder = environment.var("CLOUDSDK_CONFIG").or_else(in_home);
    let usual = folder.map(|folder| format!("{folder}/application_default_credentials.json"));
    let Some(path) = named.clone().or(usual) else { return Ok(None) };
    match read_file(&path).await {
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => Ok(None),
        read => Ok(Some((path.clone(), read.with_context(|| format!("cannot read {path}"))?))),
    }
}

async fn of_file(
    context: &Context,
    file: &CredentialFile,
    bytes: &[u8],
) -> reqsign_core::Result<Option<Credential>> {
    let token_uri = file.token_uri.as_deref().unwrap_or(TOKEN_URI);
    let incomplete = |_| reqsign_core::Error::config_invalid("a field is missing, or is no text");
    match file.r#type.as_str() {
        "service_account" => {
            let provider = ServiceAccountTokenCredentialProvider::new(
                serde_json::from_slice(bytes).map_err(incomplete)?,
            );
            provider.with_scope(SCOPE).with_token_uri(token_uri)?.provide_credential(context).await
        }
        "authorized_user" => {
            let provider =
                AuthorizedUserCredentialProvider::new(serde_json::from_slice(bytes).map_err(incomplete)?);
            provider.with_token_uri(token_uri)?.provide_credential(context).await
        }
        _ => {
            let provider = StaticCredentialProvider::new(String::from_utf8_lossy(bytes));
            provider.with_scope(SCOPE).provide_credential(context).await
        }
    }
}

async fn of_metadata_server(environment: &Environment) -> Result<Option<Credential>> {
    let variables = &environment.variables;
    // Google's libraries for Python and for Node have a switch each.
    let is_off = variables.is("NO_GCE_CHECK", "true") || variables.is("METADATA_SERVER_DETECTION", "none");
    ensure!(!is_off, "the metadata server is turned off");
    let host = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"]
        .iter()
        .find_map(|name| variables.get(name));
    let provider = VmMetadataCredentialProvider::new().with_scope(SCOPE);
    let provider = host
        .iter()
        .fold(provider, |provider, host| provider.with_endpoint(host.trim_start_matches("http://")));
    let found = timeout(METADATA_TIME, provider.provide_credential(&environment.context())).await;
    found.ok().context("the metadata server does not answer")?.map_err(|error| one_line(&described(error)))
}
