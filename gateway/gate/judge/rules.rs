//! Putting one request's calls to the engine: in place if that is quick, and otherwise on a worker thread.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::worktree_calls::WorktreeCalls;
use crate::agents::{EarlierCall, NativeCall, Refused};
use crate::approvals::CallPreview;
use crate::conversation::{LoggedWrites, changes_of, earlier_calls, earlier_changes};
use crate::engine::{Disk, Engine, Held, Judgement, Verdict, WorkQueue, WorkerError, previews};
use crate::gate::plan::Plan;
use crate::gate::record::Journal;
use crate::gate::session_writes::Unavailable;
use crate::policy::Effect;
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::written::Change;
use crate::wire::history::Request;
use crate::wire::reply::{Call, Choice, Input};

/// Of all the calls of one response.
const MAX_RESPONSE_CHANGES_BYTES: usize = 32 << 20;

pub(super) struct Rules<'a> {
    pub plan: &'a Arc<Plan>,
    pub queue: WorkQueue<'a>,
    journal: &'a Journal,
    conversation: Arc<Conversation>,
    /// Looked up when a call first has a use for it.
    written: OnceCell<Arc<Written>>,
}

/// What the earlier calls have done to files, and then what those of this response may do.
struct Written {
    changes: Vec<Change>,
    /// For each of the response's calls, how many of them come before it.
    ends: Vec<usize>,
}

/// Why a call is denied with no rule having decided.
#[derive(Debug, thiserror::Error)]
pub(super) enum NoRuling {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Worker(#[from] WorkerError),
    #[error(transparent)]
    Files(#[from] Unavailable),
}

/// What a worker thread needs of the request.
struct Conversation {
    plan: Arc<Plan>,
    body: Bytes,
    /// The one that makes the calls.
    model: String,
    earlier_calls: OnceLock<Vec<EarlierCall>>,
    worktree_calls: WorktreeCalls,
    /// The response's calls, if there are several. One may run what another writes.
    calls: Vec<Call>,
}

/// A call that can be sent to another thread.
struct OwnedCall {
    conversation: Arc<Conversation>,
    name: String,
    namespace: String,
    input: Input,
    /// With how many of the changes come before this call.
    written: Option<(Arc<Written>, usize)>,
}

impl<'a> Rules<'a> {
    pub fn new(journal: &'a Journal, body: &Bytes, model: &str, choices: &[Choice]) -> Self {
        let (plan, calls) = (journal.plan(), choices.iter().flat_map(|choice| &choice.calls));
        let has_several = calls.clone().nth(1).is_some();
        let without_piece = |call: &Call| Call {
            id: call.id.clone(),
            name: call.name.clone(),
            namespace: call.namespace.clone(),
            input: call.input.clone(),
            cut_off: call.cut_off,
            json: Default::default(),
        };
        let conversation = Conversation {
            plan: Arc::clone(plan),
            body: body.clone(),
            model: model.to_owned(),
            earlier_calls: OnceLock::new(),
            worktree_calls: WorktreeCalls::default(),
            calls: calls.filter(|_| has_several).map(without_piece).collect(),
        };
        Self {
            plan,
            queue: plan.work_queue(),
            journal,
            conversation: Arc::new(conversation),
            written: OnceCell::new(),
        }
    }

    /// What the rules say to `call`, were its input this one.
    pub async fn verdict(&self, call: &Call, input: &Input) -> Verdict {
        let judge = |own: OwnedCall| async {
            let verdict = self.queue.within_budget(move |budget| own.verdict(budget)).await?;
            Ok((verdict.followed.is_some(), verdict))
        };
        let verdict = self.among_files(call, input, judge).await;
        verdict.unwrap_or_else(|why| Verdict::refused(&call.name, why.to_string()))
    }

    /// The same part by part, to be kept while hooks run.
    pub async fn judge(&self, call: &Call, input: &Input) -> Result<(Arc<Judgement>, Held<'_>), NoRuling> {
        let judge = |own: OwnedCall| async {
            let (judgement, held) = self.queue.hold(move |budget| own.judge(budget)).await?;
            let judgement = Arc::new(judgement?);
            Ok((judgement.reading.followed.is_some(), (judgement, held)))
        };
        self.among_files(call, input, judge).await
    }

    /// Judges a hook's rewrite within what the `original` has left of the call's budget, and gives the result to `then`.
    pub async fn judge_rewrite<T: Send + 'static>(
        &self,
        call: &Call,
        input: &Input,
        original: &Arc<Judgement>,
        then: impl Fn(Judgement, &Budget) -> Result<T, OverBudget> + Send + Sync + 'static,
    ) -> Result<T, NoRuling> {
        let then = Arc::new(then);
        let judge = |own: OwnedCall| {
            let (original, then) = (Arc::clone(original), Arc::clone(&then));
            let judge = move |budget: &Budget| {
                original.resume(budget)?;
                let judgement = own.judge(budget)?;
                Ok((judgement.reading.followed.is_some(), then(judgement, budget)?))
            };
            async { self.queue.within_budget(judge).await? }
        };
        self.among_files(call, input, judge).await
    }

    /// The call as it would run, for a person.
    pub async fn previews(&self, call: &Call, input: &Input) -> Vec<CallPreview> {
        let own = self.owned(call, input);
        let show = move || own.in_engine(|engine, call| previews(engine, call, &Budget::full()));
        // It reads files and compares texts, so it is never done in place.
        self.queue
            .costing(usize::MAX, show)
            .await
            .unwrap_or_else(|_| vec![CallPreview::plain(input.as_str())])
    }

    /// `judge` also says whether earlier files could matter. Only then are they looked up, and it judges again.
    async fn among_files<T, F: Future<Output = Result<(bool, T), NoRuling>>>(
        &self,
        call: &Call,
        input: &Input,
        judge: impl Fn(OwnedCall) -> F,
    ) -> Result<T, NoRuling> {
        let had_files = self.written.initialized();
        let (needs_files, result) = judge(self.owned(call, input)).await?;
        if had_files || !needs_files {
            return Ok(result);
        }
        if Box::pin(self.written.get_or_try_init(|| self.look_up_files())).await?.changes.is_empty() {
            return Ok(result);
        }
        drop(result);
        Ok(judge(self.owned(call, input)).await?.1)
    }

    async fn look_up_files(&self) -> Result<Arc<Written>, NoRuling> {
        let (plan, conversation) = (self.plan, Arc::clone(&self.conversation));
        let home = plan.gateway.home_of(&plan.identity);
        let logged = plan
            .gateway
            .session_writes
            .of(&plan.who, &plan.config, home, self.journal.store(), &self.queue)
            .await?;
        Ok(self.queue.costing(usize::MAX, move || conversation.written(&logged)).await??.into())
    }

    fn owned(&self, call: &Call, input: &Input) -> OwnedCall {
        let (name, namespace) = (call.name.clone(), call.namespace.clone());
        let written = self.written.get().map(|written| {
            let is_own = |own: &Call| own.id == call.id && own.name == name && own.input == call.input;
            // Of equal calls, each is judged as the last.
            let end = self.conversation.calls.iter().rposition(is_own).map(|at| written.ends[at]);
            (Arc::clone(written), end.unwrap_or(written.changes.len()))
        });
        OwnedCall {
            conversation: Arc::clone(&self.conversation),
            name,
            namespace,
            input: input.clone(),
            written,
        }
    }
}

impl Conversation {
    fn written(&self, logged: &LoggedWrites) -> Result<Written, OverBudget> {
        let Plan { api, caller, who, gateway, .. } = &*self.plan;
        let request = Request::read(*api, &self.body, &gateway.cache.within([&who.principal]));
        let mut changes = request.map_or_else(
            |_| Vec::new(),
            |request| {
                // Without a session, other conversations with the same opening share the log.
                let none = LoggedWrites::default();
                let is_own = caller.has_session || request.outline.chain.is_some();
                earlier_changes(&request, caller, if is_own { logged } else { &none })
            },
        );
        let (mut ends, room) = (Vec::new(), Budget::new(usize::MAX, MAX_RESPONSE_CHANGES_BYTES));
        for call in &self.calls {
            ends.push(changes.len());
            let own = changes_of(&caller.profile, call.into(), &caller.place, &changes, &Budget::full());
            let verdict =
                |engine: &Engine<'_>| engine.verdict(call.into(), &mut Disk::default(), &Budget::full());
            if !own.is_empty()
                && (self.plan.is_observing() || self.in_engine(&changes, verdict).effect < Effect::Deny)
            {
                room.keep(own.iter().map(Change::bytes).sum())?;
                changes.extend(own.into_iter().map(|change| Change { is_certain: false, ..change }));
            }
        }
        Ok(Written { changes, ends })
    }

