//! A question's message while it waits and once it has ended, and what its buttons mean. No I/O.

use serde_json::{Value, json};

use super::blocks::{bold, excerpt, paragraph, plain};
use super::shown_question::ShownQuestion;
use crate::approvals::{Answer, Question};
use crate::event::{Id, parse_timestamp, shown};

/// The id of the field for a reason, and of its block.
pub(super) const REASON_FIELD: &str = "reason";
pub(super) const MAX_REASON_CHARS: usize = 500;
const MAX_SENTENCE_SIZE: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Button {
    Deny,
    AllowOnce,
    AllowForSession,
    AllowAlways,
    Halt,
}

impl Button {
    const ALL: [Self; 5] =
        [Self::Deny, Self::AllowOnce, Self::AllowForSession, Self::AllowAlways, Self::Halt];

    pub fn with_action_id(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|button| button.id_and_label().0 == id)
    }

    pub fn is_offered(self, shown: &ShownQuestion) -> bool {
        match self {
            Self::Deny | Self::Halt => true,
            Self::AllowOnce => shown.omission.is_none(),
            Self::AllowForSession => shown.shows_grants,
            Self::AllowAlways => shown.shows_exceptions,
        }
    }

    pub fn answer(self, reason: Option<String>) -> Answer {
        match self {
            Self::Deny => Answer::Deny { reason },
            Self::Halt => Answer::Halt { reason },
            Self::AllowOnce => Answer::ALLOW_ONCE,
            Self::AllowForSession => Answer::ALLOW_FOR_SESSION,
            Self::AllowAlways => Answer::ALLOW_ALWAYS,
        }
    }

    fn id_and_label(self) -> (&'static str, &'static str) {
        match self {
            Self::Deny => ("deny", "Deny"),
            Self::AllowOnce => ("allow", "Allow once"),
            Self::AllowForSession => ("allow_for_session", "Allow for this session"),
            Self::AllowAlways => ("allow_always", "Always allow"),
            Self::Halt => ("halt", "Stop the turn"),
        }
    }

    fn element(self, question: Id) -> Value {
        let (id, label) = self.id_and_label();
        json!({"type": "button", "action_id": id, "value": question, "text": label_of(label)})
    }
}

pub(super) fn waiting(question: &Question, shown: &ShownQuestion, console: &str) -> Vec<Value> {
    let mut status = Vec::from_iter(shown.omission.map(|own| bold(&format!("{}\n", own.sentence()))));
    status.extend([plain("It is denied unless somebody answers by "), time(&question.expires), plain(". ")]);
    status.push(link(console, question.id));
    let reason = json!({
        "type": "input",
        "block_id": REASON_FIELD,
        "optional": true,
        "label": label_of("If you deny it, tell the model why"),
        "element": {"type": "plain_text_input", "action_id": REASON_FIELD, "max_length": MAX_REASON_CHARS},
    });
    let buttons = Button::ALL.into_iter().filter(|button| button.is_offered(shown));
    let buttons: Vec<_> = buttons.map(|button| button.element(question.id)).collect();
    vec![shown.block.clone(), paragraph(status), reason, json!({"type": "actions", "elements": buttons})]
}

/// For a question whose own message Slack has refused.
pub(super) fn link_only(question: Id, console: &str) -> Vec<Value> {
    vec![paragraph(vec![
        plain("A call waits for approval, and cannot be shown here. "),
        link(console, question),
    ])]
}

/// `shown` is the block that showed the question, if that is still stored.
pub(super) fn ended(question: Id, shown: Option<Value>, ending: &str, console: &str) -> Vec<Value> {
    let status = paragraph(vec![bold(&one_line(ending)), plain(" "), link(console, question)]);
    shown.into_iter().chain([status]).collect()
}

pub(super) fn private_reply(text: &str) -> Vec<Value> {
    vec![paragraph(vec![plain(&one_line(text))])]
}

fn one_line(text: &str) -> String {
    excerpt(&shown(text), MAX_SENTENCE_SIZE)
}

fn link(console: &str, question: Id) -> Value {
    let url = format!("{console}/questions/{question}");
    json!({"type": "link", "url": url, "text": format!("Open {question} in the console")})
}

/// Slack shows it in each reader's own time zone.
fn time(timestamp: &str) -> Value {
    let since_epoch =
        parse_timestamp(timestamp).and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    json!({
        "type": "date",
        "timestamp": since_epoch.unwrap_or_default().as_secs(),
        "format": "{date_short_pretty} at {time}",
        "fallback": timestamp,
    })
}

fn label_of(text: &'static str) -> Value {
    json!({"type": "plain_text", "text": text})
}
