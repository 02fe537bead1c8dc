//! Making a history that the gateway has edited one that the API accepts.

use std::collections::HashSet;

use super::schema::is_server_tool;
use crate::json::{Json, JsonBuf, ToJson, object};
use crate::wire::message::{Kind, Message, Piece, Role, Side};

/// A system message has to come after the user's, and before the model's. Taking a blocked prompt and its
/// reply out brings two of the agent's turns together, so their system messages become one.
pub fn order_system_messages(sent: &[Message<'_>], messages: &mut [Message<'_>]) {
    let is_system = |message: &Message<'_>| message.role == Role::System;
    // Other servers of this API take any order.
    if sent.windows(2).any(|pair| pair[1].side == Side::Agent && is_system(&pair[0]) && !is_system(&pair[1]))
    {
        return;
    }
    let turns = messages.chunk_by_mut(|one, next| one.side == next.side);
    for turn in turns.filter(|turn| turn.len() > 1 && !turn.is_sorted_by_key(is_system)) {
        turn.sort_by_cached_key(is_system);
        let first = turn.partition_point(|message| !is_system(message));
        let [joined, later @ ..] = &mut turn[first..] else { continue };
        let settings = |message: &Message<'_>| message.source.edit().remove("content").to_json();
        let own = settings(joined);
        for message in later.iter_mut().take_while(|message| settings(message) == own) {
            joined.pieces_mut().append(message.pieces_mut());
        }
    }
}

/// A server tool that waits for the client's calls gets its result at the start of the model's next message.
/// After a halt, the gateway writes that message.
pub(super) fn close_server_tools(messages: &mut [Message<'_>]) {
    let mut open: Vec<(String, JsonBuf)> = Vec::new();
    let end = messages.iter().rposition(Message::is_closing).map_or(0, |last| last + 1);
    for message in messages[..end].iter_mut().filter(|message| message.side == Side::Model) {
        if message.is_closing() {
            message
                .pieces_mut()
                .splice(..0, open.drain(..).map(|(_, result)| Piece::new(Kind::Other, result)));
            continue;
        }
        // A turn that has ended waits for nothing.
        let goes_on = message.has(Kind::Call);
        for piece in message.pieces().iter().filter(|piece| piece.kind == Kind::Other) {
            let [kind, id, name, answered] = piece.json.view().fields(["type", "id", "name", "tool_use_id"]);
            if let Some(position) = open.iter().rposition(|(id, _)| *id == answered.text()) {
                open.remove(position);
            }
            open.extend(
                failed_result(&kind.text(), id, &name.text()).map(|result| (id.text().into_owned(), result)),
            );
        }
        open.retain(|_| goes_on);
    }
}

/// The server tools of one message that have no result in it.
pub(super) fn waiting<'m>(message: &'m Message<'_>) -> impl Iterator<Item = Json<'m>> {
    let answered: HashSet<_> = message.contents().map(|block| block.get("tool_use_id").text()).collect();
    let uses = message.contents().filter(|block| is_server_tool(&block.get("type").text()));
    uses.filter(move |block| !answered.contains(&block.get("id").text()))
}

fn failed_result(kind: &str, id: Json<'_>, name: &str) -> Option<JsonBuf> {
    let tool = if name.starts_with("tool_search") { "tool_search" } else { name };
    let error = object! {"type": format!("{tool}_tool_result_error"), "error_code": "unavailable"};
    match kind {
        "server_tool_use" => {
            Some(object! {"type": format!("{tool}_tool_result"), "tool_use_id": id, "content": error})
        }
        "mcp_tool_use" => Some(object! {"type": "mcp_tool_result", "tool_use_id": id, "is_error": true}),
        _ => None,
    }
}
