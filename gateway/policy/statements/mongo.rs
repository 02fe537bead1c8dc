//! The calls in a script for MongoDB's shell that drop or change data.

use super::statement::{Statement, Statements};
use super::tokens::{Dialect, Kind, Token, Tokens};
use crate::policy::budget::{OverBudget, STEP};

/// A receiver, a dot, a method and the start of its first argument.
const WINDOW: usize = 8;

pub(super) fn read(text: &str, found: &mut Statements<'_>) -> Result<(), OverBudget> {
    found.budget.spend(STEP + 16 * text.len())?;
    let blank = Token { kind: Kind::End, text: "", width: 1 };
    let mut window = [blank; WINDOW];
    // `a["b"]` is `a.b`.
    let tokens = Tokens::new(text, Dialect::JavaScript).filter(|own| !own.is("]"));
    for token in tokens.chain([blank; WINDOW]) {
        found.budget.spend(STEP)?;
        window.rotate_left(1);
        window[WINDOW - 1] = token;
        let [receiver, dot, method, open, argument @ ..] = &window;
        if dot.is_any(&[".", "["]) && open.is("(") {
            let name = if receiver.kind == Kind::Sign { "" } else { receiver.text };
            of_call(name, method.text, argument).into_iter().try_for_each(|own| found.add(own))?;
        }
    }
    Ok(())
}

fn of_call(collection: &str, method: &str, argument: &[Token<'_>; 4]) -> Option<Statement> {
    let [first, second, _, fourth] = argument;
    let has_no_filter = first.is(")") || (first.is("{") && second.is("}"));
    let change = |verb, every_row| Statement { every_row, ..Statement::new(verb, "collection", collection) };
    Some(match (method, second.text) {
        ("dropDatabase", _) | ("runCommand" | "adminCommand", "dropDatabase") => {
            Statement::new("drop", "database", "")
        }
        ("runCommand", "drop") => Statement::new("drop", "collection", fourth.text),
        ("drop" | "dropCollection", _) => change("drop", false),
        ("deleteMany" | "remove", _) => change("delete", has_no_filter),
        ("updateMany", _) => change("update", has_no_filter),
        ("deleteOne" | "findOneAndDelete", _) => change("delete", false),
        ("update" | "updateOne" | "replaceOne" | "findOneAndUpdate", _) => change("update", false),
        ("insert" | "insertOne" | "insertMany", _) => change("insert", false),
        _ => return None,
    })
}
