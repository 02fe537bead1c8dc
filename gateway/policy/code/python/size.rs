//! A bound on the depth of the parser's tree, which it does not limit itself.

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::{Mode, lexer};

use crate::policy::budget::OverBudget;

/// The tokens that may each add a level to the tree, at any one place.
const MAX_LEVELS: usize = 4000;
/// A string in a string is copied once for each of them.
const MAX_OPEN_STRINGS: usize = 8;

/// An open bracket, or the statement around all of them.
struct Level {
    closer: TokenKind,
    /// Since the last comma.
    tokens: usize,
    /// The keywords that reach past a comma.
    keywords: usize,
}

/// Charges for the tokens, and returns whether they are within the limits.
pub fn is_shallow(text: &str, charge: impl Fn() -> Result<(), OverBudget>) -> Result<bool, OverBudget> {
    let level = |closer| Level { closer, tokens: 0, keywords: 0 };
    let (mut lexer, mut current) = (lexer::lex(text, Mode::Module), level(TokenKind::EndOfFile));
    let (mut outer, mut levels, mut strings) = (Vec::new(), 0, 0_usize);
    while levels <= MAX_LEVELS && strings <= MAX_OPEN_STRINGS {
        charge()?;
        let token = lexer.next_token();
        match token {
            TokenKind::EndOfFile => return Ok(true),
            TokenKind::Comma => levels -= std::mem::take(&mut current.tokens),
            TokenKind::Newline | TokenKind::Semi => {
                levels -= std::mem::take(&mut current.tokens) + std::mem::take(&mut current.keywords);
            }
            TokenKind::Comment | TokenKind::NonLogicalNewline | TokenKind::String => {}
            TokenKind::Lambda | TokenKind::Yield => {
                (current.keywords, levels) = (current.keywords + 1, levels + 1)
            }
            _ if token == current.closer => {
                levels -= current.tokens + current.keywords;
                strings -= usize::from(matches!(token, TokenKind::FStringEnd | TokenKind::TStringEnd));
                current = outer.pop().unwrap_or(level(TokenKind::EndOfFile));
            }
            _ => {
                (current.tokens, levels) = (current.tokens + 1, levels + 1);
                strings += usize::from(matches!(token, TokenKind::FStringStart | TokenKind::TStringStart));
                outer.extend(closer_of(token).map(|closer| std::mem::replace(&mut current, level(closer))));
            }
        }
    }
    Ok(false)
}

fn closer_of(opener: TokenKind) -> Option<TokenKind> {
    Some(match opener {
        TokenKind::Lpar => TokenKind::Rpar,
        TokenKind::Lsqb => TokenKind::Rsqb,
        TokenKind::Lbrace => TokenKind::Rbrace,
        TokenKind::FStringStart => TokenKind::FStringEnd,
        TokenKind::TStringStart => TokenKind::TStringEnd,
        _ => return None,
    })
}
