//! Finding the summary that a history has, and deciding when it needs a new one.

use std::sync::Arc;

use serde_json::Value;

use super::size::Size;
use super::summariser::{Goal, Summariser};
use crate::conversation::summary::{Stage, Summary, Timeline};
use crate::conversation::{Key, StateValues, take_record};
use crate::event::{self, CompactionCause};
use crate::gate::failure::Failure;
use crate::gate::forward::{Forwarder, is_too_long};
use crate::gate::hooks::RequestHooks;
use crate::gate::inbound::Purpose;
use crate::gate::locks::KeyedLocks;
use crate::gate::record::Journal;
use crate::gate::reply::ReplyWriter;
use crate::gate::rounds::Rounds;
use crate::hooks::{HookEvent, MergedReply};
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::policy::compaction::CompactionSettings;
use crate::store::{Change, StoreError};
use crate::wire::history::Request;
use crate::wire::reply::Round;
use crate::wire::summary::{is_held_in_part, output_limit, text_bytes};

/// How many steps back a stored size is looked for. A step that ends in an error has none.
const SIZED_STEPS: usize = 4;

pub(in crate::gate) struct Compactor<'a> {
    journal: &'a Arc<Journal>,
    hooks: &'a RequestHooks,
    locks: &'a KeyedLocks,
    /// `None` where compaction is off.
    settings: Option<CompactionSettings>,
    /// Of the request that is being sent, and where to store that.
    sent: Option<Box<(Key, Size)>>,
    /// The provider's next refusal is final.
    has_given_up: bool,
}

/// What the store has for a history.
struct Found {
    summary: Option<(Stage, Summary)>,
    /// Of the history with that summary.
    size: Size,
}

impl<'a> Compactor<'a> {
    pub fn new(journal: &'a Arc<Journal>, hooks: &'a RequestHooks, locks: &'a KeyedLocks) -> Self {
        let plan = journal.plan();
        let settings = plan.config.compaction_for(&plan.target.name, &plan.caller.profile);
        let has_history = !matches!(plan.purpose, Purpose::Cache | Purpose::Search);
        Self {
            journal,
            hooks,
            locks,
            settings: settings.filter(|_| has_history),
            sent: None,
            has_given_up: false,
        }
    }

