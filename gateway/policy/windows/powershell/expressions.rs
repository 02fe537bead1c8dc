//! Operators, values, members and indexes.

use super::tokens::{is_dash, is_name_letter, is_quote};
use super::tree::{Expression, Step};
use crate::policy::windows::cursor::{Cursor, Error, Parsed};

/// Each may also start with `c` or `i`, for the letter case.
const COMPARISONS: [&str; 16] = [
    "eq",
    "ne",
    "gt",
    "ge",
    "lt",
    "le",
    "like",
    "notlike",
    "match",
    "notmatch",
    "contains",
    "notcontains",
    "in",
    "notin",
    "replace",
    "split",
];
const OTHER_OPERATORS: [&str; 13] =
    ["and", "or", "xor", "band", "bor", "bxor", "shl", "shr", "f", "join", "is", "isnot", "as"];
const UNARY_OPERATORS: [&str; 6] = ["not", "bnot", "join", "split", "csplit", "isplit"];

impl Cursor<'_> {
    /// Among a method's arguments, a comma makes no list.
    pub(super) fn expression(&mut self, has_commas: bool) -> Parsed<Expression> {
        let (first, mut rest) = (self.operand(has_commas)?, Vec::new());
        let mut open_choices = 0_usize;
        loop {
            self.skip_blanks()?;
            let operator = if open_choices > 0 && self.eat_ahead(|this| this.eat(":"))? {
                open_choices -= 1;
                ":".to_owned()
            } else {
                let Some(operator) = self.binary_operator()? else { break };
                open_choices += usize::from(operator == "?");
                operator
            };
            rest.push((operator, self.operand(has_commas)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Chain(Box::new(first), rest) })
    }

    fn binary_operator(&mut self) -> Parsed<Option<String>> {
        let start = self.at;
        let operator = if self.take_if(is_dash).is_some() {
            let name = self.take_while(|letter| letter.is_ascii_alphabetic()).to_ascii_lowercase();
            let without_case = name.strip_prefix(['c', 'i']).filter(|rest| COMPARISONS.contains(rest));
            match without_case.unwrap_or(&name) {
                "" => Some("-".to_owned()),
                name if COMPARISONS.contains(&name) || OTHER_OPERATORS.contains(&name) => {
                    Some(name.to_owned())
                }
                _ => None,
            }
        } else if self.sees("*>") {
            None
        } else {
            ["..", "??", "?", "+", "*", "/", "%"].into_iter().find(|own| self.eat(own)).map(str::to_owned)
        };
        if operator.is_none() || self.sees("=") {
            return self.go_back(start).map(|()| None);
        }
        Ok(operator)
    }

    fn operand(&mut self, has_commas: bool) -> Parsed<Expression> {
        let mut items = vec![self.unary()?];
        self.skip_blanks()?;
        while has_commas && self.eat(",") {
            items.push(self.unary()?);
            self.skip_blanks()?;
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Expression::List(items) })
    }

    fn unary(&mut self) -> Parsed<Expression> {
        self.skip_lines()?;
        self.nested(|this| {
            let operator = if this.eat("++") || this.eat("--") {
                "++".to_owned()
            } else if this.take_if(is_dash).is_some() {
                let name = this.take_while(|letter| letter.is_ascii_alphabetic()).to_ascii_lowercase();
                if !name.is_empty() && !UNARY_OPERATORS.contains(&name.as_str()) {
                    return Err(Error::Syntax);
                }
                name
            } else if let Some(sign) = this.take_if(|sign| matches!(sign, '!' | '+' | ',')) {
                sign.to_string()
            } else if this.sees("[") {
                return this.type_or_cast();
            } else {
                let value = this.primary_with_steps(true)?;
                this.skip_blanks()?;
                let is_counted = this.eat("++") || this.eat("--");
                return Ok(if is_counted {
                    Expression::Unary("++".to_owned(), Box::new(value))
                } else {
                    value
                });
            };
            Ok(Expression::Unary(operator, Box::new(this.unary()?)))
        })
    }

    fn type_or_cast(&mut self) -> Parsed<Expression> {
        let (name, mut arguments) = self.attribute()?;
        if self.sees("::") || self.sees(".") {
            return self.steps(Expression::Type(name), true);
        }
        self.skip_blanks()?;
        let starts_operand =
            |first: char| is_quote(first) || first.is_ascii_digit() || "$@([{!".contains(first);
        let is_negative =
            self.sees("-") && self.second().is_some_and(|next| next.is_ascii_digit() || next == '$');
        if arguments.is_empty() && !is_negative && !self.peek().is_some_and(starts_operand) {
            return Ok(Expression::Type(name));
        }
        let operand = self.unary()?;
        if arguments.is_empty() {
            return Ok(Expression::Cast(name, Box::new(operand)));
        }
        arguments.push(operand);
        Ok(Expression::List(arguments))
    }

    pub(super) fn primary_with_steps(&mut self, is_expression: bool) -> Parsed<Expression> {
        let primary = self.primary()?;
        self.steps(primary, is_expression)
    }

    fn primary(&mut self) -> Parsed<Expression> {
        let is_list = self.sees("@");
        if self.eat("(") || self.eat("$(") || self.eat("@(") {
            Ok(Expression::Statements { statements: self.statements_until(")")?, is_list })
        } else if self.eat("@{") {
            self.table()
        } else if self.sees("{") {
            self.block(Vec::new()).map(Expression::Block)
        } else if self.sees_string() {
            self.string()
        } else if self.sees_variable() {
            self.take();
            self.variable_name().map(Expression::Variable)
        } else {
            self.number()?.ok_or(Error::Syntax)
        }
    }

    fn table(&mut self) -> Parsed<Expression> {
        let mut fields = Vec::new();
        self.skip_separators()?;
        while !self.eat("}") {
            let key = match self.take_while(|letter| is_name_letter(letter) || letter == '.') {
                "" => self.unary()?,
                name => Expression::Text(name.to_owned()),
            };
            self.expect_ahead("=")?;
            fields.push((key, self.statement()?));
            self.skip_separators()?;
        }
        Ok(Expression::Table(fields))
    }

    fn steps(&mut self, value: Expression, is_expression: bool) -> Parsed<Expression> {
        let mut steps = Vec::new();
        loop {
            let start = self.at;
            if self.eat("[") || self.eat("?[") {
                steps.push(Step::Index(self.expression(true)?));
                self.expect_ahead("]")?;
                continue;
            }
            if self.sees("..") || !(self.eat(".") || self.eat("::") || self.eat("?.")) {
                break;
            }
            if is_expression {
                self.skip_lines()?;
            }
            self.charge_node()?;
            let name = match self.take_while(is_name_letter) {
                "" if self.sees_string() || self.sees("$") || self.sees("(") => self.nested(Self::primary)?,
                "" => {
                    self.go_back(start)?;
                    break;
                }
                name => Expression::Text(name.to_owned()),
            };
            steps.push(if self.eat("(") {
                Step::Method(name, self.method_arguments()?)
            } else if self.sees("{") && is_expression {
                Step::Method(name, vec![Expression::Block(self.block(Vec::new())?)])
            } else {
                Step::Property(name)
            });
        }
        Ok(if steps.is_empty() { value } else { Expression::Access(Box::new(value), steps) })
    }

    /// After the opening parenthesis.
    pub(super) fn method_arguments(&mut self) -> Parsed<Vec<Expression>> {
        let mut arguments = Vec::new();
        while !self.eat_ahead(|this| this.eat(")"))? {
            if !arguments.is_empty() {
                self.expect_ahead(",")?;
            }
            arguments.push(self.expression(false)?);
        }
        Ok(arguments)
    }
}
