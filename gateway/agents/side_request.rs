//! Side requests: titles, summaries and the like, which are no step of a turn.

use http::HeaderMap;

use super::profile::{ANY_AGENT, Profile, Signs, opening_prompt};
use crate::wire::history::{Kind, Request, Side, joined_text, texts};

/// How much of a text tells what a request is for. What follows is the material.
const OPENING_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideRequest {
    Title,
    Compaction {
        is_manual: bool,
    },
    /// It has the user's prompt before the turn does, as when a model is chosen for it.
    Preview,
    Other,
}

impl SideRequest {
    pub(super) fn of(profile: &Profile, headers: &HeaderMap, request: &Request<'_>) -> Option<Self> {
        let side = &profile.side_requests;
        let latest = request.messages.iter().rev().take_while(|message| message.side == Side::Agent);
        let last_pieces = latest.flat_map(|message| message.pieces().last()).take(2);
        let asks_for_summary = side
            .last_text
            .iter()
            .any(|expression| last_pieces.clone().any(|piece| expression.is_match(&joined_text([piece]))));
        let ends_in_result = request.messages.last().is_some_and(|message| message.has(Kind::Result));
        let lacks_tools =
            side.without_tools && !ends_in_result && !request.api.declares_tools(&request.outline);
        let has_prompt = !side.prompt.is_empty()
            && texts(opening_prompt(request)).first().map(|text| text.text()).is_some_and(|text| {
                side.prompt.iter().any(|own| own.is_match(&text[..text.floor_char_boundary(OPENING_BYTES)]))
            });
        if side.unless.any_match(headers)
            || !(asks_for_summary || lacks_tools || has_prompt || side.headers.any_match(headers))
        {
            return None;
        }
        let first_pieces = request.messages.iter().take(2).flat_map(|message| message.pieces().first());
        let pieces = first_pieces.chain(last_pieces).filter(|piece| piece.kind == Kind::Text);
        let holders = pieces.map(|piece| piece.json.view()).chain([request.outline.system]);
        let all_texts: Vec<_> = holders.flat_map(texts).map(|text| text.text()).collect();
        let shows = |signs: &Signs| {
            let mut openings = all_texts.iter().map(|text| &text[..text.floor_char_boundary(OPENING_BYTES)]);
            signs.headers.any_match(headers)
                || openings.any(|text| signs.text.iter().any(|own| own.is_match(text)))
        };
        Some(if asks_for_summary || shows(&side.compaction) {
            Self::Compaction {
                is_manual: side.compaction.headers.matching(headers).any(|value| value.contains("manual")),
            }
        } else if shows(&side.preview) {
            Self::Preview
        } else if shows(&side.title) || shows(&ANY_AGENT.side_requests.title) {
            Self::Title
        } else {
            Self::Other
        })
    }
}
