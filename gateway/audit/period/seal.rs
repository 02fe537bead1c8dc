//! What the first and the last line of a period's export say.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// Both are times as the log has them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Period {
    pub since: Option<String>,
    pub until: Option<String>,
}

/// What the exporter signs for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Statement {
    #[serde(flatten)]
    pub period: Period,
    /// When it began to read the log.
    pub exported: String,
    pub events: u64,
    /// Of all the lines before the last.
    pub digest: String,
    /// The keys on which the log's proof of these events rests. The exporter has not judged them.
    pub keys: BTreeSet<String>,
    /// The events that no checkpoint covered yet.
    pub unsigned: u64,
    /// Retention has removed the events before this time, which is within the period.
    pub kept_since: Option<String>,
}

/// The SHA-256 of some lines, each with its line feed.
pub(super) struct LinesDigest(Context);

impl Period {
    pub fn has_begun_by(&self, time: &str) -> bool {
        self.since.as_deref().is_none_or(|since| time >= since)
    }

    pub fn has_ended_by(&self, time: &str) -> bool {
        self.until.as_deref().is_some_and(|until| time >= until)
    }

    pub fn holds(&self, time: &str) -> bool {
        self.has_begun_by(time) && !self.has_ended_by(time)
    }
}

impl Statement {
    /// Whether the export has all events of a period. An end that is not given is not compared.
    pub fn covers(&self, Period { since, until }: &Period) -> bool {
        let start = self.kept_since.as_ref().or(self.period.since.as_ref());
        let end = self.period.until.iter().fold(&self.exported, Ord::min);
        since.as_ref().zip(start).is_none_or(|(since, start)| start <= since)
            && until.as_ref().is_none_or(|until| until <= end)
    }
}

impl LinesDigest {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn add(&mut self, line: &[u8]) {
        self.0.update(line);
        self.0.update(b"\n");
    }

    pub fn in_hex(&self) -> String {
        hex::encode(self.0.clone().finish())
    }
}
