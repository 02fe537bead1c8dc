//! What to set so that an agent on a cloud always goes through the gateway.

use super::service::Variables;
use crate::agents::launch::{CloudEndpoint, Launch};
use crate::cli::client::Destination;
use crate::cli::launch::{BaseUrl, LastingRoute, Settings, lasting_route};
use crate::config::Config;

/// For the clouds that the agent is set to use, or else for all that it can. With the variables that the gateway needs.
pub async fn instructions(
    launch: &Launch,
    (bases, settings): (&[BaseUrl<'_>], &Settings),
    (gateway, config): (&Destination, &Config),
) -> (Vec<String>, Variables) {
    let in_use: Vec<_> = bases.iter().filter_map(|base| Some((base.cloud()?, Some(base)))).collect();
    let all = launch.endpoints.iter().filter_map(|endpoint| Some((endpoint.cloud.as_ref()?, None)));
    let clouds = if in_use.is_empty() { all.collect() } else { in_use };
    let (mut texts, mut variables) = (Vec::new(), Variables::new());
    for (cloud, base) in clouds {
        let route = lasting_route(cloud, base, settings, (gateway, config)).await;
        texts.push(for_cloud(cloud, &route, gateway));
        variables.extend(route.variables);
    }
    (texts, variables)
}

fn for_cloud(
    cloud: &CloudEndpoint,
    LastingRoute { path, entry, .. }: &LastingRoute,
    gateway: &Destination,
) -> String {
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
