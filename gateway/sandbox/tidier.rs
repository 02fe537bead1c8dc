//! A process that outlives a `toolgate run` which is killed, and puts the host right in its place.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

use super::placeholders::Placeholders;

/// A shell waits, since it takes far less memory. A line tells it that there is nothing to do.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; read -r line || exec "$@""#;

#[derive(clap::Args)]
pub struct TidyArguments {
    run: i32,
    /// The process that ends with the sandbox.
    sandbox: i32,
    placeholders: String,
}

/// It is dismissed when this is dropped.
pub(super) struct Tidier(Child);

impl Tidier {
    pub fn start(sandbox: u32, placeholders: &Placeholders) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "sh"]).arg(std::env::current_exe()?);
        command.args(["tidy-sandbox", &std::process::id().to_string(), &sandbox.to_string()]);
        command.arg(serde_json::to_string(placeholders)?);
        command.stdin(Stdio::piped()).process_group(0).spawn().map(Self)
    }
}

impl Drop for Tidier {
    fn drop(&mut self) {
        self.0.stdin.take().map(|mut input| input.write_all(b"\n"));
        self.0.wait().ok();
    }
}

pub async fn tidy(TidyArguments { run, sandbox, placeholders }: TidyArguments) -> Result<()> {
    // Its locks may outlast its pipe, and would be taken for those of another sandbox.
    wait_for_end(run).await?;
    // Until the sandbox is gone, its stand-ins are all that keeps it from those paths.
    wait_for_end(sandbox).await?;
    drop(serde_json::from_str::<Placeholders>(&placeholders)?);
    Ok(())
}

#[cfg(target_os = "linux")]
async fn wait_for_end(process: i32) -> io::Result<()> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};
    use tokio::net::unix::pipe::Receiver;
    match Pid::from_raw(process).and_then(|process| pidfd_open(process, PidfdFlags::empty()).ok()) {
        Some(handle) => Receiver::from_owned_fd_unchecked(handle)?.readable().await,
        None => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
async fn wait_for_end(_: i32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
