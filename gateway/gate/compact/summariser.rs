//! Having the model write a summary, in as many hidden requests as its window needs.

use std::sync::Arc;

use super::size::Size;
use crate::conversation::summary::{
    Stage, Summary, Timeline, Transcript, instruction, successful_calls, summary_request, touched_files,
    users_requests,
};
use crate::event::CompactionCause;
use crate::gate::admit::check_budgets;
use crate::gate::failure::Failure;
use crate::gate::forward::{Forwarder, is_too_long, retry_delay};
use crate::gate::record::Journal;
use crate::gate::reply::ReplyWriter;
use crate::gate::rounds::HIDDEN_RETRY_DELAYS;
use crate::json::JsonBuf;
use crate::templates::template;
use crate::wire::history::joined_text;
use crate::wire::reply::{Reply, Round, Seed};
use crate::wire::summary::text_bytes;

/// For one summary, without the tries that follow an overload.
const MAX_REQUESTS: usize = 32;
/// A request starts with at least this much of the transcript, and gets half as much after each refusal.
const FIRST_PART_BYTES: usize = 2048;
const SMALLEST_PART_BYTES: usize = 256;
/// A summary, a list of files or a prompt may be this long, however small the window is.
const SHORT_TEXT_BYTES: usize = 500;

/// What a new summary has to achieve.
pub(super) struct Goal {
    pub stage: Stage,
    cause: CompactionCause,
    /// How many steps the earlier summary stands for, and how many the new one will.
    earlier: usize,
    replaced: usize,
    /// How long a request may be, in bytes.
    room: usize,
}

