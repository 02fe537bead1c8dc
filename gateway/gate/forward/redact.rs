//! Taking secrets, and quotes of blocked prompts, out of a request that is about to leave.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use memchr::memmem;

use crate::cache::{Cache, Digest, Fact};
use crate::conversation::{Key, notice};
use crate::event::Redaction;
use crate::gate::record::Journal;
use crate::gate::secrets::SYSTEM_POSITION;
use crate::json::{Json, JsonBuf};
use crate::policy::secrets::{Handling, Scanner, Secrets};
use crate::store::Change;
use crate::templates::template;
use crate::wire::history::{Kind, Message, Request, Side};

const SHORTEST_KEY: usize = 32;

/// What a slice of a request comes to, so that a step scans only what is new. `None` for one without secrets.
struct Scan(Option<Box<Redacted>>);

struct Redacted {
    json: JsonBuf,
    placeholders: Vec<String>,
}

struct Redactor<'a> {
    scanner: Scanner<'a>,
    cache: Cache,
    placeholders: BTreeSet<String>,
}

/// The store has the mark that a secret has been logged.
struct Logged;

/// For a request that goes past the gate.
pub fn without_secrets(request: &Request<'_>, secrets: &Secrets) -> JsonBuf {
    let scanner = (secrets.is_on() && secrets.handling == Handling::Redact).then(|| secrets.scanner(None));
    let redacted = change_strings(request, None, |text| scanner?.redact(text, &mut Vec::new()));
    redacted.unwrap_or_else(|| request.body.owned())
}

/// `edited` is the body so far, if it is not the agent's own. So is what comes back.
pub(super) async fn redact(
    journal: &Journal,
    request: &Request<'_>,
    mut edited: Option<JsonBuf>,
    blocked: &[String],
    has_notices: bool,
) -> Option<JsonBuf> {
    let plan = journal.plan();
    let secrets = &plan.config.secrets;
    if !blocked.is_empty() {
        edited = change_strings(request, edited, |text| without_quotes(text, blocked));
    }
    // A command such as `env` prints the caller's own key.
    let is_shown = |key: &&String| memmem::find(request.body.raw().as_bytes(), key.as_bytes()).is_some();
    if let Some(key) = plan.secret.as_ref().filter(|secret| secret.len() >= SHORTEST_KEY).filter(is_shown) {
        edited = change_strings(request, edited, |text| {
            text.contains(key).then(|| text.replace(key, "[REDACTED:toolgate-key]"))
        });
    }
    if !secrets.is_on() {
        return edited;
    }
    let known = plan.stamp.known();
    let serial = known.as_ref().map_or(secrets.serial, |own| own.serial);
    let mut redactor = Redactor {
        scanner: secrets.scanner(known.as_deref()),
        cache: request.cache.within([secrets.serial, serial]),
        placeholders: BTreeSet::new(),
    };
    let redacted = {
        let again = edited.as_ref().map(|body| request.edited(body.view()));
        let request = again.as_ref().unwrap_or(request);
        let edits = redactor.edits(request, has_notices);
        let is_enforced = !plan.is_observing() && secrets.handling == Handling::Redact;
        (is_enforced && !edits.is_empty()).then(|| request.body.splice(edits))
    };
    plan.stamp.set_clean(redactor.placeholders.is_empty());
    log_new(journal, &request.cache, redactor.placeholders).await;
    redacted.or(edited)
}

