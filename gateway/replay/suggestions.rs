//! Exceptions for the questions that people have allowed again and again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::recorded::RecordedCall;
use crate::approvals::Owner;
use crate::approvals::exceptions::State;
use crate::audit::{Reader, Record};
use crate::config::{Config, Lifetime, exception_lines, home};
use crate::engine::{Disk, exceptions_needed, narrowest_exceptions};
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::policy::exception::{AskedAction, Terms};
use crate::policy::provenance::{Assessment, Ledger, Provenance};
use crate::store::{Cursor, Lookup, Store, StoreError, StoredException};

const MAX_READ_EVENTS: usize = 50_000;
const MAX_ANSWERS: usize = 1000;
/// A longer call is not made twice.
const MAX_EVENT_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub struct Suggestion {
    #[serde(flatten)]
    pub terms: Terms,
    /// The actions that it is for, in words.
    pub covers: String,
    /// How many questions it would have spared.
    pub allowed: usize,
    pub last_allowed: String,
    /// To be added to a file.
    pub toml: String,
}

/// The latest calls that people have allowed or denied.
pub struct Answers {
    /// Newest first.
    verdicts: Vec<String>,
    stored: Vec<StoredException>,
}

#[derive(Default)]
struct Count {
    allowed: usize,
    last_allowed: String,
    was_denied: bool,
}

impl Answers {
    pub const USUAL_PERIOD: &str = "30d";
    pub const USUAL_TIMES: usize = 3;

    /// With a `principal`, only those to that one's calls.
    pub async fn read(store: &Store, principal: Option<String>, since: &str) -> Result<Self, StoreError> {
        let stored = store.exceptions().all(principal.clone()).await?;
        let mut reader =
            Reader::new(store, Cursor::END, Lookup { session: None, principal, is_notable: true });
        let mut verdicts = Vec::new();
        for _ in 0..MAX_READ_EVENTS {
            let Some((_, line)) = reader.next().await? else { break };
            let record = Record::new(&line);
            if *record.text("time") < *since || verdicts.len() == MAX_ANSWERS {
                break;
            }
            // An exception could not spell a secret, and the log has no copy of a call as a hook has rewritten it.
            let is_plain = line.len() <= MAX_EVENT_BYTES
                && !record.0.get("secrets").or(record.0.get("rewritten_input")).exists();
            if record.is("verdict") && record.text("by") == "person" && is_plain {
                verdicts.push(line);
            }
        }
        Ok(Self { verdicts, stored })
    }

    /// For what was allowed so many `times` and never denied, most often first. It judges each call again.
    pub fn suggestions(&self, config: &Config, times: usize) -> Vec<Suggestion> {
        let holding =
            self.stored.iter().filter(|own| State::of(own, &config.scoping.always_allow) == State::Active);
        let (stored, home) = (holding.map(|own| own.key.as_str()).collect(), home());
        let mut counts = BTreeMap::<_, Count>::new();
        for record in self.verdicts.iter().map(|line| Record::new(line)) {
            for terms in still_needed(config, record, home.as_deref(), &stored) {
                let count = counts.entry(terms).or_default();
                if record.text("effect") == "allow" {
                    count.allowed += 1;
                    count.last_allowed = record.text("time").into_owned().max(count.last_allowed.clone());
                } else {
                    count.was_denied = true;
                }
            }
        }
        let often =
            counts.into_iter().filter(|(_, count)| count.allowed >= times.max(1) && !count.was_denied);
        let suggest = |(terms, Count { allowed, last_allowed, .. }): (Terms, Count)| Suggestion {
            toml: exception_lines(&terms, &format!("allowed {allowed} times")).join("\n"),
            covers: terms.coverage(),
            terms,
            allowed,
            last_allowed,
        };
        let mut all: Vec<_> = often.map(suggest).collect();
        all.sort_by_key(|own| Reverse(own.allowed));
        all
    }
}

/// One for each action. Empty if the call would no longer be asked about, or if its person may not settle that for good.
fn still_needed(
    config: &Config,
    record: Record<'_>,
    home: Option<&str>,
    stored: &HashSet<&str>,
) -> Vec<Terms> {
    let (recorded, ledger) = (RecordedCall::new(record, home), Ledger::default());
    let config = config.for_caller(&recorded.identity);
    let logged: Option<Vec<Assessment>> = serde_json::from_str(record.0.get("assessments").raw()).ok();
    let provenance = Provenance {
        is_outside: record.0.get("outside").is_true(),
        ledger: Some(&ledger),
        earlier: &[],
        logged: logged.as_deref(),
    };
    let verdict =
        recorded.engine(&config, provenance).verdict(recorded.call(), &mut Disk::default(), &Budget::full());
    let project = recorded.place.root.as_deref().unwrap_or_default();
    let owner = Owner { principal: &recorded.identity.principal, project };
    let is_stored =
        |asked: &Option<AskedAction>| asked.as_ref().is_some_and(|own| stored.contains(&*owner.key(own)));
    if verdict.effect != Effect::Ask
        || !verdict.raised.is_left_to_asker()
        || verdict.asked_by_rule.iter().all(is_stored)
    {
        return Vec::new();
    }
    let mut all = narrowest_exceptions(&config, |config| {
        exceptions_needed(&recorded.engine(config, provenance), recorded.call())
    });
    // A file would outlast the team's limit.
    all.retain(|terms| config.scoping.always_allow.lifetime(&terms.rule) == Lifetime::Forever);
    all.into_iter().flat_map(Terms::split).collect()
}
