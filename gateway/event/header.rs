//! The fields that events of several kinds have.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::id::Id;
use super::time::now;

/// On a loopback listener, with no authentication, every caller is this one.
pub const LOCAL_PRINCIPAL: &str = "local";
/// It stands where the name of a person stood who has been erased.
pub const ERASED_NAME: &str = "[erased]";

#[derive(Clone, Debug, Serialize)]
pub struct Header {
    // These two come before the event's type, so `LogEntry` writes them.
    #[serde(skip_serializing)]
    pub id: Id,
    #[serde(skip_serializing)]
    pub time: String,
    pub principal: Option<String>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub parent: Option<String>,
    pub trace_id: Option<String>,
    pub span_id: Option<String>,
    pub policy: Option<Arc<str>>,
    pub sub_agent: Option<String>,
    pub sandbox: Option<String>,
    pub mode: Option<String>,
    /// Of the round that it belongs to.
    #[serde(rename = "ref")]
    pub reference: Option<Id>,
    pub call_number: Option<usize>,
    pub question: Option<Id>,
    pub actor: Option<String>,
    pub via: Option<String>,
    #[serde(flatten)]
    pub access: Option<Arc<Access>>,
}

/// With what a request came, and from where. There is none without `[auth]`.
#[derive(Clone, Debug, Serialize)]
pub struct Access {
    /// A key's id, or else the credential's kind, with `:` and an id if it has one. `None` until one is accepted.
    pub credential: Option<String>,
    pub address: Option<String>,
}

/// Whose request an event is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Who {
    pub principal: String,
    pub agent: String,
    pub session: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sub_agent: String,
    /// For a sub-agent, the one that started it, or the session's id for its main agent.
    pub parent: Option<String>,
}

/// The request's span.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceIds {
    pub trace_id: String,
    pub span_id: String,
}

impl Access {
    pub fn proved_by(self, credential: String) -> Arc<Self> {
        Arc::new(Self { credential: Some(credential), ..self })
    }

    /// Tokens and sign-ins come and go, so their uses are kept together.
    pub fn key_or_kind(&self) -> Option<&str> {
        self.credential.as_deref()?.split(':').next()
    }
}

impl Header {
    /// With a new id and the present time.
    pub fn new() -> Self {
        Self {
            id: Id::for_event(),
            time: now(),
            principal: None,
            agent: None,
            session: None,
            parent: None,
            trace_id: None,
            span_id: None,
            policy: None,
            sub_agent: None,
            sandbox: None,
            mode: None,
            reference: None,
            call_number: None,
            question: None,
            actor: None,
            via: None,
            access: None,
        }
    }
}
