//! Scripts, statements and commands of `cmd`.

use super::percents::Percents;
use crate::policy::action::Location;
use crate::policy::budget::STEP;
use crate::policy::shell::run_files::FileRun;
use crate::policy::shell::state::State;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::windows::batch::{self, Command, Loop, Pipeline, Script, Stage};
use crate::policy::windows::command_line::split_plainly;
use crate::policy::word::{COMPUTED, is_computed};

const NOT_CMD: &str = "the script does not parse as cmd";
/// How many variables after its own `for /f` is taken to set.
const MAX_TOKENS: usize = 8;

/// One script, while it is read.
pub struct Batch<'s> {
    script: Script<'s>,
    pub known: Percents,
    /// The labels being read, so that recursion ends.
    calls: Vec<usize>,
    /// The state at each `goto` since the last label.
    pub jumps: Vec<State>,
    /// It has an `if`, which may have made sure that a variable has a value.
    has_tested: bool,
}

impl Interpreter<'_> {
    pub(in crate::policy::shell) fn run_batch(
        &mut self,
        text: &str,
        file: Option<(FileRun<'_>, &Location)>,
        input: &Stream,
    ) -> Limited {
        self.keep(text.len() + file.map_or(0, |(run, _)| size_of_words(run.arguments)))?;
        let text = text.replace('\r', "");
        let script = batch::statements(&text, file.map(|(_, start)| start), self.budget)?;
        let arguments = file.map(|(run, _)| [&[self.native_path(run.path)], run.arguments].concat());
        let known = Percents { arguments: arguments.unwrap_or_default(), ..Percents::default() };
        let mut batch = Batch { script, known, calls: Vec::new(), jumps: Vec::new(), has_tested: false };
        self.in_inner_script(|shell| shell.batch_from(&mut batch, 0, input))?;
        if batch.script.is_complete { Ok(()) } else { self.unreadable(NOT_CMD) }
    }

    fn batch_from(&mut self, batch: &mut Batch<'_>, start: usize, input: &Stream) -> Limited {
        for at in start..batch.script.statements.len() {
            let (text, location) = batch.script.statements[at].clone();
            if text.starts_with(':') {
                std::mem::take(&mut batch.jumps).into_iter().try_for_each(|state| self.merge_state(state))?;
            }
            let readings = self.before_parsing(text, &batch.known)?;
            self.for_each_reading(&readings, |shell, text| {
                match batch::parse(text, location.as_ref(), shell.budget)? {
                    Some(pipelines) => shell.cmd_pipelines(batch, &pipelines, input),
                    None => shell.unreadable(NOT_CMD).map(|()| Stream::Unknown),
                }
            })?;
            let text = text.trim_start_matches('@').to_lowercase();
            if text.starts_with("exit") || text.replace([' ', ':'], "") == "gotoeof" {
                if !batch.calls.is_empty() {
                    break;
                }
                // What follows is reached by `call`, with arguments of its own.
                batch.known.arguments.truncate(1);
            }
        }
        Ok(())
    }

    fn for_each_reading(
        &mut self,
        readings: &[String],
        mut read: impl FnMut(&mut Self, &str) -> Limited<Stream>,
    ) -> Limited<Stream> {
        if let [only] = readings {
            return read(self, only);
        }
        readings.iter().try_for_each(|text| self.perhaps(|shell| read(shell, text)))?;
        Ok(Stream::Unknown)
    }

    /// Reads something that may not run.
    fn perhaps(&mut self, read: impl FnOnce(&mut Self) -> Limited<Stream>) -> Limited {
        let before = self.state.clone();
        self.nested(read)?;
        self.merge_state(before)
    }

    /// Returns what they print.
    fn cmd_pipelines(
        &mut self,
        batch: &mut Batch<'_>,
        pipelines: &[Pipeline],
        input: &Stream,
    ) -> Limited<Stream> {
        let (mut printed, mut skipped) = (Some(String::new()), Vec::new());
        for Pipeline { is_conditional, stages } in pipelines {
            self.keep(2 * size_of::<State>())?;
            if *is_conditional {
                skipped.push(self.state.clone());
            } else {
                skipped.drain(..).try_for_each(|state| self.merge_state(state))?;
            }
            let (start, mut flow, mut bounds) = (self.start_pipeline(), input.clone(), Vec::new());
            for stage in stages {
                self.pipeline_text.extend((!bounds.is_empty()).then(|| "|".to_owned()));
                bounds.push(self.actions.len());
                flow = self.nested(|shell| shell.cmd_stage(batch, stage, flow))?;
            }
            self.end_pipeline(start, bounds)?;
            printed = match (printed, flow) {
                (Some(before), Stream::Text(text)) => {
                    self.keep(2 * text.len()).map(|()| Some(before + &text))?
                }
                (before, Stream::Nothing) => before,
                _ => None,
            };
        }
        skipped.into_iter().try_for_each(|state| self.merge_state(state))?;
        Ok(printed.map_or(Stream::Unknown, |text| Stream::Text(text.into())))
    }

    fn cmd_stage(&mut self, batch: &mut Batch<'_>, stage: &Stage, mut input: Stream) -> Limited<Stream> {
        let (start, outer) = (self.actions.len(), self.location.clone());
        self.location = stage.location.clone().or(self.location.take());
        for redirect in stage.redirects.iter().filter(|redirect| redirect.stream == 0) {
            for name in self.with_percents(&redirect.target, Some(&batch.known))? {
                self.read_file(&name)?;
                input = self.file_name(&name)?.map_or(Stream::Nothing, |name| Stream::File(name.into()));
            }
        }
        let mut output = match &stage.command {
            Command::Simple(text) => {
                let readings = self.with_percents(text, Some(&batch.known))?;
                let is_unchecked = !batch.has_tested
                    && batch.known.loop_values.is_empty()
                    && readings.iter().any(|text| is_computed(text));
                let output =
                    self.for_each_reading(&readings, |shell, text| shell.cmd_simple(batch, text, &input))?;
                self.note_checks(start, is_unchecked).map(|()| output)?
            }
            Command::Group(pipelines) => self.cmd_pipelines(batch, pipelines, &input)?,
            Command::If { branches, absent } => {
                batch.has_tested = true;
                for (position, branch) in branches.iter().enumerate() {
                    let file = absent.as_ref().filter(|(_, own)| *own == position);
                    let (first, file) =
                        (self.actions.len(), file.map_or(Ok(None), |(name, _)| self.resolved(name))?);
                    self.perhaps(|shell| shell.cmd_pipelines(batch, branch, &input))?;
                    self.note_absent(first, file)?;
                }
                Stream::Unknown
            }
            Command::For(own) => self.cmd_loop(batch, own, &input).map(|()| Stream::Unknown)?,
        };
        for redirect in stage.redirects.iter().filter(|redirect| redirect.stream > 0) {
            let printed = if redirect.stream == 1 { std::mem::take(&mut output) } else { Stream::Unknown };
            let text = if let Stream::Text(text) = &printed { Some(&**text) } else { None };
            for name in self.with_percents(&redirect.target, Some(&batch.known))? {
                self.redirect_to(&name, redirect.appends, text, start)?;
                if redirect.stream == 1 {
                    self.note_destination(&name, start)?;
                }
            }
        }
        self.location = outer;
        Ok(output)
    }

    fn cmd_loop(&mut self, batch: &mut Batch<'_>, own: &Loop, input: &Stream) -> Limited {
        let outer = batch.known.loop_values.len();
        self.spend(4 * size_of_words(&own.options))?;
        let has_tokens = own.options.iter().any(|option| option.to_lowercase().contains("tokens"));
        for set in self.with_percents(&own.set, Some(&batch.known))? {
            for item in self.loop_items(own, &set, batch)? {
                let further = (own.variable..).skip(1).take(if has_tokens { MAX_TOKENS } else { 0 });
                batch
                    .known
                    .loop_values
                    .extend(further.map(|name| (name, COMPUTED.to_string())).chain([(own.variable, item)]));
                self.perhaps(|shell| shell.cmd_pipelines(batch, &own.body, input))?;
                batch.known.loop_values.truncate(outer);
            }
        }
        Ok(())
    }

    fn loop_items(&mut self, own: &Loop, set: &str, batch: &Batch<'_>) -> Limited<Vec<String>> {
        self.keep(STRING_BYTES * (1 + set.len()))?;
        let has = |wanted: &str| own.options.iter().any(|option| option.eq_ignore_ascii_case(wanted));
        let (set, mut items) = (set.trim(), split_plainly(set, ",;="));
        if has("/f") {
            let has_backquotes = own.options.iter().any(|option| option.to_lowercase().contains("useback"));
            let (command, text) = if has_backquotes { ('`', '\'') } else { ('\'', '"') };
            if let Some(script) = set.strip_prefix(command) {
                self.in_subshell(|shell| {
                    shell.run_batch(script.trim_end_matches(command), None, &Stream::Nothing)
                })?;
            } else if !set.starts_with(text) {
                items.iter().try_for_each(|file| self.read_file(file))?;
            }
        }
        if has("/f") || has("/l") || items.is_empty() {
            return Ok(vec![COMPUTED.to_string()]);
        }
        if has("/r") {
            let folder =
                own.options.iter().find(|option| !option.starts_with('/')).map_or(".", String::as_str);
            let folder = self.with_percents(folder, Some(&batch.known))?.swap_remove(0).replace('"', "");
            for item in &mut items {
                self.keep(2 * folder.len())?;
                let is_all = matches!(item.as_str(), "*" | "*.*");
                *item = if is_all {
                    format!("{folder}\\*")
                } else {
                    format!("{folder}\\{COMPUTED}\\{}", item.replace('*', "\0"))
                };
            }
        }
        Ok(items)
    }

    pub(super) fn call_label(
        &mut self,
        batch: &mut Batch<'_>,
        label: &str,
        arguments: &[String],
        input: &Stream,
    ) -> Limited {
        self.spend(batch.script.statements.len() * (STEP + label.len()))?;
        let is_label = |(text, _): &(&str, _)| {
            let (start, rest) = text.split_at_checked(label.len()).unwrap_or_default();
            start.eq_ignore_ascii_case(label) && rest.chars().next().is_none_or(char::is_whitespace)
        };
        let Some(start) =
            batch.script.statements.iter().position(is_label).filter(|at| !batch.calls.contains(at))
        else {
            return Ok(());
        };
        let own = batch.known.arguments.first().into_iter().chain(arguments).cloned().collect();
        let outer = std::mem::replace(&mut batch.known.arguments, own);
        batch.calls.push(start);
        self.in_inner_script(|shell| shell.batch_from(batch, start, input))?;
        batch.calls.pop();
        batch.known.arguments = outer;
        Ok(())
    }
}
