//! Calls that move, copy or delete files and folders.

use super::reader::{Read, Reader, lacks};
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::action::{Action, Part, Target};
use crate::policy::path::FilePath;
use crate::policy::shell::join_quoted;
use crate::policy::word::{COMPUTED, SPLITS};

/// The shell's reader knows what that does to a folder and to a written file, so the call is read as its command.
pub(super) fn moved(reader: &Reader<'_>, tool: &Tool) -> Read<Part> {
    let names_folder =
        ["dir", "directory", "folder"].iter().any(|end| reader.name.to_lowercase().ends_with(end));
    let (command, fields): (_, &[&str]) = match tool.kind {
        ToolKind::Move => ("mv", &["source", "destination"]),
        ToolKind::Copy => ("cp -r", &["source", "destination"]),
        _ if names_folder || reader.input["recursive"] == true => ("rm -r", &["file_path"]),
        _ => ("rm", &["file_path"]),
    };
    let mut paths = Vec::new();
    for field in fields {
        let given = tool.strings(field, reader.input);
        if given.is_empty() {
            return reader.part(tool, "Edit", [], vec![lacks(Target::Write(FilePath::default()), "path")]);
        }
        for text in given {
            paths.push(reader.file(text)?.into_text());
        }
    }
    let script = format!("{command} -- {}", join_quoted(&paths)).replace([COMPUTED, SPLITS], "'\"$(:)\"'");
    let files = reader.script(&script, reader.place.cwd.as_deref())?.into_iter().filter_map(|action| {
        let is_write = matches!(action.target, Target::Write(_));
        (is_write || matches!(action.target, Target::Read(_)))
            .then_some(Action { inferred: !is_write, ..action })
    });
    reader.part(tool, "Edit", [("file_path", paths.swap_remove(0).into())], files.collect())
}
