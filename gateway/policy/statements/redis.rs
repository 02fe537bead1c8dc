//! The commands that are given to Redis.

use super::statement::{Statement, Statements};
use crate::policy::budget::{OverBudget, STEP};
use crate::policy::programs::Operand;

pub(super) fn read(
    operands: &[Operand<'_>],
    input: &str,
    found: &mut Statements<'_>,
) -> Result<(), OverBudget> {
    // The command is the first operand that is no option's value.
    for (at, operand) in operands.iter().enumerate() {
        command(operand.text, operands.get(at + 1).map_or("", |script| script.text), found)?;
        if !operand.may_be_value {
            break;
        }
    }
    found.budget.spend(8 * input.len())?;
    input.lines().map(str::trim).try_for_each(|line| {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        command(verb.trim_matches(['"', '\'', ';']), rest, found)
    })
}

fn command(verb: &str, script: &str, found: &mut Statements<'_>) -> Result<(), OverBudget> {
    found.budget.spend(STEP + 16 * (verb.len() + script.len()))?;
    let evaluates = |calls: &[&str]| {
        let script = || script.to_ascii_lowercase().replace('"', "'").replace(' ', "");
        verb.eq_ignore_ascii_case("eval") && calls.iter().any(|call| script().contains(call))
    };
    let is_flush = ["flushall", "flushdb"].iter().any(|own| verb.eq_ignore_ascii_case(own))
        || evaluates(&["call('flushall'", "call('flushdb'"])
        || (evaluates(&["call('keys','*')"]) && evaluates(&["call('del'", "call('unlink'"]));
    match is_flush {
        true => found.add(Statement { every_row: true, ..Statement::new("flush", "database", "") }),
        false if verb.is_empty() => Ok(()),
        false => found.add(Statement::new(verb, "", "")),
    }
}
