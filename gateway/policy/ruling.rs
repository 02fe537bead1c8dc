//! What rules say to a part of a call.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Effect;
use super::action::{Location, Scope};
use super::exception::{AskedAction, ExceptionUse};
use super::rule::Rule;

#[derive(Clone, Debug)]
pub struct Ruling {
    pub effect: Effect,
    pub cause: Cause,
    /// What grants would have to cover to answer an ask. `None` is for an action that no grant
    /// can cover.
    pub asked: Vec<Option<Scope>>,
    /// The same for stored exceptions.
    pub asked_by_rule: Vec<Option<AskedAction>>,
    /// Those that have lifted a rule.
    pub exceptions: Vec<ExceptionUse>,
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
    pub excludes_asker: bool,
    pub needs_outside_answer: bool,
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
        Self {
            effect,
            cause,
            asked: Vec::new(),
            asked_by_rule: Vec::new(),
            exceptions: Vec::new(),
            raised: AskOrigin::default(),
            asking: Vec::new(),
            observed: Vec::new(),
        }
    }

    /// Among equal effects a rule is named first, and the default, which a hook can lift, last.
    pub(super) fn rank(&self) -> (Effect, bool, bool) {
        (self.effect, matches!(self.cause, Cause::Rule(_)), !matches!(self.cause, Cause::Default))
    }
}

impl AskOrigin {
    /// Whether the person whose call it is may settle the question for good.
    pub fn is_left_to_asker(&self) -> bool {
        !self.needs_approver() && !self.needs_outside_answer
    }

    /// Whether a rule says who has to answer, so that no mode, hook or screen of the asker's can.
    pub fn needs_approver(&self) -> bool {
        !self.approvers.is_empty() || self.excludes_asker
    }

    pub fn add(&mut self, other: &Self) {
        self.layers.extend(&other.layers);
        self.approvers.extend(other.approvers.iter().cloned());
        self.excludes_asker |= other.excludes_asker;
        self.needs_outside_answer |= other.needs_outside_answer;
    }
}
