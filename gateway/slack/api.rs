//! Slack's Web API.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use crate::config::SlackAccess;
use crate::event::{shortened, shown};
use crate::store::StoreError;
use crate::upstream::key::HeldKey;
use crate::upstream::{Client, chunks, read_to_end, whole};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// For a 429 that names no time.
const DEFAULT_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);
/// After these, the token is fetched again.
const TOKEN_ERRORS: [&str; 6] = [
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
];
const TEMPORARY_ERRORS: [&str; 8] = [
    "fatal_error",
    "internal_error",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
];

pub struct Api {
    access: SlackAccess,
    client: Client,
}

pub struct Reply {
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("Slack asks for a pause of {} s", .0.as_secs())]
    RateLimited(Duration),
    /// The same request would be refused again.
    #[error("Slack refuses {method} with `{code}`")]
    Refused { method: &'static str, code: String },
    /// It may work later.
    #[error("{0:#}")]
    Unavailable(anyhow::Error),
}

/// What a message is made of.
pub(super) struct Content<'a> {
    /// For notifications. Slack parses it, so it has only the gateway's own words.
    pub summary: &'a str,
    pub blocks: &'a [Value],
}

impl Api {
    pub fn new(access: SlackAccess, extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { access, client: Client::new(extra_roots) }
    }

    /// The address of a new Socket Mode connection. It holds a ticket, so it stays out of messages.
    pub async fn socket_url(&self) -> Result<String, Failure> {
        self.call("app_token", &self.access.app_token, "apps.connections.open", &[]).await?.text("url")
    }

    pub async fn call_as_bot(
        &self,
        method: &'static str,
        arguments: &[(&str, &str)],
    ) -> Result<Reply, Failure> {
        self.call("bot_token", &self.access.bot_token, method, arguments).await
    }

    /// Returns the message's `ts`, which is its id in the channel.
    pub(super) async fn post(&self, channel: &str, content: Content<'_>) -> Result<String, Failure> {
        let arguments =
            [("channel", channel), ("mrkdwn", "false"), ("unfurl_links", "false"), ("unfurl_media", "false")];
        self.send_content("chat.postMessage", &arguments, content).await?.text("ts")
    }

    pub(super) async fn update(&self, channel: &str, ts: &str, content: Content<'_>) -> Result<(), Failure> {
        self.send_content("chat.update", &[("channel", channel), ("ts", ts)], content).await.map(drop)
    }

    pub(super) async fn post_privately(
        &self,
        channel: &str,
        user: &str,
        content: Content<'_>,
    ) -> Result<(), Failure> {
        let arguments = [("channel", channel), ("user", user)];
        self.send_content("chat.postEphemeral", &arguments, content).await.map(drop)
    }

    async fn send_content(
        &self,
        method: &'static str,
        arguments: &[(&str, &str)],
        content: Content<'_>,
    ) -> Result<Reply, Failure> {
        let blocks = Value::from(content.blocks).to_string();
        let own = [("text", content.summary), ("blocks", &blocks), ("parse", "none")];
        self.call_as_bot(method, &[arguments, &own].concat()).await
    }

    async fn call(
        &self,
        token_name: &str,
        held: &HeldKey,
        method: &'static str,
        arguments: &[(&str, &str)],
    ) -> Result<Reply, Failure> {
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(arguments).finish();
        let fetch = async |refused: Option<Arc<String>>| {
            let token = held.get(refused.as_deref().map(String::as_str)).await;
            token.map_err(|why| anyhow!("there is no `{token_name}` for Slack: {why}"))
        };
        let mut token = fetch(None).await?;
        let mut may_renew = true;
        loop {
            let sending = tokio::time::timeout(TIMEOUT, self.send(method, &token, form.clone()));
            let reply = sending.await.ok().with_context(|| format!("Slack does not answer {method}"))??;
            if reply.body["ok"] == true {
                return Ok(reply);
            }
            let code = shown(&shortened(reply.body["error"].as_str().unwrap_or_default(), 100));
            if TEMPORARY_ERRORS.contains(&code.as_str()) {
                return Err(anyhow!("Slack fails {method} with `{code}`").into());
            }
            if !TOKEN_ERRORS.contains(&code.as_str()) {
                return Err(Failure::Refused { method, code });
            }
            let refused = Arc::clone(&token);
            if std::mem::take(&mut may_renew) {
                token = fetch(Some(Arc::clone(&refused))).await?;
            }
            if token == refused {
                return Err(anyhow!("Slack refuses the `{token_name}` with `{code}`").into());
            }
        }
    }

    /// Every method takes a form, and only some take JSON.
    async fn send(&self, method: &str, token: &str, form: String) -> Result<Reply, Failure> {
        let url = format!("{}/{method}", self.access.api_url);
        let exchange = async {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))?;
            bearer.set_sensitive(true);
            let request = Request::post(&url)
                .header(AUTHORIZATION, bearer)
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(whole(form))?;
            let (head, body) = self.client.send_as_it_is(request).await?.into_parts();
            anyhow::Ok((head, read_to_end(&mut chunks(body, TIMEOUT), MAX_RESPONSE_BYTES).await?))
        };
        let (head, body) = exchange.await.with_context(|| format!("cannot reach {url}"))?;
        if head.status == StatusCode::TOO_MANY_REQUESTS {
            let seconds = head.headers.get(RETRY_AFTER).and_then(|own| own.to_str().ok()?.parse().ok());
            let pause = seconds.map_or(DEFAULT_PAUSE, Duration::from_secs);
            return Err(Failure::RateLimited(pause.min(LONGEST_PAUSE)));
        }
        let body = body.and_then(|body| serde_json::from_slice::<Value>(&body).ok());
        let body = body
            .filter(|body| head.status.is_success() && body["ok"].is_boolean())
            .with_context(|| format!("{url} answers with {}, and not as Slack's API does", head.status))?;
        Ok(Reply { headers: head.headers, body })
    }
}

impl Reply {
    fn text(&self, field: &str) -> Result<String, Failure> {
        Ok(self.body[field].as_str().with_context(|| format!("Slack's reply has no `{field}`"))?.to_owned())
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.into())
    }
}

impl Failure {
    /// The least time until the next try.
    pub(super) fn pause(&self) -> Duration {
        if let Self::RateLimited(pause) = self { *pause } else { Duration::ZERO }
    }
}
