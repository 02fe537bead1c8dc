//! The files that hold a hook's code, as far as its command line tells.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::environment::{fill_in, of_dialect};
use super::{Handler, Hook};
use crate::policy::action::Action;
use crate::policy::path::Place;
use crate::policy::shell::{code_files, join_quoted, read_script};

impl Hook {
    /// What it does when it runs in `folder`.
    pub fn actions(&self, folder: &Path) -> Vec<Action> {
        let folder = folder.to_string_lossy();
        let variables = of_dialect(self, &folder, &Value::Null);
        let command = match &self.handler {
            Handler::Script { text, .. } => text.clone(),
            Handler::Program(words) => {
                join_quoted(&words.iter().map(|word| fill_in(word, &variables)).collect::<Vec<_>>())
            }
            Handler::Http(_) => return Vec::new(),
        };
        let settings = variables.iter().map(|(name, value)| format!("{name}={}\n", join_quoted(&[value])));
        let home = dirs::home_dir();
        let place = Place::new(None, Some(&folder), home.as_deref().and_then(Path::to_str));
        read_script(&settings.chain([command]).collect::<String>(), Some(&folder), &place).unwrap_or_default()
    }

    pub fn scripts(&self, folder: &Path) -> Vec<String> {
        code_files(&self.actions(folder))
    }

    /// Only the first pipeline counts, since it may make the scripts that follow.
    pub fn missing_script(&self, folder: &Path) -> Option<String> {
        let mut actions = self.actions(folder);
        let first = actions.iter().find(|action| {
            action
                .command()
                .is_some_and(|command| !matches!(command.program().as_str(), "" | "cd" | "export"))
        });
        let pipeline = first?.pipeline.clone()?;
        actions.retain(|action| action.pipeline.as_ref().is_some_and(|own| Arc::ptr_eq(own, &pipeline)));
        code_files(&actions).into_iter().find(|script| !Path::new(script).exists())
    }
}
