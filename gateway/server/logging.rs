//! The gateway's own log, on standard error.

use std::io::{self, IsTerminal, Write};

use tracing_subscriber::EnvFilter;

pub fn start() {
    let filter = EnvFilter::try_from_env("TOOLGATE_LOG").unwrap_or_else(|_| EnvFilter::new("toolgate=info"));
    // At their finest level these would print the bytes of requests, with their keys.
    let filter = ["ureq_proto=off", "tungstenite=off"].into_iter().fold(filter, |filter, directive| {
        filter.add_directive(directive.parse().expect("the directive is valid"))
    });
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    match is_json() {
        true => log.json().flatten_event(true).init(),
        false => log.with_ansi(io::stderr().is_terminal()).init(),
    }
}

/// Tells whoever started the gateway that it is ready.
pub fn announce(line: &str) {
    match is_json() {
        true => tracing::info!("{line}"),
        // Nobody may be reading.
        false => drop(writeln!(io::stdout(), "{line}")),
    }
}

fn is_json() -> bool {
    std::env::var("TOOLGATE_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json"))
}
