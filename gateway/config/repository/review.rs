//! What a person is shown before they trust a repository's policy. The record is of exactly that.

use super::contents::Contents;
use super::file::RepositoryFile;
use super::trust::Trust;
use super::wording;
use crate::config::policy::Scoping;
use crate::event::{now, shown};
use crate::hooks::{Pins, code_of};
use crate::policy::Effect;
use crate::policy::hashing::digest;

/// Its entries are as they are written, and not yet fit for a terminal.
pub struct Review {
    pub hooks: Vec<toml::Table>,
    pub allows: Vec<toml::Table>,
    pub exceptions: Vec<toml::Table>,
    pub stopping_rules: usize,
    pub trust: Trust,
}

impl Review {
    /// The error is ready to print.
    pub fn of(file: &RepositoryFile, scoping: &Scoping) -> Result<Self, String> {
        let printable = |invalid: crate::config::source::Invalid| wording::for_terminal(&invalid.to_string());
        let mut contents = Contents::parse(file, scoping).map_err(printable)?;
        let (hooks, folder) = (contents.read_hooks().map_err(printable)?, &file.root.folder);
        let scripts = code_of(hooks.iter(), folder).and_then(Pins::take).map_err(|error| shown(&error))?;
        let allows = contents.written_rules().filter(|(_, effect)| *effect == Effect::Allow);
        let allows: Vec<_> = allows.map(|(rule, _)| rule.clone()).collect();
        Ok(Self {
            hooks: contents.entries("hooks").cloned().collect(),
            exceptions: contents.entries("exceptions").cloned().collect(),
            stopping_rules: contents.rules.len() - allows.len(),
            allows,
            trust: Trust {
                folder: folder.clone(),
                policy: digest(&contents.source.text),
                scripts,
                time: now(),
            },
        })
    }
}
