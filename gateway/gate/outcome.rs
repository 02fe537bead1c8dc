//! What becomes of one choice of a response: for the agent, the model and the log. No I/O.

use super::call_summary::with_summary;
use super::held::{Posed, Progress};
use super::plan::Plan;
use crate::conversation::{CallOutcome, Exchange};
use crate::engine::{Decider, Verdict};
pub(super) use crate::event::HaltCause;
use crate::event::{Event, Id};
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::templates::template;
use crate::wire::Api;
use crate::wire::history::joined_text;
use crate::wire::reply::{Call, Choice, Input};
use crate::wire::text_pieces::is_text_call;

const MAX_NOTICES: usize = 8;
const LARGE_INPUT_BYTES: usize = 1 << 20;

pub(super) struct Outcome {
    pub reference: Id,
    pub choice: Choice,
    /// One for each of the choice's calls.
    pub verdicts: Vec<Verdict>,
    pub halt: Option<Halt>,
    /// Why a hook sends the model back to work.
    pub sent_back: Option<String>,
    /// Those that are about no one call.
    pub events: Vec<Event>,
    /// The agent has had a notice with this reference.
    pub is_announced: bool,
    pub progress: Progress,
    /// The question that the agent gets in the place of the calls, all of which wait for its answer.
    pub posed: Option<Box<Posed>>,
    /// Notices that are about no call.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Halt {
    pub cause: HaltCause,
    pub reason: String,
}

impl Halt {
    /// The text that ends a reply which can carry no notice.
    pub fn without_notice(&self) -> String {
        format!("toolgate halted the turn: {}", self.reason)
    }
}

impl Outcome {
    pub fn new(choice: Choice, verdicts: Vec<Verdict>) -> Self {
        Self {
            reference: Id::random(),
            choice,
            verdicts,
            halt: None,
            sent_back: None,
            events: Vec::new(),
            is_announced: false,
            progress: Progress::default(),
            posed: None,
            warnings: Vec::new(),
        }
    }

    /// For a halt with no response behind it.
    pub fn halted(halt: Halt, reference: Id) -> Self {
        Self { halt: Some(halt), reference, ..Self::new(Choice::default(), Vec::new()) }
    }

    pub fn calls(&self) -> impl Iterator<Item = (&Call, &Verdict)> {
        self.choice.calls.iter().zip(&self.verdicts)
    }

