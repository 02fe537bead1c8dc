//! `Bash(…)` patterns.

use super::Reading;
use super::wildcard::wildcard_matches;
use crate::policy::action::Command;
use crate::policy::path::{Place, split_home};
use crate::policy::programs::{self, Arguments, Program};
use crate::policy::word::{self, ANY_TEXT};

#[derive(Debug)]
pub(super) struct CommandPattern {
    /// Without a final ` *`.
    text: String,
    /// More words may follow.
    open: bool,
    /// The pattern as a program with options and operands, unless it starts with a wildcard.
    shape: Option<Shape>,
}

#[derive(Debug)]
struct Shape {
    program: String,
    options: Vec<(String, Option<String>)>,
    operands: Vec<String>,
    open: bool,
}

/// A command in the forms that patterns are held against.
pub(super) struct Prepared<'a> {
    command: &'a Command,
    place: &'a Place,
    program: &'static Program,
    arguments: Arguments<'a>,
    /// With the assignments that can change what runs.
    as_written: [String; 2],
    /// Without assignments, and without the program's folder too.
    bare: [String; 2],
}

impl<'a> Prepared<'a> {
    pub fn new(command: &'a Command, place: &'a Place) -> Self {
        let program = programs::program(command.program());
        let rest = command.words.get(1..).unwrap_or_default();
        let words = command.words.join(" ");
        let assigned = |text: &str| {
            command
                .assignments
                .iter()
                .map(String::as_str)
                .chain((!text.is_empty()).then_some(text))
                .collect::<Vec<_>>()
                .join(" ")
        };
        // The source holds the command only when nothing in it expands.
        let source = if command.source.contains(['$', '`', '{']) || command.source.is_empty() {
            &words
        } else {
            &command.source
        };
        let by_name = std::iter::once(command.program())
            .chain(rest.iter().map(String::as_str))
            .collect::<Vec<_>>()
            .join(" ");
        Self {
            command,
            place,
            program,
            arguments: program.split(rest),
            as_written: [assigned(&words), assigned(source)],
            bare: [words, by_name],
        }
    }

    /// The ways to spell an operand: as it is, and as the file that it would name.
    fn operand_matches(&self, pattern: &str, operand: &str) -> bool {
        if wildcard_matches(pattern, operand) {
            return true;
        }
        if self.program.operands.is_none() {
            return pattern.strip_prefix('~').is_some_and(|rest| {
                operand.strip_prefix(self.place.home()).is_some_and(|own| wildcard_matches(rest, own))
            });
        }
        let path = self.place.resolve(operand, self.command.directory.as_deref()).text;
        // To name all that is in a folder is to name the folder.
        let path = path
            .strip_suffix(ANY_TEXT)
            .filter(|folder| folder.ends_with('/'))
            .map_or(&*path, |folder| if folder == "/" { folder } else { folder.trim_end_matches('/') });
        let pattern = if pattern == "/" { pattern } else { pattern.trim_end_matches('/') };
        match pattern.strip_prefix('~').or_else(|| pattern.strip_prefix("$HOME")) {
            Some(rest) => {
                let homes = [Some(self.place.home()), split_home(path).map(|(home, _)| home)];
                homes.into_iter().flatten().any(|home| wildcard_matches(&format!("{home}{rest}"), path))
            }
            None if pattern.starts_with('*') => false,
            None => {
                wildcard_matches(&self.place.resolve(pattern, self.command.directory.as_deref()).text, path)
            }
        }
    }
}

impl CommandPattern {
    pub fn new(specifier: &str) -> Self {
        let prefix = specifier.strip_suffix(":*").or_else(|| specifier.strip_suffix(" *"));
        let text = prefix.unwrap_or(specifier).trim_end().to_owned();
        Self { shape: Shape::new(&text, prefix.is_some()), open: prefix.is_some(), text }
    }

    pub fn matches(&self, command: &Prepared<'_>, reading: Reading) -> bool {
        let is_other_program = self
            .shape
            .as_ref()
            .is_some_and(|shape| !wildcard_matches(&shape.program, command.command.program()));
        if command.as_written[0].is_empty() || is_other_program {
            return false;
        }
        let fits = |line: &String| {
            wildcard_matches(&self.text, line)
                || (self.open && wildcard_matches(&format!("{} *", self.text), line))
        };
        match reading {
            Reading::AsWritten => command.as_written.iter().any(fits),
            Reading::Any => {
                command.as_written.iter().chain(&command.bare).any(fits)
                    || self.shape.as_ref().is_some_and(|shape| shape.matches(command))
            }
        }
    }
}

impl Shape {
    fn new(text: &str, open: bool) -> Option<Self> {
        let words: Vec<String> =
            text.split_whitespace().map(|word| word.trim_matches(['"', '\'']).to_owned()).collect();
        let (first, rest) = words.split_first().filter(|(first, _)| !first.contains(['*', '=']))?;
        let program = first.rsplit('/').next().unwrap_or_default().to_owned();
        let arguments = programs::program(&program).split(rest);
        // A wildcard inside an option has no meaning letter by letter.
        let is_plain = !rest.iter().any(|word| {
            word.starts_with('-') && word.split('=').next().is_some_and(|name| name.contains('*'))
        });
        let mut options: Vec<_> =
            arguments.options.into_iter().map(|(name, value)| (name, value.map(str::to_owned))).collect();
        options.extend((!is_plain).then(|| (String::new(), None)));
        let operands = arguments.operands.iter().map(|operand| operand.text.to_owned()).collect();
        Some(Self { program, options, operands, open: open || text.ends_with('*') })
    }

    /// Options count wherever they stand and however they are grouped.
    fn matches(&self, command: &Prepared<'_>) -> bool {
        let has_option = |(name, value): &(String, Option<String>)| {
            let fits = |own: &Option<&str>| {
                value.as_ref().is_none_or(|value| own.is_some_and(|own| wildcard_matches(value, own)))
            };
            command.arguments.options.iter().any(|(own_name, own_value)| own_name == name && fits(own_value))
        };
        if !self.options.iter().all(has_option) {
            return false;
        }
        let operands = &command.arguments.operands;
        if !self.open {
            let is_own = |(name, value): &(String, Option<&str>)| {
                value.is_some() || self.options.iter().any(|(own, _)| own == name)
            };
            if operands.len() != self.operands.len() || !command.arguments.options.iter().all(is_own) {
                return false;
            }
        }
        // Files come in any order. Subcommands come first, but for an unknown option's value.
        let mut may_skip = command.program.operands.is_some();
        let mut rest = operands.iter();
        self.operands.iter().all(|wanted| {
            if wanted == "*" {
                may_skip = true;
                return true;
            }
            let found =
                rest.by_ref().find_map(|operand| match command.operand_matches(wanted, operand.text) {
                    true => Some(true),
                    false if may_skip || (operand.may_be_value && !word::is_computed(operand.text)) => None,
                    false => Some(false),
                });
            found.unwrap_or_default()
        })
    }
}
