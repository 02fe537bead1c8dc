//! Reading the running totals of the log, by session and by hour, so that no page or budget has to read it all.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::executor::Executor;
use super::gaps::{self, GapTally};
use super::rollup::{HOUR, Rollup, Session};
use super::sql::{Db, Row, equals, values};

const SESSIONS: &str = "SELECT session, principal, sub_agent, agent, parent, cwd, first, last, requests, calls, stopped,
    input_tokens, output_tokens, cost_usd, stopped_by FROM sessions LEFT JOIN stops USING (session, principal)";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionQuery {
    pub session: Option<String>,
    pub principal: Option<String>,
    pub agent: Option<String>,
    /// Sub-agents, in place of whole sessions.
    pub sub_agents: bool,
    /// A time. Only those that were last used before it.
    pub before: Option<String>,
    pub limit: Option<u32>,
}

/// `measure` is calls (by agent), verdicts (by effect, or `observed`), rule or hook (by id or source), tokens or cost.
#[derive(Debug, Serialize)]
pub struct Tally {
    pub hour: String,
    pub measure: String,
    pub name: String,
    pub amount: f64,
}

#[derive(Clone)]
pub enum Spender {
    Principal(String),
    /// Its use is tallied for nobody, under the group's name.
    Group(String),
}

pub struct Totals<'a>(pub(super) &'a Executor);

impl Totals<'_> {
    /// Those that have events, latest first.
    pub async fn sessions(self, query: SessionQuery) -> Result<Vec<Session>, StoreError> {
        self.read(move |db, uncounted| sessions(db, &query, uncounted)).await
    }

    /// The tokens and the dollars since the start of a day or a month.
    pub async fn spent(self, spender: Spender, since: &str) -> Result<(f64, f64), StoreError> {
        self.0.has_read_spending.store(true, Ordering::Relaxed);
        let (principal, group) = match spender {
            Spender::Principal(name) => (name, None),
            Spender::Group(name) => (String::new(), Some(name)),
        };
        let sql = "SELECT coalesce(sum(amount) FILTER (WHERE measure LIKE '%tokens'), 0.0), coalesce(sum(amount) FILTER (WHERE measure LIKE '%cost'), 0.0)
            FROM tallies WHERE principal = ?1 AND hour >= ?2 AND name = coalesce(?3, name)";
        let since = since.to_owned();
        self.read(move |db, uncounted| {
            let sums = db.all(sql, values![principal, since, group], |row| Ok((row.take()?, row.take()?)));
            let (mut tokens, mut dollars): (f64, f64) = sums?.pop().unwrap_or_default();
            for ([owner, hour, measure, name], amount) in uncounted.tallies {
                if owner == principal && hour >= since && group.as_ref().is_none_or(|group| *group == name) {
                    tokens += if measure.ends_with("tokens") { amount } else { 0.0 };
                    dollars += if measure.ends_with("cost") { amount } else { 0.0 };
                }
            }
            Ok((tokens, dollars))
        })
        .await
    }

    /// From the hour of `since` on, of one principal or of all.
    pub async fn tallies(self, principal: Option<String>, since: &str) -> Result<Vec<Tally>, StoreError> {
        let sql = format!(
            "SELECT hour, measure, name, sum(amount) FROM tallies WHERE {} AND principal != '' AND hour >= ?2 GROUP BY hour, measure, name",
            equals("principal", 1, &principal)
        );
        let since: String = since.chars().take(HOUR).collect();
        self.read(move |db, uncounted| {
            let read = |row: &mut Row| Ok(([row.take()?, row.take()?, row.take()?], row.take()?));
            let mut sums: BTreeMap<[String; 3], f64> =
                db.all(&sql, values![principal, since], read)?.into_iter().collect();
            for ([owner, hour, measure, name], amount) in uncounted.tallies {
                if !owner.is_empty() && is_wanted(&principal, &owner) && hour >= since {
                    *sums.entry([hour, measure, name]).or_default() += amount;
                }
            }
            Ok(sums
                .into_iter()
                .map(|([hour, measure, name], amount)| Tally { hour, measure, name, amount })
                .collect())
        })
        .await
    }

    /// From the hour of `since` on, of one principal or of all.
    pub async fn gaps(self, principal: Option<String>, since: &str) -> Result<Vec<GapTally>, StoreError> {
        let since: String = since.chars().take(HOUR).collect();
        self.read(move |db, uncounted| gaps::read(db, principal, &since, uncounted.tallies.into_iter())).await
    }

    /// `query` also gets what the tables lack, as of the same moment.
    async fn read<T: Send + 'static>(
        self,
        query: impl FnOnce(&mut dyn Db, Rollup) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        if self.0.database.is_shared() {
            return self.0.read(|db| query(db, Rollup::default())).await;
        }
        let in_one_snapshot = |db: &mut dyn Db| {
            db.run("BEGIN", &[])?;
            let uncounted = Rollup::of_uncounted(db)?;
            let value = query(db, uncounted)?;
            db.run("COMMIT", &[]).map(|()| value)
        };
        self.0.read(in_one_snapshot).await
    }
}