    /// Gives the forwarder the summary for the next request, which is a new one if the history is near the limit.
    pub async fn prepare(
        &mut self,
        forwarder: &mut Forwarder<'_>,
        rounds: &mut Rounds<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<(), Failure> {
        // Another try of a request goes out as the last one was prepared.
        let Some(settings) = self.settings.filter(|_| self.sent.is_none()) else { return Ok(()) };
        self.has_given_up = false;
        Box::pin(self.compact(CompactionCause::Size, settings, forwarder, rounds, reply)).await.map(drop)
    }

    /// After a round has failed. Returns the failure, unless the history was too long, and is shorter now.
    pub async fn recover(
        &mut self,
        failure: Failure,
        forwarder: &mut Forwarder<'_>,
        rounds: &mut Rounds<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<Option<Failure>, Failure> {
        let Some(settings) = self.settings.filter(|_| !self.has_given_up && !reply.shows_content()) else {
            return Ok(Some(failure));
        };
        let is_in_response = matches!(failure, Failure::Unreadable(_));
        let (failure, is_too_long) = reply.keep_alive(is_too_long(failure)).await;
        if !is_too_long || !self.compact(CompactionCause::Refusal, settings, forwarder, rounds, reply).await?
        {
            return Ok(Some(failure));
        }
        self.has_given_up = true;
        if is_in_response {
            reply.splice(self.journal.record(Vec::new(), Vec::new()).await?).await;
        }
        Ok(None)
    }

    /// The size goes with the round's own commit.
    pub fn note_usage(&mut self, round: &Round) {
        let plan = self.journal.plan();
        if let Some((key, size)) = self.sent.take().map(|sent| *sent) {
            self.journal.add([Change::Remember(plan.state(key, &size.as_reported(round)))]);
        }
    }

    /// Returns whether the forwarder has another summary than before.
    async fn compact(
        &mut self,
        cause: CompactionCause,
        settings: CompactionSettings,
        forwarder: &mut Forwarder<'_>,
        rounds: &mut Rounds<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<bool, Failure> {
        let plan = self.journal.plan();
        let _span = plan.span.child("compact");
        let own = rounds.history.request();
        if !own.outline.chain_id().is_empty() {
            return Ok(false);
        }
        let body = reply.keep_alive(forwarder.whole_body(rounds)).await?;
        let request = own.edited(body.as_ref().map_or(own.body, JsonBuf::view));
        let timeline = Timeline::of(&request);
        if is_held_in_part(timeline.request) {
            return Ok(false);
        }
        let keys = timeline.keys(&plan.who.principal);
        let (latest, upstream) = (keys[keys.len() - 2].1, forwarder.upstream());
        let model = plan.config.model_behind(&upstream.target.name, &upstream.model);
        let window = settings.window.or_else(|| plan.config.prices.window(model));
        let output = output_limit(timeline.request).unwrap_or_default();
        let limit = window.map(|window| settings.limit(window, output));
        // Observe mode edits nothing, and an agent has to learn that its own summary's request is too long.
        let may_summarise =
            plan.purpose.generates() && !plan.caller.is_side_request() && !plan.is_observing();
        let goal_for = |found: &Found| {
            let is_new = cause == CompactionCause::Size || found.summary() == forwarder.summary.as_deref();
            Goal::of(cause, &timeline, found.summary.as_ref(), found.size, limit)
                .filter(|_| may_summarise && is_new)
        };
        let mut found = reply.keep_alive(self.find(&timeline, &keys)).await?;
        let mut is_reply_open = false;
        if goal_for(&found).is_some() {
            reply.open_soon();
            // A retry waits here, and then finds the summary of its first try.
            let _lock = reply.keep_alive(self.locks.lock(latest)).await;
            found = reply.keep_alive(self.find(&timeline, &keys)).await?;
            if let Some(goal) = goal_for(&found) {
                let event = event::Compaction {
                    upstream: upstream.target.name.clone(),
                    model: upstream.model.clone(),
                    cause,
                    tokens: found.size.tokens,
                    window,
                    ..event::Compaction::default()
                };
                let key = keys[keys.len() - if goal.stage.is_whole { 1 } else { 2 }].1;
                let (stage, summariser) =
                    (goal.stage, Summariser::new(self.journal, forwarder, &timeline, goal));
                match self.summarise(summariser, found.summary(), key, event, reply).await? {
                    Some(summary) => found = Found::new(timeline.request, Some((stage, summary)), found.size),
                    None => found.size.failed_at = Some(found.size.bytes),
                }
            }
            is_reply_open = reply.is_open();
        }
        let has_changed = found.summary() != forwarder.summary.as_deref();
        self.sent = Some(Box::new((Size::key(latest), found.size)));
        forwarder.summary = found.summary.map(|(_, summary)| summary.into());
        rounds.is_reply_open |= is_reply_open;
        Ok(has_changed)
    }

    async fn find(&self, timeline: &Timeline<'_>, keys: &[(Stage, Key)]) -> Result<Found, StoreError> {
        let session = &self.journal.plan().who.session;
        // Not this request's own size, since a retry has to come to the same decision.
        let earlier = keys.iter().rev().filter(|(stage, _)| !stage.is_whole).skip(1).take(SIZED_STEPS);
        let sizes: Vec<_> = earlier.map(|(stage, key)| (stage.steps, Size::key(*key))).collect();
        let wanted = keys.iter().map(|(_, key)| *key).chain(sizes.iter().map(|(_, key)| *key));
        let records = self.journal.store().recall(wanted.collect()).await?;
        let foreign = records.iter().filter(|record| record.session != *session);
        self.journal.add(foreign.map(|record| Change::Adopt(record.key, session.clone())));
        let mut values: StateValues = records.into_iter().map(|record| (record.key, record.value)).collect();
        let summary =
            keys.iter().rev().find_map(|(stage, key)| Some((*stage, take_record(&mut values, *key)?)));
        let since = summary.as_ref().map_or(0, |(stage, _)| stage.steps);
        let mut usable = sizes.into_iter().filter(|(steps, _)| *steps >= since);
        let size: Size = usable.find_map(|(_, key)| take_record(&mut values, key)).unwrap_or_default();
        let mut found = Found::new(timeline.request, summary, size);
        found.size.failed_at = size.failed_at;
        Ok(found)
    }

    /// Runs the hooks, has the summary written, and stores it. `None` if there is none, and the log says why.
    async fn summarise(
        &mut self,
        summariser: Summariser<'_>,
        earlier: Option<&Summary>,
        key: Key,
        event: event::Compaction,
        reply: &mut ReplyWriter,
    ) -> Result<Option<Summary>, Failure> {
        let (journal, plan) = (self.journal, self.journal.plan());
        let runs = reply.keep_alive(self.hooks.run(HookEvent::Compaction { trigger: "auto" })).await;
        journal.add(self.hooks.audit_events(&runs).map(Change::from));
        let merged = MergedReply::new(&runs, &Value::Null);
        self.has_given_up |= merged.effect >= Some(Effect::Deny);
        let written = match merged.effect {
            Some(Effect::Deny | Effect::Halt) => {
                let reason = merged.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
                Err(format!("a PreCompact hook has denied it{reason}"))
            }
            _ => summariser.write(earlier, reply).await.map_err(|error| error.to_string()),
        };
        let logged = |event: event::Compaction| plan.event(event).in_round(plan.reference);
        let summary = match written {
            Ok(summary) => summary,
            Err(error) => {
                tracing::warn!("a history is not compacted: {}", event::shown(&plan.stamp.masked(&*error)));
                let event = logged(event::Compaction { error: Some(error), ..event });
                reply.keep_alive(journal.note(vec![event.into()])).await;
                return Ok(None);
            }
        };
        let (summarised_steps, kept_steps) = (Some(summary.replaced), Some(summary.seen - summary.replaced));
        let event = logged(event::Compaction { applied: true, summarised_steps, kept_steps, ..event });
        let record = plan.state(key, &summary);
        // Another replica may have been faster. Then its summary holds, and it has logged that.
        let changes =
            vec![Change::EventOnce(record.clone(), event.serialize()), Change::RememberFirst(record)];
        reply.keep_alive(journal.record(Vec::new(), ())).await?;
        let mut stored = reply.keep_alive(journal.store().commit(changes)).await?;
        Ok(take_record(&mut stored, key))
    }
}

impl Found {
    /// `before` is the size of an earlier request of the conversation.
    fn new(request: &Request<'_>, summary: Option<(Stage, Summary)>, before: Size) -> Self {
        let body = summary.as_ref().and_then(|(_, summary)| summary.apply(request));
        let bytes = text_bytes(body.as_ref().map_or(request.body, JsonBuf::view));
        // After a new summary, little is left of what was counted.
        let before = if bytes < before.bytes / 4 * 3 { Size::default() } else { before };
        Self { summary, size: Size { failed_at: None, ..before.grown_to(bytes) } }
    }

    fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref().map(|(_, summary)| summary)
    }
}
