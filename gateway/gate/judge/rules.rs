//! Putting one request's calls to the engine: in place if that is quick, and otherwise on a worker thread.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::ledger::{Materials, ResponseLedger, first_outside, glance_work};
use super::put_back::{find_origins, held_calls};
use super::trail::{self, PassageFinder};
use super::worktree_calls::WorktreeCalls;
use crate::agents::{EarlierCall, NativeCall, Refused};
use crate::approvals::CallPreview;
use crate::conversation::{LoggedWrites, changes_of, earlier_calls, earlier_changes};
use crate::engine::{
    Disk, Engine, FindOrigins, Held, Judgement, SecretFacts, Survey, Verdict, WorkQueue, WorkerError,
    mentions_secret, previews,
};
use crate::gate::inbound::Purpose;
use crate::gate::plan::Plan;
use crate::gate::record::Journal;
use crate::gate::session_writes::Unavailable;
use crate::gate::standing::Standing;
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::provenance::{Note, Provenance};
use crate::policy::secrets::Handling;
use crate::policy::tools::qualified;
use crate::policy::written::Change;
use crate::store::StoreError;
use crate::wire::reply::{Call, Choice, Input, Round};

/// Of all the calls of one response.
const MAX_RESPONSE_CHANGES_BYTES: usize = 32 << 20;

pub(super) struct Rules<'a> {
    pub plan: &'a Arc<Plan>,
    pub queue: WorkQueue<'a>,
    journal: &'a Journal,
    conversation: Arc<Conversation>,
    /// Looked up when a call first has a use for it.
    written: OnceCell<Arc<Written>>,
    ledger: OnceCell<Arc<ResponseLedger>>,
    /// The place of the first of several calls that reads outside content.
    first_outside: OnceCell<Option<usize>>,
    /// Of the calls that mention a secret, by their tools and inputs.
    surveys: Mutex<Vec<(String, Input, Arc<Survey>)>>,
}

/// What a call has to be judged again with.
#[derive(Clone, Copy)]
struct Needs {
    files: bool,
    ledger: bool,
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
    #[error("what the conversation has read cannot be looked up: {0}")]
    Notes(#[from] StoreError),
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
    tool_names: Vec<String>,
    standing: Standing,
    /// The model's message, if the provider has run tools of its own in it.
    provider_pieces: Vec<JsonBuf>,
}

/// A call that can be sent to another thread.
struct OwnedCall {
    conversation: Arc<Conversation>,
    name: String,
    namespace: String,
    input: Input,
    /// With how many of the changes come before this call.
    written: Option<(Arc<Written>, usize)>,
    /// The same for its notes.
    ledger: Option<(Arc<ResponseLedger>, usize)>,
    is_outside: bool,
    survey: Option<Arc<Survey>>,
}

impl<'a> Rules<'a> {
    pub fn new(
        journal: &'a Journal,
        (body, standing): (&Bytes, &Standing),
        model: &str,
        round: &Round,
        choices: &[Choice],
    ) -> Self {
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
            tool_names: calls.clone().map(|call| qualified(&call.namespace, &call.name)).collect(),
            calls: calls.filter(|_| has_several).map(without_piece).collect(),
            standing: standing.clone(),
            provider_pieces: choices
                .iter()
                .filter(|choice| !round.provider_tools.is_empty() && !choice.calls.is_empty())
                .flat_map(|choice| choice.message.clone())
                .collect(),
        };
        Self {
            plan,
            queue: plan.work_queue(),
            journal,
            conversation: Arc::new(conversation),
            written: OnceCell::new(),
            ledger: OnceCell::new(),
            first_outside: OnceCell::new(),
            surveys: Mutex::default(),
        }
    }

    /// What `call` does with secrets, which its verdicts then go by. `None` if it mentions none.
    pub async fn survey(&self, call: &Call) -> Result<Option<Arc<Survey>>, NoRuling> {
        let (secrets, known) = (&self.plan.config.secrets, self.plan.stamp.known());
        // The pages of a search are part of a request, which is redacted before it leaves.
        if !secrets.is_on()
            || self.plan.purpose == Purpose::Search
            || !mentions_secret(&call.input, secrets.scanner(known.as_deref()))
        {
            return Ok(None);
        }
        // A script that the model has written may read a variable that the call sets.
        Box::pin(self.files()).await?;
        let mut survey = Box::pin(
            self.with_origins(call, |engine, call, find| engine.survey(call, find, &Budget::full())),
        )
        .await?;
        if self.plan.is_observing() || secrets.handling == Handling::Observe {
            survey = Survey { uses: survey.uses, ..Survey::default() };
        }
        self.plan.stamp.hide_values(&survey.spellings);
        Ok(Some(self.keep_survey(call, survey)))
    }

