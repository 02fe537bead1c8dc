//! What counts of one repository's policy: its denies and asks, and the rest only while it is trusted.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::contents::{BROKEN_RULE, Contents, SCRIPTS_RULE};
use super::file::{FileOrigin, RepositoryFile, Root};
use super::wording;
use crate::config::declarations::RuleSource;
use crate::config::identity::LOCAL_PRINCIPAL;
use crate::config::policy::{Scoping, Sources};
use crate::config::source::Invalid;
use crate::event::shown;
use crate::hooks::{Hook, Hooks, Pins};
use crate::policy::exception::{Exception, Lifts};
use crate::policy::hashing::{digest, sha256};
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::shell::join_quoted;
use crate::policy::{Effect, Fallbacks, Policy, Rule};
use crate::sandbox::paths::real;
use crate::templates::template;

/// Far past those of the configuration's layers and the clients' packs.
const FIRST_LAYER: usize = 1 << 30;
const MAX_TOLD_SESSIONS: usize = 1000;
const MAX_PATH_CHARS: usize = 300;

#[derive(Debug)]
pub struct RepositoryPolicy {
    pub root: Root,
    pub path: String,
    pub standing: Standing,
    /// It has hooks, allows or exceptions, whether or not they count.
    pub loosens: bool,
    /// The number of its layer, which is the same wherever and whenever its text is loaded.
    pub layer: usize,
    pub policy: Arc<Policy>,
    sources: Sources,
    untrusted_allows: Vec<(Arc<Rule>, RuleSource)>,
    pub hooks: Hooks,
    pub exceptions: Vec<Arc<Exception>>,
    /// The trusted files of its hooks. A sandbox's stand-in for an absent one would end the trust, so those are left out.
    pub scripts: Vec<PathBuf>,
    /// Its denies and asks, as the text of a policy file.
    pub(super) tightening: String,
    /// The sessions that know that its trust has lapsed.
    told: Mutex<HashSet<String>>,
}

#[derive(Clone, Debug)]
pub enum Standing {
    /// It has nothing that trust would add.
    OnlyTightens,
    Untrusted,
    Trusted,
    /// This file has changed since it was trusted.
    Lapsed(String),
    /// Every call is denied. The message is ready to print.
    Broken(String),
}

impl RepositoryPolicy {
    pub(super) fn new(file: &RepositoryFile, scoping: &Scoping) -> Self {
        Self::read(file, scoping).unwrap_or_else(|invalid| {
            let every_tool = Pattern::parse("*", &Anchor::Project).expect("the pattern is valid");
            let rule = Rule {
                reason: Some(wording::broken(&invalid.headline())),
                ..Rule::plain(BROKEN_RULE.to_owned(), Effect::Deny, vec![every_tool], file.path())
            };
            let fallbacks = Fallbacks { default: Effect::Deny, unreadable: Effect::Deny };
            let standing = Standing::Broken(wording::for_terminal(&invalid.to_string()));
            Self::without_hooks(file, standing, Policy::new(vec![rule.into()], fallbacks, Vec::new()))
        })
    }

