//! What a file's path tells: whose file it is, and which project or plugin it belongs to.

use std::path::Path;

use serde_json::Value;

use crate::hooks::{Dialect, Origin};

const GEMINI_KEYS: [&str; 9] = [
    "/tools/exclude",
    "/tools/core",
    "/tools/allowed",
    "/tools/confirmationRequired",
    "/mcp/allowed",
    "/mcp/excluded",
    "/excludeTools",
    "/coreTools",
    "/hooks/BeforeTool",
];

/// Where the path does not tell, the keys in the file do.
pub fn dialect_of(path: &Path, text: &str) -> Dialect {
    let name = lower_name(path);
    if is_json(path) {
        let owner = owner_by_name(path).or_else(|| path.ancestors().find_map(owner_of_folder));
        return owner.or_else(|| owner_by_keys(text)).unwrap_or(Dialect::ClaudeCode);
    }
    let is_gemini_rule =
        |rule: &toml::Value| ["decision", "checker"].iter().any(|key| rule.get(key).is_some());
    let has_gemini_rules = || {
        let file = toml::from_str::<toml::Table>(text).unwrap_or_default();
        let lists = ["rule", "safety_checker"].into_iter().filter_map(|key| file.get(key)?.as_array());
        lists.flatten().any(is_gemini_rule)
    };
    match name.rsplit('.').next() {
        _ if name.is_empty() => Dialect::Toolgate,
        Some("rules" | "codexpolicy") => Dialect::Codex,
        _ if path.ends_with(".codex/config.toml") => Dialect::Codex,
        _ if path.parent().is_some_and(|folder| folder.ends_with(".gemini/policies")) => Dialect::GeminiCli,
        _ if has_gemini_rules() => Dialect::GeminiCli,
        _ => Dialect::Toolgate,
    }
}

pub fn is_json(path: &Path) -> bool {
    let name = lower_name(path);
    name.ends_with(".json") || name.ends_with(".jsonc")
}

fn owner_by_keys(text: &str) -> Option<Dialect> {
    let file: Value = json5::from_str(text).ok()?;
    let has_any = |pointers: &[&str]| pointers.iter().any(|pointer| file.pointer(pointer).is_some());
    let events = || file["hooks"].as_object().into_iter().flat_map(|hooks| hooks.keys());
    // Claude Code's events are read in any letter case, so those that both have need Cursor's `version` too.
    let is_cursors = |name: &String| {
        Dialect::Cursor.event_names().any(|own| own == name)
            && (Dialect::ClaudeCode.event_named(name).is_none() || has_any(&["/version"]))
    };
    let schema = file["$schema"].as_str().unwrap_or_default();
    if has_any(&["/permissions"]) {
        None
    } else if has_any(&["/permission"]) || schema.contains("opencode") {
        Some(Dialect::Opencode)
    } else if has_any(&GEMINI_KEYS) {
        Some(Dialect::GeminiCli)
    } else {
        events().any(is_cursors).then_some(Dialect::Cursor)
    }
}

pub fn origin_of(path: &Path) -> Origin {
    let folder = path.parent().unwrap_or(path);
    let is_in_agents_folder = owner_of_folder(folder).is_some();
    let has_agents_name = owner_by_name(path).is_some();
    let project = match folder.parent() {
        Some(holder) if (is_in_agents_folder || folder.ends_with("crush")) && is_user_folder(holder) => None,
        _ if has_agents_name => Some(folder),
        holder => holder.filter(|_| is_in_agents_folder),
    };
    Origin {
        file: path.to_owned(),
        folder: project.unwrap_or(folder).to_owned(),
        follows_agent: project.is_none(),
        is_native: has_agents_name || folder.ancestors().any(|folder| owner_of_folder(folder).is_some()),
    }
}

pub fn plugin_root(path: &Path) -> Option<&Path> {
    let folder = path.parent().filter(|folder| {
        lower_name(path) == "hooks.json" && !matches!(&*lower_name(folder), ".codex" | ".cursor")
    })?;
    folder.parent().filter(|_| lower_name(folder) == "hooks").or(Some(folder))
}

fn owner_by_name(file: &Path) -> Option<Dialect> {
    let name = lower_name(file).replace(".jsonc", ".json");
    Dialect::ALL
        .into_iter()
        .find(|dialect| dialect.protocol().file.name == Some(name.trim_start_matches('.')))
}

fn owner_of_folder(folder: &Path) -> Option<Dialect> {
    let name = lower_name(folder);
    Dialect::ALL.into_iter().find(|dialect| dialect.protocol().file.folder == Some(&name))
}

fn is_user_folder(folder: &Path) -> bool {
    let known = [dirs::home_dir(), dirs::config_dir(), dirs::data_dir()];
    known.iter().flatten().any(|own| own == folder)
        || folder.ends_with(".config")
        || folder.ends_with(".local/share")
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_the_dialect_and_the_project() {
        for (path, dialect, folder, follows_agent) in [
            ("/app/.claude/settings.json", Dialect::ClaudeCode, "/app", false),
            ("/app/.Codex/hooks.json", Dialect::Codex, "/app", false),
            ("/app/.gemini/extensions/a/hooks.json", Dialect::GeminiCli, "/app/.gemini/extensions/a", true),
            ("/app/.crush.json", Dialect::Crush, "/app", false),
            ("/home/a/.config/crush/crush.json", Dialect::Crush, "/home/a/.config/crush", true),
            ("/etc/other.json", Dialect::ClaudeCode, "/etc", true),
        ] {
            let origin = origin_of(Path::new(path));
            assert_eq!(dialect_of(Path::new(path), ""), dialect, "{path}");
            assert_eq!((&*origin.folder, origin.follows_agent), (Path::new(folder), follows_agent), "{path}");
        }
        assert_eq!(dialect_of(Path::new("/app/.claude/policy.toml"), ""), Dialect::Toolgate);
    }
}
