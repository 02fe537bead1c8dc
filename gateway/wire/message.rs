//! A history's messages and their pieces, the same for every API.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::cache::{Cache, Digest};
use crate::json::{Json, JsonBuf, JsonText, ToJson, object};

/// For all the messages of a request.
pub const MAX_PIECES: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Model,
    /// Prompts, instructions and results.
    Agent,
}

/// What an entry's `role` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Also if it has none.
    User,
    System,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Reasoning,
    Call,
    Result,
    Other,
}

#[derive(Clone, Debug)]
pub struct Piece<'a> {
    pub kind: Kind,
    pub json: JsonText<'a>,
    /// Changes to a result. They apply on writing, so `json` stays as the agent sent it.
    pub amendments: Vec<Amendment>,
}

impl<'a> Piece<'a> {
    pub fn new(kind: Kind, json: impl Into<JsonText<'a>>) -> Self {
        Self { kind, json: json.into(), amendments: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    Append(String),
    Replace(String),
    /// Replaces the result, and marks it as an error.
    Withhold(String),
}

impl Amendment {
    /// Applies this to content that is a string or a list of `{type, text}` blocks.
    pub(super) fn apply(&self, content: Json<'_>, text_type: &str) -> JsonBuf {
        match self {
            Self::Replace(text) | Self::Withhold(text) => text.to_json(),
            Self::Append(text) if content.is_array() => {
                let mut blocks: Vec<JsonText<'_>> = content.items().map(JsonText::from).collect();
                blocks.push(object! {"type": text_type, "text": text});
                blocks.to_json()
            }
            Self::Append(text) if content.escaped().is_empty() => text.to_json(),
            Self::Append(text) => JsonBuf::from_escaped(&format!(
                "{}\\n\\n{}",
                content.escaped(),
                text.to_json().view().escaped()
            )),
        }
    }
}

#[derive(Debug)]
pub struct ToolResult<'a> {
    pub call_id: Cow<'a, str>,
    /// Set where results name their tool instead of their call.
    pub name: Cow<'a, str>,
    pub content: Json<'a>,
    /// The API's own mark says so. Some APIs have none.
    pub is_error: bool,
}

impl ToolResult<'_> {
    /// The result's text, or its JSON if it is structured.
    pub fn text(&self) -> String {
        // Converse has blocks of JSON beside those of text.
        if self.content.items().any(|block| block.get("json").exists()) {
            let shown = |block: Json<'_>| match block.fields(["json", "text"]) {
                [json, _] if json.exists() => json.raw().to_owned(),
                [_, text] => text.text().into_owned(),
            };
            return self.content.items().map(shown).collect::<Vec<_>>().join("\n");
        }
        let texts = texts(self.content);
        if texts.is_empty() && self.content.exists() && self.content != Json::EMPTY_ARRAY {
            return self.content.raw().to_owned();
        }
        texts.iter().map(|text| text.text()).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub side: Side,
    pub role: Role,
    /// The entry that the message was read from, whose other fields survive an edit.
    pub source: Json<'a>,
    pieces: Vec<Piece<'a>>,
    /// The pieces are still those of `source`.
    intact: bool,
    /// Of `source`, while that tells all about the message but its amendments.
    digest: Option<Digest>,
}

