//! Filling templates in: variables, `~`, braces, word splitting and globs.

use super::state::{ELEMENT, UNSET};
use super::template::{Piece, Template};
use super::{MAX_READINGS, Read, Reader};
use crate::policy::word::{ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

// Marks that last only until a word is split.
const OPEN: char = '\u{4}';
const COMMA: char = '\u{5}';
const CLOSE: char = '\u{6}';
const BREAK: char = '\u{7}';
/// Keeps a word that is nothing but empty quotes.
const KEPT: char = '\u{8}';

/// One value for each variable that may have several.
type Binding<'a> = Vec<(&'a str, &'a str)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// A command's word.
    Word,
    /// An assignment's value or a heredoc, where nothing is split or matched.
    Value,
}

impl Reader<'_> {
    /// Every list of words that the templates may stand for.
    pub(super) fn readings(&mut self, templates: &[Template]) -> Read<Vec<Vec<String>>> {
        let mut readings = Vec::new();
        for marked in self.fill_all(templates, Context::Word)? {
            let mut words = Vec::new();
            for word in marked {
                let expanded = expand_braces(word);
                self.spend(expanded.iter().map(|word| word.len() + 24).sum())?;
                let fields =
                    expanded.iter().flat_map(|word| word.split(BREAK)).filter(|field| !field.is_empty());
                words.extend(fields.map(|field| field.replace(KEPT, "")));
            }
            readings.push(words);
        }
        Ok(readings)
    }

    pub(super) fn values(&mut self, template: &Template) -> Read<Vec<String>> {
        Ok(self.fill_all(std::slice::from_ref(template), Context::Value)?.concat())
    }

    pub(super) fn values_with_globs(&mut self, template: &Template) -> Read<Vec<String>> {
        Ok(self.readings(std::slice::from_ref(template))?.concat())
    }

    fn fill_all(&mut self, templates: &[Template], context: Context) -> Read<Vec<Vec<String>>> {
        let variables = std::sync::Arc::clone(&self.state.variables);
        let mut bindings: Vec<Binding<'_>> = vec![Vec::new()];
        for piece in templates.iter().flat_map(|template| &template.0) {
            let (Piece::Variable { name, .. } | Piece::Array { name, .. }) = piece else { continue };
            let Some(values) =
                variables.get(name).filter(|_| bindings[0].iter().all(|(bound, _)| bound != name))
            else {
                continue;
            };
            if values.len() > 1 && bindings.len() * values.len() <= MAX_READINGS {
                let earlier = std::mem::take(&mut bindings);
                for binding in &earlier {
                    bindings.extend(
                        values
                            .iter()
                            .map(|value| [binding.as_slice(), &[(name.as_str(), value.as_str())]].concat()),
                    );
                }
            }
        }
        let fill_each = |binding: &Binding<'_>| {
            templates.iter().map(|template| self.fill(template, binding, context)).collect()
        };
        bindings.iter().map(fill_each).collect()
    }

    fn fill(&mut self, template: &Template, binding: &Binding<'_>, context: Context) -> Read<String> {
        let mut word = String::new();
        for (position, piece) in template.0.iter().enumerate() {
            let before = word.len();
            match piece {
                Piece::Quoted(text) => add_value(&mut word, text, true, context),
                Piece::Output { text, quoted } => add_value(&mut word, text, *quoted, context),
                Piece::Bare(text) => {
                    let rest = if position == 0 { self.add_home(&mut word, text) } else { text };
                    if context == Context::Word { add_bare(&mut word, rest) } else { word.push_str(rest) }
                }
                Piece::Variable { name, quoted: true, .. }
                    if name == "@" && context == Context::Word && self.state.positional.is_some() =>
                {
                    let arguments = self.state.positional.iter().flat_map(|arguments| arguments.iter());
                    let kept: Vec<_> = arguments.map(|argument| format!("{KEPT}{argument}")).collect();
                    word.push_str(&kept.join(&BREAK.to_string()));
                }
                Piece::Array { name, quoted } => {
                    let value = self.variable(name, binding).unwrap_or_else(|| SPLITS.to_string());
                    let elements = value.strip_prefix(ELEMENT).unwrap_or(&value).split(ELEMENT);
                    for (at, element) in
                        elements.filter(|_| !matches!(value.as_str(), "" | UNSET)).enumerate()
                    {
                        word.extend((at > 0).then_some(if context == Context::Word { BREAK } else { ' ' }));
                        // Quotes do not keep an unknown array in one word.
                        add_value(&mut word, element, *quoted && !element.contains(SPLITS), context);
                    }
                }
                Piece::Variable { name, default, quoted } => {
                    let is_alone = template.0.len() == 1 && context == Context::Word;
                    let value = match self.variable(name, binding) {
                        // As part of a word, nothing would turn `$dir/*` into `/*`.
                        Some(value) if value == UNSET => is_alone.then(String::new),
                        Some(value) if value.contains(ELEMENT) => Some(SPLITS.to_string()),
                        value => value,
                    };
                    let value = value.filter(|value| !value.is_empty() || default.is_none());
                    // A variable from the environment is taken to be one word.
                    let value = value.or_else(|| default.clone()).unwrap_or_else(|| COMPUTED.to_string());
                    let has_own_separators =
                        !quoted && context == Context::Word && self.state.variables.contains_key("IFS");
                    add_value(&mut word, if has_own_separators { "\u{1}" } else { &value }, *quoted, context);
                }
            }
            self.spend(word.len() - before)?;
        }
        Ok(word)
    }

    /// Every value that a variable has, as it is kept.
    pub(super) fn values_of(&self, name: &str) -> Vec<String> {
        self.state.variables.get(name).cloned().unwrap_or_else(|| vec![String::new()])
    }

    fn variable(&self, name: &str, binding: &Binding<'_>) -> Option<String> {
        if let Some((_, value)) = binding.iter().find(|(bound, _)| *bound == name) {
            return Some((*value).to_owned());
        }
        let arguments = self.state.positional.as_deref();
        match (self.state.variables.get(name).map(Vec::as_slice), name) {
            (Some([only]), _) => Some(only.clone()),
            (Some(_), _) | (_, "_" | "REPLY" | "OPTARG" | "BASH_REMATCH") => Some(SPLITS.to_string()),
            (_, "HOME") => Some(self.place.home().to_owned()),
            (_, "USER" | "LOGNAME") => self.user(),
            (_, "TMPDIR") => Some("/tmp".to_owned()),
            (_, "XDG_CONFIG_HOME") => Some(format!("{}/.config", self.place.home())),
            (_, "XDG_DATA_HOME") => Some(format!("{}/.local/share", self.place.home())),
            (_, "OLDPWD") => self.state.previous_directory.as_deref().map(str::to_owned),
            (_, "IFS") => Some(" ".to_owned()),
            (_, "PWD") => self.state.directory.as_deref().map(str::to_owned),
            (_, "@" | "*") => {
                Some(arguments.map_or_else(|| SPLITS.to_string(), |arguments| arguments.join(" ")))
            }
            _ => {
                let index = name.parse::<usize>().ok()?.checked_sub(1)?;
                Some(arguments.map_or_else(
                    || SPLITS.to_string(),
                    |arguments| arguments.get(index).cloned().unwrap_or_default(),
                ))
            }
        }
    }

    /// Adds the folder that a leading `~` or `~user` stands for, and returns the rest.
    fn add_home<'t>(&self, word: &mut String, text: &'t str) -> &'t str {
        let Some(rest) = text.strip_prefix('~') else { return text };
        let (user, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let folder = match user {
            "" => self.variable("HOME", &Vec::new()),
            "+" => self.variable("PWD", &Vec::new()),
            "-" => self.variable("OLDPWD", &Vec::new()),
            "root" => Some("/root".to_owned()),
            user if user.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter)) => {
                Some(format!("/home/{user}"))
            }
            _ => return text,
        };
        word.push_str(&folder.unwrap_or_else(|| COMPUTED.to_string()));
        rest
    }
}

