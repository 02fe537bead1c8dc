//! A round that waits for an answer from the agent's screen. It is stored with its exchange, so that any gateway can go on
//! from the request that brings the answer. No I/O.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::approvals::Question;
use crate::conversation::Key;
use crate::engine::{Decider, Rewrite, Verdict};
use crate::event::Id;
use crate::hooks::MergedReply;
use crate::json::{Json, JsonBuf};
use crate::policy::Effect;
use crate::policy::hashing::PartHasher;
use crate::store::Change;
use crate::wire::reply::Call;

/// What PreToolUse hooks have said to each part of a call.
pub(super) type HookReplies = Option<Arc<[MergedReply]>>;

/// What is known of a round from one of its replies to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// One for each call.
    pub calls: Vec<HeldCall>,
    /// How many of its replies have had a question.
    pub replies: usize,
    /// The questions that have shown a person all of their call.
    pub seen: Vec<Seen>,
    /// An answer has been for another call or reason than the rules now have.
    pub was_outdated: bool,
    /// Its questions are not to be put in the agent's screen any more.
    #[serde(skip)]
    pub leaves_screen: bool,
    /// This reply has had questions for an answer from outside.
    #[serde(skip)]
    pub has_asked: bool,
    /// Something has come back, so the lack of an answer does not mean that nobody is there.
    #[serde(skip)]
    pub is_attended: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct HeldCall {
    /// Hooks do not run again for a call, so it stays as the person has seen it. Rules do.
    pub hook_replies: HookReplies,
    /// It is logged already.
    pub refusal: Option<Refusal>,
    /// The question that got a yes, and its [`subject`].
    pub approval: Option<(Id, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Refusal {
    tool: String,
    by: Decider,
    rule: Option<String>,
    reason: Option<String>,
    context: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seen {
    pub question: Id,
    /// The commands of which it has said that they leave the agent's own sandbox.
    pub unsandboxed: Vec<String>,
}

/// What an exchange holds while its question is on the screen.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct HeldRound {
    pub progress: Progress,
    pub open: OpenQuestion,
    /// A digest of the hooks whose replies are kept.
    pub hooks: String,
    pub reviews: Option<JsonBuf>,
    pub upstream: String,
    pub model: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OpenQuestion {
    pub question: Question,
    /// Its call's place in the round.
    pub call: usize,
    pub subject: String,
    /// Of the text that the agent was sent.
    pub digest: String,
    pub labels: Vec<String>,
    pub is_whole: bool,
}

/// A question on its way to the agent's screen.
pub(super) struct Posed {
    pub held: JsonBuf,
    /// The gateway's own, which take the place of the round's.
    pub calls: Vec<JsonBuf>,
    /// The notice before them.
    pub line: String,
    /// `None` for a question that is shown once more.
    pub new: Option<Id>,
    pub changes: Vec<Change>,
}

impl Refusal {
    /// `None` unless the call is denied.
    pub fn of(verdict: &Verdict) -> Option<Self> {
        let Verdict { tool, by, rule, reason, context, .. } = verdict;
        (verdict.effect == Effect::Deny).then(|| Self {
            tool: tool.clone(),
            by: *by,
            rule: rule.clone(),
            reason: reason.clone(),
            context: context.clone(),
        })
    }

    pub fn verdict(&self) -> Verdict {
        let Self { tool, by, rule, reason, context } = self.clone();
        Verdict { by, rule, reason, context, ..Verdict::refused(&tool, String::new()) }
    }
}

impl Seen {
    pub fn of(question: &Question) -> Self {
        let unsandboxed =
            question.exhibits.iter().filter(|own| own.leaves_sandbox).map(|own| own.text.clone());
        Self { question: question.id, unsandboxed: unsandboxed.collect() }
    }
}

/// A digest of all that a yes is about: what would run, where, and why that is asked.
pub(super) fn subject(plan: &Plan, call: &Call, verdict: &Verdict) -> String {
    let input = verdict.rewrite.as_ref().map_or(&call.input, Rewrite::shown_input);
    let cwd = plan.caller.place.cwd.as_deref().unwrap_or_default();
    let parts = [&call.name, input.as_str().trim(), cwd, &verdict.explanation()];
    hex::encode(parts.into_iter().fold(PartHasher::default(), PartHasher::with).finish())
}

/// Where the reference of a conversation's open question is kept, for an agent whose history may lose it. The system prompt
/// tells the main agent from its sub-agents.
pub(super) fn open_question_key(plan: &Plan, system: Json<'_>) -> Key {
    Key::builder("asked", &plan.who.principal).with(&plan.who.session).with(system.raw()).finish()
}
