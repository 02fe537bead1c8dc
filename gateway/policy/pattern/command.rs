//! `Bash(…)` patterns.

use super::reading::Reading;
use crate::policy::action::Command;
use crate::policy::budget::{Budget, STEP};
use crate::policy::path::{Place, split_home};
use crate::policy::programs::{self, Arguments, Flag, Runs};
use crate::policy::wildcard::wildcard_matches;
use crate::policy::word::{self, ANY_TEXT};

#[derive(Clone, Debug)]
pub(super) struct CommandPattern {
    /// Without a final ` *`.
    pub text: String,
    /// The text with its final ` *`, if more words may follow.
    pub open: Option<String>,
    /// The pattern as a program with options and operands, unless it starts with a wildcard.
    shape: Option<Shape>,
    /// For a pattern such as `sudo rm -rf *`, the part that `sudo` runs.
    inner: Option<Box<Self>>,
}

#[derive(Clone, Debug)]
struct Shape {
    program: String,
    options: Vec<WantedOption>,
    /// Each with whether it may be the value of the option before it.
    operands: Vec<(String, bool)>,
    has_subcommand: bool,
    open: bool,
}

#[derive(Clone, Debug)]
struct WantedOption {
    name: String,
    spelt: String,
    value: Option<String>,
}

/// A command in the forms that patterns are held against.
pub(super) struct Prepared<'a> {
    command: &'a Command,
    place: &'a Place,
    budget: Option<&'a Budget>,
    program: String,
    arguments: Arguments<'a>,
    /// With the assignments that can change what runs.
    as_written: [String; 2],
    /// Without assignments, the program's folder, or options before the subcommand.
    bare: Vec<String>,
}

impl<'a> Prepared<'a> {
    pub fn new(command: &'a Command, place: &'a Place, budget: Option<&'a Budget>) -> Self {
        let (program, arguments) = (command.program(), command.arguments());
        let rest = command.words.get(1..).unwrap_or_default();
        let by_name = |rest: &[String]| rest.iter().fold(program.clone(), |line, word| line + " " + word);
        let mut bare = vec![command.words.join(" "), by_name(rest)];
        let subcommand =
            arguments.operands.first().filter(|first| arguments.has_subcommands() && first.position > 0);
        bare.extend(subcommand.map(|first| by_name(&rest[first.position..])));
        bare.extend(word::without_inner_values(&bare[1]));
        bare.dedup();
        Self { command, place, budget, program, arguments, as_written: as_written(command), bare }
    }

    pub fn program_with_computed_subcommand(&self) -> Option<&str> {
        let first = self.arguments.operands.first().filter(|_| self.arguments.has_subcommands())?;
        (word::is_computed(first.text) && !first.may_be_value && !first.text.contains('/'))
            .then_some(&self.program)
    }

    pub fn lines(&self) -> impl Iterator<Item = &String> {
        self.as_written.iter().chain(&self.bare)
    }

    /// Text in which every needle of a matching pattern occurs.
    pub fn haystacks(&self) -> impl Iterator<Item = &str> {
        let lines = self.lines().map(String::as_str);
        let wrapping = self
            .command
            .wrappers()
            .flat_map(|wrapper| wrapper.words.iter().chain(&wrapper.assignments).chain([&wrapper.source]));
        let options = self.arguments.options.iter().flat_map(|flag| [flag.name.as_str(), &flag.spelt]);
        let directory =
            self.command.directory.as_deref().filter(|_| self.arguments.program.operands.is_some());
        lines.chain(wrapping.map(String::as_str)).chain(options).chain(directory)
    }

