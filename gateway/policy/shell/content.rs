//! The exact bytes that flow through a command, for when they end up in a file.

use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::command::RecordedCommand;
use super::{Interpreter, Limited, STRING_BYTES};
use crate::policy::escapes::decode;
use crate::policy::word::{COMPUTED, without_globs};

/// They print nothing.
const SILENT: [&str; 8] = [":", "true", "false", "cd", "export", "set", "local", "umask"];

/// One stretch of what a command prints.
#[derive(Clone, Debug)]
pub(super) enum Content {
    Text(Arc<str>),
    /// What `echo` prints in bash, and in the shells in which it decodes escapes.
    Either([Arc<str>; 2]),
    /// By its resolved path.
    File(Arc<str>),
    Unknown,
}

pub(super) type Contents = Option<Rc<[Content]>>;

impl Content {
    /// A word's globs are taken to match nothing.
    pub fn text(text: &str) -> Self {
        Self::Text(without_globs(text).into())
    }
}

impl Interpreter<'_> {
    /// Reads something whose output goes to a file or a pipe, and returns that too.
    pub(super) fn capturing<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Limited<T>,
    ) -> Limited<(T, Vec<Content>)> {
        let outer = self.stdout.replace(Vec::new());
        let result = read(self)?;
        Ok((result, std::mem::replace(&mut self.stdout, outer).unwrap_or_default()))
    }

    /// Reads something whose output goes nowhere near the current capture.
    pub(super) fn uncaptured<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.stdout.take();
        let result = read(self);
        self.stdout = outer;
        result
    }

    pub(super) fn print(&mut self, command: &RecordedCommand<'_>) -> Limited {
        if self.stdout.is_none() || SILENT.contains(&command.name) {
            return Ok(());
        }
        let printed = self.content_of(command)?;
        self.keep(2 * STRING_BYTES * printed.len())?;
        self.stdout.get_or_insert_default().extend(printed);
        Ok(())
    }

    pub(super) fn input_content(&self) -> Vec<Content> {
        self.stdin.as_deref().map_or_else(|| vec![Content::Unknown], <[Content]>::to_vec)
    }

    pub(super) fn file_content(&self, name: &str) -> Limited<Content> {
        Ok(Content::File(self.resolve(name, self.state.directory.as_deref())?.text.into()))
    }

    fn content_of(&self, command: &RecordedCommand<'_>) -> Limited<Vec<Content>> {
        let (arguments, words) = (command.arguments, command.words());
        let operands = arguments.texts();
        Ok(match command.name {
            "echo" => vec![self.echoed(words)?],
            "printf" if arguments.has("-v") => Vec::new(),
            "printf" => vec![self.formatted(words.strip_prefix(&["--".to_owned()]).unwrap_or(words))?],
            "tee" => self.input_content(),
            "cat" if arguments.options.is_empty() => {
                let mut all = Vec::new();
                for name in operands.iter().copied().chain(operands.is_empty().then_some("-")) {
                    all.extend(if name == "-" {
                        self.input_content()
                    } else {
                        vec![self.file_content(name)?]
                    });
                    self.spend(STRING_BYTES * self.stdin.as_deref().map_or(0, <[Content]>::len))?;
                }
                all
            }
            // They print some of their input, mostly as it is.
            "cat" | "head" | "tail" | "sed" | "tr" | "envsubst" | "expand" if !arguments.has("-i") => {
                let has_script = command.name == "sed" && !arguments.has("-e");
                let files = operands
                    .iter()
                    .skip(has_script.into())
                    .filter(|_| !matches!(command.name, "tr" | "envsubst"));
                let mut all: Vec<_> = files.map(|name| self.file_content(name)).collect::<Limited<_>>()?;
                if all.is_empty() {
                    all = self.input_content();
                }
                all.push(Content::Unknown);
                all
            }
            "base64" if ["-d", "-D", "--decode"].iter().any(|option| arguments.has(option)) => {
                let Some([Content::Text(encoded)]) = self.stdin.as_deref().filter(|_| operands.is_empty())
                else {
                    return Ok(vec![Content::Unknown]);
                };
                self.keep(4 * encoded.len())?;
                let bytes = BASE64_STANDARD.decode(encoded.split_ascii_whitespace().collect::<String>());
                vec![
                    bytes.map_or(Content::Unknown, |bytes| {
                        Content::Text(String::from_utf8_lossy(&bytes).into())
                    }),
                ]
            }
            _ => vec![Content::Unknown],
        })
    }

    fn echoed(&self, words: &[String]) -> Limited<Content> {
        let is_flag = |word: &&String| {
            word.strip_prefix('-')
                .is_some_and(|own| !own.is_empty() && own.trim_matches(['n', 'e', 'E']).is_empty())
        };
        let (flags, words) = words.split_at(words.iter().take_while(is_flag).count());
        let has = |letter: char| flags.iter().any(|flag| flag.contains(letter));
        let text = words.join(" ") + if has('n') { "" } else { "\n" };
        self.keep(6 * text.len())?;
        Ok(match text.contains('\\') && !has('E') {
            true if has('e') => Content::text(&unescaped(&text)),
            true => Content::Either([&text, &unescaped(&text)].map(|text| without_globs(text).into())),
            false => Content::text(&text),
        })
    }

    /// As `printf` does it, without widths and precisions.
    fn formatted(&self, words: &[String]) -> Limited<Content> {
        let Some((format, values)) = words.split_first() else { return Ok(Content::Unknown) };
        let (mut values, mut text) = (values.iter(), String::new());
        self.keep(6 * values.clone().map(String::len).sum::<usize>())?;
        loop {
            self.keep(STRING_BYTES + 6 * format.len())?;
            let (mut rest, values_before) = (format.as_str(), values.len());
            while let Some((before, after)) = rest.split_once('%') {
                text.push_str(&unescaped(before));
                let mut letters = after
                    .trim_start_matches(|own: char| own.is_ascii_digit() || "-+ #.".contains(own))
                    .chars();
                match letters.next() {
                    Some('%') => text.push('%'),
                    Some('b') => text.extend(values.next().map(|value| unescaped(value))),
                    _ => text.extend(values.next().map(String::as_str)),
                }
                rest = letters.as_str();
            }
            text.push_str(&unescaped(rest));
            if values.len() == 0 || values.len() == values_before {
                return Ok(Content::text(&text));
            }
        }
    }
}

/// Decoding would end the text at a mark.
fn unescaped(text: &str) -> String {
    text.split(COMPUTED).map(decode).collect::<Vec<_>>().join(&COMPUTED.to_string())
}
