//! A request with its history, and writing an edited history back.

use std::sync::{Arc, OnceLock};

use super::api::Api;
use super::format::Sent;
use super::layout;
use super::message::MAX_PIECES;
pub use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult, joined_text, texts};
pub use super::outline::{Chain, InvalidRequest, Outline};
use super::text_pieces;
use super::text_syntax::TextSyntax;
use crate::cache::{Cache, Digest};
use crate::json::{Fields, Json, JsonBuf, JsonText, Split, ToJson};

#[derive(Debug)]
pub struct Request<'a> {
    pub api: Api,
    /// The body with any spacing around it.
    pub text: &'a str,
    pub body: Json<'a>,
    pub outline: Outline<'a>,
    pub messages: Vec<Message<'a>>,
    /// Within the request's principal and API.
    pub cache: Cache,
    fields: Fields<'a>,
    text_syntax: Option<Arc<dyn TextSyntax>>,
}

impl<'a> Request<'a> {
    pub fn parse(api: Api, body: &'a [u8]) -> Result<Self, InvalidRequest> {
        Self::read(api, body, &Cache::default())
    }

    /// As [`Self::parse`], but what `cache` has seen before is not read again.
    pub fn read(api: Api, body: &'a [u8], cache: &Cache) -> Result<Self, InvalidRequest> {
        Self::of_text(api, str::from_utf8(body).map_err(not_json)?, cache.within([api.name()]))
    }

    /// For a body that the gateway has made from a valid one.
    pub fn of_edited(api: Api, body: Json<'a>) -> Self {
        let fields = Fields::of(body, usize::MAX).unwrap_or_default();
        let outline = api.outline(&fields).unwrap_or_default();
        let mut messages: Vec<_> = outline.history.items().map(|entry| api.read_message(entry)).collect();
        api.settle_sides(&mut messages);
        Self {
            api,
            text: body.raw(),
            body,
            messages,
            outline,
            fields,
            cache: Cache::default(),
            text_syntax: None,
        }
    }

    /// For a body that the gateway has made from this one.
    pub fn edited<'b>(&self, body: Json<'b>) -> Request<'b> {
        Request::of_text(self.api, body.raw(), self.cache.clone())
            .unwrap_or_else(|_| Request::of_edited(self.api, body))
    }

    fn of_text(api: Api, text: &'a str, cache: Cache) -> Result<Self, InvalidRequest> {
        let (Split { object: body, fields, list }, listed) = match layout::read(api, text, &cache) {
            Some(read) => read,
            None => (split_plainly(text)?, Vec::new()),
        };
        let outline = api.outline(&fields)?;
        let is_listed = std::ptr::eq(outline.history.raw(), list.raw());
        let mut messages = if is_listed { listed } else { read_messages(api, outline.history)? };
        api.settle_sides(&mut messages);
        Ok(Self { api, text, body, outline, messages, cache, fields, text_syntax: None })
    }

    /// With pieces for the calls and results that its history has as text, if the agent has such a syntax.
    pub fn with_text_calls(mut self, text_syntax: Option<Arc<dyn TextSyntax>>) -> Self {
        if let Some(syntax) = &text_syntax {
            text_pieces::reveal(&**syntax, &mut self.messages, &self.cache);
        }
        Self { text_syntax, ..self }
    }

    pub fn has_text_syntax(&self) -> bool {
        self.text_syntax.is_some()
    }

    /// The body's keys and values.
    pub fn entries(&self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        self.fields.entries()
    }

    /// A field of the body, found without walking the history.
    pub fn field(&self, key: &str) -> Json<'a> {
        let [value] = self.fields.fields([key]);
        value
    }

    /// As an API's format takes it.
    pub fn sent(&self) -> Sent<'_> {
        Sent { body: self.body, outline: &self.outline, messages: &self.messages }
    }

    /// All of the body but the model's own messages, in order, in slices that seldom change. Each has its digest.
    pub fn agents_slices(&self) -> Vec<(Json<'a>, Digest)> {
        let (list, cache) = (self.outline.history, &self.cache);
        let mut open = if list.exists() {
            self.fields.entries().rev().map(|(_, value)| value).collect()
        } else {
            vec![self.body]
        };
        let mut slices = Vec::new();
        while let Some(json) = open.pop() {
            if !json.holds(list) || (!list.is_array() && json == list) {
                slices.push((json, cache.digest(json.raw())));
            } else if json.raw().len() > list.raw().len() {
                open.extend(json.entries().map(|(_, value)| value).collect::<Vec<_>>().into_iter().rev());
            } else {
                let own = self.messages.iter().filter(|message| message.side == Side::Agent);
                slices.extend(own.map(|message| (message.source, message.source_digest(cache))));
            }
        }
        slices
    }

    /// The body with these messages as its history. Every other byte stays.
    pub fn with_messages(&self, messages: &[Message<'_>]) -> JsonBuf {
        let (field, list) = (self.api.history_field(), self.outline.history);
        let concealed = text_pieces::concealed(messages, self.has_text_syntax());
        let messages = concealed.as_deref().unwrap_or(messages);
        let arranged = self.api.arranged(self.sent(), messages);
        let entries = list
            .or(Json::EMPTY_ARRAY)
            .with_items(&write_messages(self.api, arranged.as_deref().unwrap_or(messages)));
        if list.exists() {
            self.body.splice([(list, entries)])
        } else {
            self.body.edit().set(field, entries).to_json()
        }
    }
}

