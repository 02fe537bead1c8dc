//! Credentials on a request: the client's own, and a provider's key that the gateway holds.

use std::fmt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arc_swap::ArcSwapOption;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::body::Payload;
use super::headers::{clean_request_headers, remove};

/// The headers in which the APIs take a key.
pub const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// All that is sent on where the client's credentials must not go, since any other header may be one.
const NEUTRAL_HEADERS: [&str; 10] = [
    "accept",
    "accept-encoding",
    "content-type",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "traceparent",
    "x-amzn-bedrock-guardrailidentifier",
    "x-amzn-bedrock-guardrailversion",
];
/// A header with one of these words in its name chooses an account, which is the holder's choice, or has the server
/// take the request for another than the one that was admitted.
const ACCOUNT_WORDS: [&str; 17] = [
    "account",
    "bill",
    "billing",
    "cookie",
    "iam",
    "org",
    "organisation",
    "organization",
    "override",
    "profile",
    "project",
    "quota",
    "security",
    "subscription",
    "team",
    "tenant",
    "workspace",
];
/// Google takes the same in a query, with or without a `$`.
const ACCOUNT_PARAMETERS: [&str; 6] =
    ["bearer_token", "httpheaders", "httpmethod", "oauth_token", "quotauser", "userproject"];
/// Of the headers and the parameters that belong to an AWS signature.
const SIGNATURE_PREFIX: &str = "x-amz-";
const BETA_HEADER: HeaderName = HeaderName::from_static("anthropic-beta");
const MAX_WORD_OF_VARIABLE: usize = 20;
const COMMAND_TIME: Duration = Duration::from_secs(30);
/// After a fetch that failed, or that gave the refused key again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_KEY_BYTES: u64 = 16 << 10;

/// The key, or why there is none.
type Fetched = Result<Arc<String>, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Variable(String),
    File(PathBuf),
    /// With the folder that it runs in.
    Command(String, PathBuf),
}

pub struct HeldKey {
    source: KeySource,
    /// The default is the API's own.
    header: Option<HeaderName>,
    /// The holder's own choice of account.
    account_headers: HeaderMap,
    current: ArcSwapOption<String>,
    /// Held during a fetch. It has the time and the outcome of the last one that did not help.
    last_failure: Mutex<Option<(Instant, Fetched)>>,
}

/// For a setting that names a variable. The error does not quote a secret that was written in the place of the name.
pub fn read_variable(name: &str) -> Result<String> {
    let is_word = |word: &str| {
        word.len() <= MAX_WORD_OF_VARIABLE && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    std::env::var(name).ok().with_context(|| match name.split('_').all(is_word) {
        true => format!("{name} is not set"),
        false => "no variable has that name; the setting takes the name of one, and not its value".to_owned(),
    })
}

impl KeySource {
    pub fn variable(&self) -> Option<&str> {
        if let Self::Variable(name) = self { Some(name) } else { None }
    }

    pub async fn read(&self) -> Result<String> {
        Ok(match self {
            Self::Variable(name) => read_variable(name)?,
            Self::File(path) => {
                std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
            }
            Self::Command(script, folder) => tokio::time::timeout(COMMAND_TIME, run(script, folder))
                .await
                .ok()
                .context("its command took too long")??,
        })
    }
}

impl HeldKey {
    pub fn new(source: KeySource, header: Option<HeaderName>, mut account_headers: HeaderMap) -> Self {
        clean_request_headers(&mut account_headers);
        Self {
            source,
            header,
            account_headers,
            current: ArcSwapOption::empty(),
            last_failure: Mutex::default(),
        }
    }

    /// What is known of it without fetching, to keep that from hooks and logs.
    pub fn known(&self) -> Option<String> {
        match &self.source {
            KeySource::Variable(name) => Some(std::env::var(name).ok()?.trim().to_owned()),
            _ => self.current.load().as_deref().cloned(),
        }
    }

    /// Fetches it if there is none yet, or only the one that the provider has `refused`.
    pub async fn get(&self, refused: Option<&str>) -> Fetched {
        let good = || self.current.load_full().filter(|key| Some(key.as_str()) != refused);
        if let Some(key) = good() {
            return Ok(key);
        }
        let mut last_failure = self.last_failure.lock().await;
        let recent = last_failure.clone().filter(|(time, _)| {
            time.elapsed() < RETRY_PAUSE && matches!(self.source, KeySource::Command(..))
        });
        if let Some(outcome) = good().map(Ok).or(recent.map(|(_, outcome)| outcome)) {
            return outcome;
        }
        let outcome = self.fetch().await.map(Arc::new).map_err(|error| format!("{error:#}"));
        outcome.iter().for_each(|key| self.current.store(Some(Arc::clone(key))));
        *last_failure = good().is_none().then(|| (Instant::now(), outcome.clone()));
        outcome
    }

    async fn fetch(&self) -> Result<String> {
        let text = self.source.read().await?;
        let key = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()),
            "it is empty, or more than one word"
        );
        Ok(key.to_owned())
    }
}

/// A held key, ready to be put on a request.
pub(super) struct Credential<'k> {
    pub held: &'k HeldKey,
    pub key: Arc<String>,
    /// Where the request's API takes a key.
    pub usual_header: &'static str,
}

impl Credential<'_> {
    /// Puts the key in the place of whatever the client sent.
    pub fn apply(&self, request: &mut Request<Payload>) {
        remove_accounts(request, &self.held.account_headers);
        let headers = request.headers_mut();
        // The gateway may hold such a token itself.
        if !self.key.starts_with("sk-ant-oat") {
            drop_login_beta(headers);
        }
        let name = self.held.header.clone().unwrap_or(HeaderName::from_static(self.usual_header));
        if let Ok(value) = key_value(name.as_str(), &self.key) {
            headers.insert(name, value);
        }
    }
}

