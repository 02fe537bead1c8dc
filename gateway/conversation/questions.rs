//! The gateway's own questions in a history: reading the latest answer, and taking all of them out.
//!
//! This needs no stored record, so no question reaches the model after a purge either. What is left is a history in which
//! the reply with the question and the reply after the answer are one.

use std::collections::{HashMap, HashSet};

use memchr::memmem;
use serde_json::Value;

use super::expand::place_cache_mark;
use super::notice;
use super::steps::{Position, StepRange, piece_at, pieces_in, pieces_of, step_ranges};
use crate::agents::{Profile, QuestionTool, Received, Returned};
use crate::event::{Id, is_hidden};
use crate::json::{Json, JsonBuf, parse_to_compare};
use crate::policy::hashing::digest;
use crate::templates::template;
use crate::wire::Api;
use crate::wire::history::{Kind, Message, Piece, Request, joined_text};
use crate::wire::reply::{Call, Input};

/// Starts the id of a call that the gateway has written.
const CALL_ID_PREFIX: &str = "call_toolgate_";
/// More than any provider takes.
const MAX_CACHE_MARKS: usize = 16;

/// What the questions of a history have told.
#[derive(Debug, Default)]
pub struct Questions {
    /// For each round with a question, whether the history has the reply that the gateway wrote after the answer.
    pub is_resumed: HashMap<Id, bool>,
    /// If the history ends with a question.
    pub latest: Option<SentAnswer>,
}

#[derive(Clone, Debug)]
pub struct SentAnswer {
    pub reference: Id,
    /// Of the question's text, as the agent has it.
    pub digest: String,
    pub returned: Returned,
}

struct Editor<'a, 'p> {
    api: Api,
    profile: &'p Profile,
    messages: Vec<Message<'a>>,
    is_edited: bool,
    moved_marks: usize,
}

/// A question in the model's side of a step.
struct Asked<'p> {
    reference: Id,
    tool: &'p QuestionTool,
    call: Call,
    text: String,
}

/// The id of one of the gateway's own calls. No two of a round have the same `number`.
pub fn call_id(reference: Id, number: usize) -> String {
    format!("{CALL_ID_PREFIX}{reference}_{number}")
}

/// Whether a call of the model's would pass for a question of the gateway's.
pub fn is_forged(profile: &Profile, call: &Call) -> bool {
    let input = call.input.as_str();
    let is_question = |tool: &QuestionTool| match call.input {
        Input::Json(_) => call.name.trim().eq_ignore_ascii_case(&tool.name),
        Input::Text(_) => input.contains(&format!("tools.{}(", tool.name)),
    };
    let has_mark = |text: &str| {
        let plain: String = text.chars().filter(|letter| *letter != ' ' && !is_hidden(*letter)).collect();
        let plain = plain.to_lowercase();
        plain == "toolgate" || plain.contains("[toolgate")
    };
    profile.questions.iter().any(is_question)
        && parse_to_compare(input)
            .map_or_else(|| has_mark(input), |input| find_text(&input, &has_mark).is_some())
}

/// The request's body without the questions and their answers. `None` if it has none.
pub fn take_out(
    request: &Request<'_>,
    profile: &Profile,
    is_side_request: bool,
) -> Option<(JsonBuf, Questions)> {
    if profile.questions.is_empty() || !has_mark(request.outline.history) {
        return None;
    }
    let mut editor = Editor {
        api: request.api,
        profile,
        messages: request.messages.clone(),
        is_edited: false,
        moved_marks: 0,
    };
    let mut questions = Questions::default();
    for step in step_ranges(&request.messages) {
        let notices = editor.references(&step);
        let resumed = questions.latest.take().map(|own| own.reference).filter(|own| notices.contains(own));
        let asked = editor.question(&step, &notices);
        let mut received =
            Received { answers: editor.take_answers(&step, asked.as_ref()), ..Received::default() };
        questions.is_resumed.extend(resumed.map(|reference| (reference, true)));
        if let Some(asked) = asked {
            editor.take_calls(&step, &asked, &mut received);
            questions.is_resumed.insert(asked.reference, false);
            questions.latest = Some(editor.read_answer(&step, &asked, &received));
        }
        if let Some(reference) = resumed {
            editor.take_notices(&step, reference);
        }
    }
    if is_side_request {
        editor.take_quotations();
    }
    editor.is_edited.then(|| (request.with_messages(&editor.messages), questions))
}

