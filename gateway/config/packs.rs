//! The built-in packs that a client adds to its own requests, each as a layer. They can only tighten.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use percent_encoding::percent_decode_str;
use toml::Spanned;

use super::file::Listed;
use super::policies::{self, Policies, PolicyFile};
use super::source::{Invalid, Source};
use super::{Audience, Config};
use crate::policy::path::below;
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::{Policy, Rule};

const NAMED_PACKS: [&str; 4] = ["read-only", "workspace-write", "careful", "baseline"];
const MAX_KEPT: usize = 256;
const MAX_WRITABLE_BYTES: usize = 8000;

/// By a pack's number and the paths that it was read for.
#[derive(Debug, Default)]
pub(super) struct Packs(Mutex<HashMap<(usize, String), Arc<Policy>>>);

impl Config {
    /// `writable` is what a sandbox lets be written, in place of what the pack would: paths that are
    /// percent-encoded and separated by commas, and after `!` the exceptions within them.
    pub fn add_pack(&mut self, name: &str, writable: &str) -> Result<(), Invalid> {
        let name = name.trim().to_lowercase();
        let Some(at) = NAMED_PACKS.iter().position(|own| *own == name.trim_start_matches("builtin:")) else {
            return Err(Invalid(format!("x-toolgate-pack must name one of {}", NAMED_PACKS.join(", "))));
        };
        if writable.len() > MAX_WRITABLE_BYTES {
            return Err(Invalid(format!(
                "x-toolgate-writable is past the limit of {MAX_WRITABLE_BYTES} bytes"
            )));
        }
        let (key, kept) = ((at, writable.to_owned()), || {
            self.scoping.packs.0.lock().unwrap_or_else(PoisonError::into_inner)
        });
        let known = kept().get(&key).cloned();
        let pack = known.map_or_else(|| self.read_pack(NAMED_PACKS[at], writable), Ok)?;
        let mut kept = kept();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, Arc::clone(&pack));
        if !self.policy.0.iter().any(|(_, own)| Arc::ptr_eq(own, &pack)) {
            self.policy.0.push((self.scoping.layers.len() + at, pack));
        }
        Ok(())
    }

    fn read_pack(&self, name: &str, writable: &str) -> Result<Arc<Policy>, Invalid> {
        let listing = Listed::named(&format!("builtin:{name}")).0;
        let source = policies::pack(&Spanned::new(0..0, listing.file.clone()), &Source::new("", ""))?.into();
        let (own_files, data_dir) = (self.scoping.own_files.clone(), self.fixed.data_dir.clone());
        let blank = Policies { own_files, data_dir, ..Policies::default() };
        let sum = blank.sum(&[PolicyFile { source, path: PathBuf::new(), listing, span: 0..0 }])?;
        let unreadable = sum.unreadable.or(Some(self.scoping.layers[0].policy.fallbacks.unreadable));
        let pack = Policies { unreadable, ..sum }.finish(Audience::default(), &BTreeMap::new()).policy;
        match pack.rules.first().filter(|_| !writable.is_empty()) {
            Some(rule) => {
                Ok(Arc::new(Policy::new(fitted(rule, writable)?, pack.fallbacks.clone(), Vec::new())))
            }
            None => Ok(pack),
        }
    }
}

/// The pack's rule for all that is not writable, and again for each exception.
fn fitted(rule: &Rule, writable: &str) -> Result<Vec<Arc<Rule>>, Invalid> {
    let decoded = |item: &str| percent_decode_str(item).decode_utf8_lossy().into_owned();
    let items = || writable.split(',').filter(|item| !item.is_empty());
    let open: Vec<_> =
        items().filter(|item| !item.starts_with('!')).map(decoded).chain(["/dev/shm".to_owned()]).collect();
    let pattern = |path: &str| {
        let spelt = globset::escape(&path.replace('\\', r"\\"));
        let text = format!("Edit(/{}/**)", spelt.trim_end_matches('/'));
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
            id: rule.id.clone(),
            effect: rule.effect,
            reason: if is_whole { rule.reason.clone() } else { Some(guarded) },
            patterns: vec![pattern(&path)?],
            exceptions: open
                .iter()
                .filter(|own| path == "/" || below(own, &path).is_some())
                .map(|own| pattern(own))
                .collect::<Result<_, _>>()?,
            condition: None,
            approvers: Vec::new(),
            observed: false,
            source: rule.source.clone(),
        }))
    };
    closed.map(rule_for).collect()
}
