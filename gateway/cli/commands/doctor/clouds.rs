//! Whether `run` can lead an agent to its cloud, and with whose credentials.

use std::collections::BTreeSet;

use anyhow::Result;

use super::checks::check_upstream;
use super::report::Finding;
use crate::cli::launch::{CloudRoute, Payer};
use crate::config::{Config, Upstream};
use crate::event::shown;
use crate::upstream::Client;

/// Adds the upstream to `in_use`, if it is the gateway's to check.
pub async fn check_route(
    config: &Config,
    route: &CloudRoute<'_>,
    in_use: &mut BTreeSet<String>,
) -> Vec<Result<Finding>> {
    let login = route.upstream.as_ref().and_then(|own| own.login.as_ref());
    let payer = match (login, route.payer) {
        (Some(login), _) => format!("{login}, which can be fetched"),
        (None, Payer::Gateway) => "the gateway's credentials".to_owned(),
        (None, _) => "the agent's own key or token".to_owned(),
    };
    let (title, url) = (route.cloud.service.title(), shown(&route.url));
    let mut findings = vec![Ok(Finding::Fine(format!("`run` leads it to {title} at {url}, with {payer}")))];
    findings.extend(route.warnings.iter().map(|warning| Ok(Finding::Warning(warning.clone()))));
    match &route.upstream {
        Some(own) => {
            let client = Client::new(config.fixed.extra_roots.clone());
            findings.push(check_upstream(&client, &own.name, &Upstream::at(&own.url)).await);
        }
        None => in_use.extend(route.path.split('/').next().map(str::to_owned)),
    }
    findings
}
