//! What is lost when a call replaces or deletes a whole file. The call itself holds only the new text.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use similar::ChangeTag;

use super::diff::Differ;
use crate::engine::judge::Engine;
use crate::policy::action::Part;
use crate::policy::path::{Extent, FilePath};
use crate::policy::secrets::assignments::{self, Content};

const MAX_FILE_BYTES: u64 = 1 << 20;
const CONTEXT_LINES: usize = 3;
/// What these hold is not what the agent would find there, and some of it is the gateway's own secrets.
const NOT_ON_DISK: [&str; 3] = ["/proc", "/sys", "/dev"];

enum Contents {
    Absent,
    Text(String),
    /// Its size. It is too large to show, or is not text.
    Bytes(u64),
    Unknown,
}

/// The change from the file on the disk. `None` if the call's own lines have to do; a warning then says what they leave out.
pub(super) fn diff(
    engine: &Engine<'_>,
    part: &Part,
    path: &FilePath,
    differ: Differ<'_>,
    warnings: &mut Vec<String>,
) -> Option<String> {
    let is_move = part.patch.as_ref().is_some_and(|patch| patch.trim_start().starts_with("*** Move to"));
    let (verb, new) = match part.input["content"].as_str() {
        _ if path.extent == Extent::Deleted => ("deletes", Some("")),
        _ if is_move => ("replaces", None),
        Some(content) => ("replaces", Some(content)),
        // Some agents take an edit without old text for a write, and others refuse it.
        None if part.patch.is_none() && part.input["old_string"] == "" => {
            ("may replace", part.input["new_string"].as_str())
        }
        None => return None,
    };
    let (warning, text) = match (contents(engine, path), new) {
        (Contents::Absent, _) => return None,
        (Contents::Text(old), Some(new)) => {
            (format!("This {verb} a file that exists."), changes(engine, differ, &old, new))
        }
        (Contents::Text(old), None) => (unshown(verb, old.len() as u64), None),
        (Contents::Bytes(size), _) => (unshown(verb, size), None),
        (Contents::Unknown, _) => (
            format!("If the file exists, this {verb} all of it. The gateway cannot see what it holds."),
            None,
        ),
    };
    warnings.push(warning);
    text
}

fn unshown(verb: &str, size: u64) -> String {
    format!("This {verb} a file that exists. Its {size} bytes are not shown.")
}

fn contents(engine: &Engine<'_>, path: &FilePath) -> Contents {
    if !engine.is_local() || !path.is_absolute() {
        return Contents::Unknown;
    }
    // A local agent may be in a container, and then its folder is not here.
    let sees_project = || engine.place.cwd.as_ref().is_some_and(|cwd| Path::new(cwd).is_dir());
    match fs::canonicalize(path.target.as_deref().unwrap_or(path.text())) {
        Ok(real) if NOT_ON_DISK.iter().any(|folder| real.starts_with(folder)) || !real.is_file() => {
            Contents::Unknown
        }
        Ok(real) => read(&real).unwrap_or(Contents::Unknown),
        Err(error) if error.kind() == ErrorKind::NotFound && sees_project() => Contents::Absent,
        Err(_) => Contents::Unknown,
    }
}

fn read(path: &Path) -> Option<Contents> {
    // A pipe may have taken the file's place since, and opening that would wait.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let size = file.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let mut text = String::new();
    let is_text = size <= MAX_FILE_BYTES
        && file.take(MAX_FILE_BYTES).read_to_string(&mut text).is_ok()
        && !text.contains('\0');
    Some(if is_text { Contents::Text(text) } else { Contents::Bytes(size) })
}

/// Only the lines near a change, or else a long file would push its changes into a fold.
fn changes(engine: &Engine<'_>, differ: Differ<'_>, old: &str, new: &str) -> Option<String> {
    differ.pay_for([old, new])?;
    let lines = |text| str::split_inclusive(text, '\n').collect::<Vec<_>>();
    let (old_lines, new_lines) = (lines(old), lines(new));
    let diff = differ.configure().diff_slices(&old_lines, &new_lines);
    // A question is stored, so a secret that only the disk has stays out of it. One may span several lines.
    let masked = engine.config.stamp.mask(old);
    let scanner = engine.config.secrets.scanner(engine.secrets.known);
    let has_secret =
        |line| !assignments::find(line, Content::Settings).is_empty() || !scanner.find(line).is_empty();
    let masked_lines = masked.as_deref().map(|text| lines(text).into_iter().collect::<HashSet<_>>());
    let (mut text, mut removed, mut added) = (String::new(), 0, 0);
    for group in diff.grouped_ops(CONTEXT_LINES) {
        text.extend(group.first().map(|first| format!("@@ line {}\n", first.old_range().start + 1)));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let (tag, line) = (change.tag(), change.value());
            removed += usize::from(tag == ChangeTag::Delete);
            added += usize::from(tag == ChangeTag::Insert);
            if tag == ChangeTag::Delete
                && (masked_lines.as_ref().is_some_and(|lines| !lines.contains(line)) || has_secret(line))
            {
                text += "-[a line that holds a secret]\n";
            } else {
                let end = if line.ends_with('\n') { "" } else { "\n@@ No line break at the end.\n" };
                text += &format!("{tag}{line}{end}");
            }
        }
    }
    Some(format!("@@ Of its {} lines, {removed} removed and {added} added.\n{text}", old_lines.len()))
}
