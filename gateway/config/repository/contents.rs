//! Parsing a repository's policy within limits, since it is compiled before anybody has looked at it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;

use super::file::{FileOrigin, RepositoryFile, Root};
use super::wording;
use crate::config::declarations::{FileWarning, ListedFile, ReadOptions, RuleSource};
use crate::config::policy::{Scoping, is_built_in_id, toml_exception, toml_file, toml_hook};
use crate::config::schema::Listing;
use crate::config::schema::exception::ExceptionEntry;
use crate::config::schema::policy_file::{HookEntry, PolicyFile, RuleEntry};
use crate::config::source::{Invalid, Source};
use crate::hooks::Hook;
use crate::policy::condition::Condition;
use crate::policy::exception::{DEFAULT_RULE, Exception, Terms};
use crate::policy::pattern::Anchor;
use crate::policy::{Effect, Rule};

pub(super) const BROKEN_RULE: &str = "broken-repository-policy";
pub(super) const SCRIPTS_RULE: &str = "change-the-repository-hooks";
const MAX_PATTERNS: usize = 1000;
const MAX_PATTERN_BYTES: usize = 400;
/// Each of these in a path is compiled to a regular expression.
const MAX_GLOB_MARKS: usize = 100;
const MAX_CONDITION_BYTES: usize = 1 << 10;
const MAX_BYTES_OF_CONDITIONS: usize = 8 << 10;
const MAX_HOOKS: usize = 50;
/// The other keys say what holds beyond one repository, or loosen in ways that are hard to review.
const KEYS: [&str; 5] = ["default", "unreadable", "rules", "hooks", "exceptions"];
/// Before an id that another rule has.
const OWN_PREFIX: &str = "repository:";

pub(super) struct Contents {
    pub source: Arc<Source>,
    /// As it is written, for showing and sending.
    pub table: toml::Table,
    pub default: Option<Effect>,
    pub unreadable: Option<Effect>,
    pub rules: Vec<(Rule, RuleSource)>,
    pub exceptions: Vec<Exception>,
    /// Reading one takes variables from the environment, so that waits for trust.
    pub hooks: Vec<Spanned<HookEntry>>,
    pub warnings: Vec<FileWarning>,
}

impl Contents {
    pub fn parse(file: &RepositoryFile, scoping: &Scoping) -> Result<Self, Invalid> {
        let path = file.path();
        let text = file.text.as_ref().map_err(|cause| Invalid(format!("cannot read {path}: {cause}")))?;
        let source = Arc::new(Source::new(&path, text));
        let written: PolicyFile = source.parse()?;
        check_limits(&written, &source)?;
        let mut contents = Self {
            table: source.parse()?,
            default: written.default.map(Effect::from),
            unreadable: written.unreadable,
            rules: Vec::new(),
            exceptions: Vec::new(),
            hooks: written.hooks,
            warnings: Vec::new(),
            source,
        };
        contents.warn_of_other_keys()?;
        for entry in written.rules {
            let rule = contents.rule(entry, file, scoping)?;
            contents.rules.push(rule);
        }
        for entry in &written.exceptions {
            let exception = contents.exception(entry, file, scoping)?;
            contents.exceptions.push(exception);
        }
        Ok(contents)
    }

    pub fn read_hooks(&mut self) -> Result<Vec<Hook>, Invalid> {
        let listed = ListedFile {
            source: Arc::clone(&self.source),
            parts: Vec::new(),
            is_deferred: false,
            path: PathBuf::from(self.source.name()),
            listing: Listing::default(),
            span: 0..0,
        };
        self.hooks.drain(..).map(|entry| toml_hook::read(entry, &listed)).collect()
    }

    pub fn loosens(&self) -> bool {
        ["hooks", "exceptions"].iter().any(|key| self.entries(key).next().is_some())
            || self.written_rules().any(|(_, effect)| effect == Effect::Allow)
    }

    /// The tables of a list such as `[[hooks]]`.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = &toml::Table> {
        self.table
            .get(key)
            .and_then(toml::Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(toml::Value::as_table)
    }

    /// As they are written, each with its effect.
    pub fn written_rules(&self) -> impl Iterator<Item = (&toml::Table, Effect)> {
        self.entries("rules").zip(self.rules.iter().map(|(rule, _)| rule.effect))
    }

    fn rule(
        &mut self,
        mut entry: RuleEntry,
        file: &RepositoryFile,
        scoping: &Scoping,
    ) -> Result<(Rule, RuleSource), Invalid> {
        let place = entry.effect.span();
        // Either would let a yes count for more than the other layers say.
        let names_approvers = !std::mem::take(&mut entry.approvers).is_empty();
        // No stranger's file may send a person's calls to others.
        let excludes_asker = entry.self_approval.take() == Some(false);
        if excludes_asker {
            self.warn(place.clone(), "a repository cannot set `self_approval`, so the rule holds without it");
        }
        if entry.remember.take().is_some() || names_approvers {
            self.warn(
                place,
                "a repository cannot set `approvers` or `remember`, so the rule holds without them",
            );
        }
        let when = entry.when.clone();
        let (mut rule, writing) = toml_file::rule(entry, &self.source, &ReadOptions::default(), true)?;
        rule.condition =
            when.map(|when| toml_file::condition(&when, &self.source, Condition::untrusted)).transpose()?;
        rule.needs_outside_answer |= names_approvers || excludes_asker;
        rule.id = own_id(&rule.id, scoping);
        let start = file.root.start.clone();
        let anchor = if rule.effect == Effect::Allow {
            (rule.reason, rule.repository) = (None, Some(file.root.folder.clone()));
            Anchor::Fixed(start)
        } else {
            rule.reason = Some(wording::reason(rule.reason.as_deref()));
            Anchor::Folder(start)
        };
        rule.patterns.iter_mut().chain(&mut rule.exceptions).for_each(|pattern| pattern.start_at(&anchor));
        if file.origin == FileOrigin::Sent {
            rule.source = format!("{}, as the client sent it", wording::id(&file.path()));
        }
        Ok((rule, writing))
    }

