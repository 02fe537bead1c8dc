//! Events as a table for people, or as JSON lines or CSV for programs.

use std::io::{self, BufWriter, Stdout, Write};

use anyhow::Result;

use super::time::local_time;
use crate::audit::Record;
use crate::event::{as_cell, printable_line, shortened, shown};

const MAX_SUMMARY_CHARS: usize = 160;
const CSV_FIELDS: [&str; 16] = [
    "time",
    "id",
    "ref",
    "type",
    "principal",
    "agent",
    "session",
    "sub_agent",
    "parent",
    "cwd",
    "tool",
    "effect",
    "by",
    "rule",
    "reason",
    "input",
];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    #[value(alias = "jsonl")]
    Json,
    Csv,
}

#[derive(Default, clap::Args)]
#[group(multiple = false)]
pub struct FormatOptions {
    /// [default: json for `export`, and else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Short for --format json
    #[arg(long)]
    json: bool,
    /// Short for --format csv
    #[arg(long)]
    csv: bool,
}

pub struct EventWriter {
    pub format: Format,
    out: BufWriter<Stdout>,
}

impl FormatOptions {
    pub fn or(&self, default: Format) -> Format {
        self.format
            .or(self.json.then_some(Format::Json))
            .or(self.csv.then_some(Format::Csv))
            .unwrap_or(default)
    }
}

impl EventWriter {
    pub fn new(format: Format) -> Result<Self> {
        let mut writer = Self { format, out: BufWriter::new(io::stdout()) };
        match format {
            Format::Table => writer.write_row(["TIME", "ID", "AGENT", "TYPE", "OUTCOME", "WHAT"])?,
            Format::Csv => writer.write_cells(CSV_FIELDS.into_iter().chain(["summary", "mode"]))?,
            Format::Json => {}
        }
        Ok(writer)
    }

    pub fn add(&mut self, line: &str) -> Result<()> {
        let record = || Record::new(line);
        match self.format {
            // A line is printable as it was written, and may have been changed since.
            Format::Json if line.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                writeln!(self.out, "{line}")?
            }
            Format::Json => writeln!(self.out, "{}", printable_line(line))?,
            Format::Csv => self.write_cells(
                CSV_FIELDS
                    .map(|field| record().text(field))
                    .into_iter()
                    .chain([record().summary().into(), record().text("mode")]),
            )?,
            Format::Table => {
                let record = record();
                self.write_row([
                    &local_time(&record.text("time")),
                    &record.text("id"),
                    &record.text("agent"),
                    &record.text("type"),
                    &record.shown_outcome(),
                    &summary(record),
                ])?
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }

    fn write_row(&mut self, [time, id, agent, kind, outcome, what]: [&str; 6]) -> io::Result<()> {
        writeln!(
            self.out,
            "{}",
            shown(format!("{time:<19}  {id:<12}  {agent:<11}  {kind:<10}  {outcome:<10}  {what}").trim_end())
        )
    }

    fn write_cells(&mut self, cells: impl Iterator<Item = impl AsRef<str>>) -> Result<()> {
        let mut row = csv::Writer::from_writer(Vec::new());
        row.write_record(cells.map(|cell| as_cell(cell.as_ref())))?;
        Ok(self.out.write_all(&row.into_inner()?)?)
    }
}

pub fn summary(record: Record<'_>) -> String {
    let rule = record.0.get("rule").exists().then(|| format!("  (rule {})", record.text("rule")));
    let rewritten = if record.0.get("rewritten_input").exists() { "  (rewritten)" } else { "" };
    shortened(&record.summary(), MAX_SUMMARY_CHARS) + rewritten + &rule.unwrap_or_default()
}
