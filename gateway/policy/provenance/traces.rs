//! The notes that a call leaves if it runs, apart from those of its result.

use serde_json::Value;

use super::note::Note;
use super::sources::{is_setup_file, saved_from};
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::traffic::RemoteChange;
use crate::policy::word;

/// Of one call. Past that, its folder stands for the rest.
const MAX_FILES_READ: usize = 256;

#[derive(Default)]
pub struct Traces {
    pub notes: Vec<Note>,
    pub files_read: Vec<String>,
    /// The text of the parts that write to the project's set-up.
    pub(super) planted: Vec<String>,
}

impl Traces {
    /// `known` has the files that came from outside.
    pub fn of(parts: &[Part], known: &[Note], budget: &Budget) -> Result<Self, OverBudget> {
        let mut traces = Self::default();
        for part in parts {
            part.actions.iter().try_for_each(|action| traces.add(action, known.iter(), budget))?;
            traces.end_part(part, budget)?;
        }
        Ok(traces)
    }

    /// With the note of the files that are read.
    pub fn into_notes(mut self) -> Vec<Note> {
        self.notes
            .extend((!self.files_read.is_empty()).then_some(Note::FilesRead { paths: self.files_read }));
        self.notes
    }

    pub(super) fn add<'n>(
        &mut self,
        action: &Action,
        known: impl Iterator<Item = &'n Note> + Clone,
        budget: &Budget,
    ) -> Result<(), OverBudget> {
        let is_by_git = || action.command().is_some_and(|command| command.program() == "git");
        match &action.target {
            Target::Read(file) if self.files_read.len() < MAX_FILES_READ => {
                budget.keep(STEP + file.text().len())?;
                self.files_read.push(word::shown(file.text()));
            }
            Target::Read(file) => {
                budget.spend(MAX_FILES_READ * 8 + 2 * file.text().len())?;
                let folder = format!("{}/…", word::shown(file.text().rsplit_once('/').unwrap_or_default().0));
                if self.files_read.len() < 2 * MAX_FILES_READ
                    && !self.files_read[MAX_FILES_READ..].contains(&folder)
                {
                    self.files_read.push(folder);
                }
            }
            Target::Write(file) if is_git_settings(file.text()) && !is_by_git() => {
                self.notes.push(Note::RemoteChange(RemoteChange { name: None, to: None }));
            }
            _ => {}
        }
        let Some(traffic) = &action.traffic else { return Ok(()) };
        let mut saved = Vec::new();
        for from in traffic.destinations.iter().filter(|own| !own.is_local()) {
            for path in &traffic.saves {
                budget.keep(4 * STEP + path.len() + from.name.len() + from.address.len())?;
                saved.push(Note::Saved { path: path.clone(), from: from.clone() });
            }
        }
        for (source, path) in &traffic.copies {
            budget.spend(STEP * (known.size_hint().0 + self.notes.len()))?;
            let own = saved_from(known.clone(), source).next().cloned();
            let from = own.or_else(|| saved_from(self.notes.iter(), source).next().cloned());
            saved.extend(from.map(|from| Note::Saved { path: path.clone(), from }));
        }
        self.notes.extend(saved.into_iter().chain(traffic.remote_change.clone().map(Note::RemoteChange)));
        Ok(())
    }

    pub(super) fn end_part(&mut self, part: &Part, budget: &Budget) -> Result<(), OverBudget> {
        if writes_setup(part) {
            let mut text = part.patch.as_deref().map(Note::readable).unwrap_or_default().to_owned();
            if part.patch.is_none() {
                add_written(&part.input, &mut text);
            }
            budget.spend(Note::BYTE_WORK * text.len())?;
            budget.keep(4 * text.len())?;
            self.notes.push(Note::planted(&text));
            self.planted.push(text);
        }
        Ok(())
    }
}

pub(super) fn writes_setup(part: &Part) -> bool {
    part.actions
        .iter()
        .any(|action| matches!(&action.target, Target::Write(file) if is_setup_file(file.text())))
}

fn is_git_settings(path: &str) -> bool {
    [".git/config", ".git/config.worktree", "/.gitconfig", "/.config/git/config"]
        .iter()
        .any(|end| path.ends_with(end))
}

fn add_written(input: &Value, text: &mut String) {
    match input {
        Value::String(own) if Note::readable(text).len() == text.len() => {
            text.extend([Note::readable(own), "\n"])
        }
        Value::Array(items) => items.iter().for_each(|item| add_written(item, text)),
        Value::Object(fields) => {
            let written = fields
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "old_string" | "file_path" | "description"));
            written.for_each(|(_, value)| add_written(value, text));
        }
        _ => {}
    }
}
