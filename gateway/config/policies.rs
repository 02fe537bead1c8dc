//! Adding packs and files up to one policy, and what there is to say of how they are written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::file::Listing;
use super::source::{Invalid, Source, suggest_or_list};
use super::{Audience, Layer, agent_file, policy_file};
use crate::hooks::{Dialect, Hooks};
use crate::policy::path::{below, normalise};
use crate::policy::pattern::{Pattern, Warning};
use crate::policy::secrets::{Secrets, Shape};
use crate::policy::{Effect, Fallbacks, Policy, Rule};
use crate::sandbox::OwnFiles;

pub const BASELINE: &str = "builtin:baseline";
pub(super) const SECRETS: &str = "builtin:secrets";
const SECRETS_TEXT: &str = include_str!("../../policies/secrets.toml");
const PACKS: [(&str, &str); 5] = [
    (BASELINE, include_str!("../../policies/baseline.toml")),
    ("builtin:read-only", include_str!("../../policies/read-only.toml")),
    ("builtin:workspace-write", include_str!("../../policies/workspace-write.toml")),
    ("builtin:careful", include_str!("../../policies/careful.toml")),
    (SECRETS, SECRETS_TEXT),
];
const MAX_WARNINGS: usize = 20;
/// Stands for the project of a hook that runs in whichever the agent has.
pub(super) const ANY_PROJECT: &str = "/any/project";

/// The log is masked with these, whether or not their pack is listed.
pub(super) static USUAL_SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
    let (mut pack, source) = (Policies::default(), Source::new(SECRETS, SECRETS_TEXT).into());
    let added = policy_file::add(&mut pack, &source, Path::new(""), &Listing::default());
    added.and_then(|()| pack.take_secrets()).expect("the built-in pack is valid")
});

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Override {
    Off,
    Observe,
    Allow,
    Ask,
    Deny,
    Halt,
}

/// The sum of the files so far.
#[derive(Default)]
pub(super) struct Policies {
    pub default: Option<Effect>,
    pub unreadable: Option<Effect>,
    pub refused_provider_tools: Vec<String>,
    pub rules: Vec<(Rule, Writing)>,
    pub hooks: Hooks,
    pub loop_exemptions: Vec<Pattern>,
    pub secret_shapes: Vec<Shape>,
    pub secret_exceptions: Vec<regex::Regex>,
    pub strict_hooks: bool,
    pub data_dir: PathBuf,
    /// The files that `$TOOLGATE_FILES` stands for.
    pub own_files: Vec<PathBuf>,
    /// The files that hold keys.
    pub key_files: Vec<PathBuf>,
    pub layer: usize,
    pub remarks: Vec<Remark>,
}

/// How a rule stands in its file.
#[derive(Debug)]
pub struct Writing {
    pub(super) source: Arc<Source>,
    /// Of its patterns.
    pub(super) spans: Vec<Range<usize>>,
    pub examples: Vec<Example>,
}

#[derive(Debug)]
pub struct Example {
    pub call: Value,
    pub must_match: bool,
    pub(super) span: Range<usize>,
}

/// What is known of a policy's files beyond its rules.
#[derive(Debug)]
pub struct Writings {
    /// In the order of the rules.
    pub of_rules: Vec<Writing>,
    remarks: Vec<Remark>,
}

#[derive(Clone, Debug)]
pub(super) struct Remark {
    source: Arc<Source>,
    span: Range<usize>,
    message: String,
    remedy: String,
}

/// Whether an entry of `policies` names a pack, and no file.
pub fn is_pack(name: &str) -> bool {
    name.trim().to_lowercase().starts_with("builtin:")
}

/// A pack or a file that the configuration lists.
pub(super) struct PolicyFile {
    pub source: Arc<Source>,
    /// Empty for a pack.
    pub path: PathBuf,
    pub listing: Listing,
    /// Of its entry in the configuration.
    pub span: Range<usize>,
}

/// `listing` is the configuration that names the pack.
pub(super) fn pack(name: &Spanned<String>, listing: &Source) -> Result<Source, Invalid> {
    let Some((pack, text)) = PACKS.iter().find(|(pack, _)| pack.eq_ignore_ascii_case(name.get_ref().trim()))
    else {
        let bare = |pack: &'static str| pack.trim_start_matches("builtin:");
        let remedy = suggest_or_list(
            name.get_ref().split_once(':').unwrap_or_default().1,
            &PACKS.map(|(pack, _)| bare(pack)),
        );
        return Err(listing.error_with(name.span(), &format!("there is no pack `{name}`"), &remedy));
    };
    Ok(Source::new(pack, text))
}

impl Policies {
    /// With these settings, and no file yet.
    pub fn blank(&self) -> Self {
        let Self { own_files, key_files, data_dir, strict_hooks, layer, .. } = self;
        Self {
            own_files: own_files.clone(),
            key_files: key_files.clone(),
            data_dir: data_dir.clone(),
            strict_hooks: *strict_hooks,
            layer: *layer,
            ..Self::default()
        }
    }

