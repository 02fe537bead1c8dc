//! Saying in a notice what a call was. The model wrote the call, so the summary must not act as anything but a quote.

use super::plan::Plan;
use crate::conversation::notice;
use crate::engine::{Rewrite, Verdict};
use crate::event::shortened;
use crate::wire::reply::Call;

const MAX_SUMMARY_CHARS: usize = 120;
/// A notice is cut at its end, which must not be inside the summary.
const MAX_SENTENCE_CHARS: usize = 800;
/// A longer input is told by its actions alone.
const MAX_INPUT_BYTES: usize = 64 << 10;

/// `sentence`, followed by a summary of the call where the agent can be shown one.
pub(super) fn with_summary(sentence: String, plan: &Plan, call: &Call, verdict: &Verdict) -> String {
    // What a sub-agent says last is read by its parent's model, and by no person.
    if !plan.caller.profile.never_runs_text || plan.caller.parent.is_some() {
        return sentence;
    }
    let subject = subject(plan, call, verdict);
    if subject.trim().is_empty() {
        return sentence;
    }
    // A secret that has been cut is not recognised, so masking comes first.
    let masked = plan.current_stamp().masked(subject);
    let start = format!("{}. The call: ", shortened(sentence.trim_end_matches('.'), MAX_SENTENCE_CHARS));
    notice::with_quote(&start, &masked, MAX_SUMMARY_CHARS)
}

/// The command, file or address as it is written, or else what the call's parts do, or else its fields.
fn subject(plan: &Plan, call: &Call, verdict: &Verdict) -> String {
    let input = verdict.rewrite.as_ref().map_or(&call.input, Rewrite::shown_input).as_str();
    let fields = (input.len() <= MAX_INPUT_BYTES).then(|| serde_json::from_str(input).ok()).flatten();
    let fields: serde_json::Value = fields.unwrap_or_default();
    if let Some(subject) = plan.caller.profile.subject_of(&call.name, &fields) {
        return subject;
    }
    let first = verdict.actions.first().filter(|first| !first.path.is_empty());
    let parts: Vec<_> = match first {
        Some(first) => {
            let alike = verdict.actions.iter().filter(|action| action.action == first.action);
            alike.map(|action| action.path.clone()).collect()
        }
        None => {
            let text =
                |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            let entries = fields.as_object().into_iter().flatten();
            entries.map(|(name, value)| format!("{name}={}", text(value))).collect()
        }
    };
    parts.join(" ; ")
}
