//! What would take an agent round the gateway, whatever its base URLs are changed to.

use anyhow::{Result, bail, ensure};

use super::base_urls::ConfiguredUrl;
use super::detect::{detect, switched_on};
use super::settings::Settings;
use crate::agents::launch::{Launch, Place, Refusal};
use crate::cli::client::Destination;
use crate::event::shown;

pub fn ensure_no_bypass(launch: &Launch, settings: &Settings, gateway: &Destination) -> Result<()> {
    for name in bypassing_variables(launch, settings) {
        if let Some(found) = switched_on(settings, &name).first() {
            bail!("{}, so the agent would not use the gateway; unset it", shown(&found.cause));
        }
    }
    ensure_none_applies(&launch.refusals, settings)?;
    for found in detect(settings, &launch.fixed_urls) {
        let configured = ConfiguredUrl { url: found.value, origin: found.cause, is_managed: true };
        ensure!(
            configured.path_on(gateway).is_some(),
            "the agent would use {} and not the gateway: {}. That cannot be changed for one run, so add the address to [upstreams] in {}, and put {}/NAME in its place",
            configured.without_secrets(),
            configured.origin,
            gateway.configuration,
            gateway.lasting_url(),
        );
    }
    Ok(())
}

pub fn ensure_none_applies(refusals: &[Refusal], settings: &Settings) -> Result<()> {
    for refusal in refusals.iter().filter(|refusal| detect(settings, &refusal.unless).is_empty()) {
        ensure!(
            !refusal.when.is_empty(),
            "{}, so it would not use the gateway. {}",
            refusal.reason,
            refusal.remedy
        );
        if let Some(found) = detect(settings, &refusal.when).first() {
            bail!("{}, so it would not use the gateway: {}. {}", refusal.reason, found.cause, refusal.remedy);
        }
    }
    Ok(())
}

/// Those in `bypasses`, but for the harmless ones and those that switch on an endpoint of their own.
fn bypassing_variables(launch: &Launch, settings: &Settings) -> Vec<String> {
    let in_shell = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let names = in_shell.chain(settings.names_in(&["env"])).chain(settings.names_in(&[]));
    let is_listed = |name: &String| {
        let fits = |own: &String| own.strip_suffix('*').map_or(own == name, |start| name.starts_with(start));
        launch.bypasses.iter().any(fits) && !launch.harmless.contains(name)
    };
    let has_endpoint = |name: &String| {
        let mut indicators = launch.endpoints.iter().flat_map(|endpoint| &endpoint.when);
        indicators.any(|indicator| matches!(&indicator.place, Place::Variable(own) if own == name))
    };
    names.filter(|name| is_listed(name) && !has_endpoint(name)).collect()
}
