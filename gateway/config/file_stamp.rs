//! Telling that a file has changed without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// It changes whenever the file does.
pub type FileStamp = Option<[i64; 4]>;

pub fn file_stamp(path: &Path) -> FileStamp {
    let file = path.metadata().ok()?;
    Some([file.ino().cast_signed(), file.size().cast_signed(), file.ctime(), file.ctime_nsec()])
}
