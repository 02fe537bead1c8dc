//! All the forms that hold for one request.

use std::borrow::Cow;
use std::sync::Arc;

use super::chat_files::{ChatFile, listed_in};
use super::declared::{Declared, Reader, TextCalls};
use super::form::Form;
use super::lines::{is_space, strip};
use super::python;
use crate::cache::Fact;
use crate::json::Json;
use crate::wire::history::{Request, Side, joined_text, texts};
use crate::wire::text_syntax::{Start, TextCall, TextSyntax};

/// The messages that say which forms the model is to use, beside the system prompt.
const PROMPT_MESSAGES: usize = 2;
/// Before a block, so many lines may be its file's name and its fences.
const NAME_LINES: usize = 3;
const MAX_NAME_BYTES: usize = 300;
/// About what a compiled expression takes.
const FORM_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub struct Syntax {
    declared: Arc<TextCalls>,
    forms: Arc<Forms>,
    files: Vec<ChatFile>,
    lead: String,
}

/// Those that a prompt calls for.
#[derive(Debug)]
struct Forms {
    all: Vec<Form>,
    /// The prompt also asks for one that cannot be read.
    is_refused: bool,
}

impl Fact for Forms {
    fn heap_bytes(&self) -> usize {
        self.all.len() * FORM_BYTES
    }
}

impl Syntax {
    /// `scope` tells `declared` from that of any other profile. A side request has only the forms that its prompt asks for.
    pub fn of(
        declared: &Arc<TextCalls>,
        scope: &[u8],
        request: &Request<'_>,
        is_side_request: bool,
    ) -> Option<Self> {
        declared.forms.first()?;
        let opening =
            request.messages.iter().take(PROMPT_MESSAGES).filter(|message| message.side == Side::Agent);
        let holders: Vec<_> = std::iter::once(request.outline.system)
            .chain(opening.flat_map(|own| own.pieces()).map(|own| own.json.view()))
            .collect();
        let cache = request.cache.within([scope, &[u8::from(is_side_request)]]);
        let forms = cache.get_or_insert_with(
            cache.join_all(holders.iter().map(|own| cache.digest(own.raw()))),
            || {
                let prompts: Vec<_> = holders.iter().copied().flat_map(texts).map(Json::text).collect();
                let all = declared
                    .forms
                    .iter()
                    .enumerate()
                    .filter(|(_, own)| !is_side_request || !own.when.is_empty());
                let is_refused =
                    prompts.iter().any(|prompt| declared.refused.iter().any(|own| own.is_match(prompt)));
                Forms {
                    all: all
                        .filter_map(|(number, own)| {
                            Form::new(number, own.reader.clone(), &values(own, &prompts)?)
                        })
                        .collect(),
                    is_refused,
                }
            },
        );
        forms.all.first()?;
        let lead = request
            .messages
            .iter()
            .rposition(|message| message.side == Side::Agent)
            .map_or(0, |last| last + 1);
        Some(Self {
            declared: Arc::clone(declared),
            files: forms.all.iter().find_map(|form| chat_files(form, request)).unwrap_or_default(),
            lead: joined_text(request.messages[lead..].iter().flat_map(|message| message.pieces())),
            forms,
        })
    }

    fn entry(&self, form: &Form) -> &Declared {
        &self.declared.forms[form.number]
    }

    fn marks(&self) -> impl Iterator<Item = &str> {
        self.forms.all.iter().flat_map(|form| &form.marks).map(String::as_str)
    }

    fn read(&self, text: &str, files: &[ChatFile]) -> Vec<TextCall> {
        let mut calls = Vec::new();
        for (at, form) in self.forms.all.iter().enumerate() {
            if calls.is_empty() || !self.entry(form).is_fallback {
                calls.extend(form.read(text, files).into_iter().map(|(name, input)| TextCall {
                    name,
                    input,
                    form: at,
                }));
            }
        }
        calls
    }

    /// The first place in `text` that has a mark or a join, or else where its end may be the start of one.
    fn find_mark(&self, text: &str) -> Start {
        let (lower, joins) = (text.to_ascii_lowercase(), &self.declared.joins_after);
        let joins_at = |end: &String| {
            let mut places = lower.match_indices(end.as_str()).map(|(at, _)| at);
            places.find(|at| text[at + end.len()..].starts_with(|next| next != '\n'))
        };
        let marked =
            self.marks().filter_map(|mark| text.find(mark)).chain(joins.iter().filter_map(joins_at)).min();
        let begun = self
            .marks()
            .map(|mark| begun_at(text, mark))
            .chain(joins.iter().map(|end| begun_at(&lower, end)));
        marked.map_or_else(|| Start::Perhaps(begun.min().unwrap_or(text.len())), Start::Marked)
    }
}

impl TextSyntax for Syntax {
    fn lead(&self) -> &str {
        &self.lead
    }

