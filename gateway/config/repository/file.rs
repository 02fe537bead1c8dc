//! A repository's policy file as it is at one moment, with the trust that is on record for it.

use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::trust::{Trust, TrustStore};
use crate::config::file_stamp::file_stamp;
use crate::hooks::open_regular;
use crate::policy::hashing::PartHasher;

pub const FILE_NAME: &str = ".toolgate.toml";
pub(super) const MAX_FILE_BYTES: usize = 64 << 10;

/// A folder that may have the file.
#[derive(Clone, Debug)]
pub struct Root {
    /// With its links resolved.
    pub folder: String,
    /// Where its paths start, as the agent spells that.
    pub start: String,
    /// For a worktree, the main one, whose denies and asks hold if it has no file of its own.
    pub main: Option<String>,
}

#[derive(Debug)]
pub struct RepositoryFile {
    pub root: Root,
    /// The error tells why it is not read, and has nothing of what it holds.
    pub(super) text: Result<String, String>,
    pub(super) trust: Option<Trust>,
    pub(super) origin: FileOrigin,
}

/// Only a folder's own file can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileOrigin {
    Own,
    MainWorktree,
    /// A client has sent it, and its folder is on that client's disk.
    Sent,
}

impl RepositoryFile {
    /// Without the file, this takes one system call, or two in a worktree.
    pub fn read(root: &Root, data_dir: &Path) -> Option<Self> {
        if let Some(text) = read_text(&root.folder) {
            let trust = TrustStore::in_data_dir(data_dir).get(&root.folder);
            return Some(Self { root: root.clone(), text, trust, origin: FileOrigin::Own });
        }
        let main = root.main.as_ref()?;
        let text = read_text(main)?;
        let root = Root { folder: main.clone(), start: root.start.clone(), main: None };
        Some(Self { root, text, trust: None, origin: FileOrigin::MainWorktree })
    }

    pub fn is_on_disk(&self) -> bool {
        self.origin != FileOrigin::Sent
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{FILE_NAME}", self.root.folder)
    }

    /// Adds all that its rules and its standing depend on.
    pub(super) fn add_to(&self, hasher: PartHasher) -> PartHasher {
        let (Ok(text) | Err(text)) = &self.text;
        let kinds = [self.origin as u8, self.text.is_ok().into(), self.trust.is_some().into()];
        let hasher = hasher.with(kinds).with(&self.root.folder).with(&self.root.start).with(text);
        let Some(trust) = &self.trust else { return hasher };
        trust.scripts.0.iter().fold(hasher.with(&trust.policy), |hasher, (path, pinned)| {
            let stamp = file_stamp(Path::new(path)).unwrap_or_default().map(i64::to_le_bytes);
            hasher.with(path).with(pinned.as_deref().unwrap_or_default()).with(stamp.as_flattened())
        })
    }
}

/// `None` if there is none. A sandbox puts a socket in the place of a file that is absent.
fn read_text(folder: &str) -> Option<Result<String, String>> {
    let path = Path::new(folder).join(FILE_NAME);
    let found = path.symlink_metadata().ok().filter(|found| !found.file_type().is_socket())?;
    Some(read_plain_file(&path, &found))
}

fn read_plain_file(path: &Path, found: &Metadata) -> Result<String, String> {
    // It could lead to any file of the user's, whose lines an error would then quote.
    if found.is_symlink() {
        return Err("it is a link; put the file itself there".to_owned());
    }
    let mut bytes = Vec::new();
    open_regular(path, OFlags::NOFOLLOW)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err("it is past the limit of 64 KiB".to_owned());
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as that".to_owned())
}
