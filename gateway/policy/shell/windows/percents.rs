//! The `%variables%` of `cmd`, its arguments and the variables of its loops.

use super::environment::split_name;
use crate::policy::budget::STEP;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, size_of_words};
use crate::policy::word::{COMPUTED, is_computed};

/// How far the end of a variable is looked for.
const MAX_VARIABLE_BYTES: usize = 128;

/// What a script knows beside the environment.
#[derive(Default)]
pub struct Percents {
    /// `%0` and on. It is empty on a command line.
    pub arguments: Vec<String>,
    pub loop_values: Vec<(char, String)>,
}

impl Interpreter<'_> {
    /// Fills in what is known when a statement starts, and leaves the rest.
    pub(super) fn before_parsing(&self, text: &str, known: &Percents) -> Limited<Vec<String>> {
        self.filled(text, &['%'], |rest| {
            let is_file = !known.arguments.is_empty();
            let argument = |digit: char| {
                known.arguments.get(digit.to_digit(10)? as usize).map(String::as_str).or(Some("\0"))
            };
            match rest.as_bytes() {
                [_, b'%', ..] if is_file => Ok(Some((2, vec!["%".to_owned()]))),
                [_, b'*', ..] if is_file => {
                    self.keep(size_of_words(&known.arguments))?;
                    Ok(Some((
                        2,
                        vec![
                            known.arguments[1..]
                                .iter()
                                .map(|word| quoted(word))
                                .collect::<Vec<_>>()
                                .join(" "),
                        ],
                    )))
                }
                _ if is_file && let Some(found) = self.modified(rest, argument)? => Ok(Some(found)),
                _ => Ok(self.variable_at(rest)?.filter(|(_, values)| !values.is_empty())),
            }
        })
    }

    /// Fills in the rest when a command runs: what the same statement has set, `!names!`, and loops' variables.
    pub(super) fn with_percents(&self, text: &str, known: Option<&Percents>) -> Limited<Vec<String>> {
        self.filled(text, if known.is_some() { &['%', '!'] } else { &['%'] }, |rest| {
            let loops = known.map_or(&[][..], |known| &known.loop_values);
            self.spend(STEP * loops.len())?;
            let of_loop =
                |letter: char| loops.iter().rfind(|(own, _)| *own == letter).map(|(_, value)| value.as_str());
            let variable = self.variable_at(rest)?;
            if rest.starts_with('%')
                && variable.as_ref().is_none_or(|(_, values)| values.is_empty())
                && let Some(found) = self.modified(rest, of_loop)?
            {
                return Ok(Some(found));
            }
            Ok(variable.map(|(length, values)| {
                (length, if values.is_empty() { vec![COMPUTED.to_string()] } else { values })
            }))
        })
    }

    /// `replace` gets the text from a mark on, and gives how much of that it replaces, and by which values.
    fn filled(
        &self,
        text: &str,
        marks: &[char],
        replace: impl Fn(&str) -> Limited<Option<(usize, Vec<String>)>>,
    ) -> Limited<Vec<String>> {
        self.spend(4 * (STEP + text.len()))?;
        let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(offset) = text[at..].find(marks) {
            self.spend(8 * STEP)?;
            at += offset;
            let Some((length, values)) = replace(&text[at..])? else {
                at += 1;
                continue;
            };
            self.keep(4 * STRING_BYTES + size_of_words(&values))?;
            pieces.extend([vec![text[start..at].to_owned()], values]);
            (start, at) = (at + length, at + length);
        }
        pieces.push(vec![text[start..].to_owned()]);
        let choices: Vec<_> = pieces.iter().map(Vec::as_slice).collect();
        let joined = |texts: Vec<&String>| {
            self.keep(STRING_BYTES + 2 * texts.iter().map(|text| text.len()).sum::<usize>())?;
            Ok(texts.into_iter().map(String::as_str).collect())
        };
        self.combinations(&choices)?.into_iter().map(joined).collect()
    }

    /// For `%name%` or `!name!`. One that is cut or changed, as in `%name:~1%`, is unknown.
    fn variable_at(&self, text: &str) -> Limited<Option<(usize, Vec<String>)>> {
        let end = text.bytes().skip(1).take(MAX_VARIABLE_BYTES).position(|byte| byte == text.as_bytes()[0]);
        let Some(inside) = end.map(|end| &text[1..=end]) else { return Ok(None) };
        let (name, change) = inside.split_once(':').unwrap_or((inside, ""));
        let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.()".contains(letter));
        if !is_name {
            return Ok(None);
        }
        let values = self.environment(name)?;
        let changed = |value: &String| match change.split_once('=') {
            _ if change.is_empty() => Ok(backslashes(value, self.place.home())),
            Some((old, new)) if !old.is_empty() && !old.starts_with(['*', '~']) => {
                self.keep(value.matches(old).count() * new.len()).map(|()| value.replace(old, new))
            }
            _ => Ok(COMPUTED.to_string()),
        };
        Ok(Some((inside.len() + 2, values.iter().map(changed).collect::<Limited<_>>()?)))
    }

    /// For `%1`, `%~dp0`, `%a` and their like.
    fn modified<'v>(
        &self,
        text: &str,
        value_of: impl Fn(char) -> Option<&'v str>,
    ) -> Limited<Option<(usize, Vec<String>)>> {
        let Some(rest) = text[1..].strip_prefix('~') else {
            let found = text[1..].chars().next().and_then(|name| Some((name, value_of(name)?)));
            return Ok(found.map(|(name, value)| (1 + name.len_utf8(), vec![quoted(value)])));
        };
        let count =
            rest.bytes().take(9).take_while(|byte| b"fdpnxsatz".contains(&byte.to_ascii_lowercase())).count();
        let named = |at: usize| rest[at..].chars().next().and_then(|name| Some((at, name, value_of(name)?)));
        let Some((at, name, value)) = (0..=count).rev().find_map(named) else { return Ok(None) };
        let has = |letter: char| rest[..at].to_ascii_lowercase().contains(letter);
        let whole = match self.file_name(value)? {
            Some(file) if at > 0 && !is_computed(value) => backslashes(&self.full_name(&file)?, "/"),
            _ => value.to_owned(),
        };
        let (folder, last) = split_name(&whole);
        let (stem, end) = last.split_at(last.rfind('.').unwrap_or(last.len()));
        let (drive, folder) = folder.split_at(folder.find(':').map_or(0, |at| at + 1));
        let parts =
            [('d', drive), ('p', folder.trim_end_matches('\\')), ('p', "\\"), ('n', stem), ('x', end)];
        let value = match parts
            .iter()
            .filter(|(letter, _)| has(*letter))
            .map(|(_, part)| *part)
            .collect::<String>()
        {
            _ if ['a', 't', 'z'].into_iter().any(has) => COMPUTED.to_string(),
            parts if parts.is_empty() || is_computed(value) => whole.clone(),
            parts => parts,
        };
        Ok(Some((2 + at + name.len_utf8(), vec![value])))
    }
}

fn quoted(word: &str) -> String {
    if word.contains(char::is_whitespace) { format!("\"{word}\"") } else { word.to_owned() }
}

/// A path below `folder` that starts with a slash would be taken for a switch.
fn backslashes(value: &str, folder: &str) -> String {
    if value.starts_with(folder) { value.replace('/', "\\") } else { value.to_owned() }
}
