//! An agent's route to a cloud without `run`, which takes an upstream in the gateway's configuration.

use super::place::{Place, upstream_entry};
use super::values::Values;
use crate::agents::launch::CloudEndpoint;
use crate::cli::client::Destination;
use crate::cli::launch::base_urls::BaseUrl;
use crate::cli::launch::settings::Settings;

/// The path on the gateway, and the entry that its configuration lacks. What is not known is in capitals.
pub fn lasting_route(
    cloud: &CloudEndpoint,
    base: Option<&BaseUrl<'_>>,
    settings: &Settings,
    gateway: &Destination,
) -> (String, Option<String>) {
    let (service, values) = (cloud.service, Values::for_person(cloud, settings));
    let find = |may_bring| match base {
        Some(base) => Place::find(base, (cloud, &values), settings, gateway, may_bring),
        None => Place::usual(cloud, &values, gateway, may_bring),
    };
    match find(false).or_else(|_| find(true)).or_else(|_| Place::of_service(cloud, &values)) {
        Ok(place) => (place.path(), place.provider.is_none().then(|| upstream_entry(service, &place.url))),
        Err(_) => (service.name().to_owned(), Some(upstream_entry(service, "https://HOST"))),
    }
}
