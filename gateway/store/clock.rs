//! Times as the store keeps them: text that sorts.

use std::time::SystemTime;

pub fn now() -> String {
    timestamp(SystemTime::now())
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
}
