//! All exceptions as people are shown them, and what people do to the stored ones.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::config::{AlwaysAllow, Config, Identity, Lifetime};
use crate::event::{self, Event, Kind, parse_timestamp, timestamp};
use crate::policy::exception::{Exception, Terms};
use crate::store::{Change, ExceptionChange, Store, StoreError, StoredException};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedException {
    pub id: String,
    pub state: State,
    #[serde(flatten)]
    pub terms: Terms,
    /// The actions that it is for, in words.
    pub covers: String,
    pub expires: Option<String>,
    pub last_used: Option<String>,
    /// The file and line of one that is configured. The fields after `reason` are for one that is stored.
    pub source: Option<String>,
    pub reason: Option<String>,
    pub created: Option<String>,
    pub answered_by: Option<String>,
    /// The one in which it holds while it is unconfirmed.
    pub session: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Active,
    Unconfirmed,
    Expired,
    /// `[always_allow]` has come to forbid it.
    Forbidden,
}

/// What a person can do to a stored exception.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    Confirm,
    Remove,
}

impl ListedException {
    fn configured(exception: &Exception) -> Self {
        Self {
            id: exception.id.clone(),
            state: if exception.has_expired() { State::Expired } else { State::Active },
            covers: exception.terms.coverage(),
            terms: exception.terms.clone(),
            expires: exception.expires.map(timestamp),
            last_used: None,
            source: Some(exception.source.clone()),
            reason: exception.reason.clone(),
            created: None,
            answered_by: None,
            session: None,
        }
    }

    fn stored(exception: StoredException, limits: &AlwaysAllow) -> Self {
        let (state, expires) = (State::of(&exception, limits), end_of(&exception, limits).map(timestamp));
        let StoredException { id, time, answered_by, principal, project, rule, scope, session, .. } =
            exception;
        Self {
            id: id.to_string(),
            state,
            terms: Terms { rule, projects: vec![project], principals: vec![principal], ..Terms::default() },
            covers: format!("{} {}", scope.coverage(), scope.subject()),
            expires,
            last_used: None,
            source: None,
            reason: None,
            created: Some(time),
            answered_by: Some(answered_by),
            session,
        }
    }

    /// The principal of one that is stored.
    pub fn owner(&self) -> Option<&String> {
        self.terms.principals.first().filter(|_| self.source.is_none())
    }

    pub async fn in_store(&self, store: &Store) -> Result<Option<StoredException>, StoreError> {
        Ok(store
            .exceptions()
            .all(self.owner().cloned())
            .await?
            .into_iter()
            .find(|own| own.id.as_str() == self.id))
    }

    /// Why it cannot be confirmed or removed here, if it is in a file.
    pub fn why_not_stored(&self) -> Option<String> {
        Some(format!("the exception {} is written at {}; change it there", self.id, self.source.as_ref()?))
    }
}

impl State {
    /// The limits in force count, so a team's new limit reaches what is stored already.
    pub fn of(exception: &StoredException, limits: &AlwaysAllow) -> Self {
        if limits.lifetime(&exception.rule) == Lifetime::Never {
            Self::Forbidden
        } else if end_of(exception, limits).is_some_and(|end| end <= SystemTime::now()) {
            Self::Expired
        } else if exception.session.is_some() {
            Self::Unconfirmed
        } else {
            Self::Active
        }
    }

    pub fn holds(self) -> bool {
        matches!(self, Self::Active | Self::Unconfirmed)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Edit {
    /// `event` makes the event for something that the person does.
    pub fn changes(self, exception: &StoredException, event: impl FnOnce(Kind) -> Event) -> Vec<Change> {
        let (change, kind) = match self {
            Self::Confirm => {
                let details = event::ExceptionDetails { confirmed: true, ..details(exception) };
                (ExceptionChange::Confirm(exception.id), Kind::ExceptionConfirmation(details.into()))
            }
            Self::Remove => {
                (ExceptionChange::Remove(exception.id), Kind::ExceptionRemoval(details(exception).into()))
            }
        };
        vec![Change::Exception(change), event(kind).of_principal(&exception.principal).into()]
    }
}

/// Those in files, and then the stored ones. With `only_for`, those that are for that person.
pub async fn list(
    store: Option<&Store>,
    config: Option<&Config>,
    only_for: Option<&Identity>,
) -> Result<Vec<ListedException>, StoreError> {
    let no_limits = AlwaysAllow::default();
    let limits = config.map_or(&no_limits, |config| &config.scoping.always_allow);
    let (stored, last_uses) = match store {
        Some(store) => (
            store.exceptions().all(only_for.map(|own| own.principal.clone())).await?,
            store.exceptions().last_uses().await?,
        ),
        None => Default::default(),
    };
    let configured = config
        .iter()
        .flat_map(|config| &config.scoping.exceptions)
        .filter(|own| only_for.is_none_or(|caller| own.terms.is_for(&caller.principal, &caller.groups)))
        .map(|own| ListedException::configured(own));
    let all = configured.chain(stored.into_iter().map(|own| ListedException::stored(own, limits)));
    Ok(all.map(|own| ListedException { last_used: last_uses.get(&own.id).cloned(), ..own }).collect())
}

pub(super) fn details(exception: &StoredException) -> event::ExceptionDetails {
    event::ExceptionDetails {
        exception: exception.id,
        rule: exception.rule.clone(),
        project: exception.project.clone(),
        scope: exception.scope.clone(),
        expires: exception.expires.clone(),
        confirmed: exception.session.is_none(),
    }
}

/// A time that cannot be read has passed.
fn end_of(exception: &StoredException, limits: &AlwaysAllow) -> Option<SystemTime> {
    let read = |time: &String| parse_timestamp(time).unwrap_or(SystemTime::UNIX_EPOCH);
    let limit = match limits.lifetime(&exception.rule) {
        Lifetime::AtMost(time) => Some(read(&exception.time) + time),
        Lifetime::Never | Lifetime::Forever => None,
    };
    exception.expires.iter().map(read).chain(limit).min()
}
