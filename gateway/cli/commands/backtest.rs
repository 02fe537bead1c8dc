//! `toolgate backtest`: what another policy would have said to the recorded calls.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

use anyhow::Result;

use super::policy::listed;
use crate::audit::{Filter, Reader, Record};
use crate::cli::client::Connector;
use crate::cli::output::{Progress, print_warnings, write_table};
use crate::config::{home, offline};
use crate::event::{printable_line, shortened};
use crate::replay::Backtest;
use crate::store::{Cursor, Lookup};

const MAX_EXAMPLE_CHARS: usize = 80;

#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files or packs, in place of all the configured ones
    #[arg(required = true, value_name = "FILE")]
    policies: Vec<String>,
    /// Print a line for each call that changes, with `input`, `was` and `now`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

pub async fn run(connector: &Connector, Arguments { policies, json, filter }: Arguments) -> Result<()> {
    let location = &connector.location;
    let (candidate, current) =
        (offline::with_policies(location, &listed(&policies)?)?, offline::with_policies(location, &[]).ok());
    print_warnings(&candidate, true);
    let (store, mut out) = (connector.log().await?, BufWriter::new(io::stdout()));
    let filter = super::audit::checked_filter(filter, &*store).await?;
    let mut backtest = Backtest::new(&candidate, current.as_ref(), home());
    let (mut reader, mut progress) = (
        Reader::new(&*store, Cursor::START, Lookup { is_notable: false, ..filter.lookup() }),
        Progress::through(&*store, "Judging", json).await?,
    );
    while let Some((position, line)) = reader.next().await? {
        progress.set_position(position);
        let record = Record::new(&line);
        let change = backtest.next(&*store, (position, record), filter.matches(record)).await?;
        change
            .iter()
            .filter(|_| json)
            .try_for_each(|change| writeln!(out, "{}", printable_line(change.view().raw())))?;
    }
    drop(progress);
    let caveat = (backtest.estimated > 0).then(|| {
        format!(
            "{} of the calls could only be estimated, as the log lacks some of what came before them. \
             Where it does not say who named a place, nobody is taken to have.",
            backtest.estimated
        )
    });
    if json {
        caveat.iter().for_each(|caveat| eprintln!("toolgate: {caveat}"));
    } else {
        let mut changes: Vec<_> = backtest.changes.into_iter().collect();
        changes.sort_by_key(|(_, tally)| Reverse(tally.count));
        writeln!(
            out,
            "{} of {} recorded calls would change.",
            changes.iter().map(|(_, tally)| tally.count).sum::<u64>(),
            backtest.calls
        )?;
        caveat.iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?;
        let rows = changes.into_iter().map(|((rule, was, now), tally)| {
            [
                tally.count.to_string(),
                rule,
                was.to_string(),
                now.to_string(),
                tally.example.0,
                shortened(&tally.example.1, MAX_EXAMPLE_CHARS),
            ]
        });
        if rows.len() > 0 {
            writeln!(out)?;
            write_table(&mut out, ["CALLS", "RULE", "WAS", "NOW", "LATEST", ""], rows)?;
        }
    }
    Ok(out.flush()?)
}
