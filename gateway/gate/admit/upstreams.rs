//! Choosing the upstreams and models that a request may be sent to.

use std::sync::Arc;

use http::Uri;

use super::quotas::Quotas;
use crate::config::Upstream;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::owners::holder_key;
use crate::gate::plan::Plan;
use crate::store::{Store, StoreError};
use crate::upstream::Target;
use crate::upstream::cloud::hosts::vertex_location;
use crate::upstream::cloud::paths::{with_location, with_model};
use crate::wire::history::{Chain, Outline};

/// Whether a request may go to a fallback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mobility {
    Movable,
    /// It names objects of the client's own account, which must not be looked up with a fallback's key.
    Pinned,
}

/// The fallback that made the response which this request follows, if one did.
pub(super) async fn holder_of_chain(
    store: &Store,
    plan: &Plan,
    outline: &Outline<'_>,
) -> Result<Option<UpstreamChoice>, StoreError> {
    let fallbacks = plan.config.upstreams.get(&plan.target.name).map_or(&[][..], |own| &own.fallbacks);
    let Some(Chain::After(id)) = outline.chain.as_ref().filter(|_| !fallbacks.is_empty()) else {
        return Ok(None);
    };
    let holder = store.recall(vec![holder_key(&plan.who.principal, id)]).await?.pop();
    let name = holder.and_then(|record| serde_json::from_str::<String>(&record.value).ok());
    Ok(name.filter(|name| fallbacks.contains(name)).and_then(|name| choose(plan, &name, &plan.model)))
}

/// What to try after the first choice: each fallback, and then the same for each stand-in of the model.
pub(super) fn alternatives(
    plan: &Plan,
    outline: &Outline<'_>,
    mobility: Mobility,
) -> Vec<Arc<UpstreamChoice>> {
    let Some(own) = plan.config.upstreams.get(&plan.target.name).filter(|_| !plan.is_observing()) else {
        return Vec::new();
    };
    // Only one provider has the history.
    let is_chained = matches!(outline.chain, Some(Chain::After(_) | Chain::Conversation(_)));
    let fallbacks = own.fallbacks.iter().filter(|_| !is_chained && mobility == Mobility::Movable);
    let names = [&plan.upstream.target.name].into_iter().chain(fallbacks);
    let is_allowed = |model: &&String| {
        Quotas::of(&plan.config, &plan.identity).check_model(&own.model_names, model).is_ok()
    };
    let stand_ins = stand_ins_for(own, &plan.model).iter().filter(is_allowed);
    let pairs = [&plan.model]
        .into_iter()
        .chain(stand_ins)
        .flat_map(|model| names.clone().map(move |name| (name, model)));
    pairs.skip(1).filter_map(|(name, model)| choose(plan, name, model)).map(Arc::new).collect()
}

/// Those of the closest spelling that has any.
fn stand_ins_for<'u>(upstream: &'u Upstream, model: &str) -> &'u [String] {
    if upstream.stand_ins.is_empty() {
        return &[];
    }
    let listed =
        |spelling: &String| upstream.stand_ins.iter().find(|(own, _)| own.eq_ignore_ascii_case(spelling));
    upstream.model_names.spellings(model).iter().find_map(listed).map_or(&[], |(_, others)| others)
}

/// The same route on the upstream `name`, for what `model` is on the one that the client chose.
fn choose(plan: &Plan, name: &str, model: &str) -> Option<UpstreamChoice> {
    let (config, asked) = (&plan.config, &plan.target);
    let (own, upstream, address) =
        (config.upstreams.get(&asked.name)?, config.upstreams.get(name)?, asked.uri.to_string());
    let is_fallback = name != asked.name;
    let model = upstream.model_names.name_for(&own.model_names.spellings(model)).unwrap_or(model);
    let mut rest = with_model(address.get(own.url.len()..)?, &plan.model, model);
    let base: Uri = upstream.url.parse().ok()?;
    if let Some(location) = vertex_location(&base).or(upstream.region.as_deref()).filter(|_| is_fallback) {
        rest = with_location(&rest, location);
    }
    let uri = format!("{}{rest}", upstream.url).parse().ok()?;
    let target = Target { name: name.to_owned(), uri, timeout: upstream.timeout };
    Some(UpstreamChoice { is_fallback, ..UpstreamChoice::new(config, target, model) })
}
