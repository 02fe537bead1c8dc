//! What a round leaves in the store of where things came from. No I/O.

use crate::agents::SideRequest;
use crate::conversation::Key;
use crate::conversation::provenance::{AuthorMark, author_keys};
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::gate::standing::Standing;
use crate::json::Json;
use crate::policy::provenance::{Note, Source, is_open_provider_tool};
use crate::store::Change;
use crate::wire::reply::{Call, Round};

/// Of a text that may come back in the user's role.
const MARKED_LINES: usize = 6;
/// A summary is longer.
const SHORT_ANSWER_BYTES: usize = 80;

/// The next request shows most of this too. But a sub-agent may start before it, and only the verdict has seen every written file.
pub(in crate::gate) fn of_round(
    plan: &Plan,
    standing: &Standing,
    round: &Round,
    outcome: &Outcome,
) -> Vec<Change> {
    let tools = round.provider_tools.iter().filter(|tool| is_open_provider_tool(tool));
    let mut sources: Vec<_> = tools.map(|tool| Source::of_provider(tool)).collect();
    let (mut changes, mut notes) = (Vec::new(), Vec::new());
    for (call, verdict) in
        outcome.calls().filter(|(_, verdict)| outcome.releases(verdict) || plan.is_observing())
    {
        let Some(assessed) = &verdict.assessed else { continue };
        notes.extend(assessed.notes.iter().cloned());
        sources.extend(
            assessed
                .source
                .clone()
                .filter(|_| verdict.followed.as_ref().is_some_and(|files| !files.is_empty())),
        );
        if verdict.actions.iter().any(|action| action.action == "delegate") {
            changes.extend(author_marks(plan, standing, &task_of(call), true));
        }
    }
    if !sources.is_empty() {
        changes.extend(standing.outside_marks(plan));
    }
    notes.extend(
        sources.into_iter().map(|source| Note::outside(source.masked(|text| plan.stamp.mask(text)), 0, "")),
    );
    changes.extend(notes.iter().map(|note| Change::RememberFirst(standing.record_of(plan, note))));
    let is_compaction = matches!(plan.caller.side_request, Some(SideRequest::Compaction { .. }));
    // An agent without a profile asks for a summary as for any other answer.
    if outcome.verdicts.is_empty()
        && (is_compaction || (standing.is_outside && !plan.caller.is_side_request()))
    {
        let said =
            Some(outcome.said(plan.api)).filter(|said| is_compaction || said.len() > SHORT_ANSWER_BYTES);
        changes.extend(author_marks(plan, standing, &said.unwrap_or_default(), false));
    }
    changes
}

fn author_marks(plan: &Plan, standing: &Standing, text: &str, is_task: bool) -> Vec<Change> {
    let mark = AuthorMark { session: standing.session(plan).to_owned(), is_task };
    let keys = author_keys(&plan.who.principal, text, MARKED_LINES);
    // A line that the model has only repeated stays the person's.
    let is_own =
        |key: &Key| standing.opening.iter().flat_map(|own| &own.author_keys).all(|(known, _)| known != key);
    keys.into_iter().filter(is_own).map(|key| Change::Remember(plan.state(key, &mark))).collect()
}

/// The texts of a call that starts a sub-agent.
fn task_of(call: &Call) -> String {
    let input = Json::parse(call.input.as_str()).unwrap_or_default();
    input.entries().map(|(_, value)| value.text()).collect::<Vec<_>>().join("\n")
}
