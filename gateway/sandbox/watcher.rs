//! Learning at once of a change at a guarded path, where no mount can prevent one.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::Errno;
use tokio::net::unix::pipe::Receiver;

use super::placeholders::{Change, Placeholders};

/// In one go, so that a busy folder cannot keep a change from being acted on.
const MAX_EVENTS: usize = 20_000;

pub(super) struct Watcher {
    /// It is no pipe, but it is waited for like one.
    queue: Receiver,
    folders: HashMap<i32, PathBuf>,
    /// The guarded paths, and the folders above them.
    paths: BTreeSet<PathBuf>,
}

impl Watcher {
    pub fn new(guards: &Placeholders) -> io::Result<Self> {
        let queue =
            Receiver::from_owned_fd_unchecked(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)?;
        let paths = guards.urgent_paths().flat_map(Path::ancestors).map(Path::to_owned).collect();
        let mut watcher = Self { queue, folders: HashMap::new(), paths };
        watcher.add_folders(guards)?;
        Ok(watcher)
    }

    /// Ends with the first guarded path that is guarded no longer.
    pub async fn unguarded(&mut self, guards: &mut Placeholders) -> io::Result<PathBuf> {
        loop {
            if let Some(path) = guards.unguarded() {
                return Ok(path.to_owned());
            }
            loop {
                self.queue.readable().await?;
                // Readiness is forgotten before the reading, so no event is missed.
                self.queue.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
                if self.catch_up(guards)? {
                    break;
                }
            }
            self.add_folders(guards)?;
        }
    }

    /// Tells `guards` of the events so far. Returns whether any was about a guarded path.
    pub fn catch_up(&self, guards: &mut Placeholders) -> io::Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut events, mut is_concerned) = (Reader::new(&self.queue, &mut buffer), false);
        for _ in 0..MAX_EVENTS {
            let event = match events.next() {
                Err(Errno::AGAIN) => return Ok(is_concerned),
                event => event?,
            };
            let named = self.folders.get(&event.wd()).zip(event.file_name());
            let path = match named.map(|(folder, name)| folder.join(OsStr::from_bytes(name.to_bytes()))) {
                Some(path) if self.paths.contains(&path) => path,
                _ if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => PathBuf::from("/"),
                _ => continue,
            };
            let change = match event.events() {
                kind if kind.contains(ReadFlags::MOVED_TO) => Change::MovedHere,
                kind if kind.contains(ReadFlags::CREATE) => Change::Created,
                kind if kind.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) => Change::Removed,
                _ => Change::Written,
            };
            guards.note(&path, change);
            is_concerned = true;
        }
        // The rest counts as lost.
        guards.note(Path::new("/"), Change::Written);
        Ok(true)
    }

    /// Those that do not exist yet are added when they appear.
    fn add_folders(&mut self, guards: &Placeholders) -> io::Result<()> {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::MOVED_TO;
        let parents: BTreeSet<_> = guards.urgent_paths().filter_map(Path::parent).collect();
        for folder in self.paths.iter().filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
            let events = match parents.contains(folder) {
                true => names | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE,
                false => names,
            };
            match inotify::add_watch(&self.queue, folder, events | WatchFlags::MASK_ADD) {
                Ok(watch) => drop(self.folders.insert(watch, folder.to_owned())),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
