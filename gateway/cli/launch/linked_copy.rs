//! A stand-in for an agent's own folder: a changed copy of one settings file, and links to all the rest.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};

/// Links each entry beside `original` into `copy`, the folder that has the copy of that file.
pub fn link_the_rest(original: &Path, lasting: &[String], copy: &Path) -> Result<()> {
    let original = std::path::absolute(original)?;
    let folder = original.parent().context("the settings file is in no folder")?;
    // What the agent made in the stand-in would be gone after the run.
    for path in lasting.iter().filter(|name| name.ends_with('/')).map(|name| folder.join(name)) {
        std::fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
    }
    let present = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    for name in present.chain(lasting.iter().map(|name| name.trim_end_matches('/').into())) {
        // The agent could not take or remove a lock that is a link.
        let is_lock = Path::new(&name).extension().is_some_and(|end| end == "lock");
        if !is_lock && copy.join(&name).symlink_metadata().is_err() {
            symlink(folder.join(&name), copy.join(&name))?;
        }
    }
    Ok(())
}
