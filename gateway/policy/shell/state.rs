//! What a script's earlier commands leave behind for its later ones.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use super::{Callable, Interpreter, Limited, MAX_READINGS, STRING_BYTES, size_of_words};
use crate::policy::budget::STEP;
use crate::policy::path::FilePath;
use crate::policy::word::{COMPUTED, SPLITS};

/// The value of a variable whose assignment may not have run.
pub(super) const UNSET: &str = "\u{1e}";
/// Stands before each element in the value of an array.
pub(super) const ELEMENT: char = '\u{1f}';
const MAX_OTHER_DIRECTORIES: usize = 8;
/// More of them count as one that is unknown.
const MAX_FALLBACKS: usize = 4;

/// Ordered, so that the charges for going through one come in the same order every time.
type ByName<T> = Rc<BTreeMap<Rc<str>, T>>;
pub(super) type Variables = ByName<Rc<[String]>>;

/// What a subshell would not pass back.
#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub directory: Option<Arc<str>>,
    /// Where the script would be if a conditional `cd` did not happen.
    pub other_directories: Vec<Option<Arc<str>>>,
    /// Where it would be if a `cd` has failed. The one before the latest `cd` comes last.
    pub fallback_directories: Vec<Option<Arc<str>>>,
    /// Where `cd -` leads.
    pub previous_directory: Option<Arc<str>>,
    /// Every value that a variable may have. Shared, since most subshells change nothing.
    pub variables: Variables,
    /// Those that the current function has certainly made its own, each with the values that it had outside.
    pub hidden: Variables,
    /// The arguments of the current function or `sh -c`, if known.
    pub positional: Option<Rc<[String]>>,
    /// Aliases too.
    pub functions: ByName<Callable>,
    /// How many changes the call had made to files. They outlast a subshell.
    pub change_count: usize,
}

impl State {
    pub fn new(directory: Option<&str>) -> Self {
        Self { directory: directory.map(Arc::from), ..Self::default() }
    }
}

