//! Judging a reply by what its captured request shows of the conversation.

use std::cell::OnceCell;
use std::sync::Arc;

use bytes::Bytes;

use crate::agents::{Caller, Profile};
use crate::audit::capture::About;
use crate::config::{Config, LOCAL_PRINCIPAL};
use crate::conversation::provenance::{NoteReader, Progress, Voice, provider_content, setup_text};
use crate::conversation::{Index, LoggedWrites, RecordKeys, changes_of, earlier_changes};
use crate::engine::{Disk, Engine, SecretFacts, Verdict, setup_on_disk};
use crate::inventory::declarations_of;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::provenance::{Ledger, Note, Provenance, Traces};
use crate::policy::tools::qualified;
use crate::wire::history::{Request, Side};
use crate::wire::reply::{Call, Round};

pub(super) struct CapturedHistory<'a> {
    config: &'a Config,
    about: &'a About,
    body: &'a Bytes,
    request: Request<'a>,
    caller: Caller,
}

impl<'a> CapturedHistory<'a> {
    /// `request` is that of `body`, and `home` is that of local agents.
    pub fn new(
        config: &'a Config,
        about: &'a About,
        profile: &Arc<Profile>,
        (body, request): (&'a Bytes, Request<'a>),
        home: Option<&str>,
    ) -> Self {
        let caller = Caller {
            profile: Arc::clone(profile),
            place: Place::new(about.project.as_deref(), about.cwd.as_deref(), home),
            ..Caller::identify(&config.profiles, &Default::default(), &request, home)
        };
        Self { config, about, body, request, caller }
    }

    /// The calls are judged in order, as if each one before had run.
    pub fn judge(&self, round: &Round) -> Vec<(Call, Verdict)> {
        let Self { config, about, caller, .. } = self;
        let (ledger, mut earlier, mut judged) = (self.ledger(round), Vec::new(), Vec::new());
        let mut written = earlier_changes(&self.request, caller, &LoggedWrites::default());
        for call in round.choices.iter().flat_map(|choice| &choice.calls) {
            let known: Vec<Note> = ledger.notes.iter().chain(&earlier).cloned().collect();
            let is_outside = known.iter().any(|note| matches!(note, Note::Outside { .. }));
            let engine = Engine {
                config,
                profile: &caller.profile,
                principal: &about.principal,
                model: &about.model,
                place: &caller.place,
                history: Engine::NO_HISTORY,
                written: &written,
                worktree_calls: Engine::NO_WORKTREE_CALLS,
                declared: None,
                logged_roots: None,
                provenance: Provenance { is_outside, ledger: Some(&ledger), earlier: &earlier, logged: None },
                secrets: SecretFacts::NONE,
            };
            let budget = Budget::full();
            let verdict = match engine.judge(call.into(), &mut Disk::default(), &budget) {
                Ok(judgement) => {
                    let parts = &judgement.reading.parts;
                    let source = config.sources.of_call(parts, &caller.place, &known, &budget).ok().flatten();
                    earlier.extend(source.map(|source| Note::outside(source, 0, "")));
                    earlier.extend(Traces::of(parts, &known, &budget).unwrap_or_default().into_notes());
                    judgement.verdict()
                }
                Err(refused) => Verdict::refused(&call.name, refused.to_string()),
            };
            written.extend(changes_of(&caller.profile, call.into(), &caller.place, &written, &budget));
            judged.push((call.clone(), verdict));
        }
        judged
    }

    fn ledger(&self, round: &Round) -> Ledger {
        let Self { config, about, body, request, caller } = self;
        let reader = NoteReader {
            request,
            caller,
            sources: &config.sources,
            stamp: &config.stamp,
            voice: &Voice::default(),
            is_marked: false,
            results: &RecordKeys::of(&about.principal, caller, request).results,
            held: &[],
            written: OnceCell::new(),
        };
        let (mut ledger, mut progress) = (Ledger::default(), Progress::default());
        for (number, step) in Index::of(request).ranges().enumerate() {
            ledger.notes.extend(reader.read(number, step, &mut progress, &Budget::full()));
        }
        ledger.notes.push(Note::setup(&setup_text(request, &caller.profile), true));
        if about.principal == LOCAL_PRINCIPAL {
            ledger.notes.extend(setup_on_disk(&caller.place, &ledger.notes).unwrap_or_default());
        }
        for entry in round.choices.iter().flat_map(|choice| &choice.message) {
            let (message, budget) = (request.api.read_message(entry.view()), Budget::full());
            let read = |piece| provider_content(piece, 0, &config.stamp, &budget);
            ledger.notes.extend(message.pieces().iter().filter_map(read));
        }
        let shown = request.messages.iter().filter(|own| own.side == Side::Agent && own.source.exists());
        ledger.shown = shown.map(|message| body.slice_ref(message.source.raw().as_bytes())).collect();
        let calls = round.choices.iter().flat_map(|choice| &choice.calls);
        let names: Vec<_> = calls.map(|call| qualified(&call.namespace, &call.name)).collect();
        ledger.declarations = declarations_of(request, &names);
        ledger
    }
}