    pub fn is_trusted(&self) -> bool {
        matches!(self.standing, Standing::Trusted)
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.standing, Standing::Broken(_))
    }

    /// What the person has to know, if not all of the file is in force.
    pub fn problem(&self) -> Option<String> {
        let plain = |text: &str| wording::plain(text, MAX_PATH_CHARS);
        let (path, command) =
            (plain(&self.path), plain(&join_quoted(&["toolgate", "trust", &self.root.folder])));
        match &self.standing {
            Standing::OnlyTightens | Standing::Trusted => None,
            Standing::Untrusted => Some(format!(
                "{path} is not trusted, so only its denies and asks hold. To review its hooks, allows and exceptions, run: {command}"
            )),
            Standing::Lapsed(changed) => Some(format!(
                "{} has changed since you trusted it, so the repository's hooks, allows and exceptions are off. Its denies and asks still hold. To review it, run: {command}",
                plain(changed)
            )),
            Standing::Broken(message) => {
                Some(format!("the repository's policy is broken, so every call there is denied: {message}"))
            }
        }
    }

    /// The problem, if it is that the trust has lapsed, the first time that a session asks.
    pub fn untold_lapse(&self, session: &str) -> Option<String> {
        let Standing::Lapsed(_) = self.standing else { return None };
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() == MAX_TOLD_SESSIONS {
            told.clear();
        }
        told.insert(session.to_owned()).then(|| self.problem())?
    }

    /// For a person who wants to know what is in force.
    pub fn summary(&self) -> String {
        let state = if self.is_trusted() { "valid and trusted" } else { "valid" };
        let (rules, hooks) = (self.sources.of_rules.len(), self.hooks.iter().len());
        format!("{} is {state}. Rules: {rules}. Hooks: {hooks}.", shown(&self.path))
    }

    /// With those that wait for trust.
    pub fn written_rules(&self) -> impl Iterator<Item = (&Arc<Rule>, &RuleSource)> {
        let waiting = self.untrusted_allows.iter().map(|(rule, source)| (rule, source));
        self.policy.rules.iter().zip(&self.sources.of_rules).chain(waiting)
    }

    /// About how it is written, ready to print.
    pub fn warnings(&self) -> Vec<String> {
        self.sources
            .warnings(&self.policy, &[], false)
            .iter()
            .map(|text| wording::for_terminal(text))
            .collect()
    }

    pub(super) fn allows(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.policy.rules.iter().filter(|rule| rule.effect == Effect::Allow)
    }

    fn read(file: &RepositoryFile, scoping: &Scoping) -> Result<Self, Invalid> {
        let mut contents = Contents::parse(file, scoping)?;
        let (standing, tightening, loosens) =
            (standing(file, &contents), tightening(&contents), contents.loosens());
        let pins = file.trust.as_ref().filter(|_| matches!(standing, Standing::Trusted));
        let pins = pins.map(|trust| Arc::new(trust.scripts.clone()));
        let hooks = if pins.is_some() { contents.read_hooks()? } else { Vec::new() };
        let written = contents.rules.into_iter().map(|(rule, source)| (Arc::new(rule), source));
        let (counting, untrusted_allows): (Vec<_>, _) =
            written.partition(|(rule, _)| rule.effect > Effect::Allow || pins.is_some());
        let (mut rules, of_rules): (Vec<_>, _) = counting.into_iter().unzip();
        rules.extend(pins.as_deref().and_then(|pins| guard_of_scripts(pins, file)).map(Arc::new));
        let shared = scoping.layers[0].policy.fallbacks.unreadable;
        let fallbacks = Fallbacks {
            default: contents.default.unwrap_or(Effect::Allow),
            unreadable: contents.unreadable.map_or(shared, |own| own.max(shared)),
        };
        let mut own = Self::without_hooks(file, standing, Policy::new(rules, fallbacks, Vec::new()));
        own.scripts = pins.iter().flat_map(|pins| pins.present()).map(PathBuf::from).collect();
        let lifts = Lifts::AskOfRepository { layer: own.layer };
        let exceptions = contents
            .exceptions
            .into_iter()
            .filter(|own| pins.is_some() && own.terms.is_for(LOCAL_PRINCIPAL, &[]));
        own.exceptions = exceptions.map(|exception| Arc::new(Exception { lifts, ..exception })).collect();
        let placed = |mut hook: Hook| {
            if let Some(confinement) = &mut hook.confinement {
                confinement.own = scoping.own.clone();
                confinement
                    .own
                    .guarded
                    .extend(own.scripts.iter().map(|path| real(path)).chain([file.path().into()]));
            }
            Arc::new(Hook { layer: own.layer, pins: pins.clone(), ..hook })
        };
        let hooks = hooks.into_iter().map(placed).collect();
        Ok(Self {
            hooks,
            tightening,
            loosens,
            untrusted_allows,
            sources: Sources::of_file(of_rules, contents.warnings),
            ..own
        })
    }

    fn without_hooks(file: &RepositoryFile, standing: Standing, policy: Policy) -> Self {
        let [a, b, c, ..] =
            sha256(format!("{}\0{}", file.root.start, file.text.as_deref().unwrap_or_default()));
        Self {
            root: file.root.clone(),
            path: file.path(),
            standing,
            loosens: false,
            layer: FIRST_LAYER + u32::from_le_bytes([a, b, c, 0]) as usize,
            policy: policy.into(),
            sources: Sources::of_file(Vec::new(), Vec::new()),
            untrusted_allows: Vec::new(),
            hooks: Hooks::default(),
            exceptions: Vec::new(),
            scripts: Vec::new(),
            tightening: String::new(),
            told: Mutex::default(),
        }
    }
}

fn standing(file: &RepositoryFile, contents: &Contents) -> Standing {
    match &file.trust {
        Some(trust) if trust.policy != digest(&contents.source.text) => Standing::Lapsed(file.path()),
        Some(trust) => trust
            .scripts
            .first_changed()
            .map_or(Standing::Trusted, |script| Standing::Lapsed(script.to_owned())),
        None if contents.loosens() && file.origin == FileOrigin::Own => Standing::Untrusted,
        None => Standing::OnlyTightens,
    }
}

fn tightening(contents: &Contents) -> String {
    let rules = contents.written_rules().filter(|(_, effect)| *effect > Effect::Allow).map(|(rule, _)| {
        let mut rule = rule.clone();
        rule.remove("examples");
        toml::Value::Table(rule)
    });
    let rules: Vec<_> = rules.collect();
    let fallbacks =
        contents.table.iter().filter(|(key, _)| ["default", "unreadable"].contains(&key.as_str()));
    let mut table: toml::Table = fallbacks.map(|(key, value)| (key.clone(), value.clone())).collect();
    table.extend((!rules.is_empty()).then(|| ("rules".to_owned(), rules.into())));
    table.to_string()
}

/// To change a hook's script is to turn the hook off, so the model cannot do that unseen.
fn guard_of_scripts(pins: &Pins, file: &RepositoryFile) -> Option<Rule> {
    let pattern = |path: &str| {
        Pattern::parse(&format!("Edit(/{})", globset::escape(&path.replace('\\', r"\\"))), &Anchor::Project)
            .ok()
    };
    let patterns: Vec<_> = pins.paths().filter_map(pattern).collect();
    (!patterns.is_empty()).then(|| Rule {
        reason: Some(template!("repository-hook")),
        needs_outside_answer: true,
        ..Rule::plain(SCRIPTS_RULE.to_owned(), Effect::Ask, patterns, file.path())
    })
}
