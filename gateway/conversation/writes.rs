//! What a conversation's earlier calls have done to files.
//!
//! The request's history shows that for one agent, also for steps that this gateway never saw. The session's log shows it
//! for sub-agents, for steps that a compaction has dropped, and for a history that the provider holds. Both are used.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::results::answered_calls;
use super::signer::{is_refusal, looks_failed};
use crate::agents::{Caller, NativeCall, Profile, Profiles, read_call_after};
use crate::cache::Fact;
use crate::json::Json;
use crate::policy::budget::{Budget, MAX_MEMORY, MAX_WORK};
use crate::policy::path::Place;
use crate::policy::written::{Change, FollowedFile};
use crate::wire::history::Request;
use crate::wire::reply::Input;

/// Of each of the two sources. Past it, the oldest changes are left out.
const MAX_BYTES: usize = 16 << 20;
/// A result comes soon after its call.
const MAX_CALLS_BEFORE_RESULT: usize = 2048;

/// Reading any call of a history may take this much work, and some more for each of its bytes.
const USUAL_WORK: usize = 1_000_000;
const BYTE_WORK: usize = 64;
/// For all that the calls of one history take beyond that. The latest come first.
const HISTORY_WORK: usize = 4 * MAX_WORK;

/// The changes that a session's verdicts have released, as far as its log has been read.
#[derive(Clone, Default)]
pub struct LoggedWrites {
    /// Of the last event.
    pub position: u64,
    calls: Calls,
}

/// Those that change files, from the oldest on.
#[derive(Clone, Default)]
struct Calls {
    list: VecDeque<WritingCall>,
    bytes: usize,
}

#[derive(Clone)]
struct WritingCall {
    /// It may be empty, or used twice.
    id: Arc<str>,
    tool: Arc<str>,
    changes: Arc<[Change]>,
    /// `None` without a result.
    has_succeeded: Option<bool>,
}

struct CallChanges {
    changes: Arc<[Change]>,
    work: usize,
}

impl LoggedWrites {
    pub fn bytes(&self) -> usize {
        self.calls.bytes
    }

    /// `line` is the session's next event. `home` is that of a local agent.
    pub fn add(&mut self, position: u64, line: &str, profiles: &Profiles, home: Option<&str>) {
        self.position = position;
        let event = Json::parse(line).unwrap_or_default();
        let [kind, id, tool, effect, mode] = event.fields(["type", "call_id", "tool", "effect", "mode"]);
        if kind.text() == "result" {
            let has_failed = event.fields(["failed", "looks_failed"]).iter().any(|mark| mark.is_true());
            self.calls.answer(&id.text(), &tool.text(), !has_failed);
        } else if kind.text() == "verdict" && (effect.text() == "allow" || mode.text() == "observe") {
            let [namespace, input, rewritten, agent, cwd, project] =
                event.fields(["namespace", "input", "rewritten_input", "agent", "cwd", "project"]);
            let input = logged_input(if mode.text() == "observe" { input } else { rewritten.or(input) });
            let call = NativeCall { name: &tool.text(), namespace: &namespace.text(), input: &input };
            let profile = profiles.named(&agent.text()).unwrap_or(profiles.unknown());
            let place = Place::new(Some(&project.text()), Some(&cwd.text()), home);
            let changes = changes_of(profile, call, &place, &logged_files(event), &Budget::full()).into();
            self.calls.push(WritingCall {
                id: id.text().into(),
                tool: call.name.into(),
                changes,
                has_succeeded: None,
            });
        }
    }
}

impl Calls {
    fn push(&mut self, call: WritingCall) {
        if call.changes.is_empty() {
            return;
        }
        self.bytes += call.bytes();
        self.list.push_back(call);
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.list.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }

    /// Without ids, a result may be that of any open call of its tool, so only a failure is believed of all.
    fn answer(&mut self, id: &str, tool: &str, has_succeeded: bool) {
        let latest = self.list.iter_mut().rev().take(MAX_CALLS_BEFORE_RESULT);
        let is_own =
            |call: &WritingCall| if call.id.is_empty() { *call.tool == *tool } else { *call.id == *id };
        let mut open: Vec<_> = latest.filter(|call| call.has_succeeded.is_none() && is_own(call)).collect();
        let count = if has_succeeded { 1 } else { open.len() };
        // Of a call that was released twice, the agent has had the later. Calls without ids are answered in order.
        if open.first().is_some_and(|call| call.id.is_empty()) {
            open.reverse();
        }
        open.into_iter().take(count).for_each(|call| call.has_succeeded = Some(has_succeeded));
    }
}

impl WritingCall {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.id.len()
            + self.tool.len()
            + self.changes.iter().map(Change::bytes).sum::<usize>()
    }
}

