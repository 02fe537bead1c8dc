//! The variables and arguments that point an agent at the gateway for one run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::about::about_prefix;
use super::asking::{hook_settings, question_settings};
use super::base_urls::{BaseUrl, ConfiguredUrl, find_base_urls, keys};
use super::billing::Billing;
use super::bypass::ensure_no_bypass;
use super::cloud::{Changes, CloudRoute, RunUpstream, Situation, route_cloud};
use super::fixed::ensure_overridable;
use super::linked_copy::link_the_rest;
use super::settings::{ARGUMENTS, Settings, Source, flag_values, put};
use crate::agents::launch::{BuiltInProviders, Endpoint, Launch, LinkedCopy, Overlay};
use crate::agents::{Profile, stated_roots};
use crate::cli::client::{
    Destination, HANDOVER_VARIABLE, HIDDEN_KEY, KEY_HEADER, KEY_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE,
    replaced,
};
use crate::cli::relay::Pass;
use crate::config::repository::sent;
use crate::event::{Id, shown};
use crate::gate::{RunReport, RunWatch};
use crate::proxy::run_protocol::RunTicket;
use crate::proxy::{NO_ASK_PREFIX, QUESTIONS_PREFIX};
use crate::sandbox::paths::{expand_path, private_folder, variable};
use crate::store::new_secret;

pub struct Plan {
    pub env: BTreeMap<String, OsString>,
    pub unset: Vec<String>,
    pub arguments: Vec<OsString>,
    pub billing: Billing,
    /// Those that the gateway has to ask this run for, and what its agent shows for them.
    pub upstreams: Vec<RunUpstream>,
    pub ticket: RunTicket,
    pub warnings: Vec<String>,
    /// A folder of this run in which the agent keeps its locks, and rewrites its settings.
    pub writable: Option<PathBuf>,
    /// Holds a copy of the agent's settings, until the plan is dropped.
    scratch: Option<TempDir>,
}

/// A setting's keys, and its new value.
type Edit = (Vec<String>, Value);

