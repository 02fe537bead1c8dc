//! Opening a page for the person at the terminal.

use std::ffi::OsString;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Whether a page would open where the person is, and not on a server or nowhere.
pub fn has_browser() -> bool {
    let is_set = |name| variable(name).is_some();
    let has_screen = match cfg!(target_os = "macos") {
        true => !is_set("SSH_CONNECTION"),
        false => is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"),
    };
    has_screen || is_set("BROWSER")
}

pub fn open_in_browser(url: &str) -> Option<Child> {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = Command::new(variable("BROWSER").unwrap_or(usual.into()));
    browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    url.starts_with("http").then(|| browser.spawn().ok())?
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