    fn in_engine<T>(&self, written: &[Change], work: impl FnOnce(&Engine<'_>) -> T) -> T {
        let plan = &self.plan;
        work(&Engine {
            config: &plan.config,
            profile: &plan.caller.profile,
            principal: &plan.who.principal,
            model: &self.model,
            place: &plan.caller.place,
            history: &|budget| self.earlier_calls(budget),
            written,
            worktree_calls: &|with_history, budget| {
                let history = with_history.then_some((&**plan, &self.body));
                self.worktree_calls.among(&self.calls, history, budget)
            },
            logged_roots: None,
        })
    }

    /// Few calls need these, so the request is read again when one does. Each of them pays the same.
    fn earlier_calls(&self, budget: &Budget) -> Result<&[EarlierCall], OverBudget> {
        let (api, body) = (self.plan.api, &self.body);
        budget.spend(2 * body.len())?;
        budget.keep(body.len())?;
        let read = || Request::parse(api, body).map(|request| earlier_calls(&request));
        Ok(self.earlier_calls.get_or_init(|| read().unwrap_or_default()))
    }
}

impl OwnedCall {
    fn judge(&self, budget: &Budget) -> Result<Judgement, Refused> {
        self.in_engine(|engine, call| engine.judge(call, &mut Disk::default(), budget))
    }

    fn verdict(&self, budget: &Budget) -> Verdict {
        self.in_engine(|engine, call| engine.verdict(call, &mut Disk::default(), budget))
    }

    fn in_engine<T>(&self, work: impl FnOnce(&Engine<'_>, NativeCall<'_>) -> T) -> T {
        let call = NativeCall { name: &self.name, namespace: &self.namespace, input: &self.input };
        let written = self.written.as_ref().map_or(&[][..], |(written, end)| &written.changes[..*end]);
        self.conversation.in_engine(written, |engine| work(engine, call))
    }
}
