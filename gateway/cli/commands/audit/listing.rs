//! `toolgate audit export` and `search`: the events that a filter picks, and the sealed export of a period.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;

use crate::audit::{FeedCursor, Filter, Period, PeriodExport, Reader, Record};
use crate::cli::client::{AdminClient, Connector, query};
use crate::cli::output::{EventWriter, Format, FormatOptions, Progress};
use crate::event::{printable_line, shown};
use crate::store::{Cursor, Events, Lookup};

/// Far more than any event, which holds at most one call and its rewrite.
pub(super) const MAX_LINE_BYTES: u64 = 512 << 20;

#[derive(Default, clap::Args)]
pub struct Selection {
    #[command(flatten)]
    pub(super) filter: Filter,
    /// Only what comes after this event: its `pos`, or safer its `pos:hash`. 0 is the start of the log
    #[arg(long, value_name = "CURSOR")]
    pub(super) after: Option<FeedCursor>,
    #[command(flatten)]
    pub(super) format: FormatOptions,
}

pub(super) async fn export(connector: &Connector, selection: Selection) -> Result<()> {
    selection.filter.check_order().map_err(anyhow::Error::msg)?;
    let may_be_sealed = selection.format.or(Format::Json) == Format::Json
        && selection.after.is_none()
        && !selection.filter.is_empty();
    if let Some(period) = selection.filter.as_period().filter(|_| may_be_sealed) {
        match connector.remote().await? {
            None => return export_from_store(connector, period).await,
            Some(remote) if export_from_gateway(&remote, period).await? => return Ok(()),
            Some(_) => eprintln!(
                "toolgate: warning: this export has only your own events, so it is not sealed and does not verify"
            ),
        }
    }
    list(&*connector.log().await?, selection, Format::Json).await
}

pub(super) async fn list(log: &dyn Events, selection: Selection, usual: Format) -> Result<()> {
    let Selection { filter, after, format } = selection;
    let filter = checked(filter, log).await?;
    let (mut writer, mut progress) =
        (EventWriter::new(format.or(usual))?, Progress::through(log, "Reading", true).await?);
    let mut show = |(position, line): &(u64, String)| {
        progress.set_position(*position);
        if is_listed(&filter, writer.format, line) { writer.add(line) } else { Ok(()) }
    };
    if let Some(mut cursor) = after {
        while let page = cursor.next_page(log).await?
            && let Some(last) = page.last()
        {
            page.iter().try_for_each(&mut show)?;
            cursor = FeedCursor::at(last);
        }
    } else {
        let mut reader = Reader::new(log, Cursor::START, filter.lookup());
        while let Some(event) = reader.next().await? {
            show(&event)?;
        }
    }
    writer.flush()
}

/// A filter as a person has typed it, with its whole session. A name that the log lacks is most likely a slip, and
/// an empty answer must not pass for proof that nothing has happened.
pub async fn checked(filter: Filter, log: &dyn Events) -> Result<Filter> {
    filter.check_order().map_err(anyhow::Error::msg)?;
    let filter = filter.with_whole_session(log).await?;
    let (what, name) = match (&filter.session, &filter.principal) {
        (Some(session), _) => ("session", session),
        (None, Some(principal)) => ("principal", principal),
        (None, None) => return Ok(filter),
    };
    if log.events(Cursor::END, Lookup { is_notable: false, ..filter.lookup() }).await?.is_empty() {
        eprintln!(
            "toolgate: warning: there is no {what} {} among the events that you can see; `toolgate {what}s list` shows those that there are",
            shown(name)
        );
    }
    Ok(filter)
}

/// Checkpoints are for programs.
pub(super) fn is_listed(filter: &Filter, format: Format, line: &str) -> bool {
    let record = || Record::new(line);
    (filter.is_empty() || filter.matches(record()))
        && (format != Format::Table || filter.kind.is_some() || !record().is("checkpoint"))
}

async fn export_from_store(connector: &Connector, period: Period) -> Result<()> {
    let (store, mut export) = (connector.store()?, PeriodExport::new(period));
    if !store.integrity().has_signing_key() {
        eprintln!(
            "toolgate: warning: there is no signing key here, so a new one seals this export, and the auditor needs `toolgate audit keys` again. To use the gateway's, add --gateway"
        );
    }
    let mut progress = Progress::through(&store, "Reading", true).await?;
    while let Some(part) = export.next(&store).await? {
        io::stdout().write_all(part.as_bytes())?;
        progress.set_position(export.reached());
    }
    Ok(())
}

/// Returns false if the gateway shows this person only their own events.
async fn export_from_gateway(remote: &AdminClient, Period { since, until }: Period) -> Result<bool> {
    let path = format!("audit-export?{}", query([("since", since), ("until", until)]));
    let Some(mut body) = remote.stream(&path).await? else { return Ok(false) };
    let (mut out, mut line, mut is_sealed) = (io::BufWriter::new(io::stdout()), Vec::new(), false);
    while let Some(chunk) = body.try_next().await? {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            ensure!(line.len() as u64 <= MAX_LINE_BYTES, "the gateway has sent a line that is too long");
            if line.ends_with(b"\n") {
                let text = printable_line(&String::from_utf8_lossy(&line));
                is_sealed = text.contains(r#""type":"period_end""#) && Record::new(&text).is("period_end");
                writeln!(out, "{text}")?;
                line.clear();
            }
        }
    }
    out.flush()?;
    ensure!(
        is_sealed,
        "the export is not sealed, since the log is not intact; `toolgate audit verify` says where"
    );
    Ok(true)
}
