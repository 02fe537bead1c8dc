//! What the statements that are given to a database would do.

mod filter;
mod keywords;
mod mongo;
mod name;
mod redis;
mod sql;
mod statement;
mod tokens;

use super::action::Command;
use super::budget::{Budget, OverBudget};
use super::programs::Language;
use statement::Statements;
use tokens::Dialect;

pub(super) use statement::Statement;

/// Those in the command's arguments and input, each once. A command without words stands for a tool's field.
pub(super) fn of_command(command: &Command, budget: &Budget) -> Result<Vec<Statement>, OverBudget> {
    budget.spend(command.arguments_work())?;
    let arguments = command.arguments();
    let language =
        if command.words.is_empty() { Some(Language::AnySql) } else { arguments.program.statements };
    let mut found = Statements::new(budget);
    let operands = arguments.own().iter().map(|operand| operand.text);
    // Which of them are statements differs for each client, and nothing else reads as one.
    let given = arguments.options.iter().filter_map(|flag| flag.value).chain(operands);
    let texts: Vec<_> = given.chain(command.input.as_deref()).collect();
    match language {
        None => {}
        Some(Language::Sql) => sql::read(&texts, Dialect::Standard, &mut found)?,
        Some(Language::Mysql) => sql::read(&texts, Dialect::Mysql, &mut found)?,
        Some(Language::AnySql) => sql::read_in_any_dialect(&texts, &mut found)?,
        Some(Language::Mongo) => texts.iter().try_for_each(|text| mongo::read(text, &mut found))?,
        Some(Language::Redis) => {
            redis::read(arguments.own(), command.input.as_deref().unwrap_or_default(), &mut found)?
        }
    }
    Ok(found.finish())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECE: &str = r#"(?i)(delete from|update|set|where|drop|table|alter|truncate|do|execute|create function|begin|end|or|and|not|t|1|=|go|\.remove|\.drop|[(){}\[\];,.'"`$#\\é\n-]|\$\$|/\*!?|\*/) ?"#;

    fn read(program: &str, text: &str) -> Vec<Statement> {
        let command =
            Command { words: vec![program.to_owned()], input: Some(text.into()), ..Command::default() };
        of_command(&command, &Budget::full()).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn no_text_hides_a_statement_before_it(
            program in "psql|mysql|usql",
            pieces in prop::collection::vec(PIECE, 0..24),
        ) {
            let text = pieces.concat();
            let sql = (program.as_str(), "delete from first;");
            for (program, first) in [sql, ("mongosh", "db.first.remove({});"), ("redis-cli", "flushall\n")] {
                prop_assert!(read(program, &[first, &text].concat())[0].every_row);
            }
        }

        #[test]
        fn a_string_is_data(pieces in prop::collection::vec(PIECE, 0..24)) {
            let text = pieces.concat().replace('\'', "''");
            for (program, text) in [("psql", text.clone()), ("mysql", text.replace('\\', r"\\"))] {
                let found = read(program, &format!("select '{text}'"));
                prop_assert_eq!(found.iter().map(|own| own.verb.as_str()).collect::<Vec<_>>(), ["select"]);
            }
        }
    }
}
