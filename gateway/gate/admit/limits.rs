//! What a rate and a number of open requests allow, wherever they are counted. No I/O.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::config::Quota;
use crate::gate::failure::Failure;

const MINUTE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub per_minute: Option<NonZeroU32>,
    pub open: Option<NonZeroU32>,
}

/// The limit that one more request would pass.
pub(super) enum Excess {
    /// With the time until there is room.
    Rate(NonZeroU32, Duration),
    Open(NonZeroU32),
}

impl Limits {
    pub fn of(quota: &Quota) -> Self {
        Self { per_minute: quota.requests_per_minute, open: quota.open_requests }
    }

    /// The time in which the rate pays one request off.
    pub fn cost(self) -> Option<Duration> {
        self.per_minute.map(|rate| MINUTE / rate.get())
    }

    /// `owed` is the time until the requests so far are paid off, and `open` is how many of them have not ended.
    pub fn check(self, owed: Duration, open: u64) -> Result<(), Excess> {
        let wait = (owed + self.cost().unwrap_or_default()).saturating_sub(MINUTE);
        match (self.per_minute, self.open) {
            (Some(rate), _) if !wait.is_zero() => Err(Excess::Rate(rate, wait)),
            (_, Some(most)) if open >= most.get().into() => Err(Excess::Open(most)),
            _ => Ok(()),
        }
    }
}

impl From<Excess> for Failure {
    fn from(excess: Excess) -> Self {
        match excess {
            Excess::Rate(rate, wait) => Self::Busy(format!("{rate} requests a minute"), wait),
            Excess::Open(most) => Self::Busy(format!("{most} open requests"), Duration::from_secs(1)),
        }
    }
}
