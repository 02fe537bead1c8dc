//! A parser for `cmd`.
//!
//! `cmd` fills in a statement's `%variables%` before it parses that. So a script is first cut into
//! statements, and each is parsed again when its values are known.

use super::cursor::{Cursor, Error, Limit, Parsed, within_limits};
use crate::policy::action::Location;
use crate::policy::budget::Budget;

pub struct Script<'t> {
    /// Each line, with the further ones that a caret or a parenthesis joins to it.
    pub statements: Vec<(&'t str, Option<Location>)>,
    pub is_complete: bool,
}

pub struct Pipeline {
    /// It follows `&&` or `||`.
    pub is_conditional: bool,
    pub stages: Vec<Stage>,
}

pub struct Stage {
    pub command: Command,
    pub redirects: Vec<Redirect>,
    pub location: Option<Location>,
}

pub enum Command {
    /// With its quotes, and without its carets and redirects.
    Simple(String),
    Group(Vec<Pipeline>),
    If {
        branches: [Vec<Pipeline>; 2],
        /// The file of `if exist`, and the branch that runs without it.
        absent: Option<(String, usize)>,
    },
    For(Loop),
}

pub struct Loop {
    /// The words before the variable, such as `/r` and its folder.
    pub options: Vec<String>,
    pub variable: char,
    /// What is in the parentheses.
    pub set: String,
    pub body: Vec<Pipeline>,
}

pub struct Redirect {
    /// 0 for the input, and 1 for the output.
    pub stream: u32,
    pub appends: bool,
    pub target: String,
}

pub fn statements<'t>(
    text: &'t str,
    start: Option<&Location>,
    budget: &'t Budget,
) -> Result<Script<'t>, Limit> {
    let (mut cursor, mut statements) = (Cursor::new(text, start, budget)?, Vec::new());
    cursor.eat("\u{feff}");
    loop {
        cursor.take_while(char::is_whitespace);
        let (start, location) = (cursor.at, cursor.location());
        if cursor.peek().is_none() || within_limits(budget.temporarily(|| whole_line(&mut cursor)))?.is_none()
        {
            return Ok(Script { statements, is_complete: start == text.len() });
        }
        budget.keep(2 * size_of::<(&str, Option<Location>)>())?;
        statements.push((cursor.since(start), location));
    }
}

/// `None` if the statement does not parse.
pub fn parse(text: &str, start: Option<&Location>, budget: &Budget) -> Result<Option<Vec<Pipeline>>, Limit> {
    let mut cursor = Cursor::new(text, start, budget)?;
    within_limits(lines(&mut cursor, false))
}

fn is_separator(letter: char) -> bool {
    letter != '\n' && (letter.is_whitespace() || matches!(letter, ',' | ';' | '='))
}

fn lines(cursor: &mut Cursor<'_>, is_in_group: bool) -> Parsed<Vec<Pipeline>> {
    let mut pipelines = Vec::new();
    loop {
        cursor.take_while(char::is_whitespace);
        if cursor.peek().is_none() || (is_in_group && cursor.sees(")")) {
            return Ok(pipelines);
        }
        pipelines.extend(if is_in_group { line(cursor, true)? } else { whole_line(cursor)? });
    }
}

fn whole_line(cursor: &mut Cursor<'_>) -> Parsed<Vec<Pipeline>> {
    let pipelines = line(cursor, false)?;
    if matches!(cursor.peek(), None | Some('\n')) { Ok(pipelines) } else { Err(Error::Syntax) }
}

fn line(cursor: &mut Cursor<'_>, is_in_group: bool) -> Parsed<Vec<Pipeline>> {
    let (mut pipelines, mut is_conditional) = (Vec::new(), false);
    loop {
        let mut stages = vec![cursor.nested(|cursor| stage(cursor, is_in_group))?];
        while !cursor.sees("||") && cursor.eat("|") {
            stages.push(cursor.nested(|cursor| stage(cursor, is_in_group))?);
        }
        pipelines.push(Pipeline { is_conditional, stages });
        is_conditional = cursor.eat("&&") || cursor.eat("||");
        if !is_conditional && !cursor.eat("&") {
            return Ok(pipelines);
        }
    }
}

fn stage(cursor: &mut Cursor<'_>, is_in_group: bool) -> Parsed<Stage> {
    let (location, mut redirects) = (cursor.location(), Vec::new());
    loop {
        cursor.take_while(|letter| is_separator(letter) || letter == '@');
        if !redirect(cursor, &mut redirects, is_in_group)? {
            break;
        }
    }
    // A label is skipped like a remark, and so is a stray parenthesis.
    let command = if keyword(cursor, "rem")? || cursor.sees(":") || (!is_in_group && cursor.sees(")")) {
        cursor.take_while(|letter| letter != '\n');
        Command::Group(Vec::new())
    } else if cursor.eat("(") {
        let pipelines = lines(cursor, true)?;
        cursor.expect(")")?;
        cursor.take_while(is_separator);
        while redirect(cursor, &mut redirects, is_in_group)? {
            cursor.take_while(is_separator);
        }
        Command::Group(pipelines)
    } else if keyword(cursor, "if")? {
        conditional(cursor, is_in_group)?
    } else if keyword(cursor, "for")? {
        Command::For(for_loop(cursor, is_in_group)?)
    } else {
        let mut text = String::new();
        loop {
            text.push_str(&word(cursor, char::is_whitespace, is_in_group));
            let blanks = cursor.take_while(|letter| letter.is_whitespace() && letter != '\n');
            text.push_str(blanks);
            if !redirect(cursor, &mut redirects, is_in_group)? && blanks.is_empty() {
                break Command::Simple(text);
            }
        }
    };
    Ok(Stage { command, redirects, location })
}

