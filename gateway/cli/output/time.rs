//! Times for the person at the terminal.

use crate::audit::Zone;

/// A logged time on this machine's clock, also when the gateway is elsewhere.
pub fn local_time(time: &str) -> String {
    Zone::local().short(time)
}
