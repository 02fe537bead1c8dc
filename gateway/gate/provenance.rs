//! The provenance phase: noting what the new steps of a history have read, and what the person has written in them.

use std::cell::OnceCell;
use std::sync::Arc;

use bytes::Bytes;

use super::failure::Failure;
use super::plan::Plan;
use super::record::Journal;
use super::standing::Standing;
use crate::cache::{Cache, Fact};
use crate::conversation::provenance::{
    AuthorMark, NoteReader, Opening, Progress, SessionKeys, Voice, setup_text,
};
use crate::conversation::{Index, Key, RecordKeys, Records, SentResult, StateValues, take_record};
use crate::engine::setup_on_disk;
use crate::policy::budget::{Budget, MAX_MEMORY, MAX_WORK};
use crate::policy::provenance::Note;
use crate::store::{Change, StoreError};
use crate::wire::history::{Chain, Request};
use crate::wire::reply::Call;

/// For the steps of one history that have not been read yet.
const HISTORY_WORK: usize = 4 * MAX_WORK;

/// The keys that the restore phase looks up for this one.
pub(super) struct MarkKeys {
    session: SessionKeys,
    opening: Arc<Opening>,
}

/// The store has the record.
struct Stored;

/// What reading a history needs beside the request.
struct Reading {
    plan: Arc<Plan>,
    voice: Voice,
    is_marked: bool,
    results: Vec<SentResult>,
    held: Vec<Call>,
}

