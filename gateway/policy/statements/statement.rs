//! One statement as a condition sees it, and the list of them.

use std::collections::HashSet;

use crate::policy::budget::{Budget, OverBudget, STEP};

/// Its texts are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Statement {
    pub verb: String,
    /// The kind of thing that it drops or changes.
    pub object: String,
    /// That thing's name, without its schema. For a column, the table's.
    pub name: String,
    pub every_row: bool,
    pub is_temporary: bool,
}

pub(super) struct Statements<'b> {
    pub budget: &'b Budget,
    list: Vec<Statement>,
    seen: HashSet<Statement>,
}

impl Statement {
    pub(super) fn new(verb: &str, object: &str, name: &str) -> Self {
        let [verb, object, name] = [verb, object, name].map(str::to_lowercase);
        Self { verb, object, name, ..Self::default() }
    }
}

impl<'b> Statements<'b> {
    pub fn new(budget: &'b Budget) -> Self {
        Self { budget, list: Vec::new(), seen: HashSet::new() }
    }

    pub fn add(&mut self, statement: Statement) -> Result<(), OverBudget> {
        let bytes = statement.verb.len() + statement.object.len() + statement.name.len();
        self.budget.spend(4 * STEP + 8 * bytes)?;
        if !self.seen.contains(&statement) {
            self.budget.keep(8 * STEP + 2 * bytes)?;
            self.seen.insert(statement.clone());
            self.list.push(statement);
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<Statement> {
        self.list
    }
}
