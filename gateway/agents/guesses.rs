//! What the fields of an unknown tool look like: commands to run, and files to change.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::mcp::letters;
use crate::policy::shell::{MAX_SCRIPT_BYTES, join_quoted};

/// How deep in objects and lists a field may be.
const MAX_DEPTH: usize = 8;
/// No field in the table is longer, and neither is a sub-command.
const MAX_WORD_BYTES: usize = 40;
/// Each field for a command in one object gets a copy of the arguments.
const MAX_SPELLINGS: usize = 4;
const MAX_NAME_BYTES: usize = 256;
const MAX_PATH_BYTES: usize = 4096;
/// Of the files that get one text, only so many are noted with it.
const MAX_COPIES: usize = 2;

type Words = Vec<String>;

/// The keys are explained in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    commands: Words,
    maybe_commands: Words,
    commands_by_name: Words,
    scripts: Words,
    code: Words,
    languages: Words,
    programs: Words,
    arguments: Words,
    folders: Words,
    paths: Words,
    paths_by_name: Words,
    contents: Words,
    new_texts: Words,
    old_texts: Words,
    changes: Words,
    sub_commands: Words,
    reading: Words,
    writing: Words,
    other_sub_commands: Words,
    running: Words,
    other_languages: Words,
    wrappers: Words,
    harmless: Words,
    interpreters: BTreeMap<String, String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/unknown-tools.toml")).expect("the built-in table is valid")
});

/// The fields that can hold a command or name a file.
static TELLING_KEYS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let table = &*TABLE;
    let commands = [&table.commands, &table.maybe_commands, &table.commands_by_name, &table.programs];
    let others = [&table.scripts, &table.code, &table.paths, &table.paths_by_name, &table.wrappers];
    commands.into_iter().chain(others).flatten().map(String::as_str).collect()
});

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Guess {
    Script {
        text: String,
        folder: Option<String>,
    },
    Read {
        path: String,
    },
    Write {
        path: String,
        content: String,
    },
    /// The texts are there if the call has them.
    Edit {
        path: String,
        old: Option<String>,
        new: Option<String>,
    },
    Patch(String),
}

/// What a tool's name says of it.
struct Name {
    runs: bool,
    writes_file: bool,
    only_reads: bool,
    interpreter: Option<&'static str>,
    has_other_language: bool,
}

/// The fields of one object, each under its name as the table spells it.
struct Fields<'i>(Vec<(String, &'i Value)>);

struct Guesser {
    name: Name,
    found: Vec<Guess>,
    limit: usize,
}

/// It stops once it has found more than `limit`.
pub(super) fn guesses(tool: &str, input: &Value, limit: usize) -> Vec<Guess> {
    let mut guesser = Guesser { name: Name::of(tool), found: Vec::new(), limit };
    match input {
        Value::String(_) | Value::Array(_) if guesser.name.runs => {
            guesser.object(&Map::from_iter([("input".to_owned(), input.clone())]), 0)
        }
        _ => guesser.value(input, 0),
    }
    guesser.found
}

/// Whether any guess could come of an input. It is found with one look at each key.
pub(super) fn has_telling_part(input: &Value) -> bool {
    match input {
        Value::Object(entries) => entries
            .iter()
            .any(|(key, value)| TELLING_KEYS.contains(plain(key).as_str()) || has_telling_part(value)),
        Value::Array(items) => items.iter().any(has_telling_part),
        Value::String(text) => is_patch(text) || is_unified_diff(text),
        _ => false,
    }
}

pub(super) fn is_harmless(tool: &str) -> bool {
    TABLE.harmless.contains(&plain(tool))
}

