//! An agent's own JSON file, and errors that point into it.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use regex::{Captures, Regex};

use super::paths::{origin_of, plugin_root};
use crate::config::declarations::ListedFile;
use crate::config::schema::Listing;
use crate::config::source::{Invalid, Source, in_plain_words};
use crate::hooks::{Dialect, Origin};
use crate::json::Json;
use crate::policy::path::normalise;
use crate::policy::pattern::Anchor;

pub struct AgentFile<'a> {
    pub source: &'a Arc<Source>,
    /// The source, with any comments blanked.
    text: &'a str,
    pub json: Json<'a>,
    pub listing: &'a Listing,
    pub dialect: Dialect,
    pub origin: Origin,
    /// What all its hooks get.
    pub env: Vec<(String, String)>,
}

impl<'a> AgentFile<'a> {
    pub fn parse(
        listed: &'a ListedFile,
        text: &'a str,
        dialect: Dialect,
        data_dir: &Path,
    ) -> Result<Self, Invalid> {
        let ListedFile { source, path, listing, .. } = listed;
        let json = Json::parse(text).map_err(|error| syntax_error(&error, text, source))?;
        let mut env = Vec::new();
        if dialect.protocol().file.has_env {
            let own = json.get("env").entries().filter(|(_, value)| value.is_string());
            env.extend(own.map(|(name, value)| (name.text().into_owned(), value.text().into_owned())));
        }
        let mut origin = origin_of(path);
        if let Some(root) = plugin_root(path) {
            env.extend(plugin_variables(root, data_dir));
            if dialect.protocol().file.runs_in_own_folder {
                root.clone_into(&mut origin.folder);
            }
        }
        let file = Self { source, text, json, listing, dialect, origin, env };
        if !json.is_object() {
            return Err(file.error(json, "the settings are not valid: they have to be one object", ""));
        }
        let mut seen = HashSet::new();
        if let Some((key, _)) = json.entries().find(|(key, _)| !seen.insert(key.text().to_lowercase())) {
            return Err(file.error(key, &format!("duplicate key `{}`", key.text()), "merge the two"));
        }
        Ok(file)
    }

    pub fn section(&self, name: &str) -> Json<'a> {
        field(self.json, name)
    }

    pub fn list<'j>(&self, json: Json<'j>) -> Result<Vec<Json<'j>>, Invalid> {
        match json.is_array() || !json.exists() {
            true => Ok(json.items().collect()),
            false => Err(self.error(json, "a list has to stand here", "put it in `[` and `]`")),
        }
    }

    /// Of a value, as far as its first line goes.
    pub fn span(&self, json: Json<'_>) -> Range<usize> {
        let json = if self.json.holds(json) { json } else { self.json };
        let start = json.raw().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + json.raw().lines().next().unwrap_or_default().len()
    }

    pub fn error(&self, json: Json<'_>, message: &str, remedy: &str) -> Invalid {
        self.source.error_with(self.span(json), message, remedy)
    }

    pub fn invalid(&self, json: Json<'_>, error: &serde_json::Error) -> Invalid {
        self.error(json, &format!("the settings are not valid: {}", cause(error)), "")
    }

    /// Where `/x` starts: at the project of a project's file, and else beside the file.
    pub fn anchor(&self) -> Anchor {
        let text = normalise(&self.origin.folder.to_string_lossy());
        if self.origin.folder.ends_with(".claude") { Anchor::Fixed(text) } else { Anchor::Folder(text) }
    }
}

/// In any letter case, so that a slip cannot drop the guards in it.
pub fn field<'j>(holder: Json<'j>, name: &str) -> Json<'j> {
    holder.entries().find(|(key, _)| key.text().eq_ignore_ascii_case(name)).unwrap_or_default().1
}

pub fn without_comments(text: &str) -> String {
    blanked(text, r"(//.*|(?s:/\*.*?\*/))()")
}

pub fn without_trailing_commas(text: &str) -> String {
    blanked(text, r"(,)(\s*[}\]])")
}

/// Outside strings, with spaces for the first group of `expression`. Every other byte keeps its place.
fn blanked(text: &str, expression: &str) -> String {
    let tokens = Regex::new(&format!(r#""(?:[^"\\]|\\.)*"|{expression}"#)).expect("the expression is valid");
    let blank = |found: &Captures<'_>| match found.get(1) {
        Some(part) => {
            let spaces = part.as_str().bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
            spaces.chain(found[2].chars()).collect()
        }
        None => found[0].to_owned(),
    };
    tokens.replace_all(text, blank).into_owned()
}

fn cause(error: &serde_json::Error) -> String {
    in_plain_words(error.to_string().split(" at line ").next().unwrap_or_default())
}

fn syntax_error(error: &serde_json::Error, text: &str, source: &Source) -> Invalid {
    let offset = source.offset(error.line(), error.column());
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let remedy = match after.chars().next() {
        _ if text.trim().is_empty() => "the file is empty; write {} in it",
        Some('/') => "JSON has no comments",
        Some('}' | ']') if before.trim_end().ends_with(',') => "remove the comma before this",
        _ => "",
    };
    source.error_with(offset..offset + 1, &format!("the settings are not valid: {}", cause(error)), remedy)
}

fn plugin_variables(root: &Path, data_dir: &Path) -> [(String, String); 6] {
    let data = data_dir.join("plugins").join(root.file_name().unwrap_or_default());
    let folders = [
        ("CLAUDE_PLUGIN_ROOT", root),
        ("CURSOR_PLUGIN_ROOT", root),
        ("PLUGIN_ROOT", root),
        ("CLAUDE_PLUGIN_DATA", &data),
        ("PLUGIN_DATA", &data),
        ("extensionPath", root),
    ];
    folders.map(|(name, folder)| (name.to_owned(), folder.to_string_lossy().into_owned()))
}
