//! What starts with `$`, a backtick, `<(` or `>(`.

use super::parser::{DOES_NOT_PARSE, Error, NOT_FOLLOWED, Parsed, Parser, is_name_byte};
use super::tree::{Part, Script, Word};
use super::words::{Quoting, has_paired_parentheses, is_quote_or_expansion};
use crate::policy::shell::{MAX_NESTING, PastLimit};

const SPECIAL_PARAMETERS: &[u8] = b"@*#?-$!";

/// Brackets around text whose value is not worked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Brackets {
    /// `${…}`
    Parameter,
    /// `name[…]`
    Subscript,
    /// The inner pair of `((…))`.
    Arithmetic,
    /// `$[…]`
    OldArithmetic,
}

impl Brackets {
    /// The byte that opens another pair inside them, and the one that closes a pair.
    fn bytes(self) -> (Option<u8>, u8) {
        match self {
            Self::Parameter => (None, b'}'),
            Self::Subscript | Self::OldArithmetic => (Some(b'['), b']'),
            Self::Arithmetic => (Some(b'('), b')'),
        }
    }

    fn is_arithmetic(self) -> bool {
        matches!(self, Self::Arithmetic | Self::OldArithmetic)
    }
}

impl Parser<'_> {
    /// Adds what the `$` or the backtick that comes next stands for.
    pub fn expansion(&mut self, quoting: Quoting, word: &mut Word) -> Parsed {
        let quoted = quoting != Quoting::None;
        if self.raw_letter() == "`" {
            let script = self.in_expansion(|parser| parser.backticked(quoting))?;
            return self.push(word, Part::Output { script, quoted });
        }
        let name = match self.peek() {
            Some(b'[' | b'\'') if self.is_posix => return self.push_text(word, "$", quoted),
            Some(b'(' | b'{' | b'[') => return self.in_expansion(|parser| parser.bracketed(quoting, word)),
            Some(b'\'') if !quoted => {
                self.at += 1;
                let text = self.ansi_c_quoted()?;
                return self.push_text(word, &text, true);
            }
            Some(b'"') if !quoted => return self.quotation(word),
            Some(next) if next.is_ascii_digit() || SPECIAL_PARAMETERS.contains(&next) => {
                self.raw_letter().to_owned()
            }
            Some(next) if is_name_byte(next) => self.take_while(is_name_byte),
            _ => return self.push_text(word, "$", quoted),
        };
        self.charge(2 * name.len())?;
        // Bash's two passes disagree on whether the second `$` of `"$$(` starts a substitution.
        if name == "$" && quoted && matches!(self.peek(), Some(b'(' | b'{')) {
            self.push(word, Part::Unreadable(NOT_FOLLOWED))?;
        }
        self.push(word, Part::Variable { name, default: None, is_required: false, quoted })
    }

    pub fn process_substitution(&mut self, word: &mut Word) -> Parsed {
        let is_fed = self.raw_letter() == ">";
        self.expect("(")?;
        self.in_expansion(|parser| {
            let start = parser.at;
            let script = if parser.peek() == Some(b'(') {
                parser.script_by_parentheses(start)?
            } else {
                parser.substitution()?
            };
            parser.push(word, Part::Process { script, is_fed })
        })
    }

    fn bracketed(&mut self, quoting: Quoting, word: &mut Word) -> Parsed {
        let (opener, start, quoted) = (self.raw_letter(), self.at, quoting != Quoting::None);
        let (effects, value) = match opener {
            "{" => {
                let effects = self.enclosed(Brackets::Parameter, quoting)?;
                let spelt = self.raw_since(start);
                self.charge(spelt.len())?;
                (effects, parameter(&spelt[..spelt.len() - 1].replace("\\\n", ""), quoted))
            }
            "[" => (self.enclosed(Brackets::OldArithmetic, quoting)?, Part::Number),
            _ if self.eat("(") => {
                let effects = self.enclosed(Brackets::Arithmetic, quoting)?;
                if self.eat(")") {
                    (effects, Part::Number)
                } else {
                    (Vec::new(), Part::Output { script: self.script_by_parentheses(start)?, quoted })
                }
            }
            _ => (Vec::new(), Part::Output { script: self.substitution()?, quoted }),
        };
        if !effects.is_empty() {
            self.push(word, Part::Effects(effects))?;
        }
        self.push(word, value)
    }

    /// What follows `$(`. The heredocs of the line around it wait for that line's end.
    fn substitution(&mut self) -> Parsed<Script> {
        let outer_heredocs = std::mem::take(&mut self.heredocs);
        let outer_in_substitution = std::mem::replace(&mut self.in_substitution, true);
        let statements = self.list()?;
        self.expect(")")?;
        self.in_substitution = outer_in_substitution;
        let unread = std::mem::replace(&mut self.heredocs, outer_heredocs);
        if unread.is_empty() { Ok(Script { statements, is_complete: true }) } else { Err(Error::Syntax) }
    }

    /// Bash finds the end of `$((a); b)` as it would that of arithmetic, and parses the script later.
    fn script_by_parentheses(&mut self, start: usize) -> Parsed<Script> {
        self.enclosed(Brackets::Arithmetic, Quoting::None)?;
        let spelt = self.raw_since(start);
        let mut script = self.inner_parser(&spelt[..spelt.len() - 1])?.script()?;
        // When it expands the word, it looks for the end again, and now heeds comments and heredocs.
        script.is_complete &= !has_comment(spelt) && !spelt.contains("<<");
        Ok(script)
    }

    /// What follows an opening backtick.
    fn backticked(&mut self, quoting: Quoting) -> Parsed<Script> {
        let mut text = String::new();
        while !self.eat("`") {
            if self.peek().ok_or(Error::Syntax)? == b'\\' {
                let (backslash, letter) = (self.raw_letter(), self.raw_letter());
                let is_escape =
                    matches!(letter, "$" | "`" | "\\") || (letter == "\"" && quoting == Quoting::Double);
                text.extend([if is_escape { "" } else { backslash }, letter]);
            }
            text.push_str(self.raw_until(|byte| matches!(byte, b'`' | b'\\')));
        }
        Ok(self.inner_parser(&text)?.script()?)
    }

    /// Passes text up to its closing bracket and that too, and returns the expansions in it.
    pub fn enclosed(&mut self, brackets: Brackets, quoting: Quoting) -> Parsed<Word> {
        let (start, (opener, closer)) = (self.at, brackets.bytes());
        let (mut effects, mut open) = (Vec::new(), 0_usize);
        loop {
            match self.peek().ok_or(Error::Syntax)? {
                next if next == closer && open == 0 => break,
                next if is_quote_or_expansion(next) => {
                    self.enclosed_piece(brackets, quoting, &mut effects)?
                }
                b'<' | b'>' if !brackets.is_arithmetic() && self.at_process_substitution() => {
                    self.at += 1;
                    let why = "it has a process substitution where that cannot be followed";
                    self.push(&mut effects, Part::Unreadable(why))?;
                }
                // To `sh` these brackets are plain text, so for it another command starts here.
                b';' | b'\n' if closer == b']' => {
                    self.at += 1;
                    self.push(&mut effects, Part::Unreadable(DOES_NOT_PARSE))?;
                }
                next => {
                    open = open + usize::from(Some(next) == opener) - usize::from(next == closer);
                    // These parentheses may turn out to be subshells.
                    if brackets == Brackets::Arithmetic && open > MAX_NESTING {
                        return Err(PastLimit::Nesting.into());
                    }
                    self.raw_letter();
                }
            }
        }
        let spelt = self.raw_since(start);
        if is_ambiguous(spelt, brackets) {
            self.push(&mut effects, Part::Unreadable(NOT_FOLLOWED))?;
        }
        // An escaped substitution is text for now, which may be evaluated later.
        if spelt.contains("\\$(") || spelt.contains("\\`") {
            let text = spelt.replace("\\$", "$").replace("\\`", "`");
            let text = if brackets == Brackets::Parameter { text } else { format!("a[{text}]") };
            self.push_text(&mut effects, &text, true)?;
        }
        if brackets != Brackets::Parameter || is_evaluating(&spelt.replace("\\\n", "")) {
            self.push_evaluated(&mut effects, spelt)?;
        }
        self.at += 1;
        Ok(effects)
    }

    pub fn push_evaluated(&mut self, effects: &mut Word, spelt: &str) -> Parsed {
        self.charge(spelt.len())?;
        self.push(effects, Part::Evaluated(spelt.replace("\\\n", "")))
    }

    /// Quotes hide a closing bracket, but in many of these places they hide no substitution.
    fn enclosed_piece(&mut self, brackets: Brackets, quoting: Quoting, effects: &mut Word) -> Parsed {
        if self.eat("'") {
            let text = self.single_quoted()?;
            // To `sh` these quotes are plain text, so for it the `}` closes.
            let closes_early = quoting != Quoting::None
                && text
                    .split_once('}')
                    .is_some_and(|(_, rest)| rest.contains('"') || self.peek() != Some(b'}'));
            if closes_early {
                self.push(effects, Part::Unreadable(NOT_FOLLOWED))?;
            }
            return self.substitutions_in(text, effects);
        }
        if !self.is_posix && self.eat("$'") {
            let may_expand = self.ansi_c_quoted()?.contains(['$', '`', '}']);
            return if may_expand { self.push(effects, Part::Unreadable(NOT_FOLLOWED)) } else { Ok(()) };
        }
        // In arithmetic, these hide no closing bracket.
        if brackets.is_arithmetic() && self.ahead(|parser| parser.eat_any(&["${", "$["]).is_some()) {
            self.at += 1;
            return Ok(());
        }
        match self.peek() {
            Some(b'$' | b'`') => self.expansion(quoting, effects),
            _ => self.quotation(effects),
        }
    }
}

