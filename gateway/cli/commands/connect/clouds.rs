//! What to set so that an agent on a cloud always goes through the gateway.

use crate::agents::launch::{CloudEndpoint, Launch};
use crate::cli::client::Destination;
use crate::cli::launch::{BaseUrl, Settings, lasting_route};

/// For the clouds that the agent is set to use, or else for all that it can.
pub fn instructions(
    launch: &Launch,
    (bases, settings): (&[BaseUrl<'_>], &Settings),
    gateway: &Destination,
) -> Vec<String> {
    let in_use: Vec<_> = bases.iter().filter_map(|base| Some((base.cloud()?, Some(base)))).collect();
    let all = launch.endpoints.iter().filter_map(|endpoint| Some((endpoint.cloud.as_ref()?, None)));
    let clouds = if in_use.is_empty() { all.collect() } else { in_use };
    clouds.into_iter().map(|(cloud, base)| for_cloud(cloud, base, settings, gateway)).collect()
}

fn for_cloud(
    cloud: &CloudEndpoint,
    base: Option<&BaseUrl<'_>>,
    settings: &Settings,
    gateway: &Destination,
) -> String {
    let (path, entry) = lasting_route(cloud, base, settings, gateway);
    let (title, steps) =
        (cloud.service.title(), cloud.instructions.replace("{url}", &format!("{}/{path}", gateway.url)));
    match entry {
        Some(entry) => {
            let entry = entry.replace('\n', "\n    ");
            format!("On {title}, add this to {}:\n\n    {entry}\n\nThen {steps}", gateway.configuration)
        }
        None => format!("On {title}, {steps}"),
    }
}