    /// The ways to spell an operand: as it is, and as the file that it would name.
    fn operand_matches(&self, pattern: &str, operand: &str) -> bool {
        let directory = self.command.directory.as_deref().unwrap_or_default();
        let work = 4 * STEP + 8 * (operand.len() + directory.len());
        if self.budget.is_some_and(|budget| budget.spend(work).is_err()) {
            return false;
        }
        let home = pattern.strip_prefix('~').or_else(|| pattern.strip_prefix("$HOME"));
        if wildcard_matches(pattern, operand)
            || word::without_inner_values(operand).is_some_and(|own| own == pattern)
        {
            return true;
        }
        if self.arguments.program.operands.is_none() {
            return home
                .zip(operand.strip_prefix(self.place.home()))
                .is_some_and(|(rest, own)| wildcard_matches(rest, own));
        }
        let resolve = |path: &str| self.place.resolve(path, self.command.directory.as_deref()).text;
        let path = resolve(operand);
        // To name all that is in a folder is to name the folder.
        let folder = path.strip_suffix(ANY_TEXT).filter(|folder| folder.ends_with('/'));
        let path =
            folder.map_or(&*path, |folder| if folder == "/" { folder } else { folder.trim_end_matches('/') });
        match home.map(|rest| rest.trim_end_matches('/')) {
            Some(rest) => {
                let homes = [Some(self.place.home()), split_home(path).map(|(home, _)| home)];
                homes.into_iter().flatten().any(|home| wildcard_matches(&format!("{home}{rest}"), path))
            }
            None => !pattern.starts_with('*') && wildcard_matches(&resolve(pattern), path),
        }
    }
}

fn as_written(command: &Command) -> [String; 2] {
    let assigned = |text: &str| {
        let pieces = command.assignments.iter().map(String::as_str).chain((!text.is_empty()).then_some(text));
        pieces.collect::<Vec<_>>().join(" ")
    };
    let words = assigned(&command.words.join(" "));
    // The source holds the command only when nothing in it expands.
    let is_literal = !command.source.is_empty() && !command.source.contains(['$', '`']);
    let source = if is_literal { assigned(&command.source) } else { words.clone() };
    [words, source]
}

impl CommandPattern {
    pub fn new(specifier: &str) -> Self {
        let prefix = specifier.strip_suffix(":*").or_else(|| specifier.strip_suffix(" *"));
        let text = prefix.unwrap_or(specifier).trim_end().to_owned();
        let words: Vec<String> =
            text.split_whitespace().map(|word| word.trim_matches(['"', '\'']).to_owned()).collect();
        let open = prefix.map(|_| format!("{text} *"));
        let Some((first, rest)) = words.split_first().filter(|(first, _)| !first.contains(['*', '='])) else {
            return Self { text, open, shape: None, inner: None };
        };
        let program = programs::name_of(first);
        let arguments = Arguments::new(&program, rest);
        let is_wrapper = matches!(arguments.program.runs, Some(Runs::Plainly | Runs::Command | Runs::Tool));
        let inner = arguments.own().get(arguments.program.skip).filter(|_| is_wrapper && words.len() < 32);
        let inner = inner.map(|first| {
            Self::new(&(rest[first.position..].join(" ") + if open.is_some() { " *" } else { "" }))
        });
        let shape = Shape::new(program, &arguments, rest, open.is_some() || text.ends_with('*'));
        Self {
            text,
            open,
            shape: Some(shape),
            inner: inner.filter(|inner| inner.shape.is_some()).map(Box::new),
        }
    }

    pub fn matches(&self, command: &Prepared<'_>, reading: Reading) -> bool {
        let Some(first) = command.command.words.first() else { return self.fits_any(&command.as_written) };
        if reading != Reading::Any {
            // What a wrapper runs is covered by a pattern that names it, or that leaves nothing open.
            let is_exact = self.open.is_none() && !self.text.contains('*');
            let names = |word: &str| is_exact || self.text.split([' ', '\'', '"']).any(|own| own == word);
            let unnamed = command.arguments.program.needs_naming.iter().filter(|option| !names(option));
            let is_covered =
                || names(first) && command.command.wrappers().any(|outer| self.fits_any(&as_written(outer)));
            return (self.fits_any(&command.as_written) || is_covered())
                && unnamed.into_iter().all(|option| !command.arguments.has(option));
        }
        let is_wrapped =
            |shape: &Shape| command.command.wrappers().any(|outer| outer.program() == shape.program);
        match &self.shape {
            Some(shape) if shape.program != command.program => {
                self.inner.as_ref().is_some_and(|inner| is_wrapped(shape) && inner.matches(command, reading))
            }
            shape => {
                self.fits_any(&command.as_written)
                    || self.fits_any(&command.bare)
                    || shape.as_ref().is_some_and(|shape| shape.matches(command))
            }
        }
    }

    pub fn program_with_subcommand(&self) -> Option<&str> {
        self.shape.as_ref().filter(|shape| shape.has_subcommand).map(|shape| shape.program.as_str())
    }

