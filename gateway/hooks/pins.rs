//! The files of a hook's code as a person has trusted them, and telling whether they are still so.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::policy::hashing::PartHasher;

/// All of them are read again before each run of a hook.
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const CHUNK_BYTES: u64 = 64 << 10;

/// The digest of each file. `None` is for one that has to stay absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pins(pub BTreeMap<String, Option<String>>);

impl Pins {
    /// The error names the file.
    pub fn take(paths: impl IntoIterator<Item = String>) -> Result<Self, String> {
        let mut room = MAX_TOTAL_BYTES;
        let pin = |path: String| match digest_of(Path::new(&path), &mut room) {
            Ok(digest) => Ok((path, digest)),
            Err(error) => Err(format!("cannot read {path}: {error}")),
        };
        paths.into_iter().map(pin).collect::<Result<_, _>>().map(Self)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn present(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, digest)| digest.is_some()).map(|(path, _)| path.as_str())
    }

    pub fn first_changed(&self) -> Option<&str> {
        let mut room = MAX_TOTAL_BYTES;
        let mut is_same = |path: &str, pinned: &Option<String>| {
            digest_of(Path::new(path), &mut room).is_ok_and(|now| now == *pinned)
        };
        self.0.iter().find(|(path, pinned)| !is_same(path, pinned)).map(|(path, _)| path.as_str())
    }
}

/// Fails for anything else, such as a pipe or a device, which could hold the thread or act on being opened.
pub fn open_regular(path: &Path, flags: OFlags) -> io::Result<File> {
    let irregular = || io::Error::other("it is not a regular file");
    if !path.metadata()?.is_file() {
        return Err(irregular());
    }
    let flags = (flags | OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
}

/// It covers where links lead too, since a script finds its neighbours from there.
fn digest_of(path: &Path, room: &mut u64) -> io::Result<Option<String>> {
    let real = match path.canonicalize() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        real => real?,
    };
    let mut hasher = PartHasher::default().with(real.as_os_str().as_encoded_bytes());
    let file = open_regular(&real, OFlags::NOFOLLOW)?;
    let mut chunk = Vec::new();
    while (&file).take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        let too_large = || io::Error::other("the hooks' files are past the limit of 64 MiB");
        *room = room.checked_sub(chunk.len() as u64).ok_or_else(too_large)?;
        hasher = hasher.with(&chunk);
        chunk.clear();
    }
    Ok(Some(hex::encode(hasher.finish())))
}
