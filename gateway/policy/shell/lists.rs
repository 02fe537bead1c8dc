//! Lists, pipelines and the commands in them.

use std::rc::Rc;
use std::sync::Arc;

use super::command::Invocation;
use super::state::State;
use super::syntax::{Command, Simple, Stage, Statement};
use super::template::Template;
use super::{Callable, Interpreter, Limited, STRING_BYTES, Stream};
use crate::policy::action::{self, Pipeline, Stages, Target};
use crate::policy::budget::STEP;

impl Interpreter<'_> {
    /// What a sequence prints is known only if it has one statement.
    pub(super) fn sequence(&mut self, statements: &[Statement], input: &Stream) -> Limited<Stream> {
        self.spend(STEP)?;
        let mut outputs = statements.iter().map(|statement| match statement.is_background {
            true => {
                let changes = self.written.count();
                let output = self.in_subshell(|shell| shell.statement(statement, input))?;
                self.written.doubt_from(changes, self.budget)?;
                Ok(output)
            }
            false => self.statement(statement, input),
        });
        let first = outputs.next().transpose()?.unwrap_or_default();
        outputs.try_fold(first, |_, output| output.map(|_| Stream::Unknown))
    }

    fn statement(&mut self, statement: &Statement, input: &Stream) -> Limited<Stream> {
        let mut output = Stream::Unknown;
        // The states in which the rest of the statement may be skipped.
        let mut skipped = Vec::new();
        // Where the pipeline before started, if it was one command that certainly ran.
        let mut left = None;
        for (position, (operator, stages)) in statement.pipelines.iter().enumerate() {
            if *operator == "||" {
                skipped.drain(..).try_for_each(|before| self.merge_state(before))?;
            }
            if position > 0 {
                self.keep(2 * size_of::<State>())?;
                skipped.push(self.state.clone());
                if *operator == "&&" {
                    self.state.fallback_directories.pop_if(|last| Some(&*last) == left.as_ref());
                }
                if let Some(end) = self.pipeline_text.last_mut().filter(|end| *end == ";") {
                    *end = (*operator).to_owned();
                }
            }
            let start = self.actions.len();
            let absent = if position == 1 { self.file_found_absent(*operator == "&&")? } else { None };
            let directory = self.state.directory.clone();
            let printed = self.pipeline(stages, input)?;
            let is_plain =
                matches!(&stages[..], [Stage { has_prefix: false, command: Command::Simple(_), .. }]);
            let mut commands =
                self.actions[start..].iter().filter(|own| matches!(own.target, Target::Execute(_)));
            left = (is_plain && *operator != "||" && commands.nth(1).is_none()).then_some(directory);
            self.note_absent(start, absent)?;
            output = if position == 0 { printed } else { Stream::Unknown };
        }
        skipped.into_iter().try_for_each(|before| self.merge_state(before))?;
        Ok(output)
    }

    pub(super) fn pipeline(&mut self, stages: &[Stage], input: &Stream) -> Limited<Stream> {
        let (first_action, first_text, directory) =
            (self.actions.len(), self.pipeline_text.len(), self.state.directory.clone());
        let (mut flow, mut starts, outer_upstream) = (input.clone(), Vec::new(), self.upstream_start);
        if *input != Stream::Unknown {
            self.upstream_start = first_action;
        }
        let (outer_stdin, outer_piped) = (self.stdin.clone(), self.piped_start);
        if self.stdin.is_none() {
            self.piped_start = first_action;
        }
        for (position, stage) in stages.iter().enumerate() {
            self.spend(4 * STEP)?;
            if stages.len() == 1 {
                flow = self.stage(stage, &flow)?;
                continue;
            }
            self.keep(2 * STRING_BYTES)?;
            starts.push(self.actions.len());
            self.pipeline_text.extend(stage.pipe.map(str::to_owned));
            let read = |shell: &mut Self| shell.in_subshell(|shell| shell.stage(stage, &flow));
            flow = if position + 1 == stages.len() {
                read(self)?
            } else {
                let (output, printed) = self.capturing(read)?;
                self.stdin = Some(printed.into());
                output
            };
        }
        self.stdin = outer_stdin;
        (self.upstream_start, self.piped_start) = (outer_upstream, outer_piped);
        if stages.len() > 1 {
            starts.push(self.actions.len());
            self.note_stages(&starts, |_| true)?;
            self.note_piped(&starts)?;
        }
        // The commands inside a bare `if` or loop are pipelines of their own.
        let is_bare_compound = matches!(stages, [only]
            if only.redirects.is_empty() && !matches!(only.command, Command::Simple(_)));
        self.note_pipeline(first_action, first_text, directory, is_bare_compound)?;
        if stages.len() == 1 && self.nesting == 0 && self.script_depth == 1 {
            self.pipeline_text.clear();
        }
        Ok(flow)
    }

    /// Gives the actions from `first_action` on their pipeline, which is what a grant covers.
    pub(super) fn note_pipeline(
        &mut self,
        first_action: usize,
        first_text: usize,
        directory: Option<Arc<str>>,
        is_bare_compound: bool,
    ) -> Limited {
        let texts = &self.pipeline_text[first_text..];
        self.spend(STEP / 4 * texts.len())?;
        self.keep(4 * STRING_BYTES + texts.iter().map(|text| text.len() + 1).sum::<usize>())?;
        let pipeline = Arc::new(Pipeline { text: texts.join(" "), directory });
        let file = self.location.as_ref().map(|location| Arc::clone(&location.file));
        for action in self.actions_from(first_action)? {
            let is_in_inner_file = action.found_in.as_ref().map(|location| &location.file) != file.as_ref();
            if !(is_bare_compound || is_in_inner_file) || action.pipeline.is_none() {
                action.pipeline = Some(Arc::clone(&pipeline));
            }
        }
        self.pipeline_text.push(";".to_owned());
        Ok(())
    }

    /// `bounds` has the first action of each stage, and the end of the last.
    pub(super) fn note_stages(
        &mut self,
        bounds: &[usize],
        is_listed: fn(&action::Command) -> bool,
    ) -> Limited {
        self.keep(STRING_BYTES * bounds.len() + 16 * (self.actions.len() - bounds[0]))?;
        self.spend(STEP * (self.actions.len() - bounds[0]))?;
        let commands = |bounds: &[usize]| {
            let actions = self.actions[bounds[0]..bounds[1]].iter();
            actions
                .filter(|action| matches!(action.target, Target::Execute(_)))
                .filter_map(|action| action.command().filter(|command| is_listed(command)).cloned())
                .collect()
        };
        let stages: Arc<Stages> = bounds.windows(2).map(commands).collect();
        for (stage, bounds) in bounds.windows(2).enumerate() {
            for action in &mut self.actions[bounds[0]..bounds[1]] {
                let place = (Arc::clone(&stages), stage);
                if action.stage.is_none() {
                    action.stage = Some(place);
                } else if matches!(action.target, Target::Execute(_)) {
                    self.budget.keep(4 * size_of_val(&place))?;
                    action.outer_stages.push(place);
                }
            }
        }
        Ok(())
    }

    pub(super) fn stage(&mut self, stage: &Stage, input: &Stream) -> Limited<Stream> {
        let (mut input, mut file, start) = (input.clone(), None, self.actions.len());
        let outer = (self.location.clone(), self.stdin.clone());
        self.location = stage.location.clone().or(self.location.take());
        let redirects = stage.redirects.iter().map(|redirect| self.redirect(redirect, &mut input, &mut file));
        let redirects = redirects.collect::<Limited<Vec<_>>>()?;
        let redirected = start..self.actions.len();
        self.last_command = None;
        let output = match &file {
            Some(file) => {
                let (output, printed) = self.capturing(|shell| shell.command(&stage.command, &input))?;
                self.write_output(file, &printed)?;
                self.note_saved(&file.paths)?;
                output
            }
            None => self.command(&stage.command, &input)?,
        };
        if !redirected.is_empty() {
            self.actions[redirected]
                .iter_mut()
                .for_each(|action| action.origin.clone_from(&self.last_command));
            self.note_writers(start)?;
        }
        let is_diverted =
            redirects.iter().any(|redirect| redirect.trim_start_matches('1').starts_with(['>', '&', '{']));
        self.note_redirected(start, &redirects)?;
        self.pipeline_text.extend(redirects);
        self.read_evaluated()?;
        (self.location, self.stdin) = outer;
        Ok(if is_diverted { Stream::Unknown } else { output })
    }

    fn command(&mut self, command: &Command, input: &Stream) -> Limited<Stream> {
        match command {
            Command::Simple(simple) => self.simple(simple, input),
            Command::Compound(compound) => self.nested(|shell| shell.compound(compound, input)),
            Command::Function(function) => {
                let callable = Callable::Function(Rc::clone(function));
                function.name.iter().try_for_each(|name| self.define_function(name, callable.clone()))?;
                self.deferred.push(callable);
                Ok(Stream::Unknown)
            }
        }
    }

    fn simple(&mut self, simple: &Simple, input: &Stream) -> Limited<Stream> {
        let assigned = simple.assignments.iter().map(|assignment| self.assignment(assignment));
        let assigned = assigned.collect::<Limited<Vec<_>>>()?;
        let first = self.actions.len();
        let templates = self.templates(&simple.words)?;
        if matches!(simple.bare_name(), Some("[" | "test")) {
            simple.words.iter().try_for_each(|word| self.note_tested(word))?;
        }
        let (start, is_unchecked) =
            (self.actions.len(), templates.iter().any(|own| self.starts_unchecked(own)));
        let output = self.invoke_simple(simple, &templates, &assigned, input)?;
        self.note_taker(first..start)?;
        self.note_checks(start, is_unchecked)?;
        Ok(output)
    }

    fn invoke_simple(
        &mut self,
        simple: &Simple,
        templates: &[Template<'_>],
        assigned: &[(String, Vec<String>)],
        input: &Stream,
    ) -> Limited<Stream> {
        let spelt = simple.spelt.as_str();
        match (simple.bare_name(), &simple.declared) {
            (Some("exit"), _) => self.may_have_exited = true,
            (Some("break" | "continue" | "return"), _) => {
                self.keep(2 * size_of::<State>())?;
                self.early_exits.push(self.state.clone());
            }
            (Some(name), Some(operands)) => {
                let first = self.actions.len();
                let words = self.declare(name, operands)?;
                let start = self.actions.len();
                self.invoke(Invocation { words, spelt, ..Invocation::default() })?;
                self.note_taker(first..start)?;
            }
            _ => {
                let readings = self.expand_words(templates)?;
                let (is_only, changes) = (readings.len() == 1, self.written.count());
                for words in readings {
                    let invocation =
                        Invocation { words, spelt, assigned: assigned.to_vec(), input: input.clone() };
                    let output = self.invoke(invocation)?;
                    if is_only {
                        return Ok(output);
                    }
                }
                self.written.doubt_from(changes, self.budget)?;
            }
        }
        Ok(Stream::Unknown)
    }
}
