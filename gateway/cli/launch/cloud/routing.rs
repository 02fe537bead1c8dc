//! Deciding how an agent on a cloud goes through the gateway.

use anyhow::{Context, Result};
use url::Url;

use super::login::Source;
use super::place::{Place, cloud_of};
use super::route::{CloudRoute, Payer, RunUpstream};
use super::values::{REGION, Values};
use crate::agents::cloud_service::CloudService;
use crate::agents::launch::CloudEndpoint;
use crate::cli::client::Destination;
use crate::cli::launch::base_urls::BaseUrl;
use crate::cli::launch::bypass::ensure_none_applies;
use crate::cli::launch::detect::{detect, first_value, switched_on};
use crate::cli::launch::settings::Settings;
use crate::config::{Config, is_loopback};
use crate::event::shown;
use crate::server::DataDir;
use crate::upstream::cloud::Cloud;

/// To sign for an address that tells no region, if nothing else does.
const LAST_AWS_REGION: &str = "us-east-1";

/// How a run stands to its gateway.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub config: &'a Config,
    /// The gateway has this configuration's `data_dir` and serves one person, so it can ask the run.
    pub may_bring_upstreams: bool,
    /// Some run has started it, so the credentials that it finds are that run's.
    pub is_gateway_of_runs: bool,
    pub is_confined: bool,
    /// The agent's command for logging in may be run.
    pub may_log_in: bool,
}

impl<'a> Situation<'a> {
    /// Without a sandbox, and without a person to ask.
    pub fn of(config: &'a Config, gateway: &Destination) -> Self {
        let data_dir = DataDir::at(config.fixed.data_dir.clone());
        let is_here = gateway.is_local
            || Url::parse(&gateway.url).is_ok_and(|url| {
                url.host_str().is_some_and(is_loopback)
                    && url.port().is_some_and(|own| data_dir.ports().contains(&own))
            });
        Self {
            config,
            may_bring_upstreams: is_here && !gateway.about.needs_identity,
            is_gateway_of_runs: is_here && data_dir.is_started_by_run().unwrap_or(false),
            is_confined: false,
            may_log_in: false,
        }
    }
}

/// `None` if the base URL is not on a cloud.
pub async fn route_cloud<'a>(
    base: &BaseUrl<'a>,
    settings: &Settings,
    gateway: &Destination,
    situation: Situation<'_>,
) -> Result<Option<CloudRoute<'a>>> {
    let Some(cloud) = base.cloud() else { return Ok(None) };
    ensure_none_applies(&cloud.refusals, settings)?;
    let route = Router { base, cloud, settings, gateway, situation }.route().await;
    route.map(Some).with_context(|| {
        let cause = base.chosen.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        format!(
            "the agent cannot be led to {}{cause}, so it would not use the gateway",
            cloud.service.title()
        )
    })
}

struct Router<'r, 'a> {
    base: &'r BaseUrl<'a>,
    cloud: &'a CloudEndpoint,
    settings: &'r Settings,
    gateway: &'r Destination,
    situation: Situation<'r>,
}

