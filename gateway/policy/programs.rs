//! What common programs make of their arguments, from `policies/programs.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Program {
    names: Vec<String>,
    /// Options that take a value, beside those in the lists below.
    values: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Options whose value names a file to send, as `@file` or `field=@file`.
    pub attaches: Vec<String>,
    /// Options whose value is the folder to run in.
    pub chdir: Vec<String>,
    /// Options whose value is a shell script.
    pub scripts: Vec<String>,
    pub operands: Option<Access>,
    /// The last of several operands, unless an option of `writes` names the destination.
    pub last: Option<Access>,
    /// The first operand is not a file, unless one of these options stands in for it.
    pub text_first: Option<Vec<String>>,
    /// Options that make it write its operands.
    pub in_place: Vec<String>,
    /// `-abc` is one option, not three.
    pub long_flags: bool,
    pub runs: Option<Runs>,
    /// How many operands come before the command that it runs.
    pub skip: usize,
    /// Options with which it runs nothing.
    pub inert: Vec<String>,
    /// Subcommands after which the rest is a command, as in `uv run`.
    pub runs_after: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Access {
    Read,
    Write,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Runs {
    /// Its operands, with no more power than they have alone, so only they need an allow.
    Plainly,
    /// Its operands, in a way that needs an allow of its own.
    Command,
    /// Its operands, joined into a script.
    Script,
    /// A script given with `-c`, in a file, or on its input.
    Shell,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    harmless_variables: Vec<String>,
    steering_variables: Vec<String>,
    programs: Vec<Program>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/programs.toml")).expect("the built-in table is valid")
});
static BY_NAME: LazyLock<HashMap<&str, &Program>> = LazyLock::new(|| {
    TABLE
        .programs
        .iter()
        .flat_map(|program| program.names.iter().map(move |name| (name.as_str(), program)))
        .collect()
});
static UNKNOWN: LazyLock<Program> = LazyLock::new(Program::default);

pub(super) fn program(name: &str) -> &'static Program {
    BY_NAME.get(name).copied().unwrap_or(&UNKNOWN)
}

/// Whether setting the variable for one command leaves an allow standing.
pub(super) fn is_harmless_variable(name: &str) -> bool {
    TABLE.harmless_variables.iter().any(|own| own == name)
}

/// Whether setting the variable changes what later commands run.
pub(super) fn is_steering_variable(name: &str) -> bool {
    TABLE
        .steering_variables
        .iter()
        .any(|own| own.strip_suffix('*').map_or(own == name, |prefix| name.starts_with(prefix)))
}

/// A command's arguments, told apart.
#[derive(Debug, Default)]
pub(super) struct Arguments<'a> {
    /// Grouped letters are listed one by one.
    pub options: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand<'a> {
    pub text: &'a str,
    pub position: usize,
    /// It follows an option that the table does not know, so it may be that option's value.
    pub may_be_value: bool,
}

impl Program {
    pub fn split<'a>(&self, words: &'a [String]) -> Arguments<'a> {
        let mut arguments = Arguments::default();
        let mut words = words.iter().enumerate();
        let (mut options_ended, mut after_flag) = (false, false);
        while let Some((position, word)) = words.next() {
            let is_option = word.len() > 1
                && (word.starts_with('-') || (self.runs == Some(Runs::Shell) && word.starts_with('+')));
            if options_ended || !is_option {
                arguments.operands.push(Operand {
                    text: word,
                    position,
                    may_be_value: std::mem::take(&mut after_flag),
                });
                // What follows belongs to the command that is run.
                options_ended |= self.runs.is_some() && arguments.operands.len() > self.skip;
            } else if word == "--" {
                (options_ended, after_flag) = (true, false);
            } else {
                self.read_option(word, || words.next().map(|(_, value)| value.as_str()), &mut arguments);
                after_flag = arguments.options.last().is_some_and(|(_, value)| value.is_none());
            }
        }
        arguments
    }

    fn read_option<'a>(
        &self,
        word: &'a str,
        next: impl FnOnce() -> Option<&'a str>,
        arguments: &mut Arguments<'a>,
    ) {
        if word.starts_with("--") || self.long_flags || self.takes_value(word) {
            let (name, value) =
                word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let value = value.or_else(|| self.takes_value(name).then(next).flatten());
            return arguments.options.push((name.to_owned(), value));
        }
        for (at, letter) in word.char_indices().skip(1) {
            let name = format!("-{letter}");
            if self.takes_value(&name) {
                let rest = &word[at + letter.len_utf8()..];
                return arguments.options.push((name, if rest.is_empty() { next() } else { Some(rest) }));
            }
            arguments.options.push((name, None));
        }
    }

    fn takes_value(&self, option: &str) -> bool {
        [&self.values, &self.reads, &self.writes, &self.attaches, &self.chdir, &self.scripts]
            .into_iter()
            .flatten()
            .any(|own| own == option)
    }
}

impl<'a> Arguments<'a> {
    pub fn has_any(&self, names: &[String]) -> bool {
        self.options.iter().any(|(name, _)| names.contains(name))
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.options.iter().any(|(name, _)| name == wanted)
    }

    pub fn values_of(&self, names: &[String]) -> Vec<&'a str> {
        self.options.iter().filter(|(name, _)| names.contains(name)).filter_map(|(_, value)| *value).collect()
    }
}
