//! `toolgate audit`: reading the log.

mod listing;
mod log_file;
mod tail;
mod verify;

use std::io::{self, Write};

use anyhow::Result;

use self::listing::{Selection, list};
use crate::audit::{self, Filter, new_checkpoint};
use crate::cli::client::{Connector, own_keys};
use crate::cli::output::{Format, Output, json_line};
use crate::event::printable_line;
use crate::store::Checkpoint;

pub use listing::checked as checked_filter;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the log as JSON lines. The whole of it can be verified, and so can a period with no other filter
    Export(Selection),
    /// Find events, oldest first
    Search {
        /// Short for --text
        #[arg(value_name = "TEXT", conflicts_with = "text")]
        words: Option<String>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Show the latest events, and follow the log
    Tail(tail::Arguments),
    /// Check that no event has been changed, removed, repeated or moved. Exits with 1 if one has
    Verify(verify::Arguments),
    /// Sign the log as it is now, and print that checkpoint. Keep it elsewhere, for `verify --checkpoint`
    Checkpoint,
    /// Print this gateway's public keys
    #[command(alias = "key")]
    Keys(Output),
    /// Print the JSON Schema of an event
    Schema,
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    match command {
        Command::Export(selection) => listing::export(connector, selection).await,
        Command::Search { words, mut selection } => {
            selection.filter.text = selection.filter.text.or(words);
            list(&*connector.log().await?, selection, Format::Table).await
        }
        Command::Tail(arguments) => tail::run(&*connector.log().await?, arguments).await,
        Command::Verify(arguments) => verify::run(connector, arguments).await,
        Command::Checkpoint => print_checkpoint(connector).await,
        Command::Keys(Output { json }) => {
            own_keys(connector).await?.0.iter().map(hex::encode).try_for_each(|key| {
                Ok(writeln!(
                    io::stdout(),
                    "{}",
                    if json { json_line(&serde_json::json!({"key": key}))? } else { key }
                )?)
            })
        }
        Command::Schema => Ok(write!(io::stdout(), "{}", audit::SCHEMA)?),
    }
}

pub async fn print_verdicts(connector: &Connector) -> Result<()> {
    let filter = Filter { kind: Some("verdict".to_owned()), ..Filter::default() };
    list(&*connector.log().await?, Selection { filter, ..Selection::default() }, Format::Table).await
}

pub async fn verify_store(connector: &Connector) -> Result<()> {
    verify::run(connector, verify::Arguments::default()).await
}

async fn print_checkpoint(connector: &Connector) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Signed {
        line: String,
    }
    let line = match connector.remote().await? {
        Some(remote) => remote.post::<Signed>("audit-checkpoint", &serde_json::json!({})).await?.line,
        None => new_checkpoint(&connector.store()?, Checkpoint { is_final: true, pruned: None }).await?,
    };
    Ok(writeln!(io::stdout(), "{}", printable_line(&line))?)
}
