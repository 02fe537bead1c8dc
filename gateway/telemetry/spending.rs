//! The metrics that split the cost by group, project and principal, with a bounded number of series.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Meter};

use crate::audit::spending::{NO_GROUP, NO_PROJECT, ReportSettings};
use crate::event::{Request, shortened};

/// For each metric, and below the limit at which the SDK drops a series' labels.
const MAX_NAMES: usize = 1000;
const MAX_NAME_CHARS: usize = 200;
const OTHERS: &str = "(others)";

pub(super) struct SpendingMetrics {
    groups: CostByName,
    projects: CostByName,
    principals: CostByName,
}

struct CostByName {
    counter: Counter<f64>,
    label: &'static str,
    names: Mutex<HashSet<String>>,
}

impl SpendingMetrics {
    pub fn new(meter: &Meter) -> Self {
        let [groups, projects, principals] = ["group", "project", "principal"].map(|label| CostByName {
            counter: meter
                .f64_counter(format!("toolgate.{label}.cost.usd"))
                .with_description(format!("Estimated cost in US dollars, by {label}"))
                .build(),
            label,
            names: Mutex::default(),
        });
        Self { groups, projects, principals }
    }

    /// As the report divides it, so each metric that is in use adds up to the whole cost.
    pub fn count(&self, request: &Request, principal: &str, settings: &ReportSettings) {
        let Some(cost) = request.cost_usd else { return };
        if let Some(groups) = &request.groups {
            let groups = settings.paying_groups(groups);
            groups.iter().for_each(|group| self.groups.add(group, cost / groups.len() as f64));
            if groups.is_empty() {
                self.groups.add(NO_GROUP, cost);
            }
        }
        // A folder is the client's choice, and may say what somebody works on. So only configured names are labels.
        if !settings.projects.is_empty() {
            let folder = request.project.as_ref().or(request.cwd.as_ref());
            self.projects
                .add(folder.map_or(NO_PROJECT, |own| settings.project_of(own).unwrap_or(OTHERS)), cost);
        }
        if settings.principals_in_metrics {
            self.principals.add(principal, cost);
        }
    }
}

impl CostByName {
    fn add(&self, name: &str, cost: f64) {
        let name = shortened(name, MAX_NAME_CHARS);
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let has_series = names.contains(&name) || (names.len() < MAX_NAMES && names.insert(name.clone()));
        self.counter
            .add(cost, &[KeyValue::new(self.label, if has_series { name } else { OTHERS.to_owned() })]);
    }
}
