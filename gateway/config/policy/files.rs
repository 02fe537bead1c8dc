//! Reading several policy files as one, each in its own dialect.

use std::path::{Path, PathBuf};

use super::packs::is_pack;
use super::toml_file;
use super::variables::ANY_PROJECT;
use crate::config::declarations::{Declarations, ListedFile, ReadOptions};
use crate::config::import;
use crate::config::source::Invalid;
use crate::hooks::Dialect;

pub fn read<'f>(
    files: impl IntoIterator<Item = &'f ListedFile>,
    options: &ReadOptions,
) -> Result<Declarations, Invalid> {
    let mut declared = Declarations::default();
    for file in files {
        match file.listing.dialect.unwrap_or_else(|| import::dialect_of(&file.path, &file.source.text)) {
            Dialect::Toolgate => toml_file::add(&mut declared, file, options)?,
            dialect => import::add(&mut declared, file, dialect, options)?,
        }
    }
    for confinement in declared.hooks.iter_mut().filter_map(|hook| hook.confinement.as_mut()) {
        confinement.own = options.own.clone();
    }
    Ok(declared)
}

/// The scripts of the files' hooks. Rules can name them, so they have to be known before the rules are read.
pub fn hook_scripts(files: &[ListedFile], options: &ReadOptions) -> Result<Vec<PathBuf>, Invalid> {
    let may_have_hooks =
        |file: &&ListedFile| !is_pack(&file.listing.file) && file.source.text.contains("hooks");
    let mut scripts = Vec::new();
    for hook in read(files.iter().filter(may_have_hooks), options)?.hooks {
        scripts.extend(hook.scripts(&hook.origin.folder));
        if hook.origin.follows_agent {
            scripts.extend(hook.scripts(Path::new(ANY_PROJECT)));
        }
    }
    Ok(scripts.into_iter().map(PathBuf::from).collect())
}
