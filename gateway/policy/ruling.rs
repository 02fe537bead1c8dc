//! A rule, and what rules say to a part of a call.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Effect;
use super::action::{Location, Scope};
use super::condition::Condition;
use super::pattern::Pattern;
use super::tools::Breach;

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub effect: Effect,
    pub reason: Option<String>,
    pub patterns: Vec<Pattern>,
    pub exceptions: Vec<Pattern>,
    pub condition: Option<Condition>,
    /// It holds only once the conversation has read outside content.
    pub after_outside: bool,
    /// It holds only for a part that has a secret or a placeholder.
    pub with_secret: bool,
    /// A remembered yes covers the destinations that it has asked about, whatever goes there.
    pub remembers_destination: bool,
    /// The groups that may answer its questions, if not the person whose call it is.
    pub approvers: Vec<String>,
    /// Its questions are never put in the agent's screen, where a program could answer them.
    pub needs_outside_answer: bool,
    /// Its matches are recorded, and decide nothing.
    pub observed: bool,
    /// Its file and line.
    pub source: String,
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub effect: Effect,
    pub cause: Cause,
    /// What grants would have to cover to answer an ask. `None` is for an action that no grant
    /// can cover.
    pub asked: Vec<Option<Scope>>,
    pub raised: AskOrigin,
    /// All that asks, in the order of the actions. `cause` is one of them.
    pub asking: Vec<Cause>,
    /// The ids of the observed rules that matched.
    pub observed: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// No rule matched.
    Default,
    Rule(Match),
    Unreadable(String),
}

#[derive(Clone, Debug)]
pub struct Match {
    pub rule: Arc<Rule>,
    pub(super) pattern: usize,
    /// The rule's condition could not be worked out, so the rule counts.
    pub fault: Option<String>,
    /// Of the action that it has matched.
    pub found_in: Option<Location>,
}

/// Where an ask comes from, which limits who can answer it.
#[derive(Clone, Debug, Default)]
pub struct AskOrigin {
    pub layers: BTreeSet<usize>,
    /// Whoever answers has to be in one group of each list.
    pub approvers: BTreeSet<Vec<String>>,
    pub needs_outside_answer: bool,
}

impl Rule {
    /// One that holds wherever a pattern matches.
    pub fn plain(id: String, effect: Effect, patterns: Vec<Pattern>, source: String) -> Self {
        Self {
            id,
            effect,
            reason: None,
            patterns,
            exceptions: Vec::new(),
            condition: None,
            after_outside: false,
            with_secret: false,
            remembers_destination: false,
            approvers: Vec::new(),
            needs_outside_answer: false,
            observed: false,
            source,
        }
    }

    /// Whether it is the one that a policy's `[tools]` has made for this.
    pub fn is_for(&self, breach: Breach) -> bool {
        self.patterns.is_empty() && self.id == breach.rule_id()
    }

    pub(super) fn is_conditional(&self) -> bool {
        self.condition.is_some() || self.after_outside || self.with_secret
    }

    pub(super) fn stops(&self) -> bool {
        self.effect > Effect::Allow && !self.observed
    }
}

impl Cause {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Default, Self::Default) => true,
            (Self::Rule(one), Self::Rule(other)) => Arc::ptr_eq(&one.rule, &other.rule),
            (Self::Unreadable(one), Self::Unreadable(other)) => one == other,
            _ => false,
        }
    }
}

impl Match {
    pub fn pattern(&self) -> &str {
        self.rule.patterns.get(self.pattern).map_or("[tools]", |pattern| &pattern.text)
    }
}

impl Ruling {
    pub(super) fn new(effect: Effect, cause: Cause) -> Self {
        let raised = AskOrigin::default();
        Self { effect, cause, asked: Vec::new(), raised, asking: Vec::new(), observed: Vec::new() }
    }

    /// Among equal effects a rule is named first, and the default, which a hook can lift, last.
    pub(super) fn rank(&self) -> (Effect, bool, bool) {
        (self.effect, matches!(self.cause, Cause::Rule(_)), !matches!(self.cause, Cause::Default))
    }
}

impl AskOrigin {
    pub fn add(&mut self, other: &Self) {
        self.layers.extend(&other.layers);
        self.approvers.extend(other.approvers.iter().cloned());
        self.needs_outside_answer |= other.needs_outside_answer;
    }
}
