//! Who pays for an agent's requests. A key that the gateway holds replaces whatever the agent sends.

use std::collections::BTreeSet;

use super::base_urls::{BaseUrl, is_in_use};
use super::cloud::{CloudRoute, Payer};
use super::detect::detect;
use super::settings::Settings;
use crate::agents::launch::Launch;
use crate::cli::client::Destination;
use crate::event::shown;

pub enum Billing {
    Agent,
    Gateway {
        upstreams: BTreeSet<String>,
        /// The agent seems to have a subscription, which its user expects to pay.
        has_login: bool,
    },
}

impl Billing {
    /// There is one of `routes` for each of `bases`.
    pub fn of(
        launch: &Launch,
        settings: &Settings,
        (bases, routes): (&[BaseUrl<'_>], &[Option<CloudRoute<'_>>]),
        gateway: &Destination,
    ) -> Self {
        let in_use = bases.iter().zip(routes).filter(|(base, _)| is_in_use(base, bases));
        let paths = in_use.filter_map(|(base, route)| match route {
            Some(route) => (route.payer == Payer::Gateway).then(|| route.path.clone()),
            None => base.path_on_gateway(gateway).ok(),
        });
        let upstreams: BTreeSet<_> = paths
            .filter_map(|path| Some(path.split('/').next()?.to_lowercase()))
            .filter(|name| gateway.about.upstreams.get(name).is_some_and(|upstream| upstream.holds_key))
            .collect();
        if upstreams.is_empty() {
            return Self::Agent;
        }
        Self::Gateway { upstreams, has_login: !detect(settings, &launch.subscription).is_empty() }
    }
}

impl std::fmt::Display for Billing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self::Gateway { upstreams, has_login } = self else {
            return formatter.write_str("the agent's own key or login pays");
        };
        let names = shown(&upstreams.iter().cloned().collect::<Vec<_>>().join(", "));
        let own = if *has_login { "your subscription login" } else { "a key or a subscription of your own" };
        write!(formatter, "the gateway's key pays: requests to {names} are billed to it, and not to {own}")
    }
}
