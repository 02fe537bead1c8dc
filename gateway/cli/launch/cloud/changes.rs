//! What is changed in an agent's set-up for its route to a cloud.

use super::route::{CloudRoute, Payer};
use super::values::REGION;
use crate::sandbox::paths::expand;

/// For an agent that does not start without some key.
pub const PLACEHOLDER_KEY: &str = "held-by-toolgate";

/// Each is a name and a text.
#[derive(Default)]
pub struct Changes {
    pub variables: Vec<(String, String)>,
    pub settings: Vec<(String, String)>,
    /// The variable is to name a file with the text.
    pub files: Vec<(String, String)>,
    /// What goes in the place of the provider's key.
    pub key: Option<String>,
}

impl Changes {
    /// `team_key` is the toolgate key, if the gateway holds the credentials.
    pub fn of(route: &CloudRoute<'_>, run_key: &str, team_key: Option<&str>) -> Self {
        let (cloud, stand_in, mut changes) = (route.cloud, &route.cloud.stand_in, Self::default());
        changes.variables.extend(cloud.clears.iter().map(|name| (name.clone(), String::new())));
        if let (true, Some(name), Ok(region)) =
            (route.needs_region, &cloud.region_variable, route.values.get(REGION))
        {
            changes.variables.push((name.clone(), region.to_owned()));
        }
        let team_key = team_key.filter(|_| route.payer == Payer::Gateway);
        let key = match route.payer {
            Payer::Agent => return changes,
            Payer::Gateway => team_key.unwrap_or(PLACEHOLDER_KEY),
            Payer::Run => run_key,
        };
        changes.key = team_key.map(str::to_owned);
        if route.has_own_key || (stand_in.needless_with_key && team_key.is_some()) {
            return changes;
        }
        changes.key = changes.key.or_else(|| stand_in.needs_key.then(|| key.to_owned()));
        let filled = |name: &String, text: &str| Some((name.clone(), route.values.fill(text, key).ok()?));
        changes.variables.extend(stand_in.switch.iter().map(|name| (name.clone(), "1".to_owned())));
        changes.variables.extend(stand_in.env.iter().filter_map(|(name, text)| filled(name, text)));
        changes.files.extend(stand_in.files.iter().filter_map(|(name, text)| filled(name, text)));
        changes.settings.extend(stand_in.settings.iter().map(|(name, text)| (name.clone(), expand(text))));
        changes
    }
}
