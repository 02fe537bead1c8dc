//! The review phase: hooks see the prompts and the results that are new.

mod prompts;
mod quotes;
mod results;

use std::sync::Arc;

use super::failure::Failure;
use super::hooks::RequestHooks;
use super::outcome::Halt;
use super::record::Journal;
use super::restore::Restored;
use super::titles;
use crate::agents::SideRequest;
use crate::conversation::Records;
use crate::hooks::HookEvent;
use crate::wire::history::Request;

pub(super) use quotes::RecentPrompts;

pub(super) struct Reviewed {
    /// With a review for all that hooks have seen.
    pub records: Records,
    pub halt: Option<Halt>,
    /// The blocked prompts that a side request quotes.
    pub blocked_quotes: Vec<String>,
}

pub(super) async fn review(
    journal: &Journal,
    hooks: &Arc<RequestHooks>,
    recent: &RecentPrompts,
    request: &Request<'_>,
    Restored { mut records, result_lock, prompt_lock }: Restored,
) -> Result<Reviewed, Failure> {
    let plan = journal.plan();
    let _span = plan.span.child("review");
    journal.add(results::audit_events(plan, request, &records));
    if let Some(SideRequest::Compaction { is_manual }) = plan.caller.side_request {
        hooks
            .notify_once(
                HookEvent::Compaction { trigger: if is_manual { "manual" } else { "auto" } },
                request,
            )
            .await;
    }
    let block = prompts::review(journal, hooks, recent, request, &mut records).await?;
    drop(prompt_lock);
    journal.add(titles::of_prompts(plan, request, &records.prompts));
    if plan.is_observing() {
        results::observe(journal, hooks, request, &records, result_lock);
        records.drop_unedited_results();
        return Ok(Reviewed { records, halt: None, blocked_quotes: Vec::new() });
    }
    let halt = results::review(journal, hooks, request, &mut records).await?;
    drop(result_lock);
    records.drop_unedited_results();
    let blocked_quotes = recent.screen(plan, request, &records).await?;
    Ok(Reviewed { records, halt: block.or(halt), blocked_quotes })
}
