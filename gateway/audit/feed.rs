//! Following the log from a cursor, so that a collector gets each event once, or learns that it cannot.

use std::fmt;
use std::str::FromStr;

use super::{Record, first_position};
use crate::store::{Cursor, Events, Lines, Lookup, StoreError};

/// Enough to tell two events apart.
const HASH_DIGITS: usize = 16;

/// The last event that a collector has: its `pos`, and perhaps the start of its `hash`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct FeedCursor {
    /// 0 before the first event.
    pub position: u64,
    hash: String,
}

#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error(
        "retention has removed the event at the cursor {0}, and perhaps later ones; the cursor 0 goes on with the oldest that is left"
    )]
    Pruned(FeedCursor),
    #[error(
        "the log does not have the event at the cursor {0}, so it has been restored, cut or replaced; the cursor 0 starts it over"
    )]
    Diverged(FeedCursor),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl FeedCursor {
    /// `None` if the line is no event.
    pub fn of_line(line: &str) -> Option<Self> {
        let [position, hash] = Record::new(line).0.fields(["pos", "hash"]);
        format!("{}:{}", position.raw(), hash.escaped().get(..HASH_DIGITS)?).parse().ok()
    }

    /// Also for a damaged line.
    pub fn at((position, line): &(u64, String)) -> Self {
        Self { position: *position, ..Self::of_line(line).unwrap_or_default() }
    }

    /// The next few events. The cursor's own is read with them, so that retention cannot come between.
    pub async fn next_page(&self, log: &dyn Events) -> Result<Lines, FeedError> {
        let read = |after| log.events(Cursor::After(after), Lookup::default());
        let mut page = read(self.position.saturating_sub(1)).await?;
        let first = page.first().map(|(position, _)| *position);
        if self.position == 0 {
            return Ok(page);
        }
        if first == Some(self.position) {
            let (_, own) = page.remove(0);
            if !Record::new(&own).text("hash").starts_with(&self.hash) {
                return Err(FeedError::Diverged(self.clone()));
            }
            // A large event fills a page alone.
            return Ok(if page.is_empty() { read(self.position).await? } else { page });
        }
        let has_earlier = first_position(log, Cursor::Before(self.position)).await? > 0;
        match first {
            // With PostgreSQL, not every position has an event.
            Some(_) if has_earlier && self.hash.is_empty() => Ok(page),
            Some(next) if !has_earlier && next - 1 == self.position => Ok(page),
            Some(_) if !has_earlier => Err(FeedError::Pruned(self.clone())),
            _ => Err(FeedError::Diverged(self.clone())),
        }
    }
}

impl FromStr for FeedCursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (position, hash) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let is_hash = hash.len() <= 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
        let position = position.parse::<i64>().ok().and_then(|own| own.try_into().ok()).filter(|_| is_hash);
        let position =
            position.ok_or("write a cursor as an event's `pos`, or as its `pos`, a colon and its `hash`")?;
        Ok(Self { position, hash: hash.to_ascii_lowercase() })
    }
}

impl TryFrom<String> for FeedCursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for FeedCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.hash.is_empty() { "" } else { ":" };
        write!(formatter, "{}{colon}{}", self.position, self.hash)
    }
}
