//! The secrets phase: learning the values that only their context gives away, before any of them could leave.

use std::collections::HashSet;
use std::sync::Arc;

use super::failure::Failure;
use super::plan::Plan;
use super::record::Journal;
use super::rounds::Rounds;
use crate::cache::{Cache, Digest, Fact};
use crate::conversation::secrets::{fingerprints, learn, record_key};
use crate::conversation::{Index, Key, Records, StateValues};
use crate::json::Json;
use crate::policy::secrets::{Fingerprint, KnownValues, assignments, placeholder};
use crate::store::{Change, StateRecord};
use crate::wire::history::{Request, Side};

/// Of a principal. Past that, the oldest are forgotten, unless a request's own history has them.
const MAX_STORED: usize = 512;
const MAX_IN_HISTORY: usize = 4096;
/// For one spelling. Any further text that had it is redacted after all.
const MAX_SENT_TEXTS: usize = 64;
/// What the system prompt has for a position in the history.
pub(super) const SYSTEM_POSITION: usize = usize::MAX;

/// What a request has taught, until the store has it.
pub(super) struct Lessons {
    stored: String,
    history: Arc<[Fingerprint]>,
    /// Those that the store lacks, each with its spelling, and whether the model has yet to answer its message.
    new: Vec<(Fingerprint, String, bool)>,
    /// Where the cache is to have `history`.
    place: (Cache, Vec<Digest>),
}

/// The fingerprints of a history's secrets up to the end of a step.
#[derive(Clone, Default)]
struct Progress(Arc<[Fingerprint]>);

/// What the restore phase looks up for this one.
pub(super) fn key(plan: &Plan) -> Option<Key> {
    plan.config.secrets.is_on().then(|| record_key(&plan.who.principal))
}

/// Reads the new steps. From here on, the request's events hide all that is known.
pub(super) async fn find(
    plan: &Arc<Plan>,
    request: &Request<'_>,
    records: &Records,
    stored: &mut StateValues,
) -> Result<Option<Box<Lessons>>, Failure> {
    let Some(key) = key(plan) else { return Ok(None) };
    let (stored, secrets) = (stored.remove(&key).unwrap_or_default(), &plan.config.secrets);
    let cache = request.cache.within([secrets.serial.as_ref(), plan.who.session.as_bytes()]);
    let index = Index::of(request);
    let (read, Progress(history)) =
        index.latest::<Progress>(&cache).map_or_else(Default::default, |(at, own)| (at + 1, (*own).clone()));
    let start = index.ranges().nth(read).map_or(request.messages.len(), |step| step.model.start);
    let results: Vec<_> =
        records.results.iter().map(|own| own.sent).filter(|own| own.position.0 >= start).collect();
    let held = records.continuation.as_ref().map(|earlier| earlier.released(plan.api)).unwrap_or_default();
    let learnt = learn(
        request,
        start,
        (&results, &held),
        secrets,
        plan.caller.place.cwd.as_deref().unwrap_or_default(),
    );
    let (first, last) =
        (learnt.iter().map(|own| own.position).min(), learnt.iter().map(|own| own.position).max());
    let mut later = Vec::new();
    for (step, digest) in index.latest_steps(read) {
        if first.is_none_or(|first| step.agent.end <= first) {
            cache.insert(digest, Progress(Arc::clone(&history)));
        } else if last.is_some_and(|last| last < step.agent.end) {
            later.push(digest);
        }
    }
    let place = (cache, later);
    let mut lessons = Lessons { stored, history, new: Vec::new(), place };
    if !learnt.is_empty() {
        let (own, latest) = (Arc::clone(plan), index.ranges().last().map_or(0, |step| step.agent.start));
        let add = move || {
            let (principal, session) = (&own.who.principal, &own.who.session);
            let each = learnt.iter().flat_map(|learnt| {
                let all = fingerprints(learnt, principal, session).into_iter();
                all.map(|(fingerprint, spelling)| (fingerprint, spelling, learnt.position >= latest))
            });
            lessons.add(each.collect());
            lessons
        };
        lessons = Box::pin(plan.work_queue().costing(usize::MAX, add)).await?;
    }
    lessons.apply(plan);
    if lessons.new.is_empty() {
        lessons.cache_progress();
        return Ok(None);
    }
    Ok(Some(lessons.into()))
}

