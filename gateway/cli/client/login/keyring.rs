//! The system's keyring, through the system's own programs. A secret goes to them on their input, since every user
//! can read arguments.

use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const SERVICE: &str = "toolgate";
const IS_MAC: bool = cfg!(target_os = "macos");
/// A person may have to unlock it first.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BYTES: u64 = 64 << 10;

/// By the name of its account, which needs no quoting.
pub(super) struct KeyringEntry<'a>(pub &'a str);

impl KeyringEntry<'_> {
    /// Whether it is there now. Both programs cut a long input short without saying so.
    pub async fn write(&self, secret: &[u8]) -> bool {
        let (account, text) = (self.0, URL_SAFE_NO_PAD.encode(secret));
        let done = if IS_MAC {
            run(&["-i"], &format!("add-generic-password -U -s {SERVICE} -a {account} -w {text}\n")).await
        } else {
            run(&["store", "--label=toolgate sign-in", "service", SERVICE, "account", account], &text).await
        };
        done.is_some() && self.read().await.is_some_and(|own| own == secret)
    }

    pub async fn read(&self) -> Option<Vec<u8>> {
        let text = match IS_MAC {
            true => run(&["find-generic-password", "-s", SERVICE, "-a", self.0, "-w"], "").await,
            false => run(&["lookup", "service", SERVICE, "account", self.0], "").await,
        };
        URL_SAFE_NO_PAD.decode(text?.trim_ascii()).ok()
    }

    pub async fn remove(&self) -> bool {
        let done = match IS_MAC {
            true => run(&["delete-generic-password", "-s", SERVICE, "-a", self.0], "").await,
            false => run(&["clear", "service", SERVICE, "account", self.0], "").await,
        };
        done.is_some()
    }
}

/// The output, if the program is there and succeeds in time.
async fn run(arguments: &[&str], input: &str) -> Option<Vec<u8>> {
    let mut command = Command::new(if IS_MAC { "/usr/bin/security" } else { "secret-tool" });
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn().ok()?;
    let finishing = async {
        let mut output = Vec::new();
        child.stdin.take()?.write_all(input.as_bytes()).await.ok()?;
        child.stdout.take()?.take(MAX_BYTES).read_to_end(&mut output).await.ok()?;
        child.wait().await.ok()?.success().then_some(output)
    };
    tokio::time::timeout(TIMEOUT, finishing).await.ok()?
}