    /// Text that any command has which the pattern matches.
    pub fn needles(&self) -> Vec<&str> {
        let pieces = |text| str::split(text, ['*', '/', ' ', '\'', '"', '=', '\\']);
        match (&self.inner, &self.shape) {
            (Some(inner), _) => inner.shape.iter().map(|shape| shape.program.as_str()).collect(),
            (None, None) => pieces(&self.text).collect(),
            (None, Some(shape)) => {
                let plain = shape
                    .operands
                    .iter()
                    .filter(|(text, _)| !text.contains("..") && !text.contains(['~', '$']));
                let operands = plain.flat_map(|(text, _)| pieces(text)).filter(|piece| *piece != ".");
                let options =
                    shape.options.iter().filter(|own| own.name == own.spelt && own.name.starts_with("--"));
                operands
                    .chain(options.flat_map(|own| pieces(&own.name)))
                    .chain([shape.program.as_str()])
                    .collect()
            }
        }
    }

    fn fits_any(&self, lines: &[String]) -> bool {
        let fits = |line: &String| {
            wildcard_matches(&self.text, line)
                || self.open.as_ref().is_some_and(|open| wildcard_matches(open, line))
        };
        lines.iter().any(|line| !line.is_empty() && fits(line))
    }
}

impl Shape {
    fn new(program: String, arguments: &Arguments<'_>, words: &[String], open: bool) -> Self {
        let wanted = |flag: &Flag<'_>| WantedOption {
            name: flag.name.clone(),
            spelt: flag.spelt.clone(),
            value: flag.value.map(str::to_owned),
        };
        let mut options: Vec<_> = arguments.options.iter().map(wanted).collect();
        // A wildcard among grouped letters has no meaning letter by letter, so nothing has this shape.
        if words.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('*')) {
            options.push(WantedOption { name: String::new(), spelt: String::new(), value: None });
        }
        let operands: Vec<_> = arguments
            .operands
            .iter()
            .map(|operand| (operand.text.to_owned(), operand.may_be_value))
            .collect();
        let has_subcommand =
            arguments.has_subcommands() && operands.first().is_some_and(|(first, _)| first != "*");
        Self { program, options, operands, has_subcommand, open }
    }

    /// Options count wherever they stand and however they are grouped.
    fn matches(&self, command: &Prepared<'_>) -> bool {
        let Arguments { options, operands, depth, .. } = &command.arguments;
        if !self.options.iter().all(|wanted| options.iter().any(|own| wanted.matches(own))) {
            return false;
        }
        // `--env prod` is `--env=prod`.
        let is_value = |text: &str| {
            options
                .iter()
                .any(|own| own.role.is_none() && own.value.is_some_and(|own| wildcard_matches(text, own)))
        };
        let wanted: Vec<_> =
            self.operands.iter().filter(|(text, may_be_value)| !(*may_be_value && is_value(text))).collect();
        let is_wanted = |own: &Flag<'_>| self.options.iter().any(|wanted| wanted.matches(own));
        if !self.open && (operands.len() != wanted.len() || !options.iter().all(is_wanted)) {
            return false;
        }
        // Files come in any order. Subcommands come first, but for an unknown option's value.
        let files_start = command.arguments.program.operands.map(|_| *depth);
        let (mut rest, mut may_skip) = (operands.iter(), false);
        wanted.into_iter().all(|(wanted, _)| {
            if wanted == "*" {
                may_skip = true;
                return true;
            }
            if files_start.is_some_and(|start| operands.len() - rest.len() >= start) {
                return operands[*depth..]
                    .iter()
                    .any(|operand| command.operand_matches(wanted, operand.text));
            }
            let found =
                rest.by_ref().find_map(|operand| match command.operand_matches(wanted, operand.text) {
                    true => Some(true),
                    false if may_skip || operand.may_be_value => None,
                    false => Some(false),
                });
            found.unwrap_or_default()
        })
    }
}

impl WantedOption {
    fn matches(&self, own: &Flag<'_>) -> bool {
        let has_value =
            |wanted: &String| own.value.or(own.following).is_some_and(|own| wildcard_matches(wanted, own));
        (wildcard_matches(&self.name, &own.name) || self.spelt == own.spelt)
            && self.value.as_ref().is_none_or(has_value)
    }
}
