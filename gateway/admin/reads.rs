//! Whose data a request to the admin port reads.

use std::collections::BTreeSet;

use axum::extract::NestedPath;
use http::request::Parts;

use super::headers::text;
use crate::event::Id;

/// The first parts of the paths that show nobody's data. Any other counts as a read, so that no new route is forgotten.
const IMPERSONAL: [&str; 9] =
    ["status", "policy", "check", "ids", "openapi.yaml", "audit-keys", "audit-columns", "replicas", "me"];
/// Each selection of these is logged, since they hand over a period at once.
const EXPORTS: [&str; 1] = ["audit-export"];

/// The command that is reading, a colon, and a digest of its arguments. Several commands share the route `events`.
pub const COMMAND_HEADER: &str = "toolgate-command";
const MAX_COMMAND_BYTES: usize = 32;

pub(super) struct RequestedRead {
    /// The page, or the route of the API.
    pub what: String,
    pub subject: Subject,
    pub selection: String,
}

pub(super) enum Subject {
    /// Whoever has a question that the reader sees.
    Questions,
    /// The principal of an event or a question.
    Event(Id),
    Principals(BTreeSet<String>),
    /// The principal of a session.
    Session(String),
    Everyone,
}

impl RequestedRead {
    pub fn of(Parts { method, uri, headers, extensions, .. }: &Parts) -> Option<Self> {
        // A path of the API comes without `/api`.
        let is_api = extensions.get::<NestedPath>().is_some();
        let mut parts = uri.path().split('/').skip(1);
        let what = parts.next().filter(|first| !first.is_empty()).unwrap_or("questions");
        let query = uri.query().unwrap_or_default();
        let given = |name: &'static str| {
            let pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs
                .filter(move |(own, value)| *own == name && !value.is_empty())
                .map(|(_, value)| value.into_owned())
        };
        // Other routes ignore these two, and would show more than was logged.
        let takes_session = ["events", "activity", "session", "grants"].contains(&what);
        let takes_principal = takes_session
            || ["tools", "tool", "tool-versions", "spending", "spending.csv"].contains(&what)
            || (is_api && ["sessions", "report"].contains(&what));
        let principals: BTreeSet<_> = given("principal").filter(|_| takes_principal).collect();
        let subject = match (parts.next().and_then(|id| id.parse().ok()), given("session").next()) {
            _ if !method.is_safe() || IMPERSONAL.contains(&what) => return None,
            (Some(id), _) => Subject::Event(id),
            _ if what == "questions" => Subject::Questions,
            _ if !principals.is_empty() => Subject::Principals(principals),
            (_, Some(session)) if takes_session => Subject::Session(session),
            _ => Subject::Everyone,
        };
        let is_command = |name: &str| {
            name.len() <= MAX_COMMAND_BYTES && name.bytes().all(|own| own.is_ascii_lowercase() || own == b' ')
        };
        let (what, selection) = match text(headers, COMMAND_HEADER).split_once(':') {
            _ if EXPORTS.contains(&what) => (what.to_owned(), query),
            // The route stays, since the rest is only the client's word.
            Some((command, arguments)) if is_command(command) => (format!("{what} for {command}"), arguments),
            _ => (what.to_owned(), ""),
        };
        Some(Self { what, subject, selection: selection.to_owned() })
    }
}