impl Guesser {
    fn value(&mut self, value: &Value, depth: usize) {
        match value {
            _ if depth > MAX_DEPTH || self.is_full() => {}
            Value::Object(entries) => self.object(entries, depth),
            Value::Array(items) => items.iter().for_each(|item| self.value(item, depth + 1)),
            Value::String(text) if !self.name.only_reads && is_patch(text) => {
                self.found.push(Guess::Patch(text.clone()))
            }
            Value::String(text) if !self.name.only_reads && is_unified_diff(text) => {
                let headers = text.lines().filter_map(|line| line.strip_prefix("+++ ")?.split('\t').next());
                let paths = headers.map(|path| path.strip_prefix("b/").unwrap_or(path).trim());
                for path in paths.filter(|path| is_path(path) && *path != "/dev/null") {
                    self.push(Guess::Edit { path: path.to_owned(), old: None, new: None });
                }
            }
            _ => {}
        }
    }

    fn object(&mut self, entries: &Map<String, Value>, depth: usize) {
        let parse = |(key, value): (&String, &Value)| {
            let text = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?;
            let key = Some(plain(key)).filter(|key| TABLE.wrappers.contains(key))?;
            Some((key, serde_json::from_str::<Value>(text).ok()?))
        };
        let parsed: Vec<_> = entries.iter().filter_map(parse).collect();
        let all = entries.iter().map(|(key, value)| (plain(key), value));
        let all = all.chain(parsed.iter().map(|(key, value)| (key.clone(), value)));
        let fields = Fields(all.filter(|(_, value)| !value.is_null()).collect());
        if !self.name.only_reads {
            self.commands(&fields);
            self.code(&fields);
            self.files_by_name(&fields);
        }
        self.files(&fields);
        fields.0.iter().for_each(|(_, value)| self.value(value, depth + 1));
    }

    fn commands(&mut self, fields: &Fields<'_>) {
        let arguments = fields.named(&TABLE.arguments).last().map(|value| match value {
            Value::String(text) => text.clone(),
            list => join_quoted(&words(list)),
        });
        // Each spelling gets a copy. One that is cut here is still past the limit for a script, and so is refused.
        let arguments = arguments.as_deref().map(|own| &own[..own.ceil_char_boundary(MAX_SCRIPT_BYTES)]);
        let with_arguments = |command: &str| format!("{command} {}", arguments.unwrap_or_default());
        let mut scripts = Vec::new();
        for (key, value) in fields.entries(&TABLE.commands).take(MAX_SPELLINGS) {
            match value.as_str() {
                Some(word) if !self.name.runs && is_sub_command(word, fields) => {}
                Some(command) => scripts.push(with_arguments(command)),
                None => scripts.extend(scripts_in(key, value)),
            }
        }
        let programs = fields.texts(&TABLE.programs).filter(|_| arguments.is_some() || self.name.runs);
        scripts.extend(programs.take(MAX_SPELLINGS).map(with_arguments));
        scripts.extend(fields.texts(&TABLE.maybe_commands).filter(|text| has_words(text)).map(str::to_owned));
        let has_code = fields.named(&TABLE.code).chain(fields.named(&TABLE.scripts)).next().is_some();
        if scripts.is_empty() && self.name.runs && !self.name.has_other_language && !has_code {
            let all = fields.entries(&TABLE.commands_by_name).flat_map(|(key, value)| scripts_in(key, value));
            scripts.extend(all.map(|text| run_by(self.name.interpreter.unwrap_or_default(), &text)));
        }
        self.add_scripts(scripts, fields);
    }

    fn code(&mut self, fields: &Fields<'_>) {
        let stated = fields.texts(&TABLE.languages).next().map(|language| interpreter(&plain(language)));
        let program = stated.unwrap_or(self.name.interpreter);
        // Beside a path, it is what that file is to hold.
        let is_run = self.name.runs || fields.named(&TABLE.paths).next().is_none();
        let may_be_shell = stated.is_none() && !self.name.has_other_language;
        let mut all = Vec::new();
        for (names, is_shell) in
            [(&TABLE.scripts, may_be_shell), (&TABLE.code, may_be_shell && self.name.runs)]
        {
            if let Some(program) = program.or(is_shell.then_some("")).filter(|_| is_run) {
                let texts = fields.named(names).flat_map(words);
                all.extend(texts.map(|text| run_by(program, &text)));
            }
        }
        // Code in no stated language is most often Python.
        let python = interpreter("python").filter(|_| program.is_none() && may_be_shell && self.name.runs);
        all.extend(
            python
                .into_iter()
                .flat_map(|python| fields.texts(&TABLE.code).map(move |text| run_by(python, text))),
        );
        self.add_scripts(all, fields);
    }

