//! What a channel is shown of a question: who asks, why, the trail and the call, with secrets masked.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::blocks::RichText;
use crate::admin::Admin;
use crate::approvals::{PreviewKind, Question};
use crate::audit::Record;
use crate::config::{PostedQuestions, SlackSettings};
use crate::event::Stamp;
use crate::json::{JsonBuf, parse_to_compare};
use crate::policy::provenance::TrailEntry;
use crate::store::Events;

pub(super) struct ShownQuestion {
    pub block: Value,
    /// With one, the question cannot be allowed in Slack.
    pub omission: Option<Omission>,
    /// It says all that a yes for the session would cover.
    pub shows_grants: bool,
    /// It says all that "Always allow" would cover.
    pub shows_exceptions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Omission {
    TooLong,
    /// What looks like a secret may be anything, a command included.
    Masked,
}

/// The question's event. Its request has masked that, and knew secrets that have no shape.
#[derive(Deserialize)]
struct Logged {
    input: JsonBuf,
    reason: String,
    #[serde(default)]
    trail: Vec<TrailEntry>,
}

/// Masks all that it is given.
struct Writer {
    text: RichText,
    stamp: Stamp,
    has_masked_call: bool,
}

pub(super) fn is_posted(question: &Question, settings: &SlackSettings) -> bool {
    settings.questions == PostedQuestions::All || !question.approvers.is_empty() || question.excludes_asker
}

impl ShownQuestion {
    pub async fn of(question: &Question, admin: &Admin) -> Result<Self> {
        let (question, config) = (question.clone(), admin.live.last());
        let stamp = config.stamp.holding(config.held_secrets().chain([admin.token.clone()]));
        let events = admin.store.events_of(question.id).await?;
        // A call can have megabytes.
        let show = move || {
            let is_its = |line: &&String| {
                let record = Record::new(line);
                record.is("question") && record.text("id") == question.id.as_str()
            };
            let line = events.iter().map(|(_, line)| line).find(is_its);
            let line = line.with_context(|| format!("the log has no question {}", question.id))?;
            Ok(Self::new(&question, &serde_json::from_str(line)?, stamp))
        };
        tokio::task::spawn_blocking(show).await?
    }

    fn new(question: &Question, logged: &Logged, stamp: Stamp) -> Self {
        let mut writer = Writer { text: RichText::new(), stamp, has_masked_call: false };
        writer.add_facts(question, logged);
        let [asked, masked] = [&question.input, &logged.input].map(|input| input.view().raw());
        if asked == masked || parse_to_compare(asked).is_some_and(|own| Some(own) == parse_to_compare(masked))
        {
            writer.add_call(question);
        } else {
            writer.code(masked);
            writer.has_masked_call = true;
        }
        let omission = match writer.has_masked_call {
            true => Some(Omission::Masked),
            false => writer.text.is_cut().then_some(Omission::TooLong),
        };
        let grants =
            question.remembers.iter().map(|scope| format!("{} {}", scope.coverage(), scope.subject()));
        let exceptions = question.always.iter().map(|offer| offer.sentence().to_owned());
        let shows_grants = omission.is_none() && writer.try_add("For the session", grants.collect());
        let shows_exceptions = omission.is_none() && writer.try_add("Always", exceptions.collect());
        Self { block: writer.text.into_block(), omission, shows_grants, shows_exceptions }
    }
}

impl Omission {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::TooLong => {
                "This is too long to be shown whole here, so it can be allowed only in the console."
            }
            Self::Masked => {
                "Part of this call is masked as a secret, so it can be allowed only in the console."
            }
        }
    }
}

impl Writer {
    fn add_facts(&mut self, question: &Question, logged: &Logged) {
        self.text.heading(&self.masked(&format!("{} wants to {}", question.agent, question.verb())));
        self.fact("Who", &format!("{}, in session {}", question.principal, question.session));
        question.folder().inspect(|folder| self.fact("In", folder));
        logged.reason.split(Question::BETWEEN_REASONS).for_each(|reason| self.fact("Why", reason));
        for (entry, origin) in logged.trail.iter().zip(&question.trail) {
            self.fact("Trail", &entry.sentence());
            if let Some(passage) = &origin.entry.passage {
                self.text.quote(&self.masked(passage));
            }
        }
        self.fact("Can answer", question.answerers().trim_end_matches(','));
    }

    fn add_call(&mut self, question: &Question) {
        if question.is_rewritten {
            self.fact("Rewritten", "by a hook; this is what will run");
        }
        for preview in &question.exhibits {
            preview.warnings.iter().for_each(|warning| self.fact("Warning", warning));
            if preview.kind == PreviewKind::Diff || question.exhibits.len() > 1 {
                self.fact(if preview.kind == PreviewKind::Diff { "File" } else { "Part" }, &preview.title);
            }
            if let Some(folder) = preview.folder.as_ref().filter(|own| Some(*own) != question.folder()) {
                self.fact("In", folder);
            }
            for (field, value) in &preview.fields {
                self.fact("With", &format!("{field} = {value}"));
            }
            self.code(&preview.text);
        }
    }

    /// Adds all of the facts, or none if they do not fit. Returns whether it has added any.
    fn try_add(&mut self, label: &'static str, facts: Vec<String>) -> bool {
        let mut longer = self.text.clone();
        facts.iter().for_each(|fact| longer.fact(label, &self.masked(fact)));
        let is_added = !facts.is_empty() && !longer.is_cut();
        if is_added {
            self.text = longer;
        }
        is_added
    }

    fn fact(&mut self, label: &'static str, text: &str) {
        self.text.fact(label, &self.masked(text));
    }

    fn code(&mut self, text: &str) {
        let masked = self.stamp.mask(text);
        self.has_masked_call |= masked.is_some();
        self.text.code(masked.as_deref().unwrap_or(text));
    }

    fn masked(&self, text: &str) -> String {
        self.stamp.masked(text)
    }
}
