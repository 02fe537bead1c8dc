//! Showing how far a long job has come, on a terminal.

use std::io::{self, IsTerminal};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::audit::first_position;
use crate::store::{Cursor, Events};

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Progress {
    label: &'static str,
    range: Range<u64>,
    /// `None` where nobody would see it, or it would come between the lines of output.
    next: Option<Instant>,
}

impl Progress {
    /// `prints` tells that the job writes to standard output as it goes.
    pub fn new(label: &'static str, range: Range<u64>, prints: bool) -> Self {
        let is_shown = io::stderr().is_terminal() && !(prints && io::stdout().is_terminal());
        Self { label, range, next: is_shown.then(Instant::now) }
    }

    /// Through the positions of the log.
    pub async fn through(store: &dyn Events, label: &'static str, prints: bool) -> Result<Self> {
        let mut progress = Self::new(label, 0..0, prints);
        // A gateway logs this as a read of everybody's events, so it is left out where nothing is shown.
        if progress.next.is_some() {
            progress.range =
                first_position(store, Cursor::START).await?..first_position(store, Cursor::END).await?;
        }
        Ok(progress)
    }

    pub fn set_position(&mut self, point: u64) {
        if self.next.is_some_and(|next| next <= Instant::now()) {
            let Range { start, end } = self.range;
            eprint!(
                "\r{} {}%",
                self.label,
                (point.saturating_sub(start) * 100 / end.saturating_sub(start).max(1)).min(100)
            );
            self.next = Some(Instant::now() + INTERVAL);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.next.is_some() {
            eprint!("\r{:1$}\r", "", self.label.len() + " 100%".len());
        }
    }
}
