//! Telling from the files themselves whether they are as they were when they were read.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::file_stamp::{FileStamp, file_stamp};

/// Of all the files that one attempt to load has read, or has looked for.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stamps {
    files: Vec<(PathBuf, FileStamp)>,
    /// Closing a file changes no stamp, and yet it makes the file ready to load.
    writer: Option<Writer>,
}

/// Another program's hold on one of the files.
#[derive(Clone, PartialEq, Eq)]
struct Writer {
    /// Its link in /proc.
    descriptor: PathBuf,
    real_path: PathBuf,
}

impl Stamps {
    pub fn add(&mut self, path: &Path) {
        self.files.push((path.to_owned(), file_stamp(path)));
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }

    pub fn existed(&self, path: &Path) -> bool {
        self.files.iter().any(|(own, stamp)| own == path && stamp.is_some())
    }

    pub fn are_current(&self) -> bool {
        self.files.iter().all(|(path, old)| file_stamp(path) == *old)
            && self.writer.as_ref().is_none_or(Writer::is_writing)
    }

    /// A file that a program has open for writing, as in `generate > policy.toml`, where the file is empty until
    /// the program prints. Only Linux shows that. The search is slow, so it is made once for a change.
    pub fn find_writer(&mut self) -> Option<PathBuf> {
        let files: Vec<_> = self.paths().filter_map(|path| Some((path.canonicalize().ok()?, path))).collect();
        let processes = entries("/proc".into()).filter(|entry| is_another_process(entry));
        let (writer, path) =
            processes.flat_map(|process| entries(process.join("fd"))).find_map(|descriptor| {
                let real_path = descriptor.read_link().ok()?;
                let (_, path) = files.iter().find(|(real, _)| *real == real_path)?;
                let writer = Writer { descriptor, real_path };
                writer.is_writing().then(|| (writer, path.to_path_buf()))
            })?;
        self.writer = Some(writer);
        Some(path)
    }
}

impl Writer {
    fn is_writing(&self) -> bool {
        // The link's permissions tell how the file was opened.
        self.descriptor.read_link().is_ok_and(|target| target == self.real_path)
            && self.descriptor.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    }
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_another_process(entry: &Path) -> bool {
    let id = entry.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok());
    id.is_some_and(|id| id != std::process::id())
}
