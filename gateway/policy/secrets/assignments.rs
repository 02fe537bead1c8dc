//! Secrets that only a name gives away, as in `DB_PASSWORD=…` in an environment file.

use std::ops::Range;

use super::looks::{is_plain_word, is_secret_pair, is_unnamed_key, is_variable_name};
use super::pairs;
use super::table::TABLE;

/// In the placeholders of such secrets.
pub const ID: &str = "env-secret";
const LONGEST_NAME: usize = 200;
/// A call names its files near its start.
pub(super) const MAX_INPUT_BYTES: usize = 4096;
/// How many words may stand between the two that name a command.
const MAX_WORDS_BETWEEN: usize = 4;

/// What a text is taken to be. The lines that a search has found in a settings file count in any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Other,
    /// It has variables, perhaps among code. Only `NAME=value` counts.
    Variables,
    /// It is a listing of variables, in which `NAME: value` counts too.
    Environment,
    /// `name = value` and `name: value` count too.
    Settings,
}

struct Assignment<'t> {
    name: &'t str,
    value: &'t str,
}

/// By the words of a call's input, so that it holds for any tool, and for code that opens a file.
pub fn content_of_result(input: &str) -> Content {
    let input = input[..input.floor_char_boundary(MAX_INPUT_BYTES)].replace("\\n", " ").to_lowercase();
    let words = input.split(|letter: char| !letter.is_alphanumeric() && !"._-/".contains(letter));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).map(last_name).collect();
    let mut has_listing = false;
    let (mut has_settings, mut has_code, mut has_printer) = (false, false, false);
    for (at, word) in words.iter().enumerate() {
        let later = &words[at + 1..words.len().min(at + 2 + MAX_WORDS_BETWEEN)];
        has_settings |= is_settings_file(word);
        has_code |= word.contains('.') && TABLE.code_files.has(word);
        has_printer |= TABLE.variable_printers.has_pair(word, later.first().unwrap_or(&""));
        let mut seconds =
            TABLE.environment_printers.iter().filter_map(|own| own.strip_prefix(word)?.strip_prefix(' '));
        has_listing |= seconds.any(|own| later.contains(&own));
    }
    match (has_settings, has_code, has_printer || has_listing) {
        (true, false, _) => Content::Settings,
        (false, false, _) if has_listing => Content::Environment,
        (false, _, false) => Content::Other,
        _ => Content::Variables,
    }
}

pub fn is_settings_file(path: &str) -> bool {
    let name = last_name(path);
    TABLE.settings_files.has(name) && !TABLE.example_files.has(name) && !TABLE.code_files.has(name)
}

/// The places of the values.
pub fn find(text: &str, content: Content) -> Vec<Range<usize>> {
    let (mut content_here, mut secrets, mut plain) = (content, Vec::new(), Vec::new());
    for line in text.lines() {
        if let Some(file) = heading(line) {
            content_here =
                if is_settings_file(file) { Content::Settings } else { content.min(Content::Variables) };
            continue;
        }
        let (content, line) = match split_file(line) {
            Some((file, rest)) if is_settings_file(file) => (Content::Settings, rest),
            _ => (content_here, line),
        };
        if content == Content::Other {
            continue;
        }
        let assignment = Assignment::read(line, content);
        let is_variable = assignment.as_ref().is_some_and(|own| is_variable_name(own.name));
        let mut rest = line;
        match assignment {
            Some(own)
                if is_secret_pair(own.name, own.value)
                    || (content == Content::Settings && is_unnamed_key(own.name, own.value)) =>
            {
                secrets.push(own.value);
                rest = &line[own.value.as_ptr().addr() - line.as_ptr().addr() + own.value.len()..];
            }
            Some(own) if is_plain_word(own.value) => plain.push(own.value),
            _ => {}
        }
        if is_variable || content > Content::Variables {
            secrets.extend(pairs::secrets_in(rest, is_variable || content == Content::Settings));
        }
    }
    // A password that is also the user's or the database's name is a default, and hiding it would hide those.
    plain.sort_unstable();
    let place = |value: &str| value.as_ptr().addr() - text.as_ptr().addr();
    let kept = secrets.into_iter().filter(|value| plain.binary_search(value).is_err());
    kept.map(|value| place(value)..place(value) + value.len()).collect()
}

