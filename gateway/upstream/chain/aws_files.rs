//! Reading `~/.aws/config` and `~/.aws/credentials` as AWS's own tools do. `reqsign` gets them in their plainest form.

use std::collections::BTreeMap;

use reqsign_core::{Context, FileRead};

use super::environment::{Environment, read_file};

/// `reqsign` takes a file that cannot be read for absent, and would go on to another identity. It refuses this text.
const MALFORMED: &str = "[";

type Section = BTreeMap<String, String>;

#[derive(Debug)]
struct TidyFiles {
    config: Option<String>,
    credentials: Option<String>,
}

/// The key that deeper lines belong to.
struct LastKey {
    name: String,
    indent: usize,
    /// It has no value of its own, as in `s3 =`.
    is_parent: bool,
}

pub(super) fn context(mut environment: Environment) -> Context {
    let variables = &mut environment.variables;
    if let (None, Some(name)) = (variables.get("AWS_PROFILE"), variables.get("AWS_DEFAULT_PROFILE")) {
        let name = name.to_owned();
        variables.set("AWS_PROFILE".to_owned(), name);
    }
    let context = environment.context();
    let path = |name, usual| context.expand_home_dir(environment.variables.get(name).unwrap_or(usual));
    let files = TidyFiles {
        config: path("AWS_CONFIG_FILE", "~/.aws/config"),
        credentials: path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    };
    context.with_file_read(files)
}

impl FileRead for TidyFiles {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let (bytes, is_config) = (read_file(path).await?, self.config.as_deref() == Some(path));
        if !is_config && self.credentials.as_deref() != Some(path) {
            return Ok(bytes);
        }
        let sections = sections(&String::from_utf8_lossy(&bytes), is_config);
        Ok(sections.as_ref().map_or_else(|| MALFORMED.to_owned(), written).into_bytes())
    }
}

/// `None` for a heading without its end, or for UTF-16.
fn sections(text: &str, is_config: bool) -> Option<BTreeMap<String, Section>> {
    if text.contains('\0') {
        return None;
    }
    let mut sections = BTreeMap::<String, Section>::new();
    let (mut heading, mut last) = (None, None);
    for whole in text.split(['\n', '\r']) {
        let (line, indent) = (without_comment(whole.trim()), whole.len() - whole.trim_start().len());
        if let Some(rest) = whole.trim().strip_prefix('[') {
            (heading, last) = (Some(section_name(rest.split_once(']')?.0, is_config)), None);
        } else if let Some(heading) = heading.as_ref().filter(|_| !line.is_empty()) {
            add_line(sections.entry(heading.clone()).or_default(), &mut last, line, indent);
        }
    }
    Some(sections)
}

fn add_line(section: &mut Section, last: &mut Option<LastKey>, line: &str, indent: usize) {
    let above = last.as_ref().filter(|last| indent > last.indent);
    let pair = line.split_once(|letter| letter == '=' || (letter == ':' && above.is_none()));
    let pair = pair.map(|(key, value)| (key.trim().to_lowercase(), value.trim()));
    match (pair.filter(|(key, _)| is_key(key)), above) {
        (Some((key, value)), Some(above)) if above.is_parent => {
            section.entry(above.name.clone()).or_default().extend(["\n  ", &key, " = ", value]);
        }
        (Some((name, value)), _) => {
            section.insert(name.clone(), value.to_owned());
            *last = Some(LastKey { name, indent, is_parent: value.is_empty() });
        }
        (None, Some(above)) => section.entry(above.name.clone()).or_default().extend([" ", line]),
        (None, None) => {}
    }
}

fn is_key(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter))
}

fn section_name(heading: &str, is_config: bool) -> String {
    let parts = heading.trim().split_once(char::is_whitespace).filter(|_| is_config);
    match parts.map(|(kind, name)| (kind, name.trim().trim_matches(['"', '\'']))) {
        Some(("profile", "default")) => "default".to_owned(),
        Some((kind, name)) => format!("{kind} {name}"),
        None => heading.trim().to_owned(),
    }
}

/// A comment starts after a space, so that an address keeps its `#`, and outside a command's quotes.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut follows_space) = (None, true);
    for (at, letter) in line.char_indices() {
        match (quote, letter) {
            (None, '#' | ';') if follows_space => return line[..at].trim_end(),
            (None, '"' | '\'') => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => {}
        }
        follows_space = letter.is_whitespace();
    }
    line
}

fn written(sections: &BTreeMap<String, Section>) -> String {
    let mut text = String::new();
    for (name, section) in sections {
        text.extend(["[", name, "]\n"]);
        for (key, value) in section.iter().filter(|(_, value)| !value.is_empty()) {
            text.extend([key, " = ", value.trim_start_matches(' '), "\n"]);
        }
    }
    text
}
