//! The admit phase: from a request to the plan for it, or to its refusal.

mod budgets;
mod checks;
mod credentials;
mod limits;
mod queue;
mod quotas;
mod rates;
mod repository;
mod shared_rates;
mod upstreams;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::{Method, Response};

use super::failure::Failure;
use super::forward::relay;
use super::inbound::{Inbound, Purpose, UpstreamChoice};
use super::inventory::ToolLists;
use super::locks::KeyedLocks;
use super::plan::{GatewayInfo, Plan};
use super::record::AuditLog;
use super::unjudged::Unjudged;
use crate::agents::{Caller, SideRequest};
use crate::cache::Cache;
use crate::config::{Config, Identity, Mode};
use crate::conversation::Continuation;
use crate::conversation::questions::{self, Questions};
use crate::event::{Id, Who};
use crate::policy::path::Place;
use crate::store::{Store, StoreError};
use crate::upstream::{self, Body, Client};
use crate::wire::bedrock::CountWrapper;
use crate::wire::history::{Chain, InvalidRequest, Request};
use crate::wire::usage::requested_tier;
use crate::wire::{INVOKE, services};

pub(super) use budgets::check_budgets;
pub use quotas::Quotas;
pub use rates::{OpenRequestPermit, RateLimiter};

const UNREADABLE_FORM: &str = "its prompt asks for calls in a form that cannot be read; use plain tags around code, \
                               or declare the form under [text_calls] in a profile";

pub(super) struct Admission<'a> {
    pub gateway: &'a Arc<GatewayInfo>,
    pub log: &'a Arc<AuditLog>,
    pub locks: &'a KeyedLocks,
}

pub(super) struct Admitted {
    pub plan: Arc<Plan>,
    /// Where sessions are queued, the next request of this one waits for it.
    pub turn: Option<queue::Turn>,
}

impl Admission<'_> {
    pub async fn admit(
        self,
        inbound: Inbound,
        caller: Caller,
        request: &Request<'_>,
    ) -> Result<Admitted, Failure> {
        let (store, outline, may_fetch_later) = (self.log.store(), &request.outline, inbound.may_fetch_later);
        let body = inbound.body.clone();
        let mut plan = draft(self.gateway, inbound, caller, request);
        if !plan.is_observing() && plan.caller.text_syntax.as_ref().is_some_and(|own| !own.is_readable()) {
            return Err(InvalidRequest(UNREADABLE_FORM.to_owned()).into());
        }
        let mobility = checks::check(self.log, &plan, request, may_fetch_later).await?;
        if let Some(holder) = upstreams::holder_of_chain(store, &plan, outline).await? {
            plan.upstream = Arc::new(holder);
        }
        plan.alternatives = upstreams::alternatives(&plan, outline, mobility);
        let turn = queue::wait_for_turn(self.log, self.locks, &plan).await?;
        if let Some(chain) = &outline.chain {
            resume(store, &mut plan, chain).await?;
        }
        repository::add_policies(&mut plan).await?;
        let tools = ToolLists::read(&plan, &body, request).await?;
        (plan.declared, plan.withholds_tools) =
            (tools.declared(), tools.has_withheld() && !plan.is_observing());
        let plan = Arc::new(plan);
        tools.record(&plan, self.log).await;
        Ok(Admitted { plan, turn })
    }
}

/// Puts the request that a token count wraps in the place of the body, and returns the old one.
pub(super) fn unwrap_count(inbound: &mut Inbound) -> Option<Bytes> {
    let Purpose::Count { wrapper, .. } = &mut inbound.purpose else { return None };
    let (opened, request) = CountWrapper::open(&inbound.body)?;
    if opened.is_for_invoke {
        inbound.api = INVOKE;
    }
    *wrapper = Some(Box::new(opened));
    Some(std::mem::replace(&mut inbound.body, request))
}

pub(super) fn parse<'a>(
    inbound: &Inbound,
    body: &'a [u8],
    cache: &Cache,
) -> Result<Request<'a>, InvalidRequest> {
    match inbound.purpose {
        Purpose::Cache => services::parse_cache(body),
        Purpose::Search => services::parse_search(body),
        Purpose::Count { wrapper: None, .. } => Err(InvalidRequest(
            "a token count must have just `input.converse`, or just `input.invokeModel.body` in base64"
                .to_owned(),
        )),
        Purpose::Generate { .. } | Purpose::History { .. } | Purpose::Count { .. } => {
            Request::read(inbound.api, body, &cache.within([&inbound.identity.principal]))
        }
    }
}

pub(super) fn identify(gateway: &GatewayInfo, inbound: &Inbound, request: &Request<'_>) -> Caller {
    let home = gateway.home_of(&inbound.identity);
    let mut caller = Caller::identify(&inbound.config.profiles, &inbound.headers, request, home);
    match inbound.purpose {
        Purpose::Generate { .. } => {}
        Purpose::History { compacts: true } => {
            caller.side_request = Some(SideRequest::Compaction { is_manual: false })
        }
        _ => caller.side_request = Some(SideRequest::Other),
    }
    if inbound.purpose == Purpose::Search
        && !caller.has_session
        && let Some(session) = services::search_session(request)
    {
        (caller.session, caller.has_session) = (session, true);
    }
    caller
}

