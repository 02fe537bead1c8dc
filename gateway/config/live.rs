//! The configuration of a running gateway, which follows its files.
//!
//! Every request looks at the files' stamps. Unlike a watcher's event, that cannot come after the
//! request that a saved policy has to apply to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::Mutex;

use super::{Config, Invalid, Location};

/// Editors empty a file before they fill it, and an empty policy is a valid one.
const SETTLE_TIME: Duration = Duration::from_millis(40);
const MAX_SETTLE_ROUNDS: usize = 25;

pub struct Live {
    state: ArcSwap<State>,
    reloading: Mutex<()>,
}

struct State {
    /// The last good one.
    config: Arc<Config>,
    /// As of the latest attempt, good or not.
    stamps: Stamps,
    /// Why the latest attempt failed.
    problem: Option<Invalid>,
    /// That was for a file that was still open, and closing one changes no stamp.
    awaits_writer: bool,
}

impl State {
    fn is_current(&self) -> bool {
        self.stamps.hold() && (!self.awaits_writer || self.stamps.being_written().is_some())
    }
}

#[derive(Debug)]
pub enum Reload {
    Applied { needs_restart: bool },
    Failed(Invalid),
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Stamps(Vec<(PathBuf, FileStamp)>);

impl Live {
    pub fn load(location: &Location) -> Result<Self, Invalid> {
        let (stamps, config) = load_stamped(location);
        Ok(Self {
            state: ArcSwap::from_pointee(State {
                config: Arc::new(config?),
                stamps,
                problem: None,
                awaits_writer: false,
            }),
            reloading: Mutex::default(),
        })
    }

    /// The configuration as last loaded.
    pub fn last(&self) -> Arc<Config> {
        Arc::clone(&self.state.load().config)
    }

    /// Why the files as they are now are not in force.
    pub fn problem(&self) -> Option<Invalid> {
        self.state.load().problem.clone()
    }

    /// Loads the files again if one has changed, and then says how that went.
    pub async fn refresh(&self) -> Option<Reload> {
        if self.state.load().is_current() {
            return None;
        }
        let _only_one = self.reloading.lock().await;
        let old = self.state.load_full();
        if old.is_current() {
            return None;
        }
        // A file that was there and is gone must not bring back the defaults.
        let location = &old.config.location;
        let has_vanished =
            old.stamps.0.first().is_some_and(|(_, stamp)| stamp.is_some()) && !location.path.exists();
        let location = Location { is_named: location.is_named || has_vanished, ..location.clone() };
        let (stamps, loaded) = load_settled(&location).await;
        let unfinished = stamps
            .being_written()
            .map(|path| Invalid(format!("a program still has {} open for writing", path.display())));
        let awaits_writer = unfinished.is_some();
        let loaded = unfinished
            .map_or(loaded, Err)
            .and_then(|config| config.check_exposure(old.config.fixed.listen).map(|()| config));
        let (config, reload) = match loaded {
            Ok(config) => {
                let needs_restart = config.fixed != old.config.fixed;
                (
                    Arc::new(Config { fixed: old.config.fixed.clone(), ..config }),
                    Reload::Applied { needs_restart },
                )
            }
            Err(error) => (Arc::clone(&old.config), Reload::Failed(error)),
        };
        let problem = if let Reload::Failed(error) = &reload { Some(error.clone()) } else { None };
        self.state.store(Arc::new(State { config, stamps, problem, awaits_writer }));
        Some(reload)
    }
}

async fn load_settled(location: &Location) -> (Stamps, Result<Config, Invalid>) {
    for _ in 0..MAX_SETTLE_ROUNDS {
        let (stamps, _) = load_stamped(location);
        tokio::time::sleep(SETTLE_TIME).await;
        // Read again, since two writes within one tick of the file system's clock have one stamp.
        let (again, loaded) = load_stamped(location);
        if again == stamps && again.hold() {
            return (again, loaded);
        }
    }
    (load_stamped(location).0, Err(Invalid("the files keep changing".to_owned())))
}

fn load_stamped(location: &Location) -> (Stamps, Result<Config, Invalid>) {
    let mut stamps = Stamps::default();
    let loaded =
        Config::load_noting(location, &mut |path| stamps.0.push((path.to_owned(), file_stamp(path))));
    (stamps, loaded)
}

impl Stamps {
    fn hold(&self) -> bool {
        self.0.iter().all(|(path, old)| file_stamp(path) == *old)
    }

    /// As in `generate > policy.toml`, where the file is empty until the program prints. Only Linux shows that.
    fn being_written(&self) -> Option<&Path> {
        let entries = |folder: PathBuf| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let files: Vec<_> =
            self.0.iter().filter_map(|(path, _)| Some((path.canonicalize().ok()?, path))).collect();
        let is_another = |process: &PathBuf| {
            let id = process.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok());
            id.is_some_and(|id| id != std::process::id())
        };
        entries("/proc".into()).filter(is_another).flat_map(|process| entries(process.join("fd"))).find_map(
            |descriptor| {
                let target = descriptor.read_link().ok()?;
                let (_, path) = files.iter().find(|(real, _)| *real == target)?;
                // The link's permissions tell how the file was opened.
                (descriptor.symlink_metadata().ok()?.mode() & 0o200 != 0).then_some(path.as_path())
            },
        )
    }
}

/// It changes whenever the file does.
pub type FileStamp = Option<[i64; 4]>;

pub fn file_stamp(path: &Path) -> FileStamp {
    let file = path.metadata().ok()?;
    Some([file.ino().cast_signed(), file.size().cast_signed(), file.ctime(), file.ctime_nsec()])
}