impl MarkKeys {
    pub fn of(plan: &Plan, request: &Request<'_>) -> Self {
        let Plan { who, caller, .. } = plan;
        Self {
            session: SessionKeys::new(&who.principal, &who.session, &caller.agent_id),
            opening: Opening::of(request, &who.principal, &caller.profile),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Key> {
        let SessionKeys { outside, setup, agents_setup } = self.session;
        [outside, setup, agents_setup].into_iter().chain(self.opening.author_keys.iter().map(|(key, _)| *key))
    }
}

pub(super) async fn follow(
    journal: &Journal,
    body: &Bytes,
    request: &Request<'_>,
    records: &Records,
    (keys, mut marks): (MarkKeys, StateValues),
) -> Result<Standing, Failure> {
    let plan = journal.plan();
    let (mut standing, voice) = find_session(plan, request, &keys, &mut marks);
    standing.opening = Some(keys.opening);
    let mut keys = keys.session;
    if let Some(session) = &standing.borrowed_session {
        keys = SessionKeys::new(&plan.who.principal, session, &plan.caller.agent_id);
        let found = journal.store().recall(vec![keys.outside, keys.setup, keys.agents_setup]).await?;
        marks = found.into_iter().map(|record| (record.key, record.value)).collect();
    }
    let is_marked = marks.contains_key(&keys.outside);
    let cache = request.cache.within([standing.session(plan), request.outline.chain_id()]).within([
        plan.caller.profile.serial.as_ref(),
        plan.config.sources.serial.as_ref(),
        &[u8::from(voice.is_delegated)],
    ]);
    let reading = Reading {
        plan: Arc::clone(plan),
        is_marked: is_marked && standing.has_stored_notes,
        voice: Voice { may_open_with_summary: voice.may_open_with_summary && is_marked, ..voice },
        results: records.results.iter().map(|result| result.sent).collect(),
        held: records.continuation.as_ref().map(|earlier| earlier.released(plan.api)).unwrap_or_default(),
    };
    standing.voice =
        (!standing.has_stored_notes && reading.voice.is_delegated).then(|| reading.voice.clone().into());
    let index = Index::of(request);
    let (start, before) =
        index.latest::<Progress>(&cache).map_or_else(Default::default, |(at, own)| (at + 1, (*own).clone()));
    let budget = Budget::quick();
    let (mut notes, mut after) = reading.read(request, &index, start, before.clone(), &budget);
    if budget.check().is_err() {
        let (body, before) = (body.clone(), before.clone());
        let read = move || {
            let Ok(request) = reading.plan.read_again(&body) else { return Default::default() };
            reading.read(
                &request,
                &Index::of(&request),
                start,
                before,
                &Budget::new(HISTORY_WORK, MAX_MEMORY),
            )
        };
        (notes, after) = Box::pin(plan.work_queue().costing(usize::MAX, read)).await?;
    }
    let progress = after.last().unwrap_or(&before);
    standing.has_stored_notes |= progress.has_delegated;
    standing.is_outside = progress.is_outside || (is_marked && standing.has_stored_notes);
    standing.has_stored_setup = marks.contains_key(&keys.setup);
    let mut urgent = Vec::new();
    if standing.is_outside && (!is_marked || standing.borrowed_session.is_some()) {
        urgent.extend(standing.outside_marks(plan));
    }
    if standing.is_outside && !marks.contains_key(&keys.agents_setup) && !plan.caller.is_side_request() {
        let (is_first, is_sub_agent) = (!standing.has_stored_setup, plan.caller.parent.is_some());
        // A sub-agent that is started afterwards may have a system prompt that the model has written.
        if is_first || !is_sub_agent {
            notes.extend(Box::pin(setup_notes(plan, request, &progress.kept, is_first)).await?);
        }
        urgent
            .extend([keys.setup, keys.agents_setup].map(|key| Change::RememberFirst(plan.state(key, &true))));
        standing.has_stored_setup = true;
    } else if request.outline.chain == Some(Chain::Start) && !is_marked {
        // Later requests may not have it.
        notes.push(Note::setup(&setup_text(request, &plan.caller.profile), true));
    }
    match store(journal, &request.cache, &mut standing, notes, urgent).await {
        Ok(()) => index
            .latest_steps(start)
            .rev()
            .zip(after.into_iter().rev())
            .for_each(|((_, digest), own)| drop(cache.insert(digest, own))),
        Err(error) if plan.is_observing() => {
            journal.log().count_failure("a note of outside content is missing", &error)
        }
        Err(error) => return Err(error.into()),
    }
    Ok(standing)
}

/// All the notes of a history, for a conversation whose notes cannot be told from others in the store.
pub(super) fn notes_of_history(plan: &Arc<Plan>, request: &Request<'_>, standing: &Standing) -> Vec<Note> {
    let voice = standing.voice.as_deref().cloned().unwrap_or_default();
    let results = RecordKeys::of(&plan.who.principal, &plan.caller, request).results;
    let reading = Reading { plan: Arc::clone(plan), voice, is_marked: false, results, held: Vec::new() };
    reading
        .read(request, &Index::of(request), 0, Progress::default(), &Budget::new(HISTORY_WORK, MAX_MEMORY))
        .0
}

/// Another principal's files are on another machine.
pub(super) fn disk_notes(plan: &Plan, known: &[Note]) -> Vec<Note> {
    if plan.identity.is_local() {
        setup_on_disk(&plan.caller.place, known).unwrap_or_default()
    } else {
        Vec::new()
    }
}

/// A summary or a task that a model has written leads to the session in which it did.
fn find_session(
    plan: &Plan,
    request: &Request<'_>,
    keys: &MarkKeys,
    marks: &mut StateValues,
) -> (Standing, Voice) {
    let Plan { caller, who, .. } = plan;
    let mut voice =
        Voice { is_delegated: caller.parent.is_some() || caller.is_side_request(), ..Voice::default() };
    let mut linked = None;
    for (key, position) in &keys.opening.author_keys {
        let Some(mark) = take_record::<AuthorMark>(marks, *key) else { continue };
        // A client that names its sessions gives a sub-agent that of its parent.
        let is_told = plan.header("x-toolgate-session").is_some() || caller.parent.is_some();
        if !mark.is_task || !is_told || mark.session == who.session {
            voice.is_delegated |= mark.is_task;
            voice.written_by_model.push(*position);
            linked.get_or_insert(mark.session);
        }
    }
    let has_stored_notes = linked.is_some() || caller.has_session || request.outline.chain.is_some();
    voice.may_open_with_summary = has_stored_notes && linked.is_none() && !keys.opening.has_summary;
    let marked =
        marks.get(&keys.session.outside).and_then(|value| serde_json::from_str::<String>(value).ok());
    // Conversations without a session share their mark with all that have the same opening.
    let session =
        if caller.has_session { marked.or(linked) } else { linked.or(marked.filter(|_| has_stored_notes)) };
    let borrowed = session.filter(|session| *session != who.session);
    (Standing { borrowed_session: borrowed.map(Into::into), has_stored_notes, ..Standing::default() }, voice)
}

async fn setup_notes(
    plan: &Arc<Plan>,
    request: &Request<'_>,
    known: &Arc<[Note]>,
    is_first: bool,
) -> Result<Vec<Note>, Failure> {
    let (own, known, text) = (Arc::clone(plan), Arc::clone(known), setup_text(request, &plan.caller.profile));
    let read = move || {
        let on_disk = if is_first { disk_notes(&own, &known) } else { Vec::new() };
        on_disk.into_iter().chain([Note::setup(&text, is_first)]).collect()
    };
    Ok(plan.work_queue().costing(usize::MAX, read).await?)
}

/// Outside content is on disk before the model gets it. The other notes go with the request's next commit.
async fn store(
    journal: &Journal,
    cache: &Cache,
    standing: &mut Standing,
    notes: Vec<Note>,
    mut urgent: Vec<Change>,
) -> Result<(), StoreError> {
    let with_records = notes.into_iter().map(|note| (standing.record_of(journal.plan(), &note), note));
    let (records, notes): (Vec<_>, Vec<_>) =
        with_records.filter(|(record, _)| cache.get::<Stored>(cache.digest(record.key)).is_none()).unzip();
    let digests: Vec<_> = records.iter().map(|record| cache.digest(record.key)).collect();
    let changes = records.into_iter().map(Change::RememberFirst);
    let can_wait =
        |note: &Note| matches!(note, Note::Prompt { is_certain: true, .. } | Note::FilesRead { .. });
    if urgent.is_empty() && notes.iter().all(can_wait) {
        journal.add(changes);
        standing.unstored = (!notes.is_empty()).then(|| notes.into());
    } else {
        urgent.extend(changes);
        journal.store().commit(urgent).await?;
    }
    digests.into_iter().for_each(|digest| drop(cache.insert(digest, Stored)));
    Ok(())
}

impl Reading {
    /// The notes of the steps from `start` on, and where the history stands after each.
    fn read(
        &self,
        request: &Request<'_>,
        index: &Index<'_>,
        start: usize,
        mut progress: Progress,
        budget: &Budget,
    ) -> (Vec<Note>, Vec<Progress>) {
        let Self { plan, voice, is_marked, results, held } = self;
        let reader = NoteReader {
            request,
            caller: &plan.caller,
            sources: &plan.config.sources,
            stamp: &plan.current_stamp(),
            voice,
            is_marked: *is_marked,
            results,
            held,
            written: OnceCell::new(),
        };
        let (mut notes, mut after) = (Vec::new(), Vec::new());
        for (number, step) in index.ranges().enumerate().skip(start) {
            notes.extend(reader.read(number, step, &mut progress, budget));
            after.push(progress.clone());
        }
        (notes, after)
    }
}

impl Fact for Stored {
    fn heap_bytes(&self) -> usize {
        0
    }
}
