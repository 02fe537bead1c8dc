//! Finding the gateway of a configuration, or starting one for as long as it is needed.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::data_dir::{DataDir, Lock};
use super::remote::{Remote, ensure_same_configuration};
use crate::admin::Status;
use crate::config::Location;

/// For a gateway to start, or for an earlier one to stop.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// Returns a lease, which keeps a gateway that was started here running. `program` is toolgate itself.
pub async fn join_gateway(
    location: &Location,
    data_dir: &DataDir,
    mut program: Command,
) -> Result<(File, Remote, Status)> {
    let busy =
        || format!("another toolgate on {} is still starting or stopping; try again", data_dir.0.display());
    let _starting = data_dir.lock(Lock::Start, false, PATIENCE).await?.with_context(busy)?;
    let lease = data_dir.lock(Lock::Lease, true, PATIENCE).await?.with_context(busy)?;
    if Remote::find(data_dir).is_none() {
        start_gateway(location, data_dir, &mut program).await?;
    }
    let gateway = Remote::require(data_dir)?;
    let status = gateway.status().await?;
    ensure_same_configuration(&status, location)?;
    Ok((lease, gateway, status))
}

async fn start_gateway(location: &Location, data_dir: &DataDir, command: &mut Command) -> Result<()> {
    command
        .args(["serve", "--for-run"])
        .current_dir(&data_dir.0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(data_dir.new_log()?);
    if location.is_named {
        command.arg("--config").arg(&location.path);
    }
    let mut gateway = command.spawn().context("cannot start the gateway")?;
    let mut first_line = BufReader::new(gateway.stdout.take().context("the gateway has no output")?).lines();
    if !matches!(tokio::time::timeout(PATIENCE, first_line.next_line()).await, Ok(Ok(Some(_)))) {
        let log = std::fs::read_to_string(data_dir.log_path()).unwrap_or_default();
        bail!("the gateway did not start: {}", log.trim().trim_start_matches("toolgate: "));
    }
    Ok(())
}
