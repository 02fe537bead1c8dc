//! `toolgate store`: moving the store to PostgreSQL, and making a restored one safe.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::access;
use crate::cli::client::{AuditWriter, Connector, read_keys};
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
    /// Write which keys, grants and exceptions hold and which names are refused, for `restore-access`
    SaveAccess {
        /// It is replaced, and holds no secret and no name
        file: PathBuf,
    },
    /// After restoring a backup: revoke, disable and erase again what was withdrawn since
    RestoreAccess(access::Source),
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    match command {
        Command::Copy { url } => copy(&connector.location, url).await,
        Command::SaveAccess { file } => access::save(connector, &file).await,
        Command::RestoreAccess(source) => access::restore(connector, source).await,
    }
}

async fn copy(location: &Location, url: Option<String>) -> Result<()> {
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
