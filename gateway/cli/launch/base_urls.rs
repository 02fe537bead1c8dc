//! Where an agent's base URLs point now, and the paths on the gateway that lead to the same place.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use url::Url;

use super::detect::detect;
use super::settings::{Settings, Source, flag_values};
use crate::agents::launch::{CloudEndpoint, Endpoint, Launch};
use crate::agents::{stated_roots, stated_run};
use crate::cli::client::Destination;
use crate::cli::relay::Pass;
use crate::config::is_loopback;
use crate::config::repository::sent;
use crate::event::shown;
use crate::gate::{RunReport, RunWatch};
use crate::proxy::run_protocol::RunTicket;
use crate::proxy::{NO_ASK_PREFIX, QUESTIONS_PREFIX};
use crate::sandbox::paths::{expand_path, variable};

/// One base URL of the agent.
pub struct BaseUrl<'a> {
    pub endpoint: &'a Endpoint,
    /// What `*` stands for in the endpoint's settings.
    pub provider: String,
    pub in_setting: Option<ConfiguredUrl>,
    pub in_variable: Option<ConfiguredUrl>,
    /// Why the agent takes this one and not its usual one, if it does.
    pub chosen: Option<String>,
}

#[derive(Clone)]
pub struct ConfiguredUrl {
    pub url: String,
    pub origin: String,
    /// It cannot be changed for one run.
    pub is_managed: bool,
}

pub fn find_base_urls<'a>(launch: &'a Launch, settings: &Settings) -> Vec<BaseUrl<'a>> {
    let mut found: Vec<BaseUrl<'a>> = Vec::new();
    for endpoint in &launch.endpoints {
        let condition = detect(settings, &endpoint.when).into_iter().next();
        let is_taken =
            endpoint.otherwise && found.iter().any(|own| own.endpoint.variable == endpoint.variable);
        if is_taken || (condition.is_none() && !endpoint.when.is_empty()) {
            continue;
        }
        let choices = detect(settings, &endpoint.chosen_by);
        let mut providers = providers(endpoint, settings);
        providers.extend(choices.iter().map(|choice| choice.value.clone()));
        for provider in providers {
            let choice = choices.iter().find(|choice| choice.value == provider);
            let chosen = choice.or(condition.as_ref().filter(|_| endpoint.default.is_none()));
            let base = BaseUrl::read(endpoint, provider, chosen.map(|own| own.cause.clone()), settings);
            let has_address = base.configured().is_some() || endpoint.default.is_some();
            match found.iter().position(|own| own.setting().is_some() && own.setting() == base.setting()) {
                Some(earlier) => found[earlier].chosen = found[earlier].chosen.take().or(base.chosen),
                None if has_address || base.chosen.is_some() => found.push(base),
                None => {}
            }
        }
    }
    found
}

/// Whether the agent is set to use it, or may use any.
pub fn is_in_use(base: &BaseUrl<'_>, all: &[BaseUrl<'_>]) -> bool {
    base.chosen.is_some() || all.iter().all(|other| other.chosen.is_none())
}

/// What `*` stands for in the endpoint's settings.
fn providers(endpoint: &Endpoint, settings: &Settings) -> BTreeSet<String> {
    match (&endpoint.selected_by, endpoint.setting.as_ref().and_then(|setting| setting.split_once(".*"))) {
        (Some(setting), _) => settings.get(&keys(setting, "")).map(|(name, _)| name).into_iter().collect(),
        (None, Some((table, _))) => settings.names_in(&keys(table, "")),
        (None, None) => BTreeSet::from([String::new()]),
    }
}

pub fn keys<'a>(setting: &'a str, provider: &'a str) -> Vec<&'a str> {
    setting.split('.').map(|key| if key == "*" { provider } else { key }).collect()
}

