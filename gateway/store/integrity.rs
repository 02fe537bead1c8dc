//! What verifying a log needs besides its lines: the keys that signed it, and a check of the columns by which events
//! are looked up. Those are not chained, so they are compared with the line.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::executor::Executor;
use super::signing_key::{PublicKey, REGISTER, SigningKey};
use super::sql::{Row, values};
use crate::json::Json;

const PAGE_BYTES: usize = 4 << 20;
const TEXT_COLUMNS: [&str; 4] = ["id", "ref", "principal", "session"];
/// Each with the column that it covers.
const SQLITE_INDEXES: [(&str, &str); 4] = [
    ("events_by_id", "id"),
    ("events_by_ref", "ref"),
    ("events_by_principal", "principal"),
    ("events_by_session", "session"),
];

struct Columns<'a> {
    /// In the order of [`TEXT_COLUMNS`].
    texts: [Option<Cow<'a, str>>; 4],
    is_notable: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CheckedColumns {
    /// The position of the last event that was checked. `None` at the end of the log.
    pub reached: Option<u64>,
    /// What is wrong with that event.
    pub fault: Option<String>,
}

impl<'a> Columns<'a> {
    fn of(event: Json<'a>) -> Self {
        let [id, reference, principal, session, rule, marks @ ..] = event.fields([
            "id",
            "ref",
            "principal",
            "session",
            "rule",
            "effect",
            "rule_copy",
            "observed",
            "question",
            "rule_effect",
        ]);
        Self {
            texts: [id, reference, principal, session].map(|field| field.exists().then(|| field.text())),
            is_notable: rule.exists() || marks.iter().any(|mark| mark.exists() && mark.raw() != r#""allow""#),
        }
    }
}

pub struct Integrity<'a>(pub(super) &'a Executor);

impl<'a> Integrity<'a> {
    pub fn has_signing_key(self) -> bool {
        self.0.key.exists()
    }

    /// This process's key, once it is among the signers.
    pub async fn signing_key(self) -> Result<&'a SigningKey, StoreError> {
        self.0.key.prepare().await?;
        let key = self.0.key.get()?;
        let public = key.public();
        if !Self(self.0).signers().await?.contains(&public) {
            self.0.write(move |transaction| transaction.db.run(REGISTER, values![public[..]])).await?;
        }
        Ok(key)
    }

    /// The keys that the store's writers have registered. Whoever can change the store can add one.
    pub async fn signers(self) -> Result<Vec<PublicKey>, StoreError> {
        self.0.read(|db| db.all("SELECT key FROM signers ORDER BY key", &[], Row::take)).await
    }

    /// Checks the next few events after a position, up to the first that a search would miss.
    pub async fn check_columns(self, after: u64) -> Result<CheckedColumns, StoreError> {
        let sql = format!(
            "SELECT position, line, {}, is_notable, {} FROM events AS own WHERE position > ?1 ORDER BY position LIMIT 4000",
            TEXT_COLUMNS.join(", "),
            if self.0.database.is_shared() { "1".to_owned() } else { is_in_sqlite_indexes() },
        );
        self.0
            .read(move |db| {
                let (mut checked, mut bytes) = (CheckedColumns::default(), 0);
                db.each(&sql, values![after], &mut |mut row| {
                    let (position, line): (u64, String) = (row.take()?, row.take()?);
                    let event = Json::parse(&line).unwrap_or_default();
                    let Columns { texts, is_notable } = Columns::of(event);
                    let mut wrong = (event.get("pos").raw().parse() != Ok(position)).then_some("position");
                    for (name, expected) in TEXT_COLUMNS.into_iter().zip(texts) {
                        // PostgreSQL has this in place of a NUL.
                        let plain = |text: &str| text.replace('\0', "\u{fffd}");
                        let found = row.take::<Option<String>>()?;
                        let is_same = found.as_deref().map(plain) == expected.as_deref().map(plain);
                        wrong = wrong.or((!is_same).then_some(name));
                    }
                    wrong = wrong.or((row.take::<i64>()? != i64::from(is_notable)).then_some("is_notable"));
                    let fault = wrong.map(|name| format!("its column `{name}` has been changed"));
                    let fault = fault.or((row.take::<i64>()? != 1).then(|| "an index lacks it".to_owned()));
                    let id = || event.get("id").text().chars().take(32).collect::<String>();
                    checked.reached = Some(position);
                    checked.fault = fault.map(|what| {
                        format!("position {position}, event {}: {what}, so searches can miss it", id())
                    });
                    bytes += line.len();
                    Ok(checked.fault.is_none() && bytes < PAGE_BYTES)
                })?;
                Ok(checked)
            })
            .await
    }
}

/// Whoever can write to the file can also edit an index. The condition is about the row `own`.
fn is_in_sqlite_indexes() -> String {
    let has = |index: &str, wanted: &str| {
        format!("EXISTS (SELECT 1 FROM events INDEXED BY {index} WHERE {wanted} AND position = own.position)")
    };
    let by_text = SQLITE_INDEXES.map(|(index, column)| {
        format!("(own.{column} IS NULL OR {})", has(index, &format!("{column} = own.{column}")))
    });
    format!(
        "{} AND (own.is_notable != 1 OR {})",
        by_text.join(" AND "),
        has("notable_events", "is_notable = 1")
    )
}