impl Plan {
    /// `unattended` is the id of a run in which nobody is asked. `roots` and a repository's `rules` are for a gateway
    /// that cannot look them up.
    pub async fn new(
        profile: &Profile,
        arguments: Vec<OsString>,
        (gateway, situation): (&Destination, Situation<'_>),
        unattended: Option<Id>,
        roots: &[String],
        rules: Option<&str>,
    ) -> Result<Self> {
        let launch = &profile.launch;
        let settings = Settings::read(launch, &arguments)?;
        ensure_no_bypass(launch, &settings, gateway)?;
        let (left_alone, bases): (Vec<_>, Vec<_>) =
            find_base_urls(launch, &settings).into_iter().partition(|base| base.is_left_alone(gateway));
        let mut routes = Vec::new();
        for base in &bases {
            routes.push(route_cloud(base, &settings, gateway, situation).await?);
        }
        let (mut headers, roots) = (headers(launch, gateway, unattended), stated_roots::encode(roots));
        headers.extend(roots.clone().map(|roots| (stated_roots::HEADER, roots)));
        headers.extend(rules.map(|rules| (sent::HEADER, rules.to_owned())));
        let stated: String = roots
            .as_deref()
            .map(stated_roots::as_prefix)
            .into_iter()
            .chain(rules.map(sent::as_prefix))
            .collect();
        let mut plan = Self {
            env: launch.env.iter().map(|(name, value)| (name.clone(), value.into())).collect(),
            unset: vec![TOKEN_VARIABLE.to_owned(), HANDOVER_VARIABLE.to_owned()],
            arguments,
            billing: Billing::of(launch, &settings, (&bases, &routes), gateway),
            upstreams: Vec::new(),
            ticket: RunTicket { run: Id::random(), key: Some(new_secret()) },
            warnings: unjudged(&left_alone),
            writable: None,
            scratch: None,
        };
        let own_prefix = unattended.map(|run| format!("{}{run}{NO_ASK_PREFIX}", RunReport::PREFIX));
        let (mut asking, mut questions_prefix) = (Vec::new(), None);
        if unattended.is_none() {
            asking = question_settings(profile);
            questions_prefix = (!asking.is_empty()).then_some(QUESTIONS_PREFIX);
            asking.extend(hook_settings(profile, &settings, gateway, &situation.config.location)?);
        }
        let named = |(name, value): (String, Value)| (name.split('.').map(str::to_owned).collect(), value);
        let mut edits: Vec<Edit> = asking.into_iter().map(named).collect();
        let about = about_prefix(profile, &settings);
        let pass = gateway.key.as_deref().and_then(Pass::parse);
        for (base, route) in bases.iter().zip(routes) {
            let BaseUrl { endpoint, provider, .. } = base;
            let edit = |setting: &str, value: &str| -> Edit {
                (keys(setting, provider).into_iter().map(str::to_owned).collect(), value.into())
            };
            let prefix = own_prefix.as_deref().or(base.configured().and_then(ConfiguredUrl::no_ask_prefix));
            let prefix = prefix.or(questions_prefix);
            let (ticket, path) = match route {
                Some(route) => plan.follow(route, base, (gateway, &settings), &mut edits)?,
                None => {
                    let path = base.path_on_gateway(gateway)?;
                    gateway.key_for(&path).inspect(|key| plan.put_key(key, base, &settings));
                    (String::new(), path)
                }
            };
            let takes_headers = endpoint.headers.is_some() || launch.header_variable.is_some();
            let stated = if takes_headers { "" } else { &stated };
            let watch =
                gateway.watch.filter(|_| !takes_headers).map(|run| format!("{}{}", RunWatch::PREFIX, run.0));
            let rest = format!(
                "{ticket}{}{stated}{about}{}/{path}",
                watch.unwrap_or_default(),
                prefix.unwrap_or_default()
            );
            // Other users can read a program's arguments.
            let in_arguments = format!("{}{rest}", gateway.url);
            let pass =
                pass.as_ref().filter(|_| !takes_headers && !shows_settings(launch)).map(Pass::as_prefix);
            let url = format!("{}{}{rest}", gateway.url, pass.unwrap_or_default());
            ensure_overridable(launch, base, (gateway, &settings), &path)?;
            plan.env.extend(endpoint.variable.clone().map(|name| (name, url.clone().into())));
            plan.put_in_flags(endpoint, &in_arguments);
            let setting = endpoint.setting.as_ref();
            // An empty one would win over the variable too.
            let is_written = |setting: &&String| settings.written(&keys(setting, provider)).next().is_some();
            let setting = setting.filter(|setting| is_written(setting) || endpoint.variable.is_none());
            edits.extend(setting.map(|setting| edit(setting, &url)));
            if let Some(table) = &endpoint.headers {
                edits.extend(headers.iter().map(|(name, value)| edit(&format!("{table}.{name}"), value)));
            }
            if let Some(table) = &endpoint.header_variables {
                edits.extend(
                    gateway.key.as_ref().map(|_| edit(&format!("{table}.{KEY_HEADER}"), KEY_VARIABLE)),
                );
                // Managed settings win over the overlay, and name a variable for each header instead.
                for (name, value) in &headers {
                    let named = settings.get(&keys(&format!("{table}.{name}"), provider));
                    let named = named.filter(|(_, layer)| layer.source == Source::Managed);
                    plan.env.extend(named.map(|(variable, _)| (variable, value.into())));
                }
            }
        }
        if let Some(holder) = launch.header_variable.as_ref().filter(|_| !headers.is_empty()) {
            let own = variable(&holder.name).into_iter();
            let lines = own.chain(headers.iter().map(|(name, value)| format!("{name}: {value}")));
            plan.env.insert(holder.name.clone(), lines.collect::<Vec<_>>().join(&holder.separator).into());
        }
        edits.extend(launch.provider_list.as_ref().map(|list| only_providers(list, &bases, &settings)));
        edits.extend(launch.built_in_providers.iter().flat_map(|own| disable_others(own, &bases, gateway)));
        let missing: Vec<_> =
            launch.arguments.iter().map(OsString::from).filter(|own| !plan.arguments.contains(own)).collect();
        plan.arguments.splice(0..0, missing);
        plan.keep_from_proxies(gateway);
        if let Some(overlay) = launch.overlay.as_ref().filter(|_| !edits.is_empty()) {
            plan.apply_overlay(overlay, &edits, launch, &settings)?;
        }
        plan.env.extend(pass.map(|_| (URL_VARIABLE.to_owned(), gateway.url.clone().into())));
        gateway.key.iter().for_each(|key| plan.put_where_key_was(key));
        Ok(plan)
    }

    /// `key` is what the agent gets. It also goes wherever the user has put their own.
    fn put_where_key_was(&mut self, key: &str) {
        let inherited =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        for (name, value) in inherited.filter(|(name, _)| !self.unset.contains(name)) {
            if let Some(value) = replaced(&value, HIDDEN_KEY, key) {
                self.env.entry(name).or_insert(value);
            }
        }
        for text in self.env.values_mut().chain(&mut self.arguments) {
            if let Some(with_key) = replaced(text, HIDDEN_KEY, key) {
                *text = with_key;
            }
        }
        self.env.insert(KEY_VARIABLE.to_owned(), key.into());
    }

    /// Rewrites each of the endpoint's flags, and adds one if nothing else would take the address.
    fn put_in_flags(&mut self, endpoint: &Endpoint, url: &str) {
        let Some(flag) = endpoint.flags.first() else { return };
        let mut places: Vec<_> =
            flag_values(&self.arguments, &endpoint.flags).into_iter().map(|(place, _)| place).collect();
        places.extend(
            (places.is_empty() && endpoint.variable.is_none() && endpoint.setting.is_none()).then_some(0..0),
        );
        for place in places.into_iter().rev() {
            self.arguments.splice(place, [flag.into(), url.into()]);
        }
    }

    /// Sets the agent up for its route to a cloud. Returns what starts the path on the gateway, and what ends it.
    fn follow(
        &mut self,
        route: CloudRoute<'_>,
        base: &BaseUrl<'_>,
        (gateway, settings): (&Destination, &Settings),
        edits: &mut Vec<Edit>,
    ) -> Result<(String, String)> {
        let team_key = gateway.key_for(&route.path).map(String::as_str);
        let changes = Changes::of(&route, self.ticket.key.as_deref().unwrap_or_default(), team_key);
        changes.key.inspect(|key| self.put_key(key, base, settings));
        for (name, value) in changes.variables {
            if settings.written(&["env", &name]).next().is_some() {
                edits.push((vec!["env".to_owned(), name.clone()], value.clone().into()));
            }
            self.env.insert(name, value.into());
        }
        for (name, text) in changes.files {
            let file = self.write_copy(name.as_ref(), &text)?.join(&name);
            self.env.insert(name, file.into());
        }
        for (name, value) in changes.settings {
            edits.push((keys(&name, &base.provider).into_iter().map(str::to_owned).collect(), value.into()));
        }
        let own = route.upstream.as_ref().map(|upstream| {
            // Other users can read a program's arguments.
            let shows_key = upstream.login.is_some() && base.endpoint.variable.is_some();
            RunTicket { run: self.ticket.run, key: self.ticket.key.clone().filter(|_| shows_key) }
        });
        self.upstreams.extend(route.upstream);
        self.warnings.extend(route.warnings);
        Ok((own.or(route.outer_ticket).map(|ticket| ticket.as_prefix()).unwrap_or_default(), route.path))
    }

    /// Puts the toolgate key in the place of the provider's.
    fn put_key(&mut self, key: &str, base: &BaseUrl<'_>, settings: &Settings) {
        let setting = base.endpoint.key_named_by.as_ref();
        let named = setting.and_then(|setting| settings.get(&keys(setting, &base.provider)));
        let mut names = named.map(|(name, _)| name).into_iter().chain(base.endpoint.keys.iter().cloned());
        self.env.extend(names.next().map(|name| (name, key.into())));
        self.unset.extend(names);
    }

    /// A company's proxy cannot reach this machine's loopback address.
    fn keep_from_proxies(&mut self, gateway: &Destination) {
        let host = url::Url::parse(&gateway.url).ok().and_then(|url| url.host_str().map(str::to_owned));
        let Some(host) = host.filter(|host| crate::config::is_loopback(host)) else { return };
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        if ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].into_iter().any(|name| either_case(name).is_some()) {
            let hosts = either_case("NO_PROXY")
                .into_iter()
                .chain([host.trim_matches(['[', ']']).to_owned()])
                .collect::<Vec<_>>()
                .join(",");
            self.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), hosts.clone().into())));
        }
    }

    fn apply_overlay(
        &mut self,
        overlay: &Overlay,
        edits: &[Edit],
        launch: &Launch,
        settings: &Settings,
    ) -> Result<()> {
        let edited = |origin: &str| {
            let mut values = settings
                .layers
                .iter()
                .rfind(|layer| layer.origin == origin)
                .map(|layer| layer.values.clone())
                .unwrap_or_default();
            edits.iter().for_each(|(keys, value)| {
                put(&mut values, &keys.iter().map(String::as_str).collect::<Vec<_>>(), value.clone())
            });
            values.to_string()
        };
        match overlay {
            Overlay::JsonArgument(flag) => {
                // The last one counts, so the user's own is edited in its place.
                let own = flag_values(&self.arguments, std::slice::from_ref(flag)).pop();
                let (text, is_file) =
                    (edited(ARGUMENTS), own.as_ref().is_some_and(|own| !own.1.trim_start().starts_with('{')));
                // Other users can read a program's arguments, and a file or a ticket may hold keys.
                let value = match is_file || text.contains(RunTicket::PREFIX) || text.contains(Pass::PREFIX) {
                    true => self.write_copy("settings.json".as_ref(), &text)?.join("settings.json").into(),
                    false => text.into(),
                };
                self.arguments.splice(own.map_or(0..0, |(place, _)| place), [flag.into(), value]);
            }
            Overlay::TomlArguments(flags) => {
                // Beside the user's own, since those after a subcommand may replace those before it.
                let place = flag_values(&self.arguments, flags).pop().map_or(0, |(place, _)| place.end);
                let dotted = edits.iter().flat_map(|(keys, _)| keys).find(|key| key.contains(['.', '=']));
                if let Some(key) = dotted {
                    anyhow::bail!(
                        "the agent's arguments cannot name `{}`; rename it in its settings",
                        shown(key)
                    );
                }
                let flag = flags.first().context("the profile names no flag for its overlay")?;
                // A table is not written as in JSON.
                let as_toml = |value: &Value| match toml::Value::try_from(value) {
                    Ok(nested) if nested.is_table() || nested.is_array() => nested.to_string(),
                    _ => value.to_string(),
                };
                let pairs = edits.iter().flat_map(|(keys, value)| {
                    [flag.into(), format!("{}={}", keys.join("."), as_toml(value)).into()]
                });
                self.arguments.splice(place..place, pairs);
            }
            Overlay::JsonVariable(name) => drop(self.env.insert(name.clone(), edited(name).into())),
            Overlay::FolderVariable(name) | Overlay::LinkedCopy(LinkedCopy { variable: name, .. }) => {
                let original = expand_path(
                    launch.settings.first().context("the profile names no settings file to copy")?,
                );
                let text = edited(&original.display().to_string());
                let file = original.file_name().unwrap_or_default();
                let mut place = self.write_copy(file, &text)?;
                if let Overlay::LinkedCopy(copy) = overlay {
                    link_the_rest(&original, &copy.lasting, &place)?;
                    place.extend(copy.names_file.then_some(file));
                    self.writable = self.scratch.as_ref().map(|own| own.path().to_owned());
                }
                self.env.insert(name.clone(), place.into());
            }
        }
        Ok(())
    }

    /// Returns the copy's folder, which is private since the settings may hold keys.
    fn write_copy(&mut self, name: &OsStr, text: &str) -> Result<PathBuf> {
        let scratch = self.scratch.take().map_or_else(private_folder, Ok);
        let scratch = self.scratch.insert(scratch.context("cannot make a temporary folder")?);
        std::fs::write(scratch.path().join(name), text)?;
        Ok(scratch.path().to_owned())
    }
}

