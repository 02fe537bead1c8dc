//! Whether the installed agents would go through the gateway, and whose key would pay.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::clouds::check_route;
use super::report::Finding;
use crate::agents::Profile;
use crate::cli::client::Destination;
use crate::cli::launch::{
    BaseUrl, Billing, Settings, Situation, ensure_no_bypass, find_base_urls, route_cloud,
};
use crate::config::Config;

pub async fn check_agents(
    config: &Config,
    gateway: &Destination,
    in_use: &mut BTreeSet<String>,
) -> Vec<(String, Result<Finding>)> {
    let mut findings = Vec::new();
    for profile in config.profiles.iter().filter(|profile| is_installed(profile)) {
        let subject = format!("agent {}", profile.name);
        let settings = match Settings::read(&profile.launch, &[]) {
            Ok(settings) => settings,
            Err(error) => {
                findings.push((subject, Err(error)));
                continue;
            }
        };
        let mut bases = find_base_urls(&profile.launch, &settings);
        bases.retain(|base| !base.is_left_alone(gateway));
        findings.push((subject, check_agent(profile, &settings, &bases, gateway, in_use)));
        let mut routes = Vec::new();
        for base in &bases {
            let (route, of_route) =
                match route_cloud(base, &settings, gateway, Situation::of(config, gateway)).await {
                    Ok(Some(route)) => {
                        let of_route = check_route(config, &route, in_use).await;
                        (Some(route), of_route)
                    }
                    Ok(None) => (None, Vec::new()),
                    Err(error) => (None, vec![Err(error)]),
                };
            findings.extend(of_route.into_iter().map(|own| (format!("cloud of {}", profile.name), own)));
            routes.push(route);
        }
        let finding = match Billing::of(&profile.launch, &settings, (&bases, &routes), gateway) {
            billing @ Billing::Gateway { has_login: true, .. } => Finding::Warning(billing.to_string()),
            billing => Finding::Fine(billing.to_string()),
        };
        findings.push((format!("billing of {}", profile.name), Ok(finding)));
    }
    if findings.is_empty() {
        let none = "none that toolgate knows is on PATH; `toolgate connect other` is for any other";
        findings.push(("agents".to_owned(), Ok(Finding::Warning(none.to_owned()))));
    }
    findings
}

pub fn is_installed(profile: &Profile) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .any(|folder| profile.launch.programs.iter().any(|program| folder.join(program).is_file()))
}

/// About the agent as it starts without `toolgate run`. Adds its upstreams to `in_use`.
fn check_agent(
    profile: &Profile,
    settings: &Settings,
    bases: &[BaseUrl<'_>],
    gateway: &Destination,
    in_use: &mut BTreeSet<String>,
) -> Result<Finding> {
    const BYPASSES: &str = "its traffic would not go through the gateway";
    ensure_no_bypass(&profile.launch, settings, gateway).context(BYPASSES)?;
    // `run` can take an agent to a cloud that the gateway does not know.
    let is_left_to_run = |base: &&BaseUrl<'_>| {
        base.cloud().is_some()
            && base
                .configured()
                .is_none_or(|own| own.path_on(gateway).is_none() || own.ticket_on(gateway).is_some())
    };
    for base in bases.iter().filter(|base| !is_left_to_run(base)) {
        let path = base.path_on_gateway(gateway).context(BYPASSES)?;
        let name = path.split('/').next().unwrap_or_default().to_lowercase();
        ensure!(
            gateway.about.upstreams.contains_key(&name),
            "its base URL is the gateway's, but does not go on with an upstream's name; see `toolgate connect {}`",
            profile.name
        );
        in_use.insert(name);
    }
    let (through, past): (Vec<_>, Vec<_>) = bases
        .iter()
        .filter_map(|base| base.configured().filter(|own| !base.endpoint.hints.contains(&own.origin)))
        .partition(|configured| configured.path_on(gateway).is_some());
    let remedy = format!(
        "start it with `toolgate run -- {}`, or see `toolgate connect {}`",
        profile.launch.programs.join("` or `"),
        profile.name
    );
    if let Some(cause) =
        bases.iter().filter(|base| base.configured().is_none()).find_map(|base| base.chosen.as_ref())
    {
        bail!("{BYPASSES}, because {cause}; {remedy}");
    }
    match (through.first(), past.first()) {
        (_, Some(configured)) => bail!(
            "{BYPASSES}, because {} points it at {}; {remedy}",
            configured.origin,
            configured.without_secrets()
        ),
        (None, None) => bail!("{BYPASSES}; {remedy}"),
        (Some(configured), None) => Ok(Finding::Fine(format!(
            "its traffic would go through the gateway, as {} says",
            configured.origin
        ))),
    }
}
