//! What a script's earlier commands leave behind for its later ones.

use std::collections::HashMap;
use std::sync::Arc;

use super::{MAX_READINGS, Read, Reader};
use crate::policy::word::{COMPUTED, SPLITS};

/// The value of a variable whose assignment may not have run.
pub(super) const UNSET: &str = "\u{1e}";
/// Stands before each element in the value of an array.
pub(super) const ELEMENT: char = '\u{1f}';
const MAX_OTHER_DIRECTORIES: usize = 8;

/// What a subshell would not pass back.
#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub directory: Option<Arc<str>>,
    /// Where the script would be if a conditional `cd` did not happen.
    pub other_directories: Vec<Option<Arc<str>>>,
    /// Where `cd -` leads.
    pub previous_directory: Option<Arc<str>>,
    /// Every value that a variable may have. Shared, since most subshells change nothing.
    pub variables: Arc<HashMap<String, Vec<String>>>,
    /// The arguments of the current function or `sh -c`, if known.
    pub positional: Option<Arc<[String]>>,
    /// Each function's source.
    pub functions: Arc<HashMap<String, Arc<str>>>,
}

impl State {
    pub fn new(directory: Option<&str>) -> Self {
        Self { directory: directory.map(Arc::from), ..Self::default() }
    }
}

impl Reader<'_> {
    pub(super) fn in_subshell<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let outer = self.state.clone();
        let result = read(self);
        self.state = outer;
        result
    }

    /// Reads a loop or a function, which `break` or `return` may leave at any point.
    pub(super) fn with_early_exits<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let start = self.early_exits.len();
        let result = read(self)?;
        self.early_exits.split_off(start).into_iter().try_for_each(|state| self.allow_for(state))?;
        Ok(result)
    }

    /// After code that may not have run, what held before it may still hold.
    pub(super) fn allow_for(&mut self, before: State) -> Read {
        let state = &mut self.state;
        for directory in before.other_directories.into_iter().chain([before.directory]) {
            if directory != state.directory
                && !state.other_directories.contains(&directory)
                && state.other_directories.len() < MAX_OTHER_DIRECTORIES
            {
                state.other_directories.push(directory);
            }
        }
        if Arc::ptr_eq(&before.variables, &state.variables) {
            return Ok(());
        }
        self.spend(self.state.variables.len() * 8)?;
        let unset = vec![UNSET.to_owned()];
        let merged = |(name, values): (&String, &Vec<String>)| {
            let old = before.variables.get(name).unwrap_or(&unset);
            let lost: Vec<_> = old.iter().filter(|value| !values.contains(value)).cloned().collect();
            (!lost.is_empty()).then(|| (name.clone(), [values.clone(), lost].concat()))
        };
        let changed: Vec<_> = self.state.variables.iter().filter_map(merged).collect();
        changed.into_iter().try_for_each(|(name, values)| self.set_variable(&name, values))
    }

    pub(super) fn set_variable(&mut self, name: &str, mut values: Vec<String>) -> Read {
        if values.len() > MAX_READINGS {
            values = vec![SPLITS.to_string()];
        }
        let copied = if Arc::strong_count(&self.state.variables) > 1 {
            self.state.variables.values().flatten().map(|value| value.len() + 32).sum()
        } else {
            0
        };
        self.spend(copied + values.iter().map(|value| value.len() + 8).sum::<usize>())?;
        Arc::make_mut(&mut self.state.variables).insert(name.to_owned(), values);
        Ok(())
    }

    /// The variable now has a value that cannot be told.
    pub(super) fn forget(&mut self, name: &str) -> Read {
        self.set_variable(name, vec![SPLITS.to_string()])
    }

    pub(super) fn define_function(&mut self, name: &str, body: &Arc<str>) -> Read {
        let is_shared = Arc::strong_count(&self.state.functions) > 1;
        self.spend(if is_shared { self.state.functions.len() * 32 } else { 0 })?;
        Arc::make_mut(&mut self.state.functions).insert(name.to_owned(), Arc::clone(body));
        Ok(())
    }

    pub(super) fn change_directory(&mut self, folder: &str) -> Read {
        let back = self.state.previous_directory.clone().unwrap_or_else(|| COMPUTED.to_string().into());
        let folder = if folder == "-" { &back } else { folder };
        let moved = |from: &Option<Arc<str>>| Some(self.place.resolve(folder, from.as_deref()).text.into());
        let directory: Option<Arc<str>> = moved(&self.state.directory);
        let others: Vec<_> =
            self.state.other_directories.iter().map(moved).filter(|other| *other != directory).collect();
        self.spend(others.iter().chain([&directory]).flatten().map(|name| name.len()).sum())?;
        self.state.other_directories = others;
        self.state.previous_directory = std::mem::replace(&mut self.state.directory, directory);
        Ok(())
    }
}
