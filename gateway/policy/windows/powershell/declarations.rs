//! Functions, classes, parameters, types and attributes.

use super::tokens::{ends_word, is_name_letter};
use super::tree::{Expression, Kind, Parameter};
use crate::policy::windows::cursor::{Cursor, Error, Parsed};

/// How far the name of an attribute is looked for.
const MAX_ATTRIBUTE_LETTERS: usize = 128;

fn is_type_letter(letter: char) -> bool {
    is_name_letter(letter) || matches!(letter, '.' | '+' | '`')
}

impl Cursor<'_> {
    pub(super) fn function(&mut self) -> Parsed<Kind> {
        self.skip_lines()?;
        let name = self.take_while(|letter| !ends_word(letter));
        let name = name.rsplit(':').next().unwrap_or_default().to_lowercase();
        let parameters = if self.eat_ahead(|this| this.eat("("))? { self.parameters()? } else { Vec::new() };
        Ok(Kind::Function(name, self.block(parameters)?))
    }

    /// Of a class or an enum, only the code is kept: methods as blocks, and first values.
    pub(super) fn class(&mut self) -> Parsed<Kind> {
        self.take_while(|letter| is_type_letter(letter) || letter.is_whitespace() || ":,[]".contains(letter));
        self.expect_ahead("{")?;
        let mut code = Vec::new();
        loop {
            self.skip_separators()?;
            match self.peek().ok_or(Error::Syntax)? {
                '}' => break,
                '[' => code.extend(self.attribute()?.1),
                '=' if self.eat("=") => code.push(self.expression(true)?),
                '$' if self.eat("$") => drop(self.variable_name()?),
                '(' if self.eat("(") => {
                    let parameters = self.parameters()?;
                    if self.eat_ahead(|this| this.eat(":"))? {
                        self.expect_ahead("base")?;
                        self.expect_ahead("(")?;
                        code.extend(self.method_arguments()?);
                    }
                    self.charge_node()?;
                    code.push(Expression::Block(self.block(parameters)?));
                }
                _ if self.take_while(is_name_letter).is_empty() => return Err(Error::Syntax),
                _ => {}
            }
        }
        self.take();
        Ok(self.discarded(Expression::List(code)).kind)
    }

    /// After the opening parenthesis.
    pub(super) fn parameters(&mut self) -> Parsed<Vec<Parameter>> {
        let mut parameters = Vec::new();
        while !self.eat_ahead(|this| this.eat(")"))? {
            let (mut is_switch, mut checks) = (false, Vec::new());
            while self.eat_ahead(|this| this.sees("["))? {
                let (name, arguments) = self.attribute()?;
                is_switch |= name == "switch" || name.ends_with("switchparameter");
                checks.extend(arguments);
            }
            self.expect_ahead("$")?;
            let name = self.variable_name()?;
            let has_default = self.eat_ahead(|this| this.eat("="))?;
            let default = has_default.then(|| self.expression(false)).transpose()?;
            let is_piped = checks.iter().any(
                |check| matches!(check, Expression::Text(name) if name.starts_with("valuefrompipeline")),
            );
            parameters.push(Parameter { name, is_switch, is_piped, checks, default });
            self.eat_ahead(|this| this.eat(","))?;
        }
        Ok(parameters)
    }

    /// Whether `[Name(` is next.
    pub(super) fn sees_attribute(&self) -> bool {
        let Some(rest) = self.rest().strip_prefix('[') else { return false };
        rest.chars().take(MAX_ATTRIBUTE_LETTERS).find(|letter| !is_type_letter(*letter)) == Some('(')
    }

    /// A type without its `System.`, or an attribute with its arguments.
    pub(super) fn attribute(&mut self) -> Parsed<(String, Vec<Expression>)> {
        self.charge_node()?;
        self.expect("[")?;
        self.skip_lines()?;
        let name = self.take_while(is_type_letter).to_lowercase();
        let mut arguments = Vec::new();
        if self.eat_ahead(|this| this.eat("("))? {
            while !self.eat_ahead(|this| this.eat(")"))? {
                self.skip_lines()?;
                self.charge_node()?;
                arguments.push(match self.peek() {
                    Some(first) if first.is_alphabetic() => {
                        Expression::Text(self.take_while(is_name_letter).to_lowercase())
                    }
                    _ => self.expression(false)?,
                });
                self.eat_ahead(|this| this.eat(",") || this.eat("="))?;
            }
        }
        self.rest_of_type()?;
        if name.is_empty() {
            return Err(Error::Syntax);
        }
        Ok((name.strip_prefix("system.").unwrap_or(&name).to_owned(), arguments))
    }

    /// Type arguments and an assembly's name, up to the closing bracket.
    fn rest_of_type(&mut self) -> Parsed {
        let mut open = 1_usize;
        while open > 0 {
            match self.take().ok_or(Error::Syntax)? {
                '[' => open += 1,
                ']' => open -= 1,
                letter if is_type_letter(letter) || letter.is_whitespace() || ",=-".contains(letter) => {}
                _ => return Err(Error::Syntax),
            }
        }
        Ok(())
    }
}
