//! What admission has settled about one request. No later phase changes it.
//!
//! Hooks and records in the background outlive the reply and hold the plan, so it does not have the request's body.

use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::inbound::{Purpose, UpstreamChoice};
use super::session_writes::SessionWrites;
use crate::agents::Caller;
use crate::cache::Cache;
use crate::config::{Config, Identity, Mode};
use crate::conversation::Key;
use crate::engine::{WorkQueue, WorkerPool};
use crate::event::{Event, Id, Kind, Stamp, Who};
use crate::json::room::serialize;
use crate::policy::secrets::Handling;
use crate::policy::tools::Declared;
use crate::store::StateRecord;
use crate::telemetry::Span;
use crate::upstream::Target;
use crate::wire::Api;
use crate::wire::history::{InvalidRequest, Request};

pub(super) struct Plan {
    pub gateway: Arc<GatewayInfo>,
    /// As it holds for the caller.
    pub config: Arc<Config>,
    pub api: Api,
    pub purpose: Purpose,
    pub headers: HeaderMap,

    pub identity: Identity,
    /// What proved the identity.
    pub secret: Option<String>,
    /// All of the request's secrets, which no log or hook may get.
    pub credentials: Vec<String>,
    pub caller: Caller,
    pub who: Who,

    /// The upstream and the model that the agent asked for.
    pub target: Target,
    pub model: String,
    /// The tier of service that it asked for, if that has a price of its own.
    pub tier: Option<String>,
    /// Where the request goes first, and what is tried if that fails.
    pub upstream: Arc<UpstreamChoice>,
    pub alternatives: Vec<Arc<UpstreamChoice>>,
    pub has_budget: bool,
    /// The groups whose shared budgets it counts against.
    pub pools: Vec<String>,
    /// The provider will keep its responses for a later request to name, and that has to be the same principal's.
    pub needs_owner: bool,
    pub declared: Declared,
    /// The provider is not to get some of the definitions that the request declares.
    pub withholds_tools: bool,

    /// For what happens before the provider is asked.
    pub reference: Id,
    pub stamp: Stamp,
    pub span: Span,
    pub started: Instant,
}

/// What stays the same for as long as a gateway runs.
pub(super) struct GatewayInfo {
    /// The home folder of local agents.
    pub home: Option<String>,
    /// The admin port, as this machine reaches it.
    pub console: String,
    /// A model may have read it, and whoever reads the log must not get it.
    pub admin_token: String,
    pub workers: WorkerPool,
    pub cache: Cache,
    pub session_writes: SessionWrites,
    pub stopping: CancellationToken,
}

impl Plan {
    pub fn is_observing(&self) -> bool {
        self.config.mode == Mode::Observe
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The request once more, for a worker thread, which cannot borrow it.
    pub fn read_again<'b>(&self, body: &'b [u8]) -> Result<Request<'b>, InvalidRequest> {
        let request = Request::read(self.api, body, &self.gateway.cache.within([&self.who.principal]))?;
        Ok(request.with_text_calls(self.caller.text_syntax.clone()))
    }

    /// For work on calls that may be too costly for an I/O thread.
    pub fn work_queue(&self) -> WorkQueue<'_> {
        self.gateway.workers.queue(&self.who.principal)
    }

    /// The stamp with the secrets that the gateway holds now: its key may have been fetched since the request began.
    pub fn current_stamp(&self) -> Stamp {
        self.stamp.holding(self.gateway.secrets(&self.config))
    }

    /// Starts an audit event about this request.
    pub fn event(&self, kind: impl Into<Kind>) -> Event {
        let mode = self.config.mode;
        let mut event = self.current_stamp().event(kind).about(&self.who);
        event.header.sandbox = self.header("x-toolgate-sandbox").map(str::to_owned);
        event.header.mode = (mode != Mode::Enforce).then(|| mode.to_string());
        event
    }

    /// For a text that is stored, and that the provider gets later. `None` if it can stay as it is.
    pub fn redact(&self, text: &str) -> Option<String> {
        let secrets =
            Some(&self.config.secrets).filter(|own| own.is_on() && own.handling == Handling::Redact)?;
        secrets.scanner(self.stamp.known().as_deref()).redact(text, &mut Vec::new())
    }

    /// A record that belongs to this request's session.
    pub fn state(&self, key: Key, value: &impl Serialize) -> StateRecord {
        let value = serialize(value).expect("records hold valid JSON and have only text keys");
        StateRecord { key, principal: self.who.principal.clone(), session: self.who.session.clone(), value }
    }
}

impl GatewayInfo {
    /// Where people find the console.
    pub fn console<'a>(&'a self, config: &'a Config) -> &'a str {
        config.admin_url.as_ref().unwrap_or(&self.console)
    }

    pub fn secrets(&self, config: &Config) -> impl Iterator<Item = String> {
        config.held_secrets().chain([self.admin_token.clone()])
    }

    pub fn home_of(&self, identity: &Identity) -> Option<&str> {
        self.home.as_deref().filter(|_| identity.is_local())
    }
}
