//! Filling templates in: variables, `~`, braces, word splitting and globs.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::state::{ELEMENT, UNSET};
use super::template::{Piece, Template};
use super::{Interpreter, Limited, MAX_READINGS, STRING_BYTES, size_of_words};
use crate::policy::budget::STEP;
use crate::policy::word::{ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

// Marks that last only until a word is split.
const OPEN: char = '\u{4}';
const COMMA: char = '\u{5}';
const CLOSE: char = '\u{6}';
const BREAK: char = '\u{7}';
/// Keeps a word that is nothing but empty quotes.
const KEPT: char = '\u{8}';

/// The work of marking one byte of a word, and of splitting the word there.
const BYTE_WORK: usize = 6;

/// One value for each variable that may have several.
type Binding<'a> = Vec<(&'a str, &'a str)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// A command's word.
    Word,
    /// An assignment's value or a heredoc, where nothing is split or matched.
    Value,
}

impl Interpreter<'_> {
    /// Every list of words that the templates may stand for.
    pub(super) fn expand_words(&self, templates: &[Template<'_>]) -> Limited<Vec<Vec<String>>> {
        let mut readings = Vec::new();
        for binding in self.bindings(templates)? {
            let mut words = Vec::with_capacity(templates.len());
            for template in templates {
                for word in self.expand_braces(self.fill(template, &binding, Context::Word)?)? {
                    self.spend(BYTE_WORK * word.len())?;
                    for field in word.split(BREAK).filter(|field| !field.is_empty()) {
                        self.keep(STRING_BYTES + field.len())?;
                        words.push(field.replace(KEPT, ""));
                    }
                }
            }
            readings.push(words);
        }
        Ok(readings)
    }

    pub(super) fn values(&self, template: &Template<'_>) -> Limited<Vec<String>> {
        let bindings = self.bindings(std::slice::from_ref(template))?;
        self.keep(STRING_BYTES * bindings.len())?;
        bindings.iter().map(|binding| self.fill(template, binding, Context::Value)).collect()
    }

    pub(super) fn values_with_globs(&self, template: &Template<'_>) -> Limited<Vec<String>> {
        Ok(self.expand_words(std::slice::from_ref(template))?.into_iter().flatten().collect())
    }

    /// Every combination of values. A variable that would make too many of them is left unknown in those, and each of
    /// its values is tried once.
    fn bindings(&self, templates: &[Template<'_>]) -> Limited<Vec<Binding<'_>>> {
        let mut bindings: Vec<Binding<'_>> = vec![Vec::new()];
        let mut left_out = BTreeMap::new();
        for piece in templates.iter().flat_map(|template| &template.0) {
            let (Piece::Variable { name, .. } | Piece::Array { name, .. }) = *piece else { continue };
            self.spend(STEP + name.len())?;
            let Some((name, values)) = self.state.variables.get_key_value(name) else { continue };
            if values.len() < 2 || bindings[0].iter().any(|(bound, _)| *bound == &**name) {
                continue;
            }
            if bindings.len() * values.len() > MAX_READINGS {
                left_out.insert(&**name, values);
                continue;
            }
            self.spend(STEP * bindings.len() * values.len())?;
            for binding in std::mem::take(&mut bindings) {
                bindings.extend(values.iter().map(|value| with(&binding, name, value)));
            }
        }
        let first = bindings[0].clone();
        for (name, values) in left_out {
            self.keep(values.len() * (STRING_BYTES + size_of_val(&*first)))?;
            bindings.extend(values.iter().map(|value| with(&first, name, value)));
        }
        Ok(bindings)
    }

    fn fill(&self, template: &Template<'_>, binding: &Binding<'_>, context: Context) -> Limited<String> {
        self.spend(3 * STEP)?;
        let mut word = String::new();
        for (position, piece) in template.0.iter().enumerate() {
            match piece {
                Piece::Quoted(text) => self.add_value(&mut word, text, true, context)?,
                Piece::Output { text, quoted } => self.add_value(&mut word, text, *quoted, context)?,
                Piece::Bare(text) => {
                    self.charge_text(text, context)?;
                    let rest = if position == 0 { self.add_home(&mut word, text)? } else { text };
                    if context == Context::Word { add_bare(&mut word, rest) } else { word.push_str(rest) }
                }
                Piece::Variable { name: "@", quoted: true, .. }
                    if context == Context::Word
                        && let Some(arguments) = &self.state.positional =>
                {
                    for (at, argument) in arguments.iter().enumerate() {
                        self.charge_text(argument, context)?;
                        word.extend((at > 0).then_some(BREAK).into_iter().chain([KEPT]));
                        word.push_str(argument);
                    }
                }
                Piece::Array { name, quoted } => {
                    let value = self.variable(name, binding)?.unwrap_or_else(|| SPLITS.to_string().into());
                    let elements = value.strip_prefix(ELEMENT).unwrap_or(&value).split(ELEMENT);
                    for (at, element) in elements.filter(|_| !matches!(&*value, "" | UNSET)).enumerate() {
                        word.extend((at > 0).then_some(if context == Context::Word { BREAK } else { ' ' }));
                        // Quotes do not keep an unknown array in one word.
                        self.add_value(&mut word, element, *quoted && !element.contains(SPLITS), context)?;
                    }
                }
                Piece::Variable { name, default, quoted } => {
                    let is_alone = template.0.len() == 1 && context == Context::Word;
                    let value = match self.variable(name, binding)? {
                        // As part of a word, nothing would turn `$dir/*` into `/*`.
                        Some(value) if value == UNSET => is_alone.then(Cow::default),
                        Some(value) if value.contains(ELEMENT) => Some(SPLITS.to_string().into()),
                        value => value,
                    };
                    let value = value.as_deref().filter(|value| !value.is_empty() || default.is_none());
                    // A variable from the environment is taken to be one word.
                    let value = value.or(default.as_deref()).unwrap_or("\0");
                    let has_own_separators =
                        !quoted && context == Context::Word && self.state.variables.contains_key("IFS");
                    self.add_value(
                        &mut word,
                        if has_own_separators { "\u{1}" } else { value },
                        *quoted,
                        context,
                    )?;
                }
            }
        }
        Ok(word)
    }

    fn charge_text(&self, text: &str, context: Context) -> Limited {
        self.spend(STEP / 2 + if context == Context::Word { BYTE_WORK * text.len() } else { 0 })?;
        self.keep(2 + text.len())
    }

    fn add_value(&self, word: &mut String, value: &str, quoted: bool, context: Context) -> Limited {
        self.charge_text(value, context)?;
        if context == Context::Value {
            word.push_str(value);
            return Ok(());
        }
        word.extend(quoted.then_some(KEPT));
        word.extend(value.chars().map(|letter| match letter {
            SPLITS if quoted => COMPUTED,
            OPEN..=KEPT => COMPUTED,
            _ if quoted => letter,
            ' ' | '\t' | '\n' => BREAK,
            '*' => ANY_TEXT,
            '?' => ANY_CHAR,
            other => other,
        }));
        Ok(())
    }

    fn variable<'v>(&'v self, name: &str, binding: &Binding<'v>) -> Limited<Option<Cow<'v, str>>> {
        let value = match binding.iter().find(|(bound, _)| *bound == name) {
            Some((_, value)) => Some(Cow::from(*value)),
            None => self.unbound_variable(name),
        };
        // Joining the arguments takes a step for each.
        let joined = self.state.positional.as_deref().filter(|_| matches!(name, "@" | "*"));
        let length = name.len() + value.as_deref().map_or(0, str::len);
        self.spend(STEP + length + joined.map_or(0, |arguments| 8 * arguments.len()))?;
        Ok(value)
    }

    pub(super) fn unbound_variable(&self, name: &str) -> Option<Cow<'_, str>> {
        let (arguments, unknown) = (self.state.positional.as_deref(), || SPLITS.to_string().into());
        Some(match (self.state.variables.get(name).map(|values| &**values), name) {
            (Some([only]), _) => only.into(),
            (Some(_), _) | (_, "_" | "REPLY" | "OPTARG" | "BASH_REMATCH") => unknown(),
            (_, "HOME") => self.machine_values.note(self.place.home()).into(),
            (_, "USER" | "LOGNAME") => self.user()?.into(),
            (_, "TMPDIR") => "/tmp".into(),
            (_, "XDG_CONFIG_HOME") => format!("{}/.config", self.place.home()).into(),
            (_, "XDG_DATA_HOME") => format!("{}/.local/share", self.place.home()).into(),
            (_, "OLDPWD") => self.machine_values.note(self.state.previous_directory.as_deref()?).into(),
            (_, "IFS") => " ".into(),
            (_, "PWD") => self.machine_values.note(self.state.directory.as_deref()?).into(),
            (_, "@" | "*") => arguments.map_or_else(unknown, |arguments| arguments.join(" ").into()),
            // Git Bash has the variables of Windows.
            _ if self.place.is_windows()
                && name.len() > 2
                && let Some(value) = self.usual_variable(name) =>
            {
                self.machine_values.note(value).into()
            }
            _ => {
                let index = name.parse::<usize>().ok()?.checked_sub(1)?;
                arguments.map_or_else(unknown, |all| all.get(index).map(Cow::from).unwrap_or_default())
            }
        })
    }

    /// Adds the folder that a leading `~` or `~user` stands for, and returns the rest.
    fn add_home<'t>(&self, word: &mut String, text: &'t str) -> Limited<&'t str> {
        let Some(rest) = text.strip_prefix('~') else { return Ok(text) };
        let (user, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let folder = match user {
            "" => self.unbound_variable("HOME"),
            "+" => self.unbound_variable("PWD"),
            "-" => self.unbound_variable("OLDPWD"),
            "root" => Some("/root".into()),
            user if user.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter)) => {
                Some(format!("/home/{user}").into())
            }
            _ => return Ok(text),
        };
        let folder = folder.unwrap_or_else(|| COMPUTED.to_string().into());
        self.keep(folder.len())?;
        word.push_str(&folder);
        Ok(rest)
    }

    fn expand_braces(&self, word: String) -> Limited<Vec<String>> {
        if !word.bytes().any(|byte| (OPEN..=CLOSE).contains(&char::from(byte))) {
            return Ok(vec![word]);
        }
        let (mut done, mut pending) = (Vec::new(), vec![word]);
        while let Some(word) = pending.pop() {
            self.spend(4 * STEP + word.len())?;
            // The innermost pair first. The order differs from the shell's, the words do not.
            match word.find(CLOSE).map(|close| (word[..close].rfind(OPEN), close)) {
                Some((Some(open), close)) => {
                    let (before, inside, after) = (&word[..open], &word[open + 1..close], &word[close + 1..]);
                    let choices = alternatives(inside);
                    self.spend(size_of_words(&choices))?;
                    self.keep((choices.len() - 1) * (STRING_BYTES + before.len() + after.len()))?;
                    pending.extend(choices.iter().rev().map(|choice| [before, choice, after].concat()));
                }
                Some((None, _)) => pending.push(word.replacen(CLOSE, "}", 1)),
                None => done.push(word.replace(OPEN, "{").replace(COMMA, ",")),
            }
        }
        Ok(done)
    }
}

