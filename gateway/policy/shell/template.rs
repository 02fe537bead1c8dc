//! Turning a parsed word into text and variables, and reading the commands inside it.
//!
//! The parser is not trusted with what is inside a word. It leaves some substitutions as plain text,
//! loses escapes in others, and drops those that do not parse. So each is parsed again here from
//! its source, or else is unreadable.

use shuck_ast::{
    BourneParameterExpansion, Command, Heredoc, HeredocBodyPart, ParameterExpansion, ParameterOp, Word,
    WordPart, WordPartNode,
};

use super::syntax::text_of;
use super::{Input, Read, Reader};
use crate::policy::word::{COMPUTED, SPLITS};

const NOT_FOLLOWED: &str = "it has a substitution that cannot be followed";
/// Ends the heredoc that loose text is wrapped in to be parsed.
const WRAPPER_END: &str = "TOOLGATE_END_OF_TEXT";

#[derive(Clone, Debug, Default)]
pub(super) struct Template(pub Vec<Piece>);

#[derive(Clone, Debug)]
pub(super) enum Piece {
    /// Quoted or escaped text, which stands for itself.
    Quoted(String),
    /// Text in which globs, braces and `~` count.
    Bare(String),
    /// A substitution's output, which is split unless quoted.
    Output {
        text: String,
        quoted: bool,
    },
    Variable {
        name: String,
        default: Option<String>,
        quoted: bool,
    },
    /// `${name[@]}`.
    Array {
        name: String,
        quoted: bool,
    },
}

impl Template {
    pub fn prepend_variable(&mut self, name: &str) {
        self.0
            .insert(0, Piece::Variable { name: name.to_owned(), default: Some(String::new()), quoted: true });
    }

    fn has_bare_syntax(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Bare(text) if text.contains(|letter| " \t\n;&|<>\"'".contains(letter))))
    }

    fn push_unknown(&mut self, quoted: bool) {
        self.0.push(Piece::Output { text: SPLITS.to_string(), quoted });
    }

    /// Adds source text, with its backslashes resolved. `escapable` is `None` outside quotes.
    fn push_literal(&mut self, text: &str, escapable: Option<&str>) {
        let mut rest = text;
        while !rest.is_empty() {
            let (plain, escaped) = rest.split_once('\\').unwrap_or((rest, ""));
            self.0.push(if escapable.is_some() {
                Piece::Quoted(plain.to_owned())
            } else {
                Piece::Bare(plain.to_owned())
            });
            let mut letters = escaped.chars();
            match letters.next() {
                Some('\n') => {}
                Some(letter) if escapable.is_none_or(|special| special.contains(letter)) => {
                    self.0.push(Piece::Quoted(letter.to_string()))
                }
                Some(letter) => self.0.push(Piece::Quoted(format!("\\{letter}"))),
                None if plain.len() < rest.len() => self.0.push(Piece::Quoted("\\".to_owned())),
                None => {}
            }
            rest = letters.as_str();
        }
    }
}

