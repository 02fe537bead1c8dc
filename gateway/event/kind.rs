//! The kinds of event, and their names in the log.

use serde::Serialize;

use super::administration::{
    Backup, Checkpoint, ExceptionDetails, Fork, KeyDetails, Purge, Read, Reload, Restore, Revocation,
    SandboxNote, Start,
};
use super::budget::BudgetWarning;
use super::tools::{ToolDefinition, ToolsWithheld};
use super::traffic::{
    Answer, Compaction, Edit, Fallback, Halt, Hook, ProviderTool, Question, QuestionRetry, Redaction,
    Refusal, Request, SentBack, ToolResult, Verdict,
};
use crate::policy::action::Scope;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Kind {
    Request(Box<Request>),
    Verdict(Box<Verdict>),
    Result(ToolResult),
    Hook(Box<Hook>),
    Question(Question),
    QuestionRetry(QuestionRetry),
    Answer(Answer),
    Grant(Scope),
    Revocation(Revocation),
    Exception(Box<ExceptionDetails>),
    ExceptionConfirmation(Box<ExceptionDetails>),
    ExceptionRemoval(Box<ExceptionDetails>),
    Edit(Edit),
    Redaction(Redaction),
    Halt(Halt),
    BudgetWarning(BudgetWarning),
    SentBack(SentBack),
    Fallback(Fallback),
    ProviderTool(ProviderTool),
    ToolChange(Box<ToolDefinition>),
    ToolWarning(Box<ToolDefinition>),
    ToolsWithheld(ToolsWithheld),
    ReasoningDropped,
    Compaction(Box<Compaction>),
    Refusal(Refusal),
    /// What would have been refused outside observe mode.
    Unjudged(Refusal),
    Sandbox(SandboxNote),
    Connect(SandboxNote),
    Start(Start),
    Stop,
    Reload(Reload),
    Checkpoint(Checkpoint),
    Key(KeyDetails),
    KeyRevocation(KeyDetails),
    Disable,
    Enable,
    Read(Read),
    Restore(Restore),
    SignIn,
    SignOut,
    SessionStop,
    SessionResume,
    Fork(Fork),
    Purge(Purge),
    Backup(Backup),
    Copy,
    /// A person is taken out of the log. It does not say who.
    Erasure,
}

impl Kind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Request(_) => "request",
            Self::Verdict(_) => "verdict",
            Self::Result(_) => "result",
            Self::Hook(_) => "hook",
            Self::Question(_) => "question",
            Self::QuestionRetry(_) => "question_retry",
            Self::Answer(_) => "answer",
            Self::Grant(_) => "grant",
            Self::Revocation(_) => "revocation",
            Self::Exception(_) => "exception",
            Self::ExceptionConfirmation(_) => "exception_confirmation",
            Self::ExceptionRemoval(_) => "exception_removal",
            Self::Edit(_) => "edit",
            Self::Redaction(_) => "redaction",
            Self::Halt(_) => "halt",
            Self::BudgetWarning(_) => "budget_warning",
            Self::SentBack(_) => "sent_back",
            Self::Fallback(_) => "fallback",
            Self::ProviderTool(_) => "provider_tool",
            Self::ToolChange(_) => "tool_change",
            Self::ToolWarning(_) => "tool_warning",
            Self::ToolsWithheld(_) => "tools_withheld",
            Self::ReasoningDropped => "reasoning_dropped",
            Self::Compaction(_) => "compaction",
            Self::Refusal(_) => "refusal",
            Self::Unjudged(_) => "unjudged",
            Self::Sandbox(_) => "sandbox",
            Self::Connect(_) => "connect",
            Self::Start(_) => "start",
            Self::Stop => "stop",
            Self::Reload(_) => "reload",
            Self::Checkpoint(_) => "checkpoint",
            Self::Key(_) => "key",
            Self::KeyRevocation(_) => "key_revocation",
            Self::Disable => "disable",
            Self::Enable => "enable",
            Self::Read(_) => "read",
            Self::Restore(_) => "restore",
            Self::SignIn => "sign_in",
            Self::SignOut => "sign_out",
            Self::SessionStop => "session_stop",
            Self::SessionResume => "session_resume",
            Self::Fork(_) => "fork",
            Self::Purge(_) => "purge",
            Self::Backup(_) => "backup",
            Self::Copy => "copy",
            Self::Erasure => "erasure",
        }
    }
}

/// For the kinds whose fields have a type of the same name.
macro_rules! kinds_from_fields {
    ($($name:ident),*) => {$(
        impl From<$name> for Kind {
            fn from(fields: $name) -> Self {
                Self::$name(fields.into())
            }
        }
    )*};
}

kinds_from_fields!(BudgetWarning);
kinds_from_fields!(
    Request, Verdict, Hook, Question, Answer, Edit, Redaction, Halt, SentBack, Fallback, Refusal
);
kinds_from_fields!(QuestionRetry);
kinds_from_fields!(ProviderTool, Revocation, Start, Reload, Fork, Purge, Backup, Compaction);