impl Fact for CallChanges {
    fn heap_bytes(&self) -> usize {
        self.changes.iter().map(Change::bytes).sum()
    }
}

/// In the order in which they were made. Those of a call that has failed, or has no result yet, are not certain.
pub fn earlier_changes(request: &Request<'_>, caller: &Caller, logged: &LoggedWrites) -> Vec<Change> {
    let mut logged = logged.calls.clone();
    let shown = shown_calls(request, caller, &mut logged);
    let mut places: HashMap<&[Change], VecDeque<usize>> = HashMap::new();
    logged
        .list
        .iter()
        .enumerate()
        .for_each(|(at, call)| places.entry(&call.changes).or_default().push_back(at));
    // From the end, since a compaction has dropped the earlier ones of equal calls.
    let mut end = logged.list.len();
    let mut calls = Vec::new();
    let mut unlogged = Vec::new();
    for call in shown.list.iter().rev() {
        let own = places
            .get_mut(&*call.changes)
            .and_then(|own| std::iter::from_fn(|| own.pop_back()).find(|at| *at < end));
        let Some(at) = own else {
            unlogged.push(call);
            continue;
        };
        calls.extend(logged.list.range(at + 1..end).rev().chain(unlogged.drain(..)).chain([call]));
        end = at;
    }
    calls.extend(logged.list.range(..end).rev().chain(unlogged));
    let changes = calls.into_iter().rev().flat_map(|call| {
        let has_succeeded = call.has_succeeded == Some(true);
        call.changes
            .iter()
            .map(move |change| Change { is_certain: change.is_certain && has_succeeded, ..change.clone() })
    });
    changes.collect()
}

/// What a call does to files. One that is refused does nothing.
pub fn changes_of(
    profile: &Profile,
    call: NativeCall<'_>,
    place: &Place,
    earlier: &[Change],
    budget: &Budget,
) -> Vec<Change> {
    let reading = read_call_after(&|_| Ok(&[]), earlier, profile, call, place, budget);
    reading.map(|reading| reading.changes).unwrap_or_default()
}

/// The files that a verdict's call has used, as the changes that lead to them.
pub fn logged_files(verdict: Json<'_>) -> Vec<Change> {
    let files: Vec<FollowedFile> = serde_json::from_str(verdict.get("files").raw()).unwrap_or_default();
    files.into_iter().map(FollowedFile::into_change).collect()
}

pub fn logged_input(input: Json<'_>) -> Input {
    if input.is_string() { Input::Text(input.text().into_owned()) } else { Input::from_value(input) }
}

/// The result of a call that the provider holds goes to `logged`.
fn shown_calls(request: &Request<'_>, caller: &Caller, logged: &mut Calls) -> Calls {
    let answered: Vec<_> = answered_calls(request).filter(|(_, result)| !is_refusal(result)).collect();
    let mut changes =
        changes_from_latest(request, caller, answered.iter().rev().filter_map(|(call, _)| *call));
    let mut shown = Calls::default();
    for (call, result) in answered {
        let has_succeeded = || !caller.profile.has_failed(&result) && !looks_failed(&result.text());
        match call.and_then(|_| changes.pop()) {
            None => logged.answer(&result.call_id, &result.name, has_succeeded()),
            Some(changes) if changes.is_empty() => {}
            Some(changes) => {
                shown.push(WritingCall {
                    id: "".into(),
                    tool: "".into(),
                    changes,
                    has_succeeded: Some(has_succeeded()),
                });
            }
        }
    }
    shown
}

/// A call that is cached is charged all the same, so the cache changes no result.
fn changes_from_latest<'r>(
    request: &Request<'_>,
    caller: &Caller,
    calls: impl Iterator<Item = Json<'r>>,
) -> Vec<Arc<[Change]>> {
    let Place { root, cwd, local_home, .. } = &caller.place;
    let folders = [root, cwd, local_home].map(|folder| folder.as_deref().unwrap_or_default());
    let (cache, mut work_left) =
        (request.cache.within([caller.profile.serial]).within(folders), HISTORY_WORK);
    let changes = |call: Json<'_>| {
        let usual = MAX_WORK.min(USUAL_WORK + BYTE_WORK * call.raw().len());
        let limit = if work_left >= MAX_WORK { MAX_WORK } else { usual };
        let content = cache.join(cache.digest(call.raw()), cache.digest(limit.to_le_bytes()));
        let read = cache.get_or_insert_with(content, || {
            let (budget, call) = (Budget::new(limit, MAX_MEMORY), request.api.call(call));
            let changes = changes_of(&caller.profile, (&call).into(), &caller.place, &[], &budget).into();
            CallChanges { changes, work: budget.check().map_or(limit, |()| limit - budget.work_left()) }
        });
        work_left -= read.work.saturating_sub(usual);
        Arc::clone(&read.changes)
    };
    calls.map(changes).collect()
}
