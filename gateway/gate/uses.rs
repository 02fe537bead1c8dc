//! Noting when a credential was last used, seldom enough that a step costs no more.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::plan::Plan;
use crate::config::Identity;
use crate::event::{Access, now};
use crate::store::{Change, LastUse};

const INTERVAL: Duration = Duration::from_mins(1);
const MAX_REMEMBERED: usize = 8192;
const MAX_VERSION_BYTES: usize = 32;

/// When each was last written, by a hash.
#[derive(Default)]
pub struct RecentUses(Mutex<HashMap<u64, Instant>>);

impl RecentUses {
    /// For a request that is no agent's step.
    pub fn of_caller(&self, identity: &Identity, access: Option<&Access>) -> Option<Change> {
        self.if_due(identity, access?, ("", ""))
    }

    pub(super) fn of_step(&self, plan: &Plan) -> Option<Change> {
        let access = plan.stamp.access.as_ref()?;
        let version = plan.header("user-agent").and_then(version_in).unwrap_or_default();
        self.if_due(&plan.identity, access, (&plan.who.agent, version))
    }

    fn if_due(&self, identity: &Identity, access: &Access, (agent, version): (&str, &str)) -> Option<Change> {
        let Identity { principal, groups } = identity;
        let credential = access.key_or_kind().filter(|_| !identity.is_local())?;
        let mut written = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let hash = written.hasher().hash_one((principal, groups, credential, agent, version));
        if written.get(&hash).is_some_and(|time| time.elapsed() < INTERVAL) {
            return None;
        }
        if written.len() >= MAX_REMEMBERED {
            written.clear();
        }
        written.insert(hash, Instant::now());
        Some(Change::Use(Box::new(LastUse {
            principal: principal.clone(),
            credential: credential.to_owned(),
            agent: agent.to_owned(),
            version: version.to_owned(),
            groups: groups.clone(),
            time: now(),
        })))
    }
}

/// Of the first product in a user agent, as in `claude-cli/2.1.0 (external, cli)`.
fn version_in(user_agent: &str) -> Option<&str> {
    let after_name = user_agent.split_once('/')?.1.trim_start_matches('v');
    let version =
        after_name.split(|own: char| !own.is_ascii_alphanumeric() && !".+-".contains(own)).next()?;
    (version.starts_with(|own: char| own.is_ascii_digit()) && version.len() <= MAX_VERSION_BYTES)
        .then_some(version)
}
