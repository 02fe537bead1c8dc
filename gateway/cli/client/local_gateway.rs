//! Finding the gateway of a configuration, or starting one for as long as it is needed.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::admin::{AdminClient, ensure_same_configuration};
use crate::admin::Status;
use crate::config::Location;
use crate::server::{DataDir, Lock};

/// For a gateway to start, or for an earlier one to stop.
pub const START_TIMEOUT: Duration = Duration::from_secs(40);

const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const RESTART_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(5)];

/// The gateway on this machine that a run uses.
pub struct LocalGateway {
    pub remote: AdminClient,
    /// As of finding or starting it.
    pub status: Status,
    pub restarts: u32,
    location: Location,
    data_dir: DataDir,
    program: PathBuf,
    /// Whether some run has started it. Any other gateway is its starter's to keep running.
    is_for_runs: bool,
    _lease: File,
}

impl LocalGateway {
    pub async fn new(location: &Location, data_dir: PathBuf) -> Result<Self> {
        Self::on_port(location.clone(), data_dir, std::env::current_exe()?, None).await
    }

    /// Starts the gateway again whenever it dies, until the agent has `exited`.
    pub async fn keep_running(&mut self, exited: &CancellationToken) {
        let ([mut pause, longest], mut has_warned) = (RESTART_PAUSES, false);
        while self.is_for_runs {
            let is_dead = exited.run_until_cancelled(self.wait_for_exit()).await.is_some();
            // What the run has still to ask needs a gateway too.
            if !is_dead && self.is_alive().await {
                return;
            }
            match self.restart().await {
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    eprintln!("toolgate: warning: the gateway has died, and cannot be started yet: {error:#}")
                }
                _ => {}
            }
            if exited.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
            pause = longest.min(pause * 2);
        }
    }

    /// Where the log of a gateway that has died is kept.
    pub fn previous_log(&self) -> PathBuf {
        self.data_dir.previous_log_path()
    }

    async fn on_port(
        location: Location,
        data_dir: PathBuf,
        program: PathBuf,
        port: Option<u16>,
    ) -> Result<Self> {
        let data_dir = DataDir::create(data_dir)?;
        let (lease, remote, status) =
            find_or_start_on_port(&location, &data_dir, Command::new(&program), port).await?;
        let is_for_runs = data_dir.is_started_by_run()?;
        Ok(Self { remote, status, restarts: 0, location, data_dir, program, is_for_runs, _lease: lease })
    }

    /// The agent cannot be told of another port.
    async fn restart(&mut self) -> Result<()> {
        let (port, restarts) = (Some(self.status.listen.port()), self.restarts + 1);
        let next =
            Self::on_port(self.location.clone(), self.data_dir.path().to_owned(), self.program.clone(), port);
        *self = Self { restarts, ..next.await? };
        Ok(())
    }

    /// A dying gateway closes its ports a moment before it loses its locks.
    async fn is_alive(&self) -> bool {
        let Some(remote) = AdminClient::find(&self.data_dir) else { return false };
        remote.status().await.is_ok()
            || tokio::time::timeout(EXIT_TIMEOUT, self.wait_for_exit()).await.is_err()
    }

    /// Also ends if the lock cannot be opened, which the restart then reports.
    async fn wait_for_exit(&self) {
        if let Ok(file) = self.data_dir.lock_file(Lock::StartedByRun) {
            drop(tokio::task::spawn_blocking(move || file.lock_shared()).await);
        }
    }
}

/// Returns a lease, which keeps a gateway that was started here running. `program` is toolgate itself.
pub async fn find_or_start(
    location: &Location,
    data_dir: &DataDir,
    program: Command,
) -> Result<(File, AdminClient, Status)> {
    find_or_start_on_port(location, data_dir, program, None).await
}

async fn find_or_start_on_port(
    location: &Location,
    data_dir: &DataDir,
    mut program: Command,
    port: Option<u16>,
) -> Result<(File, AdminClient, Status)> {
    let busy = || format!("another toolgate on {data_dir} is still starting or stopping; try again");
    let _starting = data_dir.lock(Lock::Start, START_TIMEOUT).await?.with_context(busy)?;
    let lease = data_dir.lock(Lock::Lease, START_TIMEOUT).await?.with_context(busy)?;
    if AdminClient::find(data_dir).is_none() {
        program.args(["serve", "--for-run"]).args(port.map(|port| format!("--port={port}")));
        start_gateway(location, data_dir, program).await?;
    }
    let gateway = AdminClient::require(data_dir)?;
    let status = gateway.status().await?;
    ensure_same_configuration(&status, location)?;
    Ok((lease, gateway, status))
}

/// It takes `command`, so that no copy of the lock stays here.
async fn start_gateway(location: &Location, data_dir: &DataDir, mut command: Command) -> Result<()> {
    let alive =
        data_dir.lock(Lock::StartedByRun, START_TIMEOUT).await?.context("an earlier gateway does not end")?;
    command.current_dir(data_dir.path()).stdin(alive).stdout(Stdio::piped()).stderr(data_dir.new_log()?);
    if location.is_named {
        command.arg("--config").arg(&location.path);
    }
    let mut gateway = command.spawn().context("cannot start the gateway")?;
    let mut first_line = BufReader::new(gateway.stdout.take().context("the gateway has no output")?).lines();
    if !matches!(tokio::time::timeout(START_TIMEOUT, first_line.next_line()).await, Ok(Ok(Some(_)))) {
        let log = std::fs::read_to_string(data_dir.log_path()).unwrap_or_default();
        bail!("the gateway did not start: {}", log.trim().trim_start_matches("toolgate: "));
    }
    Ok(())
}