    /// The text of the model's message.
    pub fn said(&self, api: Api) -> String {
        let texts =
            self.choice.message.iter().map(|entry| joined_text(api.read_message(entry.view()).pieces()));
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The halt that a verdict calls for. A denial that the model cannot be told of is one.
    pub fn called_halt(&self, api: Api) -> Option<Halt> {
        let halts = |(call, verdict): &(&Call, &Verdict)| {
            verdict.effect == Effect::Halt
                || (verdict.effect == Effect::Deny && api.error_result(call.json.view(), "").is_none())
        };
        self.calls()
            .find(halts)
            .map(|(_, verdict)| Halt { cause: HaltCause::Call, reason: verdict.explanation() })
    }

    /// Nothing of a halted response is released.
    pub fn halt(&mut self, halt: Halt) {
        for verdict in self.verdicts.iter_mut().filter(|verdict| verdict.effect < Effect::Deny) {
            verdict.rule = None;
            verdict.decide(Effect::Halt, Decider::Halt, Some(halt.reason.clone()));
        }
        (self.halt, self.sent_back, self.posed) = (Some(halt), None, None);
    }

    /// The verdicts that still wait for an answer, each with its call.
    pub fn asks(&mut self) -> impl Iterator<Item = (&Call, &mut Verdict)> {
        self.choice.calls.iter().zip(&mut self.verdicts).filter(|(_, verdict)| verdict.effect == Effect::Ask)
    }

    /// Whether this reply gives the agent the call.
    pub fn releases(&self, verdict: &Verdict) -> bool {
        verdict.effect == Effect::Allow && self.posed.is_none()
    }

    /// Whether this reply logs the verdict on the call at that place. A deny is logged at once, and any other when it is final.
    pub fn logs(&self, at: usize) -> bool {
        let is_logged = self.progress.calls.get(at).is_some_and(|held| held.refusal.is_some());
        !is_logged && (self.posed.is_none() || self.verdicts[at].effect == Effect::Deny)
    }

    pub fn has_asks(&self) -> bool {
        self.verdicts.iter().any(|verdict| verdict.effect == Effect::Ask)
    }

    pub fn is_all_denied(&self) -> bool {
        self.halt.is_none()
            && !self.verdicts.is_empty()
            && self.verdicts.iter().all(|verdict| verdict.effect == Effect::Deny)
    }

    /// The agent's copy will differ from the model's message.
    pub fn changes_reply(&self) -> bool {
        self.is_announced
            || self.posed.is_some()
            || !self.warnings.is_empty()
            || self.halt.is_some()
            || self.sent_back.is_some()
            || self
                .verdicts
                .iter()
                .any(|verdict| verdict.effect != Effect::Allow || verdict.rewrite.is_some())
    }

    /// For each call, the piece that the agent gets, written from the input that was judged.
    pub fn released(&self, api: Api) -> Vec<Option<JsonBuf>> {
        let write = |(call, verdict): (&Call, &Verdict)| match &verdict.rewrite {
            _ if !self.releases(verdict) => None,
            Some(rewrite) => Some(rewrite.call.clone()),
            None => api.with_input(call.json.view(), &call.input).or_else(|| Some(call.json.clone())),
        };
        self.calls().map(write).collect()
    }

    /// Once it is logged, nothing reads the input of a call that is not released, and it may be megabytes long.
    pub fn drop_refused_inputs(&mut self, api: Api) {
        for (call, verdict) in self.choice.calls.iter_mut().zip(&self.verdicts) {
            if verdict.effect != Effect::Allow {
                let is_large = call.input.as_str().len() > LARGE_INPUT_BYTES;
                call.input = match call.input {
                    Input::Text(_) => Input::Text(String::new()),
                    Input::Json(_) => Input::Json("{}".to_owned()),
                };
                // Its error result needs only its name and its id.
                if is_large && let Some(piece) = api.with_input(call.json.view(), &call.input) {
                    call.json = piece;
                }
            }
        }
    }

    /// While a question is open, every call stands as cancelled.
    pub fn exchange(&self, api: Api) -> Exchange {
        let pending = match &self.posed {
            Some(_) => Some(template!("cancelled")),
            // The reference makes each such result differ, so that restarts in a row are no loop.
            None => self.has_asks().then(|| template!("cancelled-while-asking", reference = self.reference)),
        };
        let fate = |(call, verdict): (&Call, &Verdict)| {
            let text = pending.clone().or_else(|| refusal(verdict));
            let Some(text) = text else {
                return Some(CallOutcome::Released {
                    note: note(verdict),
                    sent: verdict.rewrite.as_ref().map(|rewrite| rewrite.shown_call().clone()),
                });
            };
            api.error_result(call.json.view(), &text).map(|result| CallOutcome::Refused { result })
        };
        // A call that cannot be answered has to stay out of the history.
        let (message, calls) = self
            .calls()
            .map(fate)
            .collect::<Option<Vec<_>>>()
            .map(|calls| (self.choice.message.clone(), calls))
            .unwrap_or_default();
        // The reason for a block may quote the prompt.
        let told = self.halt.as_ref().filter(|halt| halt.cause != HaltCause::Prompt);
        let follow_up = self.sent_back.as_ref().map(|reason| template!("sent-back", reason = reason));
        let closing = told.map(|halt| template!("closing", reason = halt.reason));
        let unanswered =
            !self.progress.is_attended && self.verdicts.iter().any(|own| own.by == Decider::NoAnswer);
        let held = self.posed.as_ref().map(|posed| posed.held.clone());
        let pieces = self.choice.calls.iter().take(calls.len()).map(|call| &call.json);
        let text_calls = pieces.filter(|piece| is_text_call(piece.view())).cloned().collect();
        Exchange { message, calls, text_calls, follow_up, closing, unanswered, held, ..Exchange::empty(api) }
    }

    /// What the round's notices say, apart from those of its questions.
    pub fn lines(&self, plan: &Plan) -> Vec<String> {
        if let Some(posed) = &self.posed {
            return self.warnings.iter().chain([&posed.line]).cloned().collect();
        }
        let line = |verdict: &Verdict| match verdict.effect {
            Effect::Halt if verdict.by == Decider::Halt => None,
            Effect::Halt => Some(format!("Halted {}: {}", verdict.tool, verdict.explanation())),
            Effect::Deny | Effect::Ask => Some(format!("Denied {}: {}", verdict.tool, verdict.explanation())),
            Effect::Allow if let Some(rewrite) = &verdict.rewrite => {
                let why = if rewrite.is_by_hook() {
                    "a hook changed its input"
                } else {
                    "its placeholders got their real values"
                };
                Some(format!("Rewrote {}: {why}", verdict.tool))
            }
            Effect::Allow => {
                (self.is_announced && verdict.question.is_some()).then(|| format!("Allowed {}", verdict.tool))
            }
        };
        let told = self
            .calls()
            .filter_map(|(call, verdict)| Some(with_summary(line(verdict)?, plan, call, verdict)));
        let mut lines: Vec<_> = told.collect();
        lines.dedup();
        let mut lines = first_few(lines);
        let is_told = lines.iter().any(|line| line.starts_with("Halted "));
        lines.extend(self.halt.as_ref().filter(|_| !is_told).map(|halt| match halt.cause {
            HaltCause::Prompt => format!("Blocked the prompt: {}", halt.reason),
            _ => format!("Halted: {}", halt.reason),
        }));
        lines.extend(self.sent_back.as_ref().map(|reason| format!("Sent back to work: {reason}")));
        lines.extend(self.warnings.clone());
        lines
    }
}

/// The error result for a call that is not released.
pub(super) fn refusal(verdict: &Verdict) -> Option<String> {
    match verdict.effect {
        Effect::Allow => None,
        Effect::Deny if verdict.by == Decider::HangUp => Some(template!("cancelled")),
        Effect::Halt => Some(template!("halted", reason = verdict.explanation())),
        Effect::Deny | Effect::Ask => Some(
            [vec![template!("denied", reason = verdict.explanation())], verdict.context.clone()]
                .concat()
                .join("\n\n"),
        ),
    }
}

/// What is added to a released call's result.
pub(super) fn note(verdict: &Verdict) -> Option<String> {
    let rewritten = verdict.rewrite.as_ref().map(|rewrite| match rewrite.is_by_hook() {
        true => template!("rewritten", input = rewrite.shown_input().as_str()),
        false => template!("put-back"),
    });
    let paragraphs: Vec<_> = rewritten.into_iter().chain(verdict.context.clone()).collect();
    (!paragraphs.is_empty()).then(|| paragraphs.join("\n\n"))
}

pub(super) fn first_few(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_NOTICES {
        let left_out = lines.drain(MAX_NOTICES - 1..).count();
        lines.push(format!("And {left_out} more"));
    }
    lines
}
