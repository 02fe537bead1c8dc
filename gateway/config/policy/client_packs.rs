//! The built-in packs that a client adds to its own requests, each as a layer. They can only tighten.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use quick_cache::sync::Cache;

use super::layers::{Layer, Overrides};
use super::{files, packs};
use crate::config::declarations::ReadOptions;
use crate::config::identity::Audience;
use crate::config::source::Invalid;
use crate::policy::path::below;
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::{Effect, Policy, Rule};
use crate::sandbox::OwnFiles;

const NAMES: [&str; 5] = ["read-only", "workspace-write", "careful", "baseline", "lockdown"];
const HOW_TO_ALLOW: &str = "To allow it, the user can add its folder to `writable` under [sandbox]";
const MAX_CACHED: usize = 256;
const MAX_WRITABLE_BYTES: usize = 8000;

#[derive(Debug)]
pub struct ClientPacks {
    /// By a pack's number and the paths that it was read for.
    cache: Cache<(usize, String), Arc<Policy>>,
    /// For a pack that does not set it.
    unreadable: Effect,
}

impl ClientPacks {
    pub fn new(unreadable: Effect) -> Self {
        Self { cache: Cache::new(MAX_CACHED), unreadable }
    }

    /// The pack, and its number among these. `own` is called only if the pack has to be read.
    pub fn get(
        &self,
        name: &str,
        writable: &str,
        own: impl FnOnce() -> OwnFiles,
    ) -> Result<(usize, Arc<Policy>), Invalid> {
        let name = name.trim().to_lowercase();
        let Some(number) = NAMES.iter().position(|own| *own == name.trim_start_matches("builtin:")) else {
            return Err(Invalid(format!("x-toolgate-pack must name one of {}", NAMES.join(", "))));
        };
        if writable.len() > MAX_WRITABLE_BYTES {
            return Err(Invalid(format!(
                "x-toolgate-writable is past the limit of {MAX_WRITABLE_BYTES} bytes"
            )));
        }
        let read = || self.read(NAMES[number], writable, own());
        Ok((number, self.cache.get_or_insert_with(&(number, writable.to_owned()), read)?))
    }

    fn read(&self, name: &str, writable: &str, own: OwnFiles) -> Result<Arc<Policy>, Invalid> {
        let file = packs::named(&format!("builtin:{name}"))?;
        let mut declared = files::read([&file], &ReadOptions { own, ..ReadOptions::default() })?;
        declared.unreadable.get_or_insert(self.unreadable);
        let pack = Layer::new(0, Audience::default(), declared, &Overrides::new()).policy;
        match pack.rules.first().filter(|_| !writable.is_empty()) {
            Some(rule) => {
                Ok(Arc::new(Policy::new(sandbox_rules(rule, writable)?, pack.fallbacks.clone(), Vec::new())))
            }
            None => Ok(pack),
        }
    }
}

/// The pack's rule for all that is not writable, and again for each exception.
fn sandbox_rules(rule: &Rule, writable: &str) -> Result<Vec<Arc<Rule>>, Invalid> {
    let decoded = |item: &str| percent_decode_str(item).decode_utf8_lossy().into_owned();
    let items = || writable.split(',').filter(|item| !item.is_empty());
    let open: Vec<_> =
        items().filter(|item| !item.starts_with('!')).map(decoded).chain(["/dev/shm".to_owned()]).collect();
    let pattern = |path: &str| {
        let glob = globset::escape(&path.replace('\\', r"\\"));
        let text = format!("Edit(/{}/**)", glob.trim_end_matches('/'));
        Pattern::parse(&text, &Anchor::Project)
            .map_err(|error| Invalid(format!("x-toolgate-writable has a bad path: {error}")))
    };
    let closed =
        ["/".to_owned()].into_iter().chain(items().filter_map(|item| item.strip_prefix('!')).map(decoded));
    let rule_for = |path: String| {
        let is_whole =
            path == "/" || open.iter().any(|own| below(own, &path).is_some()) || rule.exceptions.is_empty();
        let guarded =
            "the sandbox keeps this read-only; show the change, and let the user make it".to_owned();
        Ok(Arc::new(Rule {
            reason: match &rule.reason {
                Some(reason) if path == "/" => Some(format!("{reason}. {HOW_TO_ALLOW}")),
                reason if is_whole => reason.clone(),
                _ => Some(guarded),
            },
            exceptions: open
                .iter()
                .filter(|own| path == "/" || below(own, &path).is_some())
                .map(|own| pattern(own))
                .collect::<Result<_, _>>()?,
            ..Rule::plain(rule.id.clone(), rule.effect, vec![pattern(&path)?], rule.source.clone())
        }))
    };
    closed.map(rule_for).collect()
}