    fn exception(
        &mut self,
        entry: &ExceptionEntry,
        file: &RepositoryFile,
        scoping: &Scoping,
    ) -> Result<Exception, Invalid> {
        let Root { folder, start, .. } = &file.root;
        let mut exception =
            toml_exception::read(entry, &self.source, Path::new(folder), &mut self.warnings)?.exception;
        exception.patterns.iter_mut().for_each(|pattern| pattern.start_at(&Anchor::Fixed(start.clone())));
        // Not everybody who clones the repository has the same rules, so this is no error.
        let rules = scoping.layers[0]
            .policy
            .rules
            .iter()
            .map(|rule| &**rule)
            .chain(self.rules.iter().map(|(rule, _)| rule));
        let id = &exception.terms.rule;
        let is_liftable =
            |rule: &Rule| rule.id == *id && rule.effect == Effect::Ask && rule.is_left_to_asker();
        if id != DEFAULT_RULE && !{ rules }.any(is_liftable) {
            self.warn(
                entry.rule.span(),
                "a repository lifts only a plain ask, and none has this id, so the exception has no effect",
            );
        }
        // The log tells one repository's from another's by the id.
        let id = Terms {
            projects: [&exception.terms.projects[..], std::slice::from_ref(folder)].concat(),
            ..exception.terms.clone()
        }
        .id();
        Ok(Exception {
            id,
            repository: Some(folder.clone()),
            reason: exception.reason.as_deref().map(|reason| wording::reason(Some(reason))),
            ..exception
        })
    }

    fn warn_of_other_keys(&mut self) -> Result<(), Invalid> {
        let keys: std::collections::BTreeMap<Spanned<String>, serde::de::IgnoredAny> = self.source.parse()?;
        for key in keys.keys().filter(|key| !KEYS.contains(&key.get_ref().as_str())) {
            self.warn(key.span(), &format!("a repository cannot set `{key}`, so it has no effect"));
        }
        Ok(())
    }

    fn warn(&mut self, span: std::ops::Range<usize>, message: &str) {
        let remedy = "put it in a policy file that the configuration lists".to_owned();
        self.warnings.push(FileWarning {
            source: Arc::clone(&self.source),
            span,
            message: message.to_owned(),
            remedy,
        });
    }
}

/// Exceptions and the log go by ids, so no rule of a repository can pass for another.
fn own_id(given: &str, scoping: &Scoping) -> String {
    let id = wording::id(given);
    let mut configured = scoping.layers.iter().flat_map(|layer| &layer.rule_ids);
    if configured.any(|own| *own == id)
        || is_built_in_id(&id)
        || [DEFAULT_RULE, BROKEN_RULE, SCRIPTS_RULE].contains(&id.as_str())
    {
        format!("{OWN_PREFIX}{id}")
    } else {
        id
    }
}

fn check_limits(written: &PolicyFile, source: &Source) -> Result<(), Invalid> {
    let past = |span, limit: String| {
        let remedy = "a policy file that the configuration lists has no such limit";
        Err(source.error_with(span, &format!("a repository's policy can have {limit} at most"), remedy))
    };
    let of_rules = written
        .rules
        .iter()
        .flat_map(|rule| rule.patterns.iter().flat_map(Spanned::get_ref).chain(&rule.except));
    let of_exceptions = written.exceptions.iter().flat_map(|own| &own.patterns).flat_map(Spanned::get_ref);
    let mut marks = 0;
    for (count, pattern) in of_rules.chain(of_exceptions).enumerate() {
        let text = pattern.get_ref();
        if !text.trim_start().to_lowercase().starts_with("bash(") {
            marks += text.matches(['?', '[', '{', '\\']).count();
        }
        match () {
            () if count == MAX_PATTERNS => return past(pattern.span(), format!("{MAX_PATTERNS} patterns")),
            () if text.len() > MAX_PATTERN_BYTES => {
                return past(pattern.span(), format!("{MAX_PATTERN_BYTES} bytes in a pattern"));
            }
            () if marks > MAX_GLOB_MARKS => {
                return past(
                    pattern.span(),
                    format!("{MAX_GLOB_MARKS} of `?`, `[`, `{{` and `\\` in its paths"),
                );
            }
            // It would stand for any number of patterns, with the gateway's own paths in them.
            () if text.contains("$TOOLGATE_") => {
                return Err(
                    source.error(pattern.span(), "a repository's policy cannot name toolgate's own files")
                );
            }
            () => {}
        }
    }
    let mut bytes = 0;
    for when in written.rules.iter().filter_map(|rule| rule.when.as_ref()) {
        bytes += when.get_ref().len();
        if when.get_ref().len() > MAX_CONDITION_BYTES || bytes > MAX_BYTES_OF_CONDITIONS {
            return past(when.span(), "1 KiB in a condition and 8 KiB in all of them".to_owned());
        }
    }
    written.hooks.get(MAX_HOOKS).map_or(Ok(()), |hook| past(hook.span(), format!("{MAX_HOOKS} hooks")))
}