/// The body as every later phase sees it, if the history has questions of the gateway's own.
pub(super) fn without_questions(
    inbound: &Inbound,
    caller: &Caller,
    request: &Request<'_>,
) -> Option<(Bytes, Box<Questions>)> {
    let has_history = !matches!(inbound.purpose, Purpose::Cache | Purpose::Search);
    let (body, questions) =
        has_history.then(|| questions::take_out(request, &caller.profile, caller.is_side_request()))??;
    Some((body.into_string().into(), questions.into()))
}

/// Logs a request that cannot be read. It is refused, unless observe mode lets it pass.
pub(super) async fn turn_away(
    log: &AuditLog,
    client: &Client,
    inbound: &Inbound,
    failure: Failure,
) -> Result<Unjudged<Response<Body>>, Failure> {
    let Inbound { config, identity, api, target, headers, body, span, access, .. } = inbound;
    let upstream = UpstreamChoice::new(config, target.clone(), "");
    let passes = passes_unjudged(config, identity, &upstream, &Method::POST);
    let stamp = config.stamp.in_trace(span.ids()).with_access(access.clone());
    let event = failure.event(&stamp, &identity.principal, target, !passes);
    log.note(vec![event.into()]).await;
    if !passes {
        return Err(failure);
    }
    relay(
        client,
        &upstream,
        *api,
        Method::POST,
        headers.clone(),
        upstream::whole(inbound.purpose.wrap(body.clone())),
    )
    .await
}

/// Whether a request that cannot be judged goes on all the same.
pub fn passes_unjudged(
    config: &Config,
    identity: &Identity,
    upstream: &UpstreamChoice,
    method: &Method,
) -> bool {
    // What passes unread could use any model, and would not be counted.
    let could_spend = method == Method::POST && Quotas::of(config, identity).is_metered();
    config.mode == Mode::Observe && upstream.key.is_none() && !could_spend
}

/// The plan as far as it follows from the request alone.
fn draft(gateway: &Arc<GatewayInfo>, inbound: Inbound, caller: Caller, request: &Request<'_>) -> Plan {
    let outline = &request.outline;
    let credentials = credentials::of_request(&inbound);
    let Inbound { config, identity, secret, access, api, purpose, target, headers, span, .. } = inbound;
    let who = Who {
        principal: identity.principal.clone(),
        agent: caller.profile.name.clone(),
        session: caller.session.clone(),
        sub_agent: caller.agent_id.clone(),
        parent: caller
            .parent
            .as_ref()
            .map(|parent| if parent.is_empty() { &caller.session } else { parent }.clone()),
    };
    span.set_text("toolgate.agent", &who.agent).set_text("toolgate.principal", &who.principal);
    span.set_text("toolgate.api", api.name()).set_text("gen_ai.conversation.id", &who.session);
    let (model, quotas) = (purpose.model(&outline.model).to_owned(), Quotas::of(&config, &identity));
    Plan {
        gateway: Arc::clone(gateway),
        upstream: Arc::new(UpstreamChoice::new(&config, target.clone(), &model)),
        alternatives: Vec::new(),
        tier: requested_tier(|key| request.field(key)),
        has_budget: quotas.has_budget(),
        pools: quotas.pools(),
        needs_owner: config.auth.is_on() && outline.chain.is_some() && !outline.forgets_response,
        declared: Default::default(),
        withholds_tools: false,
        reference: Id::random(),
        stamp: config
            .stamp
            .hiding(&credentials)
            .holding(gateway.secrets(&config))
            .in_trace(span.ids())
            .with_access(access),
        started: Instant::now(),
        config,
        api,
        purpose,
        headers,
        identity,
        secret,
        credentials,
        caller,
        who,
        target,
        model,
        span,
    }
}

/// Where the provider holds the history, the request no longer shows its session or where it began.
async fn resume(store: &Store, plan: &mut Plan, chain: &Chain) -> Result<(), StoreError> {
    let Some(key) = Continuation::key(&plan.who.principal, chain) else { return Ok(()) };
    let record = store.recall(vec![key]).await?.pop();
    let Some(earlier) = record.and_then(|record| serde_json::from_str::<Continuation>(&record.value).ok())
    else {
        return Ok(());
    };
    let place = &plan.caller.place;
    let (root, cwd) =
        (earlier.root.as_deref().or(place.root.as_deref()), place.cwd.as_deref().or(earlier.cwd.as_deref()));
    plan.caller.place =
        Place::new(root, cwd, plan.gateway.home_of(&plan.identity)).with_stated_roots(&place.stated_roots);
    if !plan.caller.has_session {
        plan.who.session = earlier.session;
    }
    Ok(())
}
