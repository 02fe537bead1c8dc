//! The file that `audit tail --output` keeps. Its last line is its cursor, so the two cannot disagree after a crash.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::listing::MAX_LINE_BYTES;
use crate::audit::FeedCursor;
use crate::event::printable_line;

const BLOCK_BYTES: u64 = 64 << 10;
const EVENT_START: &[u8] = br#"{"id":""#;
const NO_LOG: &str = "it does not end in an event; name a new file, or one that this command has written";

pub(super) struct LogFile(File);

impl LogFile {
    /// With the cursor of its last event, if it has one. A line that was left half written is removed.
    pub fn open(path: &Path) -> Result<(Self, Option<FeedCursor>)> {
        let open = || {
            let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
            file.try_lock().ok().context("another `toolgate audit tail` is writing to it")?;
            let length = file.metadata()?.len();
            let end = start_of_line(&file, length)?;
            let rest = read(&file, end, length.min(end + EVENT_START.len() as u64))?;
            ensure!(EVENT_START.starts_with(&rest), NO_LOG);
            let mut cursor = None;
            if end > 0 {
                let last = read(&file, start_of_line(&file, end - 1)?, end)?;
                cursor = Some(FeedCursor::of_line(String::from_utf8_lossy(&last).trim()).context(NO_LOG)?);
            }
            file.set_len(end)?;
            Ok((Self(file), cursor))
        };
        open().with_context(|| format!("cannot append to {}", path.display()))
    }

    pub fn append<'a>(&mut self, lines: impl Iterator<Item = &'a str>) -> Result<()> {
        let text: String = lines.map(|line| printable_line(line) + "\n").collect();
        if !text.is_empty() {
            self.0.write_all(text.as_bytes())?;
            self.0.sync_data()?;
        }
        Ok(())
    }
}

/// Where the line starts that goes up to `end`.
fn start_of_line(file: &File, end: u64) -> Result<u64> {
    let mut start = end;
    while start > 0 {
        ensure!(end - start < MAX_LINE_BYTES, NO_LOG);
        let block_end = start;
        start = start.saturating_sub(BLOCK_BYTES);
        if let Some(at) = memchr::memrchr(b'\n', &read(file, start, block_end)?) {
            return Ok(start + at as u64 + 1);
        }
    }
    Ok(0)
}

fn read(file: &File, start: u64, end: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(end - start)?];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}
