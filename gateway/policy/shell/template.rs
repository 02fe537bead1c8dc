//! Turning a parsed word into text and variables, and reading the commands inside it.

use std::borrow::Cow;

use super::destinations::SUBSTITUTED;
use super::output::SETTINGS;
use super::syntax::{Part, Script, Word};
use super::{Interpreter, Limited, Stream};
use crate::policy::budget::STEP;
use crate::policy::word::{COMPUTED, SPLITS};

/// A word whose substitutions have been read, and whose variables are still to be filled in.
#[derive(Debug, Default)]
pub(super) struct Template<'t>(pub Vec<Piece<'t>>);

#[derive(Debug)]
pub(super) enum Piece<'t> {
    /// Quoted or escaped text, which stands for itself.
    Quoted(&'t str),
    /// Text in which globs, braces and `~` count.
    Bare(&'t str),
    /// A substitution's output, which is split unless quoted.
    Output {
        text: String,
        quoted: bool,
    },
    Variable {
        name: &'t str,
        default: Option<Cow<'t, str>>,
        quoted: bool,
    },
    /// `${name[@]}`.
    Array {
        name: &'t str,
        quoted: bool,
    },
}

impl<'t> Template<'t> {
    pub fn prepend_variable(&mut self, name: &'t str) {
        self.0.insert(0, Piece::Variable { name, default: Some("".into()), quoted: true });
    }
}

impl Interpreter<'_> {
    pub(super) fn templates<'t>(&mut self, words: &'t [Word]) -> Limited<Vec<Template<'t>>> {
        words.iter().map(|word| self.template(word)).collect()
    }

    pub(super) fn template<'t>(&mut self, word: &'t [Part]) -> Limited<Template<'t>> {
        self.spend(STEP * (1 + word.len()))?;
        self.keep(size_of::<Template<'_>>() + size_of::<Piece<'_>>() * word.len())?;
        self.note_word(word)?;
        let mut pieces = Vec::with_capacity(word.len());
        for part in word {
            pieces.extend(self.piece(part)?);
        }
        Ok(Template(pieces))
    }

    /// Reads the commands in a word whose value does not matter.
    pub(super) fn effects(&mut self, word: &[Part]) -> Limited {
        self.spend(STEP * word.len())?;
        self.note_word(word)?;
        word.iter().try_for_each(|part| self.piece(part).map(drop))
    }

    fn piece<'t>(&mut self, part: &'t Part) -> Limited<Option<Piece<'t>>> {
        let unknown = |quoted| Piece::Output { text: SPLITS.to_string(), quoted };
        Ok(Some(match *part {
            Part::Bare(ref text) => Piece::Bare(text),
            Part::Quoted(ref text) => Piece::Quoted(text),
            Part::Variable { ref name, ref default, is_required, quoted } => {
                if is_required {
                    self.note_filled(name, true)?;
                }
                Piece::Variable { name, default: default.as_deref().map(Cow::from), quoted }
            }
            Part::VariableOrHome { ref name, ref rest, quoted } => {
                self.keep(self.place.home().len() + rest.len())?;
                Piece::Variable { name, default: Some(format!("{}{rest}", self.place.home()).into()), quoted }
            }
            Part::Array { ref name, quoted } => Piece::Array { name, quoted },
            Part::AssignedVariable { ref name, quoted } => self.forget(name).map(|()| unknown(quoted))?,
            Part::Output { ref script, quoted } => match self.substitution(script, &Stream::Nothing)? {
                Stream::Text(text) => {
                    self.keep(text.len())?;
                    Piece::Output { text: text.trim_end_matches('\n').to_owned(), quoted }
                }
                _ => unknown(quoted),
            },
            Part::Process { ref script, is_fed } => {
                match self.substitution(script, &if is_fed { Stream::Unknown } else { Stream::Nothing })? {
                    // There is nothing in it to judge.
                    Stream::Text(text) if *text == *SETTINGS => Piece::Quoted("/dev/null"),
                    _ => Piece::Quoted("/dev/fd/63"),
                }
            }
            Part::Number => Piece::Output { text: COMPUTED.to_string(), quoted: true },
            Part::Unknown { quoted } => unknown(quoted),
            Part::Effects(ref inner) => return self.effects(inner).map(|()| None),
            Part::Evaluated(ref spelt) => return self.note_evaluation(spelt).map(|()| None),
            Part::Unreadable(why) => return self.unreadable(why).map(|()| None),
        }))
    }

    /// Returns what the script prints.
    fn substitution(&mut self, script: &Script, input: &Stream) -> Limited<Stream> {
        let start = self.actions.len();
        self.substitutions += 1;
        let (output, printed) = self.nested(|shell| {
            shell.capturing(|shell| shell.in_subshell(|shell| shell.parsed_script(script, input)))
        })?;
        (self.substitutions, self.substituted) = (self.substitutions - 1, printed);
        self.note_output(start..self.actions.len(), SUBSTITUTED)?;
        Ok(output)
    }
}
