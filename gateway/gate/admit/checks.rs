//! Refusing a request that is not the caller's to make, or whose calls could not be judged.

use super::quotas::Quotas;
use super::upstreams::Mobility;
use crate::engine::plain_name;
use crate::gate::failure::Failure;
use crate::gate::inbound::Purpose;
use crate::gate::owners;
use crate::gate::plan::Plan;
use crate::gate::record::{AuditLog, events};
use crate::store::Store;
use crate::wire::history::{Chain, Request};
use crate::wire::named::Named;
use crate::wire::services::SEARCH_TOOL;

/// Every refusal is logged. `may_fetch_later` says whether stored responses pass unjudged.
pub(super) async fn check(
    log: &AuditLog,
    plan: &Plan,
    request: &Request<'_>,
    may_fetch_later: bool,
) -> Result<Mobility, Failure> {
    let failure = match check_names(log.store(), plan, request).await {
        Ok(mobility) => match check_judgeable(plan, request, may_fetch_later) {
            Ok(()) => return Ok(mobility),
            Err(failure) if plan.is_observing() => {
                log.note(vec![events::unjudgeable(plan, &failure, false)]).await;
                return Ok(mobility);
            }
            Err(failure) => failure,
        },
        Err(failure) => failure,
    };
    log.note(vec![events::unjudgeable(plan, &failure, true)]).await;
    Err(failure)
}

/// Checks the models and the stored objects that a request names, in every mode.
async fn check_names(store: &Store, plan: &Plan, request: &Request<'_>) -> Result<Mobility, Failure> {
    let config = &plan.config;
    if let Some(Chain::After(id) | Chain::Conversation(id)) = &request.outline.chain
        && config.auth.is_on()
    {
        owners::check_chain(store, plan, id).await?;
    }
    if request.outline.background && plan.upstream.shares_key(config) {
        let why = "a background response could not be fetched with the gateway's key, so it is refused";
        return Err(Failure::Forbidden(why.to_owned()));
    }
    let Some(upstream) = config.upstreams.get(&plan.target.name) else { return Ok(Mobility::Movable) };
    let quotas = Quotas::of(config, &plan.identity);
    let is_limited = !plan.purpose.is_free() && quotas.is_metered();
    let fallbacks = upstream.fallbacks.iter().filter_map(|name| config.upstreams.get(name));
    let may_share = config.auth.is_on() && fallbacks.chain([upstream]).any(|upstream| upstream.key.is_some());
    if !is_limited && !may_share {
        return Ok(Mobility::Movable);
    }
    let named = Named::in_history(request)?;
    if is_limited {
        quotas.check_models(&upstream.model_names, &plan.model, &named)?;
    }
    if !may_share {
        return Ok(Mobility::Movable);
    }
    match owners::check_objects(store, &plan.who.principal, upstream, &named).await {
        Err(Failure::NotYours(_)) if upstream.key.is_none() => Ok(Mobility::Pinned),
        checked => checked.map(|()| Mobility::Movable),
    }
}

/// Refuses a request whose tools would run, or whose calls would come, where the gateway cannot judge them.
fn check_judgeable(plan: &Plan, request: &Request<'_>, may_fetch_later: bool) -> Result<(), Failure> {
    let policy = &plan.config.policy;
    let may_refuse = policy.iter().any(|layer| !layer.refused_provider_tools.is_empty());
    let mut declared = if may_refuse { plan.api.declared_provider_tools(request.sent()) } else { Vec::new() };
    declared.extend((plan.purpose == Purpose::Search).then(|| SEARCH_TOOL.to_owned()));
    match declared.iter().find(|kind| policy.iter().any(|layer| layer.refuses_provider_tool(kind))) {
        Some(kind) => Err(Failure::ProviderTool(plain_name(kind))),
        None if request.outline.background && !may_fetch_later => {
            Err(Failure::Background(plan.target.name.clone()))
        }
        None => Ok(()),
    }
}
