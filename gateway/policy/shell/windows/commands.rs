//! One command of PowerShell: a block, a function, a cmdlet or a program.

use super::binding::{Bound, Given, switches};
use super::equivalents::lines;
use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::budget::STEP;
use crate::policy::programs::name_of;
use crate::policy::shell::output::SETTINGS;
use crate::policy::shell::{Limited, STRING_BYTES, Stream};
use crate::policy::windows::command_line;
use crate::policy::windows::powershell::{Argument, Command, Form};
use crate::policy::windows::table::{self, Known, Section, TABLE};
use crate::policy::word::ANY_TEXT;

/// The work of holding an argument against the parameters of a cmdlet.
const BINDING_WORK: usize = 48 * STEP;

/// A command with its values worked out.
#[derive(Clone, Copy)]
struct Call<'c> {
    command: &'c Command,
    given: &'c [Given],
    input: Option<&'c Datum>,
}

impl PowerShell<'_, '_> {
    pub fn command(&mut self, command: &Command, input: Option<&Value>) -> Limited<Value> {
        let mut values = vec![self.expression(&command.name)?];
        for argument in &command.arguments {
            values.push(match argument {
                Argument::Name(text) => self.shell.keep(STRING_BYTES + text.len()).map(|()| Value::null())?,
                Argument::Named(_, value) | Argument::Value(value, _) | Argument::Splat(value) => {
                    self.expression(value)?
                }
                Argument::Verbatim(text) => {
                    let lines: Vec<_> =
                        self.shell.with_percents(text, None)?.iter().map(|line| Datum::of(line)).collect();
                    self.shell.one_of(&lines)?
                }
            });
        }
        values.extend(input.cloned());
        self.for_each_of(&values, |this, data| {
            this.shell.spend(4 * command.spelt.text().len())?;
            let mut given = Vec::new();
            for (argument, datum) in command.arguments.iter().zip(&data[1..]) {
                this.add_given(&mut given, argument, datum)?;
            }
            this.shell.spend(BINDING_WORK * (1 + given.len()))?;
            let call = Call { command, given: &given, input: input.and(data.last().copied()) };
            match data[0] {
                Datum::Block(block) if command.is_sourced => this.call(block, &given, call.input),
                Datum::Block(block) => this.in_own_scope(|this| this.call(block, &given, call.input)),
                name => this.named_command(&name.text(), call),
            }
        })
    }

    fn add_given(&self, given: &mut Vec<Given>, argument: &Argument, datum: &Datum) -> Limited {
        match (argument, datum) {
            (Argument::Name(name), _) => given.push(Given::Name(name.clone())),
            (Argument::Named(name, _), _) => given.push(Given::Named(name.clone(), datum.clone())),
            (Argument::Value(_, form), _) => given.push(Given::Value(datum.clone(), *form)),
            (Argument::Splat(_), Datum::Table(fields)) => {
                given.extend(
                    fields.iter().map(|(name, value)| Given::Named(format!("{name}:"), value.clone())),
                );
            }
            (Argument::Splat(_), _) => given.extend(datum.items().iter().map(|item| match item {
                Datum::Text(word) => Given::of_word(word),
                _ => Given::plain(item.clone()),
            })),
            (Argument::Verbatim(_), _) => {
                self.shell.keep(STRING_BYTES * datum.size())?;
                given.extend(
                    command_line::split(&datum.text())
                        .iter()
                        .map(|word| Given::Value(Datum::of(word), Form::Bare)),
                );
            }
        }
        Ok(())
    }

    /// A function or an alias may not have been defined, so the name is also read as what it usually is.
    fn named_command(&mut self, name: &str, call: Call<'_>) -> Limited<Value> {
        let lower = name.to_lowercase();
        let meant = self.scope.aliases.get(&lower).cloned();
        let mut output = None;
        if let Some(function) =
            self.scope.functions.get(&meant.as_deref().map_or(lower, str::to_lowercase)).cloned()
        {
            output = Some(self.in_own_scope(|this| this.call(&function, call.given, call.input))?);
        } else if let Some(meant) = meant {
            self.shell.keep(4 * meant.len())?;
            output = Some(self.usual_command(&meant, call)?);
        }
        let usual = self.usual_command(name, call)?;
        Ok(output.unwrap_or(usual))
    }