    /// Adds to the call's survey the secrets of the files that it sends. `None` if they hold none.
    pub async fn survey_files(&self, call: &Call) -> Result<Option<Arc<Survey>>, NoRuling> {
        let uses = self
            .with_origins(call, |engine, call, find| engine.sent_in_files(call, find, &Budget::full()))
            .await?;
        Ok((!uses.is_empty()).then(|| {
            let mut survey = self.survey_of(call).as_deref().cloned().unwrap_or_default();
            survey.uses.extend(uses);
            self.keep_survey(call, survey)
        }))
    }

    /// Runs `work` on a worker thread, where it may look secrets up in the history.
    async fn with_origins<T: Send + 'static>(
        &self,
        call: &Call,
        work: fn(&Engine<'_>, NativeCall<'_>, FindOrigins<'_>) -> Result<T, Refused>,
    ) -> Result<T, NoRuling> {
        let held = held_calls(self.plan, self.journal.store(), &self.conversation.body).await?;
        let own = self.owned(call, &call.input);
        let work = move || {
            let Conversation { plan, body, .. } = &*own.conversation;
            own.in_engine(|engine, call| {
                work(engine, call, &|wanted| find_origins(plan, (body, &held), wanted))
            })
        };
        Ok(self.queue.costing(usize::MAX, work).await??)
    }

    fn keep_survey(&self, call: &Call, survey: Survey) -> Arc<Survey> {
        let (survey, mut all) =
            (Arc::new(survey), self.surveys.lock().unwrap_or_else(PoisonError::into_inner));
        all.push((call.name.clone(), call.input.clone(), Arc::clone(&survey)));
        survey
    }

    pub fn survey_of(&self, call: &Call) -> Option<Arc<Survey>> {
        let all = self.surveys.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter()
            .rfind(|(name, input, _)| *name == call.name && *input == call.input)
            .map(|(.., own)| Arc::clone(own))
    }

    /// What the rules say to `call`, were its input this one.
    pub async fn verdict(&self, call: &Call, input: &Input) -> Verdict {
        let judge = |own: OwnedCall| async {
            let verdict = self.queue.within_budget(move |budget| own.verdict(budget)).await?;
            let ledger = verdict.assessed.as_ref().is_some_and(|own| own.needs_ledger);
            Ok((Needs { files: verdict.followed.is_some(), ledger }, verdict))
        };
        let verdict = self.in_context(call, input, judge).await;
        verdict.unwrap_or_else(|why| Verdict::refused(&call.name, why.to_string()))
    }

