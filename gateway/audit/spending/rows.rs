//! From the store's sums to a report's rows, which count each request once. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::settings::ReportSettings;
use crate::store::{Amounts, Dimension};

pub const NO_GROUP: &str = "(no group)";
pub const NO_PROJECT: &str = "(no project)";
pub(super) const NOT_RECORDED: &str = "(not recorded)";

#[derive(Debug, Serialize, Deserialize)]
pub struct SpendingRow {
    pub name: String,
    /// It has the requests without such a name, and `name` only says why.
    pub unnamed: bool,
    #[serde(flatten)]
    pub amounts: Amounts,
}

#[derive(Default)]
pub(super) struct Split {
    pub rows: Vec<SpendingRow>,
    /// What has been divided between several groups.
    pub shared: Amounts,
    /// The requests whose events do not have the caller's groups.
    pub unrecorded: u64,
}

pub(super) fn split(by: Dimension, sums: &BTreeMap<String, Amounts>, settings: &ReportSettings) -> Split {
    let (mut split, mut rows) = (Split::default(), BTreeMap::<(bool, String), Amounts>::new());
    let mut add = |is_unnamed: bool, name: &str, amounts: &Amounts| {
        rows.entry((is_unnamed, name.to_owned())).or_default().add(amounts);
    };
    for (name, amounts) in sums {
        match by {
            Dimension::Group => {
                let Ok(groups) = serde_json::from_str::<Vec<String>>(name) else {
                    split.unrecorded += amounts.requests;
                    add(true, NOT_RECORDED, amounts);
                    continue;
                };
                let groups = settings.paying_groups(&groups);
                match groups.len() {
                    0 => add(true, NO_GROUP, amounts),
                    1 => {}
                    _ => split.shared.add(amounts),
                }
                for (group, part) in groups.iter().zip(0..) {
                    add(false, group, &amounts.share(part, groups.len() as u64));
                }
            }
            Dimension::Project if name.is_empty() => add(true, NO_PROJECT, amounts),
            Dimension::Project => add(false, settings.project_of(name).unwrap_or(name), amounts),
            _ if name.is_empty() => add(true, NOT_RECORDED, amounts),
            _ => add(false, name, amounts),
        }
    }
    split.rows =
        rows.into_iter().map(|((unnamed, name), amounts)| SpendingRow { name, unnamed, amounts }).collect();
    split.rows.sort_by(|one, other| other.amounts.cost_usd.total_cmp(&one.amounts.cost_usd));
    split
}