impl<'a> BaseUrl<'a> {
    fn read(endpoint: &'a Endpoint, provider: String, chosen: Option<String>, settings: &Settings) -> Self {
        let in_setting =
            endpoint.setting.as_ref().and_then(|setting| settings.get(&keys(setting, &provider)));
        let in_setting = in_setting.map(|(url, layer)| ConfiguredUrl {
            url,
            origin: layer.origin.clone(),
            is_managed: layer.source == Source::Managed,
        });
        let mut names = endpoint.variable.iter().chain(&endpoint.reads).chain(&endpoint.hints);
        let in_variable = names.find_map(|name| {
            Some(ConfiguredUrl { url: variable(name)?, origin: name.clone(), is_managed: false })
        });
        let in_variable = in_variable.or_else(|| {
            let (url, layer) =
                endpoint.also_in.iter().find_map(|name| settings.get(&keys(name, &provider)))?;
            Some(ConfiguredUrl { url, origin: layer.origin.clone(), is_managed: false })
        });
        // A flag wins over the files and the variables.
        let in_flag = flag_values(&settings.arguments, &endpoint.flags).pop().zip(endpoint.flags.first());
        let (in_setting, in_variable) = match in_flag {
            Some(((_, url), flag)) => {
                (None, Some(ConfiguredUrl { url, origin: flag.clone(), is_managed: false }))
            }
            None if in_setting.as_ref().is_some_and(|own| own.is_managed) => (in_setting, None),
            None => (in_setting, in_variable),
        };
        Self { endpoint, provider, in_setting, in_variable, chosen }
    }

    /// The keys of the setting that holds it.
    pub fn setting(&self) -> Option<Vec<&str>> {
        self.endpoint.setting.as_ref().map(|setting| keys(setting, &self.provider))
    }

    pub fn configured(&self) -> Option<&ConfiguredUrl> {
        self.in_setting.as_ref().or(self.in_variable.as_ref())
    }

    /// The one that the agent would take. The shell wins over a `.env` file.
    pub fn in_force(&self) -> Option<&ConfiguredUrl> {
        let is_env_file = self.endpoint.setting == self.endpoint.variable;
        self.in_variable.as_ref().filter(|_| is_env_file).or(self.configured())
    }

    pub fn cloud(&self) -> Option<&'a CloudEndpoint> {
        let mut names = self.configured().map(|own| &own.url).into_iter().chain([&self.provider]);
        let cloud = self.endpoint.cloud.as_ref()?;
        cloud.only_for.as_ref().is_none_or(|own| names.any(|name| own.is_match(name))).then_some(cloud)
    }

    /// Whether it is optional, and the gateway has no upstream for it.
    pub fn is_left_alone(&self, gateway: &Destination) -> bool {
        let mut usual = self.endpoint.default.iter().filter_map(|path| path.split('/').next());
        self.endpoint.optional
            && !usual.any(|name| gateway.about.upstreams.contains_key(name))
            && self.configured().is_none_or(|own| self.route(own, gateway).is_err())
    }

    /// Without a slash at either end.
    pub fn path_on_gateway(&self, gateway: &Destination) -> Result<String> {
        if let (Some(cause), None, None) = (&self.chosen, self.configured(), &self.endpoint.default) {
            let place = self.endpoint.variable.as_ref().or(self.endpoint.flags.first()).cloned();
            let place = place.or(self.setting().map(|keys| keys.join(".")));
            anyhow::bail!(
                "{cause}, so the agent would not use the gateway. Undo that, or add the provider's address to [upstreams] in {} and set {} to {}/NAME, with the rest of the provider's path",
                gateway.configuration,
                shown(&place.unwrap_or_default()),
                gateway.lasting_url(),
            );
        }
        let paths = self
            .in_setting
            .iter()
            .chain(&self.in_variable)
            .map(|configured| self.route(configured, gateway))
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

    /// The path on the gateway that leads where `configured` does.
    pub fn route(&self, configured: &ConfiguredUrl, gateway: &Destination) -> Result<String> {
        let plain = |url: &str| Url::parse(url).map(|url| format!("{}/", url.as_str().trim_end_matches('/')));
        let url = plain(&configured.url).unwrap_or_default();
        let routes = gateway
            .about
            .upstreams
            .iter()
            .filter_map(|(name, upstream)| Some((name, url.strip_prefix(&plain(&upstream.url).ok()?)?)));
        let own = self.cloud().map_or_else(|| self.default_path(), |cloud| cloud.service.name().to_owned());
        // Of equal upstreams, the agent's usual one.
        let best = routes.min_by_key(|(name, rest)| (rest.len(), own.split('/').next() != Some(name)));
        let path = configured.path_on(gateway).or_else(|| best.map(|(name, rest)| format!("{name}/{rest}")));
        path.map(|path| path.trim_end_matches('/').to_owned()).ok_or_else(|| {
            let name = Some(self.provider.as_str()).filter(|name| !name.is_empty()).or(own.split('/').next().filter(|name| !name.is_empty())).unwrap_or("NAME");
            let shown = configured.without_secrets();
            anyhow!(
                "{} points the agent at {shown}, which is none of the gateway's upstreams, so its key would go to the wrong place. Add this to {}:\n\n[upstreams.{name}]\nurl = \"{}\"",
                configured.origin,
                gateway.configuration,
                shown.trim_end_matches('/').trim_end_matches("/v1"),
            )
        })
    }
}