    /// The same part by part, to be kept while hooks run.
    pub async fn judge(&self, call: &Call, input: &Input) -> Result<(Arc<Judgement>, Held<'_>), NoRuling> {
        let judge = |own: OwnedCall| async {
            let (judgement, held) = self.queue.hold(move |budget| own.judge(budget)).await?;
            let judgement = Arc::new(judgement?);
            Ok((Needs::of(&judgement), (judgement, held)))
        };
        self.in_context(call, input, judge).await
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
                Ok((Needs::of(&judgement), then(judgement, budget)?))
            };
            async { self.queue.within_budget(judge).await? }
        };
        self.in_context(call, input, judge).await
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

    /// Gives the verdicts that stop a call their trails.
    pub async fn add_trails(&self, verdicts: &mut [Verdict]) {
        let mut wanted = trail::begin(verdicts);
        if !wanted.is_empty() {
            let (own, ledger, written) =
                (Arc::clone(&self.conversation), self.ledger.get().cloned(), self.written.get().cloned());
            let find = move || {
                let notes = ledger.as_ref().map_or(&[][..], |own| &own.ledger.notes);
                let written = written.as_ref().map_or(&[][..], |own| &own.changes);
                PassageFinder { plan: &own.plan, body: &own.body, notes, written }.find(wanted)
            };
            wanted = Box::pin(self.queue.costing(usize::MAX, find)).await.unwrap_or_default();
        }
        trail::finish(self.plan, verdicts, &wanted);
    }

    /// `judge` also says whether earlier files or the ledger could matter. Only then are they looked up, and it judges again.
    async fn in_context<T, F: Future<Output = Result<(Needs, T), NoRuling>>>(
        &self,
        call: &Call,
        input: &Input,
        judge: impl Fn(OwnedCall) -> F,
    ) -> Result<T, NoRuling> {
        if !self.conversation.standing.is_outside && !self.conversation.calls.is_empty() {
            Box::pin(self.first_outside.get_or_try_init(|| self.find_first_outside())).await?;
        }
        let had_files = self.written.initialized();
        let (mut needs, mut result) = judge(self.owned(call, input)).await?;
        if needs.files && !had_files && !Box::pin(self.files()).await?.changes.is_empty() {
            drop(result);
            if needs.ledger {
                Box::pin(self.ledger.get_or_try_init(|| self.look_up_ledger())).await?;
            }
            (needs, result) = judge(self.owned(call, input)).await?;
        }
        if !needs.ledger {
            return Ok(result);
        }
        drop(result);
        Box::pin(self.ledger.get_or_try_init(|| self.look_up_ledger())).await?;
        Ok(judge(self.owned(call, input)).await?.1)
    }

    async fn files(&self) -> Result<&Arc<Written>, NoRuling> {
        self.written.get_or_try_init(|| self.look_up_files()).await
    }

    async fn find_first_outside(&self) -> Result<Option<usize>, NoRuling> {
        let own = Arc::clone(&self.conversation);
        Ok(self.queue.costing(glance_work(&own.calls), move || first_outside(&own.plan, &own.calls)).await?)
    }

    async fn look_up_ledger(&self) -> Result<Arc<ResponseLedger>, NoRuling> {
        let own = Arc::clone(&self.conversation);
        let session = if own.standing.has_stored_notes { own.standing.session(self.plan) } else { "" };
        let stored = self.journal.store().notes(&self.plan.who.principal, session).await?;
        // An earlier call of the response may run a written file.
        let written = if own.calls.is_empty() { None } else { Some(Arc::clone(self.files().await?)) };
        let build = move || {
            let Conversation { plan, body, standing, provider_pieces, tool_names, calls, .. } = &*own;
            let before = |at: usize| written.as_ref().map_or(&[][..], |own| &own.changes[..own.ends[at]]);
            Materials { plan, body, standing, provider_pieces, tool_names, calls }.ledger(stored, before)
        };
        Ok(self.queue.costing(usize::MAX, build).await?.into())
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
        let is_own = |own: &Call| own.id == call.id && own.name == name && own.input == call.input;
        // Of equal calls, each is judged as the last.
        let place = self.conversation.calls.iter().rposition(is_own);
        let written = self
            .written
            .get()
            .map(|own| (Arc::clone(own), place.map_or(own.changes.len(), |at| own.ends[at])));
        let ledger = self.ledger.get().map(|own| (Arc::clone(own), place.map_or(0, |at| own.ends[at])));
        let follows_outside =
            self.first_outside.get().copied().flatten().zip(place).is_some_and(|(first, own)| first < own);
        OwnedCall {
            conversation: Arc::clone(&self.conversation),
            name,
            namespace,
            input: input.clone(),
            written,
            ledger,
            survey: self.survey_of(call),
            is_outside: self.conversation.standing.is_outside || follows_outside,
        }
    }
}

impl Needs {
    fn of(judgement: &Judgement) -> Self {
        Self { files: judgement.reading.followed.is_some(), ledger: judgement.assessed.needs_ledger }
    }
}

impl Conversation {
    fn written(&self, logged: &LoggedWrites) -> Result<Written, OverBudget> {
        let (caller, request) = (&self.plan.caller, self.plan.read_again(&self.body));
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
                && (self.plan.is_observing()
                    || self.in_engine(&changes, Provenance::default(), SecretFacts::NONE, verdict).effect
                        < Effect::Deny)
            {
                room.keep(own.iter().map(Change::bytes).sum())?;
                changes.extend(own.into_iter().map(|change| Change { is_certain: false, ..change }));
            }
        }
        Ok(Written { changes, ends })
    }

    fn in_engine<T>(
        &self,
        written: &[Change],
        provenance: Provenance<'_>,
        secrets: SecretFacts<'_>,
        work: impl FnOnce(&Engine<'_>) -> T,
    ) -> T {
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
            declared: Some(&plan.declared),
            logged_roots: None,
            provenance,
            secrets,
        })
    }

    /// Few calls need these, so the request is read again when one does. Each of them pays the same.
    fn earlier_calls(&self, budget: &Budget) -> Result<&[EarlierCall], OverBudget> {
        let body = &self.body;
        budget.spend(2 * body.len())?;
        budget.keep(body.len())?;
        let read = || self.plan.read_again(body).map(|request| earlier_calls(&request));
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
        let earlier = self.ledger.as_ref().map_or(&[][..], |(own, end)| &own.notes_of_calls[..*end]);
        let provenance = Provenance {
            is_outside: self.is_outside || earlier.iter().any(|note| matches!(note, Note::Outside { .. })),
            ledger: self.ledger.as_ref().map(|(own, _)| &own.ledger),
            earlier,
            logged: None,
        };
        let known = self.conversation.plan.stamp.known();
        let uses = Some(self.survey.as_ref().map_or(&[][..], |own| &own.uses));
        let secrets = SecretFacts { uses, known: known.as_deref(), read_from: None };
        self.conversation.in_engine(written, provenance, secrets, |engine| work(engine, call))
    }
}
