//! Recognising a reply that could carry no notice, by what it says and what it answered.

use super::key::{Key, KeyBuilder};
use super::results::with_call;
use super::steps::pieces_of;
use crate::json::Json;
use crate::wire::Api;
use crate::wire::history::{Kind, Message, Piece, texts};

/// Only what every agent sends back counts: text without its spacing, and the calls.
#[derive(Clone)]
pub struct Fingerprint {
    api: Api,
    key: KeyBuilder,
    text: Vec<u8>,
}

impl Fingerprint {
    /// For a reply that follows `history`.
    pub fn after(api: Api, principal: &str, history: &[Message<'_>]) -> Self {
        // Agents move a cache mark, which on Converse is a piece of its own.
        let is_mark = |piece: &Piece<'_>| {
            let keys = || piece.json.view().entries().map(|(key, _)| key.escaped());
            piece.kind == Kind::Other && keys().eq(api.cache_mark())
        };
        let last = history.last().and_then(|message| message.pieces().iter().rfind(|piece| !is_mark(piece)));
        let content = last.map(|piece| {
            if piece.kind == Kind::Result { api.result(piece.json.view()).content } else { piece.json.view() }
        });
        // The end of a text tells as much as all of it, and a result may be long.
        let end = texts(content.unwrap_or_default())
            .last()
            .map(|text| text.escaped().as_bytes())
            .unwrap_or_default();
        let key = Key::builder("unmarked", principal).with(api.name()).with(end.len().to_string());
        let key = key.with(&end[end.len().saturating_sub(256)..]);
        Self { api, key, text: Vec::new() }
    }

    /// Of a reply that is in the agent's history.
    pub fn of_reply(api: Api, principal: &str, before: &[Message<'_>], reply: &[Message<'_>]) -> Key {
        let mut fingerprint = Self::after(api, principal, before);
        reply.iter().for_each(|message| fingerprint.add_texts_of(message));
        fingerprint.finish(pieces_of(Kind::Call, reply).map(|(_, call)| call.json.view()))
    }

    pub fn add_text(&mut self, text: &str) {
        self.text.extend(text.bytes().filter(|byte| !byte.is_ascii_whitespace()));
    }

    pub fn add_texts_of(&mut self, message: &Message<'_>) {
        for piece in message.pieces().iter().filter(|piece| piece.kind == Kind::Text) {
            texts(piece.json.view()).into_iter().for_each(|text| self.add_text(&text.text()));
        }
    }

    pub fn finish<'j>(self, calls: impl IntoIterator<Item = Json<'j>>) -> Key {
        let add_call = |key: KeyBuilder, call: Json<'_>| {
            let call = self.api.call(call);
            if self.api.has_call_ids() { key.with(call.name).with(call.id) } else { with_call(key, &call) }
        };
        calls.into_iter().fold(self.key.with(&self.text), add_call).finish()
    }
}

/// Where the rounds of a reply with some fingerprint are stored.
#[derive(Clone, Copy)]
pub struct ReplyKeys {
    /// Every reply without notices has a record here, so that an equal reply in another session is
    /// never taken for it.
    pub in_session: Key,
    /// For a fork, which has the history under another session.
    pub shared: Key,
}

impl ReplyKeys {
    /// `order` counts the earlier replies of the history with this fingerprint.
    pub fn new(fingerprint: Key, order: usize, session: &str) -> Self {
        let key = Key::builder("reply", "").with(fingerprint).with(order.to_string());
        Self { in_session: key.clone().with(session).finish(), shared: key.finish() }
    }
}
