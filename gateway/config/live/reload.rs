//! Loading the files again after a change, and keeping the last good configuration if that fails.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::stamps::Stamps;
use super::watch::Watch;
use crate::config::location::Location;
use crate::config::snapshot::Config;
use crate::config::source::Invalid;

/// Editors empty a file before they fill it, and an empty policy is a valid one.
const SETTLE_TIME: Duration = Duration::from_millis(40);
const MAX_SETTLE_ROUNDS: usize = 25;
/// No request is waiting then, so a save of several steps gets the time to end, and is not logged as a failure.
const DELAY_AFTER_EVENT: Duration = Duration::from_millis(250);
/// For what no watcher reports, such as a change on a network file system, or a new mount.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Live {
    state: ArcSwap<State>,
    /// Held by whoever replaces the state.
    updating: Mutex<()>,
    /// The watcher's events.
    events: Arc<Notify>,
}

struct State {
    /// The last good one.
    config: Arc<Config>,
    /// Why the latest attempt failed.
    problem: Option<Invalid>,
    /// As of the latest attempt, good or not.
    stamps: Stamps,
    /// `None` if the files may have changed in a way that it has not seen.
    watch: Option<Watch>,
}

#[derive(Debug)]
pub enum Reload {
    Applied { needs_restart: bool },
    Failed(Invalid),
}

impl Live {
    pub fn load(location: &Location) -> Result<Self, Invalid> {
        let (stamps, config) = load_stamped(location);
        let (config, events) = (Arc::new(config?), Arc::default());
        let state = State { config, problem: None, watch: Watch::start(&stamps, &events), stamps };
        Ok(Self { state: ArcSwap::from_pointee(state), updating: Mutex::default(), events })
    }

    /// The configuration as last loaded.
    pub fn last(&self) -> Arc<Config> {
        Arc::clone(&self.state.load().config)
    }

    /// Once the gateway listens, and before it serves.
    pub async fn set_ports(&self, ports: &[u16]) {
        let (_updating, old) = (self.updating.lock().await, self.state.load_full());
        let config = Arc::new(Config::clone(&old.config).listening_on(ports));
        self.replace(State { config, ..old.with_watch(Watch::start(&old.stamps, &self.events)) });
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
        let _updating = self.updating.lock().await;
        if self.state.load().is_current() {
            return None;
        }
        let (old, events) = (self.state.load_full(), Arc::clone(&self.events));
        let (new, reload) = off_thread(move || old.reloaded(&events)).await;
        self.replace(new);
        Some(reload)
    }

    /// Returns when there is something to refresh. Until then it renews the watch after each event that
    /// has changed nothing, so that requests stay cheap.
    pub async fn changed(&self) {
        loop {
            if timeout(POLL_INTERVAL, self.events.notified()).await.is_ok() {
                sleep(DELAY_AFTER_EVENT).await;
            }
            let _updating = self.updating.lock().await;
            let old = self.state.load_full();
            if !old.stamps.are_current() {
                return self.replace(old.with_watch(None));
            }
            if old.watch.as_ref().is_none_or(Watch::has_fired) {
                let events = Arc::clone(&self.events);
                self.replace(off_thread(move || old.with_watch(Watch::start(&old.stamps, &events))).await);
            }
        }
    }

    fn replace(&self, new: State) {
        let old = self.state.swap(Arc::new(new));
        // The kernel takes milliseconds to close a watch.
        spawn_blocking(move || drop(old));
    }
}

impl State {
    fn is_current(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::proves_no_change) || self.stamps.are_current()
    }

    fn with_watch(&self, watch: Option<Watch>) -> Self {
        let (config, problem, stamps) = (Arc::clone(&self.config), self.problem.clone(), self.stamps.clone());
        Self { config, problem, stamps, watch }
    }

    fn reloaded(&self, events: &Arc<Notify>) -> (Self, Reload) {
        let Config { location, fixed, addresses, .. } = &*self.config;
        // A file that was there and is gone must not bring back the defaults.
        let has_vanished = self.stamps.existed(&location.path) && !location.path.exists();
        let location = Location { is_named: location.is_named || has_vanished, ..location.clone() };
        let (stamps, loaded) = load_settled(&location);
        let loaded = loaded.and_then(|config| config.check_exposure(fixed.listen).map(|()| config));
        let (config, problem, reload) = match loaded {
            Ok(config) => {
                let reload = Reload::Applied { needs_restart: config.fixed != *fixed };
                let config = Config { fixed: Arc::clone(fixed), ..config }.listening_on(&addresses.ports);
                (Arc::new(config), None, reload)
            }
            Err(error) => (Arc::clone(&self.config), Some(error.clone()), Reload::Failed(error)),
        };
        (Self { config, problem, watch: Watch::start(&stamps, events), stamps }, reload)
    }
}

fn load_settled(location: &Location) -> (Stamps, Result<Config, Invalid>) {
    for _ in 0..MAX_SETTLE_ROUNDS {
        let (stamps, _) = load_stamped(location);
        std::thread::sleep(SETTLE_TIME);
        // Read again, since two writes within one tick of the file system's clock have one stamp.
        let (mut again, loaded) = load_stamped(location);
        if again != stamps {
            continue;
        }
        // The stamps are checked last, since a writer may finish while it is looked for.
        let loaded = match again.find_writer() {
            Some(path) => Err(Invalid(format!("a program still has {} open for writing", path.display()))),
            None => loaded,
        };
        if again.are_current() {
            return (again, loaded);
        }
    }
    (load_stamped(location).0, Err(Invalid("the files keep changing".to_owned())))
}

fn load_stamped(location: &Location) -> (Stamps, Result<Config, Invalid>) {
    let mut stamps = Stamps::default();
    let loaded = Config::load_reporting(location, &mut |path| stamps.add(path));
    (stamps, loaded)
}

/// Keeps slow work from the threads that serve streams.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
