//! An agent's route to a cloud without `run`, which takes an upstream in the gateway's configuration.

use super::login::Source;
use super::place::{Place, upstream_entry};
use super::values::{REGION, Values};
use crate::agents::launch::CloudEndpoint;
use crate::cli::client::Destination;
use crate::cli::launch::base_urls::BaseUrl;
use crate::cli::launch::settings::Settings;
use crate::config::Config;

/// What is not known is in capitals.
pub struct LastingRoute {
    /// On the gateway.
    pub path: String,
    /// What the gateway's configuration lacks.
    pub entry: Option<String>,
    /// With these the gateway finds the credentials that the agent has now.
    pub variables: Vec<(&'static str, String)>,
}

/// Without `base`, the agent is not set to use the cloud.
pub async fn lasting_route(
    cloud: &CloudEndpoint,
    base: Option<&BaseUrl<'_>>,
    settings: &Settings,
    (gateway, config): (&Destination, &Config),
) -> LastingRoute {
    let (service, mut values) = (cloud.service, Values::for_person(cloud, settings));
    let (mut region, mut variables) = (None, Vec::new());
    if base.is_some() {
        let source = Source::new(cloud, "", settings, config);
        variables = source.choosing_variables();
        if let Ok(Some(found)) = source.region().await {
            let own = Values::read(cloud, settings).ok().filter(|own| own.has(REGION));
            let found = own.as_ref().and_then(|own| own.get(REGION).ok()).unwrap_or(&found);
            region = values.set(REGION, found).is_ok().then(|| found.to_lowercase());
        }
    }
    let find = |may_bring| match base {
        Some(base) => Place::find(base, (cloud, &values), settings, gateway, may_bring),
        None => Place::usual(cloud, &values, gateway, may_bring),
    };
    let entry = |url: &str| {
        // AWS's own addresses tell their region.
        let region = region.as_ref().filter(|_| service.place_of(url).is_none());
        let line = region.map(|region| format!("\nregion = \"{region}\"")).unwrap_or_default();
        format!("{}{line}", upstream_entry(service, url))
    };
    let (path, entry) =
        match find(false).or_else(|_| find(true)).or_else(|_| Place::of_service(cloud, &values)) {
            Ok(place) => (place.path(), place.provider.is_none().then(|| entry(&place.url))),
            Err(_) => (service.name().to_owned(), Some(entry("https://HOST"))),
        };
    LastingRoute { path, entry, variables }
}
