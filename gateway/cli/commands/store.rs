//! `toolgate store copy`: moving the store to PostgreSQL.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cli::client::{AuditWriter, read_keys};
use crate::config::Location;
use crate::event::Kind;
use crate::server::{DataDir, Lock};
use crate::store::{Address, PUBLIC_KEYS, Store};
use crate::telemetry::Unexported;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy the SQLite store of `data_dir` into an empty PostgreSQL database
    Copy {
        /// The database [default: the one under [store]]
        #[arg(value_name = "URL")]
        url: Option<String>,
    },
}

pub async fn run(location: &Location, Command::Copy { url }: Command) -> Result<()> {
    let address = url.map_or_else(|| Ok(location.store()?), |url| Address::parse(&url).map(Some))?;
    let address = address.context("name the database, here or as `url` under [store]")?;
    let (data_dir, writer) = (DataDir::of(location)?, AuditWriter::new(location));
    ensure!(data_dir.path().join(Store::FILE).exists(), "there is no SQLite store in {data_dir}");
    let lock = data_dir.lock(Lock::Gateway, Duration::from_secs(1)).await?;
    let _no_gateway =
        lock.context("a gateway is running on this `data_dir`; stop it, so that nothing is left behind")?;
    let source = Store::open(data_dir.path(), None, None, None)?;
    let target = Store::open(
        data_dir.path(),
        Some(address),
        Some(Arc::new(Unexported::new(data_dir.path()))),
        location.signing_key()?,
    )?;
    let count =
        source.upkeep().copy_to(target.upkeep(), read_keys(&data_dir.path().join(PUBLIC_KEYS))?).await?;
    writer.commit(&target, vec![writer.event(Kind::Copy).into()]).await?;
    Ok(writeln!(
        io::stdout(),
        "Copied {count} events, and all else. The file stays as it was. Check the copy with `toolgate audit verify`."
    )?)
}
