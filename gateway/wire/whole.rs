//! The reader and the writer of an unstreamed reply, for any API. A body is one closing frame.

use std::sync::Arc;

use super::api::Api;
use super::errors;
use super::frames::{Frame, Output};
use super::limits::{Meter, Unreadable};
use super::message::{Kind, Piece};
use super::reader::{Form, Part, Place, Reader, Reading, Status};
use super::round::{HeldCalls, KeepAlive, Round, Seed, Written};
use super::usage::Usage;
use super::writer::{Entry, Release, Writer};
use crate::json::{Json, JsonBuf};

pub(super) struct WholeReader {
    api: Api,
    ending: Ending,
    round: Option<Round>,
    /// Of a response that has been refused, which the provider bills all the same.
    usage: Usage,
}

#[derive(Default)]
pub(super) struct Ending {
    /// The latest response that could be read. Its content is replaced on writing.
    last: JsonBuf,
    /// The most that any response had.
    choices: usize,
}

pub(super) struct WholeWriter {
    api: Api,
    seed: Seed,
    choices: Vec<Written>,
}

impl WholeReader {
    pub fn new(api: Api) -> Self {
        Self { api, ending: Ending::default(), round: None, usage: Usage::default() }
    }

    /// The first response's error is for the agent to act on.
    fn hidden_error(&self, body: Json<'_>, round: &Round) -> Option<JsonBuf> {
        if !self.ending.last.view().exists() {
            return None;
        }
        let is_empty = round.choices.iter().all(|choice| choice.message.is_empty());
        let error = (is_empty && body.get("error").exists()).then(|| body.owned());
        let overload = || errors::overload(|status, message| self.api.error_body(status, message));
        error.or_else(|| round.is_overloaded.then(overload))
    }

    fn parts(&self, round: &Round) -> Result<Vec<Part<Kind>>, Unreadable> {
        let mut parts = Vec::from_iter(round.has_abandoned_call.then_some(Part::Omitted));
        for (index, choice) in round.choices.iter().enumerate() {
            let (place, mut calls) = (Place::in_choice(index), 0);
            for entry in &choice.message {
                for piece in self.api.read_message(entry.view()).pieces() {
                    calls += usize::from(piece.kind == Kind::Call);
                    parts.push(match piece.kind {
                        Kind::Call => Part::Call(place),
                        kind => Part::Waiting(place, kind, piece.json.view().owned()),
                    });
                }
            }
            // Any other piece goes out without a verdict, so the two readings have to agree.
            if calls != choice.calls.len() {
                return Err(Unreadable::AMBIGUOUS_CALL);
            }
        }
        Ok(parts)
    }
}

impl Reader for WholeReader {
    type Label = Kind;
    type Ending = Ending;

    const CLOSES_WITH_CONTENT: bool = true;

    fn read(
        &mut self,
        _: &Frame<'_>,
        body: Json<'_>,
        _: Status,
        _: &mut Meter,
    ) -> Result<Reading<Kind>, Unreadable> {
        if !body.exists() {
            return Err(Unreadable::Cut);
        }
        let round = self.api.read_whole(body).inspect_err(|_| self.usage = self.api.usage(body))?;
        if let Some(json) = self.hidden_error(body, &round) {
            return Ok(Reading::Error { json, form: Form::Rewritten, is_terminal: true });
        }
        let parts = self.parts(&round)?;
        self.ending = Ending { last: body.owned(), choices: self.ending.choices.max(round.choices.len()) };
        let is_censored = errors::has_intervened(body.get(errors::GUARDRAIL_ACTION));
        self.round = Some(Round { is_censored, ..round });
        Ok(Reading::Closing { parts, is_terminal: true })
    }

    fn usage(&self) -> &Usage {
        &self.usage
    }

    /// Nothing of a response that fails is held, so the agent never has any of it.
    fn has_content(&self) -> bool {
        false
    }

    fn round(&mut self, _: Status) -> Result<Round, Unreadable> {
        self.round.take().ok_or(Unreadable::Cut)
    }

    fn ending(&mut self, _: Status, _released: &[Option<JsonBuf>]) -> Ending {
        std::mem::take(&mut self.ending)
    }

    fn next_round(&mut self) {
        self.round = None;
    }
}

impl WholeWriter {
    pub fn new(api: Api, seed: Seed) -> Self {
        Self { api, seed, choices: Vec::new() }
    }

    fn choice(&mut self, index: usize) -> &mut Written {
        self.choices.resize_with(self.choices.len().max(index + 1), Written::default);
        &mut self.choices[index]
    }
}

impl Writer for WholeWriter {
    type Label = Kind;
    type Ending = Ending;

    fn pass(&mut self, _: &Kind, _: Json<'_>, _: Form, _: &Output<'_>) -> Result<Form, Unreadable> {
        Ok(Form::Rewritten)
    }

    fn content(&mut self, kind: Kind, json: Json<'_>, _: &mut Output<'_>) {
        self.choice(0).pieces.push(Piece::new(kind, json.owned()));
    }

    fn flush(&mut self, held: Vec<Release<Kind>>, _: &mut Output<'_>) {
        for (index, release) in held.into_iter().enumerate() {
            let written = self.choice(index);
            written.taken_over = release.taken_over;
            written.pieces.extend(release.entries.into_iter().map(|entry| match entry {
                Entry::Content(kind, json) => Piece::new(kind, json),
                Entry::Call(json) => Piece::new(Kind::Call, json),
            }));
        }
    }

    fn notice(&mut self, choice: usize, id: &str, text: &str, _: &mut Output<'_>) {
        let notice = Piece::new(Kind::Text, self.api.notice(id, text));
        self.choice(choice).pieces.push(notice);
    }

    fn keep_alive(&mut self, _: KeepAlive, _: &mut Output<'_>) -> Form {
        Form::Original
    }

    fn next_round(&mut self) {
        self.choices.iter_mut().for_each(|written| written.taken_over = false);
    }

    fn resume(&mut self, held: Arc<HeldCalls>) {
        self.seed.held = Some(held);
    }

    fn finish(&mut self, held: Vec<Release<Kind>>, ending: Ending, out: &mut Output<'_>) {
        self.flush(held, out);
        self.choice(ending.choices.saturating_sub(1));
        let last = ending.last.view().or(Json::EMPTY_OBJECT);
        out.event("", self.api.write_whole(&self.seed, last, &self.choices).view());
    }

    /// Nothing has been sent, so the gate answers with a status instead.
    fn fail(&mut self, _message: &str, _: &mut Output<'_>) {}

    fn reply_id(&self, response_id: &str, _: Form) -> String {
        response_id.to_owned()
    }
}
