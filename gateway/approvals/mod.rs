//! Questions for a person, their answers, and the grants that remember them.

mod always;
pub mod exceptions;
mod preview;
pub mod screen;

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::audit::{Origin, explanation};
use crate::event::{self, Event, Id, Kind, Stamp, TraceIds, Who, parse_timestamp, shortened, timestamp};
use crate::json::JsonBuf;
use crate::policy::action::Scope;
use crate::policy::provenance::TrailEntry;
use crate::store::{Change, Events, ExceptionChange, Grant, Granted, Store, StoreError, trail_record};

pub use always::{AlwaysOffer, Owner};
pub use preview::{CallPreview, Passage, PreviewKind, Style};

/// How long after a question's expiry its own request, or the agent's retry, may still come for its answer.
const GRACE: Duration = Duration::from_mins(1);

pub static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(tg[kcl]_)[0-9a-f]{64}").expect("the expression is valid"));

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub id: Id,
    pub time: String,
    pub expires: String,
    /// Of the round that it belongs to.
    #[serde(rename = "ref")]
    pub reference: Id,
    pub principal: String,
    pub agent: String,
    pub session: String,
    pub sub_agent: String,
    pub parent: Option<String>,
    pub trace: Option<TraceIds>,
    /// It is shown in the agent's screen, and answered nowhere else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_agent: bool,
    pub cwd: Option<String>,
    /// The `toolgate run` that notifies its person of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Id>,
    pub tool: String,
    /// What would run, which is a hook's rewrite if there is one.
    pub input: JsonBuf,
    /// That input for a person, part by part.
    pub exhibits: Vec<CallPreview>,
    pub is_rewritten: bool,
    /// The end of the model's text before the call.
    pub said: String,
    pub actions: Vec<Scope>,
    /// If there are any, whoever answers has to be in one group of each list.
    pub approvers: Vec<Vec<String>>,
    /// The principal whose call it is cannot answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excludes_asker: bool,
    pub rule: Option<String>,
    pub reason: String,
    /// Where the names came from that it is about.
    #[serde(default)]
    pub trail: Vec<Origin>,
    /// What remembering a yes would grant.
    pub remembers: Vec<Scope>,
    /// Why a yes cannot be remembered.
    pub not_remembered: Option<String>,
    /// What "Always allow" would store. `None` where it is not offered.
    pub always: Option<AlwaysOffer>,
    /// Why it is not.
    pub not_always: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    Allow {
        #[serde(default)]
        remember: bool,
        /// It stores the question's offer, if there is one.
        #[serde(default)]
        always: bool,
    },
    Deny {
        reason: Option<String>,
    },
    /// No call of the response runs, and the turn ends.
    Halt {
        reason: Option<String>,
    },
    TimedOut,
    /// The agent hung up, or its gateway stopped.
    Cancelled,
}

/// The person behind an answer.
#[derive(Clone, Debug)]
pub struct Answerer {
    pub answered_by: String,
    /// What they answered with.
    pub via: &'static str,
    /// Without proof that a person has answered, an "Always allow" holds for the session until it is confirmed.
    pub is_proven: bool,
    /// Their member id, if that was Slack.
    pub slack_user: Option<String>,
}

impl Question {
    pub const BETWEEN_REASONS: &str = ";\n";

    /// What the agent wants to do.
    pub fn verb(&self) -> String {
        self.verb_with(|tool| shortened(tool, 100))
    }

