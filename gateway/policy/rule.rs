//! One rule of a policy.

use super::Effect;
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
    /// It holds only for an action that reaches the gateway itself.
    pub to_gateway: bool,
    /// A remembered yes covers the destinations that it has asked about, whatever goes there.
    pub remembers_destination: bool,
    /// The groups that may answer its questions, if not the person whose call it is.
    pub approvers: Vec<String>,
    /// The person whose call it is cannot answer its questions, whatever their role or groups.
    pub excludes_asker: bool,
    /// Its questions are never put in the agent's screen, where a program could answer them.
    pub needs_outside_answer: bool,
    /// For a repository's allow, the folder that an action has to stay in.
    pub repository: Option<String>,
    /// Its matches are recorded, and decide nothing.
    pub observed: bool,
    /// Its file and line.
    pub source: String,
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
            to_gateway: false,
            remembers_destination: false,
            approvers: Vec::new(),
            excludes_asker: false,
            needs_outside_answer: false,
            repository: None,
            observed: false,
            source,
        }
    }

    /// Whether it is the one that a policy's `[tools]` has made for this.
    pub fn is_for(&self, breach: Breach) -> bool {
        self.patterns.is_empty() && self.id == breach.rule_id()
    }

    /// Whether the person whose call it is may settle its questions for good.
    pub fn is_left_to_asker(&self) -> bool {
        self.approvers.is_empty() && !self.excludes_asker && !self.needs_outside_answer
    }

    /// Its condition, for a person.
    pub fn when(&self) -> Option<String> {
        let text = self.condition.as_ref().map(|condition| condition.text.clone());
        text.or_else(|| self.to_gateway.then(|| "to_gateway".to_owned()))
    }

    pub(super) fn is_conditional(&self) -> bool {
        self.condition.is_some() || self.after_outside || self.with_secret || self.to_gateway
    }

    pub(super) fn stops(&self) -> bool {
        self.effect > Effect::Allow && !self.observed
    }
}