/// Bash goes through enclosed text once to find its end and again to expand it, by slightly different
/// rules. These are the texts in which the second pass could find a command that the first did not.
fn is_ambiguous(text: &str, brackets: Brackets) -> bool {
    let has_substitution = text.contains("$(") || text.contains('`');
    let joins_into_substitution = || {
        text.split('$').skip(1).any(|rest| {
            rest.starts_with(['"', '\'', '\\']) && rest.trim_start_matches(['"', '\'', '\\']).starts_with('(')
        })
    };
    (text.contains('`') && text.contains("\\\""))
        || joins_into_substitution()
        || match brackets {
            Brackets::Parameter | Brackets::Subscript => false,
            Brackets::Arithmetic => {
                (has_substitution && !has_paired_parentheses(text)) || text.contains("@P}")
            }
            Brackets::OldArithmetic => has_substitution || text.contains("@P}"),
        }
}

/// Whether `${body}` is indirect, or has a subscript or an offset.
fn is_evaluating(body: &str) -> bool {
    let mut letters = body.chars();
    let is_indirect = letters.next() == Some('!');
    let rest = letters.as_str().trim_start_matches(|letter| u8::try_from(letter).is_ok_and(is_name_byte));
    let rest = rest.strip_prefix("[@]").or_else(|| rest.strip_prefix("[*]")).unwrap_or(rest);
    is_indirect
        || rest.starts_with('[')
        || rest.strip_prefix(':').is_some_and(|offset| !offset.starts_with(['-', '=', '?', '+']))
}