/// The file that a search puts before a line, as in `.env:3:A=b` or `.env-3-A=b`, and the rest.
pub fn split_file(line: &str) -> Option<(&str, &str)> {
    let first = &line[..line.find([' ', '\t', '=', ':'])?];
    let is_numbered = |at: &usize| {
        let after = first[at + 1..].trim_start_matches(|letter: char| letter.is_ascii_digit());
        after.starts_with('-') && at + 1 + after.len() < first.len()
    };
    let end = match line[first.len()..].starts_with(':') {
        true => first.len(),
        false => first.match_indices('-').map(|(at, _)| at).take(16).find(is_numbered)?,
    };
    Some((&line[..end], &line[end + 1..])).filter(|(file, _)| file.contains(['.', '/']))
}

impl<'t> Assignment<'t> {
    fn read(line: &'t str, content: Content) -> Option<Self> {
        let line = without_margin(line);
        // `.netrc` has its settings as pairs of words.
        let mut words = line.split_whitespace();
        if content == Content::Settings
            && ["machine ", "login ", "password "].iter().any(|own| line.starts_with(own))
        {
            let value = words.find(|word| *word == "password").and_then(|_| words.next());
            if let Some(value) = value.filter(|value| !value.starts_with(['=', ':'])) {
                return Some(Self { name: "password", value });
            }
        }
        // `.npmrc` puts a registry before a name.
        let line =
            line.strip_prefix("//").and_then(|rest| rest.split_once("/:")).map_or(line, |(_, rest)| rest);
        let (is_in_quotes, line) = line.strip_prefix('"').map_or((false, line), |rest| (true, rest));
        let (name, rest) =
            line.split_at(line.find(|own: char| !own.is_ascii_alphanumeric() && !"_.-".contains(own))?);
        let is_variable = rest.starts_with('=') && !name.contains(|own: char| own.is_ascii_lowercase());
        let is_listed = content == Content::Environment && is_variable_name(name);
        if name.is_empty()
            || name.len() > LONGEST_NAME
            || (content < Content::Settings && !is_variable && !is_listed)
        {
            return None;
        }
        let is_one_string = is_in_quotes && !rest.starts_with('"');
        let rest = rest.trim_start_matches('"').trim_start().strip_prefix(['=', ':'])?;
        let text = rest.trim();
        let value = match text.chars().next()? {
            _ if is_one_string => text.trim_end_matches(',').strip_suffix('"')?,
            quote @ ('"' | '\'' | '`') => quoted(&text[1..], quote),
            '#' if rest.starts_with([' ', '\t']) => return None,
            _ if content == Content::Settings && is_variable => {
                before_next_variable(text.split(" #").next()?.split("\t#").next()?).trim_end()
            }
            _ => text.split_whitespace().next().filter(|word| !is_expression(word))?,
        };
        Some(Self { name, value })
    }
}

/// Without a line number, the mark of a diff, a comment or a list, and a keyword.
fn without_margin(line: &str) -> &str {
    let line = line.trim_start();
    let after_number = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let line = after_number.strip_prefix(['\t', '→', ':', '|', ' ', '-']).unwrap_or(line);
    let line = line.trim_start_matches([' ', '\t', '+', '-', '<', '>', '#', '|', '│', '\u{feff}']);
    ["export ", "declare -x ", "set ", "ENV "].iter().find_map(|own| line.strip_prefix(own)).unwrap_or(line)
}

/// `xargs` puts all assignments on one line.
fn before_next_variable(text: &str) -> &str {
    let starts_one = |at: &usize| {
        let word = text[at + 1..].split(' ').next().unwrap_or_default();
        word.split_once('=').is_some_and(|(name, _)| is_variable_name(name))
    };
    &text[..text.match_indices(' ').map(|(at, _)| at).find(starts_one).unwrap_or(text.len())]
}

/// Up to the closing quote, or to the end of the line.
fn quoted(text: &str, quote: char) -> &str {
    let mut is_escaped = false;
    let end = text.find(|letter| {
        let ends = letter == quote && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped && quote != '\'';
        ends
    });
    &text[..end.unwrap_or(text.len())]
}

/// Code that works a value out.
fn is_expression(word: &str) -> bool {
    let start = word.split(['(', '[']).next().unwrap_or_default();
    let is_name = start.chars().all(|letter| letter.is_ascii_alphabetic() || "_.:".contains(letter));
    word.ends_with([',', ';']) || (is_name && (start.len() < word.len() || start.contains('.')))
}

/// The file that the following lines are of, as `git diff` and `head` name it.
fn heading(line: &str) -> Option<&str> {
    line.strip_prefix("+++ ").or_else(|| line.strip_prefix("==> ")?.strip_suffix(" <=="))
}

fn last_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
