//! Pointing an agent at the gateway for one run, by its environment and arguments alone.

pub mod settings;
pub mod survey;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::reach::Destination;
use crate::agents::launch::{Launch, Overlay};
use crate::proxy::NO_ASK_PREFIX;
use crate::sandbox::paths::{expand_path, variable};
use crate::store::Id;
use settings::{ARGUMENTS, Settings, flag_values, put};
use survey::{BaseUrl, bypass, keys, survey};

pub struct Plan {
    pub env: BTreeMap<String, OsString>,
    pub unset: Vec<String>,
    pub arguments: Vec<OsString>,
    /// Holds a copy of the agent's settings, until the plan is dropped.
    scratch: Option<TempDir>,
}

/// A setting's keys, and its new value.
type Edit = (Vec<String>, String);

impl Plan {
    pub fn new(
        launch: &Launch,
        arguments: Vec<OsString>,
        gateway: &Destination,
        may_ask: bool,
    ) -> Result<Self> {
        let settings = Settings::read(launch, &arguments)?;
        if let Some(name) = bypass(launch, &settings) {
            bail!("{name} is set, so the agent would not use the gateway; unset it");
        }
        let session = launch.gives_session.then(|| ("x-toolgate-session", format!("run-{}", Id::random())));
        let mut headers: Vec<_> =
            session.into_iter().chain((!may_ask).then(|| ("x-toolgate-ask", "never".to_owned()))).collect();
        // Other users can read a program's arguments.
        let shows_headers = matches!(launch.overlay, Some(Overlay::TomlArguments(_)));
        headers.extend(gateway.key.clone().filter(|_| !shows_headers).map(|key| ("x-toolgate-key", key)));
        let mut plan = Self {
            env: launch.env.iter().map(|(name, value)| (name.clone(), value.into())).collect(),
            unset: vec![super::reach::TOKEN_VARIABLE.to_owned()],
            arguments,
            scratch: None,
        };
        let mut edits: Vec<Edit> = Vec::new();
        for base in survey(launch, &settings) {
            let BaseUrl { endpoint, provider, .. } = &base;
            let owned_keys =
                |setting: &str| keys(setting, provider).into_iter().map(str::to_owned).collect::<Vec<_>>();
            let takes_headers = launch.header_variable.is_some() || endpoint.headers.is_some();
            let has_prefix = base.present().is_some_and(|present| present.url.contains(NO_ASK_PREFIX));
            let prefix = if (may_ask || takes_headers) && !has_prefix { "" } else { NO_ASK_PREFIX };
            let path = base.path_on_gateway(gateway)?;
            let url = format!("{}{prefix}/{path}", gateway.url);
            if let Some((key, [first, others @ ..])) =
                gateway.key_for(&path).zip(Some(endpoint.keys.as_slice()))
            {
                plan.env.insert(first.clone(), key.into());
                plan.unset.extend_from_slice(others);
            }
            ensure_overridable(launch, &base, gateway, &url)?;
            plan.env.extend(endpoint.variable.clone().map(|name| (name, url.clone().into())));
            edits.extend(
                endpoint
                    .setting
                    .as_ref()
                    .filter(|_| base.in_setting.is_some() || endpoint.variable.is_none())
                    .map(|setting| (owned_keys(setting), url)),
            );
            if let Some(table) = &endpoint.headers {
                edits.extend(
                    headers
                        .iter()
                        .map(|(name, value)| (owned_keys(&format!("{table}.{name}")), value.clone())),
                );
            }
        }
        if let Some(holder) = launch.header_variable.as_ref().filter(|_| !headers.is_empty()) {
            let lines = variable(&holder.name)
                .into_iter()
                .chain(headers.iter().map(|(name, value)| format!("{name}: {value}")));
            plan.env.insert(holder.name.clone(), lines.collect::<Vec<_>>().join(&holder.separator).into());
        }
        plan.keep_from_proxies(gateway);
        if let Some(overlay) = launch.overlay.as_ref().filter(|_| !edits.is_empty()) {
            plan.lay_over(overlay, &edits, launch, &settings)?;
        }
        Ok(plan)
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

    fn lay_over(
        &mut self,
        overlay: &Overlay,
        edits: &[Edit],
        launch: &Launch,
        settings: &Settings,
    ) -> Result<()> {
        let edited = |origin: &str| {
            let mut values = settings
                .0
                .iter()
                .rfind(|layer| layer.origin == origin)
                .map(|layer| layer.values.clone())
                .unwrap_or_default();
            edits.iter().for_each(|(keys, value)| {
                put(&mut values, &keys.iter().map(String::as_str).collect::<Vec<_>>(), value.as_str().into())
            });
            values.to_string()
        };
        match overlay {
            Overlay::JsonArgument(flag) => {
                // The last one counts, so the user's own is edited in its place.
                let own = flag_values(&self.arguments, std::slice::from_ref(flag)).pop();
                self.arguments
                    .splice(own.map_or(0..0, |(place, _)| place), [flag.into(), edited(ARGUMENTS).into()]);
            }
            Overlay::TomlArguments(flags) => {
                // Beside the user's own, since those after a subcommand may replace those before it.
                let place = flag_values(&self.arguments, flags).pop().map_or(0, |(place, _)| place.end);
                let flag = flags.first().context("the profile names no flag for its overlay")?;
                let pairs = edits.iter().flat_map(|(keys, value)| {
                    [flag.into(), format!("{}={}", keys.join("."), Value::from(value.as_str())).into()]
                });
                self.arguments.splice(place..place, pairs);
            }
            Overlay::JsonVariable(name) => drop(self.env.insert(name.clone(), edited(name).into())),
            Overlay::FolderVariable(name) => {
                let original = expand_path(
                    launch.settings.first().context("the profile names no settings file to copy")?,
                );
                let scratch = private_folder().context("cannot make a temporary folder")?;
                std::fs::write(
                    scratch.path().join(original.file_name().unwrap_or_default()),
                    edited(&original.display().to_string()),
                )?;
                self.env.insert(name.clone(), scratch.path().into());
                self.scratch = Some(scratch);
            }
        }
        Ok(())
    }
}

/// A copy of the first settings file loses to every later one.
fn ensure_overridable(launch: &Launch, base: &BaseUrl<'_>, gateway: &Destination, url: &str) -> Result<()> {
    let (Some(Overlay::FolderVariable(_)), Some(present), Some(first)) =
        (&launch.overlay, &base.in_setting, launch.settings.first())
    else {
        return Ok(());
    };
    let is_settled = Path::new(&present.origin) == expand_path(first) || present.path_on(gateway).is_some();
    ensure!(
        is_settled,
        "{} sets a base URL that cannot be changed for one run; make it {url} there",
        present.origin
    );
    Ok(())
}

/// The settings may hold keys.
fn private_folder() -> std::io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("toolgate-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()
}
