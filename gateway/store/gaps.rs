//! The tallies by which gaps in what the gateway sees are found. They follow from the log, like all others.
//!
//! They are kept as tallies of nobody, with the principal in the measure. So reading them reads no others.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::sql::{Db, Row, values};

/// The end of their measure.
const MEASURE: &str = " gaps";
const MAX_ROWS: u64 = 1000;

/// What is counted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapSign {
    /// By a client that no profile recognises, under its user agent.
    Request(String),
    /// A verdict on a call of such a client.
    Call(String),
    /// A call of a tool that no profile explains.
    Tool { agent: String, name: String },
}

pub struct GapTally {
    pub sign: GapSign,
    pub amount: u64,
}

impl GapSign {
    /// Its key among the tallies.
    pub(super) fn key(&self, principal: &str, hour: &str) -> [String; 4] {
        [String::new(), hour.to_owned(), format!("{principal}{MEASURE}"), serde_json::json!(self).to_string()]
    }
}

/// One sign may come several times. `uncounted` are the tallies that the table lacks.
pub(super) fn read(
    db: &mut dyn Db,
    principal: Option<String>,
    since: &str,
    uncounted: impl Iterator<Item = ([String; 4], f64)>,
) -> Result<Vec<GapTally>> {
    // Calls come first, since a client whose calls were cut off would seem to have had none.
    let sql = "SELECT name, sum(amount) FROM tallies WHERE principal = '' AND hour >= ?1
        AND measure LIKE '% gaps' AND measure = coalesce(?2, measure)
        GROUP BY name ORDER BY name LIKE '{\"call\"%' DESC, max(hour) DESC, sum(amount) DESC LIMIT ?3";
    let wanted = principal.map(|principal| format!("{principal}{MEASURE}"));
    let read = |row: &mut Row| Ok((row.take()?, row.take()?));
    let mut rows: Vec<(String, f64)> = db.all(sql, values![since, wanted, MAX_ROWS], read)?;
    for ([owner, hour, measure, name], amount) in uncounted {
        let is_wanted = wanted.as_ref().map_or(measure.ends_with(MEASURE), |wanted| *wanted == measure);
        rows.extend((owner.is_empty() && is_wanted && *hour >= *since).then_some((name, amount)));
    }
    let tally = |(name, amount): (String, f64)| {
        Some(GapTally { sign: serde_json::from_str(&name).ok()?, amount: amount as u64 })
    };
    Ok(rows.into_iter().filter_map(tally).collect())
}

pub(super) fn remove(db: &mut dyn Db, principal: &str) -> Result<()> {
    db.run(
        "DELETE FROM tallies WHERE principal = '' AND measure = ?1",
        values![format!("{principal}{MEASURE}")],
    )
}

/// Their names come from the wire, so unlike other tallies they go when their events do.
pub(super) fn prune(db: &mut dyn Db, hour_bytes: usize) -> Result<()> {
    let first: Option<String> = db.one("SELECT line FROM events ORDER BY position LIMIT 1", &[])?;
    let first = first.unwrap_or_default();
    let time = crate::json::Json::parse(&first).unwrap_or_default().get("time").text();
    let hour = time.get(..hour_bytes).unwrap_or_default();
    db.run("DELETE FROM tallies WHERE principal = '' AND hour < ?1 AND measure LIKE '% gaps'", values![hour])
}
