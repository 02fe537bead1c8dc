//! The name of a table or the like in a statement.

use super::tokens::{Kind, Token};

#[derive(Clone, Copy)]
pub(super) struct Name<'t> {
    pub text: &'t str,
    pub has_schema: bool,
    pub is_temporary: bool,
}

/// The name that the tokens start with, after words such as `IF EXISTS`, and what follows it.
pub(super) fn name_at<'a, 't>(tokens: &'a [Token<'t>]) -> Option<(Name<'t>, &'a [Token<'t>])> {
    let is_skipped = |own: &&Token<'_>| own.is_any(&["if", "not", "exists", "only", "table", "ignore"]);
    let (mut name, mut rest) =
        tokens[tokens.iter().take(4).take_while(is_skipped).count()..].split_first()?;
    let mut schema = None;
    for _ in 0..3 {
        let [dot, inner, after @ ..] = rest else { break };
        if dot.is(".") {
            (schema, name, rest) = (Some(name), inner, after);
        }
    }
    let is_temporary =
        name.text.starts_with('#') || schema.is_some_and(|own| own.is_any(&["pg_temp", "temp"]));
    (name.kind != Kind::Sign)
        .then_some((Name { text: name.text, has_schema: schema.is_some(), is_temporary }, rest))
}