/// Stores what is new, with the earlier messages in which the provider has had it already.
pub(super) async fn keep(
    journal: &Journal,
    lessons: Option<Box<Lessons>>,
    rounds: &Rounds<'_>,
) -> Result<(), Failure> {
    let (Some(mut lessons), plan) = (lessons, journal.plan()) else { return Ok(()) };
    lessons.note_sent(rounds);
    let new: Vec<_> = std::mem::take(&mut lessons.new).into_iter().map(|(own, ..)| own).collect();
    let added = lines(&new);
    lessons.stored += &added;
    let record = |value: String| StateRecord {
        key: record_key(&plan.who.principal),
        principal: plan.who.principal.clone(),
        session: String::new(),
        value,
    };
    let change = if lessons.stored.lines().count() > MAX_STORED {
        lessons.stored = lines(&most_needed(parse(&lessons.stored).collect()));
        Change::Remember(record(lessons.stored.clone()))
    } else {
        Change::Append(record(added))
    };
    lessons.apply(plan);
    match Box::pin(journal.store().commit(vec![change])).await {
        Ok(_) => lessons.cache_progress(),
        Err(error) if plan.is_observing() => {
            journal.log().count_failure("a secret's fingerprint is missing", &error)
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// For a request without a history.
pub fn stored_values(record: &str, principal: &str) -> KnownValues {
    KnownValues::new(parse(record), principal)
}

impl Lessons {
    fn add(&mut self, mut found: Vec<(Fingerprint, String, bool)>) {
        let known: HashSet<_> = self.history.iter().map(Fingerprint::identity).collect();
        found.retain(|(own, ..)| !known.contains(&own.identity()));
        let mut history: Vec<_> =
            self.history.iter().chain(found.iter().map(|(own, ..)| own)).cloned().collect();
        if history.len() > MAX_IN_HISTORY {
            history.sort_by_key(|own| !is_assigned(own));
            history.truncate(MAX_IN_HISTORY);
        }
        let stored: Vec<_> = parse(&self.stored).collect();
        let stored: HashSet<_> = stored.iter().map(Fingerprint::identity).collect();
        found.retain(|(own, ..)| !stored.contains(&own.identity()));
        (self.history, self.new) = (history.into(), found);
    }

    /// Puts all that is known in force for the request.
    fn apply(&self, plan: &Plan) {
        if self.stored.is_empty() && self.history.is_empty() {
            return;
        }
        let (cache, Plan { caller, who, .. }) = (&self.place.0, plan);
        let takes_all = !caller.has_session || caller.is_side_request();
        let parts = [self.stored.as_str(), if takes_all { "all" } else { "own" }].into_iter();
        let digest = cache.join_all(
            parts.chain(self.history.iter().map(|own| own.identity().0)).map(|own| cache.digest(own)),
        );
        plan.stamp.hide_known(cache.get_or_insert_with(digest, || {
            let holds = |own: &Fingerprint| {
                takes_all || own.word_of_session.as_ref().is_none_or(|own| *own == who.session)
            };
            KnownValues::new(
                parse(&self.stored).filter(holds).chain(self.history.iter().cloned()),
                &who.principal,
            )
        }));
    }

    fn cache_progress(&self) {
        let (cache, digests) = &self.place;
        digests.iter().for_each(|digest| drop(cache.insert(*digest, Progress(Arc::clone(&self.history)))));
    }

    /// A value that an older message gives away comes from a history that this store has not seen, so nothing is kept as it was.
    fn note_sent(&mut self, rounds: &Rounds<'_>) {
        let (own, restored) = (rounds.history.request(), rounds.history.body(&[]));
        let edited = restored.as_ref().map(|body| own.edited(body.view()));
        let request = edited.as_ref().unwrap_or(own);
        let Some(answered) = request.messages.iter().rposition(|message| message.side == Side::Model) else {
            return;
        };
        let messages =
            request.messages[..answered].iter().enumerate().filter(|(_, own)| own.side == Side::Agent);
        let slices =
            messages.map(|(at, own)| (at, own.source)).chain([(SYSTEM_POSITION, request.outline.system)]);
        let mut latest: Vec<_> =
            self.new.iter_mut().filter(|(.., is_latest)| *is_latest).map(|own| (own, 0)).collect();
        let Ok(search) = aho_corasick::AhoCorasick::new(latest.iter().map(|((_, spelling, _), _)| spelling))
        else {
            return;
        };
        for (position, slice) in slices {
            Json::with_strings(slice, |text| {
                let found: HashSet<_> =
                    search.find_overlapping_iter(text).map(|own| own.pattern().as_usize()).collect();
                for at in found {
                    let ((fingerprint, spelling, _), count) = &mut latest[at];
                    *count += 1;
                    if *count <= MAX_SENT_TEXTS {
                        fingerprint.add_sent(position, text, spelling);
                    }
                }
                None
            });
        }
    }
}

impl Fact for Progress {
    /// Later steps share the list, so only the first to have it pays.
    fn heap_bytes(&self) -> usize {
        if Arc::strong_count(&self.0) > 2 { 0 } else { self.0.iter().map(Fingerprint::bytes).sum() }
    }
}

/// The latest, and those of files before those of URLs, which any page can bring.
fn most_needed(mut all: Vec<Fingerprint>) -> Vec<Fingerprint> {
    all.sort_by_key(is_assigned);
    all.split_off(all.len().saturating_sub(MAX_STORED * 7 / 8))
}

fn is_assigned(own: &Fingerprint) -> bool {
    placeholder::id_in(&own.placeholder) == assignments::ID
}

fn parse(record: &str) -> impl Iterator<Item = Fingerprint> {
    let damaged = |error: &serde_json::Error| tracing::error!("a secret's fingerprint is damaged: {error}");
    record.lines().filter_map(move |line| serde_json::from_str(line).inspect_err(damaged).ok())
}

fn lines(all: &[Fingerprint]) -> String {
    all.iter().filter_map(|own| serde_json::to_string(own).ok()).map(|line| line + "\n").collect()
}