fn add_value(word: &mut String, value: &str, quoted: bool, context: Context) {
    if context == Context::Value {
        return word.push_str(value);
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
}

fn add_bare(word: &mut String, text: &str) {
    let last_bracket = text.rfind(']');
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        word.push(match letter {
            '*' => ANY_TEXT,
            '?' => ANY_CHAR,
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

/// Braces that stand for too many words are computed.
fn expand_braces(word: String) -> Vec<String> {
    let (mut done, mut pending) = (Vec::new(), vec![word]);
    let mut steps = 0;
    while let Some(word) = pending.pop() {
        steps += word.len();
        if done.len() + pending.len() > MAX_READINGS || steps > 16 * super::MAX_SCRIPT_BYTES {
            return vec![SPLITS.to_string()];
        }
        // The innermost pair first. The order differs from the shell's, the words do not.
        let pair = word.find(CLOSE).map(|close| (word[..close].rfind(OPEN), close));
        match pair {
            Some((Some(open), close)) => {
                let (before, inside, after) = (&word[..open], &word[open + 1..close], &word[close + 1..]);
                pending.extend(
                    alternatives(inside)
                        .iter()
                        .rev()
                        .take(MAX_READINGS + 1)
                        .map(|choice| format!("{before}{choice}{after}")),
                );
            }
            Some((None, _)) => pending.push(word.replacen(CLOSE, "}", 1)),
            None => done.push(word.replace(OPEN, "{").replace(COMMA, ",")),
        }
    }
    done
}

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