/// A warning for each address that the user has set.
fn unjudged(left_alone: &[BaseUrl<'_>]) -> Vec<String> {
    let warning = |own: &ConfiguredUrl| {
        let (origin, url) = (&own.origin, own.without_secrets());
        format!(
            "{origin} points at {url}, which is none of the gateway's upstreams, so requests to it are not judged"
        )
    };
    let mut warnings: Vec<_> = left_alone.iter().filter_map(BaseUrl::configured).map(warning).collect();
    warnings.dedup();
    warnings
}

fn headers(launch: &Launch, gateway: &Destination, unattended: Option<Id>) -> Vec<(&'static str, String)> {
    let session = launch.gives_session.then(|| ("x-toolgate-session", format!("run-{}", Id::random())));
    let no_ask =
        unattended.map(|run| [(RunReport::HEADER, run.to_string()), ("x-toolgate-ask", "never".to_owned())]);
    let key = gateway.key.clone().filter(|_| !shows_settings(launch)).map(|key| (KEY_HEADER, key));
    let watch = gateway.watch.map(|run| (RunWatch::HEADER, run.0.to_string()));
    session.into_iter().chain(no_ask.into_iter().flatten()).chain(watch).chain(key).collect()
}

/// Whether the overlay goes in the agent's arguments, which other users can read.
fn shows_settings(launch: &Launch) -> bool {
    matches!(launch.overlay, Some(Overlay::TomlArguments(_)))
}

/// Leaves the agent only those of its providers that now lead to the gateway.
fn only_providers(list: &str, bases: &[BaseUrl<'_>], settings: &Settings) -> Edit {
    let list = keys(list, "");
    let own = settings.get(&list).and_then(|(text, _)| serde_json::from_str::<Vec<String>>(&text).ok());
    let names = routed_providers(bases).map(str::to_owned);
    let kept: Vec<_> = names.filter(|name| own.as_ref().is_none_or(|own| own.contains(name))).collect();
    (list.into_iter().map(str::to_owned).collect(), kept.into())
}

fn disable_others(built_in: &BuiltInProviders, bases: &[BaseUrl<'_>], gateway: &Destination) -> Vec<Edit> {
    let others = built_in.names.iter().filter(|name| routed_providers(bases).all(|routed| routed != *name));
    let setting = |name| keys(&built_in.disabled_by, name).into_iter().map(str::to_owned).collect();
    let value = built_in
        .disabled_with
        .as_ref()
        .map_or(true.into(), |text| Value::from(text.replace("{gateway}", &gateway.url)));
    others.map(|name| (setting(name), value.clone())).collect()
}

/// A provider's name follows the table's, as in `provider.NAME.baseURL`.
fn routed_providers<'b>(bases: &'b [BaseUrl<'_>]) -> impl Iterator<Item = &'b str> {
    bases.iter().filter_map(|base| base.setting()?.get(1).copied())
}
