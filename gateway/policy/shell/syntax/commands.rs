//! Lists, pipelines, simple commands and assignments.

use super::expansions::Brackets;
use super::parser::{Error, Parsed, Parser, is_name, is_name_byte};
use super::tree::{
    Assignment, Command, Operand, Part, Redirect, Script, Simple, Stage, Statement, Value, Word,
};
use super::words::Quoting;
use crate::policy::shell::PastLimit;

impl Parser<'_> {
    /// All of the text, or its lines before a syntax error.
    pub fn script(&mut self) -> Result<Script, PastLimit> {
        let (mut statements, mut complete) = (Vec::new(), 0);
        let parsed = self.lines(&mut statements, &mut complete);
        self.charge(0)?;
        statements.truncate(complete);
        match parsed {
            Err(Error::Limit(limit)) => Err(limit),
            parsed => Ok(Script { statements, is_complete: parsed.is_ok() }),
        }
    }

    fn lines(&mut self, statements: &mut Vec<Statement>, complete: &mut usize) -> Parsed {
        self.skip_newlines()?;
        while self.peek().is_some() {
            self.line(statements)?;
            if self.peek().is_some_and(|next| next != b'\n') {
                return Err(Error::Syntax);
            }
            self.heredoc_bodies()?;
            *complete = statements.len();
            self.skip_newlines()?;
        }
        Ok(())
    }

    /// The statements before a token that closes them, such as `done` or `)`.
    pub fn list(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            self.skip_newlines()?;
            if !self.at_list_end() {
                self.line(&mut statements)?;
            }
            if self.peek() != Some(b'\n') {
                return Ok(statements);
            }
        }
    }

    pub fn skip_newlines(&mut self) -> Parsed {
        self.skip_blanks();
        while self.peek() == Some(b'\n') {
            self.heredoc_bodies()?;
            self.skip_blanks();
        }
        Ok(())
    }

    fn at_list_end(&mut self) -> bool {
        matches!(self.peek(), None | Some(b')' | b';'))
            || matches!(self.keyword(), Some("}" | "do" | "done" | "elif" | "else" | "esac" | "fi" | "then"))
    }

    fn line(&mut self, statements: &mut Vec<Statement>) -> Parsed {
        loop {
            let pipelines = self.pipelines()?;
            let ends_case_item = self.ahead(|parser| parser.eat_any(&[";;", ";&"]).is_some());
            let separator = if ends_case_item { None } else { self.eat_any(&[";", "&"]) };
            self.push(statements, Statement { pipelines, is_background: separator == Some("&") })?;
            self.skip_blanks();
            if separator.is_none() || self.peek() == Some(b'\n') || self.at_list_end() {
                return Ok(());
            }
        }
    }

    fn pipelines(&mut self) -> Parsed<Vec<(&'static str, Vec<Stage>)>> {
        let (mut pipelines, mut operator) = (Vec::new(), "");
        loop {
            let stages = self.pipeline()?;
            self.push(&mut pipelines, (operator, stages))?;
            let Some(next) = self.eat_any(&["&&", "||"]) else { return Ok(pipelines) };
            operator = next;
            self.skip_newlines()?;
        }
    }

    fn pipeline(&mut self) -> Parsed<Vec<Stage>> {
        let (mut stages, mut pipe, mut has_prefix) = (Vec::new(), None, false);
        while self.eat_word("!") || self.eat_time() {
            has_prefix = true;
            self.skip_blanks();
        }
        if has_prefix && matches!(self.peek(), None | Some(b';' | b'\n')) {
            return Ok(stages);
        }
        loop {
            let stage = Stage { pipe, has_prefix, location: self.location(), ..self.stage()? };
            self.push(&mut stages, stage)?;
            pipe = if self.ahead(|parser| parser.eat("||")) { None } else { self.eat_any(&["|&", "|"]) };
            if pipe.is_none() {
                return Ok(stages);
            }
            self.skip_newlines()?;
        }
    }

    /// With any option but `-p`, `time` is taken for the program, which other shells would run.
    fn eat_time(&mut self) -> bool {
        let start = self.at;
        if !self.eat_word("time") {
            return false;
        }
        for option in ["-p", "--"] {
            self.skip_blanks();
            self.eat_word(option);
        }
        self.skip_blanks();
        let is_keyword = self.peek() != Some(b'-');
        if !is_keyword {
            self.at = start;
        }
        is_keyword
    }

    fn stage(&mut self) -> Parsed<Stage> {
        if let Some(stage) = self.compound_stage()? {
            return Ok(stage);
        }
        match self.keyword() {
            Some("function") => self.function_with_keyword(),
            Some("coproc") => self.coprocess(),
            None | Some("time") => self.simple_stage(),
            Some(_) => Err(Error::Syntax),
        }
    }

    /// A simple command, or a function's definition, which starts like one.
    pub fn simple_stage(&mut self) -> Parsed<Stage> {
        let (mut simple, mut redirects) = (Simple::default(), Vec::<Redirect>::new());
        let mut is_assignment_interrupted = false;
        loop {
            self.skip_blanks();
            if self.redirect(&mut redirects)? {
                is_assignment_interrupted = !self.is_posix && !simple.assignments.is_empty();
            } else if self.at_word_end() {
                break;
            } else if is_assignment_interrupted && simple.words.is_empty() && self.after_name("[") {
                // Bash still assigns here, but no longer keeps what is in the brackets together.
                return Err(Error::Syntax);
            } else {
                self.add_operand(&mut simple)?;
            }
        }
        let is_words_alone = simple.assignments.is_empty() && redirects.is_empty();
        match simple.words.as_slice() {
            [] if is_words_alone => Err(Error::Syntax),
            [name] if is_words_alone && self.eat_empty_parentheses() => self.function(name),
            _ => Ok(Stage {
                pipe: None,
                has_prefix: false,
                command: Command::Simple(simple),
                redirects,
                location: None,
            }),
        }
    }

    /// Whether a name and then the token come next.
    fn after_name(&mut self, token: &str) -> bool {
        self.ahead(|parser| is_name(&parser.take_while(is_name_byte)) && parser.eat(token))
    }

    fn add_operand(&mut self, simple: &mut Simple) -> Parsed {
        let (start, is_first) = (self.at, simple.words.is_empty());
        if let Some(declared) = &mut simple.declared {
            let operand = self.assignment_or_word(false)?;
            self.push(declared, operand)?;
        } else if simple.bare_name() == Some("let") && self.after_name("=(") {
            let word = self.parenthesised_arithmetic()?;
            self.push(&mut simple.words, word)?;
        } else {
            match if is_first { self.assignment_or_word(true)? } else { Operand::Word(self.word()?) } {
                Operand::Assignment(assignment) => return self.push(&mut simple.assignments, assignment),
                Operand::Word(word) => self.push(&mut simple.words, word)?,
            }
        }
        if is_first
            && matches!(simple.bare_name(), Some("declare" | "export" | "local" | "readonly" | "typeset"))
        {
            simple.declared = Some(Vec::new());
        }
        let spelt = self.raw_since(start).trim_end_matches("\\\n");
        self.charge(2 * (spelt.len() + 1))?;
        simple.spelt.extend([if is_first { "" } else { " " }, spelt]);
        Ok(())
    }

    /// Bash reads the operand of `let a=(1+2)` as it would an array.
    fn parenthesised_arithmetic(&mut self) -> Parsed<Word> {
        let Operand::Assignment(Assignment { value: Value::Array { elements, .. }, .. }) =
            self.assignment_or_word(false)?
        else {
            return Err(Error::Syntax);
        };
        let mut word = Vec::new();
        elements.into_iter().try_for_each(|element| self.push(&mut word, Part::Effects(element)))?;
        self.push(&mut word, Part::Number)?;
        Ok(word)
    }

    fn assignment_or_word(&mut self, takes_subscript: bool) -> Parsed<Operand> {
        let start = self.at;
        let name = self.take_while(is_name_byte);
        let is_valid = is_name(&name);
        self.charge(name.len())?;
        let subscript = if is_valid && takes_subscript { self.subscript()? } else { None };
        let operator = if is_valid { self.eat_any(&["=", "+="]) } else { None };
        match (operator, subscript) {
            (Some(operator), subscript) => {
                let value =
                    if self.eat("(") { self.array()? } else { Value::Scalar(self.rest_of_word(Vec::new())?) };
                Ok(Operand::Assignment(Assignment { name, subscript, appends: operator == "+=", value }))
            }
            (None, Some(effects)) => self.glob_after_subscript(&name, effects).map(Operand::Word),
            (None, None) => {
                self.at = start;
                self.word().map(Operand::Word)
            }
        }
    }

    /// Where an assignment may stand, bash reads from `[` to `]` as one piece, blanks included.
    fn subscript(&mut self) -> Parsed<Option<Word>> {
        if !self.is_posix && self.eat("[") {
            self.enclosed(Brackets::Subscript, Quoting::None).map(Some)
        } else {
            Ok(None)
        }
    }

    /// With no `=` after them, the brackets match one character.
    fn glob_after_subscript(&mut self, before: &str, effects: Word) -> Parsed<Word> {
        let mut word = Vec::new();
        self.push(&mut word, Part::Effects(effects))?;
        self.push_text(&mut word, &format!("{before}?"), false)?;
        self.rest_of_word(word)
    }

    fn array(&mut self) -> Parsed<Value> {
        let (mut elements, mut has_keys) = (Vec::new(), false);
        loop {
            self.skip_blanks();
            // Versions of bash differ on where the heredoc's body would start.
            if self.peek() == Some(b'\n') && !self.heredocs.is_empty() {
                return Err(Error::Syntax);
            }
            self.skip_newlines()?;
            if self.eat(")") {
                return if self.at_word_end() {
                    Ok(Value::Array { elements, has_keys })
                } else {
                    Err(Error::Syntax)
                };
            }
            let element = match self.subscript()? {
                Some(effects) => {
                    has_keys |= self.eat_any(&["=", "+="]).is_some();
                    self.glob_after_subscript("", effects)?
                }
                None => self.word()?,
            };
            self.push(&mut elements, element)?;
        }
    }
}
