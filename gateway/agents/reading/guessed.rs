//! The calls of usual tools that an unknown tool's fields suggest.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::reader::{MAX_PARTS, Read, Reader, Refused};
use crate::agents::guesses::{Guess, guesses, has_telling_part};
use crate::agents::tools::Tool;
use crate::policy::budget::json_bytes;

/// The guesses hold copies of the input's texts, some of them quoted.
const COPIES: usize = 3;
/// Each key is held against the lists of the table.
const BYTE_WORK: usize = 4;

/// A guess is read as a call of one of these.
static TOOLS: LazyLock<[Tool; 5]> = LazyLock::new(|| {
    ["shell", "read", "write", "edit", "patch"].map(|kind| {
        let tool = json!({"kind": kind, "names": [], "powershell_on_windows": true});
        serde_json::from_value(tool).expect("these are kinds of tools")
    })
});

pub(super) fn guessed_calls(reader: &Reader<'_>) -> Read<Vec<(&'static Tool, Value)>> {
    // Parsing the input has paid for more than this look.
    if reader.input.is_object() && !has_telling_part(reader.input) {
        return Ok(Vec::new());
    }
    let bytes = json_bytes(reader.input);
    reader.budget.spend(BYTE_WORK * bytes + 8 * reader.keys_work())?;
    drop(reader.budget.reserve(COPIES * bytes)?);
    let found = guesses(reader.name, reader.input, MAX_PARTS);
    if found.len() > MAX_PARTS {
        return Err(Refused::TooManyParts);
    }
    let calls: Vec<_> = found.into_iter().map(as_call).collect();
    reader.budget.keep(calls.iter().map(|(_, input)| json_bytes(input)).sum())?;
    Ok(calls)
}

fn as_call(guess: Guess) -> (&'static Tool, Value) {
    let [shell, read, write, edit, patch] = &*TOOLS;
    match guess {
        // The tool may ignore its field for a folder.
        Guess::Script { text, folder } => {
            (shell, json!({"command": text, "workdir": folder.map(|folder| json!([folder, "."]))}))
        }
        Guess::Read { path } => (read, json!({"file_path": path})),
        Guess::Write { path, content } => (write, json!({"file_path": path, "content": content})),
        Guess::Edit { path, old, new } => {
            (edit, json!({"file_path": path, "old_string": old, "new_string": new}))
        }
        Guess::Patch(text) => (patch, json!({"patch": text})),
    }
}