impl Redactor<'_> {
    /// In the order of the body.
    fn edits<'r>(&mut self, request: &'r Request<'_>, has_notices: bool) -> Vec<(Json<'r>, JsonBuf)> {
        let (mut edits, mut first_seen) = (Vec::new(), HashMap::new());
        let agents = request.messages.iter().enumerate().filter(|(_, message)| message.side == Side::Agent);
        let mut messages = agents.peekable();
        for (slice, digest) in request.agents_slices() {
            let is_slice = |other: Json<'_>| std::ptr::eq(other.raw(), slice.raw());
            let at = messages.next_if(|(_, message)| is_slice(message.source)).map(|(at, _)| at);
            let position = at.or(is_slice(request.outline.system).then_some(SYSTEM_POSITION));
            if let Some(redacted) = &self.scan(slice, digest, position).0 {
                for placeholder in &redacted.placeholders {
                    first_seen.entry(placeholder.clone()).or_insert(at.unwrap_or_default());
                }
                edits.push((slice, redacted.json.clone()));
            }
        }
        if has_notices || request.outline.structured {
            self.add_calls(request, &first_seen, &mut edits);
            edits.sort_by_key(|(slice, _)| request.body.offset_of(*slice));
        }
        self.placeholders.extend(first_seen.into_keys());
        edits
    }

    /// The agent's copy of a call has the values that were put back. Restoring replaces it, unless its exchange is gone.
    /// Then its notice is left, or it never had one. What the model wrote by itself elsewhere has to stay as it is.
    fn add_calls<'r>(
        &mut self,
        request: &'r Request<'_>,
        first_seen: &HashMap<String, usize>,
        edits: &mut Vec<(Json<'r>, JsonBuf)>,
    ) {
        let (mut may_be_copy, mut at) = (request.outline.structured, 0);
        for run in request.messages.chunk_by(|one, other| one.side == other.side) {
            let pieces =
                || run.iter().filter(|message| message.side == Side::Model).flat_map(Message::pieces);
            let has_notice = pieces().any(|piece| !notice::references(request.api, piece).is_empty());
            may_be_copy |= has_notice;
            let calls = pieces()
                .filter(|piece| may_be_copy && piece.kind == Kind::Call)
                .map(|piece| piece.json.view());
            for call in calls.filter(|call| request.body.holds(*call)) {
                let was_hidden = |own: &String| first_seen.get(own).is_some_and(|first| *first < at);
                if let Some(redacted) = &self.scan(call, self.cache.digest(call.raw()), None).0
                    && (has_notice || redacted.placeholders.iter().any(was_hidden))
                {
                    self.placeholders.extend(redacted.placeholders.iter().cloned());
                    edits.push((call, redacted.json.clone()));
                }
            }
            at += run.len();
        }
    }

    fn scan(&self, slice: Json<'_>, digest: Digest, position: Option<usize>) -> Arc<Scan> {
        let position = position.filter(|_| self.scanner.known.is_some_and(|known| known.has_sent));
        let digest =
            position.map_or(digest, |at| self.cache.join(digest, self.cache.digest(at.to_le_bytes())));
        self.cache.get_or_insert_with(digest, || Scan::of(slice, Scanner { position, ..self.scanner }))
    }
}

fn without_quotes(text: &str, blocked: &[String]) -> Option<String> {
    let mut quoted = blocked.iter().filter(|prompt| text.contains(*prompt)).peekable();
    quoted.peek()?;
    Some(quoted.fold(text.to_owned(), |text, prompt| text.replace(prompt, &template!("blocked-quote"))))
}

fn change_strings(
    request: &Request<'_>,
    edited: Option<JsonBuf>,
    of_text: impl Fn(&str) -> Option<String>,
) -> Option<JsonBuf> {
    let changed = {
        let again = edited.as_ref().map(|body| request.edited(body.view()));
        let request = again.as_ref().unwrap_or(request);
        let slices = request.agents_slices().into_iter();
        let edits: Vec<_> =
            slices.filter_map(|(slice, _)| Some((slice, slice.with_strings(&of_text)?))).collect();
        (!edits.is_empty()).then(|| request.body.splice(edits))
    };
    changed.or(edited)
}

/// Logs each secret once for a session. The store decides, since it outlasts this process and serves its replicas.
async fn log_new(journal: &Journal, cache: &Cache, placeholders: BTreeSet<String>) {
    let (plan, who) = (journal.plan(), &journal.plan().who);
    let marked = placeholders.into_iter().map(|placeholder| {
        (
            Key::builder("redaction", &who.principal).with(&who.session).with(&placeholder).finish(),
            placeholder,
        )
    });
    let (keys, listed): (Vec<_>, Vec<_>) = marked
        .filter(|(key, _)| cache.get::<Logged>(cache.digest(key)).is_none())
        .map(|(key, placeholder)| (key, (plan.state(key, &true), placeholder)))
        .unzip();
    if keys.is_empty() {
        return;
    }
    let event = Change::Redaction(plan.event(Redaction::default()).into(), listed);
    match journal.store().commit(vec![event]).await {
        Ok(_) => keys.into_iter().for_each(|key| drop(cache.insert(cache.digest(key), Logged))),
        Err(error) => {
            let loss = "a redaction is missing from the audit log until the session's next request";
            journal.log().count_failure(loss, &error);
        }
    }
}

impl Scan {
    fn of(slice: Json<'_>, scanner: Scanner<'_>) -> Self {
        let mut placeholders = Vec::new();
        let json = slice.with_strings(|text| scanner.redact(text, &mut placeholders));
        Self(json.map(|json| Box::new(Redacted { json, placeholders })))
    }
}

impl Fact for Scan {
    fn heap_bytes(&self) -> usize {
        self.0.as_deref().map_or(0, |Redacted { json, placeholders }| {
            let listed = placeholders.iter().map(|own| size_of::<String>() + own.capacity());
            size_of::<Redacted>() + json.view().raw().len() + listed.sum::<usize>()
        })
    }
}

impl Fact for Logged {
    fn heap_bytes(&self) -> usize {
        0
    }
}
