//! `toolgate report`: what happened today or in another period, and what it has cost.

mod activity;
mod spending;

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};

use crate::audit::parse_local_time;
use crate::audit::report::{Report, ReportScope, report};
use crate::audit::spending::{SpendingReport, spending_report};
use crate::cli::client::{Connector, query};
use crate::cli::output::{Format, json_line};
use crate::store::Dimension;

#[derive(clap::Args)]
pub struct Arguments {
    /// Split the period's cost by this
    #[arg(long, value_enum, ignore_case = true, value_name = "WHAT")]
    by: Option<Dimension>,
    /// From this local time on: today, yesterday, 09:30, 2026-12-25, or how long ago, such as 7d
    #[arg(long, value_name = "TIME", default_value = "today", value_parser = parse_local_time)]
    since: String,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_local_time)]
    until: Option<String>,
    /// Only this principal's sessions
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    principal: Option<String>,
    /// Print one JSON object, with its times in UTC
    #[arg(long, group = "output")]
    json: bool,
    /// Print the rows of --by for a spreadsheet
    #[arg(long, group = "output")]
    csv: bool,
    /// The same choice, by name [default: table]
    #[arg(long, value_enum, ignore_case = true, group = "output")]
    format: Option<Format>,
}

pub async fn run(connector: &Connector, arguments: Arguments) -> Result<()> {
    let Arguments { by, since, until, principal, json, csv, format } = arguments;
    let format =
        format.or(json.then_some(Format::Json)).or(csv.then_some(Format::Csv)).unwrap_or(Format::Table);
    ensure!(
        by.is_some() || format != Format::Csv,
        "CSV needs --by, as in `toolgate report --by group --csv`"
    );
    let given = query([
        ("by", by.map(|by| by.name().to_owned())),
        ("since", Some(since.clone())),
        ("until", until.clone()),
        ("principal", principal.clone()),
    ]);
    let (remote, mut out) = (connector.remote().await?, BufWriter::new(io::stdout()));
    if let Some(by) = by {
        let report: SpendingReport = match remote {
            Some(remote) => remote.get(&format!("spending?{given}")).await?,
            None => {
                let (store, settings) = (connector.store()?, connector.location.report()?);
                spending_report(&store, &settings, by, ReportScope { since, until, principal }).await?
            }
        };
        spending::write(&report, format, &mut out)?;
    } else {
        let report: Report = match remote {
            Some(remote) => remote.get(&format!("report?{given}")).await?,
            None => report(&connector.store()?, ReportScope { since, until, principal }).await?,
        };
        match format {
            Format::Json => writeln!(out, "{}", json_line(&report)?)?,
            _ => activity::write(&report, &mut out)?,
        }
    }
    Ok(out.flush()?)
}
