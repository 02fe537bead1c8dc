//! The declarations of the tools that a response calls, which tell what those calls do.

use std::collections::HashMap;

use serde_json::Value;

use super::definition::name_of;
use crate::wire::declarations::{Declaration, holders, walk};
use crate::wire::history::Request;

/// A larger definition says nothing of a call.
const MAX_DECLARATION_BYTES: usize = 256 << 10;

/// `names` include the namespace, as in `mcp__wiki__search`.
pub fn declarations_of(request: &Request<'_>, names: &[String]) -> HashMap<String, Value> {
    let mut found = HashMap::new();
    let mut add = |declaration: &Declaration<'_>| {
        let (name, text) = (name_of(declaration), declaration.json.raw());
        if names.contains(&name) && text.len() <= MAX_DECLARATION_BYTES {
            found.extend(serde_json::from_str(text).ok().map(|value| (name, value)));
        }
        None
    };
    // A list that is past a limit gives what comes before that.
    holders(request).into_iter().for_each(|holder| drop(walk(holder.json, holder.place, &mut add)));
    found
}
