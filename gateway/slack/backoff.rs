//! Trying again, ever more slowly, without filling the log.

use std::time::Duration;

use super::api::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Backoff {
    tries: u32,
    last_warning: String,
}

impl Backoff {
    /// How often it has been tried since it last worked.
    pub fn tries(&self) -> usize {
        self.tries as usize
    }

    /// Up to a quarter longer by chance, so that replicas do not come back all at once.
    pub fn next_pause(&mut self) -> Duration {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.tries)).min(LONGEST_PAUSE);
        self.tries = self.tries.saturating_add(1);
        pause + pause / 100 * (getrandom::u32().unwrap_or_default() % 25)
    }

    /// Logs the failure, unless it is the same as the last.
    pub fn pause_after(&mut self, consequence: &str, failure: &Failure) -> Duration {
        let warning = format!("{consequence}: {failure}");
        if warning != self.last_warning {
            tracing::warn!("{warning}");
            self.last_warning = warning;
        }
        self.next_pause().max(failure.pause())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_heed_what_slack_asks_for() {
        let mut backoff = Backoff::default();
        for millis in [250, 500, 1000, 2000, 4000, 8000, 16_000].into_iter().chain([30_000; 50]) {
            assert!((millis..millis * 5 / 4).contains(&backoff.next_pause().as_millis()));
        }
        let asked = Duration::from_secs(90);
        assert_eq!(Backoff::default().pause_after("", &Failure::RateLimited(asked)), asked);
    }
}
