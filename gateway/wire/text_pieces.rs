//! The pieces that stand for a call which was written as text, and for its result.
//!
//! Such a call is a piece beside the text that holds it, and is never sent anywhere. It is a list, which no API's call is.
//! Its result is a text in the user's role.

use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult, joined_text, texts};
use super::round::{Call, Input};
use super::text_syntax::{TextCall, TextSyntax};
use crate::cache::Cache;
use crate::json::{Json, JsonBuf, ToJson, object};
use crate::templates::template;

const MAX_SUBJECT_CHARS: usize = 80;

pub fn is_text_call(piece: Json<'_>) -> bool {
    piece.is_array()
}

/// Whether a result is a text in the user's role.
pub fn is_text(piece: Json<'_>) -> bool {
    let [text, role] = piece.fields(["text", "role"]);
    piece.is_string() || text.is_string() || role.escaped() == "user"
}

pub(super) fn piece(call: &TextCall) -> JsonBuf {
    let first_field = Json::parse(call.input.as_str()).ok().and_then(|input| input.entries().next());
    let value =
        first_field.map(|(_, value)| value.items().next().unwrap_or(value).text()).unwrap_or_default();
    let subject: String = value.lines().next().unwrap_or_default().chars().take(MAX_SUBJECT_CHARS).collect();
    with_input([object! {"name": &call.name, "subject": subject}].to_json().view(), &call.input)
}

pub(super) fn call(piece: Json<'_>) -> Call {
    let [name, json, text] = fields(piece).fields(["name", "json", "text"]);
    let input = if json.exists() { Input::Json(json.text().into()) } else { Input::Text(text.text().into()) };
    let (id, namespace) = Default::default();
    Call { id, namespace, name: name.text().into(), input, cut_off: false, json: piece.owned() }
}

pub(super) fn with_input(piece: Json<'_>, input: &Input) -> JsonBuf {
    let key = if matches!(input, Input::Json(_)) { "json" } else { "text" };
    [fields(piece).edit().remove("json").remove("text").set(key, input.as_str())].to_json()
}

/// Nothing but its words ties a result to such a call.
pub(super) fn about(piece: Json<'_>, text: &str) -> String {
    template!("about-text-call", text = text, subject = fields(piece).get("subject").text())
}

pub(super) fn result(piece: Json<'_>) -> ToolResult<'_> {
    let [text, content] = piece.fields(["text", "content"]);
    ToolResult { call_id: "".into(), name: "".into(), content: text.or(content).or(piece), is_error: false }
}

pub(super) fn amend(piece: Json<'_>, amendment: &Amendment) -> JsonBuf {
    let all = texts(piece);
    let skipped = if matches!(amendment, Amendment::Append(_)) { all.len().saturating_sub(1) } else { 0 };
    piece.splice(all.into_iter().skip(skipped).map(|text| (text, amendment.apply(text, ""))))
}

/// Shows the later phases the calls and results that a history has as text.
///
/// An agent may answer a message's calls in several steps, and several calls with one text. So each result gets one call,
/// which holds all that it answers, in the model's message just before it.
pub(super) fn reveal(syntax: &dyn TextSyntax, messages: &mut [Message<'_>], cache: &Cache) {
    let (mut unanswered, mut latest) = (Vec::new(), None);
    for at in 0..messages.len() {
        let message = &mut messages[at];
        if message.side == Side::Model {
            let calls = syntax.earlier_calls(&joined_text(message.pieces()));
            (unanswered, latest) = (if calls.is_empty() { unanswered } else { calls }, Some(at));
            continue;
        }
        let is_result =
            |piece: &Piece<'_>| piece.kind == Kind::Text && syntax.is_result(&joined_text([piece]));
        let Some(first) = message.pieces().iter().find(|piece| message.is_users() && is_result(piece)) else {
            unanswered.clear();
            continue;
        };
        let text = joined_text([first]);
        message.reinterpret(Some(cache), |pieces| {
            pieces.iter_mut().filter(|piece| is_result(piece)).for_each(|piece| piece.kind = Kind::Result);
        });
        let answered: Vec<_> = unanswered.extract_if(.., |call| syntax.answers(&text, call)).collect();
        if let Some((model, call)) = latest.zip(as_one(answered)) {
            messages[model]
                .reinterpret(Some(cache), |pieces| pieces.push(Piece::new(Kind::Call, piece(&call))));
        }
    }
}

fn as_one(mut calls: Vec<TextCall>) -> Option<TextCall> {
    if calls.len() < 2 {
        return calls.pop();
    }
    let used =
        |call: &TextCall| Some(object! {"recipient_name": &call.name, "parameters": call.input.as_object()?});
    let input = object! {"tool_uses": calls.iter().filter_map(used).collect::<Vec<_>>()};
    Some(TextCall {
        name: "parallel".to_owned(),
        input: Input::Json(input.into_string()),
        form: calls[0].form,
    })
}

/// Undoes that, for an API's format.
pub fn conceal(message: &mut Message<'_>) {
    if message.pieces().iter().any(|piece| is_call(piece) || is_text_result(piece)) {
        message.reinterpret(None, |pieces| {
            pieces.retain(|piece| !is_call(piece));
            pieces.iter_mut().filter(|piece| is_text_result(piece)).for_each(|piece| piece.kind = Kind::Text);
        });
    }
}

/// `None` if nothing needs that. Unless they were `revealed`, only a stored round brings such pieces, and always a call.
pub(super) fn concealed<'a>(messages: &[Message<'a>], revealed: bool) -> Option<Vec<Message<'a>>> {
    let mut copy =
        (revealed || messages.iter().flat_map(Message::pieces).any(is_call)).then(|| messages.to_vec())?;
    copy.iter_mut().for_each(conceal);
    Some(copy)
}

fn is_call(piece: &Piece<'_>) -> bool {
    piece.kind == Kind::Call && is_text_call(piece.json.view())
}

fn is_text_result(piece: &Piece<'_>) -> bool {
    piece.kind == Kind::Result && is_text(piece.json.view())
}

fn fields(piece: Json<'_>) -> Json<'_> {
    piece.items().next().unwrap_or_default()
}