    fn add_scripts(&mut self, scripts: Vec<String>, fields: &Fields<'_>) {
        let folder = fields.texts(&TABLE.folders).find(|folder| is_path(folder));
        let texts = scripts.into_iter().filter(|text| !text.trim().is_empty());
        let room = (self.limit + 1).saturating_sub(self.found.len());
        self.found
            .extend(texts.take(room).map(|text| Guess::Script { text, folder: folder.map(str::to_owned) }));
    }

    fn files(&mut self, fields: &Fields<'_>) {
        // The path of an HTTP request is no file.
        let is_method = |value: &Value| {
            ["GET", "POST", "PUT", "PATCH", "DELETE"]
                .contains(&value.as_str().unwrap_or_default().to_uppercase().as_str())
        };
        if !self.name.writes_file
            && fields.0.iter().any(|(key, value)| key.ends_with("method") && is_method(value))
        {
            return;
        }
        let chooses =
            |verbs: &Words| fields.texts(&TABLE.sub_commands).any(|own| verbs.contains(&plain(own)));
        let (writes, text) = (chooses(&TABLE.writing), |names| fields.texts(names).next());
        let (content, old, new) = (text(&TABLE.contents), text(&TABLE.old_texts), text(&TABLE.new_texts));
        let has_text = [content, new].into_iter().flatten().any(|text| !text.is_empty());
        let is_view = chooses(&TABLE.reading) && !writes && (self.name.only_reads || !has_text);
        let has_change = [&TABLE.contents, &TABLE.new_texts, &TABLE.changes]
            .into_iter()
            .any(|names| fields.named(names).any(|value| !value.is_boolean()));
        if !(is_view || writes || self.name.writes_file || (has_change && !self.name.only_reads)) {
            return;
        }
        let mut paths: Vec<_> = fields.named(&TABLE.paths).flat_map(words).collect();
        if paths.is_empty() && self.name.writes_file {
            paths.extend(fields.texts(&TABLE.paths_by_name).map(str::to_owned));
        }
        if let Some(folder) = fields.texts(&TABLE.folders).find(|folder| is_path(folder)) {
            let relative = paths.iter().filter(|path| !path.starts_with(['/', '~'])).take(MAX_COPIES);
            paths.extend(relative.map(|path| format!("{folder}/{path}")).collect::<Vec<_>>());
        }
        for (number, path) in paths.into_iter().filter(|path| is_path(path)).enumerate() {
            let [content, old, new] =
                [content, old, new].map(|text| text.filter(|_| number < MAX_COPIES).map(str::to_owned));
            self.push(match content {
                _ if is_view => Guess::Read { path },
                Some(content) if new.is_none() => Guess::Write { path, content },
                _ => Guess::Edit { path, old, new },
            });
        }
    }

    /// As in `{"files": {"a.txt": "its text"}}`.
    fn files_by_name(&mut self, fields: &Fields<'_>) {
        let maps =
            fields.0.iter().filter(|(key, _)| key == "files").filter_map(|(_, value)| value.as_object());
        for (path, content) in maps.flatten().filter(|(path, _)| is_path(path)) {
            if let Some(content) = content.as_str() {
                self.push(Guess::Write { path: path.clone(), content: content.to_owned() });
            }
        }
    }

    fn push(&mut self, guess: Guess) {
        if !self.is_full() {
            self.found.push(guess);
        }
    }

    fn is_full(&self) -> bool {
        self.found.len() > self.limit
    }
}

