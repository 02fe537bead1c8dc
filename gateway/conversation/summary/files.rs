//! The files that summarised steps have written and read. The gateway lists them itself, since a model may forget some.

use std::collections::HashSet;

use crate::agents::{Caller, read_call};
use crate::conversation::results::answered_calls;
use crate::conversation::signer::is_refusal;
use crate::json::ToJson;
use crate::policy::action::Target;
use crate::policy::budget::Budget;
use crate::templates::template;
use crate::wire::history::{Kind, Message, Request};
use crate::wire::reply::Call;

const MAX_CALLS: usize = 5000;

/// The latest first, of those that are answered in the first `end` messages.
pub fn successful_calls(request: &Request<'_>, end: usize, caller: &Caller) -> Vec<Call> {
    let pieces = request.messages[..end].iter().flat_map(Message::pieces);
    let answered = answered_calls(request).take(pieces.filter(|piece| piece.kind == Kind::Result).count());
    let successful = answered.filter(|(_, result)| !is_refusal(result) && !caller.profile.has_failed(result));
    let calls: Vec<_> = successful.filter_map(|(call, _)| call).collect();
    calls.into_iter().rev().take(MAX_CALLS).map(|call| request.api.call(call)).collect()
}

/// Two paragraphs, each with at most `bytes` of names. An empty list has none.
pub fn touched_files(calls: &[Call], caller: &Caller, bytes: usize) -> String {
    let (budget, mut written, mut read) = (Budget::full(), Vec::new(), Vec::new());
    for call in calls {
        budget.temporarily(|| {
            let reading = read_call(&caller.profile, call.into(), &caller.place, &budget);
            let actions = reading.iter().flat_map(|own| &own.parts).flat_map(|part| &part.actions);
            for action in actions.filter(|action| action.unreadable.is_none()) {
                match &action.target {
                    Target::Write(path) => written.push(path.to_string()),
                    Target::Read(path) => read.push(path.to_string()),
                    _ => {}
                }
            }
        });
    }
    let written = listed(&written, bytes).map(|files| template!("files-written", files = files));
    let read = listed(&read, bytes).map(|files| template!("files-read", files = files));
    written.into_iter().chain(read).flat_map(|paragraph| ["\n\n".to_owned(), paragraph]).collect()
}

fn listed(paths: &[String], mut bytes: usize) -> Option<String> {
    let (mut seen, mut names) = (HashSet::new(), Vec::new());
    for path in
        paths.iter().filter(|path| !path.is_empty() && !path.starts_with("/dev/") && seen.insert(*path))
    {
        let name = path.to_json().into_string();
        let Some(left) = bytes.checked_sub(name.len()) else {
            names.push("…".to_owned());
            break;
        };
        bytes = left;
        names.push(name);
    }
    (!names.is_empty()).then(|| names.join(", "))
}
