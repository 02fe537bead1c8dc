//! The audit log, and what happened around one event.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::Path;

use super::format;
use super::frame::{Frame, Rendered, render};
use super::zone::BrowserZone;
use crate::admin::error::ApiError;
use crate::admin::query::{NonEmptyQuery, Paging};
use crate::admin::service::{AdminService, SearchResult};
use crate::audit::explanation::{self, QuestionOutcome, Section};
use crate::audit::{Filter, IdError, Record, Zone, find_event, first_position};
use crate::event::shortened;
use crate::store::Cursor;

const ROWS: usize = 100;
const MAX_SUMMARY_CHARS: usize = 200;
const FILTERS: [&str; 10] =
    ["text", "effect", "type", "since", "until", "agent", "tool", "rule", "session", "principal"];
const TYPES: [&str; 18] = [
    "verdict",
    "request",
    "result",
    "hook",
    "question",
    "answer",
    "grant",
    "exception",
    "halt",
    "budget_warning",
    "redaction",
    "compaction",
    "tool_change",
    "tool_warning",
    "tools_withheld",
    "refusal",
    "reload",
    "checkpoint",
];

/// Some events, latest first, and the ways on from them.
pub(super) struct Listing {
    pub rows: Vec<Row>,
    /// The address of what has come since, if the latest are shown.
    pub newer: Option<String>,
    /// The address of what came before, and the time that the search has reached.
    pub older: Option<(String, String)>,
}

pub(super) struct Row {
    pub id: String,
    pub time: String,
    pub who: String,
    pub sub_agent: String,
    pub kind: String,
    pub outcome: String,
    pub summary: String,
    pub rule: String,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct ListPage {
    frame: Frame,
    given: BTreeMap<String, String>,
    listing: Listing,
    mistake: Option<String>,
}

#[derive(Template)]
#[template(path = "event.html")]
struct EventPage {
    frame: Frame,
    id: String,
    session: Option<String>,
    ending: Option<QuestionOutcome>,
    sections: Vec<Section>,
}

impl Listing {
    /// `query` holds the filter as the page at `path` takes it.
    pub async fn new(
        service: &AdminService,
        filter: &Filter,
        paging: &Paging,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Self, ApiError> {
        let end = first_position(service, Cursor::END).await?;
        let from =
            if paging.after.or(paging.before).is_none() { Cursor::Before(end + 1) } else { paging.cursor() };
        let SearchResult { mut lines, reached, has_more } = service.search(filter, from, ROWS, false).await?;
        lines.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
        let link = |name, position: u64| {
            format::link(path, query.iter().copied().chain([(name, &*position.to_string())]))
        };
        let (newest, older) = match paging.after {
            Some(after) => (reached.map_or(after, |(position, _)| position), None),
            None => {
                (end, reached.filter(|_| has_more).map(|(position, time)| (link("before", position), time)))
            }
        };
        Ok(Self {
            rows: lines.iter().map(|(_, line)| Row::new(Record::new(line))).collect(),
            newer: paging.before.is_none().then(|| link("after", newest)),
            older,
        })
    }

    fn has_agents(&self) -> bool {
        self.rows.iter().any(|row| row.kind == "request")
    }
}

impl Row {
    fn new(record: Record<'_>) -> Self {
        let [id, time, agent, principal, sub_agent, kind, rule] =
            ["id", "time", "agent", "principal", "sub_agent", "type", "rule"]
                .map(|field| record.text(field).into_owned());
        let who = [principal, agent]
            .into_iter()
            .filter(|name| !name.is_empty() && name != crate::config::LOCAL_PRINCIPAL);
        Self {
            who: who.collect::<Vec<_>>().join(" · "),
            kind: kind.replace('_', " "),
            outcome: record.shown_outcome().replace('_', " "),
            // A page would show a line break as a space, and so two commands as one.
            summary: shortened(record.summary().trim_end(), MAX_SUMMARY_CHARS).replace('\n', " ↵ "),
            id,
            time,
            sub_agent,
            rule,
        }
    }
}

impl ListPage {
    fn value(&self, name: &str) -> &str {
        self.given.get(name).map_or("", String::as_str)
    }

    fn has(&self, name: &str, value: &str) -> bool {
        self.value(name).eq_ignore_ascii_case(value)
    }

    fn has_rare_filter(&self) -> bool {
        FILTERS[4..].iter().any(|name| self.given.contains_key(*name))
    }
}

pub(super) async fn list(
    service: AdminService,
    zone: BrowserZone,
    NonEmptyQuery(paging): NonEmptyQuery<Paging>,
    NonEmptyQuery(filter): NonEmptyQuery<Filter>,
    NonEmptyQuery(mut given): NonEmptyQuery<BTreeMap<String, String>>,
) -> Rendered {
    given.retain(|name, _| FILTERS.contains(&name.as_str()));
    let query: Vec<_> = given.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let zone = if filter.since.is_some() || filter.until.is_some() { zone.load() } else { Zone::UTC };
    let filter = match filter.with_whole_session(&service).await {
        Ok(filter) => filter.with_times(&zone),
        Err(IdError::Store(error)) => return Err(error.into()),
        Err(mistake) => Err(mistake.to_string()),
    };
    let (listing, mistake) = match filter {
        Ok(filter) => (Listing::new(&service, &filter, &paging, "/activity", &query).await?, None),
        Err(mistake) => (Listing { rows: Vec::new(), newer: None, older: None }, Some(mistake)),
    };
    render(&ListPage { frame: Frame::new(&service, "Activity").await?, given, listing, mistake })
}

pub(super) async fn event(service: AdminService, zone: BrowserZone, Path(typed): Path<String>) -> Rendered {
    let id = find_event(&service, &typed.parse().map_err(ApiError::bad)?).await?;
    let (_, line) = explanation::events(&service, id).await?.pop().unwrap_or_default();
    let record = Record::new(&line);
    render(&EventPage {
        frame: Frame::new(&service, "Activity").await?,
        id: id.to_string(),
        session: record
            .0
            .get("session")
            .exists()
            .then(|| format::session_link(&record.text("session"), &record.text("principal"))),
        ending: explanation::ending(&service, id).await?,
        sections: explanation::explain(&service, id, &zone.load()).await?,
    })
}

/// A fact without a label starts with one.
fn labelled<'a>(label: &str, text: &'a str) -> (String, &'a str) {
    let (label, text) = text.split_once(": ").filter(|_| label.is_empty()).unwrap_or((label, text));
    (label.replace('_', " "), text)
}