impl Name {
    fn of(tool: &str) -> Self {
        // A server's name says little of any one of its tools.
        let tool = tool.rsplit("__").next().unwrap_or(tool);
        let mut spaced = String::new();
        for letter in tool[..tool.floor_char_boundary(MAX_NAME_BYTES)].chars() {
            if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
                spaced.push(' ');
            }
            spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        }
        let words: Vec<_> = spaced.split_whitespace().map(str::to_lowercase).collect();
        let has = |listed: &Words| words.iter().any(|word| listed.contains(word));
        let (runs, writes) = (has(&TABLE.running), has(&TABLE.writing));
        Self {
            runs,
            writes_file: writes && words.iter().any(|word| matches!(word.as_str(), "file" | "files")),
            only_reads: has(&TABLE.reading) && !runs && !writes,
            interpreter: words.iter().find_map(|word| interpreter(word)),
            has_other_language: has(&TABLE.other_languages),
        }
    }
}

impl<'i> Fields<'i> {
    fn named(&self, names: &'static Words) -> impl Iterator<Item = &'i Value> {
        self.entries(names).map(|(_, value)| value)
    }

    fn entries(&self, names: &'static Words) -> impl Iterator<Item = (&str, &'i Value)> {
        self.0.iter().filter(|(key, _)| names.contains(key)).map(|(key, value)| (key.as_str(), *value))
    }

    fn texts(&self, names: &'static Words) -> impl Iterator<Item = &'i str> {
        self.named(names).filter_map(Value::as_str)
    }
}

/// One word that chooses what the tool does, as an editor's `view` does.
fn is_sub_command(command: &str, fields: &Fields<'_>) -> bool {
    let is_word = command.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    let is_verb = [&TABLE.reading, &TABLE.writing, &TABLE.other_sub_commands]
        .iter()
        .any(|verbs| verbs.contains(&plain(command)));
    let has = |names| fields.named(names).next().is_some();
    is_word && !has(&TABLE.arguments) && (is_verb || has(&TABLE.paths))
}

/// A list holds commands or the words of one. The field's name tells which, unless the items say otherwise.
fn scripts_in(key: &str, value: &Value) -> Vec<String> {
    let own = words(value);
    let Some(items) = value.as_array() else { return own };
    let inner = items.iter().filter(|item| item.is_array()).map(|item| join_quoted(&words(item)));
    let mut scripts: Vec<_> = inner.collect();
    let is_plural =
        (key.ends_with('s') && !TABLE.arguments.iter().any(|own| own == key)) || key.ends_with("list");
    let starts_with_script = own.first().is_some_and(|first| has_words(first));
    let has_options = own.iter().any(|word| word.starts_with('-'));
    if !starts_with_script && (!is_plural || has_options || !own.iter().any(|item| has_words(item))) {
        scripts.push(join_quoted(&own));
    }
    scripts.extend(own.into_iter().filter(|_| is_plural || starts_with_script));
    scripts
}

/// A string, or the strings and numbers of a list.
fn words(value: &Value) -> Vec<String> {
    let word = |item: &Value| match item {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if value.is_array() => Some(number.to_string()),
        _ => None,
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(word).collect()
}

fn interpreter(language: &str) -> Option<&'static str> {
    TABLE.interpreters.get(language).map(String::as_str)
}

fn run_by(program: &str, code: &str) -> String {
    if program.is_empty() { code.to_owned() } else { format!("{program} {}", join_quoted(&[code])) }
}

fn is_patch(text: &str) -> bool {
    text.trim_start().starts_with("*** Begin Patch")
}

fn is_unified_diff(text: &str) -> bool {
    ["--- ", "diff --git "].iter().any(|start| text.trim_start().starts_with(start))
}

fn has_words(text: &str) -> bool {
    text.trim().contains(char::is_whitespace)
}

fn is_path(text: &str) -> bool {
    !text.trim().is_empty() && text.len() <= MAX_PATH_BYTES && !text.contains('\n') && !text.contains("://")
}

fn plain(word: &str) -> String {
    if word.len() > MAX_WORD_BYTES { String::new() } else { letters(word).collect() }
}
