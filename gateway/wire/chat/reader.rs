//! Reading a streamed Chat response. Text passes at once even after a call, since calls are a field of their own.

use super::assemble::{Assembly, Target};
use super::schema::{self, COMPLETION, OVERLOADED, has_calls, has_content, provider_tools, read_choice};
use crate::json::{Json, JsonBuf, ToJson, object};
use crate::wire::errors;
use crate::wire::frames::Frame;
use crate::wire::limits::{Meter, Unreadable, choice_at};
use crate::wire::reader::{Delta, Form, Part, Place, Reader, Reading, Status};
use crate::wire::round::{Progress, Round};
use crate::wire::usage::{self, Usage};

pub(super) enum Label {
    /// A chunk without calls.
    Chunk,
    /// The fields that identify the response, from a chunk that does not pass.
    Identity,
}

pub(super) struct Ending {
    /// Every chunk from the first finish reason or usage on, without calls.
    pub chunks: Vec<JsonBuf>,
    pub choices: Vec<Finish>,
    /// For a reply whose last round brings none.
    pub earlier_usage: JsonBuf,
}

#[derive(Clone, Default)]
pub(super) struct Finish {
    pub reason: Option<String>,
    /// The agent has had it, while other choices went on.
    pub has_passed: bool,
}

#[derive(Default)]
pub(super) struct StreamReader {
    earlier_usage: JsonBuf,
    response: Response,
}

#[derive(Default)]
struct Response {
    id: String,
    model: String,
    usage: Usage,
    choices: Vec<ChoiceState>,
    closing: Vec<JsonBuf>,
    provider_tools: Vec<String>,
    /// The choice that the last delta added to, and where.
    repeated: Option<(usize, Target)>,
}

#[derive(Default)]
struct ChoiceState {
    assembly: Assembly,
    finish: Finish,
}

/// What one chunk has brought.
#[derive(Default)]
struct Added {
    has_calls: bool,
    has_content: bool,
    /// A slot for each new call.
    parts: Vec<Part<Label>>,
    /// The choices that it finishes.
    finished: Vec<usize>,
}

impl Response {
    fn assemble(&mut self, choices: Json<'_>, meter: &mut Meter) -> Result<Added, Unreadable> {
        let mut added = Added::default();
        for choice in choices.items() {
            let [index, delta, message, finish] =
                choice.fields(["index", "delta", "message", "finish_reason"]);
            let index = index.number().unwrap_or_default();
            let state = choice_at(&mut self.choices, index)?;
            let brings_calls = has_calls(delta) || has_calls(message);
            if brings_calls && state.finish.has_passed {
                return Err(Unreadable::Malformed("it has calls outside a message's list of calls"));
            }
            added.has_calls |= brings_calls;
            added.has_content |= has_content(delta);
            let known = state.assembly.call_count();
            state.assembly.add(delta, meter)?;
            if has_calls(message) {
                state.assembly.add_message(message, meter)?;
            }
            added
                .parts
                .extend((known..state.assembly.call_count()).map(|_| Part::Call(Place::in_choice(index))));
            for tool in provider_tools(delta) {
                // Each citation of one search may come in a delta of its own.
                if tool != "web_search" || self.provider_tools.last() != Some(&tool) {
                    meter.hold(tool.len() + size_of::<String>())?;
                    self.provider_tools.push(tool);
                }
            }
            if !finish.escaped().is_empty() {
                state.finish.reason = Some(finish.text().into_owned());
                added.finished.push(index);
            }
        }
        Ok(added)
    }

    /// Whether a chunk is the first of the response's end.
    fn closes(&self, added: &Added, choices: Json<'_>, usage: Json<'_>, form: Form) -> bool {
        let keeps_bytes = form == Form::Original && !added.has_calls;
        // One choice's end must not hold up the text of the others.
        let others_go_on = keeps_bytes && self.choices.iter().any(|state| state.finish.reason.is_none());
        let is_usage = usage.exists()
            && !added.has_calls
            && choices.items().all(|choice| texts_are_empty(choice.get("delta")));
        (!added.finished.is_empty() && !others_go_on) || (is_usage && (!choices.has_items() || !keeps_bytes))
    }

    /// Some servers leave out `[DONE]`, and some the finish reason.
    fn is_complete(&self, status: Status) -> bool {
        status.progress == Progress::Ended
            || (!self.choices.is_empty() && self.choices.iter().all(|state| state.finish.reason.is_some()))
    }
}

impl Reader for StreamReader {
    type Label = Label;
    type Ending = Ending;

