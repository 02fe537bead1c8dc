//! The files that a patch in the `*** Begin Patch` format changes.

#[derive(Debug, PartialEq, Eq)]
pub struct PatchedFile {
    pub path: String,
    pub is_new: bool,
    pub is_deleted: bool,
    pub removed: String,
    pub added: String,
}

pub fn read_patch(patch: &str) -> Vec<PatchedFile> {
    let mut files: Vec<PatchedFile> = Vec::new();
    // Codex accepts indented headers, so a context line that looks like one is read as one.
    for line in patch.lines() {
        let header = line.trim().strip_prefix("*** ").and_then(|header| header.split_once(':'));
        match (header, files.last_mut()) {
            (Some((verb @ ("Add File" | "Update File" | "Delete File" | "Move to"), path)), _) => {
                let path = path.trim().to_owned();
                files.push(PatchedFile {
                    path,
                    is_new: verb == "Add File",
                    is_deleted: verb == "Delete File",
                    removed: String::new(),
                    added: String::new(),
                });
            }
            (_, Some(file)) => match line.split_at_checked(1) {
                Some(("+", text)) => file.added.extend([text, "\n"]),
                Some(("-", text)) => file.removed.extend([text, "\n"]),
                _ => {}
            },
            (_, None) => {}
        }
    }
    files
}