impl<'p> Editor<'_, 'p> {
    fn references(&self, step: &StepRange) -> HashSet<Id> {
        let marked = self.messages[step.model.clone()].iter().filter(|message| has_mark(message.source));
        marked.flat_map(Message::pieces).flat_map(|piece| notice::references(self.api, piece)).collect()
    }

    fn calls(&self, step: &StepRange) -> impl Iterator<Item = (Position, Call)> {
        pieces_in(Kind::Call, &self.messages, &step.model)
            .map(|(at, piece)| (at, self.api.call(piece.json.view())))
    }

    /// It goes by the notice, since not every agent keeps a call's id.
    fn question(&self, step: &StepRange, notices: &HashSet<Id>) -> Option<Asked<'p>> {
        notices.iter().next()?;
        self.calls(step).find_map(|(_, call)| {
            let tool = self.profile.questions.iter().find(|tool| tool.name == call.name)?;
            let input = parse_to_compare(call.input.as_str())?;
            let text = find_text(&input, &|text| {
                notice::reference_of(text).is_some_and(|own| notices.contains(&own))
            })?;
            Some(Asked { reference: notice::reference_of(text)?, tool, text: text.to_owned(), call })
        })
    }

    /// Takes out the question, the call that waits beside it, and their results.
    fn take_calls(&mut self, step: &StepRange, asked: &Asked<'_>, received: &mut Received) {
        let (api, prefix) = (self.api, format!("{CALL_ID_PREFIX}{}", asked.reference));
        let is_own = |call: &Call| call.json == asked.call.json || call.id.starts_with(&prefix);
        let mut taken: Vec<_> = self.calls(step).filter(|(_, call)| is_own(call)).map(|(at, _)| at).collect();
        for (at, piece) in pieces_in(Kind::Result, &self.messages, &step.agent) {
            let result = api.result(piece.json.view());
            if if api.has_call_ids() {
                result.call_id == asked.call.id
            } else {
                result.name == asked.call.name
            } {
                received.results.push((result.text(), result.is_error));
            } else if result.call_id.starts_with(&prefix) {
                received.results_of_wait.push(result.text());
            } else {
                continue;
            }
            taken.push(at);
        }
        self.remove(step, &taken);
    }

    /// Takes the answers to the gateway's questions out of the user's messages, and returns those to `asked`. Any other
    /// has come late or outlived a compaction, and leaves a line, so that the model has a message to answer.
    fn take_answers(&mut self, step: &StepRange, asked: Option<&Asked<'_>>) -> Vec<Value> {
        let Some(wait) = self.profile.questions.iter().find_map(|tool| tool.wait.as_ref()) else {
            return Vec::new();
        };
        let lists: Vec<_> = pieces_in(Kind::Text, &self.messages, &step.agent)
            .filter(|((at, _), piece)| {
                self.messages[*at].is_users() && piece.json.view().raw().contains(CALL_ID_PREFIX)
            })
            .filter_map(|(at, piece)| Some((at, wait.answers_in(&joined_text([piece]))?)))
            .collect();
        let names = |answer: &Value, id: &str| find_text(answer, &|text| text.contains(id)).is_some();
        let (mut found, mut taken) = (Vec::new(), Vec::new());
        for ((at, within), answers) in lists {
            let (own, others): (Vec<_>, Vec<_>) =
                answers.into_iter().partition(|own| names(own, CALL_ID_PREFIX));
            let [before, after] = &wait.message;
            let left = match asked {
                _ if own.is_empty() => continue,
                _ if !others.is_empty() => Some(format!("{before}\n{}\n{after}", Value::from(others))),
                Some(_) => None,
                None => Some(template!("answer-removed")),
            };
            found.extend(own.into_iter().filter(|own| asked.is_some_and(|asked| names(own, &asked.call.id))));
            match left {
                Some(text) => self.messages[at].pieces_mut()[within].json = self.api.prompt(&text),
                None => taken.push((at, within)),
            }
            self.is_edited = true;
        }
        self.remove(step, &taken);
        found
    }

    /// What the agent has added to the result stays, as a text of its own.
    fn read_answer(&mut self, step: &StepRange, asked: &Asked<'_>, received: &Received) -> SentAnswer {
        let is_addition = |text: &str| self.profile.typed(text).is_empty();
        let (returned, addition) = asked.tool.read((&asked.call.id, &asked.text), received, is_addition);
        let texts = pieces_in(Kind::Text, &self.messages, &step.agent);
        let texts: Vec<_> =
            texts.map(|((at, _), piece)| (self.messages[at].is_users(), joined_text([piece]))).collect();
        let has_prompt = texts.iter().any(|(is_users, text)| *is_users && !is_addition(text));
        let returned = match returned {
            _ if texts.iter().any(|(_, text)| asked.tool.is_dismissal(text)) => Returned::Dismissed,
            // A prompt that was typed while the model worked comes with the answer.
            Returned::Chosen(_) | Returned::Typed(_) => returned,
            _ if has_prompt => Returned::Dismissed,
            _ => returned,
        };
        let first = self.messages[step.agent.clone()].first_mut().filter(|_| !addition.trim().is_empty());
        if let Some(message) = first {
            message.pieces_mut().insert(0, Piece::new(Kind::Text, self.api.prompt(addition.trim())));
        }
        SentAnswer { reference: asked.reference, digest: digest(&asked.text), returned }
    }

    /// The round has its first notice in the step before. A reply that had nothing else goes altogether.
    fn take_notices(&mut self, step: &StepRange, reference: Id) {
        let texts: Vec<_> = pieces_in(Kind::Text, &self.messages, &step.model)
            .map(|(at, own)| (at, joined_text([own])))
            .collect();
        let is_notice = |text: &str| text.lines().any(|line| notice::starts_with(line, reference));
        let count = texts.iter().rposition(|(_, text)| is_notice(text)).map_or(0, |last| last + 1);
        let mut taken = Vec::new();
        for ((at, within), text) in &texts[..count] {
            let mut rest = text.as_str();
            while is_notice(rest) {
                rest = notice::text_after(rest, reference);
            }
            if rest.trim().is_empty() {
                taken.push((*at, *within));
            } else if rest.len() < text.len() {
                let piece = &mut self.messages[*at].pieces_mut()[*within];
                piece.json = notice::with_text(self.api, piece.json.view(), rest);
            }
        }
        let others = |kind| pieces_in(kind, &self.messages, &step.model).map(|(at, _)| at);
        if taken.len() == texts.len() && others(Kind::Call).chain(others(Kind::Other)).next().is_none() {
            taken.extend(others(Kind::Reasoning));
            taken.sort_unstable();
        }
        self.remove(step, &taken);
    }

    fn take_quotations(&mut self) {
        let expressions = || self.profile.questions.iter().flat_map(|tool| &tool.quoted);
        let without = |text: &str| {
            let rest =
                expressions().fold(text.to_owned(), |text, own| own.replace_all(&text, "").into_owned());
            (rest.len() < text.len()).then_some(rest)
        };
        let quoting = pieces_of(Kind::Text, &self.messages)
            .filter(|((at, _), piece)| self.messages[*at].is_users() && has_mark(piece.json.view()));
        let edits: Vec<_> =
            quoting.filter_map(|(at, piece)| Some((at, piece.json.view().with_strings(without)?))).collect();
        for ((at, within), json) in edits {
            (self.messages[at].pieces_mut()[within].json, self.is_edited) = (json, true);
        }
    }

    /// `positions` are in order. A cache mark moves up, or else the provider would read the whole history afresh.
    fn remove(&mut self, step: &StepRange, positions: &[Position]) {
        let field = self.api.cache_mark();
        let marks =
            positions.iter().filter_map(|at| Some(piece_at(&self.messages, *at).json.view().get(field?)));
        let mark = marks.rev().find(|mark| mark.exists()).map(Json::owned);
        for own in positions.chunk_by(|one, next| one.0 == next.0) {
            let (at, mut places) = (own[0].0, 0..);
            let is_kept = |within: usize| own.binary_search(&(at, within)).is_err();
            self.messages[at].pieces_mut().retain(|_| places.next().is_some_and(is_kept));
        }
        if let Some((field, mark)) = field.zip(mark).filter(|_| self.moved_marks < MAX_CACHE_MARKS) {
            self.moved_marks += 1;
            place_cache_mark(self.api, &mut self.messages[..step.model.end], field, &mark);
        }
        self.is_edited |= !positions.is_empty();
    }
}

fn has_mark(json: Json<'_>) -> bool {
    memmem::find(json.raw().as_bytes(), b"[toolgate ").is_some()
}

/// The parser has bounded the value's depth.
fn find_text<'v>(value: &'v Value, is_wanted: &impl Fn(&str) -> bool) -> Option<&'v str> {
    match value {
        Value::String(text) => is_wanted(text).then_some(text),
        Value::Array(items) => items.iter().find_map(|item| find_text(item, is_wanted)),
        Value::Object(fields) => fields.values().find_map(|field| find_text(field, is_wanted)),
        _ => None,
    }
}