pub(super) struct Summariser<'a> {
    journal: &'a Arc<Journal>,
    forwarder: &'a Forwarder<'a>,
    timeline: &'a Timeline<'a>,
    goal: Goal,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NoSummary {
    #[error("the request for a summary has failed: {0}")]
    Failed(#[from] Failure),
    #[error("the provider finds even the request for a summary too long")]
    TooLong,
    #[error("the history is too long to be summarised in {MAX_REQUESTS} requests")]
    TooManyRequests,
    #[error("the model's summary {0}")]
    Unusable(&'static str),
    #[error("{0}")]
    Budget(String),
}

impl Goal {
    /// `None` if the history needs no new summary, or none would help. `limit` is in tokens.
    pub fn of(
        cause: CompactionCause,
        timeline: &Timeline<'_>,
        summary: Option<&(Stage, Summary)>,
        size: Size,
        limit: Option<usize>,
    ) -> Option<Self> {
        let (steps, earlier) = (timeline.step_count(), summary.map_or(0, |(_, own)| own.replaced));
        let latest = summary.map(|(stage, _)| *stage).filter(|stage| stage.steps == steps);
        let room = limit.map_or(usize::MAX, |limit| size.bytes_of(limit));
        let cut = |room: usize| timeline.cut(earlier, (room / 4).min(timeline.bytes_of(earlier..steps) / 2));
        if cause == CompactionCause::Size {
            if size.tokens < limit? || latest.is_some() || size.has_just_failed() {
                return None;
            }
            // Where the opening all but fills the window, there would be a summary at every step.
            let replaced = cut(room)
                .filter(|cut| earlier == 0 || timeline.bytes_of(earlier..*cut) >= size.bytes / 10)?;
            return Some(Self { stage: Stage { steps, is_whole: false }, cause, earlier, replaced, room });
        }
        if earlier >= steps || latest.is_some_and(|stage| stage.is_whole) {
            return None;
        }
        let room = room.min(size.bytes);
        let cut = cut(if latest.is_some() { 0 } else { room });
        // One result can be too long by itself.
        let last_is_most = timeline.bytes_of(steps - 1..steps) > size.bytes / 3 * 2;
        let takes_all = timeline.can_summarise_all() && (cut.is_none() || last_is_most);
        let replaced = if takes_all { steps } else { cut? };
        Some(Self {
            stage: Stage { steps, is_whole: takes_all || latest.is_some() },
            cause,
            earlier,
            replaced,
            room,
        })
    }

    /// For a text that may take one part in `parts` of a request.
    fn share(&self, parts: usize) -> usize {
        (self.room / parts).max(SHORT_TEXT_BYTES)
    }
}

impl<'a> Summariser<'a> {
    pub fn new(
        journal: &'a Arc<Journal>,
        forwarder: &'a Forwarder<'a>,
        timeline: &'a Timeline<'a>,
        goal: Goal,
    ) -> Self {
        Self { journal, forwarder, timeline, goal }
    }

    pub async fn write(
        mut self,
        earlier: Option<&Summary>,
        reply: &mut ReplyWriter,
    ) -> Result<Summary, NoSummary> {
        let text = self.summarise_steps(earlier.map(|own| own.text.clone()), reply).await?;
        let (plan, Self { timeline, goal, .. }) = (self.journal.plan(), &self);
        let request = timeline.request.edited(timeline.request.body);
        let request = request.with_text_calls(plan.caller.text_syntax.clone());
        let calls = successful_calls(&request, timeline.end_of(goal.replaced), &plan.caller);
        let (own, bytes) = (Arc::clone(plan), goal.share(40).min(8 << 10));
        let (queue, list) = (plan.work_queue(), move || touched_files(&calls, &own.caller, bytes));
        let files = reply.keep_alive(queue.costing(usize::MAX, list)).await.map_err(Failure::from)?;
        let replaced = &request.messages[timeline.end_of(0)..timeline.end_of(goal.replaced)];
        let requests = users_requests(&request, replaced, &plan.caller.profile, goal.share(8));
        let mut prompt = template!("summarised");
        if !requests.is_empty() {
            prompt =
                [prompt, template!("summarised-requests", requests = requests.join("\n\n---\n\n"))].join(" ");
        }
        let stamp = plan.current_stamp();
        let [text, files, prompt] = [text, files, prompt].map(|text| stamp.masked(text));
        Ok(Summary { replaced: goal.replaced, seen: goal.stage.steps, text, files, prompt })
    }

    /// Each request has the summary so far, and as many of the next steps as fit.
    async fn summarise_steps(
        &mut self,
        mut so_far: Option<String>,
        reply: &mut ReplyWriter,
    ) -> Result<String, NoSummary> {
        let (timeline, request) = (self.timeline, self.timeline.request);
        let (mut opening, mut rest) = (Transcript::default(), Transcript::default());
        opening.add(request.api, &request.messages[..timeline.end_of(0)]);
        rest.add(request.api, timeline.messages_of(self.goal.earlier..self.goal.replaced));
        let mut least = FIRST_PART_BYTES;
        for _ in 0..MAX_REQUESTS {
            let (room, (task, _)) = (self.goal.room, opening.start(self.goal.share(8)));
            let (words, tokens) = ((room / 50).clamp(100, 1500), (room / 20).clamp(256, 4096));
            let body_with = |steps: &str| {
                summary_request(request, &instruction(&task, so_far.as_deref(), steps, words), tokens)
            };
            let (steps, count) = rest.start(room.saturating_sub(text_bytes(body_with("").view())).max(least));
            let body = body_with(&steps);
            let sent_bytes = text_bytes(body.view());
            match self.ask(&body, reply).await {
                Ok(round) => {
                    let text = self.text_of(&round)?;
                    rest.advance(count);
                    if rest.is_empty() {
                        return Ok(text);
                    }
                    so_far = Some(text);
                }
                // The window is smaller than it seemed, so fewer steps can stay, too.
                Err(NoSummary::TooLong) if steps.len() > SMALLEST_PART_BYTES => {
                    (self.goal.room, least) = (sent_bytes - steps.len() / 2, least.min(steps.len()) / 2);
                    let replaced = timeline
                        .cut(self.goal.replaced - 1, self.goal.room / 4)
                        .unwrap_or(self.goal.replaced);
                    rest.add(request.api, timeline.messages_of(self.goal.replaced..replaced));
                    self.goal.replaced = replaced;
                }
                Err(error) => return Err(error),
            }
        }
        Err(NoSummary::TooManyRequests)
    }

    /// The response goes to no agent, so no call in it is ever released.
    async fn ask(&self, body: &JsonBuf, reply: &mut ReplyWriter) -> Result<Round, NoSummary> {
        let (plan, mut delays) = (self.journal.plan(), HIDDEN_RETRY_DELAYS.into_iter());
        if plan.has_budget {
            reply.keep_alive(self.journal.record(Vec::new(), ())).await.map_err(Failure::from)?;
            let spent = reply
                .keep_alive(check_budgets(plan, self.journal.log(), &mut Vec::new()))
                .await
                .map_err(Failure::from)?;
            spent.map_or(Ok(()), |halt| Err(NoSummary::Budget(halt.reason)))?;
        }
        loop {
            let failure = match reply.keep_alive(self.forwarder.send_own(self.timeline.request, body)).await {
                Ok(response) => {
                    let unseen = Reply::new(plan.api, reply.framing_of(response.headers()), Seed::default());
                    match reply.keep_alive(response.read_unseen(unseen)).await {
                        Ok(round) => return Ok(round),
                        Err(failure) => failure,
                    }
                }
                Err(failure) => failure,
            };
            let (failure, false) = reply.keep_alive(is_too_long(failure)).await else {
                return Err(NoSummary::TooLong);
            };
            let delay = delays.next().and_then(|usual| retry_delay(&failure, usual)).ok_or(failure)?;
            self.journal.add_wait(delay);
            reply.keep_alive(tokio::time::sleep(delay)).await;
        }
    }

    fn text_of(&self, round: &Round) -> Result<String, NoSummary> {
        let (api, choice) = (self.timeline.request.api, round.choices.first());
        let entries = choice.iter().flat_map(|choice| &choice.message);
        let messages: Vec<_> = entries.map(|entry| api.read_message(entry.view())).collect();
        let text = joined_text(messages.iter().flat_map(|message| message.pieces())).trim().to_owned();
        let Some(choice) = choice.filter(|_| !text.is_empty()) else {
            return Err(NoSummary::Unusable("is empty"));
        };
        let has_call = choice.calls.iter().any(|call| !call.cut_off);
        let fault = match has_call {
            _ if round.is_censored => Some("was stopped or changed by a guardrail"),
            // The words beside a call may only announce it. They have to do once the agent would get an error.
            true if self.goal.cause == CompactionCause::Size => Some("has a call"),
            false if !choice.is_finished => Some("was cut off or refused"),
            _ => (text.len() > self.goal.share(2).max(FIRST_PART_BYTES)).then_some("is too long to help"),
        };
        fault.map_or(Ok(text), |fault| Err(NoSummary::Unusable(fault)))
    }
}
