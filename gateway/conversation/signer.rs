//! Signing one step, in three parts of rising cost. Each is cached by the step's content.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::steps::{Label, Position, calls_in, pair, pieces_of};
use crate::agents::{Caller, Profile, read_call};
use crate::cache::{Cache, Digest, Fact};
use crate::json::JsonBuf;
use crate::policy::budget::Budget;
use crate::policy::loops::{Loops, essence, sign};
use crate::policy::path::Place;
use crate::wire::Api;
use crate::wire::history::{Kind, Message, Request, Side, ToolResult};
use crate::wire::reply::Call;

/// A longer result is not compared as an error.
const MAX_ERROR_BYTES: usize = 2048;
/// Most APIs have no mark for a failure, and a nudge too many does little harm.
static LOOKS_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\A[[:punct:]\s]*(error|fatal|failed|traceback)|\A.*(error:|not found|no such file|permission denied)")
        .expect("the expression is valid")
});

/// The work that reading any step's calls may take. It is ample for an ordinary command.
const USUAL_WORK: usize = 250_000;
/// A step may take this much while its history's allowance lasts.
const MAX_STEP_WORK: usize = 10_000_000;
const MAX_STEP_MEMORY: usize = 16 << 20;
/// For all that the steps of one history take beyond the usual.
const HISTORY_WORK: usize = 100_000_000;

pub struct Signer<'a> {
    api: Api,
    pub(super) profile: &'a Profile,
    pub(super) loops: &'a Loops,
    /// Without the current folder, which would change what earlier steps come to.
    place: Place,
    cache: Cache,
}

/// What tells whether a step may be a repeat at all.
pub(super) struct CallSignature {
    pub calls: String,
    pub tool: String,
    pub error: Option<String>,
}

pub(super) struct ResultSignature {
    pub results: String,
    /// The result that would take a nudge, counted from the step's first message.
    pub last_result: Option<Position>,
}

/// What only reading a step's calls tells. Calls that are too costly to read count as any others do.
pub(super) struct CallTraits {
    pub is_exempt: bool,
    pub is_wait: bool,
    work: usize,
}

/// What is left of [`HISTORY_WORK`]. A step that is cached is charged all the same, so the cache changes no result.
pub(super) struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(HISTORY_WORK)
    }
}

impl<'a> Signer<'a> {
    pub fn new(request: &Request<'_>, caller: &'a Caller, loops: &'a Loops) -> Self {
        let (root, home) = (caller.place.root.as_deref(), caller.place.local_home.as_deref());
        let cache = request
            .cache
            .within([caller.profile.serial])
            .within([root, home].map(Option::unwrap_or_default))
            .within(loops.exempt.iter().map(|pattern| &pattern.text));
        Self { api: request.api, profile: &caller.profile, loops, place: Place::new(root, root, home), cache }
    }