/// A request that can give up the memory of its parsed form, and is read again if it is needed after that.
pub struct LazyRequest<'a> {
    api: Api,
    text: &'a str,
    cache: Cache,
    text_syntax: Option<Arc<dyn TextSyntax>>,
    parsed: OnceLock<Request<'a>>,
}

impl<'a> LazyRequest<'a> {
    pub fn new(request: Request<'a>) -> Self {
        let (cache, text_syntax) = (request.cache.clone(), request.text_syntax.clone());
        Self { api: request.api, text: request.text, cache, text_syntax, parsed: request.into() }
    }

    pub fn get(&self) -> &Request<'a> {
        self.parsed.get_or_init(|| {
            let request = Request::of_text(self.api, self.text, self.cache.clone());
            request.expect("it has been read before").with_text_calls(self.text_syntax.clone())
        })
    }

    pub fn unload(&mut self) {
        self.parsed.take();
    }
}

fn not_json(error: impl std::fmt::Display) -> InvalidRequest {
    InvalidRequest(format!("the body is not valid JSON: {error}"))
}

/// It reads the whole text at once, and so can say where that is wrong.
fn split_plainly(text: &str) -> Result<Split<'_>, InvalidRequest> {
    let object = Json::parse(text).map_err(not_json)?;
    if !object.is_object() {
        return Err(InvalidRequest("the body must be a JSON object".to_owned()));
    }
    let fields = Fields::of(object, MAX_PIECES)
        .ok_or_else(|| InvalidRequest(format!("the body is past the limit of {MAX_PIECES} fields")))?;
    Ok(Split { object, fields, list: Json::ABSENT })
}

fn read_messages(api: Api, list: Json<'_>) -> Result<Vec<Message<'_>>, InvalidRequest> {
    let (field, lone_entry) = (api.history_field(), (list.exists() && !list.is_array()).then_some(list));
    let (mut messages, mut pieces) = (Vec::new(), 0);
    for entry in list.items().chain(lone_entry) {
        if !entry.is_object() && lone_entry.is_none() {
            return Err(InvalidRequest::expected(field, "a list of objects"));
        }
        let message = api.read_message(entry);
        pieces += message.pieces().len().max(1);
        if pieces > MAX_PIECES {
            return Err(InvalidRequest(format!("`{field}` is past the limit of {MAX_PIECES} blocks")));
        }
        messages.push(message);
    }
    Ok(messages)
}

pub fn write_messages<'a>(api: Api, messages: &[Message<'a>]) -> Vec<JsonText<'a>> {
    messages.iter().flat_map(|message| write_message(api, message)).collect()
}

fn write_message<'a>(api: Api, message: &Message<'a>) -> Vec<JsonText<'a>> {
    let amended = |piece: &Piece<'_>| {
        piece
            .amendments
            .iter()
            .fold(piece.json.view().owned(), |json, amendment| api.amend(json.view(), amendment))
    };
    if message.is_unchanged() {
        return vec![message.source.into()];
    }
    if message.is_intact() {
        let changed = message.pieces().iter().filter(|piece| !piece.amendments.is_empty());
        return vec![message.source.splice(changed.map(|piece| (piece.json.view(), amended(piece))))];
    }
    let pieces = message.pieces().iter().map(|piece| Piece::new(piece.kind, amended(piece))).collect();
    let mut message = message.with_pieces(pieces);
    text_pieces::conceal(&mut message);
    if message.pieces().is_empty() { Vec::new() } else { api.write_message(&message) }
}
