//! The texts of a history, each with the call that it answers.

use crate::conversation::results::SentResult;
use crate::conversation::steps::Position;
use crate::json::Json;
use crate::wire::history::Request;
use crate::wire::reply::Call;

/// Code mode prints results as JSON, and a server may have done the same.
const MAX_DEPTH: usize = 2;

/// The call of the result at `position`. `held` are those that the provider holds.
pub(super) fn call_of(
    request: &Request<'_>,
    results: &[SentResult],
    held: &[Call],
    position: Position,
) -> Option<Call> {
    let sent = &results[results.binary_search_by_key(&position, |own| own.position).ok()?];
    sent.call(request).or_else(|| held.iter().find(|call| call.id == sent.result(request).call_id).cloned())
}

/// Every string, and those of the JSON that it is or has on a line.
pub(super) fn each_text(json: Json<'_>, visit: &mut dyn FnMut(&str)) {
    at_depth(json, 0, visit);
}

fn at_depth(json: Json<'_>, depth: usize, visit: &mut dyn FnMut(&str)) {
    json.with_strings(|text| {
        visit(text);
        let parse = |text| {
            Some(text).filter(|own: &&str| own.starts_with(['{', '['])).and_then(|own| Json::parse(own).ok())
        };
        if depth < MAX_DEPTH && text.contains('"') {
            match parse(text) {
                Some(inner) => at_depth(inner, depth + 1, visit),
                None => text.lines().filter_map(parse).for_each(|inner| at_depth(inner, depth + 1, visit)),
            }
        }
        None
    });
}
