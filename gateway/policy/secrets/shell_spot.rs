//! Where in a shell script a place is: in which quotes, in which word, and after which others.
//!
//! It only chooses how a value is spelt there. The shell's reader then checks that the commands have stayed the same.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::str::Chars;

use super::table::TABLE;

const MAX_NESTING: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Quote {
    #[default]
    None,
    Single,
    Double,
    /// `$'…'`
    Escapes,
    /// A heredoc whose delimiter is not quoted.
    Expanded,
    Verbatim,
    Comment,
}

#[derive(Debug, Default)]
pub(super) struct Spot {
    pub quote: Quote,
    /// The earlier words of its command, without their quotes.
    pub words: Vec<String>,
    /// Its own word or heredoc so far, without quotes.
    pub word: String,
}

struct Heredoc {
    delimiter: String,
    quote: Quote,
    /// Of its command, as far as they come before it.
    words: Vec<String>,
}

impl Spot {
    /// At the end of `script`.
    pub fn after(script: &str) -> Self {
        let (mut spot, mut outer) = (Self::default(), Vec::<(Self, char)>::new());
        let (mut letters, mut heredocs) = (script.chars().peekable(), VecDeque::new());
        while let Some(letter) = letters.next() {
            match (spot.quote, letter) {
                (Quote::None | Quote::Comment, '\n') => {
                    spot = Self::default();
                    while let Some(heredoc) = heredocs.pop_front() {
                        if let Some(inside) = within(heredoc, &mut letters) {
                            return inside;
                        }
                    }
                }
                (Quote::Comment, _) => {}
                (Quote::Single | Quote::Escapes, '\'') | (Quote::Double, '"') => spot.quote = Quote::None,
                (Quote::None | Quote::Escapes, '\\') => {
                    spot.word.extend(letters.next().filter(|own| *own != '\n'))
                }
                (Quote::Double, '\\') => {
                    spot.word.push(letters.next_if(|own| "\\\"$`".contains(*own)).unwrap_or('\\'))
                }
                (Quote::None, '`' | ')') if outer.last().is_some_and(|(_, end)| *end == letter) => {
                    spot = outer.pop().map(|(own, _)| own).unwrap_or_default();
                }
                (Quote::None | Quote::Double, '`' | '$')
                    if outer.len() < MAX_NESTING && (letter == '`' || letters.next_if_eq(&'(').is_some()) =>
                {
                    outer.push((std::mem::take(&mut spot), if letter == '`' { '`' } else { ')' }));
                }
                (Quote::None, '$') if letters.next_if_eq(&'\'').is_some() => spot.quote = Quote::Escapes,
                (Quote::None, '\'') => spot.quote = Quote::Single,
                (Quote::None, '"') => spot.quote = Quote::Double,
                (Quote::None, '#') if spot.word.is_empty() => spot.quote = Quote::Comment,
                (Quote::None, ';' | '&' | '|' | '(' | ')') => spot = Self::default(),
                (Quote::None, '<') if letters.next_if_eq(&'<').is_some() => {
                    spot.end_word();
                    if letters.next_if_eq(&'<').is_none() && heredocs.len() < MAX_NESTING {
                        heredocs.push_back(heredoc(&mut letters, &spot.words));
                    }
                }
                (Quote::None, ' ' | '\t' | '<' | '>') => spot.end_word(),
                _ => spot.word.push(letter),
            }
        }
        spot
    }

    pub fn is_in_heredoc(&self) -> bool {
        matches!(self.quote, Quote::Expanded | Quote::Verbatim)
    }

    /// Whether its command has one of these programs, also behind a wrapper or with a version.
    pub fn runs(&self, programs: &[&str]) -> bool {
        let names = self.words.iter().filter_map(|word| word.rsplit('/').next());
        names
            .map(|name| name.trim_end_matches(|own: char| own.is_ascii_digit() || own == '.'))
            .any(|name| programs.contains(&name))
    }

    /// Whether its word is the code that a program is given.
    pub fn is_code(&self) -> bool {
        let takes_code =
            |word: &String| word.starts_with('-') && word.ends_with(['c', 'e', 'E', 'p']) || word == "--eval";
        self.is_in_heredoc() || self.words.last().is_some_and(takes_code)
    }

    /// The script that it is in, if its command runs that.
    pub fn inner_script(&self) -> Option<&str> {
        (self.is_code() && self.runs(&["sh", "bash", "zsh", "dash"])).then_some(&self.word)
    }

    /// The variable whose value it is in.
    pub fn variable(&self) -> Option<&str> {
        let word = self.word.strip_prefix("--env=").unwrap_or(&self.word);
        let is_option = self.word.starts_with("--env=")
            || self.words.last().is_some_and(|own| own == "-e" || own == "--env");
        let is_start =
            |own: &String| assigned(own).is_some() || TABLE.assigners.has(own) || own.starts_with('-');
        let after_env = self
            .words
            .iter()
            .rposition(|own| own == "env" || own.ends_with("/env"))
            .filter(|_| !self.runs(&["echo", "printf"]));
        let is_assignment = self.words[after_env.map_or(0, |at| at + 1)..].iter().all(is_start)
            || (is_option && self.runs(&["docker", "podman", "docker-compose"]));
        assigned(word).filter(|_| is_assignment && !self.is_in_heredoc() && self.quote != Quote::Comment)
    }

    fn end_word(&mut self) {
        if !self.word.is_empty() {
            self.words.push(std::mem::take(&mut self.word));
        }
    }
}

fn assigned(word: &str) -> Option<&str> {
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    word.split_once('=').map(|(name, _)| name).filter(is_name)
}

/// After its `<<`.
fn heredoc(letters: &mut Peekable<Chars<'_>>, words: &[String]) -> Heredoc {
    while letters.next_if(|letter| "- \t".contains(*letter)).is_some() {}
    let spelt: String =
        std::iter::from_fn(|| letters.next_if(|own| !own.is_whitespace() && !";&|<>()".contains(*own)))
            .collect();
    let delimiter = spelt.replace(['\'', '"', '\\'], "");
    let quote = if delimiter == spelt { Quote::Expanded } else { Quote::Verbatim };
    Heredoc { delimiter, quote, words: words.iter().take(MAX_NESTING).cloned().collect() }
}

/// Reads a heredoc's body. Returns the spot if the script ends in it.
fn within(Heredoc { delimiter, quote, words }: Heredoc, letters: &mut Peekable<Chars<'_>>) -> Option<Spot> {
    let (mut word, mut line_start) = (String::new(), 0);
    for letter in letters {
        if letter == '\n' {
            if word[line_start..].trim_start_matches('\t') == delimiter {
                return None;
            }
            line_start = word.len() + 1;
        }
        word.push(letter);
    }
    Some(Spot { quote, words, word })
}
