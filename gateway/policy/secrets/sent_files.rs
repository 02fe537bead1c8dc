//! The files that a script sends or commits.

use std::collections::HashSet;
use std::sync::Arc;

use super::commands::{Script, commits, is_one_of};
use super::environment::runs_foreign_image;
use super::table::TABLE;
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::{Extent, FilePath, Place, below};
use crate::policy::programs::{self, Role};
use crate::policy::wildcard::globs_overlap;
use crate::policy::word;

pub struct SentFile {
    /// It may be a glob.
    pub path: String,
    /// If it is a folder, its files go too.
    is_whole: bool,
}

impl SentFile {
    pub fn covers(&self, file: &str) -> bool {
        if word::is_glob(&self.path) {
            let (names, globs) = (file.split('/'), self.path.split('/'));
            return names.clone().count() == globs.clone().count()
                && names.zip(globs).all(|(name, glob)| globs_overlap(name, glob));
        }
        self.path == file || (self.is_whole && below(file, &self.path).is_some())
    }
}

/// Whether a command that sends nothing by itself could still give a file away. It goes by the words alone.
pub fn may_hand_over_file(line: &str) -> bool {
    let mut words = line.split(' ');
    let program = programs::name_of(words.next().unwrap_or_default());
    match program.as_str() {
        "git" => words.any(|own| TABLE.committers.has_pair("git", own) || TABLE.stagers.has_pair("git", own)),
        own => TABLE.container_programs.has(own) && line.contains("--env-file"),
    }
}

pub fn sent_files(part: &Part, place: &Place, budget: &Budget) -> Result<Vec<SentFile>, OverBudget> {
    let script = Script::of(part, budget)?;
    let (mut senders, mut wrappers) = (HashSet::new(), HashSet::new());
    for command in part.actions.iter().filter_map(executed) {
        budget.spend(4 * command.arguments_work())?;
        wrappers.extend(command.wrapper.as_ref().map(Arc::as_ptr));
        let keeps = (commits(command) || is_one_of(command, &TABLE.stagers)) && !command.is_dry_run();
        senders.extend((keeps || script.sends(command)).then_some(Arc::as_ptr(command)));
    }
    let sends = |own: &Arc<Command>| senders.contains(&Arc::as_ptr(own));
    let written: HashSet<_> = part.actions.iter().filter_map(written_by).collect();
    let mut files = Vec::new();
    for action in &part.actions {
        match &action.target {
            Target::Read(file) => {
                let later = action.stage.iter().flat_map(|(stages, own)| stages[*own..].iter().flatten());
                budget.spend(
                    STEP * later.clone().count() + action.command().map_or(0, |own| own.text_bytes()),
                )?;
                let is_in_word = action.output.as_deref().is_some_and(|own| {
                    (own.starts_with("$(") && script.sends_anything())
                        || (own == "$(git)" && script.has_commit)
                });
                if is_in_word || action.command().into_iter().chain(later).any(sends) {
                    let is_whole =
                        file.extent == Extent::Taken && action.command().is_some_and(|own| takes_all(own));
                    files.push(SentFile { path: file.text().to_owned(), is_whole });
                }
            }
            Target::Execute(command) => {
                let address = Arc::as_ptr(command);
                let named = match () {
                    () if runs_foreign_image(command) => command.arguments().values_of("--env-file"),
                    // The words of a command that it runs elsewhere name the files there.
                    () if sends(command) && !wrappers.contains(&address) => named_files(command),
                    () => continue,
                };
                let folder = folder_of(command, place);
                for name in named {
                    budget.keep(16 * (STEP + name.len() + folder.as_ref().map_or(0, String::len)))?;
                    let path = place.resolve(name, folder.as_deref()).into_text();
                    if !written.contains(&(address, path.as_str())) {
                        files.push(SentFile { path, is_whole: false });
                    }
                }
            }
            _ => {}
        }
    }
    let copies = part.actions.iter().filter_map(|own| own.traffic.as_ref()).flat_map(|own| &own.copies);
    for (from, to) in copies.rev() {
        budget.spend(STEP * files.len())?;
        if files.iter().any(|own| own.path == *to) {
            files.push(SentFile { path: from.clone(), is_whole: false });
        }
    }
    Ok(files)
}

/// Each word that could be a file's name, as in `-F a`, `--file=a`, `body=@a` and `file://a`.
fn named_files(command: &Command) -> Vec<&str> {
    let mut names = Vec::new();
    for (before, word) in command.words.iter().zip(&command.words[1..]) {
        let option = if word.starts_with('-') { word.split('=').next().unwrap_or(word) } else { before };
        if TABLE.unsent_file_options.has(option) {
            continue;
        }
        let glued = word.get(2..).filter(|_| word.starts_with('-') && !word.starts_with("--"));
        let pieces = glued.unwrap_or(word).split(['=', '@', '<', ';', ',', '#']);
        let pieces = pieces.map(|own| own.trim_start_matches("file://").trim_start_matches("fileb://"));
        names.extend(pieces.filter(|own| !own.is_empty() && !own.starts_with('-') && !own.contains('\n')));
    }
    names
}

fn folder_of(command: &Command, place: &Place) -> Option<String> {
    let start = command.directory.as_deref().map(str::to_owned);
    let enter = |folder: Option<String>, own| Some(place.resolve(own, folder.as_deref()).into_text());
    command.arguments().values(Role::Folder).into_iter().fold(start, enter)
}

/// git leaves out what is ignored, and others what they are told to.
fn takes_all(command: &Command) -> bool {
    command.program() != "git" && !command.words.iter().any(|own| TABLE.excluding_options.has(own))
}

fn executed(action: &Action) -> Option<&Arc<Command>> {
    action.command().filter(|_| matches!(action.target, Target::Execute(_)))
}

fn written_by(action: &Action) -> Option<(*const Command, &str)> {
    let file = action.file().filter(|_| matches!(action.target, Target::Write(_))).map(FilePath::text)?;
    Some((Arc::as_ptr(action.command()?), file))
}
