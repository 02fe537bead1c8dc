//! Scripts, blocks and the statements that steer them.

use std::cell::Cell;
use std::rc::Rc;

use super::tokens::{is_dash, is_line_end, is_name_letter};
use super::tree::{Block, Branch, Element, Expression, Kind, Parameter, Script, Stage, Statement};
use crate::policy::action::Location;
use crate::policy::budget::Budget;
use crate::policy::windows::cursor::{Cursor, Error, Limit, Parsed, within_limits};

/// With a `start` in a file, its statements know their lines.
pub fn parse(text: &str, start: Option<&Location>, budget: &Budget) -> Result<Script, Limit> {
    let mut cursor = Cursor::new(text, start, budget)?;
    cursor.eat("\u{feff}");
    let (mut parameters, mut statements) = (Vec::new(), Vec::new());
    let is_parsed = within_limits(cursor.body(&mut parameters, &mut statements))?.is_some();
    let body =
        Block { parameters, statements, source: cursor.source(0..text.len()), is_read: Cell::new(false) };
    Ok(Script { body: Rc::new(body), is_complete: is_parsed && cursor.peek().is_none() })
}

impl Cursor<'_> {
    pub(super) fn block(&mut self, mut parameters: Vec<Parameter>) -> Parsed<Rc<Block>> {
        self.expect_ahead("{")?;
        let (start, mut statements) = (self.at, Vec::new());
        self.body(&mut parameters, &mut statements)?;
        let source = self.source(start..self.at);
        self.expect("}")?;
        Ok(Rc::new(Block { parameters, statements, source, is_read: Cell::new(false) }))
    }

    fn body(&mut self, parameters: &mut Vec<Parameter>, statements: &mut Vec<Statement>) -> Parsed {
        loop {
            self.skip_separators()?;
            if self.keyword() == "using" {
                statements.push(self.statement()?);
            } else if self.sees_attribute() {
                let arguments = self.attribute()?.1;
                statements.push(self.discarded(Expression::List(arguments)));
            } else {
                break;
            }
        }
        if self.eat_keyword("param") {
            self.expect_ahead("(")?;
            parameters.extend(self.parameters()?);
        }
        self.statements(statements)
    }

    pub(super) fn skip_separators(&mut self) -> Parsed {
        self.skip_lines()?;
        while self.eat(";") {
            self.skip_lines()?;
        }
        Ok(())
    }

    fn statements(&mut self, statements: &mut Vec<Statement>) -> Parsed {
        loop {
            self.skip_separators()?;
            if matches!(self.peek(), None | Some(')' | '}')) {
                return Ok(());
            }
            statements.push(self.statement()?);
        }
    }

    pub(super) fn statements_until(&mut self, end: &str) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        self.statements(&mut statements)?;
        self.expect(end).map(|()| statements)
    }

    fn braces(&mut self) -> Parsed<Vec<Statement>> {
        self.expect_ahead("{")?;
        self.statements_until("}")
    }

    pub(super) fn statement(&mut self) -> Parsed<Statement> {
        self.skip_lines()?;
        let location = self.location();
        Ok(Statement { kind: self.nested(Self::statement_kind)?, location })
    }

    pub(super) fn sees_statement_end(&self) -> bool {
        self.peek().is_none_or(|next| is_line_end(next) || matches!(next, ';' | ')' | '}'))
    }

    pub(super) fn of_expression(&self, expression: Expression) -> Statement {
        let stage = Stage { element: Element::Expression(expression), redirects: Vec::new() };
        Statement { kind: Kind::Pipelines(vec![vec![stage]]), location: self.location() }
    }

    pub(super) fn discarded(&self, expression: Expression) -> Statement {
        self.of_expression(Expression::Cast("void".to_owned(), Box::new(expression)))
    }

    fn statement_kind(&mut self) -> Parsed<Kind> {
        // A loop's label.
        if self.second().is_some_and(is_name_letter) && self.eat(":") {
            self.take_while(is_name_letter);
            self.skip_lines()?;
        }
        let (start, keyword) = (self.at, self.keyword());
        self.at += keyword.len();
        match keyword.as_str() {
            "if" => self.conditional(),
            "switch" => self.switch(),
            "try" => self.attempt(),
            "trap" => Ok(Kind::Branches(vec![self.handler()?])),
            "while" => Ok(Kind::Loop([self.condition()?].into_iter().chain(self.braces()?).collect())),
            "do" => self.do_loop(),
            "for" => self.for_loop(),
            "foreach" if self.eat_ahead(|this| this.eat("("))? => self.for_each(),
            "function" | "filter" | "workflow" => self.function(),
            "class" | "enum" => self.class(),
            "using" if self.eat_ahead(|this| this.eat_keyword("namespace"))? => {
                self.skip_blanks()?;
                self.bare_word().map(|_| Kind::Group(Vec::new()))
            }
            "begin" | "process" | "end" | "clean" | "dynamicparam" | "data"
                if self.eat_ahead(|this| this.sees("{"))? =>
            {
                self.braces().map(Kind::Group)
            }
            "return" | "throw" | "exit" | "break" | "continue" => {
                self.skip_blanks()?;
                let value = match keyword.as_str() {
                    _ if self.sees_statement_end() => None,
                    "break" | "continue" => Some(self.argument_value().map(|label| self.discarded(label))?),
                    _ => Some(self.statement()?),
                };
                Ok(Kind::Jump { value: value.map(Box::new), is_exit: keyword == "exit" })
            }
            _ => {
                self.go_back(start)?;
                self.pipelines()
            }
        }
    }

    /// What it gives is no output.
    fn condition(&mut self) -> Parsed<Statement> {
        self.expect_ahead("(")?;
        let statements = self.statements_until(")")?;
        Ok(self.discarded(Expression::Statements { statements, is_list: false }))
    }

    fn conditional(&mut self) -> Parsed<Kind> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat_ahead(|this| this.eat_keyword("elseif"))? {
            branches.push(Branch { condition: Some(self.condition()?), body: self.braces()? });
            self.charge_node()?;
        }
        if self.eat_ahead(|this| this.eat_keyword("else"))? {
            branches.push(Branch { condition: None, body: self.braces()? });
        }
        Ok(Kind::Branches(branches))
    }

    fn attempt(&mut self) -> Parsed<Kind> {
        let mut branches = vec![Branch { condition: None, body: self.braces()? }];
        while self.eat_ahead(|this| this.eat_keyword("catch"))? {
            branches.push(self.handler()?);
        }
        let mut statements = vec![Statement { kind: Kind::Branches(branches), location: self.location() }];
        if self.eat_ahead(|this| this.eat_keyword("finally"))? {
            statements.extend(self.braces()?);
        }
        Ok(Kind::Group(statements))
    }

    fn handler(&mut self) -> Parsed<Branch> {
        self.charge_node()?;
        while self.eat_ahead(|this| this.sees("["))? {
            self.attribute()?;
            self.eat_ahead(|this| this.eat(","))?;
        }
        Ok(Branch { condition: None, body: self.braces()? })
    }

    fn do_loop(&mut self) -> Parsed<Kind> {
        let mut body = self.braces()?;
        if !self.eat_ahead(|this| this.eat_keyword("while") || this.eat_keyword("until"))? {
            return Err(Error::Syntax);
        }
        body.push(self.condition()?);
        Ok(Kind::Loop(body))
    }

    /// The three parts in its parentheses are read before the body, and all but the first after it too.
    fn for_loop(&mut self) -> Parsed<Kind> {
        self.expect_ahead("(")?;
        let has_start = !self.eat_ahead(|this| this.sees(";") || this.sees(")"))?;
        let start = has_start.then(|| self.statement()).transpose()?;
        let steps = Expression::Statements { statements: self.statements_until(")")?, is_list: false };
        let steps = self.discarded(steps);
        let body = self.braces()?.into_iter().chain([steps]).collect();
        let repeated = Statement { kind: Kind::Loop(body), location: self.location() };
        Ok(Kind::Group(start.into_iter().chain([repeated]).collect()))
    }

    fn for_each(&mut self) -> Parsed<Kind> {
        self.expect_ahead("$")?;
        let variable = self.variable_name()?;
        self.expect_ahead("in")?;
        let items = Box::new(self.statement()?);
        self.expect_ahead(")")?;
        Ok(Kind::ForEach { variable, items, body: self.braces()? })
    }

    fn switch(&mut self) -> Parsed<Kind> {
        let mut file = None;
        while self.eat_ahead(|this| this.take_if(is_dash).is_some())? {
            if self.take_while(is_name_letter).starts_with(['f', 'F']) {
                self.skip_lines()?;
                file = Some(self.argument_value()?);
            }
        }
        let items = match file {
            Some(file) => Expression::Unary("file".to_owned(), Box::new(file)),
            None => {
                self.expect_ahead("(")?;
                Expression::Statements { statements: self.statements_until(")")?, is_list: false }
            }
        };
        let (items, mut branches) = (Box::new(self.of_expression(items)), Vec::new());
        self.expect_ahead("{")?;
        self.skip_separators()?;
        while !self.eat("}") {
            let pattern = self.argument_value()?;
            branches.push(Branch { condition: Some(self.discarded(pattern)), body: self.braces()? });
            self.skip_separators()?;
        }
        let body = vec![Statement { kind: Kind::Branches(branches), location: self.location() }];
        Ok(Kind::ForEach { variable: "_".to_owned(), items, body })
    }
}
