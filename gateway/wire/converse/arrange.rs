//! Making a history that the gateway has edited one that the API accepts.

use super::schema::{self, CACHE_POINT, is_blank};
use crate::json::{Json, ToJson};
use crate::wire::format::{Format, Sent};
use crate::wire::message::{Kind, Message, Piece, Role};

/// Takes out blank text, and joins neighbours of one role, since roles have to alternate.
pub(super) fn alternate<'m>(sent: &[Message<'_>], messages: &[Message<'m>]) -> Vec<Message<'m>> {
    let is_alike = |one: &Message<'_>, next: &Message<'_>| (one.side, one.role) == (next.side, next.role);
    // What the provider has taken apart before stays apart.
    let is_lenient = sent.windows(2).any(|pair| is_alike(&pair[0], &pair[1]));
    let mut arranged: Vec<Message<'m>> = Vec::with_capacity(messages.len());
    for mut message in messages.iter().cloned() {
        if !message.is_intact() {
            message.pieces_mut().retain(|piece| piece.kind != Kind::Text || !is_blank(piece.json.view()));
        }
        // A cache point needs content before it, which may have moved to an earlier message.
        let is_hollow = !message.is_intact() && message.contents().all(is_only_cache_point);
        match arranged.last_mut() {
            _ if is_hollow && message.pieces().is_empty() => {}
            None if is_hollow => {}
            Some(last) if is_lenient && last.is_intact() && message.is_intact() => arranged.push(message),
            Some(last) if is_hollow || is_alike(last, &message) => join(last, message),
            _ => arranged.push(message),
        }
    }
    arranged
}

/// Results stay first, where the API looks for them.
fn join<'m>(first: &mut Message<'m>, mut next: Message<'m>) {
    first.pieces_mut().append(next.pieces_mut());
    let is_after_results = |piece: &Piece<'_>| piece.kind != Kind::Result;
    if first.role == Role::User {
        first.pieces_mut().sort_by_key(is_after_results);
    }
}

/// The API refuses calls and results in a request without tools, as for a summary. Declaring a tool would invite a
/// call, so those that the gateway has put back are told as text.
pub(super) fn tell_calls_as_text(api: &dyn Format, request: Sent<'_>, messages: &mut [Message<'_>]) {
    let has_tool_blocks = |message: &Message<'_>| message.has(Kind::Call) || message.has(Kind::Result);
    if api.declares_tools(request.outline) || request.messages.iter().any(has_tool_blocks) {
        return;
    }
    for message in messages.iter_mut().filter(|message| has_tool_blocks(message)) {
        for piece in message.pieces_mut() {
            let block = piece.json.view();
            let text = match piece.kind {
                Kind::Call => {
                    let call = schema::call(block);
                    format!("[call of {}: {}]", call.name, call.input.as_str())
                }
                Kind::Result => {
                    let amended =
                        piece.amendments.iter().fold(block.owned(), |json, own| api.amend(json.view(), own));
                    format!("[result: {}]", api.result(amended.view()).text())
                }
                _ => continue,
            };
            let told =
                schema::text(&text).view().edit().set_existing(CACHE_POINT, block.get(CACHE_POINT)).to_json();
            *piece = Piece::new(Kind::Text, told);
        }
    }
}

fn is_only_cache_point(block: Json<'_>) -> bool {
    block.entries().all(|(key, _)| key.text() == CACHE_POINT)
}
