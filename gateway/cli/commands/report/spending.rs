//! Printing the report of `--by`.

use std::io::Write;

use anyhow::Result;

use super::activity::period;
use crate::audit::spending::SpendingReport;
use crate::cli::output::{Format, json_line, write_table};
use crate::event::{dollars, shown};
use crate::store::Amounts;

pub(super) fn write(report: &SpendingReport, format: Format, out: &mut impl Write) -> Result<()> {
    match format {
        Format::Json => writeln!(out, "{}", json_line(report)?)?,
        Format::Csv => {
            let mut rows = Vec::new();
            report.write_csv(&mut rows)?;
            out.write_all(&rows)?;
            report.notes.iter().for_each(|note| eprintln!("toolgate: {}", shown(note)));
        }
        Format::Table => write_for_people(report, out)?,
    }
    Ok(())
}

fn write_for_people(report: &SpendingReport, out: &mut impl Write) -> Result<()> {
    let whose = report.principal.as_ref().map(|name| format!(", for {}", shown(name))).unwrap_or_default();
    writeln!(out, "{}{whose}\n", period(&report.since, report.until.as_deref()))?;
    let cells = |name: &str, share: String, amounts: &Amounts| {
        let [requests, input, output] =
            [amounts.requests, amounts.input_tokens, amounts.output_tokens].map(|count| count.to_string());
        [name.to_owned(), dollars(amounts.known_cost()), share, requests, input, output]
    };
    if report.rows.is_empty() {
        writeln!(out, "No request was made.")?;
    } else {
        let rows = report
            .rows
            .iter()
            .map(|row| cells(&row.name, format!("{:.1}%", report.share_of(row)), &row.amounts));
        let by = report.by.name().to_uppercase();
        let header = [by.as_str(), "COST", "SHARE", "REQUESTS", "TOKENS IN", "TOKENS OUT"];
        write_table(out, header, rows.chain([cells("Total", String::new(), &report.totals)]))?;
    }
    if !report.notes.is_empty() {
        writeln!(out)?;
    }
    Ok(report.notes.iter().try_for_each(|note| writeln!(out, "{}", shown(note)))?)
}
