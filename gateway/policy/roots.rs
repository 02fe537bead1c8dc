//! The folders besides the project from which a deny or ask holds.

use serde::{Deserialize, Serialize};

use super::action::{Command, Part, Target};
use super::budget::{Budget, OverBudget, STEP};
use super::path::{Place, below};
use super::word;

/// The ancestors of a working directory that are tried, from the outermost on.
const MAX_GUESSES: usize = 24;
/// Of `git worktree add`.
const OPTIONS_WITH_VALUE: [&str; 3] = ["-b", "-B", "--reason"];

/// None of them is the project itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Roots {
    /// The repository's root, its worktrees, and the project's own folder in each of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<String>,
    /// The worktrees that the model's own commands make, which no disk has shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guessed: Vec<String>,
}

/// Where a pattern that starts at the project is taken to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Project,
    /// The known roots that lie in the project.
    Nested,
    Known,
    Added,
    Guessed,
}

impl Start {
    /// In the order in which the patterns of a deny or ask are tried.
    pub const FOR_MATCH: [Self; 4] = [Self::Project, Self::Known, Self::Added, Self::Guessed];

    /// Where exceptions start, for a match from here. What is stopped from the project stays stopped outside it.
    pub fn for_exceptions(self) -> &'static [Self] {
        match self {
            Self::Project | Self::Nested => &[Self::Project, Self::Nested],
            Self::Known | Self::Guessed => &[Self::Project, Self::Known],
            Self::Added => &[Self::Project, Self::Known, Self::Added],
        }
    }
}

impl Roots {
    pub const NONE: &Self = &Self { known: Vec::new(), added: Vec::new(), guessed: Vec::new() };

    /// For a place that is not on the gateway's disk: what the client has stated, and guesses for the rest.
    pub fn unseen(place: &Place) -> Self {
        let mut roots = Self::default();
        place.stated_roots.iter().for_each(|root| roots.add_known(root, place));
        let project = place.root.as_deref().unwrap_or_default();
        let is_project_known = place.stated_roots.iter().any(|root| below(project, root).is_some());
        for folder in place.root.iter().chain(&place.cwd) {
            let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
            for guess in ends.map(|end| &folder[..end]).take(MAX_GUESSES) {
                // An agent that has moved may be in a worktree that is newer than the statement.
                let is_open = !is_project_known || below(project, guess).is_none();
                if is_open && place.may_be_root(guess) {
                    roots.add_guess(guess, place);
                }
            }
        }
        roots
    }

    pub fn add_known(&mut self, root: &str, place: &Place) {
        if self.is_new(root, place) {
            self.known.push(root.to_owned());
        }
    }

    pub fn add_guess(&mut self, root: &str, place: &Place) {
        if self.is_new(root, place) {
            self.guessed.push(root.to_owned());
        }
    }

    /// Notes the worktrees that `parts` add to the project's repository, or move.
    pub fn add_worktrees(
        &mut self,
        parts: &[Part],
        place: &Place,
        budget: &Budget,
    ) -> Result<(), OverBudget> {
        let Some(project) = &place.root else { return Ok(()) };
        for action in parts.iter().flat_map(|part| &part.actions) {
            let Target::Execute(command) = &action.target else { continue };
            budget.spend(8 + command.words.len())?;
            if !command.words.iter().any(|word| word == "worktree") {
                continue;
            }
            let directory = command.directory.as_deref().map_or(0, str::len);
            budget.spend(command.words.len() * (4 * STEP + 8 * (command.text_bytes() + directory)))?;
            let Some((directory, tree)) = new_worktree(command, place) else { continue };
            budget.spend(4 * self.all().map(|root| STEP + root.len()).sum::<usize>())?;
            let mut own = self.all().chain([project.as_str()]);
            if !word::is_computed(&directory) && own.all(|root| below(&directory, root).is_none()) {
                continue;
            }
            drop(own);
            let tops = self.known.iter().chain(&self.guessed);
            let copies = tops.filter_map(|top| Some(format!("{tree}/{}", below(project, top)?)));
            for root in copies.collect::<Vec<_>>().into_iter().chain([tree]) {
                budget.keep(STEP + root.len())?;
                budget.spend(self.added.len() * STEP)?;
                if *project != root && !self.known.contains(&root) && !self.added.contains(&root) {
                    self.added.push(root);
                }
            }
        }
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.known.iter().chain(&self.added).chain(&self.guessed).map(String::as_str)
    }

    /// The folders of `start`, other than `project`.
    pub fn at<'a>(&'a self, start: Start, project: Option<&'a str>) -> impl Iterator<Item = &'a str> + Clone {
        let roots = match start {
            Start::Project => &[][..],
            Start::Nested | Start::Known => &self.known,
            Start::Added => &self.added,
            Start::Guessed => &self.guessed,
        };
        let is_nested = move |root: &str| project.is_some_and(|project| below(root, project).is_some());
        roots.iter().map(String::as_str).filter(move |root| start != Start::Nested || is_nested(root))
    }

    fn is_new(&self, root: &str, place: &Place) -> bool {
        place.root.as_deref() != Some(root) && self.all().all(|own| own != root)
    }
}

/// Where `git worktree add` or `git worktree move` runs, and the folder that becomes a worktree.
fn new_worktree(command: &Command, place: &Place) -> Option<(String, String)> {
    let verb_at = command.words.iter().position(|word| word == "worktree")? + 1;
    let (before, [verb, rest @ ..]) = command.words.split_at(verb_at) else { return None };
    let skipped =
        ["add", "move"].iter().position(|own| own == verb).filter(|_| command.program() == "git")?;
    let mut directory = command.directory.as_deref()?.to_owned();
    for pair in before.windows(2).filter(|pair| pair[0] == "-C") {
        directory = place.resolve(&pair[1], Some(&directory)).text;
    }
    let (mut words, mut operands) = (rest.iter(), Vec::new());
    while let Some(word) = words.next() {
        // As in `-fb name`.
        let is_grouped = !word.starts_with("--") && word.len() == 3 && word.ends_with(['b', 'B']);
        match word.as_str() {
            "--" => operands.extend(words.by_ref()),
            option if option.starts_with('-') => {
                if OPTIONS_WITH_VALUE.contains(&option) || is_grouped {
                    words.next();
                }
            }
            _ => operands.push(word),
        }
    }
    let tree = place.resolve(operands.get(skipped)?, Some(&directory)).text;
    let is_literal = tree.starts_with('/') && !word::is_computed(&tree) && !word::is_glob(&tree);
    is_literal.then_some((directory, tree))
}
