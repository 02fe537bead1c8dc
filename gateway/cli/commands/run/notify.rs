//! Getting a person's attention while the agent has the screen: by the desktop, or else by the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::event::shortened;
use crate::sandbox::paths::{find_program, variable};

const TITLE: &str = "toolgate";
const MAX_TEXT_CHARS: usize = 300;
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(5);
/// The text is an argument, so nothing in it is taken for AppleScript.
const APPLESCRIPT: &str =
    "on run words\ndisplay notification (item 2 of words) with title (item 1 of words)\nend run";
const TMUX_DISPLAY_MILLISECONDS: &str = "10000";

pub struct Notifier {
    notify_send: Option<PathBuf>,
    osascript: Option<PathBuf>,
    /// If the run is inside tmux.
    tmux: Option<PathBuf>,
}

impl Notifier {
    /// The programs run outside the sandbox, so they are looked up once, and only where `is_safe` holds.
    pub fn find(is_safe: impl Fn(&Path) -> bool) -> Self {
        let find = |name| find_program(name, &is_safe);
        Self {
            notify_send: find("notify-send"),
            osascript: find("osascript"),
            tmux: variable("TMUX").and_then(|_| find("tmux")),
        }
    }

    /// Whether a notification could reach anybody.
    pub fn has_outlet(&self) -> bool {
        has_terminal() || self.notify_send.is_some() || self.osascript.is_some()
    }

    pub async fn notify(&self, text: &str) {
        let text = plain(text);
        let is_shown = succeeds(self.notify_send.as_deref(), &["--app-name", TITLE, "--", TITLE, &text])
            .await
            || succeeds(self.osascript.as_deref(), &["-e", APPLESCRIPT, TITLE, &text]).await;
        // tmux passes the terminal's notification on only with `allow-passthrough`.
        let status = format!("{TITLE}: {text}");
        succeeds(self.tmux.as_deref(), &["display-message", "-d", TMUX_DISPLAY_MILLISECONDS, &status]).await;
        let codes =
            [if is_shown { String::new() } else { terminal_notification(&text) }, "\x07".to_owned()].concat();
        // One write, so that none of the agent's output can get inside it.
        let write = move || File::options().write(true).open("/dev/tty")?.write_all(codes.as_bytes());
        drop(tokio::task::spawn_blocking(write).await);
    }
}

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal()
}

/// Whether the run has a terminal or a desktop.
pub fn is_attended() -> bool {
    has_terminal()
        || cfg!(target_os = "macos")
        || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| variable(name).is_some())
}

/// It prints nothing and moves no cursor. A terminal ignores the kind that it does not know.
fn terminal_notification(text: &str) -> String {
    let kind = variable("TERM").unwrap_or_default();
    // These would show it as text.
    if ["dumb", "linux"].contains(&kind.as_str()) {
        return String::new();
    }
    let (osc_9, osc_777) =
        (format!("\x1b]9;{TITLE}: {text}\x07"), format!("\x1b]777;notify;{TITLE};{text}\x07"));
    let names = [kind, variable("TERM_PROGRAM").unwrap_or_default()].concat().to_lowercase();
    let knows_both = ["ghostty", "wezterm", "kitty", "foot"].iter().any(|name| names.contains(name));
    let codes = if knows_both { osc_777 } else { osc_9 + &osc_777 };
    match variable("TMUX") {
        Some(_) => format!("\x1bPtmux;{}\x1b\\", codes.replace('\x1b', "\x1b\x1b")),
        None => codes,
    }
}

/// A gateway supplies parts of the text. What is left means nothing to a terminal, to tmux, or as markup.
fn plain(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " .,:/()[]_-".contains(letter);
    shortened(text, MAX_TEXT_CHARS).replace(|letter| !is_plain(letter), "?")
}

async fn succeeds(program: Option<&Path>, arguments: &[&str]) -> bool {
    let Some(mut command) = program.map(Command::new) else { return false };
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    matches!(tokio::time::timeout(PROGRAM_TIMEOUT, command.status()).await, Ok(Ok(status)) if status.success())
}
