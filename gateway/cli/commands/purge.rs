//! `toolgate purge`: removing what the store holds unmasked.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::cli::client::{AuditWriter, Connector};
use crate::conversation::retention;
use crate::event::{self, timestamp};
use crate::store::PurgeScope;

#[derive(clap::Args)]
#[group(required = true)]
pub struct Arguments {
    /// Those of this principal
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Those of sessions that have not been used for this long, such as 30d. With --principal, both have to hold
    #[arg(long, value_name = "TIME", value_parser = |text: &str| humantime::parse_duration(&text.to_lowercase()))]
    unused_for: Option<Duration>,
}

pub async fn run(connector: &Connector, Arguments { principal, unused_for }: Arguments) -> Result<()> {
    let (store, writer) = (connector.store()?, AuditWriter::new(&connector.location));
    let unused_since = unused_for
        .map(|time| timestamp(SystemTime::now().checked_sub(time).unwrap_or(SystemTime::UNIX_EPOCH)));
    let scope = PurgeScope { principal: principal.clone(), unused_since: unused_since.clone() };
    let purged = store.upkeep().purge(scope, retention::after_purge).await?;
    let event = writer.event(event::Purge {
        of_principal: principal,
        unused_since,
        memories: purged.memories,
        captures: purged.captures,
        grants: purged.grants,
        definitions: purged.definitions,
        exceptions: purged.exceptions,
    });
    writer.commit(&store, vec![event.into()]).await?;
    Ok(writeln!(
        io::stdout(),
        "Removed. Exchanges and edits: {}. Captured requests: {}. Grants: {}. Definitions of tools: {}. Exceptions: {}. The log stays.",
        purged.memories,
        purged.captures,
        purged.grants,
        purged.definitions,
        purged.exceptions
    )?)
}
