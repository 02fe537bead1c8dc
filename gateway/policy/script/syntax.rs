//! Parsing JavaScript, and a bound on how deep the parser would recurse, which it does not limit itself.

use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_parser::{ParseOptions, Parser};
use oxc_span::SourceType;

use super::speculation::{Counts, Speculation};
use crate::policy::budget::{Budget, OverBudget, STEP};

const MAX_TOKENS: usize = 30_000;
const MAX_OPEN_BRACKETS: usize = 128;
/// After a `/`, only a parser knows what is quoted. Every bracket then counts as open for good.
const MAX_UNSURE_BRACKETS: usize = 2048;
/// In TypeScript the parser tries each `<` as the start of a type, and goes back.
const MAX_ANGLES: usize = 64;
/// A token that is read again takes up to a hundred bytes.
const MAX_REPEATED: Counts = Counts { javascript: 1_500_000, typescript: 500_000 };
const REPEAT_WORK: usize = 2 * STEP;

#[derive(Default)]
pub struct Size {
    pub tokens: usize,
    angles: usize,
    speculation: Speculation,
}

impl Size {
    pub fn suits_typescript(&self) -> bool {
        self.angles <= MAX_ANGLES && self.speculation.tokens.typescript <= MAX_REPEATED.typescript
    }

    fn is_within_limits(&self) -> bool {
        self.tokens <= MAX_TOKENS && self.speculation.tokens.javascript <= MAX_REPEATED.javascript
    }

    /// For the letter before `rest`, after which `depth` brackets are open.
    fn count(&mut self, source: &str, rest: &str, depth: Option<usize>) {
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut letters = source[..source.len() - rest.len()].chars();
        let (Some(letter), before) = (letters.next_back(), letters.as_str()) else { return };
        if !(letter.is_whitespace() || (is_word(letter) && before.ends_with(is_word))) {
            self.tokens += 1;
            self.angles += usize::from(letter == '<');
            self.speculation.count(before, letter, rest, depth);
        }
    }
}

/// As JavaScript, or else as TypeScript. `size` is what [`measure`] gives for the source.
pub fn parse<'a>(
    allocator: &'a Allocator,
    source: &'a str,
    size: &Size,
    budget: &Budget,
) -> Result<Option<Program<'a>>, OverBudget> {
    let options = ParseOptions {
        allow_return_outside_function: true,
        preserve_parens: false,
        ..ParseOptions::default()
    };
    let parse = |kind: SourceType| {
        let parsed = Parser::new(allocator, source, kind).with_options(options).parse();
        (!parsed.panicked && parsed.diagnostics.is_empty()).then_some(parsed.program)
    };
    budget.spend(REPEAT_WORK * size.speculation.tokens.javascript)?;
    match parse(SourceType::mjs()) {
        None if size.suits_typescript() => {
            budget.spend(REPEAT_WORK * size.speculation.tokens.typescript)?;
            Ok(parse(SourceType::ts().with_module(true)))
        }
        program => Ok(program),
    }
}

/// `None` if the program is past a limit. Strings and comments do not count.
pub fn measure(source: &str) -> Option<Size> {
    let (mut size, mut open) = (Size::default(), Vec::new());
    let (mut letters, mut previous) = (source.chars(), ' ');
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match letter {
            '\\' => drop(letters.next()),
            '`' if open.last() == Some(&'`') => drop(open.pop()),
            '{' if previous == '$' => open.push('{'),
            _ if open.last() == Some(&'`') => {}
            '"' | '\'' => letters = after_string(rest, letter).chars(),
            '/' if rest.starts_with('/') => {
                letters = rest.trim_start_matches(|own| !"\n\r\u{2028}\u{2029}".contains(own)).chars()
            }
            '/' if rest.starts_with('*') => {
                letters = rest[1..].split_once("*/").unwrap_or_default().1.chars()
            }
            '/' | '#' => return measure_unsure(size, source, rest),
            '<' if rest.starts_with("!--") => return measure_unsure(size, source, rest),
            '>' if previous == '-' => return measure_unsure(size, source, rest),
            '(' | '[' | '{' | '`' => open.push(letter),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
        if open.last() != Some(&'`') {
            size.count(source, rest, Some(open.len()));
        }
        if open.len() > MAX_OPEN_BRACKETS || !size.is_within_limits() {
            return None;
        }
        previous = letter;
    }
    Some(size)
}

fn after_string(text: &str, quote: char) -> &str {
    let mut letters = text.chars();
    while let Some(letter) = letters.next().filter(|letter| *letter != quote) {
        if letter == '\\' {
            let rest = letters.as_str();
            letters.nth(usize::from(rest.starts_with("\r\n")));
        } else if matches!(letter, '\n' | '\r') {
            break;
        }
    }
    letters.as_str()
}

fn measure_unsure(mut size: Size, source: &str, rest: &str) -> Option<Size> {
    let mut letters = rest.chars();
    while size.is_within_limits() && letters.next().is_some() {
        size.count(source, letters.as_str(), None);
    }
    (size.is_within_limits() && rest.matches(['(', '[', '{']).count() <= MAX_UNSURE_BRACKETS).then_some(size)
}