fn sessions(db: &mut dyn Db, query: &SessionQuery, uncounted: Rollup) -> Result<Vec<Session>> {
    let SessionQuery { session, principal, agent, sub_agents, before, limit } = query;
    let sql = format!(
        "{SESSIONS} WHERE {} AND principal = coalesce(?2, principal) AND agent = coalesce(?3, agent) AND sub_agent {} ''
            AND last < ?4 AND position >= (SELECT min(position) FROM events) ORDER BY last DESC LIMIT ?5",
        equals("session", 1, session),
        if *sub_agents { "!=" } else { "=" },
    );
    let (before, limit) = (before.as_deref().unwrap_or("9"), limit.unwrap_or(50) as usize);
    // The rows of sessions with uncounted events are left out, since those events may move them off this page.
    let rows = (limit + uncounted.sessions.len()) as u64;
    let mut found = db.all(&sql, values![session, principal, agent, before, rows], read_session)?;
    found.retain(|own| {
        !uncounted.sessions.contains_key(&[&own.session, &own.principal, &own.sub_agent].map(String::clone))
    });
    for (key, (later, _)) in uncounted.sessions {
        if is_wanted(session, &key[0]) && is_wanted(principal, &key[1]) && key[2].is_empty() != *sub_agents {
            let own = with_later_use(db, key, later)?;
            found.extend(Some(own).filter(|own| is_wanted(agent, &own.agent) && *own.last < *before));
        }
    }
    found.sort_by(|one, other| other.last.cmp(&one.last));
    found.truncate(limit);
    Ok(found)
}

fn with_later_use(
    db: &mut dyn Db,
    [session, principal, sub_agent]: [String; 3],
    later: Session,
) -> Result<Session> {
    let sql = format!("{SESSIONS} WHERE session = ?1 AND principal = ?2 AND sub_agent = ?3");
    let stored = db.all(&sql, values![session, principal, sub_agent], read_session)?.pop();
    let Some(mut stored) = stored else { return Ok(Session { session, principal, sub_agent, ..later }) };
    stored.merge(later);
    Ok(stored)
}

fn is_wanted(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == name)
}

fn read_session(row: &mut Row) -> Result<Session> {
    Ok(Session {
        session: row.take()?,
        principal: row.take()?,
        sub_agent: row.take()?,
        agent: row.take()?,
        parent: row.take()?,
        cwd: row.take()?,
        first: row.take()?,
        last: row.take()?,
        requests: row.take()?,
        calls: row.take()?,
        stopped: row.take()?,
        input_tokens: row.take()?,
        output_tokens: row.take()?,
        cost_usd: row.take()?,
        stopped_by: row.take()?,
    })
}