/// Takes the word, if it is next. Carets in it change nothing.
fn keyword(cursor: &mut Cursor<'_>, wanted: &str) -> Parsed<bool> {
    cursor.take_while(is_separator);
    let start = cursor.at;
    let is_spelt = wanted.chars().all(|letter| {
        cursor.eat("^");
        cursor.take_if(|own| own.eq_ignore_ascii_case(&letter)).is_some()
    });
    if is_spelt && cursor.peek().is_none_or(|next| is_separator(next) || matches!(next, '\n' | '(' | '/')) {
        return Ok(true);
    }
    cursor.go_back(start).map(|()| false)
}

/// Up to a letter that `ends` it or an operator, outside quotes.
fn word(cursor: &mut Cursor<'_>, ends: fn(char) -> bool, is_in_group: bool) -> String {
    let (mut text, mut is_quoted) = (String::new(), false);
    let is_end = |letter: char| ends(letter) || "&|<>".contains(letter) || (is_in_group && letter == ')');
    while let Some(letter) = cursor.take_if(|letter| letter != '\n' && (is_quoted || !is_end(letter))) {
        if letter == '^' && !is_quoted {
            cursor.eat("\n");
            text.extend(cursor.take());
        } else {
            is_quoted ^= letter == '"';
            text.push(letter);
        }
    }
    text
}

/// Returns whether there is one.
fn redirect(cursor: &mut Cursor<'_>, redirects: &mut Vec<Redirect>, is_in_group: bool) -> Parsed<bool> {
    let has_stream = matches!(cursor.second(), Some('<' | '>'));
    let stream =
        cursor.take_if(|digit| has_stream && digit.is_ascii_digit()).and_then(|digit| digit.to_digit(10));
    let Some(arrow) = cursor.take_if(|arrow| matches!(arrow, '<' | '>')) else { return Ok(false) };
    cursor.charge_node()?;
    let appends = cursor.eat(">");
    if cursor.eat("&") {
        cursor.take_while(is_separator);
        return cursor.take_if(|digit| digit.is_ascii_digit()).map(|_| true).ok_or(Error::Syntax);
    }
    cursor.take_while(is_separator);
    let target = word(cursor, is_separator, is_in_group).replace('"', "");
    if target.is_empty() {
        return Err(Error::Syntax);
    }
    let stream = if arrow == '<' { 0 } else { stream.unwrap_or(1).max(1) };
    redirects.push(Redirect { stream, appends, target });
    Ok(true)
}

fn next_word(cursor: &mut Cursor<'_>) -> String {
    cursor.take_while(is_separator);
    word(cursor, is_separator, false)
}

fn conditional(cursor: &mut Cursor<'_>, is_in_group: bool) -> Parsed<Command> {
    keyword(cursor, "/i")?;
    let is_negated = keyword(cursor, "not")?;
    let first = next_word(cursor).to_lowercase();
    cursor.take_while(|letter| matches!(letter, ' ' | '\t'));
    let is_test = ["exist", "defined", "errorlevel", "cmdextversion"].contains(&first.as_str());
    if !is_test && !cursor.eat("==") {
        let operator = next_word(cursor).to_lowercase();
        if !["equ", "neq", "lss", "leq", "gtr", "geq"].contains(&operator.as_str()) {
            return Err(Error::Syntax);
        }
    }
    let last = next_word(cursor).replace('"', "");
    let absent = (first == "exist").then_some((last, usize::from(!is_negated)));
    let then = line(cursor, is_in_group)?;
    let otherwise = if keyword(cursor, "else")? { line(cursor, is_in_group)? } else { Vec::new() };
    Ok(Command::If { branches: [then, otherwise], absent })
}

fn for_loop(cursor: &mut Cursor<'_>, is_in_group: bool) -> Parsed<Loop> {
    let mut options = Vec::new();
    while !keyword(cursor, "in")? {
        cursor.charge_node()?;
        options.push(Some(next_word(cursor)).filter(|word| !word.is_empty()).ok_or(Error::Syntax)?);
    }
    let variable =
        options.pop().filter(|word| word.starts_with('%')).and_then(|word| word.chars().next_back());
    cursor.take_while(is_separator);
    cursor.expect("(")?;
    let mut set = word(cursor, |_| false, true);
    while cursor.eat("\n") {
        set.extend([" ", &word(cursor, |_| false, true)]);
    }
    cursor.expect(")")?;
    match variable {
        Some(variable) if keyword(cursor, "do")? => {
            Ok(Loop { options, variable, set, body: line(cursor, is_in_group)? })
        }
        _ => Err(Error::Syntax),
    }
}
