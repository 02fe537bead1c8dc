//! What becomes of a download further down its pipeline: it is saved, unpacked or run.

use std::ops::Range;

use crate::policy::action::{Action, Target};
use crate::policy::budget::STEP;
use crate::policy::path::Extent;
use crate::policy::shell::command::MAX_UPSTREAM_ACTIONS;
use crate::policy::shell::{Interpreter, Limited, size_of_words};
use crate::policy::traffic::{Destination, Purpose, Traffic, path_of};

/// What gets a command's input.
pub(super) enum Filled {
    File(String),
    /// An archive is unpacked there. See `unpacked_into`.
    Folder(String),
}

impl Interpreter<'_> {
    /// The files get the output of the current pipeline.
    pub(in crate::policy::shell) fn note_saved(&mut self, paths: &[String]) -> Limited {
        self.note_flow(|_, _| Ok(paths.to_vec()))
    }

    pub(super) fn note_filled_from_input(&mut self, all: &[Filled]) -> Limited {
        all.iter().try_for_each(|filled| match filled {
            Filled::File(path) => self.note_saved(std::slice::from_ref(path)),
            Filled::Folder(path) => self.note_flow(|shell, archive| shell.unpacked_into(path, archive)),
        })
    }

    /// The action runs the output of the commands before it.
    pub(in crate::policy::shell) fn note_run_output(&mut self, action: usize) -> Limited {
        let mut sources: Vec<_> = self.piped()?.filter(|at| *at < action).collect();
        if sources.is_empty() {
            // As in `code=$(curl …); python -c "$code"`.
            let is_word = |own: &Action| own.output.as_deref().is_some_and(|output| output.starts_with("$("));
            let earlier = action.saturating_sub(MAX_UPSTREAM_ACTIONS)..action;
            sources.extend(earlier.filter(|at| is_word(&self.actions[*at])));
        }
        let mut runs = Vec::new();
        for at in sources {
            runs.extend(file_shown(&self.actions[at]).map(str::to_owned));
            self.keep(size_of_destinations(&self.actions[at]))?;
            self.actions[at]
                .traffic
                .iter_mut()
                .filter(|own| own.returns_content)
                .for_each(|own| install(own));
        }
        self.keep(size_of_words(&runs))?;
        self.add_traffic(action, Traffic { runs, ..Traffic::default() })
    }

    /// `targets` gives the paths that get the contents of a file or an address, by its name.
    fn note_flow(&mut self, targets: impl Fn(&Self, &str) -> Limited<Vec<String>>) -> Limited {
        for at in self.piped()? {
            let action = &self.actions[at];
            if let Some(source) = file_shown(action) {
                let paths = targets(self, source)?.into_iter().filter(|path| is_file(path));
                let copies: Vec<_> = paths.map(|path| (source.to_owned(), path)).collect();
                self.keep(copies.iter().map(|(source, path)| size_of_words(&[source, path])).sum())?;
                self.add_traffic(at, Traffic { copies, ..Traffic::default() })?;
            } else if action.traffic.as_ref().is_some_and(|own| own.returns_content) {
                let address = action.destinations().first().map_or("", |own| own.address.as_str());
                let paths = targets(self, path_of(address))?;
                self.keep(size_of_words(&paths) + size_of_destinations(action))?;
                self.actions[at].traffic.iter_mut().for_each(|traffic| save(traffic, &paths));
            }
        }
        Ok(())
    }

    /// The actions whose output may flow into the current command.
    fn piped(&self) -> Limited<Range<usize>> {
        let end = self.actions.len();
        let start =
            self.piped_start.max(self.upstream_start).max(end.saturating_sub(MAX_UPSTREAM_ACTIONS)).min(end);
        self.spend(STEP / 2 * (end - start))?;
        Ok(start..end)
    }
}

pub(super) fn save(traffic: &mut Traffic, paths: &[String]) {
    traffic.saves.extend(paths.iter().filter(|path| is_file(path)).cloned());
    if paths.iter().any(|path| is_on_path(path)) {
        install(traffic);
    }
}

/// It can be run by its bare name, which would not show where it came from.
pub(super) fn is_on_path(path: &str) -> bool {
    matches!(path.rsplit('/').nth(1), Some("bin" | "sbin"))
}

/// What it gets is code.
fn install(traffic: &mut Traffic) {
    if traffic.destinations.iter().any(|own| own.purpose == Purpose::Install) {
        return;
    }
    let code: Vec<_> = traffic
        .destinations
        .iter()
        .map(|own| Destination { purpose: Purpose::Install, ..own.clone() })
        .collect();
    traffic.destinations.retain(|own| own.purpose > Purpose::Install);
    traffic.destinations.extend(code);
}

fn size_of_destinations(action: &Action) -> usize {
    action.destinations().iter().map(|own| size_of_words(&[&own.name, &own.address])).sum()
}

fn file_shown(action: &Action) -> Option<&str> {
    match &action.target {
        Target::Read(file) if file.extent == Extent::Untouched => Some(file.text()),
        _ => None,
    }
}

fn is_file(path: &str) -> bool {
    !path.starts_with("/dev/") || path.starts_with("/dev/shm/")
}
