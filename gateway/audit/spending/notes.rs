//! What a report says about the requests that are not simply added up. No I/O.

use super::rows::{NOT_RECORDED, Split};
use crate::audit::zone::Zone;
use crate::event::dollars;
use crate::store::{Amounts, ReportScope, SpendingSums};

pub(super) fn of_rows(Split { shared, unrecorded, .. }: &Split) -> Vec<String> {
    let cost = dollars(shared.known_cost());
    let notes = [
        (
            shared.requests,
            format!(
                "Divided equally: # of people in several groups, at {cost}. The setting report.groups says which groups pay."
            ),
        ),
        (
            *unrecorded,
            format!("Under {NOT_RECORDED}: # that an older toolgate has logged without the caller's groups."),
        ),
    ];
    with_counts(notes)
}

pub(super) fn of_totals(totals: &Amounts) -> Vec<String> {
    let for_budgets = match totals.budget_estimate_usd {
        cost if cost > 0.0 => format!(" Budgets were charged an estimate of {}.", dollars(Some(cost))),
        _ => String::new(),
    };
    let notes = [
        (totals.hidden_requests, "Included: # in hidden rounds, as after a denied call.".to_owned()),
        (totals.side_requests, "Included: # on the side, as for titles and summaries.".to_owned()),
        (totals.estimated_requests, "Included with an estimated cost: # whose reply broke off.".to_owned()),
        (
            totals.family_priced_requests,
            "Included at the highest price of its family: # to a model without a price of its own."
                .to_owned(),
        ),
        (totals.unpriced_requests, "Counted without a cost: # to a model with no known price.".to_owned()),
        (
            totals.unreported_requests,
            format!(
                "Counted without tokens or cost: # for which the provider reported no usage.{for_budgets}"
            ),
        ),
    ];
    with_counts(notes)
}

pub(super) fn of_log(sums: &SpendingSums, scope: &ReportScope) -> impl Iterator<Item = String> {
    let erased = (sums.erased_events > 0).then(|| {
        format!(
            "Left out: what erased people have spent, which the log no longer has. Erased events in the period: {}.",
            sums.erased_events
        )
    });
    let pruned = sums.pruned_before.as_ref().filter(|first| **first > scope.since).map(|first| {
        format!(
            "Left out: all before {} UTC, which retention has removed from the log.",
            Zone::UTC.short(first)
        )
    });
    erased.into_iter().chain(pruned)
}

/// Those that are about any request, each with their number in the place of its `#`.
fn with_counts(notes: impl IntoIterator<Item = (u64, String)>) -> Vec<String> {
    let write = |(count, note): (u64, String)| match count {
        0 => None,
        1 => Some(note.replacen('#', "1 request", 1)),
        _ => Some(note.replacen('#', &format!("{count} requests"), 1)),
    };
    notes.into_iter().filter_map(write).collect()
}
