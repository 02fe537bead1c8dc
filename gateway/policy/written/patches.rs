//! What the hunks of a patch do to a file, and the changes of a patch in the `*** Begin Patch` format.

use super::change::{Operation, Version};
use crate::policy::patch::read_patch;

/// Each file's path as the patch spells it, with what is done to it. So is the path in an [`Operation::Copy`].
pub fn changes_of_patch(patch: &str) -> Vec<(String, Operation)> {
    let (mut changes, mut previous) = (Vec::new(), String::new());
    for file in read_patch(patch) {
        let (header, hunks) = file.section.split_once('\n').unwrap_or_default();
        if header.trim().starts_with("*** Move to") {
            changes.extend([
                (file.path.clone(), Operation::Copy(previous.clone())),
                (previous, Operation::Delete),
            ]);
        }
        let operations = match (file.is_new, file.is_deleted) {
            (true, _) => vec![Operation::Put(Version::whole(file.added))],
            (_, true) => vec![Operation::Delete],
            _ => operations_of_hunks(hunks.lines()),
        };
        changes.extend(operations.into_iter().map(|operation| (file.path.clone(), operation)));
        previous = file.path;
    }
    changes
}

/// Each hunk starts at a line with `@@`.
pub(super) fn operations_of_hunks<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Operation> {
    let (mut operations, mut old, mut new) = (Vec::new(), String::new(), String::new());
    for line in lines.chain(["@@"]) {
        match line.split_at_checked(1).unwrap_or((" ", line)) {
            ("+", text) => new.extend([text, "\n"]),
            ("-", text) => old.extend([text, "\n"]),
            (" ", text) => [&mut old, &mut new].into_iter().for_each(|side| side.extend([text, "\n"])),
            ("@", _) => {
                operations.extend(operation_of_hunk(std::mem::take(&mut old), std::mem::take(&mut new)))
            }
            _ => {}
        }
    }
    operations
}

fn operation_of_hunk(mut old: String, mut new: String) -> Option<Operation> {
    if old.is_empty() {
        return (!new.is_empty()).then(|| Operation::Append(format!("\n{new}").into()));
    }
    // A file's last line may have no end.
    old.pop();
    new.pop();
    (old != new).then_some(Operation::Replace { old, new, is_everywhere: false })
}