    /// The same, where `name` gives the form of a tool's name.
    pub fn verb_with(&self, name: impl Fn(&str) -> String) -> String {
        match self.exhibits.as_slice() {
            [CallPreview { kind: PreviewKind::Command, .. }] => "run a command".to_owned(),
            [CallPreview { kind: PreviewKind::Diff, .. }] => "change a file".to_owned(),
            [CallPreview { kind: PreviewKind::Url, .. }] => "fetch an address".to_owned(),
            [CallPreview { kind: PreviewKind::Path, .. }] => "read a file".to_owned(),
            [CallPreview { kind: PreviewKind::Program, .. }, ..] => "run a program".to_owned(),
            _ => format!("use {}", name(&self.tool)),
        }
    }

    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.reason.split(Self::BETWEEN_REASONS)
    }

    /// Where it would run, which a call can choose.
    pub fn folder(&self) -> Option<&String> {
        match self.exhibits.as_slice() {
            [only] => only.folder.as_ref().or(self.cwd.as_ref()),
            _ => self.cwd.as_ref(),
        }
    }

    /// Who can answer it.
    pub fn answerers(&self) -> String {
        let groups: Vec<_> = self.approvers.iter().map(|groups| groups.join(" or ")).collect();
        let (groups, asker) = (groups.join(" and in "), &self.principal);
        match (groups.is_empty(), self.excludes_asker) {
            (true, false) => format!("{asker} or an admin"),
            (true, true) => format!("an admin other than {asker}"),
            (false, false) => format!("somebody in {groups} or an admin"),
            (false, true) => format!("somebody in {groups} or an admin, other than {asker},"),
        }
    }

    /// For somebody who wants "Always allow" where it is not offered.
    pub fn why_not_always(&self) -> String {
        let why = self.not_always.as_ref().map(|why| format!(", because {why}")).unwrap_or_default();
        format!(r#""Always allow" is not offered for this call{why}"#)
    }

    pub fn time_left(&self) -> Duration {
        let expires = parse_timestamp(&self.expires).unwrap_or(SystemTime::UNIX_EPOCH);
        expires.duration_since(SystemTime::now()).unwrap_or_default()
    }

    /// The changes that put the question before people.
    pub fn open(&self, stamp: &Stamp) -> Vec<Change> {
        let trail: Vec<_> = self.trail.iter().map(|origin| origin.entry.clone()).collect();
        let mut event = self.event(
            stamp,
            event::Question {
                tool: self.tool.clone(),
                input: self.input.clone(),
                actions: self.actions.clone(),
                approvers: self.approvers.clone(),
                excludes_asker: self.excludes_asker,
                rule: self.rule.clone(),
                reason: self.reason.clone(),
                trail: trail.iter().map(TrailEntry::without_passage).collect(),
            },
        );
        event.header.id = self.id;
        event.header.via = self.is_in_agent.then(|| "agent".to_owned());
        // Others may read the question. The length stays, for the marks.
        let question = KEY.replace_all(&to_text(self), format!("${{1}}{}", "*".repeat(64))).into_owned();
        let ask = Change::Ask {
            id: self.id,
            expires: self.expires.clone(),
            question,
            is_in_agent: self.is_in_agent,
        };
        [event.into(), ask].into_iter().chain(trail_record(&self.who(), self.id, &trail)).collect()
    }

    /// Waits for the answer. If `otherwise` ends first, what it gives is the answer.
    pub async fn wait(
        &self,
        store: &Store,
        stamp: &Stamp,
        otherwise: impl Future<Output = Answer>,
    ) -> Result<Answer, StoreError> {
        tokio::select! {
            answer = store.questions().answer_to(self.id) => from_text(&answer?),
            answer = otherwise => Ok(self.settle(store, stamp, &answer, None).await?.unwrap_or(answer)),
        }
    }

    /// For a question of another replica. Returns whether this one may now wait for its answer, or use the one that it has.
    pub async fn take_over(
        &self,
        store: &Store,
        stamp: &Stamp,
        retry: event::QuestionRetry,
    ) -> Result<bool, StoreError> {
        let unless = (earliest_usable_expiry(), to_text(&Answer::Cancelled));
        store.questions().take_over(self.id, unless, vec![self.event(stamp, retry).into()]).await
    }

    /// Whether it comes from that very agent or sub-agent.
    pub fn is_of(&self, who: &Who) -> bool {
        (&self.principal, &self.session, &self.sub_agent) == (&who.principal, &who.session, &who.sub_agent)
    }

    /// The first answer wins. Returns that one, if this is not it.
    pub async fn settle(
        &self,
        store: &Store,
        stamp: &Stamp,
        answer: &Answer,
        by: Option<&Answerer>,
    ) -> Result<Option<Answer>, StoreError> {
        let mut event = self.event(stamp, answer.logged(by, self.always.is_some()));
        event.header.via = by.map(|by| by.via.to_owned());
        let mut changes = vec![event.into()];
        // Only the answer says who gave it, so that erasing them finds their address.
        let stamp = &stamp.clone().with_access(None);
        for scope in self.remembers.iter().filter(|_| matches!(answer, Answer::Allow { remember: true, .. }))
        {
            let key = Grant::key(&self.principal, &self.session, scope);
            let key = if self.is_in_agent { Grant::given_in_agent(key) } else { key };
            let event = self.event(stamp, Kind::Grant(scope.clone()));
            let Scope { tool, action, path } = scope.clone();
            let grant = Grant {
                id: event.header.id,
                time: event.header.time.clone(),
                principal: self.principal.clone(),
                session: self.session.clone(),
                tool,
                action,
                path: stamp.masked(path),
            };
            changes.extend([event.into(), Change::Grant(key, grant)]);
        }
        if let (Answer::Allow { always: true, .. }, Some(offer), Some(by)) = (answer, &self.always, by) {
            let session = (!by.is_proven).then_some(&*self.session);
            for exception in offer.exceptions(&self.principal, &by.answered_by, session) {
                let mut event = self.event(stamp, Kind::Exception(exceptions::details(&exception).into()));
                event.header.id = exception.id;
                changes.extend([event.into(), Change::Exception(ExceptionChange::Add(exception.into()))]);
            }
        }
        store
            .questions()
            .settle(self.id, to_text(answer), changes)
            .await?
            .map(|earlier| from_text(&earlier))
            .transpose()
    }

    fn who(&self) -> Who {
        let Self { principal, agent, session, sub_agent, parent, .. } = self;
        Who {
            principal: principal.clone(),
            agent: agent.clone(),
            session: session.clone(),
            sub_agent: sub_agent.clone(),
            parent: parent.clone(),
        }
    }

    fn event(&self, stamp: &Stamp, kind: impl Into<Kind>) -> Event {
        let mut event =
            stamp.in_trace(self.trace.clone()).event(kind).about(&self.who()).in_round(self.reference);
        event.header.question = Some(self.id);
        event
    }
}

