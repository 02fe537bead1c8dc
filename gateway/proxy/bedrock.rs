//! Bedrock's routes for one model: `…/model/ID/ACTION`. No I/O.

use percent_encoding::percent_decode_str;

use crate::wire::{Api, CONVERSE, CONVERSE_STORED_PROMPT, CONVERSE_WITHOUT_STATUS};

/// As they stand in a model's id. Anthropic is not among them.
const OTHER_MAKERS: [&str; 18] = [
    "ai21",
    "amazon",
    "cohere",
    "deepseek",
    "google",
    "luma",
    "meta",
    "minimax",
    "mistral",
    "moonshot",
    "moonshotai",
    "nvidia",
    "openai",
    "qwen",
    "stability",
    "twelvelabs",
    "writer",
    "zai",
];

/// The id, decoded. An ARN holds a slash, so the path is split first.
pub(super) fn model_in(path: &str) -> Option<String> {
    let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty()).skip(1);
    let id =
        segments.next().filter(|_| segments.next().is_some_and(|own| own.eq_ignore_ascii_case("model")))?;
    Some(percent_decode_str(id).decode_utf8().ok()?.into_owned())
}

/// The maker that an id such as `us.meta.llama3` names, unless that is Anthropic. An application's profile names none.
pub(super) fn other_maker(model: &str) -> Option<&'static str> {
    let mut prefixes = model.rsplit('/').next()?.split('.').rev().skip(1);
    prefixes.find_map(|prefix| OTHER_MAKERS.into_iter().find(|maker| prefix.eq_ignore_ascii_case(maker)))
}

pub(super) fn converse_for(model: &str) -> Api {
    match other_maker(model) {
        _ if model.contains(":prompt/") => CONVERSE_STORED_PROMPT,
        None | Some("amazon") => CONVERSE,
        Some(_) => CONVERSE_WITHOUT_STATUS,
    }
}
