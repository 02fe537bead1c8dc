//! Where an agent's base URLs point now, and the paths on the gateway that lead to the same place.

use anyhow::{Result, anyhow};
use url::Url;

use super::settings::Settings;
use crate::agents::launch::{Endpoint, Launch};
use crate::cli::reach::Destination;
use crate::config::is_loopback;
use crate::proxy::NO_ASK_PREFIX;
use crate::sandbox::paths::{expand_path, variable};

/// One base URL of the agent.
pub struct BaseUrl<'a> {
    pub endpoint: &'a Endpoint,
    /// What `*` stands for in the endpoint's settings.
    pub provider: String,
    pub in_setting: Option<Present>,
    pub in_variable: Option<Present>,
}

pub struct Present {
    pub url: String,
    pub origin: String,
}

pub fn survey<'a>(launch: &'a Launch, settings: &Settings) -> Vec<BaseUrl<'a>> {
    let mut found: Vec<BaseUrl<'a>> = Vec::new();
    for endpoint in &launch.endpoints {
        let providers = match endpoint.setting.as_ref().and_then(|setting| setting.split_once(".*")) {
            Some((table, _)) => settings.names_in(&keys(table, "")).into_iter().collect(),
            None => vec![String::new()],
        };
        let selected = endpoint
            .selected_by
            .as_ref()
            .map(|setting| settings.get(&keys(setting, "")).map(|(name, _)| name));
        for provider in providers
            .into_iter()
            .filter(|provider| selected.as_ref().is_none_or(|name| name.as_ref() == Some(provider)))
        {
            let setting = endpoint.setting.as_ref().map(|setting| keys(setting, &provider));
            let is_listed = found.iter().any(|earlier| {
                setting.is_some()
                    && earlier.endpoint.setting.as_ref().map(|own| keys(own, &earlier.provider)) == setting
            });
            let in_setting = setting
                .and_then(|keys| settings.get(&keys))
                .map(|(url, layer)| Present { url, origin: layer.origin.clone() });
            let in_variable = endpoint
                .variable
                .iter()
                .chain(&endpoint.reads)
                .find_map(|name| Some(Present { url: variable(name)?, origin: name.clone() }));
            if !is_listed && (in_setting.is_some() || in_variable.is_some() || endpoint.default.is_some()) {
                found.push(BaseUrl { endpoint, provider, in_setting, in_variable });
            }
        }
    }
    found
}

/// A variable, here or in the settings, that makes the agent ignore its base URL.
pub fn bypass<'a>(launch: &'a Launch, settings: &Settings) -> Option<&'a String> {
    let value = |name: &str| {
        variable(name).or_else(|| Some(settings.get(&["env", name]).or_else(|| settings.get(&[name]))?.0))
    };
    launch.bypasses.iter().find(|name| {
        value(name)
            .is_some_and(|value| !matches!(value.to_lowercase().as_str(), "0" | "false" | "no" | "off"))
    })
}

pub fn keys<'a>(setting: &'a str, provider: &'a str) -> Vec<&'a str> {
    setting.split('.').map(|key| if key == "*" { provider } else { key }).collect()
}

impl BaseUrl<'_> {
    pub fn present(&self) -> Option<&Present> {
        self.in_setting.as_ref().or(self.in_variable.as_ref())
    }

    /// Without a slash at either end.
    pub fn path_on_gateway(&self, gateway: &Destination) -> Result<String> {
        let paths = self
            .in_setting
            .iter()
            .chain(&self.in_variable)
            .map(|present| self.route(present, gateway))
            .collect::<Result<Vec<_>>>()?;
        Ok(paths.into_iter().next().unwrap_or_else(|| {
            // The toolgate key then takes the place of a login.
            let usual = self.endpoint.default.clone().filter(|path| gateway.key_for(path).is_some());
            usual.unwrap_or_else(|| self.default_path())
        }))
    }

    fn default_path(&self) -> String {
        let login = self.endpoint.login.as_ref().filter(|login| variable(&login.unless).is_none());
        let login = login.filter(|login| {
            std::fs::read_to_string(expand_path(&login.file)).is_ok_and(|text| login.matches.is_match(&text))
        });
        login.map(|login| &login.default).or(self.endpoint.default.as_ref()).cloned().unwrap_or_default()
    }

    fn route(&self, present: &Present, gateway: &Destination) -> Result<String> {
        let plain = |url: &str| Url::parse(url).map(|url| format!("{}/", url.as_str().trim_end_matches('/')));
        let url = plain(&present.url).unwrap_or_default();
        let routes = gateway
            .about
            .upstreams
            .iter()
            .filter_map(|(name, upstream)| Some((name, url.strip_prefix(&plain(&upstream.url).ok()?)?)));
        let own = self.default_path();
        // Of equal upstreams, the agent's usual one.
        let best = routes.min_by_key(|(name, rest)| (rest.len(), own.split('/').next() != Some(name)));
        let path = present.path_on(gateway).or_else(|| best.map(|(name, rest)| format!("{name}/{rest}")));
        path.map(|path| path.trim_end_matches('/').to_owned()).ok_or_else(|| {
            let name = Some(self.provider.as_str()).filter(|name| !name.is_empty()).or(own.split('/').next()).unwrap_or_default();
            let shown = present.without_secrets();
            anyhow!(
                "{} points the agent at {shown}, which is none of the gateway's upstreams, so its key would go to the wrong place. Add this to {}:\n\n[upstreams.{name}]\nurl = \"{}\"",
                present.origin,
                gateway.configuration,
                shown.trim_end_matches('/').trim_end_matches("/v1"),
            )
        })
    }
}

impl Present {
    /// Its path, if it points at the gateway.
    pub fn path_on(&self, gateway: &Destination) -> Option<String> {
        let url = Url::parse(&self.url).ok()?;
        let on = |base: &String| {
            let base = Url::parse(base).ok()?;
            let are_local = [&url, &base].iter().all(|own| own.host_str().is_some_and(is_loopback));
            let is_same = url.origin() == base.origin()
                || (are_local && (url.scheme(), url.port()) == (base.scheme(), base.port()));
            let path = url.path().strip_prefix(base.path().trim_end_matches('/')).filter(|_| is_same)?;
            Some(path.trim_start_matches(NO_ASK_PREFIX).trim_matches('/').to_owned())
        };
        [&gateway.url].into_iter().chain(&gateway.aliases).chain(&gateway.about.public_url).find_map(on)
    }

    pub fn without_secrets(&self) -> String {
        let bare = Url::parse(&self.url)
            .ok()
            .filter(Url::has_host)
            .map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')));
        crate::cli::shown(bare.as_ref().unwrap_or(&self.url))
    }
}