impl<'a> Message<'a> {
    pub(super) fn read(
        side: Side,
        source: Json<'a>,
        pieces: impl IntoIterator<Item = (Kind, Json<'a>)>,
    ) -> Self {
        let role = match (side == Side::Agent).then(|| source.get("role").text()).as_deref() {
            Some("" | "user") => Role::User,
            Some("system") => Role::System,
            _ => Role::Other,
        };
        Self::intact(side, role, source, pieces.into_iter().take(MAX_PIECES + 1))
    }

    pub(super) fn intact(
        side: Side,
        role: Role,
        source: Json<'a>,
        pieces: impl Iterator<Item = (Kind, Json<'a>)>,
    ) -> Self {
        let mut pieces: Vec<_> = pieces.map(|(kind, json)| Piece::new(kind, json)).collect();
        // Most have one piece, and would get room for four.
        pieces.shrink_to_fit();
        Self { side, role, source, pieces, intact: true, digest: None }
    }

    pub(super) fn with_digest(self, of_source: Digest) -> Self {
        Self { digest: Some(of_source), ..self }
    }

    /// Of all but its amendments.
    pub fn digest(&self, cache: &Cache) -> Digest {
        self.digest.unwrap_or_else(|| {
            let pieces = self
                .pieces
                .iter()
                .flat_map(|piece| [cache.digest([piece.kind as u8]), cache.digest(piece.json.view().raw())]);
            let own = [cache.digest([self.side as u8, self.role as u8]), cache.digest(self.source.raw())];
            cache.join_all(own.into_iter().chain(pieces))
        })
    }

    /// Of `source`, as [`Cache::digest`] gives it.
    pub(super) fn source_digest(&self, cache: &Cache) -> Digest {
        self.digest.unwrap_or_else(|| cache.digest(self.source.raw()))
    }

    pub fn new(side: Side, pieces: Vec<Piece<'a>>) -> Self {
        let role = if side == Side::Agent { Role::User } else { Role::Other };
        Self { side, role, source: Json::ABSENT, pieces, intact: false, digest: None }
    }

    pub fn pieces(&self) -> &[Piece<'a>] {
        &self.pieces
    }

    pub fn pieces_mut(&mut self) -> &mut Vec<Piece<'a>> {
        (self.intact, self.digest) = (false, None);
        &mut self.pieces
    }

    /// Changes what its pieces are taken for, and nothing that is sent. `cache` keeps facts about it apart from the original's.
    pub(super) fn reinterpret(&mut self, cache: Option<&Cache>, change: impl FnOnce(&mut Vec<Piece<'a>>)) {
        let count = self.pieces.len();
        change(&mut self.pieces);
        self.digest = self.digest.zip(cache).map(|(digest, cache)| {
            let added = self.pieces.iter().skip(count).map(|piece| cache.digest(piece.json.view().raw()));
            let kinds: Vec<_> = self.pieces.iter().map(|piece| piece.kind as u8).collect();
            cache.join_all([digest, cache.digest(kinds)].into_iter().chain(added))
        });
    }

    pub fn amend(&mut self, piece: usize, amendments: &[Amendment]) {
        self.pieces[piece].amendments.extend_from_slice(amendments);
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.pieces.iter().any(|piece| piece.kind == kind)
    }

    /// In the user's role, which agents also use for text of their own.
    pub fn is_users(&self) -> bool {
        self.side == Side::Agent && self.role == Role::User
    }

    /// What the gateway has the model say after a halt.
    pub fn is_closing(&self) -> bool {
        self.side == Side::Model && !self.source.exists() && self.has(Kind::Text)
    }

    /// Takes it as the model's, and as neither a prompt nor a result.
    pub fn give_to_model(&mut self) {
        if std::mem::replace(&mut self.side, Side::Model) == Side::Agent {
            self.digest = None;
            self.pieces.iter_mut().for_each(|piece| piece.kind = Kind::Other);
        }
    }

    pub fn is_unchanged(&self) -> bool {
        self.intact && self.pieces.iter().all(|piece| piece.amendments.is_empty())
    }

    /// Whether this is still the message that the agent has sent as `sent`.
    pub fn is_as_sent(&self, sent: &Self) -> bool {
        let is_same =
            |(own, sent): (&Piece<'_>, &Piece<'_>)| own.json == sent.json && own.amendments.is_empty();
        if sent.intact {
            return self.is_unchanged() && std::ptr::eq(self.source.raw(), sent.source.raw());
        }
        self.pieces.len() == sent.pieces.len() && self.pieces.iter().zip(&sent.pieces).all(is_same)
    }

    /// Its pieces are still slices of `source`, though they may have amendments.
    pub fn is_intact(&self) -> bool {
        self.intact
    }

    pub(super) fn with_pieces(&self, pieces: Vec<Piece<'a>>) -> Self {
        Self { pieces, intact: false, digest: None, ..*self }
    }

    /// The pieces' JSON, for an API to wrap.
    pub(super) fn contents(&self) -> impl Iterator<Item = Json<'_>> {
        self.pieces.iter().map(|piece| piece.json.view())
    }
}

/// The strings that a piece, a message or a list of blocks shows as text.
pub fn texts(json: Json<'_>) -> Vec<Json<'_>> {
    let [text, content, parts, guarded] = json.fields(["text", "content", "parts", "guardContent"]);
    let holder =
        if json.is_object() { text.or(content).or(parts).or(guarded.get("text").get("text")) } else { json };
    let blocks = holder.items().map(|block| {
        let [text, guarded] = block.fields(["text", "guardContent"]);
        if block.is_object() { text.or(guarded.get("text").get("text")) } else { block }
    });
    std::iter::once(holder).chain(blocks).filter(|text| text.is_string()).collect()
}

/// All the text of some pieces, joined.
pub fn joined_text<'p>(pieces: impl IntoIterator<Item = &'p Piece<'p>>) -> String {
    let pieces = pieces.into_iter().filter(|piece| piece.kind == Kind::Text);
    pieces.flat_map(|piece| texts(piece.json.view())).map(Json::text).collect()
}