impl Interpreter<'_> {
    pub(super) fn in_subshell<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        self.spend(2 * STEP)?;
        let outer = self.state.clone();
        let result = read(self);
        self.state = State { change_count: self.written.count(), ..outer };
        result
    }

    /// Reads a loop or a function, which `break` or `return` may leave at any point.
    pub(super) fn with_early_exits<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        let start = self.early_exits.len();
        let result = read(self)?;
        self.early_exits.split_off(start).into_iter().try_for_each(|state| self.merge_state(state))?;
        Ok(result)
    }

    /// After code that may not have run, what held before it may still hold.
    pub(super) fn merge_state(&mut self, before: State) -> Limited {
        self.spend(2 * STEP)?;
        self.written.doubt_from(before.change_count, self.budget)?;
        for directory in before.other_directories.into_iter().chain([before.directory]) {
            let length = directory.as_deref().map_or(0, str::len);
            self.spend((1 + self.state.other_directories.len()) * (8 + length / 8))?;
            let state = &mut self.state;
            if directory != state.directory
                && !state.other_directories.contains(&directory)
                && state.other_directories.len() < MAX_OTHER_DIRECTORIES
            {
                state.other_directories.push(directory);
            }
        }
        before.fallback_directories.into_iter().try_for_each(|own| self.add_fallback(own))?;
        if before.hidden.len() < self.state.hidden.len() {
            self.state.hidden = before.hidden;
        }
        if Rc::ptr_eq(&before.variables, &self.state.variables) {
            return Ok(());
        }
        let (unset, mut changed) = (Rc::from([UNSET.to_owned()]), Vec::new());
        for (name, values) in self.state.variables.iter() {
            self.spend(2 * (STEP + name.len()))?;
            let old = before.variables.get(name).unwrap_or(&unset);
            if Rc::ptr_eq(old, values) {
                continue;
            }
            self.spend(size_of_words(values) + size_of_words(old))?;
            let kept: HashSet<_> = values.iter().collect();
            let lost: Vec<_> = old.iter().filter(|value| !kept.contains(value)).collect();
            if !lost.is_empty() {
                self.keep(size_of_words(values) + size_of_words(&lost))?;
                changed.push((Rc::clone(name), values.iter().chain(lost).cloned().collect()));
            }
        }
        changed.into_iter().try_for_each(|(name, values)| self.set_variable(&name, values))
    }

    pub(super) fn has_same_variables(&self, before: &Variables) -> Limited<bool> {
        if Rc::ptr_eq(before, &self.state.variables) {
            return Ok(true);
        }
        self.spend(before.iter().map(|(name, values)| name.len() + size_of_words(values)).sum())?;
        Ok(*before == self.state.variables)
    }

    pub(super) fn set_variable(&mut self, name: &str, mut values: Vec<String>) -> Limited {
        self.note_variable(name, &values)?;
        if values.len() > MAX_READINGS {
            values = vec![SPLITS.to_string()];
        }
        self.charge_insert(&self.state.variables, name)?;
        Rc::make_mut(&mut self.state.variables).insert(name.into(), values.into());
        Ok(())
    }

    /// Call it before the variable gets its local value.
    pub(super) fn make_local(&mut self, name: &str) -> Limited {
        let outside = self.state.variables.get(name).cloned().unwrap_or_else(|| [UNSET.to_owned()].into());
        self.charge_insert(&self.state.hidden, name)?;
        Rc::make_mut(&mut self.state.hidden).entry(name.into()).or_insert(outside);
        Ok(())
    }

    /// At a function's end. `outer` is what its caller has hidden.
    pub(super) fn drop_locals(&mut self, outer: Variables) -> Limited {
        for (name, values) in std::mem::replace(&mut self.state.hidden, outer).iter() {
            self.charge_insert(&self.state.variables, name)?;
            Rc::make_mut(&mut self.state.variables).insert(Rc::clone(name), Rc::clone(values));
        }
        Ok(())
    }

    /// The variable now has a value that cannot be told.
    pub(super) fn forget(&mut self, name: &str) -> Limited {
        self.set_variable(name, vec![SPLITS.to_string()])
    }

    pub(super) fn define_function(&mut self, name: &str, body: Callable) -> Limited {
        self.charge_insert(&self.state.functions, name)?;
        Rc::make_mut(&mut self.state.functions).insert(name.into(), body);
        Ok(())
    }

    /// A map that an earlier state shares is copied first.
    fn charge_insert<T>(&self, map: &ByName<T>, name: &str) -> Limited {
        let copied = if Rc::strong_count(map) > 1 { 8 + map.len() } else { 0 };
        self.spend(4 * STEP)?;
        // An entry takes about 64 bytes, as the nodes of a tree are seldom full.
        self.keep((3 + copied) * 64 + name.len())
    }

    /// For a command that the script outlasts if it fails.
    pub(super) fn try_directory(&mut self, folder: &str) -> Limited {
        self.change_directory(folder)?;
        if self.state.fallback_directories.len() >= MAX_FALLBACKS {
            self.state.fallback_directories = vec![None];
        }
        if self.state.previous_directory != self.state.directory {
            self.state.fallback_directories.push(self.state.previous_directory.clone());
        }
        Ok(())
    }

    fn add_fallback(&mut self, directory: Option<Arc<str>>) -> Limited {
        self.spend(MAX_FALLBACKS * (8 + directory.as_deref().map_or(0, str::len) / 8))?;
        let State { fallback_directories: known, directory: current, .. } = &mut self.state;
        if directory != *current && !known.contains(&directory) {
            known.push(directory);
        }
        if known.len() > MAX_FALLBACKS {
            *known = vec![None];
        }
        Ok(())
    }

    pub(super) fn change_directory(&mut self, folder: &str) -> Limited {
        let back = self.state.previous_directory.clone().unwrap_or_else(|| COMPUTED.to_string().into());
        let folder = if folder == "-" { &back } else { folder };
        let moved = |from: &Option<Arc<str>>| Ok(Some(self.resolve(folder, from.as_deref())?.text.into()));
        let directory: Option<Arc<str>> = moved(&self.state.directory)?;
        let mut others = self.state.other_directories.iter().map(moved).collect::<Limited<Vec<_>>>()?;
        let mut fallbacks = self.state.fallback_directories.iter().map(moved).collect::<Limited<Vec<_>>>()?;
        others.retain(|other| *other != directory);
        fallbacks.retain(|other| *other != directory);
        (self.state.other_directories, self.state.fallback_directories) = (others, fallbacks);
        self.state.previous_directory = std::mem::replace(&mut self.state.directory, directory);
        Ok(())
    }

    pub(super) fn resolve(&self, name: &str, directory: Option<&str>) -> Limited<FilePath> {
        let length = name.len() + directory.map_or(0, str::len);
        self.spend(4 * STEP + 8 * length)?;
        // A path may be kept under three names.
        self.keep(STRING_BYTES + 3 * length)?;
        Ok(self.place.resolve(name, directory))
    }
}
