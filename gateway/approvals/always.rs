//! What "Always allow" would store for a question.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config::{AlwaysAllow, Lifetime};
use crate::event::{Id, Stamp, now, shortened, timestamp};
use crate::policy::action::Scope;
use crate::policy::exception::{AskedAction, DEFAULT_RULE};
use crate::policy::hashing::PartHasher;
use crate::store::StoredException;

/// A person has to be able to read it all before saying yes.
const MAX_OFFERED: usize = 8;
const MAX_SHOWN_PATH_CHARS: usize = 1000;

/// The exceptions that "Always allow" would store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlwaysOffer {
    covers: String,
    project: String,
    exceptions: Vec<Offered>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Offered {
    key: String,
    rule: String,
    /// With its secrets masked.
    #[serde(flatten)]
    scope: Scope,
    lasts_seconds: Option<u64>,
}

/// Whose exceptions they are, and where they hold.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub principal: &'a str,
    pub project: &'a str,
}

impl Owner<'_> {
    pub fn key(self, AskedAction { rule, scope }: &AskedAction) -> String {
        let parts = [self.principal, self.project, rule, &scope.tool, &scope.action, &scope.path];
        hex::encode(parts.into_iter().fold(PartHasher::default(), PartHasher::with).finish())
    }
}

impl AlwaysOffer {
    /// The error says why there is none.
    pub fn new(
        owner: Owner<'_>,
        asked: &BTreeSet<&AskedAction>,
        limits: &AlwaysAllow,
        stamp: &Stamp,
    ) -> Result<Self, String> {
        if asked.len() > MAX_OFFERED {
            return Err(format!("it would take more than {MAX_OFFERED} exceptions"));
        }
        let offer = |asked: &&AskedAction| {
            let lasts_seconds = match limits.lifetime(&asked.rule) {
                Lifetime::Never => {
                    return Err(format!("[always_allow] forbids it for {}", rule_name(&asked.rule)));
                }
                Lifetime::AtMost(time) => Some(time.as_secs().max(1)),
                Lifetime::Forever => None,
            };
            let path = stamp.masked(&asked.scope.path);
            let scope = Scope { path: shortened(&path, MAX_SHOWN_PATH_CHARS), ..asked.scope.clone() };
            Ok(Offered { key: owner.key(asked), rule: asked.rule.clone(), scope, lasts_seconds })
        };
        let exceptions: Vec<_> = asked.iter().map(offer).collect::<Result<_, _>>()?;
        let each: Vec<_> = exceptions.iter().map(Offered::clause).collect();
        let Owner { principal, project } = owner;
        let covers = format!("For {principal} in the project {project}, {}.", each.join("; "));
        Ok(Self { covers, project: project.to_owned(), exceptions })
    }

    /// What it will cover. That quotes the call, with its secrets masked, so whoever shows it has to escape it.
    pub fn sentence(&self) -> &str {
        &self.covers
    }

    /// The same for the person whose call it is.
    pub(super) fn own_sentence(&self) -> String {
        format!(
            "In {}, {}.",
            self.project,
            self.exceptions.iter().map(Offered::clause).collect::<Vec<_>>().join("; ")
        )
    }

    /// With a `session`, they hold in that alone until they are confirmed.
    pub(super) fn exceptions(
        &self,
        principal: &str,
        answered_by: &str,
        session: Option<&str>,
    ) -> impl Iterator<Item = StoredException> {
        self.exceptions.iter().map(move |offered| StoredException {
            key: offered.key.clone(),
            session: session.map(str::to_owned),
            id: Id::random(),
            time: now(),
            expires: offered
                .lasts_seconds
                .map(|time| timestamp(SystemTime::now() + Duration::from_secs(time))),
            answered_by: answered_by.to_owned(),
            principal: principal.to_owned(),
            project: self.project.clone(),
            rule: offered.rule.clone(),
            scope: offered.scope.clone(),
        })
    }
}

impl Offered {
    fn clause(&self) -> String {
        let coverage = self.scope.coverage().to_lowercase();
        let lasts =
            self.lasts_seconds.map(|seconds| format!(" for {}", in_words(seconds))).unwrap_or_default();
        format!("{} stops asking{lasts} about {coverage} {}", rule_name(&self.rule), self.scope.subject())
    }
}

fn rule_name(rule: &str) -> String {
    if rule == DEFAULT_RULE { "the policy's default".to_owned() } else { format!("the rule {rule}") }
}

/// In the largest unit that says it exactly.
fn in_words(seconds: u64) -> String {
    let units = [("day", 86_400), ("hour", 3600), ("minute", 60)];
    let (unit, size) =
        units.into_iter().find(|(_, size)| seconds.is_multiple_of(*size)).unwrap_or(("second", 1));
    format!("{} {unit}{}", seconds / size, if seconds == size { "" } else { "s" })
}
