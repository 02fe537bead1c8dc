//! Texts and their methods.

use std::rc::Rc;

use super::arguments::Arguments;
use super::lists::{bounds, slice_bounds};
use super::meaning::{Language, Meaning};
use super::tree::{Name, Node};
use super::value::Value;
use super::{Read, Reader, STEP};
use crate::policy::word::{self, COMPUTED};

/// A longer text that the program builds is unknown.
const MAX_BYTES: usize = 1 << 20;
/// The same, once the reading is coarse.
const MAX_COARSE_BYTES: usize = 4096;

impl Reader<'_> {
    pub(super) fn joined<S: AsRef<str>>(&mut self, parts: &[S]) -> Read<Value> {
        let length: usize = parts.iter().map(|part| part.as_ref().len()).sum();
        self.spend(STEP / 4 * parts.len())?;
        if length > if self.is_thorough() { MAX_BYTES } else { MAX_COARSE_BYTES } {
            return Ok(Value::Unknown);
        }
        self.hold(STEP + length)?;
        Ok(Value::text(&parts.iter().map(AsRef::as_ref).collect::<String>()))
    }

    pub(super) fn interpolate(&mut self, parts: &[Node]) -> Read<Value> {
        let values = parts.iter().map(|part| self.evaluate(part)).collect::<Read<Vec<_>>>()?;
        self.for_each_combination(&values, |reader, values| {
            reader.joined(&values.iter().map(Value::to_text).collect::<Vec<_>>())
        })
    }

    pub(super) fn join_items(&mut self, list: &Value, separator: &Name) -> Read<Value> {
        self.for_each(list, |reader, list| {
            let (items, _) = reader.items(list)?;
            reader.for_each_combination(&items, |reader, items| {
                let parts = items.iter().flat_map(|item| [Rc::clone(separator), item.to_text()]);
                reader.joined(&parts.skip(1).collect::<Vec<_>>())
            })
        })
    }

    pub(super) fn list_of_texts<S: AsRef<str>>(&mut self, texts: impl Iterator<Item = S>) -> Read<Value> {
        let (mut items, mut is_exact) = (Vec::new(), true);
        for text in texts {
            self.hold(STEP + text.as_ref().len())?;
            is_exact &= !word::is_computed(text.as_ref());
            items.push(Value::text(text.as_ref()));
        }
        self.new_list(items, is_exact)
    }

    /// As `printf` does it, without widths and precisions.
    pub(super) fn percent_format(&mut self, format: &str, values: &[Value]) -> Read<Value> {
        self.spend(STEP * format.matches('%').count() + format.len())?;
        let (mut parts, mut rest, mut unused) = (Vec::<Name>::new(), format, values.iter());
        while let Some((before, after)) = rest.split_once('%') {
            parts.push(before.into());
            let key = after.strip_prefix(['(', '{', '<']).and_then(|inner| inner.split_once([')', '}', '>']));
            let after_key = key.map_or(after, |(_, rest)| rest);
            let mut letters = after_key
                .trim_start_matches(|own: char| own.is_ascii_digit() || "-+ #.".contains(own))
                .chars();
            parts.push(match (key, if after.starts_with('{') { None } else { letters.next() }) {
                (None, Some('%')) => "%".into(),
                (Some((key, _)), _) => {
                    self.member(values.first().unwrap_or(&Value::Unknown), &Value::text(key))?.to_text()
                }
                _ => unused.next().unwrap_or(&Value::Unknown).to_text(),
            });
            // A key that is never closed would be looked for again.
            self.spend(if key.is_none() && after.starts_with(['(', '{', '<']) { after.len() } else { 0 })?;
            rest = if after.starts_with('{') { after_key } else { letters.as_str() };
        }
        parts.push(rest.into());
        self.joined(&parts)
    }

    /// As Python's `format` does it.
    fn brace_format(&mut self, format: &str, arguments: &Arguments) -> Read<Value> {
        let (mut parts, mut rest, mut count) = (Vec::<Name>::new(), format, 0);
        while let Some((before, after)) = rest.split_once('{') {
            self.spend(STEP * (2 + arguments.named.len()))?;
            parts.push(before.replace("}}", "}").into());
            if let Some(after) = after.strip_prefix('{') {
                parts.push("{".into());
                rest = after;
                continue;
            }
            let (field, after) = after.split_once('}').unwrap_or((after, ""));
            let value = match field.split([':', '!']).next().unwrap_or_default() {
                "" => arguments.at(count),
                key => key
                    .parse()
                    .map_or(arguments.named(&[key]).unwrap_or(&Value::Unknown), |at| arguments.at(at)),
            };
            parts.push(value.to_text());
            (rest, count) = (after, count + 1);
        }
        parts.push(rest.replace("}}", "}").into());
        self.joined(&parts)
    }

    pub(super) fn text_method(
        &mut self,
        text: &Name,
        name: &str,
        arguments: &Arguments,
    ) -> Read<Option<Value>> {
        let own = Value::Text(Rc::clone(text));
        let meaning = match name {
            "shellescape" => Some(Meaning::Quote),
            "shellsplit" => Some(Meaning::SplitWords),
            "unpack1" if arguments.at(0).to_text().starts_with('m') => Some(Meaning::Base64),
            _ => None,
        };
        // Ruby's open-uri.
        if matches!(name, "open" | "read") && text.contains("://") {
            return self.call_builtin(Meaning::request("GET"), &arguments.after(&own)).map(Some);
        }
        if let Some(meaning) = meaning {
            return self.call_builtin(meaning, &Arguments::of(vec![own])).map(Some);
        }
        let result = self.for_each_call(arguments, |reader, arguments| {
            reader.spend(4 * text.len())?;
            reader.one_text_method(text, name, arguments)
        })?;
        Ok(Some(result).filter(|result| *result != Value::Unset))
    }

    /// `Unset` for a method that is not known.
    fn one_text_method(&mut self, text: &Name, name: &str, arguments: &Arguments) -> Read<Value> {
        let own = Value::Text(Rc::clone(text));
        let (first, is_bare) = (arguments.at(0).as_literal(), arguments.positional.is_empty());
        let is_literal = own.as_literal().is_some();
        let is_trimmed =
            |letter: char| first.map_or(letter.is_whitespace(), |set| set.len() < 64 && set.contains(letter));
        match (name, first) {
            (
                "encode" | "decode" | "toString" | "to_s" | "to_str" | "to_sym" | "freeze" | "dup"
                | "valueOf",
                _,
            ) => Ok(own),
            ("host" | "hostname" | "request_uri" | "path", _) => self.url_member(text, name),
            ("join", _) if text.is_empty() && arguments.at(0).as_text().is_some() => {
                Ok(arguments.at(0).clone())
            }
            ("join", _) => self.join_items(arguments.at(0), text),
            ("format", _) => self.brace_format(text, arguments),
            ("concat", _) => {
                self.joined(&arguments.after(&own).positional.iter().map(Value::to_text).collect::<Vec<_>>())
            }
            ("strip" | "trim", _) => self.joined(&[text.trim_matches(is_trimmed)]),
            ("lstrip" | "trimStart", _) => self.joined(&[text.trim_start_matches(is_trimmed)]),
            ("rstrip" | "trimEnd" | "chomp", _) => self.joined(&[text.trim_end_matches(is_trimmed)]),
            ("removeprefix" | "delete_prefix", Some(start)) => {
                self.joined(&[text.strip_prefix(&**start).unwrap_or(text)])
            }
            ("removesuffix" | "delete_suffix", Some(end)) => {
                self.joined(&[text.strip_suffix(&**end).unwrap_or(text)])
            }
            ("lower" | "toLowerCase" | "downcase", _) => self.joined(&[text.to_lowercase()]),
            ("upper" | "toUpperCase" | "upcase", _) => self.joined(&[text.to_uppercase()]),
            ("splitlines" | "lines", _) => self.list_of_texts(text.lines()),
            ("split", _) if is_bare => self.list_of_texts(text.split_whitespace()),
            ("split", Some(separator)) if arguments.positional.len() == 1 => match &**separator {
                "" => self.list_of_texts(text.chars().map(String::from)),
                separator => self.list_of_texts(text.split(separator)),
            },
            ("replace" | "replaceAll" | "sub" | "gsub", Some(old))
                if !old.is_empty() && !word::is_glob(text) =>
            {
                let is_once = name == "sub" || (name == "replace" && self.language == Language::JavaScript);
                let new = arguments.at(1).to_text();
                self.spend(STEP * text.matches(&**old).count())?;
                let pieces = text.splitn(if is_once { 2 } else { usize::MAX }, &**old);
                self.joined(&pieces.flat_map(|piece| [&*new, piece]).skip(1).collect::<Vec<_>>())
            }
            ("startswith" | "startsWith" | "start_with?", Some(start)) if is_literal => {
                Ok(Value::Truth(text.starts_with(&**start)))
            }
            ("endswith" | "endsWith" | "end_with?", Some(end)) if is_literal => {
                Ok(Value::Truth(text.ends_with(&**end)))
            }
            ("includes" | "include?", Some(part)) if is_literal => Ok(Value::Truth(text.contains(&**part))),
            ("reverse" | "reversed" | "slice", _) if name != "slice" || arguments.positional == REVERSED => {
                self.joined(&[text.chars().rev().collect::<String>()])
            }
            ("slice" | "substring", _) if is_literal && text.is_ascii() => match slice_bounds(arguments) {
                Some((start, end)) => self.joined(&[&text[bounds(text.len(), start, end)]]),
                None => Ok(Value::Unknown),
            },
            _ => Ok(Value::Unset),
        }
    }
}

/// Python's `[::-1]`.
const REVERSED: [Value; 3] = [Value::Nothing, Value::Nothing, Value::Number(-1)];

/// The words that a shell's quoting gives, with nothing expanded.
pub fn split_words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote, mut letters) = (Vec::new(), None::<String>, None, line.chars());
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            _ if quote == Some(letter) => quote = None,
            ('\\', None | Some('"')) => word.get_or_insert_default().extend(letters.next()),
            ('"' | '\'', None) => (quote, word) = (Some(letter), word.or(Some(String::new()))),
            (_, None) if letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

/// As one word of a script. An unknown part has to stay outside single quotes to stay unknown.
pub fn quoted(text: &str) -> String {
    let inner = text.replace('\'', r"'\''").replace(COMPUTED, "'\"\0\"'");
    format!("'{}'", inner.replace(word::ANY_TEXT, "'*'").replace(word::ANY_CHAR, "'?'"))
}