/// A key as the header with this name takes it.
pub fn key_value(header: &str, key: &str) -> Result<HeaderValue> {
    let scheme = if header == "authorization" { "Bearer " } else { "" };
    let mut value = HeaderValue::try_from(format!("{scheme}{key}")).context("the key is no valid header")?;
    value.set_sensitive(true);
    Ok(value)
}

/// Takes out the client's credentials, and puts the `holders` choice of an account in the place of the client's.
pub(super) fn remove_accounts(request: &mut Request<Payload>, holders: &HeaderMap) {
    *request.uri_mut() = without_account(request.uri());
    remove(request.headers_mut(), |name| is_key_header(name) || names_an_account(name));
    request.headers_mut().extend(holders.clone());
}

/// Takes out the client's credentials alone.
pub(super) fn remove_keys(request: &mut Request<Payload>) {
    *request.uri_mut() = without_pairs(request.uri(), holds_credentials);
    remove(request.headers_mut(), is_key_header);
}

fn is_key_header(name: &str) -> bool {
    KEY_HEADERS.contains(&name) || name.starts_with(SIGNATURE_PREFIX)
}

fn holds_credentials(pair: &str) -> bool {
    key_in(pair).is_some() || pair.to_ascii_lowercase().starts_with(SIGNATURE_PREFIX)
}

fn names_an_account(name: &str) -> bool {
    ["-api-key", "-virtual-key"].iter().any(|end| name.ends_with(end))
        || name.split(['-', '_', '.']).any(|word| ACCOUNT_WORDS.contains(&word))
}

/// Claude Code marks a subscription's token with a beta flag, which would be wrong for the key that replaces it.
pub(super) fn drop_login_beta(headers: &mut HeaderMap) {
    let lists = headers.get_all(BETA_HEADER).iter().filter_map(|list| list.to_str().ok());
    let (login, others): (Vec<_>, Vec<_>) =
        lists.flat_map(|list| list.split(',')).map(str::trim).partition(|flag| flag.starts_with("oauth-"));
    if !login.is_empty() {
        let others = HeaderValue::try_from(others.join(",")).ok().filter(|list| !list.is_empty());
        headers.remove(BETA_HEADER);
        headers.extend(others.map(|list| (BETA_HEADER, list)));
    }
}

async fn run(script: &str, folder: &std::path::Path) -> Result<String> {
    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-c", script])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let (mut child, mut text) = (command.spawn()?, String::new());
    child
        .stdout
        .take()
        .context("its command has no output")?
        .take(MAX_KEY_BYTES)
        .read_to_string(&mut text)
        .await?;
    let status = child.wait().await?;
    ensure!(status.success(), "its command ended with {status}");
    Ok(text)
}

/// By its settings, whatever has been fetched.
impl PartialEq for HeldKey {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, &self.header, &self.account_headers)
            == (&other.source, &other.header, &other.account_headers)
    }
}

impl Eq for HeldKey {}

impl fmt::Debug for HeldKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("HeldKey")
    }
}

pub fn neutral(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| NEUTRAL_HEADERS.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The key of a pair in a query, if it has one.
pub fn key_in(pair: &str) -> Option<String> {
    let (name, value) = url::form_urlencoded::parse(pair.as_bytes()).next()?;
    matches!(&*name, "key" | "$key" | "access_token" | "api-key").then(|| value.into_owned())
}

/// The address without those keys in its query that `is_removed` picks.
pub fn without_keys(uri: &Uri, is_removed: impl Fn(&str) -> bool) -> Uri {
    without_pairs(uri, |pair| key_in(pair).is_some_and(|key| is_removed(&key)))
}

/// The address without any key, or choice of an account, in its query.
pub fn without_account(uri: &Uri) -> Uri {
    without_pairs(uri, |pair| {
        let mut names = url::form_urlencoded::parse(pair.as_bytes()).map(|(name, _)| name.to_lowercase());
        holds_credentials(pair)
            || names.any(|name| ACCOUNT_PARAMETERS.contains(&name.trim_start_matches('$')))
    })
}

fn without_pairs(uri: &Uri, is_removed: impl Fn(&str) -> bool) -> Uri {
    let Some(query) = uri.query() else { return uri.clone() };
    let text = uri.to_string();
    let start = text.split('?').next().unwrap_or_default();
    let kept: Vec<_> = query.split('&').filter(|pair| !is_removed(pair)).collect();
    let text = if kept.is_empty() { start.to_owned() } else { format!("{start}?{}", kept.join("&")) };
    text.parse().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_key_replaces_every_credential_and_account_of_the_client() -> Result<()> {
        let held = HeldKey::new(KeySource::Variable(String::new()), None, HeaderMap::new());
        let mut request = Request::post("https://api.example/v1?key=own&alt=sse&$userProject=other")
            .header("x-api-key", "own")
            .header("openai-organization", "other")
            .header("anthropic-beta", "oauth-2025,files")
            .body(Payload::Whole("{}".into()))?;
        Credential { held: &held, key: Arc::new("held".into()), usual_header: "authorization" }
            .apply(&mut request);
        assert_eq!(request.uri(), "https://api.example/v1?alt=sse");
        let headers = request.headers();
        assert_eq!(headers.len(), 2);
        assert_eq!([&headers["authorization"], &headers["anthropic-beta"]], ["Bearer held", "files"]);
        Ok(())
    }
}