fn has_comment(text: &str) -> bool {
    text.as_bytes().windows(2).any(|pair| pair[1] == b'#' && pair[0].is_ascii_whitespace())
}

/// The value of `${body}`.
fn parameter(body: &str, quoted: bool) -> Part {
    let length = match body.bytes().next() {
        // Since bash 5.3, `${ command; }` runs it.
        Some(b' ' | b'\t' | b'\n' | b'|') => return Part::Unreadable(NOT_FOLLOWED),
        Some(first) if SPECIAL_PARAMETERS.contains(&first) => 1,
        _ => body.bytes().take_while(|byte| is_name_byte(*byte)).count(),
    };
    let (name, operation) = (body[..length].to_owned(), &body[length..]);
    // As a prompt string, a value has its substitutions run.
    if operation.ends_with("@P") {
        return Part::Unreadable("it expands a value as a prompt");
    }
    let is_plain = |text: &str| !text.bytes().any(is_quote_or_expansion);
    match (operation, operation.strip_prefix(':').unwrap_or(operation).split_at_checked(1)) {
        _ if name.is_empty() => Part::Unknown { quoted },
        ("[@]", _) => Part::Array { name, quoted },
        ("", _) | (_, Some(("?", _))) => {
            Part::Variable { name, default: None, is_required: !operation.is_empty(), quoted }
        }
        (_, Some(("=", _))) => Part::AssignedVariable { name, quoted },
        (_, Some(("-", default))) if is_plain(default) && !default.contains('~') => {
            Part::Variable { name, default: Some(default.to_owned()), is_required: false, quoted }
        }
        (_, Some(("-", default))) => {
            match ["$HOME", "${HOME}", "~"].iter().find_map(|home| default.strip_prefix(home)) {
                Some(rest) if is_plain(rest) && (rest.is_empty() || rest.starts_with('/')) => {
                    Part::VariableOrHome { name, rest: rest.to_owned(), quoted }
                }
                _ => Part::Unknown { quoted },
            }
        }
        _ => Part::Unknown { quoted },
    }
}
