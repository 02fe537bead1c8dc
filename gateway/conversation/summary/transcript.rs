//! Steps as plain text, and the request that asks for a summary of them.
//!
//! That request has no tools and no signed reasoning, and can be cut to any size.

use std::collections::VecDeque;

use crate::agents::Profile;
use crate::json::{Json, JsonBuf, object, parse_to_compare};
use crate::templates::template;
use crate::wire::Api;
use crate::wire::history::{Kind, Message, Piece, Request, Side, joined_text, texts};
use crate::wire::summary::{asking_for_plain_text, without_cache_mark};

/// A longer string without a space, in a block of an unknown kind, is an image or the like.
const LONGEST_WORD_BYTES: usize = 500;
/// What a line takes beside its text.
const LINE_BYTES: usize = 40;

pub(super) struct Entry {
    pub from: &'static str,
    pub text: String,
}

/// What is still to be summarised.
#[derive(Default)]
pub struct Transcript(VecDeque<Entry>);

impl Transcript {
    pub fn add(&mut self, api: Api, messages: &[Message<'_>]) {
        self.0.extend(messages.iter().flat_map(|message| entries(api, message)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first entries, as lines of JSON with about `bytes` in all, and their number. As JSON, no text can pass for
    /// another speaker's.
    pub fn start(&self, bytes: usize) -> (String, usize) {
        let (mut lines, mut count) = (String::new(), 0);
        for Entry { from, text } in &self.0 {
            if count > 0 && lines.len() + text.len() + LINE_BYTES > bytes {
                break;
            }
            let line: JsonBuf = object! {"from": *from, "text": without_middle(text, bytes)};
            lines += line.view().raw();
            lines.push('\n');
            count += 1;
        }
        (lines, count)
    }

    pub fn advance(&mut self, count: usize) {
        self.0.drain(..count);
    }
}

/// `opening` and `steps` are lines of a transcript. `earlier` is the summary of what came between them, if anything did.
pub fn instruction(opening: &str, earlier: Option<&str>, steps: &str, words: usize) -> String {
    let earlier = earlier.map(|text| -> JsonBuf {
        object! {"from": "your summary of the steps before", "text": text}
    });
    let earlier = earlier.map(|line| line.into_string() + "\n").unwrap_or_default();
    template!("summarise", transcript = [opening, &earlier, steps].concat(), words = words)
}

/// The agent's request with `instruction` as its history. The system prompt stays, as some providers insist on their own.
pub fn summary_request(request: &Request<'_>, instruction: &str, tokens: usize) -> JsonBuf {
    let leading = request.messages.iter().take_while(|own| is_instruction(own) || own.has(Kind::Other));
    let system = leading.filter(|own| is_instruction(own) && own.has(Kind::Text)).cloned();
    let prompt = Message::new(Side::Agent, vec![Piece::new(Kind::Text, request.api.prompt(instruction))]);
    let body = request.with_messages(&system.chain([prompt]).collect::<Vec<_>>());
    request.api.without_one_time_tokens(asking_for_plain_text(body.view(), tokens))
}

/// The latest things that the user has typed in `messages` of the request, with at most `bytes` in all. There are none for
/// an agent whose results cannot be told from that.
pub fn users_requests(
    request: &Request<'_>,
    messages: &[Message<'_>],
    profile: &Profile,
    bytes: usize,
) -> Vec<String> {
    if !request.has_text_syntax() && !request.messages.iter().any(|message| message.has(Kind::Result)) {
        return Vec::new();
    }
    let pieces = messages.iter().filter(|message| message.is_users()).flat_map(Message::pieces);
    let typed = pieces.rev().map(|piece| profile.typed(&joined_text([piece])));
    let (mut found, mut left) = (Vec::new(), bytes);
    for text in typed.filter(|text| !text.is_empty()) {
        if text.len() > left && !found.is_empty() {
            break;
        }
        left = left.saturating_sub(text.len() + LINE_BYTES);
        found.push(without_middle(&text, bytes));
    }
    found.reverse();
    found
}

/// A system or developer message.
pub(super) fn is_instruction(message: &Message<'_>) -> bool {
    message.side == Side::Agent && !message.is_users() && !message.has(Kind::Result)
}

pub(super) fn entries(api: Api, message: &Message<'_>) -> Vec<Entry> {
    let speaker = if message.side == Side::Model { "assistant" } else { "user" };
    let entry = |piece: &Piece<'_>| {
        let json = piece.json.view();
        let (from, text) = match piece.kind {
            Kind::Reasoning => return None,
            Kind::Text => (speaker, joined_text([piece])),
            Kind::Other => (speaker, without_binary(without_cache_mark(json)?.view())),
            Kind::Call => {
                let call = api.call(json);
                let sorted = parse_to_compare(call.input.as_str()).map(|mut input| {
                    input.sort_all_objects();
                    input.to_string()
                });
                ("tool call", format!("{} {}", call.name, sorted.as_deref().unwrap_or(call.input.as_str())))
            }
            Kind::Result => {
                let result = api.result(json);
                let has_text = !texts(result.content).is_empty();
                let text = if has_text { result.text() } else { without_binary(result.content) };
                (if result.is_error { "tool error" } else { "tool result" }, text)
            }
        };
        let text = text.trim();
        (piece.kind != Kind::Text || !text.is_empty()).then(|| Entry { from, text: text.to_owned() })
    };
    if is_instruction(message) { Vec::new() } else { message.pieces().iter().filter_map(entry).collect() }
}

fn without_binary(json: Json<'_>) -> String {
    let is_binary = |text: &str| text.len() > LONGEST_WORD_BYTES && !text.contains(' ');
    let left = json.with_strings(|text| is_binary(text).then(|| template!("left-out", count = text.len())));
    left.map_or_else(|| json.raw().to_owned(), JsonBuf::into_string)
}

fn without_middle(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(bytes / 2), text.floor_char_boundary(text.len() - bytes / 2));
    [&text[..head], &template!("left-out", count = tail - head), &text[tail..]].concat()
}