impl<'a> Router<'_, 'a> {
    async fn route(&self) -> Result<CloudRoute<'a>> {
        let Self { base, cloud, settings, gateway, situation } = *self;
        let has_own_key = first_value(settings, &cloud.own_key).is_some()
            && detect(settings, &cloud.own_key_unless).is_empty();
        let mut route = CloudRoute {
            cloud,
            path: String::new(),
            url: gateway.url.clone(),
            payer: Payer::Agent,
            values: Values::read(cloud, settings)?,
            has_own_key,
            needs_region: false,
            upstream: None,
            outer_ticket: None,
            warnings: Vec::new(),
        };
        if let Some((ticket, path)) = base.in_variable.as_ref().and_then(|own| own.ticket_on(gateway)) {
            let title = cloud.service.title();
            route.warnings.push(format!(
                "this run is inside another, and keeps that one's route to {title}, with its credentials"
            ));
            return Ok(CloudRoute { path, outer_ticket: Some(ticket), ..route });
        }
        let source =
            Source::new(cloud, base.in_force().map_or("", |own| &own.url), settings, situation.config);
        if self.is_aws()
            && !route.values.has(REGION)
            && let Ok(Some(region)) = source.region().await
        {
            route.values.set(REGION, &region).context("the AWS profile cannot be used")?;
            // A sandbox hides the profile.
            route.needs_region = situation.is_confined;
        }
        let mut place =
            Place::find(base, (cloud, &route.values), settings, gateway, situation.may_bring_upstreams)?;
        route.payer = self.payer(&place, has_own_key, source.names_profile());
        place = self.settle_region(place, &mut route)?;
        if self.is_aws() && route.values.get(REGION).is_err() {
            route.values.set(REGION, LAST_AWS_REGION)?;
        }
        let mut login = None;
        if route.payer == Payer::Run {
            route.warnings.extend(source.warnings.iter().cloned());
            let region = route.values.get(REGION).ok().filter(|_| self.is_aws()).map(str::to_lowercase);
            match source.log_in(region, situation.may_log_in).await {
                Ok(own) => login = Some(own),
                // Whoever has set both the upstream and the base URL may know of another way in.
                Err(error)
                    if place.is_chosen && place.provider.is_some_and(|provider| !provider.holds_key) =>
                {
                    route.payer = Payer::Agent;
                    route
                        .warnings
                        .push(format!("requests to {} go as the agent sends them: {error:#}", place.name));
                }
                Err(error) => return Err(error),
            }
        } else if route.payer == Payer::Agent && self.is_aws() && !has_own_key && !self.skips_credentials() {
            route.warnings.push(format!(
                "the agent's own signature cannot pass the gateway. Use a Bedrock API key, or add \
                 credentials = \"aws\" under [upstreams.{}] in {}",
                place.name, gateway.configuration
            ));
        }
        route.upstream = (login.is_some() || place.provider.is_none()).then(|| RunUpstream {
            name: place.name.clone(),
            url: place.url.clone(),
            follows: (!place.is_chosen && place.provider.is_none()).then_some(cloud.service),
            login,
        });
        Ok(CloudRoute { path: place.path(), url: place.url, ..route })
    }

    fn payer(&self, place: &Place<'_>, has_own_key: bool, names_profile: bool) -> Payer {
        let Situation { may_bring_upstreams, is_gateway_of_runs, is_confined, .. } = self.situation;
        let is_fixed = self.base.in_force().is_some_and(|configured| configured.is_managed);
        let may_lend = may_bring_upstreams && !is_fixed && !has_own_key;
        let Some(provider) = place.provider.filter(|provider| provider.holds_key) else {
            // A token passes through as it is, but an agent in a sandbox cannot get one.
            let is_needed = self.is_aws() || (is_confined && self.cloud.service != CloudService::Azure);
            return if may_lend && is_needed && !self.skips_credentials() {
                Payer::Run
            } else {
                Payer::Agent
            };
        };
        let signs = self.is_aws() && provider.credentials == Some(Cloud::Aws);
        // An agent that takes no headers can show a toolgate key only in the place of its own.
        let keeps_key = self.gateway.key.is_none() || self.base.endpoint.variable.is_some();
        match signs {
            true if has_own_key && keeps_key => Payer::Agent,
            true if may_lend && (is_gateway_of_runs || names_profile) => Payer::Run,
            _ => Payer::Gateway,
        }
    }

    /// An agent names models for its region, so that has to be the upstream's.
    fn settle_region<'g>(&self, place: Place<'g>, route: &mut CloudRoute<'a>) -> Result<Place<'g>> {
        let (service, locator) = (self.cloud.service, self.cloud.service.locator());
        let Some(theirs) = service.place_of(&place.url).filter(|_| place.provider.is_some()) else {
            return Ok(place);
        };
        if !route.values.has(locator) {
            route.values.set(locator, &theirs)?;
            route.needs_region = true;
        }
        let own = route.values.get(locator)?;
        if place.is_chosen || service.address(own) == service.address(&theirs) {
            return Ok(place);
        }
        if self.situation.may_bring_upstreams && route.payer != Payer::Gateway {
            return Place::of_service(self.cloud, &route.values);
        }
        let warning =
            format!("the agent's {locator} is {own}, but the upstream {} is in {theirs}", place.name);
        route.warnings.push(shown(&warning));
        Ok(place)
    }

    fn is_aws(&self) -> bool {
        cloud_of(self.cloud.service) == Cloud::Aws
    }

    /// The user has told the agent to send no cloud credentials, as for a company's own proxy.
    fn skips_credentials(&self) -> bool {
        self.cloud.stand_in.switch.iter().any(|name| !switched_on(self.settings, name).is_empty())
    }
}