    fn start(&self, text: &str, from: usize) -> Start {
        let has_bare_python =
            self.forms.all.iter().any(|form| matches!(form.reader, Reader::BarePython { .. }));
        let longest =
            self.marks().chain(self.declared.joins_after.iter().map(String::as_str)).map(str::len).max();
        let offset = text.floor_char_boundary(from.saturating_sub(longest.unwrap_or_default()));
        let has_name_lines = self.forms.all.iter().any(Form::has_name_lines);
        let back = |at: usize| {
            if has_name_lines { before_name_lines(&text[..offset + at], from) } else { offset + at }
        };
        match (has_bare_python.then(|| python::start(text)).flatten(), self.find_mark(&text[offset..])) {
            (Some(_), Start::Marked(_)) => Start::Marked(0),
            (Some(start), _) => start,
            (None, Start::Marked(at)) => Start::Marked(back(at)),
            (None, Start::Perhaps(at)) => Start::Perhaps(back(at)),
        }
    }

    fn readings(&self, text: &str) -> Vec<Vec<TextCall>> {
        let shortened = self.declared.deletes.iter().filter_map(|parts| {
            let rest = parts.iter().fold(Cow::Borrowed(text), |rest, part| match part.is_match(&rest) {
                true => part.replace_all(&rest, "").into_owned().into(),
                false => rest,
            });
            (rest.len() < text.len()).then_some(rest)
        });
        std::iter::once(text.into())
            .chain(shortened)
            .map(|text: Cow<'_, str>| self.read(&text, &self.files))
            .collect()
    }

    fn write(&self, call: &TextCall) -> Option<String> {
        self.forms.all.get(call.form)?.write(&call.name, &call.input)
    }

    fn defused(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for mark in self.marks().chain(self.declared.joins_after.iter().map(String::as_str)) {
            let (first, rest) = mark.split_at(mark.ceil_char_boundary(1));
            let harmless = if rest.is_empty() { "(".to_owned() } else { format!("{first} {rest}") };
            // In a run of one letter, the first pass leaves a mark after each that it breaks.
            text = text.replace(mark, &harmless).replace(mark, &harmless);
        }
        text
    }

    fn is_readable(&self) -> bool {
        !self.forms.is_refused
    }

    fn reads_reasoning(&self) -> bool {
        self.declared.reads_reasoning
    }

    fn earlier_calls(&self, text: &str) -> Vec<TextCall> {
        let has_results = self.forms.all.iter().any(|form| !self.entry(form).results.is_empty());
        if has_results { self.read(text, &self.files) } else { Vec::new() }
    }

    fn is_result(&self, text: &str) -> bool {
        let mut results = self
            .forms
            .all
            .iter()
            .flat_map(|form| self.entry(form).results.iter().chain(form.shell_results()));
        results.any(|own| own.is_match(text))
    }

    fn answers(&self, result: &str, call: &TextCall) -> bool {
        let form = &self.forms.all[call.form];
        let is_command =
            matches!(&form.reader, Reader::SearchReplace { shell_tool, .. } if *shell_tool == call.name);
        let results = if is_command { form.shell_results() } else { &self.entry(form).results };
        results.iter().any(|own| own.is_match(result))
    }
}

/// The groups of the first of the form's expressions that a prompt matches. `None` if the form is not in use.
fn values(form: &Declared, prompts: &[Cow<'_, str>]) -> Option<Vec<(String, String)>> {
    if form.when.is_empty() {
        return Some(form.defaults.clone().into_iter().collect());
    }
    let (expression, found) = prompts
        .iter()
        .find_map(|prompt| form.when.iter().find_map(|own| Some((own, own.captures(prompt)?))))?;
    let value = |name: &str| Some((name.to_owned(), found.name(name)?.as_str().to_owned()));
    Some(expression.capture_names().flatten().filter_map(value).chain(form.defaults.clone()).collect())
}

fn chat_files(form: &Form, request: &Request<'_>) -> Option<Vec<ChatFile>> {
    let (Reader::SearchReplace { files, .. } | Reader::WholeFiles { files, .. }) = &form.reader else {
        return None;
    };
    let all = request
        .messages
        .iter()
        .filter(|message| message.is_users())
        .map(|message| joined_text(message.pieces()));
    Some(all.filter(|text| files.is_match(text)).flat_map(|text| listed_in(&text, &form.fence)).collect())
}

/// Where the end of `text` is the start of `mark`, or else its length.
fn begun_at(text: &str, mark: &str) -> usize {
    let lengths = (1..=mark.len()).rev().filter(|length| mark.is_char_boundary(*length));
    text.len() - lengths.into_iter().find(|length| text.ends_with(&mark[..*length])).unwrap_or(0)
}

/// Goes back over the last lines while each is one word, so that a file's name waits with its block.
fn before_name_lines(text: &str, from: usize) -> usize {
    let window = text.floor_char_boundary(from.saturating_sub(1).min(text.len()));
    let (mut start, mut end) = (text.len(), text.len());
    for (number, line) in text[window..].rsplit('\n').take(NAME_LINES + 1).enumerate() {
        let is_word = line.len() <= MAX_NAME_BYTES && !strip(line).contains(is_space) && !line.ends_with(' ');
        if end - line.len() < from || !is_word || (number > 0 && line.is_empty()) {
            break;
        }
        start = end - line.len();
        end = start.saturating_sub(1);
    }
    start
}
