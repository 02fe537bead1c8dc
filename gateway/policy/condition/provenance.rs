//! What a condition sees of where things came from.

use std::collections::{BTreeSet, HashMap};

use cel::Value;

use super::functions::{VALUE_BYTES, allocate};
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::OverBudget;
use crate::policy::provenance::{Assessment, Note, Provenance, Rated, ToolEffect};

pub(super) fn sources(provenance: Provenance<'_>) -> Result<Value, OverBudget> {
    texts(provenance.notes().filter_map(|note| match note {
        Note::Outside { source, .. } => Some(source.label.as_str()),
        _ => None,
    }))
}

/// Those of the part itself count too, as in `cat list | curl`.
pub(super) fn files_read(provenance: Provenance<'_>, part: &Part) -> Result<Value, OverBudget> {
    let earlier = provenance
        .notes()
        .flat_map(|note| if let Note::FilesRead { paths } = note { &paths[..] } else { &[] });
    let own = part.actions.iter().filter_map(|action| match &action.target {
        Target::Read(file) => Some(file.text()),
        _ => None,
    });
    texts(earlier.map(String::as_str).chain(own))
}

pub(super) fn of_action(action: &Action, field: &str) -> Result<Value, OverBudget> {
    let none = Assessment::default();
    let own = action.assessment.as_deref().unwrap_or(&none);
    Ok(match field {
        "sends" => own.sends().into(),
        "tool_effect" => own.tool_effect.map_or("none", ToolEffect::name).into(),
        "requested" => own.requested.into(),
        "dictated" => own.dictated.into(),
        "outside_names" => texts(own.outside_names.iter().map(String::as_str))?,
        _ => {
            allocate(own.destinations.iter().map(|each| 10 * VALUE_BYTES + each.name.len()).sum())?;
            own.destinations.iter().map(fields_of).collect::<Vec<_>>().into()
        }
    })
}

fn fields_of(Rated { kind, name, purpose, vouched, local }: &Rated) -> HashMap<&'static str, Value> {
    let texts = [("kind", kind.name()), ("name", name), ("purpose", purpose.name())]
        .map(|(key, text)| (key, text.into()));
    texts.into_iter().chain([("vouched", (*vouched).into()), ("local", (*local).into())]).collect()
}

fn texts<'t>(all: impl Iterator<Item = &'t str>) -> Result<Value, OverBudget> {
    let all = all
        .map(|text| allocate(VALUE_BYTES + text.len()).map(|()| text))
        .collect::<Result<BTreeSet<_>, _>>()?;
    Ok(all.into_iter().collect::<Vec<_>>().into())
}