    /// `step` is the model's messages, and then the agent's.
    pub(super) fn calls(&self, step: &[Message<'_>]) -> Arc<CallSignature> {
        self.cache.get_or_insert_with(self.digest(step), || {
            let (calls, results) = self.paired(step);
            let error = calls.iter().zip(&results).find_map(|(call, result)| {
                let (_, result) = result
                    .as_ref()
                    .filter(|(_, own)| own.content.raw().len() <= MAX_ERROR_BYTES && !is_refusal(own))?;
                let text = result.text();
                (looks_failed(&text) || self.profile.has_failed(result))
                    .then(|| sign([&call.name, &self.profile.steady(text)]))
            });
            let tool = calls.first().map(|call| call.name.clone()).unwrap_or_default();
            let texts = calls.into_iter().flat_map(|call| [call.name, essence(call.input.into_string())]);
            CallSignature { calls: sign(texts), tool, error }
        })
    }

    pub(super) fn results(&self, step: &[Message<'_>]) -> Arc<ResultSignature> {
        self.cache.get_or_insert_with(self.digest(step), || {
            let (_, results) = self.paired(step);
            let steady = results.iter().map(|result| {
                result.as_ref().map(|(_, own)| self.profile.steady(own.text())).unwrap_or_default()
            });
            let last = results.iter().flatten().rfind(|(_, result)| !is_refusal(result));
            ResultSignature { results: sign(steady), last_result: last.map(|(position, _)| *position) }
        })
    }

    pub(super) fn traits(&self, step: &[Message<'_>], allowance: &mut Allowance) -> Arc<CallTraits> {
        let reply = &step[..reply_length(step)];
        let limit = if allowance.0 >= MAX_STEP_WORK { MAX_STEP_WORK } else { USUAL_WORK };
        let content = self.cache.join(self.digest(reply), self.cache.digest(limit.to_le_bytes()));
        let traits = self.cache.get_or_insert_with(content, || self.read_calls(reply, limit));
        allowance.0 -= traits.work.saturating_sub(USUAL_WORK);
        traits
    }

    /// The calls without their JSON, which is as large as their input and not read here.
    fn inputs(&self, reply: &[Message<'_>]) -> Vec<Call> {
        calls_in(self.api, reply).into_iter().map(|call| Call { json: JsonBuf::default(), ..call }).collect()
    }

    fn read_calls(&self, reply: &[Message<'_>], limit: usize) -> CallTraits {
        let budget = Budget::new(limit, MAX_STEP_MEMORY);
        let read = |call: &Call| {
            budget.spend(call.input.as_str().len()).ok()?;
            read_call(self.profile, call.into(), &self.place, &budget).ok()
        };
        let calls = self.inputs(reply);
        let parts: Vec<_> = calls.iter().filter_map(read).flat_map(|reading| reading.parts).collect();
        let is_exempt =
            !parts.is_empty() && parts.iter().all(|part| self.loops.exempts(part, &self.place, &budget));
        let is_wait = parts.iter().any(|part| self.profile.is_wait(part));
        match budget.check() {
            Ok(()) => CallTraits { is_exempt, is_wait, work: limit - budget.work_left() },
            Err(_) => CallTraits { is_exempt: false, is_wait, work: limit },
        }
    }

    fn digest(&self, messages: &[Message<'_>]) -> Digest {
        self.cache.join_all(messages.iter().map(|message| message.digest(&self.cache)))
    }

    /// A step's calls, and the result that answers each.
    fn paired<'m>(&self, step: &'m [Message<'_>]) -> (Vec<Call>, Vec<Option<(Position, ToolResult<'m>)>>) {
        let (reply, answers) = step.split_at(reply_length(step));
        let calls = self.inputs(reply);
        let mut offered: Vec<_> = pieces_of(Kind::Result, answers)
            .map(|((at, within), piece)| {
                Some(((reply.len() + at, within), self.api.result(piece.json.view())))
            })
            .collect();
        let label = |(_, result): &(Position, ToolResult<'_>)| Label {
            id: result.call_id.to_string(),
            name: result.name.to_string(),
        };
        let partners = pair(
            &calls.iter().map(Label::of_call).collect::<Vec<_>>(),
            &offered.iter().flatten().map(label).collect::<Vec<_>>(),
        );
        (calls, partners.into_iter().map(|partner| offered[partner?].take()).collect())
    }
}

fn reply_length(step: &[Message<'_>]) -> usize {
    step.iter().take_while(|message| message.side == Side::Model).count()
}

/// The gateway's own error results say what to do already, and went to the provider without a nudge.
pub(super) fn is_refusal(result: &ToolResult<'_>) -> bool {
    let raw = result.content.raw();
    raw[..raw.floor_char_boundary(64)].contains("\"toolgate ")
}

/// Whether a result starts as an error does.
pub fn looks_failed(text: &str) -> bool {
    LOOKS_FAILED.is_match(&text[..text.floor_char_boundary(MAX_ERROR_BYTES)])
}

impl Fact for CallSignature {
    fn heap_bytes(&self) -> usize {
        self.calls.len() + self.tool.len() + self.error.as_ref().map_or(0, String::len)
    }
}

impl Fact for ResultSignature {
    fn heap_bytes(&self) -> usize {
        self.results.len()
    }
}

impl Fact for CallTraits {
    fn heap_bytes(&self) -> usize {
        0
    }
}
