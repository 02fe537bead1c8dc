//! How long people were kept waiting by questions. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

/// An answer that is logged later than this after its question has expired only tidies up, as after a crash.
const LATE_ANSWER: Duration = Duration::from_secs(5);

/// From a question to its end. Nobody waits beyond its expiry.
pub(super) fn wait_of(
    asked: SystemTime,
    answered: Option<SystemTime>,
    expires: Option<SystemTime>,
    now: SystemTime,
) -> Range<SystemTime> {
    let end = match (answered, expires) {
        (Some(answered), Some(expires)) if answered > expires + LATE_ANSWER => expires,
        (Some(answered), _) => answered,
        (None, Some(expires)) => expires.min(now),
        (None, None) => asked,
    };
    asked..end
}

/// The waits of some people.
#[derive(Default)]
pub(super) struct Waits<'a>(BTreeMap<&'a str, Vec<Range<SystemTime>>>);

impl<'a> Waits<'a> {
    pub fn add(&mut self, principal: &'a str, wait: Range<SystemTime>) {
        self.0.entry(principal).or_default().push(wait);
    }

    /// One person's waits count once where they overlap, and those of different people add up.
    pub fn seconds(self) -> f64 {
        self.0.into_values().map(covered).sum::<Duration>().as_millis() as f64 / 1000.0
    }
}

fn covered(mut waits: Vec<Range<SystemTime>>) -> Duration {
    waits.sort_by_key(|wait| wait.start);
    let (mut total, mut counted_until) = (Duration::ZERO, SystemTime::UNIX_EPOCH);
    for wait in waits {
        total += wait.end.duration_since(wait.start.max(counted_until)).unwrap_or_default();
        counted_until = counted_until.max(wait.end);
    }
    total
}
