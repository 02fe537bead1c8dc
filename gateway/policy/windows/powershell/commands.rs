//! Pipelines, assignments, and commands with their arguments and redirects.

use super::tokens::{ends_word, is_dash, is_line_end, is_name_letter, is_quote};
use super::tree::{Argument, Command, Element, Expression, Form, Kind, Redirect, Stage};
use crate::policy::windows::cursor::{Cursor, Error, Parsed};

impl Cursor<'_> {
    pub(super) fn pipelines(&mut self) -> Parsed<Kind> {
        let mut pipelines = Vec::new();
        loop {
            let first = if self.sees_expression()? {
                let target = self.expression(true)?;
                self.skip_blanks()?;
                if let Some(operator) = self.assignment_operator().filter(|_| pipelines.is_empty()) {
                    return Ok(Kind::Assignment { target, operator, value: Box::new(self.statement()?) });
                }
                let mut redirects = Vec::new();
                while self.redirect(&mut redirects)? {
                    self.skip_blanks()?;
                }
                Stage { element: Element::Expression(target), redirects }
            } else {
                self.command()?
            };
            let mut stages = vec![first];
            while self.eat_ahead(|this| !this.sees("||") && this.eat("|"))? {
                self.skip_lines()?;
                stages.push(self.command()?);
            }
            pipelines.push(stages);
            if !self.eat("&&") && !self.eat("||") {
                let is_ended = self.eat("&") || self.sees_statement_end();
                return if is_ended { Ok(Kind::Pipelines(pipelines)) } else { Err(Error::Syntax) };
            }
            self.skip_lines()?;
        }
    }

    fn assignment_operator(&mut self) -> Option<&'static str> {
        let spelt = ["=", "+=", "-=", "*=", "/=", "%=", "??="].into_iter().find(|own| self.eat(own))?;
        spelt.strip_suffix('=')
    }

    fn sees_expression(&mut self) -> Parsed<bool> {
        let start = self.at;
        let is_number = self.number()?.is_some();
        self.go_back(start)?;
        Ok(is_number
            || self
                .peek()
                .is_some_and(|first| is_quote(first) || is_dash(first) || "$@([{!,+".contains(first)))
    }

    fn command(&mut self) -> Parsed<Stage> {
        self.charge_node()?;
        let ends_dot = |next: char| next.is_whitespace() || is_quote(next) || "$({".contains(next);
        let is_sourced = self.second().is_some_and(ends_dot) && self.eat(".");
        let is_called = is_sourced || self.eat("&");
        self.skip_blanks()?;
        let start = self.at;
        let name = if is_called { self.argument_value()? } else { self.bare_word()? };
        let (mut arguments, mut redirects, mut end) = (Vec::new(), Vec::new(), self.at);
        loop {
            let before = self.at;
            self.skip_blanks()?;
            if self.sees_statement_end() || matches!(self.peek(), Some('|' | '&')) {
                break;
            }
            if !self.redirect(&mut redirects)? {
                arguments.push(self.argument(self.at == before)?);
                end = self.at;
            }
        }
        let command = Command { name, is_sourced, arguments, spelt: self.source(start..end) };
        Ok(Stage { element: Element::Command(command), redirects })
    }

    /// Returns whether there is one.
    fn redirect(&mut self, redirects: &mut Vec<Redirect>) -> Parsed<bool> {
        let has_stream = self.second() == Some('>');
        let stream = self.take_if(|stream| has_stream && matches!(stream, '1'..='6' | '*'));
        if !self.eat(">") {
            return Ok(false);
        }
        if !self.eat("&1") && !self.eat("&2") {
            let (is_output, appends) = (matches!(stream, None | Some('1' | '*')), self.eat(">"));
            self.skip_blanks()?;
            redirects.push(Redirect { is_output, appends, target: self.argument_value()? });
        }
        Ok(true)
    }

    fn argument(&mut self, is_attached: bool) -> Parsed<Argument> {
        self.charge_node()?;
        let start = self.at;
        if self.eat("--%") && self.peek().is_none_or(char::is_whitespace) {
            return Ok(Argument::Verbatim(self.verbatim()));
        }
        self.go_back(start)?;
        if self.second().is_some_and(is_name_letter) && self.eat("@") {
            let name = self.variable_name()?;
            if self.peek().is_none_or(ends_word) {
                return Ok(Argument::Splat(Expression::Variable(name)));
            }
        } else if self.second().is_some_and(|next| next.is_alphabetic() || matches!(next, '_' | '?'))
            && self.take_if(is_dash).is_some()
        {
            let name = self.take_while(|letter| is_name_letter(letter) || matches!(letter, '-' | '?'));
            match self.peek() {
                Some(':') if self.eat(":") => {
                    self.skip_blanks()?;
                    return Ok(Argument::Named(format!("{name}:"), self.argument_list()?.0));
                }
                Some('.') => return Ok(Argument::Named(name.to_owned(), self.bare_word()?)),
                next if next.is_none_or(|next| ends_word(next) && next != ',') => {
                    return Ok(Argument::Name(name.to_owned()));
                }
                _ => {}
            }
        }
        self.go_back(start)?;
        let (value, form) = self.argument_list()?;
        Ok(Argument::Value(value, if is_attached && form == Form::Bare { Form::Attached } else { form }))
    }

    fn verbatim(&mut self) -> String {
        let (start, mut is_quoted) = (self.at, false);
        while !self.sees("&&") || is_quoted {
            let Some(letter) = self.take_if(|next| !is_line_end(next) && (is_quoted || next != '|')) else {
                break;
            };
            is_quoted ^= letter == '"';
        }
        self.since(start).to_owned()
    }

    fn argument_list(&mut self) -> Parsed<(Expression, Form)> {
        let mut form = if self.sees_value() { Form::Other } else { Form::Bare };
        // As in `-ArgumentList ,$list`.
        self.eat(",");
        let mut items = vec![self.argument_value()?];
        loop {
            let end = self.at;
            self.skip_blanks()?;
            if !self.eat(",") {
                self.go_back(end)?;
                break;
            }
            self.skip_lines()?;
            let is_tight = self.at == end + 1 && (items.len() == 1 || form == Form::Commas);
            form = if is_tight { Form::Commas } else { Form::Other };
            items.push(self.argument_value()?);
        }
        Ok((if items.len() == 1 { items.remove(0) } else { Expression::List(items) }, form))
    }

    /// Whether an argument starts as an expression, and ends where that does.
    fn sees_value(&self) -> bool {
        self.sees_string() || ["(", "{", "$(", "@(", "@{"].iter().any(|start| self.sees(start))
    }

    pub(super) fn argument_value(&mut self) -> Parsed<Expression> {
        self.nested(|this| {
            let start = this.at;
            let mut is_value = this.sees_value();
            if this.sees_variable() {
                this.take();
                this.variable_name()?;
                // `$a.b` is a property, and `$a\b` is a word.
                is_value =
                    this.sees("::") || this.peek().is_none_or(|next| ends_word(next) || ".[>".contains(next));
                this.go_back(start)?;
            }
            match this.peek() {
                _ if is_value => this.primary_with_steps(false),
                Some('<') => Err(Error::Syntax),
                _ => this.bare_word(),
            }
        })
    }
}
