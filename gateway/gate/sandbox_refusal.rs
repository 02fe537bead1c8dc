//! Finding what a sandbox has refused to a step's programs, and which setting would allow it. No I/O.
//!
//! The kernel reports nothing, so the latest results are searched for the errors that programs print.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::event::shortened;
use crate::policy::path::below;
use crate::sandbox::TEMPORARY;
use crate::sandbox::relay::{HIDDEN_HEADER, REFUSED_HEADER};
use crate::wire::history::{Kind, Request, Side};

const MAX_IN_ONE_RESULT: usize = 8;
/// Of each result, from its end.
const MAX_SEARCHED_BYTES: usize = 16 << 10;
const MAX_SEARCHED_RESULTS: usize = 16;
const MAX_PATH_CHARS: usize = 200;
const READ_ONLY: &str = "ead-only file system";
const NOT_READABLE: [&str; 2] = ["ermission denied", "o such file or directory"];

/// A path and its error, in either order.
static FILE_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let path = r#"(?:/|\.\./)[^ \n'"`‘’:]*"#;
    let error = format!("[RrPpNn](?:{READ_ONLY}|{})", NOT_READABLE.join("|"));
    let path_first = format!(r#"(?m:^|[ '"`‘])({path})['"`’]?(?::|[ \n]+Caused by:)[ \n]+({error})"#);
    Regex::new(&format!(r#"{path_first}|({error})(?::|, [a-z]+) ['"]({path})"#)).expect("it is valid")
});

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refusal {
    Host(String),
    Write(String),
    Read(String),
}

impl Refusal {
    /// Those that the request's last step has met.
    pub(super) fn all_in(plan: &Plan, request: &Request<'_>) -> Vec<Self> {
        if plan.header("x-toolgate-writable").is_none() || plan.caller.is_side_request() {
            return Vec::new();
        }
        let messages = request.messages.iter().rev();
        let pieces_of = |side, kind| {
            let own = messages.clone().skip_while(move |message| message.side != side);
            let pieces = own.take_while(move |message| message.side == side).flat_map(|own| own.pieces());
            pieces
                .filter(move |piece| piece.kind == kind)
                .take(MAX_SEARCHED_RESULTS)
                .map(|piece| piece.json.view())
        };
        let mut found = Vec::new();
        for piece in pieces_of(Side::Agent, Kind::Result) {
            let is_named = |host: &str| {
                let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
                pieces_of(Side::Model, Kind::Call).chain([piece]).any(|json| json.raw().contains(name))
            };
            // The agent's own attempts, such as its checks for updates, are no news.
            let mut hosts = listed(plan, REFUSED_HEADER).filter(|host| is_named(host)).peekable();
            let is_unnamed = hosts.peek().is_none() && piece.raw().contains(" 403");
            found.extend(
                hosts.chain(listed(plan, REFUSED_HEADER).last().filter(|_| is_unnamed)).map(Self::Host),
            );
            let errors = NOT_READABLE.iter().filter(|_| listed(plan, HIDDEN_HEADER).next().is_some());
            if errors.chain([&READ_ONLY]).any(|error| piece.raw().contains(error)) {
                // Some agents give a result as JSON.
                let text = plan.api.result(piece).text().replace("\\n", "\n");
                let end = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_SEARCHED_BYTES))..];
                found.extend(FILE_ERROR.captures_iter(end).take(MAX_IN_ONE_RESULT).filter_map(|own| {
                    let (path, error) = own.get(1).zip(own.get(2)).or(own.get(4).zip(own.get(3)))?;
                    Self::of_file(plan, path.as_str(), error.as_str())
                }));
            }
        }
        found
    }

    /// `None` if no setting would have helped.
    fn of_file(plan: &Plan, path: &str, error: &str) -> Option<Self> {
        let path = plan.caller.place.file(path).into_text();
        let shown = shortened(plan.current_stamp().mask(&path).as_ref().unwrap_or(&path), MAX_PATH_CHARS);
        if !error.ends_with(READ_ONLY) {
            let is_hidden = listed(plan, HIDDEN_HEADER).any(|hidden| below(&path, &hidden).is_some());
            return is_hidden.then_some(Self::Read(shown));
        }
        // What is read-only in a writable folder is guarded, unless that is one of the sandbox's own.
        let writable = listed(plan, "x-toolgate-writable").filter(|own| !TEMPORARY.contains(&own.as_str()));
        let mut places = writable.chain(listed(plan, HIDDEN_HEADER));
        places.all(|own| below(&path, &own).is_none()).then_some(Self::Write(shown))
    }

    /// What has happened, to what, and what to add under `[sandbox]`.
    pub fn wording(&self) -> (&str, &str, &str) {
        match self {
            Self::Host(host) => ("the sandbox refused a connection to", host, "it to `hosts`"),
            Self::Write(path) => {
                ("a program in the sandbox could not write", path, "its folder to `writable`")
            }
            Self::Read(path) => ("a program in the sandbox could not read", path, "it to `readable`"),
        }
    }
}

fn listed(plan: &Plan, header: &str) -> impl Iterator<Item = String> {
    let items = plan.header(header).unwrap_or_default().split(',').filter(|item| !item.is_empty());
    items.map(|item| percent_decode_str(item).decode_utf8_lossy().into_owned())
}
