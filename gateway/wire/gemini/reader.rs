//! Reading a streamed Gemini response. It has no terminal event: only its last chunk has a finish reason.

use super::assemble::{Assembly, plain_text};
use super::schema::{FINISH, check, either, kind_of, parts_of, read_head};
use crate::json::{Json, JsonBuf, ToJson, object};
use crate::wire::frames::Frame;
use crate::wire::limits::{Meter, Unreadable, choice_at};
use crate::wire::message::Kind;
use crate::wire::reader::{Delta, Form, Part, Place, Reader, Reading, Status};
use crate::wire::round::Round;
use crate::wire::usage::Usage;

pub(super) enum Label {
    /// A chunk with no parts but those that can go on.
    Chunk,
    /// One part of a candidate.
    Part,
}

pub(super) struct Ending {
    /// For each, the one with the finish reason, without its content. Absent if none has come.
    pub candidates: Vec<JsonBuf>,
    pub trailer: JsonBuf,
}

#[derive(Default)]
pub(super) struct StreamReader {
    /// The fields of the latest chunks other than their candidates, usage among them.
    trailer: JsonBuf,
    response: Response,
}

#[derive(Default)]
struct Response {
    candidates: Vec<Candidate>,
    /// The prompt was blocked, so no candidate will come.
    blocked: bool,
    /// From the latest chunk that has usage.
    head: Round,
    repeated: Option<Repeated>,
}

#[derive(Default)]
struct Candidate {
    assembly: Assembly,
    has_call: bool,
    /// The candidate that had the finish reason.
    finished: JsonBuf,
}

/// What the last delta added to.
#[derive(Clone, Copy)]
struct Repeated {
    candidate: usize,
    thought: bool,
    /// The bytes of the part around its text.
    overhead: usize,
}

impl Response {
    /// Takes a candidate in. Returns the parts that can go on at once, and adds the others to `held`.
    fn read_candidate<'a>(
        &mut self,
        candidate: Json<'a>,
        is_closing: bool,
        held: &mut Vec<Part<Label>>,
        meter: &mut Meter,
    ) -> Result<Vec<Json<'a>>, Unreadable> {
        let place = Place::in_choice(candidate.get("index").number().unwrap_or_default());
        let state = choice_at(&mut self.candidates, place.choice)?;
        let mut passing = Vec::new();
        state.assembly.note_grounding(candidate);
        for part in parts_of(candidate) {
            if state.assembly.add(part, meter)? {
                state.has_call = true;
                held.push(Part::Call(place));
            } else if kind_of(part) == Kind::Call {
                held.push(Part::Omitted);
            } else if is_closing || state.has_call {
                held.push(Part::Waiting(place, Label::Part, part.owned()));
            } else {
                passing.push(part);
            }
        }
        if either(candidate, FINISH).exists() {
            state.finished = candidate.edit().remove("content").to_json();
        }
        Ok(passing)
    }
}

impl Reader for StreamReader {
    type Label = Label;
    type Ending = Ending;

    const CLOSES_WITH_CONTENT: bool = true;

    fn read(
        &mut self,
        _: &Frame<'_>,
        chunk: Json<'_>,
        status: Status,
        meter: &mut Meter,
    ) -> Result<Reading<Label>, Unreadable> {
        let response = &mut self.response;
        let [candidates, usage, error, feedback] =
            chunk.fields(["candidates", "usageMetadata", "error", "promptFeedback"]);
        if usage.exists() {
            response.head = read_head(chunk);
        }
        check(chunk)?;
        if error.exists() {
            let form = if candidates.exists() { Form::Rewritten } else { Form::Original };
            return Ok(Reading::Error { json: object! {"error": error}, form, is_terminal: true });
        }
        response.blocked |= feedback.get("blockReason").exists();
        let is_closing = status.is_closing
            || response.blocked
            || candidates.items().any(|candidate| either(candidate, FINISH).exists());
        let mut parts = Vec::new();
        let passing = candidates
            .items()
            .map(|candidate| response.read_candidate(candidate, is_closing, &mut parts, meter));
        let passing = passing.collect::<Result<Vec<_>, _>>()?;
        let passes = !is_closing && parts.is_empty();
        if !passes || status.form == Form::Rewritten {
            let fields = chunk.edit().remove("candidates").to_json();
            self.trailer = self.trailer.view().edit().merge(fields.view()).to_json();
        }
        if passes {
            return Ok(Reading::Pass(Label::Chunk));
        }
        let rest = candidates.items().zip(passing).filter(|(_, parts)| !parts.is_empty());
        let rest: Vec<_> = rest
            .map(|(candidate, parts)| candidate.edit().set("content", object! {"parts": parts}))
            .collect();
        parts.push(Part::Ready(Label::Chunk, chunk.edit().set("candidates", rest).to_json()));
        Ok(if is_closing { Reading::Closing { parts, is_terminal: false } } else { Reading::Call(parts) })
    }

    fn delta<'p>(&mut self, chunk: Json<'p>) -> Option<Delta<'p>> {
        let mut candidates = chunk.get("candidates").items();
        let candidate = candidates.next().filter(|_| candidates.next().is_none())?;
        let mut parts = parts_of(candidate);
        let part = parts.next().filter(|_| parts.next().is_none())?;
        let (thought, text) = plain_text(part)?;
        let candidate = candidate.get("index").number().unwrap_or_default();
        self.response.repeated =
            Some(Repeated { candidate, thought, overhead: part.raw().len() - text.escaped().len() });
        Some(Delta { text, ..Delta::default() })
    }

    fn read_delta(&mut self, text: &str, meter: &mut Meter) -> Result<(), Unreadable> {
        let Repeated { candidate, thought, overhead } =
            self.response.repeated.ok_or(Unreadable::STRAY_DELTA)?;
        meter.copy(overhead + text.len())?;
        self.response.candidates[candidate].assembly.add_text(thought, text);
        Ok(())
    }

    fn usage(&self) -> &Usage {
        &self.response.head.usage
    }

    fn has_content(&self) -> bool {
        self.response.candidates.iter().any(|state| state.assembly.has_content())
    }

    fn round(&mut self, _: Status) -> Result<Round, Unreadable> {
        let Response { candidates, blocked, head, .. } = &mut self.response;
        let is_complete = if candidates.is_empty() {
            *blocked
        } else {
            candidates.iter().all(|state| state.finished.view().exists())
        };
        if !is_complete {
            return Err(Unreadable::Cut);
        }
        Ok(Round {
            id: self.trailer.view().get("responseId").text().into_owned(),
            provider_tools: candidates.iter().flat_map(|state| state.assembly.provider_tools()).collect(),
            choices: candidates
                .iter_mut()
                .map(|state| std::mem::take(&mut state.assembly).choice(state.finished.view()))
                .collect(),
            ..std::mem::take(head)
        })
    }

    fn ending(&mut self, _: Status, _released: &[Option<JsonBuf>]) -> Ending {
        let candidates = self.response.candidates.drain(..).map(|state| state.finished).collect();
        Ending { candidates, trailer: std::mem::take(&mut self.trailer) }
    }

    fn next_round(&mut self) {
        self.response = Response::default();
    }
}
