//! Keeping a request that is sent upstream, and its reply, where the configuration asks for that. No I/O.

use bytes::Bytes;

use crate::audit::capture::{About, KEPT_HEADERS, tree_of};
use crate::audit::to_value;
use crate::event::Id;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::plan::Plan;
use crate::json::ToJson;
use crate::store::{Capture, Change, Tree};
use crate::upstream::key::KEY_HEADERS;
use crate::wire::reply::Round;

pub(super) fn of_request(plan: &Plan, upstream: &UpstreamChoice, id: Id, body: &Bytes) -> Change {
    let (target, headers, place) = (&upstream.target, &plan.headers, &plan.caller.place);
    let base = plan.config.upstreams.get(&target.name).map_or(0, |own| own.url.len());
    let address = target.uri.to_string();
    let path = address.get(base..).unwrap_or_default().split('?').next().unwrap_or_default();
    let is_kept =
        |pair: &&str| ["alt=", "$alt=", "beta=", "api-version="].iter().any(|name| pair.starts_with(name));
    let query: Vec<_> = target.uri.query().unwrap_or_default().split('&').filter(is_kept).collect();
    let about = About {
        api: plan.api.name().to_owned(),
        upstream: target.name.clone(),
        path: if query.is_empty() { path.to_owned() } else { format!("{path}?{}", query.join("&")) },
        headers: KEPT_HEADERS
            .iter()
            .filter_map(|name| Some((name.to_string(), headers.get(*name)?.to_str().ok()?.to_owned())))
            .collect(),
        key_header: KEY_HEADERS
            .into_iter()
            .find(|name| headers.contains_key(*name))
            .or(Some(plan.api.key_header()))
            .map(str::to_owned),
        agent: plan.who.agent.clone(),
        principal: plan.who.principal.clone(),
        model: upstream.model.clone(),
        cwd: place.cwd.clone(),
        project: place.root.clone(),
    };
    Change::Capture(Capture {
        id,
        principal: plan.who.principal.clone(),
        agent: plan.who.agent.clone(),
        session: plan.who.session.clone(),
        sub_agent: Some(plan.who.sub_agent.clone()).filter(|id| !id.is_empty()),
        about: to_value(&about).to_string(),
        body: tree_of(plan.api, body),
    })
}

pub(super) fn of_reply(id: Id, round: &Round) -> Change {
    let messages: Vec<_> = round.choices.iter().flat_map(|choice| &choice.message).collect();
    Change::CaptureReply(id, Tree::new([messages.to_json().into_string().into()]))
}