    fn read(
        &mut self,
        frame: &Frame<'_>,
        chunk: Json<'_>,
        status: Status,
        meter: &mut Meter,
    ) -> Result<Reading<Label>, Unreadable> {
        let response = &mut self.response;
        let [id, created, model, choices, usage, error] =
            chunk.fields(["id", "created", "model", "choices", "usage", "error"]);
        if response.model.is_empty() {
            response.model = model.text().into_owned();
        }
        if usage.exists() {
            response.usage = usage::of_completion(chunk);
        }
        COMPLETION.check(chunk)?;
        let added = response.assemble(choices, meter)?;
        if error.exists() {
            let form = if added.has_calls { Form::Rewritten } else { Form::Original };
            return Ok(Reading::Error { json: object! {"error": error}, form, is_terminal: true });
        }
        let is_first = response.id.is_empty() && !id.escaped().is_empty();
        if is_first {
            response.id = id.text().into_owned();
        }
        let is_terminal = frame.is_done_marker();
        let is_closing =
            status.is_closing || is_terminal || response.closes(&added, choices, usage, status.form);
        if !is_closing && !added.has_calls {
            for choice in added.finished {
                response.choices[choice].finish.has_passed = !status.is_spliced;
            }
            return Ok(Reading::Pass(Label::Chunk));
        }
        let Added { has_calls, has_content, mut parts, .. } = added;
        let identity = || object! {"id": id, "created": created, "model": model};
        parts.extend(is_first.then(|| Part::Ready(Label::Identity, identity())));
        let rest = || if has_calls { without_calls(chunk) } else { chunk.owned() };
        if !is_closing {
            parts.extend(has_content.then(|| Part::Ready(Label::Chunk, rest())));
            return Ok(Reading::Call(parts));
        }
        parts.extend(has_calls.then_some(Part::Omitted));
        parts.extend(has_content.then(|| Part::Waiting(Place::in_choice(0), Label::Chunk, rest())));
        response.closing.extend(chunk.exists().then(rest));
        Ok(Reading::Closing { parts, is_terminal })
    }

    fn delta<'p>(&mut self, chunk: Json<'p>) -> Option<Delta<'p>> {
        let [choices, usage, padding] = chunk.fields(["choices", "usage", "obfuscation"]);
        let mut choices = choices.items();
        // Whether a chunk with usage closes the response depends on its text.
        let choice = choices.next().filter(|_| choices.next().is_none() && !usage.exists())?;
        let [index, delta, message] = choice.fields(["index", "delta", "message"]);
        if message.exists() || delta.get("executed_tools").exists() {
            return None;
        }
        let index = index.number().unwrap_or_default();
        let (text, target) = self.response.choices.get(index)?.assembly.target(delta)?;
        self.response.repeated = Some((index, target));
        Some(Delta { text, padding, ..Delta::default() })
    }

    fn read_delta(&mut self, text: &str, meter: &mut Meter) -> Result<(), Unreadable> {
        let (choice, target) = self.response.repeated.ok_or(Unreadable::STRAY_DELTA)?;
        self.response.choices[choice].assembly.add_to(target, text, meter)
    }

    fn usage(&self) -> &Usage {
        &self.response.usage
    }

    fn has_content(&self) -> bool {
        self.response.choices.iter().any(|state| state.assembly.has_content())
    }

    /// The first response's overload is for the agent to act on.
    fn implied_error(&self, status: Status) -> Option<JsonBuf> {
        let is_overloaded =
            self.response.choices.iter().any(|state| state.finish.reason.as_deref() == Some(OVERLOADED));
        (status.is_spliced && is_overloaded && self.response.is_complete(status))
            .then(|| errors::overload(schema::error_body))
    }

    fn round(&mut self, status: Status) -> Result<Round, Unreadable> {
        let response = &mut self.response;
        if !response.is_complete(status) {
            return Err(Unreadable::Cut);
        }
        let read = |state: &mut ChoiceState| {
            let assembly = std::mem::take(&mut state.assembly);
            let choice = read_choice(assembly.message(), state.finish.reason.as_deref().unwrap_or_default());
            let has_all_calls = choice.calls.len() == assembly.call_count();
            has_all_calls.then_some(choice).ok_or(Unreadable::Malformed("a call has no name"))
        };
        Ok(Round {
            choices: response.choices.iter_mut().map(read).collect::<Result<_, _>>()?,
            id: response.id.clone(),
            model: response.model.clone(),
            usage: std::mem::take(&mut response.usage),
            provider_tools: std::mem::take(&mut response.provider_tools),
            ..Round::default()
        })
    }

    fn ending(&mut self, _: Status, _released: &[Option<JsonBuf>]) -> Ending {
        Ending {
            chunks: std::mem::take(&mut self.response.closing),
            choices: self.response.choices.iter().map(|state| state.finish.clone()).collect(),
            earlier_usage: std::mem::take(&mut self.earlier_usage),
        }
    }

    fn next_round(&mut self) {
        let usages = self.response.closing.iter().map(|chunk| chunk.view().get("usage"));
        self.earlier_usage =
            usages.fold(self.earlier_usage.view(), |earlier, usage| usage.or(earlier)).owned();
        self.response = Response::default();
    }
}

fn without_calls(chunk: Json<'_>) -> JsonBuf {
    let strip = |choice| {
        let (delta, rest) = (Json::get(choice, "delta"), choice.edit().remove("message"));
        if !has_calls(delta) {
            return rest;
        }
        // Log probabilities spell out tokens, which may be a call's.
        rest.remove("logprobs").set("delta", delta.edit().remove("tool_calls").remove("function_call"))
    };
    chunk.edit().set("choices", chunk.get("choices").items().map(strip).collect::<Vec<_>>()).to_json()
}

fn texts_are_empty(delta: Json<'_>) -> bool {
    delta.entries().all(|(key, value)| key.text() == "role" || value.escaped().is_empty())
}
