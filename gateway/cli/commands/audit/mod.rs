//! `toolgate audit`: reading the log.

mod verify;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::audit::{self, Filter, Reader, Record, first_position};
use crate::cli::client::{Connector, own_keys};
use crate::cli::output::{EventWriter, Format, FormatOptions, Output, Progress, json_line};
use crate::store::{Cursor, Events};

pub use verify::verify;

const TAIL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the log as JSON lines. Only the whole of it can be verified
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
    Tail {
        /// How many to show at first
        #[arg(short = 'n', long, default_value_t = 10)]
        lines: u16,
        #[command(flatten)]
        selection: Selection,
    },
    /// Check that no event has been changed, removed, repeated or moved. Exits with 1 if one has
    Verify {
        /// An export, in place of the store
        #[arg(long, value_name = "EXPORT")]
        file: Option<PathBuf>,
        /// A public key in hex, or a file of them, to trust in place of this gateway's. It can be repeated
        #[arg(long)]
        key: Vec<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Print this gateway's public keys
    #[command(alias = "key")]
    Keys(Output),
    /// Print the JSON Schema of an event
    Schema,
}

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    format: FormatOptions,
}

pub async fn run(connector: &Connector, command: Command) -> Result<()> {
    match command {
        Command::Export(selection) => list(&*connector.log().await?, selection, Format::Json).await,
        Command::Search { words, mut selection } => {
            selection.filter.text = selection.filter.text.or(words);
            list(&*connector.log().await?, selection, Format::Table).await
        }
        Command::Tail { lines, selection } => tail(&*connector.log().await?, selection, lines.into()).await,
        Command::Verify { file, key, output } => verify(connector, file.as_deref(), &key, output).await,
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
    list(&*connector.log().await?, Selection { filter, format: FormatOptions::default() }, Format::Table)
        .await
}

/// Checkpoints are for programs.
fn is_listed(filter: &Filter, format: Format, line: &str) -> bool {
    let record = || Record::new(line);
    (filter.is_empty() || filter.matches(record()))
        && (format != Format::Table || filter.kind.is_some() || !record().is("checkpoint"))
}

async fn list(store: &dyn Events, Selection { filter, format }: Selection, usual: Format) -> Result<()> {
    let filter = filter.with_whole_session(store).await?;
    let (mut writer, mut reader) =
        (EventWriter::new(format.or(usual))?, Reader::new(store, Cursor::START, filter.lookup()));
    let mut progress = Progress::through(store, "Reading", true).await?;
    while let Some((position, line)) = reader.next().await? {
        progress.set_position(position);
        if is_listed(&filter, writer.format, &line) {
            writer.add(&line)?;
        }
    }
    writer.flush()
}

async fn tail(store: &dyn Events, Selection { filter, format }: Selection, count: usize) -> Result<()> {
    let filter = filter.with_whole_session(store).await?;
    let (mut writer, end) =
        (EventWriter::new(format.or(Format::Table))?, first_position(store, Cursor::END).await?);
    let (mut earlier, mut start) = (Reader::new(store, Cursor::Before(end + 1), filter.lookup()), end);
    let mut found = 0;
    while found < count
        && let Some((position, line)) = earlier.next().await?
    {
        (start, found) = (position - 1, found + usize::from(is_listed(&filter, writer.format, &line)));
    }
    let mut reader = Reader::new(store, Cursor::After(start), filter.lookup());
    loop {
        match reader.next().await? {
            Some((_, line)) if is_listed(&filter, writer.format, &line) => writer.add(&line)?,
            Some(_) => {}
            None => {
                writer.flush()?;
                tokio::time::sleep(TAIL_INTERVAL).await;
            }
        }
    }
}
