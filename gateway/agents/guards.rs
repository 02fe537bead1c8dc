//! What the baseline guards of every agent, as its profile tells: its login, its settings, and how it is started.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::launch::{Launch, Needs, Overlay};

/// The `[baseline]` table of a profile. Its paths are written as the sandbox's are, and may have wildcards.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Baseline {
    /// In place of `sandbox.login`.
    login: Option<Vec<String>>,
    /// In place of `sandbox.guarded`, which may take a whole folder for the few settings in it.
    settings: Option<Vec<String>>,
}

/// The sum of all profiles. Paths are written as in a rule.
#[derive(Debug, Default)]
pub struct Guards {
    pub logins: BTreeSet<String>,
    pub settings: BTreeSet<String>,
    /// The settings among a project's ordinary files, which a wildcard such as `dist/*` could name.
    pub visible_settings: BTreeSet<String>,
    pub programs: BTreeSet<String>,
    /// Those that lead an agent to another address, or to other settings.
    pub variables: BTreeSet<String>,
}

impl Guards {
    pub(super) fn add(&mut self, baseline: &Baseline, sandbox: &Needs, launch: &Launch) {
        let login = baseline.login.as_ref().unwrap_or(&sandbox.login);
        self.logins.extend(login.iter().filter_map(|path| as_in_a_rule(path)));
        let settings = baseline.settings.as_ref().unwrap_or(&sandbox.guarded);
        for path in settings.iter().filter_map(|path| as_in_a_rule(path)) {
            let is_visible = !path.starts_with(['.', '~']) && !path.contains('/');
            if is_visible { &mut self.visible_settings } else { &mut self.settings }.insert(path);
        }
        self.programs.extend(launch.programs.iter().cloned());
        let of_endpoints = launch.endpoints.iter().flat_map(|own| own.variable.iter().chain(&own.reads));
        let of_overlay = match &launch.overlay {
            Some(Overlay::JsonVariable(name) | Overlay::FolderVariable(name)) => Some(name),
            Some(Overlay::LinkedCopy(copy)) => Some(&copy.variable),
            _ => None,
        };
        self.variables.extend(of_endpoints.chain(of_overlay).cloned());
        let of_files =
            launch.settings.iter().filter_map(|path| path.strip_prefix("${")?.split([':', '}']).next());
        self.variables.extend(of_files.map(str::to_owned));
    }
}

/// A variable counts with its default, since the gateway may not have the agent's environment.
fn as_in_a_rule(path: &str) -> Option<String> {
    let mut path = path.to_owned();
    while let Some(start) = path.rfind("${") {
        let end = start + path[start..].find('}')?;
        let default = path[start..end].split_once(":-")?.1.to_owned();
        path.replace_range(start..=end, &default);
    }
    match path.trim().trim_start_matches("./").trim_end_matches('/') {
        "" => None,
        path if path.starts_with('/') => Some(format!("/{path}")),
        path if path.starts_with('~') || !path.contains('/') => Some(path.to_owned()),
        // An agent may be started in any folder of the project.
        path => Some(format!("**/{path}")),
    }
}
