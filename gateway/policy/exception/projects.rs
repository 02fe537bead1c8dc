//! Whether an action stays inside some folders.

use std::cell::OnceCell;
use std::sync::Arc;

use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::{FilePath, Place, below, normalise};
use crate::policy::{programs, word};

/// Resolves the links of a path, as far as it exists on the agent's disk.
pub type FollowLinks = fn(&str, &Budget) -> Result<String, OverBudget>;

/// What is needed to place the actions of one part.
pub(super) struct Projects<'a> {
    part: &'a Part,
    place: &'a Place,
    follow_links: Option<FollowLinks>,
    budget: &'a Budget,
    diverts: OnceCell<bool>,
}

impl<'a> Projects<'a> {
    pub fn new(
        part: &'a Part,
        place: &'a Place,
        follow_links: Option<FollowLinks>,
        budget: &'a Budget,
    ) -> Self {
        Self { part, place, follow_links, budget, diverts: OnceCell::new() }
    }

    /// An action that names no file and is no command's is where the agent works.
    pub fn hold(&self, projects: &[String], action: &Action) -> Result<bool, OverBudget> {
        let folders = projects.iter().map(|project| self.real(&self.place.file(project)));
        let folders: Vec<_> = folders.filter_map(Result::transpose).collect::<Result<_, _>>()?;
        let is_inside = |path: &FilePath| {
            Ok(self.real(path)?.is_some_and(|real| folders.iter().any(|own| below(&real, own).is_some())))
        };
        let is_diverted = || *self.diverts.get_or_init(|| diverts_commands(self.part));
        if action.is_in_moving_loop || (action.pipeline.is_some() && is_diverted()) {
            return Ok(false);
        }
        match (action.file(), action.command()) {
            // After a failed `cd`, the same name is another file.
            (Some(file), Some(command)) if !command.fallback_directories.is_empty() => {
                Ok(is_inside(file)? && self.stays_inside(command, is_inside)?)
            }
            (Some(file), _) => is_inside(file),
            // What runs a command can choose its folder in ways that are not followed, as `find -execdir` does.
            (None, Some(command)) => std::iter::once(&**command)
                .chain(command.wrappers())
                .try_fold(true, |so_far, own| Ok(so_far && self.stays_inside(own, is_inside)?)),
            (None, None) => {
                let folder = self.place.cwd.as_ref().or(self.place.root.as_ref());
                folder.map_or(Ok(false), |folder| is_inside(&self.place.file(folder)))
            }
        }
    }

    /// As `hold`, for a repository if there is one. A command also has to keep there the files that its code touches.
    pub fn confine(&self, repository: Option<&String>, action: &Action) -> Result<bool, OverBudget> {
        let Some(folder) = repository.map(std::slice::from_ref) else { return Ok(true) };
        self.budget.spend(4 * self.part.actions.len())?;
        let is_of_command = |other: &&Action| match (&action.target, &other.origin, other.file()) {
            (Target::Execute(command), Some(origin), Some(file)) => {
                other.inferred && Arc::ptr_eq(command, origin) && file.text() != "/dev/null"
            }
            _ => false,
        };
        for own in std::iter::once(action).chain(self.part.actions.iter().filter(is_of_command)) {
            if !self.hold(folder, own)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Any word may be a path, whatever the program, so each is read as one, from each folder that it may run in.
    fn stays_inside(
        &self,
        command: &Command,
        is_inside: impl Fn(&FilePath) -> Result<bool, OverBudget>,
    ) -> Result<bool, OverBudget> {
        let words = command.words.iter().skip(1).chain(&command.assignments);
        let paths = words.flat_map(|word| paths_in(word)).filter(|path| *path != "/dev/null");
        // After a name, which may be a link's, `..` could lead anywhere.
        let goes_back = |path: &str| {
            path.split('/').skip_while(|own| ["", ".", "..", "~"].contains(own)).any(|own| own == "..")
        };
        if paths.clone().any(goes_back) {
            return Ok(false);
        }
        let others = command.other_directories.iter().chain(&command.fallback_directories);
        for directory in std::iter::once(&command.directory).chain(others) {
            let Some(directory) = directory.as_deref() else { return Ok(false) };
            let Some(directory) = &self.real(&self.place.resolve(directory, None))? else { return Ok(false) };
            for path in paths.clone().chain(["."]) {
                self.budget.spend(4 * STEP + 8 * (path.len() + directory.len()))?;
                let resolved = match path.starts_with('~') {
                    true if path != "~" && !path.starts_with("~/") => return Ok(false),
                    true => self.place.file(path),
                    false => self.place.resolve(path, Some(directory)),
                };
                if !is_inside(&resolved)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// `None` if it cannot be placed.
    fn real(&self, path: &FilePath) -> Result<Option<String>, OverBudget> {
        if !path.is_absolute() || word::is_computed(path.text()) {
            return Ok(None);
        }
        let Some(follow) = self.follow_links else { return Ok(Some(path.text().to_owned())) };
        let (literal, rest) = path.split_literal();
        Ok(Some(normalise(&format!("{}/{rest}", follow(literal, self.budget)?))))
    }
}

/// The word, and what follows an option's name in it, as in `--git-dir=x`, `-Cx` and `file=@x`, or a quote.
fn paths_in(word: &str) -> impl Iterator<Item = &str> + Clone {
    let attached = word.strip_prefix('-').filter(|letters| !letters.starts_with('-'));
    let after_letters = attached.map(|letters| letters.trim_start_matches(char::is_alphanumeric));
    let after_first = attached.and_then(|letters| letters.get(1..));
    let values = word.split(['=', '@', '\'', '"']).skip(1);
    [word].into_iter().chain(after_letters).chain(after_first).chain(values)
}

/// Whether the part does something that could send its other commands elsewhere: it sets a variable for them, such as
/// `GIT_DIR` or `CDPATH`, or it makes a link, which the disk does not show yet.
pub(super) fn diverts_commands(part: &Part) -> bool {
    let diverts = |command: &Command| {
        let mut names = command.words.iter().skip(1).filter_map(|word| word.split('=').next());
        match command.program().as_str() {
            "" | "ln" => true,
            "cd" | "pushd" => !command.assignments.is_empty(),
            "export" | "declare" | "typeset" | "readonly" => {
                names.any(|name| !name.starts_with('-') && !programs::is_harmless_variable(name))
            }
            _ => false,
        }
    };
    let mut commands = part.actions.iter().filter_map(|action| match &action.target {
        Target::Execute(command) => Some(command),
        _ => None,
    });
    commands.clone().nth(1).is_some() && commands.any(|command| diverts(command))
}
