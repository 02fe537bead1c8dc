//! What a sandbox has to put right on the host when it ends: its stand-ins, and the guarded paths that no mount held.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::stand_ins::StandIn;
use crate::event::{Id, shown};

/// Of a guarded file, to be put back.
const MAX_KEPT_BYTES: u64 = 256 << 10;

/// It puts things right when it is dropped. Its JSON is what another process needs to do that in its place.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Placeholders {
    made: Vec<PathBuf>,
    watched: Vec<Watched>,
    #[serde(skip)]
    mounted: Vec<Mounted>,
    /// Every sandbox holds a shared lock on its writable folders.
    shared: Vec<PathBuf>,
    #[serde(skip)]
    locks: Vec<File>,
}

/// A path that is absent, or a link. Nothing can be mounted on either.
#[derive(Serialize, Deserialize)]
struct Watched {
    path: PathBuf,
    link: Option<PathBuf>,
    /// Something outside would obey what appears there.
    is_urgent: bool,
}

/// To replace it from outside is to lift its mount.
struct Mounted {
    path: PathBuf,
    inode: u64,
    original: Original,
    is_replaced: bool,
    /// It has changed since it was replaced, perhaps from inside.
    is_written: bool,
}

enum Original {
    Absent,
    File(Vec<u8>, Permissions),
    /// A folder or a file of the user's own work, which stays as it is found.
    NotKept,
}

/// What has happened at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox to watch"))]
pub(super) enum Change {
    MovedHere,
    Created,
    Written,
    Removed,
}

impl Placeholders {
    pub fn share(&mut self, folder: &Path) {
        if let Some(lock) = File::open(folder).ok().filter(|lock| lock.try_lock_shared().is_ok()) {
            self.shared.push(folder.to_owned());
            self.locks.push(lock);
        }
    }

    pub fn make(&mut self, path: &Path, kind: StandIn) -> io::Result<()> {
        kind.make(path)?;
        self.watched.retain(|own| own.path != path);
        self.made.push(path.to_owned());
        Ok(())
    }

    /// For a guarded path that gets a mount. It takes over a stand-in that an earlier sandbox could not remove.
    pub fn adopt(&mut self, path: &Path) {
        let is_left =
            StandIn::at(path).is_some_and(|kind| kind != StandIn::File || path.ends_with("commondir"));
        if is_left && self.made.iter().all(|own| own != path) {
            self.made.push(path.to_owned());
        }
        let small = path.metadata().ok().filter(|own| own.is_file() && own.len() <= MAX_KEPT_BYTES);
        let original = match small {
            _ if self.made.iter().any(|own| own == path) => Some(Original::Absent),
            Some(own) => fs::read(path).ok().map(|text| Original::File(text, own.permissions())),
            None => None,
        };
        self.note_mount(path, original.unwrap_or(Original::NotKept));
    }

    /// For a path that a deny has closed.
    pub fn adopt_denied(&mut self, path: &Path) {
        match StandIn::at(path) {
            Some(StandIn::Folder | StandIn::Socket) => self.adopt(path),
            _ => self.note_mount(path, Original::NotKept),
        }
    }

    fn note_mount(&mut self, path: &Path, original: Original) {
        let Ok(inode) = path.metadata().map(|own| own.ino()) else { return };
        self.mounted.retain(|own| own.path != path);
        self.mounted.push(Mounted {
            path: path.to_owned(),
            inode,
            original,
            is_replaced: false,
            is_written: false,
        });
    }

    pub fn watch(&mut self, path: &Path, is_urgent: bool) {
        self.watched.push(Watched { path: path.to_owned(), link: fs::read_link(path).ok(), is_urgent });
    }

    pub fn is_watched(&self, path: &Path) -> bool {
        self.watched.iter().any(|own| own.path == path)
    }

    /// Those for which a change ends the run.
    pub fn urgent_paths(&self) -> impl Iterator<Item = &Path> {
        let watched = self.watched.iter().filter(|own| own.is_urgent).map(|own| own.path.as_path());
        watched.chain(self.mounted.iter().map(|own| own.path.as_path()))
    }