impl Answer {
    pub const ALLOW_ONCE: Self = Self::Allow { remember: false, always: false };
    pub const ALLOW_FOR_SESSION: Self = Self::Allow { remember: true, always: false };
    pub const ALLOW_ALWAYS: Self = Self::Allow { remember: false, always: true };

    /// As the log has it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Allow { .. } => "allow",
            Self::Deny { .. } => "deny",
            Self::Halt { .. } => "halt",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
        }
    }

    fn logged(&self, by: Option<&Answerer>, has_offer: bool) -> event::Answer {
        let (remember, reason) = match self {
            Self::Allow { remember, .. } => (Some(*remember), None),
            Self::Deny { reason } | Self::Halt { reason } => (None, reason.clone()),
            Self::TimedOut | Self::Cancelled => (None, None),
        };
        event::Answer {
            answer: self.name(),
            remember,
            always: has_offer && matches!(self, Self::Allow { always: true, .. }),
            reason,
            answered_by: by.map(|by| by.answered_by.clone()),
            slack_user: by.and_then(|by| by.slack_user.clone()),
        }
    }
}

pub async fn waiting(store: &Store) -> Result<Vec<Question>, StoreError> {
    store.questions().open().await?.iter().map(|question| from_text(question)).collect()
}

/// Ends some of the questions that wait for the agent's retry, since their replica has stopped.
pub async fn cancel_unattended(
    store: &Store,
    stamp: &Stamp,
    is_over: impl Fn(&Question) -> bool,
) -> Result<(), StoreError> {
    for question in store.questions().unattended().await? {
        if let Some(question) = Some(from_text(&question)?).filter(&is_over) {
            question.settle(store, stamp, &Answer::Cancelled, None).await?;
        }
    }
    Ok(())
}

/// The answer to another replica's question, if no request has used it.
pub async fn missed_answer(store: &Store, question: Id) -> Result<Option<Answer>, StoreError> {
    store.questions().missed_answer(question).await?.map(|answer| from_text(&answer)).transpose()
}

/// A question that has expired before this time is of no use to any request.
pub fn earliest_usable_expiry() -> String {
    timestamp(SystemTime::now() - GRACE)
}

/// What became of a question, as a sentence. `None` if it waits, or was never asked.
pub async fn ending(log: &dyn Events, id: Id) -> Result<Option<String>, StoreError> {
    Ok(explanation::ending(log, id).await?.map(|ending| ending.text))
}

/// Ends the questions that nobody waits for any more: those of a gateway that has died, and those that are overdue.
pub async fn cancel_orphans(store: &Store, stamp: &Stamp) -> Result<(), StoreError> {
    for question in store.questions().orphans(event::now(), earliest_usable_expiry()).await? {
        let question: Question = from_text(&question)?;
        let ending = if question.time_left().is_zero() { Answer::TimedOut } else { Answer::Cancelled };
        question.settle(store, stamp, &ending, None).await?;
    }
    Ok(())
}

/// What people have allowed for the rest of a session.
pub async fn granted(store: &Store, who: &Who) -> Result<Granted, StoreError> {
    store.decisions().granted(who.principal.clone(), who.session.clone()).await
}

/// What a grant for a destination covers, in words that lead up to its path. `None` for any other grant.
pub fn destination_coverage(grant: &Grant) -> Option<String> {
    let scope = Scope { tool: String::new(), action: grant.action.clone(), path: String::new() };
    Some(match grant.tool.strip_prefix("Destination")? {
        "" => scope.coverage().to_owned(),
        approved => format!("As {}: {}", approved.strip_prefix(", ")?, scope.coverage()),
    })
    .filter(|_| grant.action != "call")
}

/// The changes that take the grants back.
pub fn revocations(stamp: &Stamp, grants: &[Grant], by: &str) -> Vec<Change> {
    let event = |grant: &Grant| {
        let Grant { id, principal, session, tool, action, path, .. } = grant.clone();
        let revocation = event::Revocation { revoked_by: by.to_owned(), grant: id, tool, action, path };
        stamp.event(revocation).of_principal(&principal).in_session(&session)
    };
    grants.iter().flat_map(|grant| [Change::Revoke(grant.id), event(grant).into()]).collect()
}

fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("questions and answers have only text keys")
}

fn from_text<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, StoreError> {
    serde_json::from_str(text).map_err(StoreError::new)
}
