//! Calls that give SQL to a database.

use super::reader::{ITEM_BYTES, Read, Reader};
use crate::agents::tools::Tool;
use crate::policy::action::{Action, Command, Part};
use crate::policy::budget::json_bytes;

/// The name by which a rule matches every such tool.
const NAME: &str = "SQL";

/// Makes each field with a query the input of an action like the plain call's own.
pub(super) fn add_queries(reader: &Reader<'_>, tool: &Tool, part: &mut Part) -> Read<()> {
    part.aliases.push(NAME.to_owned());
    for (_, value) in tool.entries("sql", reader.input) {
        reader.budget.keep(2 * (ITEM_BYTES + json_bytes(value)))?;
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts: Vec<_> = values.iter().filter_map(|own| own.as_str().or(own["sql"].as_str())).collect();
        let origin = Some(Command { input: Some(texts.join("\n;\n").into()), ..Command::default() }.into());
        match &mut part.actions[0] {
            first if first.origin.is_none() => first.origin = origin,
            first => {
                let further = Action { origin, inferred: true, ..first.clone() };
                part.actions.push(further);
            }
        }
    }
    Ok(())
}