fn with<'a>(binding: &Binding<'a>, name: &'a str, value: &'a str) -> Binding<'a> {
    [binding.as_slice(), &[(name, value)]].concat()
}

const MAX_IPV6_BYTES: usize = 46;

fn add_bare(word: &mut String, text: &str) {
    let last_bracket = text.rfind(']');
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        word.push(match letter {
            '*' => ANY_TEXT,
            '?' => ANY_CHAR,
            '[' if starts_ipv6_host(word, &text[at + 1..]) => '[',
            '[' if last_bracket.is_some_and(|end| end > at + 1) => {
                letters.by_ref().skip(1).find(|(_, letter)| *letter == ']');
                ANY_CHAR
            }
            '{' => OPEN,
            ',' => COMMA,
            '}' => CLOSE,
            OPEN..=KEPT => COMPUTED,
            other => other,
        });
    }
}

/// As in `http://[::1]` and `[::1]:80`, which match no file and so stay as they are.
fn starts_ipv6_host(before: &str, rest: &str) -> bool {
    let length = rest.bytes().take(MAX_IPV6_BYTES).position(|byte| byte == b']');
    let Some((address, after)) = length.map(|length| rest.split_at(length)) else { return false };
    let has_port =
        after.strip_prefix("]:").is_some_and(|port| port.starts_with(|own: char| own.is_ascii_digit()));
    (has_port || before.ends_with("://")) && address.parse::<core::net::Ipv6Addr>().is_ok()
}

/// What the text between two braces stands for.
fn alternatives(inside: &str) -> Vec<String> {
    if inside.contains(COMMA) {
        return inside.split(COMMA).map(str::to_owned).collect();
    }
    match inside.split_once("..").map(|(from, to)| (from.as_bytes(), to.as_bytes())) {
        Some((&[from], &[to])) if from.is_ascii_alphanumeric() && to.is_ascii_alphanumeric() => {
            (from.min(to)..=from.max(to)).map(|letter| char::from(letter).to_string()).collect()
        }
        Some(([from, ..], _)) if from.is_ascii_digit() => vec![COMPUTED.to_string()],
        _ => vec![format!("{{{inside}}}")],
    }
}
