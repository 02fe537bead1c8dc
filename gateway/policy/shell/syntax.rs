//! Walking the syntax tree: lists, pipelines, compound commands and functions.

use std::sync::Arc;

use shuck_ast::{
    Assignment, AssignmentValue, BinaryOp, BuiltinCommand, Command, CompoundCommand, ConditionalExpr,
    DeclClause, DeclOperand, Redirect, RedirectKind, RedirectTarget, Span, Stmt, StmtSeq, StmtTerminator,
    Word,
};

use super::command::Invocation;
use super::template::Template;
use super::{Input, Read, Reader, join_quoted};
use crate::policy::action::Pipeline;
use crate::policy::programs::Access;
use crate::policy::word::{COMPUTED, SPLITS};

pub(super) fn text_of(span: Span, source: &str) -> &str {
    source.get(span.start.offset()..span.end.offset()).unwrap_or_default()
}

impl Reader<'_> {
    pub(super) fn sequence(&mut self, body: &StmtSeq, source: &str, input: &Input) -> Read<Input> {
        let mut outputs = body.iter().map(|statement| match statement.terminator {
            Some(StmtTerminator::Background(_)) => {
                self.in_subshell(|reader| reader.list(statement, source, input))
            }
            _ => self.list(statement, source, input),
        });
        let first = outputs.next().transpose()?.unwrap_or_default();
        outputs.try_fold(first, |_, output| output.map(|_| Input::Unknown))
    }

    /// Pipelines joined by `&&` and `||`.
    fn list(&mut self, statement: &Stmt, source: &str, input: &Input) -> Read<Input> {
        let links = chain(statement, [BinaryOp::And, BinaryOp::Or]);
        let mut output = Input::Unknown;
        let mut skipped = Vec::new();
        for (position, (operator, pipeline)) in links.into_iter().enumerate() {
            if position > 0 {
                skipped.push(self.state.clone());
            }
            if operator == Some(BinaryOp::Or) {
                skipped.drain(..).try_for_each(|before| self.allow_for(before))?;
                skipped.push(self.state.clone());
            }
            let printed = self.pipeline(pipeline, source, input)?;
            output = if position == 0 { printed } else { Input::Unknown };
        }
        skipped.into_iter().try_for_each(|before| self.allow_for(before))?;
        Ok(output)
    }

    fn pipeline(&mut self, statement: &Stmt, source: &str, input: &Input) -> Read<Input> {
        let stages = chain(statement, [BinaryOp::Pipe, BinaryOp::PipeAll]);
        let (first_action, first_trace, directory) =
            (self.actions.len(), self.trace.len(), self.state.directory.clone());
        let mut flow = input.clone();
        for (position, (_, stage)) in stages.iter().enumerate() {
            self.trace.extend((position > 0).then(|| "|".to_owned()));
            flow = match stages.len() {
                1 => self.stage(stage, source, &flow)?,
                _ => self.in_subshell(|reader| reader.stage(stage, source, &flow))?,
            };
        }
        // The commands inside a bare `if` or loop are pipelines of their own.
        let is_bare_compound = matches!(statement.command, Command::Compound(_) | Command::Function(_))
            && statement.redirects.is_empty();
        let pipeline = Arc::new(Pipeline { text: self.trace[first_trace..].join(" "), directory });
        self.spend(pipeline.text.len())?;
        for action in self.actions[first_action..]
            .iter_mut()
            .filter(|action| !is_bare_compound || action.pipeline.is_none())
        {
            action.pipeline = Some(Arc::clone(&pipeline));
        }
        self.trace.push(";".to_owned());
        if stages.len() == 1 && self.nesting == 0 && self.script_depth == 1 {
            self.trace.clear();
        }
        Ok(flow)
    }

    fn stage(&mut self, statement: &Stmt, source: &str, input: &Input) -> Read<Input> {
        let mut input = input.clone();
        let mut redirects = Vec::new();
        for redirect in &statement.redirects {
            redirects.push(self.redirect(redirect, source, &mut input)?);
        }
        let output = match &statement.command {
            Command::Simple(simple) => {
                let words: Vec<&Word> = std::iter::once(&simple.name).chain(&simple.args).collect();
                self.simple(&words, &simple.assignments, source, &input)?
            }
            Command::Compound(compound) => self.nested(|reader| reader.compound(compound, source, &input))?,
            Command::Binary(binary) => self.nested(|reader| {
                reader.list(&binary.left, source, &input)?;
                reader.list(&binary.right, source, &Input::Unknown)
            })?,
            other => {
                self.declaration(other, source)?;
                Input::Unknown
            }
        };
        self.trace.extend(redirects);
        Ok(output)
    }

    /// Records the files of a redirect, and returns it as text.
    fn redirect(&mut self, redirect: &Redirect, source: &str, input: &mut Input) -> Read<String> {
        let template = match &redirect.target {
            RedirectTarget::Word(word) => self.template(word, source)?,
            RedirectTarget::Heredoc(heredoc) => self.heredoc(heredoc, source)?,
        };
        let (operator, access) = match redirect.kind {
            RedirectKind::HereDoc | RedirectKind::HereDocStrip | RedirectKind::HereString => ("<<", None),
            RedirectKind::Input | RedirectKind::DupInput => ("<", Some(Access::Read)),
            RedirectKind::ReadWrite => ("<>", Some(Access::ReadWrite)),
            RedirectKind::Append => (">>", Some(Access::Write)),
            _ => (">", Some(Access::Write)),
        };
        let is_duplicate = matches!(redirect.kind, RedirectKind::DupInput | RedirectKind::DupOutput);
        let targets =
            if access.is_some() { self.values_with_globs(&template)? } else { self.values(&template)? };
        for target in &targets {
            let is_descriptor =
                is_duplicate && target.chars().all(|letter| letter.is_ascii_digit() || letter == '-');
            if let Some(access) = access.filter(|_| !is_descriptor) {
                self.file(target, access, access == Access::Read);
            }
        }
        if operator.starts_with('<') && redirect.fd.is_none_or(|descriptor| descriptor == 0) {
            *input = match (access, targets.as_slice()) {
                (None, _) => Input::Text(targets.join("\n").into()),
                (_, [target]) if !is_duplicate && (target == "/dev/null" || !target.starts_with("/dev/")) => {
                    Input::File
                }
                _ => Input::Unknown,
            };
        }
        Ok(format!(
            "{}{operator} {}",
            redirect.fd.map(|descriptor| descriptor.to_string()).unwrap_or_default(),
            join_quoted(&targets)
        ))
    }

    fn simple(
        &mut self,
        words: &[&Word],
        assignments: &[Assignment],
        source: &str,
        input: &Input,
    ) -> Read<Input> {
        let assigned = assignments
            .iter()
            .map(|assignment| self.assignment(assignment, source))
            .collect::<Read<Vec<_>>>()?;
        let templates = words.iter().map(|word| self.template(word, source)).collect::<Read<Vec<_>>>()?;
        let spelt = words.iter().map(|word| text_of(word.span, source)).collect::<Vec<_>>().join(" ");
        let mut outputs = Vec::new();
        for words in self.readings(&templates)? {
            outputs.push(self.invoke(Invocation {
                words,
                spelt: spelt.clone(),
                assigned: assigned.clone(),
                input: input.clone(),
            })?);
        }
        Ok(if outputs.len() == 1 { outputs.remove(0) } else { Input::Unknown })
    }

    /// A variable's name, and the values that an assignment may give it.
    fn assignment(&mut self, assignment: &Assignment, source: &str) -> Read<(String, Vec<String>)> {
        let name = assignment.target.name.to_string();
        if let Some(subscript) = &assignment.target.subscript {
            self.substitutions_in(subscript.syntax_text(source))?;
        }
        let values = match &assignment.value {
            AssignmentValue::Scalar(word) if assignment.target.subscript.is_none() => {
                let mut template = self.template(word, source)?;
                if assignment.append {
                    template.prepend_variable(&name);
                }
                self.values(&template)?
            }
            AssignmentValue::Scalar(word) => self.template(word, source).map(|_| vec![SPLITS.to_string()])?,
            AssignmentValue::Compound(array) => {
                array
                    .elements
                    .iter()
                    .try_for_each(|element| self.template(&element.value().word, source).map(drop))?;
                vec![SPLITS.to_string()]
            }
        };
        Ok((name, values))
    }

    /// The commands that the parser gives shapes of their own.
    fn declaration(&mut self, command: &Command, source: &str) -> Read {
        match command {
            Command::Decl(clause) => self.declare(clause, source),
            Command::Builtin(builtin) => self.substitutions_in(text_of(builtin_span(builtin), source)),
            Command::AnonymousFunction(function) => {
                self.nested(|reader| reader.list(&function.body, source, &Input::Nothing)).map(drop)
            }
            Command::Function(function) => {
                let body: Arc<str> = text_of(function.body.span, source).into();
                self.spend(self.state.functions.len() * 32)?;
                for name in function.static_names() {
                    Arc::make_mut(&mut self.state.functions).insert(name.to_string(), Arc::clone(&body));
                }
                // It may be called in ways that cannot be followed, as by a trap or `xargs`. What
                // its arguments decide is judged where it is called.
                let start = self.actions.len();
                self.in_subshell(|reader| {
                    reader.state.positional = Some(Arc::from([]));
                    reader.nested(|reader| reader.list(&function.body, source, &Input::Nothing))
                })?;
                let is_called_by_name =
                    !source.contains("export -f") && !source.contains("command_not_found_handle");
                if !is_called_by_name {
                    self.in_subshell(|reader| {
                        reader.state.positional = None;
                        reader.nested(|reader| reader.list(&function.body, source, &Input::Unknown))
                    })?;
                }
                self.spend(self.actions.len() - start)
            }
            Command::Simple(_) | Command::Compound(_) | Command::Binary(_) => Ok(()),
        }
    }

    fn declare(&mut self, clause: &DeclClause, source: &str) -> Read {
        let mut words = vec![clause.variant.to_string()];
        clause.assignments.iter().try_for_each(|assignment| self.assignment(assignment, source).map(drop))?;
        for operand in &clause.operands {
            match operand {
                DeclOperand::Flag(word) | DeclOperand::Dynamic(word) => {
                    let template = self.template(word, source)?;
                    words.extend(self.values(&template)?);
                }
                DeclOperand::Name(reference) => {
                    self.substitutions_in(text_of(reference.span, source))?;
                    words.push(reference.name.to_string());
                }
                DeclOperand::Assignment(assignment) => {
                    let (name, mut values) = self.assignment(assignment, source)?;
                    words.push(format!("{name}={}", values.join(" ")));
                    // Such flags make it a reference, a number, or a value in another letter case.
                    if words.iter().any(|flag| flag.starts_with('-') && flag.contains(['n', 'i', 'l', 'u'])) {
                        values.iter().try_for_each(|referent| self.forget(referent))?;
                        values = vec![SPLITS.to_string()];
                    }
                    self.set_variable(&name, values)?;
                }
            }
        }
        let spelt = text_of(clause.span, source).to_owned();
        self.invoke(Invocation { words, spelt, assigned: Vec::new(), input: Input::Nothing }).map(drop)
    }

    fn compound(&mut self, command: &CompoundCommand, source: &str, input: &Input) -> Read<Input> {
        match command {
            CompoundCommand::Subshell(body) => {
                return self.in_subshell(|reader| reader.sequence(body, source, input));
            }
            CompoundCommand::BraceGroup(body) => return self.sequence(body, source, input),
            CompoundCommand::If(branches) => {
                self.sequence(&branches.condition, source, input)?;
                let later = branches.elif_branches.iter().flat_map(|(condition, body)| [condition, body]);
                for body in std::iter::once(&branches.then_branch).chain(later).chain(&branches.else_branch) {
                    self.perhaps(&[body], source, input)?;
                }
            }
            CompoundCommand::For(each) => {
                let names: Vec<_> = each
                    .targets
                    .iter()
                    .filter_map(|target| target.name.as_ref().map(ToString::to_string))
                    .collect();
                self.for_each(&names, each.words.as_deref(), &each.body, source, input)?;
            }
            CompoundCommand::Foreach(each) => {
                self.for_each(&[each.variable.to_string()], Some(&each.words), &each.body, source, input)?
            }
            CompoundCommand::Select(each) => {
                self.for_each(&[each.variable.to_string()], Some(&each.words), &each.body, source, input)?
            }
            CompoundCommand::Repeat(repeat) => {
                self.for_each(&[], Some(std::slice::from_ref(&repeat.count)), &repeat.body, source, input)?
            }
            CompoundCommand::ArithmeticFor(each) => {
                self.substitutions_in(text_of(each.left_paren_span.merge(each.right_paren_span), source))?;
                self.repeatedly(&[&each.body], source, input)?;
            }
            CompoundCommand::While(looped) => {
                self.repeatedly(&[&looped.condition, &looped.body], source, input)?
            }
            CompoundCommand::Until(looped) => {
                self.repeatedly(&[&looped.condition, &looped.body], source, input)?
            }
            CompoundCommand::Case(case) => {
                self.template(&case.word, source)?;
                for item in &case.cases {
                    item.patterns
                        .iter()
                        .try_for_each(|pattern| self.substitutions_in(text_of(pattern.span, source)))?;
                    self.perhaps(&[&item.body], source, input)?;
                }
            }
            CompoundCommand::Arithmetic(arithmetic) => {
                self.substitutions_in(text_of(arithmetic.span, source))?
            }
            CompoundCommand::Conditional(test) => self.test(&test.expression, source)?,
            CompoundCommand::Time(timed) => {
                timed.command.iter().try_for_each(|body| self.list(body, source, input).map(drop))?
            }
            CompoundCommand::Coproc(coproc) => {
                drop(self.in_subshell(|reader| reader.list(&coproc.body, source, &Input::Unknown))?)
            }
            CompoundCommand::Always(always) => {
                self.perhaps(&[&always.body, &always.always_body], source, input)?
            }
        }
        Ok(Input::Unknown)
    }

    fn for_each(
        &mut self,
        names: &[String],
        words: Option<&[Word]>,
        body: &StmtSeq,
        source: &str,
        input: &Input,
    ) -> Read {
        let templates: Vec<Template> =
            words.unwrap_or_default().iter().map(|word| self.template(word, source)).collect::<Read<_>>()?;
        let mut values = self.readings(&templates)?.concat();
        if values.is_empty() {
            values.push(COMPUTED.to_string());
        }
        names.iter().try_for_each(|name| self.set_variable(name, values.clone()))?;
        self.repeatedly(&[body], source, input)
    }

    fn perhaps(&mut self, bodies: &[&StmtSeq], source: &str, input: &Input) -> Read {
        let before = self.state.clone();
        bodies.iter().try_for_each(|body| self.sequence(body, source, input).map(drop))?;
        self.allow_for(before)
    }

    /// A loop is read again if it changed a variable, which its next pass would see.
    fn repeatedly(&mut self, bodies: &[&StmtSeq], source: &str, input: &Input) -> Read {
        let before = Arc::clone(&self.state.variables);
        self.perhaps(bodies, source, input)?;
        let changed: Vec<_> = self
            .state
            .variables
            .iter()
            .filter(|(name, values)| before.get(*name) != Some(values))
            .map(|(name, _)| name.clone())
            .collect();
        self.spend(self.state.variables.len() * 8)?;
        if changed.is_empty() { Ok(()) } else { self.perhaps(bodies, source, input) }
    }

    fn test(&mut self, expression: &ConditionalExpr, source: &str) -> Read {
        let mut pending = vec![expression];
        while let Some(expression) = pending.pop() {
            match expression {
                ConditionalExpr::Binary(binary) => pending.extend([&*binary.right, &*binary.left]),
                ConditionalExpr::Unary(unary) => pending.push(&unary.expr),
                ConditionalExpr::Parenthesized(inner) => pending.push(&inner.expr),
                ConditionalExpr::Word(word) | ConditionalExpr::Regex(word) => {
                    drop(self.template(word, source)?)
                }
                ConditionalExpr::Pattern(_) | ConditionalExpr::VarRef(_) => {
                    self.substitutions_in(text_of(expression.span(), source))?
                }
            }
        }
        Ok(())
    }
}

/// The operands of a run of `operators`, each with the one before it. The tree leans left, so
/// this unrolls it without recursion.
fn chain(statement: &Stmt, operators: [BinaryOp; 2]) -> Vec<(Option<BinaryOp>, &Stmt)> {
    let (mut links, mut rest) = (Vec::new(), statement);
    while let Command::Binary(binary) = &rest.command
        && operators.contains(&binary.op)
        && rest.redirects.is_empty()
    {
        links.push((Some(binary.op), &*binary.right));
        rest = &binary.left;
    }
    links.push((None, rest));
    links.reverse();
    links
}

fn builtin_span(builtin: &BuiltinCommand) -> Span {
    match builtin {
        BuiltinCommand::Break(command) => command.span,
        BuiltinCommand::Continue(command) => command.span,
        BuiltinCommand::Return(command) => command.span,
        BuiltinCommand::Exit(command) => command.span,
    }
}