    fn usual_command(&mut self, name: &str, call: Call<'_>) -> Limited<Value> {
        let Call { command, given, input } = call;
        let (lower, spelt) = (name.to_lowercase(), command.spelt.text());
        let stream = input.map_or_else(|| self.input.clone(), |input| lines(&input.texts()));
        // Only `cmd` would take `rd /s /q`, so that is what is meant.
        let has_switch = |known: &Known| {
            let words = given.iter().filter_map(|own| {
                if let Given::Value(Datum::Text(word), Form::Bare) = own { Some(word) } else { None }
            });
            words
                .filter_map(|word| switches(word, false))
                .any(|(names, _)| names.split('/').all(|name| known.entry.named(name).is_some()))
        };
        if let Some(known) = table::find(Section::Builtins, name).filter(has_switch) {
            let words = self.words("", given)?;
            return self.shell.run_cmd_builtin(known, &words[1..], spelt, &stream).map(|()| Value::unknown());
        }
        // A cmdlet may be named with its module.
        let bare = name
            .rsplit_once('\\')
            .filter(|(module, _)| module.to_lowercase().starts_with("microsoft.powershell."));
        if let Some(known) = table::find(Section::Cmdlets, bare.map_or(name, |(_, bare)| bare)) {
            let bound = Bound::new(known, given, input);
            let has_long_option = |given: &Given| matches!(given, Given::Value(Datum::Text(word), Form::Bare) if word.starts_with("--"));
            let is_program = match TABLE.former_aliases.contains(&lower) {
                true => bound.longest_name < 3,
                false => {
                    TABLE.also_programs.contains(&lower)
                        && (bound.has_unknown_name || given.iter().any(has_long_option))
                }
            };
            if !is_program {
                return self.cmdlet(&bound, given, input, spelt);
            }
        }
        match lower.as_str() {
            "cd.." | "cd\\" | "cd~" => return self.evaluate(&format!("cd {}", &lower[2..])),
            drive if drive.len() == 2 && drive.ends_with(':') => {
                return self.evaluate(&format!("cd '{drive}'"));
            }
            _ => {}
        }
        let words = self.words(name, given)?;
        self.read_blocks(given, &[], input)?;
        self.program(words, call, &stream)
    }

    fn program(
        &mut self,
        mut words: Vec<String>,
        Call { command, .. }: Call<'_>,
        input: &Stream,
    ) -> Limited<Value> {
        let spelt = command.spelt.text();
        // What it prints may become a value, as in `$(…)` of bash.
        self.shell.substitutions += 1;
        let output = if command.is_sourced && words[0].to_lowercase().ends_with(".ps1") {
            words[0] = self.shell.file_name(&words[0])?.unwrap_or_default();
            self.source(|this| this.shell.run_program([vec![".".to_owned()], words].concat(), spelt, input))?
        } else {
            self.shell.run_program(words, spelt, input)?
        };
        self.shell.substitutions -= 1;
        let Stream::Text(text) = output else { return Ok(Value::unknown()) };
        if *text == *SETTINGS {
            return Ok(Datum::of("$env:PATH = '\0'").into());
        }
        self.split(text.trim_end(), "\n").map(|lines| Datum::of_items(lines.items().to_vec()).into())
    }

    /// Lends the scope to the file that `run` reads.
    pub fn source<T>(&mut self, run: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        self.shell.sourcing = Some(std::mem::take(&mut self.scope));
        let result = run(self);
        self.scope = self.shell.sourcing.take().unwrap_or_default();
        result
    }

    /// The words that a program gets.
    fn words(&self, name: &str, given: &[Given]) -> Limited<Vec<String>> {
        let mut words = vec![name.to_owned()];
        let takes_code = matches!(name_of(name).as_str(), "pwsh" | "powershell");
        for argument in given {
            match argument {
                Given::Name(name) => words.push(format!("-{name}")),
                Given::Named(name, value) => words.push(format!("-{name}{}", value.texts().join(","))),
                Given::Value(Datum::Block(block), _) if takes_code => {
                    self.shell.keep(block.source.text().len())?;
                    words.extend(
                        (words.len() == 1 || !words[words.len() - 1].to_lowercase().starts_with("-c"))
                            .then(|| "-Command".to_owned()),
                    );
                    words.push(block.source.text().to_owned());
                }
                Given::Value(list, Form::Commas) => words.push(list.texts().join(",")),
                // On Windows, a program expands wildcards itself.
                Given::Value(word, Form::Bare | Form::Attached) => {
                    words.extend(word.texts().into_iter().map(|word| {
                        let rest = word
                            .strip_prefix('~')
                            .filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']));
                        let word = rest.map_or_else(
                            || word.clone(),
                            |rest| self.shell.native_path(self.shell.place.home()) + rest,
                        );
                        word.replace('*', ANY_TEXT.encode_utf8(&mut [0]))
                    }))
                }
                Given::Value(value, Form::Other) => words.extend(value.texts()),
            }
        }
        Ok(words)
    }

    /// A command may run any block that it is given, on any item of its input.
    pub fn read_blocks(&mut self, given: &[Given], arguments: &[Given], input: Option<&Datum>) -> Limited {
        for item in given.iter().filter_map(Given::datum).flat_map(Datum::items) {
            let Datum::Block(block) = item else { continue };
            let any = input.map_or_else(|| Ok(Value::unknown()), |input| self.shell.one_of(input.items()))?;
            self.maybe(|this| {
                this.with_item(any, |this| this.in_own_scope(|this| this.call(block, arguments, None)))
            })?;
        }
        Ok(())
    }
}
