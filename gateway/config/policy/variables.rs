//! What the variables in a rule stand for: the gateway's own files, and what the profiles tell of the agents.

use std::path::PathBuf;

use crate::config::declarations::ReadOptions;
use crate::policy::path::{below, normalise};

/// Stands for the project of a hook that runs in whichever the agent has.
pub const ANY_PROJECT: &str = "/any/project";
const PROGRAMS: &str = "$TOOLGATE_AGENT_PROGRAMS";

/// One pattern for each path or program that a variable in it stands for.
pub fn expand(pattern: &str, ReadOptions { own, agents, .. }: &ReadOptions) -> Vec<String> {
    let of_gateway =
        [("$TOOLGATE_FILES", &*own.guarded), ("$TOOLGATE_DATA", std::slice::from_ref(&own.data_dir))];
    if let Some((name, paths)) = of_gateway.into_iter().find(|(name, _)| pattern.contains(name)) {
        let as_glob = |path: &PathBuf| {
            let path = globset::escape(&normalise(&path.to_string_lossy()).replace('\\', r"\\"));
            format!("/{}", below(&path, ANY_PROJECT).unwrap_or(&path))
        };
        return paths.iter().map(|path| pattern.replace(name, &as_glob(path))).collect();
    }
    let of_agents = [
        ("$TOOLGATE_AGENT_LOGINS", &agents.logins),
        ("$TOOLGATE_AGENT_SETTINGS", &agents.settings),
        ("$TOOLGATE_AGENT_VISIBLE_SETTINGS", &agents.visible_settings),
        (PROGRAMS, &agents.programs),
    ];
    match of_agents.into_iter().find(|(name, _)| pattern.contains(name)) {
        Some((name, values)) => values.iter().map(|value| pattern.replace(name, value)).collect(),
        None => vec![pattern.to_owned()],
    }
}

/// In a condition, a variable stands for the alternatives of a regular expression.
pub fn fill_condition(condition: String, ReadOptions { agents, .. }: &ReadOptions) -> String {
    // An escape would be read twice, by the condition and by the expression.
    let plain = |name: &String| name.replace(|own: char| !own.is_alphanumeric() && !"-_".contains(own), ".");
    let lists = [(PROGRAMS, &agents.programs), ("$TOOLGATE_AGENT_VARIABLES", &agents.variables)];
    lists.into_iter().fold(condition, |text, (name, values)| match text.contains(name) {
        true => text.replace(name, &values.iter().map(plain).collect::<Vec<_>>().join("|")),
        false => text,
    })
}
