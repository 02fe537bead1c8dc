//! Making an event under the configuration in force.

use std::sync::Arc;

use super::entry::LogEntry;
use super::header::{Access, Header, TraceIds, Who};
use super::id::Id;
use super::kind::Kind;
use super::masking::Masker;
use crate::policy::secrets::{KnownValues, Secrets};

/// What the configuration in force adds to every event, and takes out of it.
#[derive(Clone, Debug)]
pub struct Stamp {
    /// A digest of the configuration and the policies.
    pub policy: Arc<str>,
    pub trace: Option<Arc<TraceIds>>,
    pub access: Option<Arc<Access>>,
    masker: Masker,
}

/// An event that can still be added to. Nothing in it is masked yet.
#[derive(Clone, Debug)]
pub struct Event {
    pub header: Header,
    pub kind: Kind,
    masker: Masker,
}

impl Stamp {
    pub fn new(policy: &str, secrets: Arc<Secrets>) -> Self {
        Self { policy: policy.into(), trace: None, access: None, masker: Masker::new(secrets) }
    }

    /// For one request, whose own credentials need have no known shape.
    pub fn hiding(&self, credentials: &[String]) -> Self {
        Self { masker: self.masker.with_credentials(credentials), ..self.clone() }
    }

    /// For the gateway's own secrets, which are masked wherever they occur.
    pub fn holding(&self, secrets: impl Iterator<Item = String>) -> Self {
        Self { masker: self.masker.with_own_secrets(secrets), ..self.clone() }
    }

    /// For a request's stamp and all its copies, from now on.
    pub fn hide_known(&self, known: Arc<KnownValues>) {
        self.masker.hide_known(known);
    }

    /// The same for values that have been put back into a call, each with its placeholder.
    pub fn hide_values(&self, values: &[(String, String)]) {
        self.masker.hide_values(values);
    }

    /// Notes whether a search of the request has found no secret.
    pub fn set_clean(&self, is_clean: bool) {
        self.masker.set_clean(is_clean);
    }

    pub fn is_clean(&self) -> bool {
        self.masker.is_clean()
    }

    pub fn known(&self) -> Option<Arc<KnownValues>> {
        self.masker.known()
    }

    /// Masks only the values that have been put back.
    pub fn mask_values(&self, text: &str) -> Option<String> {
        self.masker.mask_values(text)
    }

    pub fn in_trace(&self, trace: Option<TraceIds>) -> Self {
        Self { trace: trace.map(Arc::new), ..self.clone() }
    }

    pub fn with_access(self, access: Option<Arc<Access>>) -> Self {
        Self { access, ..self }
    }

    pub fn event(&self, kind: impl Into<Kind>) -> Event {
        let header = Header {
            trace_id: self.trace.as_ref().map(|trace| trace.trace_id.clone()),
            span_id: self.trace.as_ref().map(|trace| trace.span_id.clone()),
            policy: Some(Arc::clone(&self.policy)),
            access: self.access.clone(),
            ..Header::new()
        };
        Event { header, kind: kind.into(), masker: self.masker.clone() }
    }

    /// `None` if the text has nothing to hide.
    pub fn mask(&self, text: &str) -> Option<String> {
        self.masker.mask(text)
    }

    /// The text with its secrets masked, or as it is if it has none.
    pub fn masked(&self, text: impl AsRef<str> + Into<String>) -> String {
        self.mask(text.as_ref()).unwrap_or_else(|| text.into())
    }
}

impl Event {
    pub fn about(mut self, who: &Who) -> Self {
        self.header.agent = Some(who.agent.clone());
        self.header.parent.clone_from(&who.parent);
        self.header.sub_agent = Some(who.sub_agent.clone()).filter(|id| !id.is_empty());
        self.of_principal(&who.principal).in_session(&who.session)
    }

    pub fn of_principal(mut self, principal: &str) -> Self {
        self.header.principal = Some(principal.to_owned());
        self
    }

    pub fn in_session(mut self, session: &str) -> Self {
        self.header.session = Some(session.to_owned());
        self
    }

    pub fn in_round(mut self, reference: Id) -> Self {
        self.header.reference = Some(reference);
        self
    }

    /// For what a person has done, which concerns that person unless `of_principal` names another.
    pub fn done_by(mut self, actor: &str, via: Option<&str>) -> Self {
        self.header.actor = Some(actor.to_owned());
        self.header.via = via.map(str::to_owned);
        self.of_principal(actor)
    }

    pub fn serialize(self) -> Arc<LogEntry> {
        Arc::new(LogEntry::new(self.header, self.kind, Some(&self.masker)))
    }
}
