//! Base URLs that cannot be changed for one run.

use std::path::Path;

use anyhow::{Result, ensure};

use super::base_urls::{BaseUrl, ConfiguredUrl, find_base_urls};
use super::detect::detect;
use super::settings::{Settings, Source};
use crate::agents::launch::{Launch, Overlay};
use crate::cli::client::Destination;
use crate::cli::relay::Pass;
use crate::sandbox::paths::expand_path;

/// What makes the agent go straight to the gateway, whatever it is told, if anything does.
pub fn fixed_address(launch: &Launch, settings: &Settings, gateway: &Destination) -> Option<String> {
    let bases = find_base_urls(launch, settings);
    let of_bases = bases.iter().filter_map(|base| fixed_url(launch, base, settings));
    let listed = detect(settings, &launch.fixed_urls).into_iter();
    let listed =
        listed.map(|found| ConfiguredUrl { url: found.value, origin: found.cause, is_managed: true });
    let is_direct = |own: &ConfiguredUrl| own.path_on(gateway).is_some() && !own.url.contains(Pass::PREFIX);
    of_bases.chain(listed).find(is_direct).map(|own| own.origin)
}

/// Whether the agent asks `toolgate token` for its credential.
pub fn uses_credential_helper(launch: &Launch, settings: &Settings) -> bool {
    launch.credential_helper.as_ref().is_some_and(|helper| !detect(settings, &helper.in_use).is_empty())
}

pub(super) fn ensure_overridable(
    launch: &Launch,
    base: &BaseUrl<'_>,
    (gateway, settings): (&Destination, &Settings),
    path: &str,
) -> Result<()> {
    let Some(fixed) = fixed_url(launch, base, settings) else { return Ok(()) };
    ensure!(
        fixed.path_on(gateway).is_some(),
        "{} sets a base URL that cannot be changed for one run; make it {}/{path} there",
        fixed.origin,
        gateway.lasting_url()
    );
    Ok(())
}

/// Every overlay loses to an administrator's file, and a copy of the first settings file to every later one.
fn fixed_url(launch: &Launch, base: &BaseUrl<'_>, settings: &Settings) -> Option<ConfiguredUrl> {
    let last = base.setting().and_then(|keys| settings.written(&keys).next());
    let emptied = last
        .filter(|(_, layer)| layer.source == Source::Managed)
        .map(|(url, layer)| ConfiguredUrl { url, origin: layer.origin.clone(), is_managed: true });
    let configured = base.in_setting.clone().or(emptied)?;
    let is_first =
        launch.settings.first().is_none_or(|first| Path::new(&configured.origin) == expand_path(first));
    let is_copied = matches!(launch.overlay, Some(Overlay::FolderVariable(_) | Overlay::LinkedCopy(_)));
    (configured.is_managed || (is_copied && !is_first)).then_some(configured)
}