    pub fn sum<'f>(&self, files: impl IntoIterator<Item = &'f PolicyFile>) -> Result<Self, Invalid> {
        let mut sum = self.blank();
        for PolicyFile { source, path, listing, .. } in files {
            match listing.dialect.unwrap_or_else(|| agent_file::dialect_of(path)) {
                Dialect::Toolgate => policy_file::add(&mut sum, source, path, listing)?,
                dialect => agent_file::add(&mut sum, source, path, listing, dialect)?,
            }
        }
        for hook in sum.hooks.0.iter_mut().filter_map(Arc::get_mut) {
            hook.layer = self.layer;
            if let Some(confinement) = &mut hook.confinement {
                confinement.own = OwnFiles {
                    data_dir: self.data_dir.clone(),
                    guarded: self.own_files.clone(),
                    hidden: self.key_files.clone(),
                };
            }
        }
        Ok(sum)
    }

    /// Counts the scripts of the files' hooks among the files that rules can name.
    pub fn add_scripts_of(&mut self, files: &[PolicyFile]) -> Result<(), Invalid> {
        let may_have_hooks =
            |file: &&PolicyFile| !is_pack(&file.listing.file) && file.source.text.contains("hooks");
        for hook in self.sum(files.iter().filter(may_have_hooks))?.hooks.0 {
            let folders = [&*hook.home.folder]
                .into_iter()
                .chain(hook.home.follows_agent.then_some(Path::new(ANY_PROJECT)));
            self.own_files.extend(folders.flat_map(|folder| hook.scripts(folder)).map(PathBuf::from));
        }
        self.own_files.sort();
        self.own_files.dedup();
        Ok(())
    }

    /// One pattern for each path that a variable in it stands for.
    pub fn fill_in(&self, pattern: &str) -> Vec<String> {
        let variables =
            [("$TOOLGATE_FILES", &*self.own_files), ("$TOOLGATE_DATA", std::slice::from_ref(&self.data_dir))];
        let Some((name, paths)) = variables.into_iter().find(|(name, _)| pattern.contains(name)) else {
            return vec![pattern.to_owned()];
        };
        let spelt = |path: &PathBuf| {
            let path = globset::escape(&normalise(&path.to_string_lossy()).replace('\\', r"\\"));
            format!("/{}", below(&path, ANY_PROJECT).unwrap_or(&path))
        };
        paths.iter().map(|path| pattern.replace(name, &spelt(path))).collect()
    }

    pub fn take_secrets(&mut self) -> Result<Secrets, Invalid> {
        Secrets::new(std::mem::take(&mut self.secret_shapes), std::mem::take(&mut self.secret_exceptions))
            .map_err(|error| {
                Invalid(format!("the expressions for secrets are too many or too large: {error}"))
            })
    }

    pub fn warn(&mut self, source: &Arc<Source>, span: Range<usize>, message: &str, remedy: &str) {
        self.remarks.push(Remark {
            source: Arc::clone(source),
            span,
            message: message.to_owned(),
            remedy: remedy.to_owned(),
        });
    }

    pub fn finish(mut self, audience: Audience, overrides: &BTreeMap<Spanned<String>, Override>) -> Layer {
        self.rules.retain_mut(|(rule, _)| {
            match overrides.get(rule.id.as_str()) {
                None => {}
                Some(Override::Off) => return false,
                Some(Override::Observe) => rule.observed = true,
                Some(Override::Allow) => rule.effect = Effect::Allow,
                Some(Override::Ask) => rule.effect = Effect::Ask,
                Some(Override::Deny) => rule.effect = Effect::Deny,
                Some(Override::Halt) => rule.effect = Effect::Halt,
            }
            true
        });
        let (rules, of_rules) =
            self.rules.into_iter().map(|(rule, writing)| (Arc::new(rule), writing)).unzip();
        let fallbacks = Fallbacks {
            default: self.default.unwrap_or(Effect::Allow),
            unreadable: self.unreadable.unwrap_or(Effect::Deny),
        };
        Layer {
            audience,
            policy: Policy::new(rules, fallbacks, self.refused_provider_tools).into(),
            hooks: self.hooks,
            writings: Writings { of_rules, remarks: self.remarks },
        }
    }
}

impl Writing {
    /// A message that points at one of the rule's examples.
    pub fn complain(&self, example: &Example, message: &str, label: &str) -> Invalid {
        self.source.error_with(example.span.clone(), message, label)
    }
}

impl Writings {
    /// Ready to print. To look for shadows is to judge a call for every pattern.
    pub fn warnings(&self, policy: &Policy, with_shadows: bool) -> Vec<String> {
        let mut remarks = self.remarks.clone();
        for (rule, Writing { source, spans, .. }) in
            policy.rules.iter().zip(&self.of_rules).filter(|(rule, _)| !is_pack(&rule.source))
        {
            for (pattern, span) in rule.patterns.iter().zip(spans) {
                let shadow = || {
                    let other = with_shadows.then(|| policy.shadow_of(rule, pattern)).flatten()?;
                    let message = format!(
                        "the pattern never decides, since the rule {} says {} to all that it matches",
                        other.id, other.effect
                    );
                    Some(Warning {
                        message,
                        remedy: format!(
                            "the strictest rule wins; give the one at {} an `except`",
                            other.source
                        ),
                    })
                };
                let remark = |Warning { message, remedy }| Remark {
                    source: Arc::clone(source),
                    span: span.clone(),
                    message,
                    remedy,
                };
                remarks.extend(pattern.lint(rule.effect).or_else(shadow).map(remark));
            }
        }
        // What a file's reader has left out is always named.
        let limit = self.remarks.len() + MAX_WARNINGS;
        let more = remarks
            .len()
            .checked_sub(limit)
            .filter(|count| *count > 0)
            .map(|count| format!("warning: and {count} more"));
        let shown = remarks.into_iter().take(limit);
        shown
            .map(|Remark { source, span, message, remedy }| source.warning(span, &message, &remedy))
            .chain(more)
            .collect()
    }
}
