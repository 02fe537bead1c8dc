//! Keeping secrets out of this process's environment, which the user's other programs can read as it was at the start.
//!
//! Unsetting a variable does not change that copy. So the program starts itself again without them, under the same
//! process id, and hands the agent's key over in a pipe.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, id};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use rustix::io::{FdFlags, fcntl_setfd};

use super::secrets::{KEY_VARIABLE, TOKEN_VARIABLE, secret};

/// It holds a process's id, and the descriptor of its pipe.
pub const HANDOVER_VARIABLE: &str = "TOOLGATE_HANDOVER";
/// It stands wherever a variable or an argument had the key.
pub const HIDDEN_KEY: &str = "toolgate-hidden-key";
/// Every system's pipe takes this much without a reader.
const MAX_KEY_BYTES: usize = 16 << 10;
/// A shorter text may be a part of any value by chance.
const MIN_SOUGHT_BYTES: usize = 16;

static HANDED_OVER: LazyLock<Option<String>> = LazyLock::new(|| {
    let descriptor: u32 = secret(HANDOVER_VARIABLE)?.strip_prefix(&format!("{}:", id()))?.parse().ok()?;
    std::fs::read_to_string(format!("/dev/fd/{descriptor}")).ok()
});

/// What [`KEY_VARIABLE`] held when the command was started.
pub fn key_of_variable() -> Option<String> {
    HANDED_OVER.clone().or_else(|| secret(KEY_VARIABLE)).filter(|key| !key.is_empty())
}

/// It returns only if there is nothing to hide any more. Nothing may have been printed or started before.
pub fn restart_without_secrets() -> Result<()> {
    let key = secret(KEY_VARIABLE).unwrap_or_default();
    if HANDED_OVER.is_some() || (key.is_empty() && secret(TOKEN_VARIABLE).is_none()) {
        return Ok(());
    }
    ensure!(key != HIDDEN_KEY, "the key cannot be read from /dev/fd; save it with `toolgate token --save`");
    ensure!(key.len() <= MAX_KEY_BYTES, "{KEY_VARIABLE} is too long to be a key");
    let (reader, mut writer) = std::io::pipe()?;
    writer.write_all(key.as_bytes())?;
    drop(writer);
    fcntl_setfd(&reader, FdFlags::empty())?;
    let hidden = |text: OsString| match key.len() >= MIN_SOUGHT_BYTES {
        true => replaced(&text, &key, HIDDEN_KEY).unwrap_or(text),
        false => text,
    };
    let mut words = std::env::args_os().map(hidden);
    let error = Command::new(std::env::current_exe().context("cannot tell where toolgate is")?)
        .arg0(words.next().unwrap_or_default())
        .args(words)
        .envs(std::env::vars_os().map(|(name, value)| (name, hidden(value))))
        .envs((!key.is_empty()).then_some((KEY_VARIABLE, HIDDEN_KEY)))
        .env_remove(TOKEN_VARIABLE)
        .env(HANDOVER_VARIABLE, format!("{}:{}", id(), reader.as_raw_fd()))
        .exec();
    Err(error).context("cannot start toolgate again without its secrets")
}

/// From now on, only root can read this process's memory. Other systems allow no more than that anyway.
pub fn close_memory() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// `None` if the text does not have `old`.
pub fn replaced(text: &OsStr, old: &str, new: &str) -> Option<OsString> {
    text.to_str().filter(|text| text.contains(old)).map(|text| text.replace(old, new).into())
}
