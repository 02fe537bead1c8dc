//! Finding the upstream for an agent's base URL on a cloud.

use anyhow::{Result, bail, ensure};
use url::Url;

use super::values::Values;
use crate::agents::cloud_service::CloudService;
use crate::agents::launch::CloudEndpoint;
use crate::cli::client::Destination;
use crate::cli::launch::base_urls::{BaseUrl, ConfiguredUrl};
use crate::cli::launch::settings::Settings;
use crate::config::{Provider, is_loopback};
use crate::upstream::cloud::Cloud;

pub struct Place<'g> {
    pub name: String,
    pub url: String,
    /// What follows the upstream's name.
    pub rest: String,
    /// What the gateway says of it, unless the run has to bring it.
    pub provider: Option<&'g Provider>,
    /// The user has set the agent's base URL.
    pub is_chosen: bool,
}

pub fn cloud_of(service: CloudService) -> Cloud {
    match service {
        CloudService::Bedrock | CloudService::Mantle | CloudService::AnthropicAws => Cloud::Aws,
        CloudService::Vertex | CloudService::AnthropicGoogle => Cloud::Google,
        CloudService::Foundry | CloudService::Azure => Cloud::Azure,
    }
}

/// The lines of `toolgate.toml` by which a gateway reaches a service with credentials of its own.
pub fn upstream_entry(service: CloudService, url: &str) -> String {
    let cloud = cloud_of(service).to_string().to_lowercase();
    format!("[upstreams.{}]\nurl = \"{url}\"\ncredentials = \"{cloud}\"", service.name())
}

impl<'g> Place<'g> {
    /// With `may_bring`, it need not be one of the gateway's upstreams.
    pub fn find(
        base: &BaseUrl<'_>,
        (cloud, values): (&CloudEndpoint, &Values<'_>),
        settings: &Settings,
        gateway: &'g Destination,
        may_bring: bool,
    ) -> Result<Self> {
        let Some(configured) = base.in_force() else { return Self::usual(cloud, values, gateway, may_bring) };
        match base.route(configured, gateway) {
            Ok(path) => {
                let (name, rest) = path.split_once('/').unwrap_or((&path, ""));
                match gateway.about.upstreams.get_key_value(&name.to_lowercase()) {
                    Some(upstream) => Ok(Self { is_chosen: true, ..Self::of_gateway(upstream, rest) }),
                    None => Self::usual(cloud, values, gateway, may_bring),
                }
            }
            Err(error) => {
                Self::chosen(cloud.service, configured, settings).filter(|_| may_bring).ok_or(error)
            }
        }
    }

    /// The service's own address, for the agent's region or resource.
    pub fn of_service(cloud: &CloudEndpoint, values: &Values<'_>) -> Result<Self> {
        let service = cloud.service;
        Ok(Self {
            name: service.name().to_owned(),
            url: service.address(values.get(service.locator())?),
            rest: values.fill(&cloud.path, "")?,
            provider: None,
            is_chosen: false,
        })
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.name, self.rest).trim_end_matches('/').to_owned()
    }

    /// For an agent without a base URL: the upstream at its own address, or else the one of the service's name.
    pub fn usual(
        cloud: &CloudEndpoint,
        values: &Values<'_>,
        gateway: &'g Destination,
        may_bring: bool,
    ) -> Result<Self> {
        let (service, upstreams) = (cloud.service, &gateway.about.upstreams);
        let own = values.get(service.locator()).ok();
        let named = upstreams.get_key_value(service.name());
        let mut at_service = named
            .into_iter()
            .chain(upstreams)
            .filter_map(|upstream| Some((upstream, service.place_of(&upstream.1.url)?)));
        let exact = at_service.clone().find(|(_, place)| Some(place.as_str()) == own);
        let any = at_service.next().filter(|_| !may_bring);
        if let Some(upstream) = exact.map(|own| own.0).or(named).or(any.map(|own| own.0)) {
            let rest = values.fill(&cloud.path, "")?;
            let is_included = upstream.1.url.ends_with(&format!("/{rest}"));
            return Ok(Self::of_gateway(upstream, if is_included { "" } else { &rest }));
        }
        ensure!(service != CloudService::Azure, "its base URL is not set");
        if !may_bring {
            bail!(
                "the gateway has no upstream for it. Add this to {}:\n\n{}",
                gateway.configuration,
                upstream_entry(service, &service.address(own.unwrap_or(&service.locator().to_uppercase())))
            );
        }
        Self::of_service(cloud, values)
    }

    /// A repository's files cannot have the user's credentials sent to a stranger.
    fn chosen(service: CloudService, configured: &ConfiguredUrl, settings: &Settings) -> Option<Self> {
        let url = Url::parse(&configured.url).ok()?;
        let is_plain = matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query()) == ("", None, None);
        let is_known = url.host_str().is_some_and(is_loopback) || service.place_of(url.as_str()).is_some();
        (is_plain && (is_known || !settings.is_of_project(&configured.origin))).then(|| Self {
            name: service.name().to_owned(),
            url: url.origin().ascii_serialization(),
            rest: url.path().trim_matches('/').to_owned(),
            provider: None,
            is_chosen: true,
        })
    }

    fn of_gateway((name, provider): (&String, &'g Provider), rest: &str) -> Self {
        Self {
            name: name.clone(),
            url: provider.url.clone(),
            rest: rest.to_owned(),
            provider: Some(provider),
            is_chosen: false,
        }
    }
}
