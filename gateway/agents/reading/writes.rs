//! What a call of a file tool puts into its file.

use serde_json::Value;

use super::reader::{Read, Reader};
use crate::policy::action::{Part, Target};
use crate::policy::written::{Change, Operation, Version, changes_of_patch};

/// For a part that writes or edits one file, with its input under Claude Code's names.
pub(super) fn note_part(reader: &Reader<'_>, part: &Part) -> Read<()> {
    let Some(Target::Write(path)) = part.actions.first().map(|action| &action.target) else { return Ok(()) };
    let input = &part.input;
    let edits = input["edits"].as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
    let appends = input["mode"] == "append" || input["append"] == true;
    let whole = input["content"].as_str().map(|text| match appends {
        true => Operation::Append(Version::whole(text).text),
        false => Operation::Put(Version::whole(text)),
    });
    for operation in whole.into_iter().chain(edits.iter().filter_map(operation_of_edit)) {
        reader.written.add(Change::certain(path.text(), operation), reader.budget)?;
    }
    Ok(())
}

pub(super) fn note_patch(reader: &Reader<'_>, patch: &str) -> Read<()> {
    for (name, mut operation) in changes_of_patch(patch) {
        if let Operation::Copy(from) = &mut operation {
            *from = reader.file(from)?.into_text();
        }
        reader.written.add(Change::certain(reader.file(&name)?.into_text(), operation), reader.budget)?;
    }
    Ok(())
}

/// Those inside a list keep the agent's own names.
fn operation_of_edit(edit: &Value) -> Option<Operation> {
    let text = |names: [&str; 4]| names.iter().find_map(|name| edit[name].as_str());
    let new = text(["new_string", "newString", "newText", "new_text"]).or(edit["insert_text"].as_str())?;
    let is_everywhere = ["replace_all", "replaceAll", "allow_multiple"].iter().any(|name| edit[name] == true);
    // Without an old text, the new one goes to a place that cannot be told.
    let old = text(["old_string", "oldString", "oldText", "old_text"]).unwrap_or_default();
    Some(Operation::Replace { old: old.to_owned(), new: new.to_owned(), is_everywhere })
}
