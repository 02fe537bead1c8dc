//! Listing, disabling and erasing people, for the API and for the commands on a gateway's own machine.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::approvals::{Answer, Question};
use crate::config::{BadName, Identity, LOCAL_PRINCIPAL};
use crate::event::{Event, Kind, Stamp};
use crate::store::{LastUse, Store, StoreError};
use crate::templates::template;

#[derive(Serialize, Deserialize, clap::Args)]
pub struct Person {
    /// The principal, exactly as its keys or tokens have it
    pub name: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Principal {
    pub principal: String,
    pub disabled: bool,
    pub last_used: Option<String>,
    /// Those of their keys, and of the credential that they have used last.
    pub groups: BTreeSet<String>,
    /// The one that was used last comes first.
    pub agents: Vec<UsedAgent>,
    /// How many of their keys hold.
    pub keys: usize,
}

#[derive(Serialize, Deserialize)]
pub struct UsedAgent {
    pub agent: String,
    pub version: Option<String>,
    pub last_used: String,
}

#[derive(Serialize, Deserialize)]
pub struct Switched {
    /// False if the name was in that state already.
    pub changed: bool,
    /// False if nobody has used it, as with a name that is mistyped.
    pub known: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Erased {
    pub events: u64,
    /// The events of others that have lost the name.
    pub redacted: u64,
    /// The events of others whose own content has the name, and keeps it.
    pub mentions: u64,
    /// The lines that were not intact before.
    pub damaged: u64,
    pub disabled: bool,
    /// As in [`Switched`].
    pub known: bool,
    /// Why the database's files may still have what was removed.
    pub free_space_error: Option<String>,
    pub in_postgres: bool,
}

/// A store, and who acts on it.
pub struct Principals<'a> {
    pub store: &'a Store,
    /// For what follows from an act, such as the end of a question.
    pub stamp: &'a Stamp,
    /// Makes the event of an act.
    pub new_event: &'a (dyn Fn(Kind) -> Event + Sync),
}

impl Person {
    pub fn checked(&self) -> Result<String, BadName> {
        Identity::new(&self.name, [""; 0]).map(|identity| identity.principal)
    }

    /// All of a store that has been used without `[auth]` is `local`'s, so that name can be erased too.
    pub fn erasable(&self) -> Result<String, BadName> {
        if self.name.trim() == LOCAL_PRINCIPAL { Ok(LOCAL_PRINCIPAL.to_owned()) } else { self.checked() }
    }
}

impl Principal {
    /// By name.
    pub async fn list(store: &Store) -> Result<Vec<Self>, StoreError> {
        let mut all = BTreeMap::<String, Self>::new();
        for name in store.people().disabled().await? {
            all.entry(name).or_default();
        }
        for used in store.people().uses().await? {
            all.entry(used.principal.clone()).or_default().add_use(used);
        }
        for key in store.credentials().keys().await? {
            let (holds, own) = (!key.has_expired(), all.entry(key.principal).or_default());
            own.keys += usize::from(holds);
            own.groups.extend(key.groups.into_iter().filter(|_| holds));
        }
        let names = store.people().read_names().await?;
        let named = |(principal, own): (String, Self)| Self {
            disabled: names.state_of(&principal).is_refused(),
            principal,
            ..own
        };
        Ok(all.into_iter().map(named).collect())
    }

    /// They come oldest first.
    fn add_use(&mut self, LastUse { credential, agent, version, groups, time, .. }: LastUse) {
        self.last_used = Some(time.clone());
        // A session tells only the agent and the time.
        let is_of_session = credential.is_empty();
        if !is_of_session {
            self.groups = groups.into_iter().collect();
        }
        if agent.is_empty() {
            return;
        }
        let version = Some(version).filter(|version| !version.is_empty());
        let is_same = |own: &UsedAgent| own.agent == agent && (is_of_session || own.version == version);
        let earlier = self.agents.iter().position(is_same).map(|at| self.agents.remove(at));
        let version = earlier.map_or(version, |earlier| earlier.version);
        self.agents.retain(|own| own.agent != agent || own.version.is_some());
        self.agents.insert(0, UsedAgent { agent, version, last_used: time });
    }
}

impl Principals<'_> {
    /// Once it returns, that holds on every replica.
    pub async fn set_disabled(&self, name: &str, disables: bool) -> Result<Switched, StoreError> {
        let (people, kind) = (self.store.people(), if disables { Kind::Disable } else { Kind::Enable });
        let known = self.is_known(name).await?;
        let changed = people.set_disabled(name, disables, (self.new_event)(kind)).await?;
        if disables {
            self.end_questions(name).await?;
        }
        Ok(Switched { changed, known })
    }

    /// If it is cut short, the name stays refused, and running it again completes it.
    pub async fn erase(&self, name: &str) -> Result<Erased, StoreError> {
        let (data, known) = (self.store.personal_data(name), self.is_known(name).await?);
        data.close_name().await?;
        self.end_questions(name).await?;
        let log = self.store.erasure().erase_events(name, (self.new_event)(Kind::Erasure)).await?;
        data.remove().await?;
        let disabled = data.finish().await?;
        let free_space_error = data.clear_free_space().await.err().map(|error| format!("{error:#}"));
        if !disabled {
            self.store.people().wait_for_gateways().await?;
        }
        Ok(Erased {
            events: log.erased,
            redacted: log.redacted,
            mentions: log.mentions,
            damaged: log.damaged,
            disabled,
            known: known || log.redacted > 0,
            free_space_error,
            in_postgres: self.store.is_shared(),
        })
    }

    async fn is_known(&self, name: &str) -> Result<bool, StoreError> {
        let people = self.store.people();
        Ok(people.has_data(name).await? || people.read_names().await?.last_erasure_of(name).is_some())
    }

    /// An open request ends its own, but no request waits for one in an agent's screen.
    async fn end_questions(&self, name: &str) -> Result<(), StoreError> {
        let halt = Answer::Halt { reason: Some(template!("disabled")) };
        for question in self.store.people().open_questions(name).await? {
            let question: Question = serde_json::from_str(&question).map_err(StoreError::new)?;
            question.settle(self.store, self.stamp, &halt, None).await?;
        }
        Ok(())
    }
}
