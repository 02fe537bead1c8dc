//! The statements of a text in SQL, with those in its CTEs, blocks and strings that are executed.

use std::collections::{HashMap, HashSet};

use super::filter::takes_every_row;
use super::keywords::{
    BLOCK_WORDS, EXECUTES, NEXT_CLAUSES, NO_STATEMENT_AFTER, PARTS_OF_TABLES, ROUTINES, VERBS,
};
use super::name::{Name, name_at};
use super::statement::{Statement, Statements};
use super::tokens::{Dialect, END_OF_BATCH, Kind, Token, Tokens, measure_groups, outermost};
use crate::policy::budget::{OverBudget, STEP};
use crate::policy::word::is_computed;

/// Strings that are executed inside such strings.
const MAX_DEPTH: usize = 8;
/// Each token is held against the words of a few short lists.
const TOKEN_WORK: usize = 2 * STEP;

type Read = Result<(), OverBudget>;

struct Session<'s, 'b> {
    dialect: Dialect,
    found: &'s mut Statements<'b>,
    temporary_tables: HashSet<String>,
    /// The bodies of those that have been defined and not yet called.
    functions: HashMap<String, String>,
    /// The `BEGIN`s of a routine that is being defined, whose statements do not run now.
    open_blocks: usize,
    depth: usize,
}

/// The texts go to one connection, one after the other.
pub(super) fn read(texts: &[&str], dialect: Dialect, found: &mut Statements<'_>) -> Read {
    let (temporary_tables, functions) = Default::default();
    let mut session = Session { dialect, found, temporary_tables, functions, open_blocks: 0, depth: 0 };
    texts.iter().try_for_each(|text| session.text(text))
}

/// In each dialect that reads the texts differently, unless only the other finds the ends of their strings.
pub(super) fn read_in_any_dialect(texts: &[&str], found: &mut Statements<'_>) -> Read {
    let bytes: usize = texts.iter().map(|text| text.len()).sum();
    found.budget.spend(8 * bytes)?;
    let has = |marks: &[&str]| texts.iter().any(|text| marks.iter().any(|mark| text.contains(mark)));
    let mut dialects = vec![Dialect::Standard];
    dialects.extend(has(&["\\", "#", "--", "/*", "DELIMITER", "delimiter"]).then_some(Dialect::Mysql));
    if has(&["\\'"]) {
        found.budget.spend(STEP * bytes)?;
        let fits =
            |dialect: &Dialect| texts.iter().all(|text| Tokens::new(text, *dialect).has_whole_strings());
        let fitting: Vec<_> = dialects.iter().copied().filter(fits).collect();
        dialects = if fitting.is_empty() { dialects } else { fitting };
    }
    dialects.into_iter().try_for_each(|dialect| read(texts, dialect, found))
}

