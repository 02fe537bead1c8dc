//! What a person has trusted: one small file in `data_dir` for each folder.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::hooks::Pins;
use crate::policy::hashing::digest;

#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    /// With its links resolved.
    pub folder: String,
    /// The digest of the policy's text.
    pub policy: String,
    pub scripts: Pins,
    pub time: String,
}

pub struct TrustStore(PathBuf);

impl TrustStore {
    pub fn in_data_dir(data_dir: &Path) -> Self {
        Self(data_dir.join("trust"))
    }

    /// A record that cannot be read gives no trust.
    pub fn get(&self, folder: &str) -> Option<Trust> {
        read(&self.path_of(folder)).filter(|trust| trust.folder == folder)
    }

    pub fn all(&self) -> Vec<Trust> {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let records = paths.filter_map(|path| read(&path).filter(|own| self.path_of(&own.folder) == path));
        let mut all: Vec<_> = records.collect();
        all.sort_by(|one, other| one.folder.cmp(&other.folder));
        all
    }

    /// A gateway sees the old record or the new one, and never a part.
    pub fn put(&self, trust: &Trust) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(file, "{}", serde_json::to_string_pretty(trust)?)?;
        file.persist(self.path_of(&trust.folder))?;
        Ok(())
    }

    /// Returns whether there was a record.
    pub fn remove(&self, folder: &str) -> io::Result<bool> {
        match fs::remove_file(self.path_of(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    fn path_of(&self, folder: &str) -> PathBuf {
        self.0.join(format!("{}.json", digest(folder)))
    }
}

fn read(path: &Path) -> Option<Trust> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
