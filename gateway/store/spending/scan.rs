//! Adding up the requests in a stretch of the log, from its lines.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::amounts::Amounts;
use crate::event::shortened;
use crate::json::Json;
use crate::store::erasure::replacement::KEPT_TYPES;
use crate::store::sql::{Db, equals, values};

const MAX_NAME_CHARS: usize = 300;

/// What the bill is split by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Dimension {
    #[value(alias = "groups")]
    Group,
    #[value(alias = "principals")]
    Principal,
    #[value(alias = "projects")]
    Project,
    #[value(alias = "models")]
    Model,
    #[value(alias = "agents")]
    Agent,
}

/// Which events count. Its times are as the log has them.
#[derive(Clone, Debug, Default)]
pub struct ReportScope {
    pub since: String,
    pub until: Option<String>,
    pub principal: Option<String>,
}

/// A request's value of each [`Dimension`], in their order. The groups are a JSON array, or empty if the event has none.
pub(super) type Names = [String; 5];

#[derive(Default)]
pub(super) struct Scan {
    /// Each with the number of its events. Those that are no requests count under their principal alone.
    pub rows: BTreeMap<Names, (u64, Amounts)>,
    /// For each principal, the position of one of their events.
    pub samples: BTreeMap<String, u64>,
    pub erased_events: u64,
    /// The earliest and the latest. The log is only roughly in the order of time.
    pub times: Option<(String, String)>,
}

impl Dimension {
    pub const ALL: [Self; 5] = [Self::Group, Self::Principal, Self::Project, Self::Model, Self::Agent];

    pub fn name(self) -> &'static str {
        match self {
            Self::Group => "group",
            Self::Principal => "principal",
            Self::Project => "project",
            Self::Model => "model",
            Self::Agent => "agent",
        }
    }

    pub(super) fn column(self) -> &'static str {
        if self == Self::Group { "group_list" } else { self.name() }
    }
}

impl ReportScope {
    pub fn is_backwards(&self) -> bool {
        self.until.as_ref().is_some_and(|until| *until < self.since)
    }

    pub(super) fn has_time(&self, time: &str) -> bool {
        *time >= *self.since && self.until.as_deref().is_none_or(|until| time < until)
    }
}

impl Scan {
    pub fn read(&mut self, db: &mut dyn Db, positions: Range<u64>, scope: &ReportScope) -> Result<()> {
        // A verdict may be megabytes long, and only its time is needed.
        let sql = format!(
            r#"SELECT position, principal, CASE WHEN principal IS NULL OR substr(line, 1, 128) LIKE '%"type":"request"%'
            THEN line ELSE substr(line, 1, 128) END FROM events WHERE position >= ?1 AND position < ?2 AND {}"#,
            equals("principal", 3, &scope.principal)
        );
        db.each(&sql, values![positions.start, positions.end, scope.principal], &mut |mut row| {
            let (position, principal, line): (u64, Option<String>, String) =
                (row.take()?, row.take()?, row.take()?);
            if let Some(time) = first_text(&line, r#""time":""#).filter(|time| scope.has_time(time)) {
                self.add_time(time);
                self.add(position, principal, &line);
            }
            Ok(true)
        })
    }

    fn add_time(&mut self, time: &str) {
        let (earliest, latest) = self.times.get_or_insert_with(|| (time.to_owned(), time.to_owned()));
        if *time < **earliest {
            time.clone_into(earliest);
        } else if *time > **latest {
            time.clone_into(latest);
        }
    }

    /// A damaged line is left for verification to find.
    fn add(&mut self, position: u64, principal: Option<String>, line: &str) {
        let kind = first_text(line, r#""type":""#);
        if kind == Some("erased") {
            self.erased_events += 1;
            return;
        }
        // These outlast an erasure, so they must not be missed after one.
        let is_kept = kind.is_some_and(|kind| KEPT_TYPES.contains(&kind));
        let Some(principal) = principal.filter(|_| !is_kept) else { return };
        if !self.samples.contains_key(&principal) {
            self.samples.insert(principal.clone(), position);
        }
        let request = (kind == Some("request")).then(|| Json::parse(line).ok()).flatten();
        let (events, amounts) =
            self.rows.entry(names_of(request.unwrap_or_default(), principal)).or_default();
        *events += 1;
        request.into_iter().for_each(|request| amounts.add(&Amounts::of(request)));
    }
}

fn names_of(request: Json<'_>, principal: String) -> Names {
    let [groups, project, cwd, model, agent] = request.fields(["groups", "project", "cwd", "model", "agent"]);
    let name = |value: Json<'_>| shortened(&value.text(), MAX_NAME_CHARS);
    let groups = match groups.is_array() {
        true => groups.raw(),
        // The caller of a gateway without authentication is in no group, and its events do not say so.
        false if principal == "local" => "[]",
        false => "",
    };
    [groups.to_owned(), principal, name(project.or(cwd)), name(model), name(agent)]
}

/// The value after the first `opening` in a line that may have been cut off. It is for fields without escapes.
pub(super) fn first_text<'l>(line: &'l str, opening: &str) -> Option<&'l str> {
    Some(line.split_once(opening)?.1.split_once('"')?.0)
}
