//! Groups, branches, loops, tests and functions.

use std::cell::Cell;
use std::rc::Rc;

use super::expansions::Brackets;
use super::parser::{Error, Parsed, Parser, is_name, is_name_byte};
use super::tree::{Command, Compound, Function, Part, Stage, Statement, Word, bare_text, literal_text};
use super::words::Quoting;

const BINARY_TESTS: [&str; 6] = ["=", "==", "!=", "-nt", "-ot", "-ef"];
const ARITHMETIC_TESTS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl Parser<'_> {
    /// A compound command with its redirects, if one starts here.
    pub fn compound_stage(&mut self) -> Parsed<Option<Stage>> {
        let Some(opener) = self.compound_opener() else { return Ok(None) };
        self.expect(opener)?;
        let compound = self.nested(|parser| match opener {
            "(" => parser.after_parenthesis(),
            "{" => parser.body("}").map(Compound::Group),
            "[[" => parser.test(),
            "if" => parser.branches(),
            "case" => parser.case(),
            "for" | "select" => parser.for_loop(),
            _ => {
                let mut body = parser.body("do")?;
                body.extend(parser.body("done")?);
                Ok(Compound::Loop { header: Vec::new(), body })
            }
        })?;
        let mut stage = self.stage_of(compound)?;
        self.skip_blanks();
        while self.redirect(&mut stage.redirects)? {
            self.skip_blanks();
        }
        Ok(Some(stage))
    }

    fn compound_opener(&mut self) -> Option<&'static str> {
        if self.peek() == Some(b'(') {
            return Some("(");
        }
        self.keyword()
            .filter(|word| matches!(*word, "{" | "[[" | "if" | "case" | "for" | "select" | "while" | "until"))
    }

    fn stage_of(&mut self, compound: Compound) -> Parsed<Stage> {
        self.charge(size_of::<Compound>())?;
        Ok(Stage {
            has_prefix: false,
            pipe: None,
            command: Command::Compound(Box::new(compound)),
            redirects: Vec::new(),
            location: None,
        })
    }

    /// At least one statement, and the word that closes them.
    fn body(&mut self, closer: &str) -> Parsed<Vec<Statement>> {
        let statements = self.filled_list()?;
        self.expect_word(closer)?;
        Ok(statements)
    }

    fn filled_list(&mut self) -> Parsed<Vec<Statement>> {
        Some(self.list()?).filter(|statements| !statements.is_empty()).ok_or(Error::Syntax)
    }

    /// `((` starts arithmetic if `))` closes it, and else two subshells.
    fn after_parenthesis(&mut self) -> Parsed<Compound> {
        let start = self.at;
        if !self.is_posix && self.eat("(") {
            let effects = self.enclosed(Brackets::Arithmetic, Quoting::None)?;
            if self.eat(")") {
                return Ok(Compound::Test(effects));
            }
            // When bash reads the text again, it looks for a heredoc's body in another place.
            if self.raw_since(start).replace("\\\n", "").contains("<<") {
                return Err(Error::Syntax);
            }
            self.at = start;
        }
        let statements = self.filled_list()?;
        self.expect(")")?;
        Ok(Compound::Subshell(statements))
    }

    fn branches(&mut self) -> Parsed<Compound> {
        let (condition, mut branches) = (self.body("then")?, Vec::new());
        loop {
            let branch = self.filled_list()?;
            self.push(&mut branches, branch)?;
            if !self.eat_word("elif") {
                break;
            }
            let condition = self.body("then")?;
            self.push(&mut branches, condition)?;
        }
        if self.eat_word("else") {
            let branch = self.filled_list()?;
            self.push(&mut branches, branch)?;
        }
        self.expect_word("fi")?;
        Ok(Compound::If { condition, branches })
    }

    fn for_loop(&mut self) -> Parsed<Compound> {
        self.skip_blanks();
        if self.eat("((") {
            let header = self.enclosed(Brackets::Arithmetic, Quoting::None)?;
            self.expect(")")?;
            return Ok(Compound::Loop { header, body: self.for_body()? });
        }
        let name = self.take_while(is_name_byte);
        self.charge(name.len())?;
        if !is_name(&name) || !self.at_word_end() {
            return Err(Error::Syntax);
        }
        self.skip_newlines()?;
        let mut words = self.eat_word("in").then(Vec::new);
        self.skip_blanks();
        while let Some(words) = &mut words
            && !self.at_word_end()
        {
            let word = self.word()?;
            self.push(words, word)?;
            self.skip_blanks();
        }
        Ok(Compound::For { name, words, body: self.for_body()? })
    }

    fn for_body(&mut self) -> Parsed<Vec<Statement>> {
        self.skip_blanks();
        self.eat(";");
        self.skip_newlines()?;
        if self.eat_word("{") {
            return self.body("}");
        }
        self.expect_word("do")?;
        self.body("done")
    }

    fn case(&mut self) -> Parsed<Compound> {
        self.skip_blanks();
        let (subject, mut items) = (self.word()?, Vec::new());
        self.skip_newlines()?;
        self.expect_word("in")?;
        self.skip_newlines()?;
        while !self.eat_word("esac") {
            let item = (self.patterns()?, self.list()?);
            self.push(&mut items, item)?;
            if self.eat_any(&[";;&", ";;", ";&"]).is_none() && self.keyword() != Some("esac") {
                return Err(Error::Syntax);
            }
            self.skip_newlines()?;
        }
        Ok(Compound::Case { subject, items })
    }

    fn patterns(&mut self) -> Parsed<Word> {
        let mut effects = Vec::new();
        self.eat("(");
        loop {
            self.skip_blanks();
            let pattern = self.word()?;
            self.push(&mut effects, Part::Effects(pattern))?;
            self.skip_blanks();
            if !self.eat("|") {
                self.expect(")")?;
                return Ok(effects);
            }
        }
    }

    /// What follows `[[`. Parentheses are only counted, as the expression's value is not needed.
    fn test(&mut self) -> Parsed<Compound> {
        let (mut effects, mut open) = (Vec::new(), 0_usize);
        loop {
            self.skip_newlines()?;
            if self.eat("(") {
                open += 1;
                continue;
            }
            if self.eat_word("!") {
                continue;
            }
            self.test_term(&mut effects)?;
            self.skip_newlines()?;
            while open > 0 && self.eat(")") {
                open -= 1;
                self.skip_newlines()?;
            }
            if open == 0 && self.eat_word("]]") {
                return Ok(Compound::Test(effects));
            }
            self.eat_any(&["&&", "||"]).ok_or(Error::Syntax)?;
        }
    }

    fn test_term(&mut self, effects: &mut Word) -> Parsed {
        let (start, first) = (self.at, self.test_operand()?);
        let mut is_evaluated = bare_text(&first) == Some("-v");
        let is_unary = |text: &str| matches!(text.as_bytes(), [b'-', letter] if b"abcdefghknoprstuvwxzGLNORS".contains(letter));
        let second = if bare_text(&first).is_some_and(is_unary) {
            self.test_operand()?
        } else if self.eat_word("=~") {
            self.skip_blanks();
            self.regular_expression()?
        } else if ARITHMETIC_TESTS.iter().any(|operator| self.eat_word(operator)) {
            is_evaluated = true;
            self.test_operand()?
        } else if BINARY_TESTS.iter().any(|operator| self.eat_word(operator))
            || self.eat_any(&["<", ">"]).is_some()
        {
            self.test_operand()?
        } else {
            Vec::new()
        };
        // The subscript in `-v 'name[…]'` is expanded, quoted or not.
        if let (Some("-v"), Some(reference)) = (bare_text(&first), literal_text(&second)) {
            self.substitutions_in(&reference, effects)?;
        }
        if is_evaluated {
            let spelt = self.raw_since(start);
            self.push_evaluated(effects, spelt)?;
        }
        self.push(effects, Part::Effects(first))?;
        self.push(effects, Part::Effects(second))
    }

    fn test_operand(&mut self) -> Parsed<Word> {
        self.skip_blanks();
        if self.keyword() == Some("]]") {
            return Err(Error::Syntax);
        }
        let word = self.word()?;
        self.skip_blanks();
        Ok(word)
    }

    pub fn function_with_keyword(&mut self) -> Parsed<Stage> {
        self.expect_word("function")?;
        self.skip_blanks();
        let name = self.word()?;
        self.skip_blanks();
        self.eat_empty_parentheses();
        self.function(&name)
    }

    pub fn eat_empty_parentheses(&mut self) -> bool {
        let start = self.at;
        if self.eat("(") {
            self.take_while(|byte| matches!(byte, b' ' | b'\t'));
            if self.eat(")") {
                return true;
            }
        }
        self.at = start;
        false
    }

    pub fn function(&mut self, name: &[Part]) -> Parsed<Stage> {
        self.skip_newlines()?;
        let body = self.compound_stage()?.ok_or(Error::Syntax)?;
        self.charge(size_of::<Function>())?;
        let function = Function { name: literal_text(name), body, is_read: Cell::new(false) };
        Ok(Stage {
            has_prefix: false,
            pipe: None,
            command: Command::Function(Rc::new(function)),
            redirects: Vec::new(),
            location: None,
        })
    }

    /// Only a compound command can have a name before it.
    pub fn coprocess(&mut self) -> Parsed<Stage> {
        self.expect_word("coproc")?;
        self.skip_blanks();
        let start = self.at;
        if self.compound_opener().is_none() {
            self.take_while(is_name_byte);
            let is_whole_word = self.at_word_end();
            self.skip_blanks();
            if !is_whole_word || self.compound_opener().is_none() {
                self.at = start;
            }
        }
        let body = match self.compound_stage()? {
            Some(body) => body,
            None => self.simple_stage()?,
        };
        self.stage_of(Compound::Coprocess(body))
    }
}
