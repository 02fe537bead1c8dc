//! `toolgate audit tail`: following the log, for a person or for a collector.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::listing::{Selection, checked, is_listed};
use super::log_file::LogFile;
use crate::audit::{FeedCursor, FeedError, Filter, Reader, first_position};
use crate::cli::output::{EventWriter, Format};
use crate::event::timestamp;
use crate::store::{Cursor, Events, Lines};

const INTERVAL: Duration = Duration::from_millis(200);
const USUAL_LINES: u16 = 10;
/// How long a gateway or a database may be away, as for a restart.
const PATIENCE: Duration = Duration::from_mins(2);
/// An event is stored a moment after its time, so `--until` waits for that.
const LATENESS: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// How many to show at first [default: 10, and all that there are with --since]
    #[arg(short = 'n', long, conflicts_with_all = ["after", "output"])]
    lines: Option<u16>,
    /// Append the events to this file as JSON lines, and go on after its last one. --after holds only for a new file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

/// Where the next events come from.
enum Place {
    /// Only those that the filter's lookup finds are read.
    After(u64),
    /// Every event is read, so that none can go missing unnoticed.
    Checked(FeedCursor),
}

enum Sink {
    Screen(EventWriter),
    File(LogFile),
}

pub(super) async fn run(log: &dyn Events, arguments: Arguments) -> Result<()> {
    let Arguments { lines, output, selection: Selection { filter, after, format } } = arguments;
    // A wrong credential fails here, before anything is tried again.
    let end = first_position(log, Cursor::END).await?;
    let filter = checked(filter, log).await?;
    let format = format.or(if output.is_some() { Format::Json } else { Format::Table });
    let (mut sink, after) = match output {
        Some(path) => {
            ensure!(format == Format::Json, "--output writes JSON lines, and no other format");
            let (file, last) = LogFile::open(&path)?;
            (Sink::File(file), Some(last.or(after).unwrap_or_default()))
        }
        None => (Sink::Screen(EventWriter::new(format)?), after),
    };
    let mut place = match (after, lines.or(filter.since.is_none().then_some(USUAL_LINES))) {
        (Some(cursor), _) => Place::Checked(cursor),
        (None, Some(count)) => Place::After(before_latest(log, end, &filter, format, count).await?),
        (None, None) => Place::After(0),
    };
    loop {
        let settled = timestamp(SystemTime::now() - LATENESS);
        let page = place.next_page(log, &filter).await?;
        let listed =
            page.iter().map(|(_, line)| line.as_str()).filter(|line| is_listed(&filter, format, line));
        sink.write(listed)?;
        if page.is_empty() {
            if filter.until.as_ref().is_some_and(|until| *until <= settled) {
                return Ok(());
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

/// The position after which the last `count` events up to `end` come that would be listed.
async fn before_latest(
    log: &dyn Events,
    end: u64,
    filter: &Filter,
    format: Format,
    count: u16,
) -> Result<u64> {
    let mut start = end;
    let (mut earlier, mut found) = (Reader::new(log, Cursor::Before(end + 1), filter.lookup()), 0);
    while found < count
        && let Some((position, line)) = earlier.next().await?
    {
        if is_listed(filter, format, &line) {
            (start, found) = (position - 1, found + 1);
        }
    }
    Ok(start)
}

impl Place {
    /// Moves on past the events that it returns.
    async fn next_page(&mut self, log: &dyn Events, filter: &Filter) -> Result<Lines> {
        let mut first_failure = None;
        let page = loop {
            let page = match self {
                Self::After(own) => {
                    log.events(Cursor::After(*own), filter.lookup()).await.map_err(Into::into)
                }
                Self::Checked(cursor) => cursor.next_page(log).await,
            };
            let Err(FeedError::Store(error)) = &page else { break page? };
            let since = first_failure.get_or_insert_with(|| {
                eprintln!(
                    "toolgate: warning: {error}; trying again for {}",
                    humantime::format_duration(PATIENCE)
                );
                Instant::now()
            });
            ensure!(since.elapsed() < PATIENCE, error.clone());
            tokio::time::sleep(INTERVAL * 5).await;
        };
        match (self, page.last()) {
            (Self::After(own), Some((position, _))) => *own = *position,
            (Self::Checked(cursor), Some(last)) => *cursor = FeedCursor::at(last),
            (_, None) => {}
        }
        Ok(page)
    }
}

impl Sink {
    fn write<'a>(&mut self, mut lines: impl Iterator<Item = &'a str>) -> Result<()> {
        match self {
            Self::Screen(writer) => lines.try_for_each(|line| writer.add(line)).and_then(|()| writer.flush()),
            Self::File(file) => file.append(lines),
        }
    }
}
