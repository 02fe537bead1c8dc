//! `toolgate replicas`: the version and the policy of each gateway on the store.

use std::io::{self, Write};

use anyhow::Result;

use crate::admin::ListedReplica;
use crate::cli::client::Connector;
use crate::cli::output::{json_line, write_table};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

/// It asks a gateway and not the store, since only a running gateway strikes off those that have died.
pub async fn run(connector: &Connector, arguments: Arguments) -> Result<()> {
    let all: Vec<ListedReplica> = connector.admin().await?.get("replicas").await?;
    let mut out = io::stdout().lock();
    if arguments.json {
        return Ok(writeln!(out, "{}", json_line(&all)?)?);
    }
    let row = |own: &ListedReplica| {
        let state = match (&own.version, &own.config_error) {
            (None, _) => ListedReplica::UNREPORTED.to_owned(),
            (_, Some(error)) => format!("failed to load, and keeps its last good policy: {error}"),
            (_, None) => "ok".to_owned(),
        };
        let [host, version] = [&own.host, &own.version].map(|text| text.clone().unwrap_or_default());
        [own.id.to_string(), host, version, own.short_policy(), state]
    };
    write_table(&mut out, ["ID", "HOST", "VERSION", "POLICY", "STATE"], all.iter().map(row))?;
    Ok(ListedReplica::disagreement(&all).map_or(Ok(()), |sentence| writeln!(out, "\n{sentence}"))?)
}
