//! The lists that `xargs` and `parallel` take from their input or from a file.

use std::sync::Arc;

use super::content::Content;
use super::{Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::word::COMPUTED;

#[derive(Clone, Copy)]
pub(super) enum Separator {
    /// Quotes and backslashes keep an item together.
    Blanks,
    /// The same, but a whole line is one item.
    QuotedLines,
    /// Nothing else is special. `None` is for one that no word can hold, such as NUL.
    Letter(Option<char>),
}

/// A list's items, line by line.
pub(super) type Lines = [Vec<String>];

impl Separator {
    /// From the value of an option such as `-d`.
    pub fn spelt(text: &str) -> Self {
        Self::Letter(match text {
            "\\n" => Some('\n'),
            "\\t" => Some('\t'),
            _ => text.parse().ok(),
        })
    }
}

impl Interpreter<'_> {
    /// Hands `run` the list as the script tells it. What the model has written there is a further reading.
    pub(super) fn with_items(
        &mut self,
        input: &Stream,
        file: Option<&str>,
        separator: Separator,
        mut run: impl FnMut(&mut Self, &Lines) -> Limited,
    ) -> Limited {
        let file = file.filter(|name| *name != "-");
        let mut lines = match input {
            _ if file.is_some() => Vec::new(),
            Stream::Text(text) => self.split(text, separator)?,
            Stream::Names(names) => {
                self.keep(2 * size_of_words(names))?;
                names.iter().map(|name| vec![name.clone()]).collect()
            }
            _ => Vec::new(),
        };
        if !lines.is_empty() {
            return run(self, &lines);
        }
        let contents = match file {
            Some(name) => vec![self.file_content(name)?],
            None => self.input_content(),
        };
        run(self, &[vec![COMPUTED.to_string()]])?;
        for text in self.known_texts(contents)? {
            lines = self.split(&text, separator)?;
            self.further_reading(|shell| run(shell, &lines))?;
        }
        Ok(())
    }

    fn known_texts(&self, contents: Vec<Content>) -> Limited<Vec<Arc<str>>> {
        let mut texts = Vec::new();
        for content in contents {
            match content {
                Content::Text(text) => texts.push(text),
                Content::Either(both) => texts.extend(both),
                Content::File(path) => {
                    texts.extend(self.written.versions(&path, self.budget)?.into_iter().map(|own| own.text));
                }
                Content::Unknown => {}
            }
        }
        Ok(texts)
    }

    fn split(&self, text: &str, separator: Separator) -> Limited<Vec<Vec<String>>> {
        self.spend(16 * text.len())?;
        self.keep(2 * text.len())?;
        let (mut lines, end) =
            (Vec::new(), if let Separator::Letter(letter) = separator { letter } else { Some('\n') });
        for line in text.split(|letter| Some(letter) == end).map(|line| line.trim_end_matches(['\r', '\n'])) {
            let items = match separator {
                Separator::Letter(_) => (!line.is_empty()).then(|| line.to_owned()).into_iter().collect(),
                Separator::QuotedLines => self.unquoted(line.trim(), false)?,
                Separator::Blanks => self.unquoted(line, true)?,
            };
            if !items.is_empty() {
                self.keep(4 * STRING_BYTES)?;
                lines.push(items);
            }
        }
        Ok(lines)
    }

    fn unquoted(&self, line: &str, splits: bool) -> Limited<Vec<String>> {
        let (mut items, mut item, mut quote) = (Vec::new(), None::<String>, None);
        let mut letters = line.chars();
        while let Some(letter) = letters.next() {
            match (quote, letter) {
                (None, ' ' | '\t') if splits => {
                    self.keep(2 * STRING_BYTES)?;
                    items.extend(item.take());
                }
                (None, '\'' | '"') => (quote, _) = (Some(letter), item.get_or_insert_default()),
                (None, '\\') => item.get_or_insert_default().extend(letters.next()),
                (Some(open), _) if open == letter => quote = None,
                _ => item.get_or_insert_default().push(letter),
            }
        }
        items.extend(item);
        Ok(items)
    }
}
