//! What takes the place of a guarded path that is absent, since a mount needs something to be on.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

/// In a folder. It keeps git from it, and opencode does not start unless its folder has one.
const IGNORE: (&str, &[u8]) = (".gitignore", b"# A stand-in, while a toolgate sandbox runs.\n*\n");
/// No socket that is in use has it.
const SOCKET_MODE: u32 = 0o400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StandIn {
    Folder,
    /// A file that says nothing, for a place that git does not track.
    File,
    /// A socket that nobody listens on. Git passes over it, so it is never committed.
    Socket,
}

impl StandIn {
    pub fn make(self, path: &Path) -> io::Result<()> {
        match self {
            Self::Folder => fs::create_dir(path).and_then(|()| fs::write(path.join(IGNORE.0), IGNORE.1)),
            Self::File => {
                let text = empty_text(path).ok_or(io::ErrorKind::Unsupported)?;
                File::create_new(path)?.write_all(text)
            }
            Self::Socket => make_socket(path),
        }
    }

    /// Which one is at `path`. An empty file may as well be the user's own.
    pub fn at(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        let holds =
            |file: &Path, text| file.is_file() && fs::read(file).is_ok_and(|own| Some(&own[..]) == text);
        if found.file_type().is_socket() {
            (found.permissions().mode() & 0o777 == SOCKET_MODE).then_some(Self::Socket)
        } else if found.is_dir() {
            holds(&path.join(IGNORE.0), Some(IGNORE.1)).then_some(Self::Folder)
        } else {
            (found.len() < 64 && holds(path, empty_text(path))).then_some(Self::File)
        }
    }

    /// What has become more than a stand-in stays.
    pub fn remove(path: &Path) -> io::Result<()> {
        match Self::at(path) {
            Some(Self::Folder) => fs::remove_file(path.join(IGNORE.0)).and_then(|()| fs::remove_dir(path)),
            Some(Self::File | Self::Socket) => fs::remove_file(path),
            None => Ok(()),
        }
    }
}

/// The text with which a file of settings changes nothing.
pub(super) fn empty_text(path: &Path) -> Option<&'static [u8]> {
    let name = path.file_name()?.to_string_lossy();
    match name.rsplit_once('.') {
        // An empty one is neither a list nor a table, and is taken for broken.
        Some((_, "yml" | "yaml")) => None,
        Some((".mcp", "json")) => Some(b"{\"mcpServers\": {}}\n"),
        Some((_, "json" | "jsonc")) => Some(b"{}\n"),
        // The repository's own folder. libgit2 needs the slash to take it as relative.
        None if name == "commondir" => Some(b"./\n"),
        _ => Some(b""),
    }
}

#[cfg(target_os = "linux")]
fn make_socket(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    Ok(mknodat(CWD, path, FileType::Socket, Mode::from_raw_mode(SOCKET_MODE), 0)?)
}

#[cfg(not(target_os = "linux"))]
fn make_socket(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