impl ConfiguredUrl {
    /// Its path, if it points at the gateway.
    pub fn path_on(&self, gateway: &Destination) -> Option<String> {
        let url = Url::parse(&self.url).ok()?;
        let on = |base: &String| {
            let base = Url::parse(base).ok()?;
            let are_local = [&url, &base].iter().all(|own| own.host_str().is_some_and(is_loopback));
            let is_same = url.origin() == base.origin()
                || (are_local && (url.scheme(), url.port()) == (base.scheme(), base.port()));
            let path = url.path().strip_prefix(base.path().trim_end_matches('/')).filter(|_| is_same)?;
            let path = without_pass(path);
            let path = RunTicket::split_path(path).map_or(path, |(_, rest)| rest);
            let path = RunWatch::split_path(path).map_or(path, |(_, rest)| rest);
            let path = stated_roots::split_path(path).map_or(path, |(_, rest)| rest);
            let path = sent::split_path(path).map_or(path, |(_, rest)| rest);
            let path = stated_run::split_path(path).map_or(path, |(_, rest)| rest);
            let path = RunReport::split_path(path).map_or(path, |(_, rest)| rest);
            Some(
                path.trim_start_matches(QUESTIONS_PREFIX)
                    .trim_start_matches(NO_ASK_PREFIX)
                    .trim_matches('/')
                    .to_owned(),
            )
        };
        let others = gateway.aliases.iter().chain(&gateway.about.public_url).chain(&gateway.relay_url);
        [&gateway.url].into_iter().chain(others).find_map(on)
    }

    /// The ticket that an outer run has put in it, and its path.
    pub fn ticket_on(&self, gateway: &Destination) -> Option<(RunTicket, String)> {
        Some((
            RunTicket::split_path(without_pass(Url::parse(&self.url).ok()?.path()))?.0,
            self.path_on(gateway)?,
        ))
    }

    /// What an outer `run --no-ask` has put before the upstream's name.
    pub fn no_ask_prefix(&self) -> Option<&str> {
        let end = self.url.find(NO_ASK_PREFIX)?;
        Some(&self.url[self.url[..end].find(RunReport::PREFIX).unwrap_or(end)..end + NO_ASK_PREFIX.len()])
    }

    pub fn without_secrets(&self) -> String {
        let bare = Url::parse(&self.url).ok().filter(Url::has_host).map(|url| {
            let path = without_pass(url.path());
            let path = RunTicket::split_path(path).map_or(path, |(_, rest)| rest);
            format!("{}{}", url.origin().ascii_serialization(), path.trim_end_matches('/'))
        });
        shown(bare.as_ref().unwrap_or(&self.url))
    }
}

fn without_pass(path: &str) -> &str {
    Pass::split_path(path).map_or(path, |(_, rest)| rest)
}