impl Session<'_, '_> {
    fn text(&mut self, text: &str) -> Read {
        let budget = self.found.budget;
        budget.spend(STEP + 16 * text.len())?;
        let (mut tokens, mut room) = (Vec::new(), Vec::new());
        let last = Token { kind: Kind::End, text: END_OF_BATCH, width: 1 };
        for token in Tokens::new(text, self.dialect).chain([last]) {
            budget.spend(TOKEN_WORK)?;
            if token.kind != Kind::End {
                if tokens.len() == tokens.capacity() {
                    room.push(budget.reserve((8 + tokens.len()) * size_of::<Token<'_>>())?);
                }
                tokens.push(token);
                continue;
            }
            measure_groups(&mut tokens);
            self.statement(&tokens)?;
            match token.text {
                "gexec" => self.strings_in(&tokens)?,
                END_OF_BATCH => self.open_blocks = 0,
                _ => {}
            }
            tokens.clear();
        }
        Ok(())
    }

    fn statement(&mut self, tokens: &[Token<'_>]) -> Read {
        let Some(head) = tokens.first() else { return Ok(()) };
        if self.open_blocks > 0 {
            self.count_blocks(tokens);
            return Ok(());
        }
        if head.is("match") {
            return self.cypher(tokens);
        }
        if !head.is_any(&VERBS) && !head.is_any(&BLOCK_WORDS) && !is_computed(head.text) {
            return Ok(());
        }
        if head.is_any(&VERBS) && !head.is_any(&["delete", "update", "truncate", "drop"]) {
            self.found.add(Statement::new(head.text, "", ""))?;
        }
        let kind =
            || tokens.iter().take(12).position(|own| own.is_any(&ROUTINES) || own.is_any(&["table", "view"]));
        match head.text.to_ascii_lowercase().as_str() {
            "grant" | "revoke" | "show" | "describe" | "comment" => Ok(()),
            "explain" if !is_analysed(tokens) => Ok(()),
            "create" if kind().is_some_and(|at| tokens[at].is_any(&ROUTINES)) => {
                self.define(&tokens[kind().unwrap_or_default() + 1..])
            }
            "do" => {
                tokens.iter().filter(|own| own.kind == Kind::Text).try_for_each(|own| self.inner(own.text))
            }
            _ => self.verbs(tokens),
        }
    }

    fn verbs(&mut self, tokens: &[Token<'_>]) -> Read {
        let mut altered = None;
        for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.kind == Kind::Word) {
            let rest = &tokens[at + 1..];
            let follows = |words: &[&str]| at > 0 && tokens[at - 1].is_any(words);
            if token.is("table") && follows(&["alter"]) {
                altered = name_at(rest).map(|(name, _)| name);
            } else if token.is("table") && follows(&["temp", "temporary"]) {
                let name = name_at(rest).map(|(name, _)| name.text).unwrap_or_default();
                self.found.budget.keep(STEP + name.len())?;
                // `DROP TEMPORARY TABLE` leaves the name to a lasting table.
                self.temporary_tables
                    .extend((at < 2 || !tokens[at - 2].is("drop")).then(|| name.to_lowercase()));
            } else if token.is("drop") && !follows(&["on", "commit", "."]) {
                self.dropped(rest, altered)?;
            } else if token.is_any(&EXECUTES) {
                return self.strings_in(rest);
            } else if follows(&NO_STATEMENT_AFTER) && !(follows(&["do"]) && tokens[0].is("while")) {
                continue;
            } else if token.is_any(&["delete", "update"]) {
                self.changed(token, rest, altered)?;
            } else if token.is("truncate") {
                self.truncated(rest)?;
            } else if token.is_any(&["insert", "select"]) && tokens[0].is_any(&BLOCK_WORDS) {
                self.found.add(Statement::new(token.text, "", ""))?;
            } else if !self.functions.is_empty()
                && rest.first().is_some_and(|next| next.is("("))
                && !follows(&["function", "procedure", "exists"])
                && let Some(body) = self.functions.remove(&token.text.to_lowercase())
            {
                self.inner(&body)?;
            }
        }
        Ok(())
    }

    fn dropped(&mut self, rest: &[Token<'_>], altered: Option<Name<'_>>) -> Read {
        let Some((first, after)) = rest.split_first() else { return Ok(()) };
        if let Some(table) = altered.filter(|_| !first.is_any(&["table", "database", "schema"])) {
            let object = if first.is_any(&PARTS_OF_TABLES) { first.text } else { "column" };
            return self.add("drop", object, table, false);
        }
        let is_temporary = first.is_any(&["temp", "temporary"]);
        let has_adjective = is_temporary || first.is_any(&["materialized", "foreign", "external"]);
        let Some((object, mut rest)) = (if has_adjective { after } else { rest }).split_first() else {
            return Ok(());
        };
        let object = if object.is("tables") { "table" } else { object.text };
        while let Some((name, after)) = name_at(rest) {
            self.add(
                "drop",
                object,
                Name { is_temporary: name.is_temporary || is_temporary, ..name },
                false,
            )?;
            self.temporary_tables.remove(&name.text.to_lowercase());
            let Some((_, after)) = after.split_first().filter(|(next, _)| next.is(",")) else { break };
            rest = after;
        }
        Ok(())
    }

    fn truncated(&mut self, mut rest: &[Token<'_>]) -> Read {
        while let Some((name, after)) = name_at(rest) {
            let options = [
                ",", "*", "restart", "continue", "cascade", "restrict", "on", "with", "reuse", "sync", "end",
            ];
            // Else it is the name of a column, or a sentence.
            if rest[0].is("table")
                || after.first().is_none_or(|next| next.is_any(&options) || is_computed(next.text))
            {
                self.add("truncate", "table", name, true)?;
            }
            let Some((_, after)) = after.split_first().filter(|(next, _)| next.is(",")) else { break };
            rest = after;
        }
        Ok(())
    }

    fn changed(&mut self, verb: &Token<'_>, rest: &[Token<'_>], altered: Option<Name<'_>>) -> Read {
        let ends = |(at, own): &(usize, &Token<'_>)| {
            own.is_any(&NEXT_CLAUSES) && (*at == 0 || !rest[at - 1].is("."))
        };
        let (mut own, mut end) = (Vec::new(), 0);
        for (at, token) in outermost(rest).take_while(|entry| !ends(entry)) {
            own.push((at, token));
            end = at + token.width;
        }
        let find = |word: &str| own.iter().find(|(_, token)| token.is(word)).map(|(at, _)| *at);
        let (rest, after) = rest.split_at(end.min(rest.len()));
        let filter = find("where").map(|at| &rest[at + 1..]);
        let name = match find("from").filter(|_| verb.is("delete")) {
            Some(at) => name_at(&rest[at + 1..]),
            // As in ClickHouse's `ALTER TABLE a DELETE WHERE 1`.
            None if filter.is_some() && altered.is_some() => altered.map(|name| (name, &[][..])),
            None if verb.is("update") => name_at(rest).filter(|_| find("set").is_some_and(|at| at > 0)),
            None => name_at(rest).filter(|(_, after)| after.first().is_none_or(|next| next.is("where"))),
        };
        let Some((name, after_name)) = name else { return Ok(()) };
        let is_ordered = after.first().is_some_and(|next| next.is("order"));
        let is_limited = find("limit").is_some()
            || (is_ordered && after.iter().take(16).any(|own| own.is("limit")))
            || rest.first().is_some_and(|first| first.is("top"))
            || (find("join").is_some() && find("left").is_none() && find("on").is_some());
        // A variable after the table's name or a whole assignment may hold the WHERE.
        let may_have_filter = matches!(after_name, [.., last] if is_computed(last.text) && last.kind == Kind::Word)
            && !matches!(after_name, [.., sign, _] if sign.kind == Kind::Sign && !sign.is(")"));
        self.add(verb.text, "table", name, !is_limited && filter.map_or(!may_have_filter, takes_every_row))
    }

    /// Neo4j's `MATCH (n) DETACH DELETE n`.
    fn cypher(&mut self, tokens: &[Token<'_>]) -> Read {
        let has = |words: &[&str]| tokens.iter().any(|token| token.is_any(words));
        let verb = if has(&["delete"]) { "delete" } else { "match" };
        let every_row = verb == "delete" && !has(&["where", "{", "limit"]);
        self.found.add(Statement { every_row, ..Statement::new(verb, "", "") })
    }

    /// `rest` starts at the routine's name.
    fn define(&mut self, rest: &[Token<'_>]) -> Read {
        let Some((name, rest)) = name_at(rest) else { return Ok(()) };
        if let Some([_, body]) = rest.windows(2).find(|pair| pair[0].is("as") && pair[1].kind == Kind::Text) {
            self.found.budget.keep(2 * STEP + name.text.len() + body.text.len())?;
            self.functions.insert(name.text.to_lowercase(), body.text.to_owned());
        } else {
            self.count_blocks(rest);
        }
        Ok(())
    }

    fn count_blocks(&mut self, tokens: &[Token<'_>]) {
        for (at, token) in outermost(tokens) {
            let precedes = |words: &[&str]| tokens.get(at + 1).is_some_and(|next| next.is_any(words));
            let is_closing = at > 0 && tokens[at - 1].is("end");
            if token.is_any(&["begin", "case"]) && !is_closing && !precedes(&["tran", "transaction"]) {
                self.open_blocks += 1;
            } else if token.is("end") && !precedes(&["if", "loop", "while", "repeat"]) {
                self.open_blocks = self.open_blocks.saturating_sub(1);
            }
        }
    }

    /// Reads the statement that these strings are joined into. What stands between them is taken for a name.
    fn strings_in(&mut self, tokens: &[Token<'_>]) -> Read {
        let strings: Vec<_> =
            tokens.iter().filter(|own| own.kind == Kind::Text).map(|own| own.text).collect();
        let _joined = self.found.budget.reserve(strings.iter().map(|own| STEP + 3 * own.len()).sum())?;
        let last = if strings.last().is_some_and(|last| last.ends_with([' ', '.'])) { "_" } else { "" };
        let text = strings.join("_") + last;
        self.inner(&["%I", "%s", "%L", "?"].iter().fold(text, |text, mark| text.replace(mark, "_")))
    }

    fn inner(&mut self, text: &str) -> Read {
        if self.depth < MAX_DEPTH {
            self.depth += 1;
            self.text(text)?;
            self.depth -= 1;
        }
        Ok(())
    }

    fn add(&mut self, verb: &str, object: &str, name: Name<'_>, every_row: bool) -> Read {
        self.found.budget.spend(8 * name.text.len())?;
        let statement = Statement::new(verb, object, name.text);
        let is_listed = !name.has_schema
            && !is_computed(name.text)
            && matches!(statement.object.as_str(), "table" | "column")
            && self.temporary_tables.contains(&statement.name);
        self.found.add(Statement { every_row, is_temporary: name.is_temporary || is_listed, ..statement })
    }
}

/// `EXPLAIN ANALYZE` runs its statement.
fn is_analysed(tokens: &[Token<'_>]) -> bool {
    let mut options = tokens.windows(2).skip(1).take_while(|pair| !pair[0].is_any(&NEXT_CLAUSES));
    options.any(|pair| pair[0].is_any(&["analyze", "analyse"]) && !pair[1].is_any(&["false", "off", "0"]))
}
