//! Telling the person, in the next reply, which setting would allow what the sandbox has just refused.

use quick_cache::sync::Cache;

use super::outcome::Outcome;
use super::reload_notice::room_for_warning;
use super::rounds::Rounds;
use super::sandbox_refusal::Refusal;
use crate::conversation::notice;

const MAX_REMEMBERED: usize = 1024;
const MAX_IN_ONE_REPLY: usize = 3;
const MAX_SUBJECT_CHARS: usize = 200;

/// Those that a session has been told of, with its principal and its id.
pub(super) struct ToldRefusals(Cache<(String, String, Refusal), ()>);

impl Default for ToldRefusals {
    fn default() -> Self {
        Self(Cache::new(MAX_REMEMBERED))
    }
}

impl ToldRefusals {
    pub fn tell(&self, rounds: &Rounds<'_>, outcomes: &mut [Outcome]) {
        let who = &rounds.plan.who;
        let key = |refusal: &Refusal| (who.principal.clone(), who.session.clone(), refusal.clone());
        let new = rounds.refusals.iter().filter(|own| self.0.get(&key(own)).is_none());
        for refusal in new.take(MAX_IN_ONE_REPLY) {
            let Some(outcome) = room_for_warning(rounds, outcomes) else { return };
            let (what, subject, remedy) = refusal.wording();
            let told = notice::with_quote(&format!("Note: {what} "), subject, MAX_SUBJECT_CHARS);
            outcome.warnings.push(format!("{told}. To allow that, add {remedy} under [sandbox] in toolgate.toml, and start the run again."));
            self.0.insert(key(refusal), ());
        }
    }
}