    pub fn note(&mut self, path: &Path, change: Change) {
        for own in self.mounted.iter_mut().filter(|own| own.path.starts_with(path)) {
            let is_new = match change {
                _ if own.path != path => own.is_another(),
                Change::MovedHere | Change::Created => true,
                Change::Written | Change::Removed => false,
            };
            // While the mount holds, nothing inside can rename a file to it. So the first such file is from outside.
            own.is_written |=
                own.is_replaced || (is_new && (own.path != path || change != Change::MovedHere));
            own.is_replaced |= is_new;
        }
    }

    /// A guarded path that the program can now write, or has made.
    pub fn unguarded(&self) -> Option<&Path> {
        let changed = self
            .watched
            .iter()
            .find(|own| own.is_urgent && own.has_appeared() && !own.is_empty_json())
            .map(|own| &own.path);
        let replaced =
            || self.mounted.iter().find(|own| own.is_replaced || own.is_another()).map(|own| &own.path);
        changed.or_else(replaced).map(PathBuf::as_path)
    }

    /// To remove a mount point is to lift that mount in every other sandbox.
    fn remove_stand_ins(&mut self) {
        self.locks.clear();
        let locks: Vec<_> =
            self.shared.iter().filter_map(|folder| Some((folder, File::open(folder).ok()?))).collect();
        let in_use: Vec<_> = locks.iter().filter(|(_, lock)| lock.try_lock().is_err()).collect();
        for path in self.made.iter().filter(|path| !in_use.iter().any(|(folder, _)| path.starts_with(folder)))
        {
            StandIn::remove(path).ok();
        }
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        let watched = self.watched.iter().map(|own| (&own.path, own.restore()));
        for (path, outcome) in watched.chain(self.mounted.iter().map(|own| (&own.path, own.restore()))) {
            if let Err(error) = outcome {
                warn(&format!("look at {}, which the sandbox may have changed: {error}", path.display()));
            }
        }
        self.remove_stand_ins();
    }
}

impl Watched {
    fn is_json(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "json")
    }

    /// As a stand-in is for a moment.
    fn is_empty_json(&self) -> bool {
        self.is_json() && self.path.symlink_metadata().is_ok_and(|own| own.is_file() && own.len() == 0)
    }

    fn has_appeared(&self) -> bool {
        // Another sandbox may have made the folder for a stand-in.
        let is_stand_in = self.is_json() && StandIn::at(&self.path) == Some(StandIn::File);
        self.path.symlink_metadata().is_ok()
            && !(is_stand_in && self.link.is_none())
            && (self.link.is_none() || fs::read_link(&self.path).ok() != self.link)
    }

    fn restore(&self) -> io::Result<()> {
        if self.has_appeared() {
            warn(&format!(
                "a guarded path appeared during the run, and is now {}",
                set_aside(&self.path)?.display()
            ));
        }
        let lost = self.link.as_ref().filter(|_| !self.path.is_symlink());
        lost.map_or(Ok(()), |target| std::os::unix::fs::symlink(target, &self.path))
    }
}

impl Mounted {
    fn is_another(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|now| now.ino() != self.inode)
    }

    fn restore(&self) -> io::Result<()> {
        if !self.is_replaced && !self.is_another() {
            return Ok(());
        }
        let replaced =
            format!("{} was replaced from outside, which let the sandbox write to it", self.path.display());
        if !self.is_written || matches!(self.original, Original::NotKept) {
            let is_untouched = self.is_replaced && !self.is_written && !self.path.is_dir();
            warn(&format!("{replaced}; {}", if is_untouched { "nothing did" } else { "look at it" }));
            return Ok(());
        }
        if self.path.symlink_metadata().is_ok() {
            let renamed = set_aside(&self.path)?;
            warn(&format!("{replaced}; it is back as it was, and the new one is {}", renamed.display()));
        }
        if let Original::File(text, permissions) = &self.original {
            fs::write(&self.path, text)?;
            fs::set_permissions(&self.path, permissions.clone())?;
        }
        Ok(())
    }
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let renamed = path.with_added_extension(format!("{}.from-sandbox", Id::random()));
    fs::rename(path, &renamed).map(|()| renamed)
}

/// The terminal may be gone, which must not stop the tidying.
fn warn(text: &str) {
    io::Write::write_all(&mut io::stderr(), format!("toolgate: warning: {}\n", shown(text)).as_bytes()).ok();
}