impl Reader<'_> {
    pub(super) fn template(&mut self, word: &Word, source: &str) -> Read<Template> {
        let mut template = Template::default();
        self.add_parts(&word.parts, false, source, &mut template)?;
        // After a `{`, the parser reads on to a `}` across the ends of words and commands.
        let spelt = text_of(word.span, source);
        if spelt.contains('{') && (template.has_bare_syntax() || spelt.contains("{\\$[")) {
            self.unreadable("it has an unquoted brace that cannot be followed");
        }
        Ok(template)
    }

    /// `operator` is as spelt, such as `<<'END'`. The parser takes a line's second one for quoted.
    pub(super) fn heredoc(&mut self, heredoc: &Heredoc, operator: &str, source: &str) -> Read<Template> {
        let lines = text_of(heredoc.body.span, source).split_inclusive('\n');
        let text: String = lines
            .map(|line| if heredoc.delimiter.strip_tabs { line.trim_start_matches('\t') } else { line })
            .collect();
        if operator.contains(['\'', '"', '\\']) && !operator.contains("\\\n") {
            Ok(Template(vec![Piece::Quoted(text)]))
        } else {
            self.expanded_text(&text)
        }
    }

    /// Reads the commands in text whose value does not matter, such as arithmetic.
    pub(super) fn substitutions_in(&mut self, text: &str) -> Read {
        if text.starts_with('(') && text.contains("$[") {
            self.unreadable(NOT_FOLLOWED);
        }
        if text.contains("<(") || text.contains(">(") {
            let is_comparison = text.starts_with("((") || text.starts_with('(');
            if !is_comparison {
                self.unreadable("it has a process substitution where that cannot be followed");
            }
        }
        if has_substitution(text) { self.expanded_text(text).map(drop) } else { Ok(()) }
    }

    /// Reads text as the shell reads the body of an unquoted heredoc.
    fn expanded_text(&mut self, text: &str) -> Read<Template> {
        let mut template = Template::default();
        if text.contains("$[") && has_substitution(text) {
            self.unreadable(NOT_FOLLOWED);
        }
        if !text.contains(['$', '`']) {
            template.push_literal(text, Some("$`\\"));
            return Ok(template);
        }
        let source =
            format!(": <<{WRAPPER_END}\n{}\n{WRAPPER_END}\n", text.strip_suffix('\n').unwrap_or(text));
        let Some(file) = self.parse(&source)? else { return Ok(template) };
        let heredoc = match file.body.as_slice() {
            [only] if matches!(only.command, Command::Simple(_)) && !text.contains(WRAPPER_END) => {
                only.redirects.first().and_then(|redirect| redirect.heredoc())
            }
            _ => None,
        };
        let Some(heredoc) = heredoc else {
            self.unreadable(NOT_FOLLOWED);
            return Ok(template);
        };
        self.deeper(|reader| {
            for part in &heredoc.body.parts {
                match &part.kind {
                    HeredocBodyPart::Literal(text) => {
                        reader.add_literal(text.syntax_str(&source, part.span), Some("$`\\"), &mut template)
                    }
                    HeredocBodyPart::Variable(name) => template.0.push(Piece::Variable {
                        name: name.to_string(),
                        default: None,
                        quoted: true,
                    }),
                    HeredocBodyPart::CommandSubstitution { .. } => {
                        reader.add_output(text_of(part.span, &source), true, &mut template)?
                    }
                    HeredocBodyPart::Parameter(parameter) => {
                        reader.add_parameter(parameter, true, &source, &mut template)?
                    }
                    HeredocBodyPart::ArithmeticExpansion { expression, .. } => {
                        reader.add_number(expression.slice(&source), &mut template)?
                    }
                }
            }
            Ok(())
        })?;
        Ok(template)
    }

    fn add_parts(
        &mut self,
        parts: &[WordPartNode],
        quoted: bool,
        source: &str,
        template: &mut Template,
    ) -> Read {
        for part in parts {
            match &part.kind {
                WordPart::Literal(text)
                    if text.is_source_backed() || matches!(text, shuck_ast::LiteralText::CookedSource(_)) =>
                {
                    self.add_literal(
                        text.syntax_str(source, part.span),
                        quoted.then_some("$`\\\""),
                        template,
                    );
                }
                WordPart::Literal(text) => self.add_cooked(
                    text.as_str(source, part.span),
                    text_of(part.span, source),
                    quoted,
                    template,
                ),
                WordPart::SingleQuoted { value, .. } => {
                    template.0.push(Piece::Quoted(value.slice(source).to_owned()))
                }
                WordPart::DoubleQuoted { dollar: true, .. }
                    if has_substitution(text_of(part.span, source)) =>
                {
                    self.unreadable(NOT_FOLLOWED);
                }
                WordPart::DoubleQuoted { parts, .. } => {
                    let before = template.0.len();
                    self.add_parts(parts, true, source, template)?;
                    // Empty quotes still make a word.
                    template.0.extend((template.0.len() == before).then(|| Piece::Quoted(String::new())));
                }
                WordPart::Variable(name) => {
                    template.0.push(Piece::Variable { name: name.to_string(), default: None, quoted })
                }
                WordPart::Parameter(parameter) => self.add_parameter(parameter, quoted, source, template)?,
                WordPart::CommandSubstitution { .. } => {
                    self.add_output(text_of(part.span, source), quoted, template)?
                }
                WordPart::ArithmeticExpansion { expression, .. } => {
                    self.add_number(expression.slice(source), template)?
                }
                WordPart::ProcessSubstitution { is_input, .. } => {
                    let input = if *is_input { Input::Nothing } else { Input::Unknown };
                    self.substitution(text_of(part.span, source), &input)?;
                    template.0.push(Piece::Quoted("/dev/fd/63".to_owned()));
                }
                _ => {
                    let text = text_of(part.span, source);
                    self.substitutions_in(text.strip_prefix("${").unwrap_or(text))?;
                    template.push_unknown(quoted);
                }
            }
        }
        Ok(())
    }

    fn add_literal(&mut self, spelt: &str, escapable: Option<&str>, template: &mut Template) {
        if has_substitution(spelt) {
            self.unreadable(NOT_FOLLOWED);
        }
        template.push_literal(spelt, escapable);
    }

    /// Text whose escapes the parser has resolved already.
    fn add_cooked(&mut self, text: &str, spelt: &str, quoted: bool, template: &mut Template) {
        if has_substitution(text) && has_substitution(spelt) {
            self.unreadable(NOT_FOLLOWED);
        }
        template.0.push(if quoted { Piece::Quoted(text.to_owned()) } else { Piece::Bare(text.to_owned()) });
    }

    fn add_number(&mut self, expression: &str, template: &mut Template) -> Read {
        template.0.push(Piece::Quoted(COMPUTED.to_string()));
        // To bash, `$((a); b)` is a substitution with a subshell in it.
        let depth = |depth: usize, letter| {
            if letter == '(' { Some(depth + 1) } else { depth.checked_sub(usize::from(letter == ')')) }
        };
        if expression.chars().try_fold(0, depth) != Some(0) {
            self.unreadable(NOT_FOLLOWED);
        }
        self.substitutions_in(&format!("({expression}"))
    }

    /// Reads `$(…)`, `<(…)`, `>(…)` or backticks, and returns what they print.
    fn substitution(&mut self, spelt: &str, input: &Input) -> Read<Input> {
        let backticked =
            spelt.strip_prefix('`').and_then(|text| text.strip_suffix('`')).map(unescape_backticked);
        let bracketed =
            spelt.strip_prefix(['$', '<', '>']).and_then(|text| text.strip_prefix('(')?.strip_suffix(')'));
        let Some(script) = backticked.as_deref().or(bracketed) else {
            self.unreadable(NOT_FOLLOWED);
            return Ok(Input::Unknown);
        };
        let Some(file) = self.parse(script)? else { return Ok(Input::Unknown) };
        self.nested(|reader| reader.in_subshell(|reader| reader.sequence(&file.body, script, input)))
    }

    fn add_output(&mut self, spelt: &str, quoted: bool, template: &mut Template) -> Read {
        match self.substitution(spelt, &Input::Nothing)? {
            Input::Text(text) => {
                template.0.push(Piece::Output { text: text.trim_end_matches('\n').to_owned(), quoted })
            }
            _ => template.push_unknown(quoted),
        }
        Ok(())
    }

    fn add_parameter(
        &mut self,
        parameter: &ParameterExpansion,
        quoted: bool,
        source: &str,
        template: &mut Template,
    ) -> Read {
        let body = parameter.raw_body.slice(source);
        self.substitutions_in(body)?;
        match parameter.bourne() {
            Some(BourneParameterExpansion::Access { reference }) if reference.subscript.is_none() => {
                template.0.push(Piece::Variable { name: reference.name.to_string(), default: None, quoted });
            }
            Some(BourneParameterExpansion::Access { reference }) if body.ends_with("[@]") => {
                template.0.push(Piece::Array { name: reference.name.to_string(), quoted });
            }
            Some(BourneParameterExpansion::Operation { reference, operator, operand, .. })
                if reference.subscript.is_none() =>
            {
                let operand = operand.as_ref().map_or("", |operand| operand.slice(source));
                let name = reference.name.to_string();
                match **operator {
                    ParameterOp::Error => template.0.push(Piece::Variable { name, default: None, quoted }),
                    ParameterOp::UseDefault if !operand.contains(['$', '`', '\\', '"', '\'', '~']) => {
                        template.0.push(Piece::Variable { name, default: Some(operand.to_owned()), quoted });
                    }
                    ParameterOp::UseDefault if let Some(rest) = in_home(operand) => {
                        let default = Some(format!("{}{rest}", self.place.home()));
                        template.0.push(Piece::Variable { name, default, quoted });
                    }
                    ParameterOp::AssignDefault => {
                        self.set_variable(&name, vec![SPLITS.to_string()])?;
                        template.push_unknown(quoted);
                    }
                    _ => template.push_unknown(quoted),
                }
            }
            // As a prompt string, a value has its substitutions run.
            Some(BourneParameterExpansion::Transformation { operator: 'P', .. }) => {
                self.unreadable("it expands a value as a prompt")
            }
            _ => template.push_unknown(quoted),
        }
        Ok(())
    }
}

/// What follows the home folder in a plain path such as `$HOME/.cache`.
fn in_home(text: &str) -> Option<&str> {
    let rest = ["$HOME", "${HOME}", "~"].into_iter().find_map(|home| text.strip_prefix(home))?;
    let is_plain = (rest.is_empty() || rest.starts_with('/')) && !rest.contains(['$', '`', '\\', '"', '\'']);
    is_plain.then_some(rest)
}

/// Whether text has a `$(` or a backtick that no backslash escapes.
fn has_substitution(text: &str) -> bool {
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '`' => return true,
            '$' if letters.peek() == Some(&'(') => return true,
            _ => {}
        }
    }
    false
}

fn unescape_backticked(text: &str) -> String {
    let mut script = String::with_capacity(text.len());
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let escaped = if letter == '\\' { letters.next_if(|next| "$`\\".contains(*next)) } else { None };
        script.push(escaped.unwrap_or(letter));
    }
    script
}
