//! Compound commands: groups, branches, loops and tests.

use std::sync::Arc;

use shuck_ast::{CompoundCommand, ConditionalExpr, StmtSeq, Word};

use super::syntax::text_of;
use super::template::Template;
use super::{Input, Read, Reader};
use crate::policy::word::COMPUTED;

impl Reader<'_> {
    pub(super) fn compound(&mut self, command: &CompoundCommand, source: &str, input: &Input) -> Read<Input> {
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
        let mut values = match words {
            Some(_) => self.readings(&templates)?.concat(),
            None => self.state.positional.as_deref().unwrap_or_default().to_vec(),
        };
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
        self.with_early_exits(|reader| reader.perhaps(bodies, source, input))?;
        self.spend(self.state.variables.len() * 8)?;
        if before == self.state.variables {
            return Ok(());
        }
        self.with_early_exits(|reader| reader.perhaps(bodies, source, input))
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
