//! The tools that a request declares: holding them against the policy, and keeping the inventory current.
//!
//! Both follow from the text of a list of tools, so a step whose lists are known only looks each of them up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::failure::Failure;
use super::plan::Plan;
use super::record::{AuditLog, RECORDING_PATIENCE};
use crate::agents::Profile;
use crate::cache::{Cache, Digest, Fact};
use crate::conversation::Key;
use crate::engine::plain_name;
use crate::event::{Kind, ToolsWithheld};
use crate::inventory::{Definition, Sighting, look_up, name_of};
use crate::json::{Json, JsonBuf};
use crate::policy::action::ToolOwner;
use crate::policy::tools::{Breach, Declared, DeclaredTool, tool_key, with_mcp_prefix};
use crate::policy::{Effect, Layers};
use crate::store::Change;
use crate::templates::template;
use crate::wire::declarations::{self, Declaration, Form, Holder, MAX_DECLARATIONS, Place};
use crate::wire::history::{InvalidRequest, Request};

/// Parsing, hashing and masking one byte of a definition.
const BYTE_WORK: usize = 64;
/// What one request may add to the inventory. Pins and the list of servers hold for the rest too.
const MAX_RECORDED: usize = 2500;
const MAX_RECORDED_BYTES: usize = 8 << 20;
/// In an event.
const MAX_NAMED: usize = 50;
const SECONDS_PER_HOUR: u64 = 3600;

/// Bounds what waits for a slow store. A request that gets no turn leaves its tools to the next step.
static RECORDINGS: Semaphore = Semaphore::const_new(16);

/// A list of tools that has been seen.
struct KnownList {
    checked: Checked,
    /// [`Self::moment`] when it was last recorded.
    recorded: AtomicU64,
    changes: Arc<ChangeCount>,
}

/// How often a tool of one principal and agent has changed. After a change their other lists are recorded once more, so that a
/// return to an earlier definition shows.
#[derive(Default)]
struct ChangeCount(AtomicU64);

/// What the policy says to a list.
#[derive(Default)]
struct Checked {
    count: usize,
    pinned: Arc<[DeclaredTool]>,
    /// By rule, the first of the tools that it withholds.
    withheld: BTreeMap<String, Vec<String>>,
    has_lost_server: bool,
    edited: Option<JsonBuf>,
}

/// The lists of one request.
pub(super) struct ToolLists(Vec<(OwnedHolder, Arc<KnownList>)>);

/// For a worker thread, which cannot borrow the request.
#[derive(Clone)]
struct OwnedHolder(Bytes, Place);

impl ToolLists {
    pub async fn read(plan: &Plan, body: &Bytes, request: &Request<'_>) -> Result<Self, Failure> {
        let (cache, mut lists, mut count) = (scope(plan, request), Vec::new(), 0);
        let has_limits = plan.config.policy.iter().any(|layer| layer.tools.is_set());
        for holder in declarations::holders(request).into_iter().take(MAX_DECLARATIONS + 1) {
            let owned = OwnedHolder(body.slice_ref(holder.json.raw().as_bytes()), holder.place);
            let known = match cache.get(holder.digest) {
                Some(known) => known,
                None if has_limits => remember(&cache, holder, Box::pin(owned.clone().check(plan)).await?),
                None => remember(&cache, holder, Checked::default()),
            };
            count += known.checked.count.max(1);
            if count > MAX_DECLARATIONS && has_limits && !plan.is_observing() {
                return Err(declarations::too_many().into());
            }
            lists.push((owned, known));
        }
        Ok(Self(lists))
    }

    pub fn declared(&self) -> Declared {
        let lists = self.0.iter().map(|(_, known)| &known.checked.pinned);
        Declared(lists.filter(|pinned| !pinned.is_empty()).cloned().collect())
    }

    pub fn has_withheld(&self) -> bool {
        self.0.iter().any(|(_, known)| known.checked.edited.is_some())
    }

    /// Stores the lists that are new, or that have not been stored this hour. The request does not depend on that.
    pub async fn record(mut self, plan: &Arc<Plan>, log: &Arc<AuditLog>) {
        self.0.retain(|(_, known)| known.recorded.swap(known.moment(), Relaxed) != known.moment());
        if !self.0.is_empty() {
            Box::pin(record(Recording(self.0.iter().map(|(_, own)| own.clone()).collect()), self, plan, log))
                .await;
        }
    }
}

/// Lists that are on their way to the store. If it is dropped before they arrive, they are due again.
struct Recording(Vec<Arc<KnownList>>);

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.iter().for_each(|known| known.recorded.store(0, Relaxed));
    }
}

async fn record(
    mut recording: Recording,
    ToolLists(lists): ToolLists,
    plan: &Arc<Plan>,
    log: &Arc<AuditLog>,
) {
    let Ok(Ok(turn)) = timeout(RECORDING_PATIENCE, RECORDINGS.acquire()).await else { return };
    let (own, work) = (Arc::clone(plan), lists.iter().map(|(holder, _)| holder.work()).sum());
    let read = move || sightings(&own, lists.into_iter().map(|(holder, _)| holder));
    let Ok(sightings) = plan.work_queue().costing(work, read).await else { return };
    let (plan, own_log) = (Arc::clone(plan), Arc::clone(log));
    let writing = log.spawn(async move {
        let _turn = turn;
        match store(&plan, &own_log, &recording.0, sightings).await {
            Ok(()) => recording.0.clear(),
            Err(error) => tracing::error!(
                "a request's tools are missing from the inventory until the next step: {error}"
            ),
        }
    });
    drop(timeout(RECORDING_PATIENCE, writing).await);
}

async fn store(
    plan: &Plan,
    log: &AuditLog,
    lists: &[Arc<KnownList>],
    sightings: Vec<Sighting>,
) -> anyhow::Result<()> {
    let store = log.store();
    if !sightings.is_empty() {
        let work = BYTE_WORK * sightings.iter().map(Sighting::bytes).sum::<usize>();
        let known = look_up(store, &plan.who, sightings).await?;
        let found = plan.work_queue().costing(work, move || known.compare()).await?;
        let new =
            found.new.into_iter().map(|(tool, kind)| (tool, kind.map(|kind| plan.event(kind).serialize())));
        store.tools().record(found.seen_again, new.collect()).await?;
        if let Some(first) = lists.first().filter(|_| found.has_change) {
            first.changes.0.fetch_add(1, Relaxed);
            lists.iter().for_each(|known| known.recorded.store(known.moment(), Relaxed));
        }
    }
    let withheld = lists.iter().flat_map(|known| &known.checked.withheld).take(MAX_NAMED);
    let events = withheld.map(|(rule, tools)| {
        let key = Key::builder("logged", &plan.who.principal).with(&plan.who.agent).with(rule);
        let key = key.with(tools.join(" ")).with(plan.config.mode.to_string()).finish();
        let event =
            plan.event(Kind::ToolsWithheld(ToolsWithheld { rule: rule.clone(), tools: tools.clone() }));
        Change::EventOnce(plan.state(key, &true), event.serialize())
    });
    store.record(events.collect(), ()).await?;
    Ok(())
}

fn sightings(plan: &Plan, holders: impl Iterator<Item = OwnedHolder>) -> Vec<Sighting> {
    let (mut all, mut bytes) = (Vec::new(), 0);
    for holder in holders {
        let mut add = |declaration: &Declaration<'_>| {
            if !declaration.is_copy && all.len() < MAX_RECORDED && bytes < MAX_RECORDED_BYTES {
                let sighting = Sighting::of(declaration, &plan.caller.profile, &plan.stamp);
                bytes += sighting.bytes();
                all.push(sighting);
            }
            None
        };
        if let Err(error) = declarations::walk(holder.json(), holder.1, &mut add) {
            tracing::warn!("only some of a request's tools are in the inventory, since {error}");
        }
    }
    all
}

/// The body without the definitions that the policy keeps from the model. `edited` is the body so far, if it is not the
/// agent's own. So is what comes back.
pub(super) fn withhold(
    plan: &Plan,
    request: &Request<'_>,
    edited: Option<JsonBuf>,
) -> Result<Option<JsonBuf>, InvalidRequest> {
    if !plan.withholds_tools {
        return Ok(edited);
    }
    let again = edited.as_ref().map(|body| request.edited(body.view()));
    let (cache, request) = (scope(plan, request), again.as_ref().unwrap_or(request));
    let (mut edits, mut has_lost_server) = (Vec::new(), false);
    for holder in declarations::holders(request) {
        let known = match cache.get::<KnownList>(holder.digest) {
            Some(known) => known,
            None => remember(
                &cache,
                holder,
                check(holder.json, holder.place, &plan.config.policy, &plan.caller.profile)?,
            ),
        };
        has_lost_server |= known.checked.has_lost_server;
        edits.extend(known.checked.edited.clone().map(|new| (holder.json, new)));
    }
    let body = request.body.splice(edits);
    Ok(Some(
        has_lost_server.then(|| declarations::without_lone_toolsets(body.view())).flatten().unwrap_or(body),
    ))
}

fn scope(plan: &Plan, request: &Request<'_>) -> Cache {
    let limits = plan.config.policy.iter().map(|layer| &layer.tools).filter(|limits| limits.is_set());
    let serials = limits.map(|limits| limits.serial.as_ref()).chain([plan.caller.profile.serial.as_ref()]);
    request.cache.within(serials.chain(plan.is_observing().then_some(b"observe".as_slice())))
}

fn remember(cache: &Cache, holder: Holder<'_>, checked: Checked) -> Arc<KnownList> {
    let changes = cache.get_or_insert_with(Digest::default(), ChangeCount::default);
    cache.insert(holder.digest, KnownList { checked, recorded: AtomicU64::new(0), changes })
}

fn check(
    json: Json<'_>,
    place: Place,
    policy: &Layers,
    profile: &Profile,
) -> Result<Checked, InvalidRequest> {
    let (mut checked, mut pinned) = (Checked::default(), Vec::new());
    let edited = declarations::walk(json, place, &mut |declaration| {
        let name = name_of(declaration);
        let is_servers = profile.owner_of_declared(&name) == ToolOwner::Server;
        let tool = if is_servers { with_mcp_prefix(&name) } else { name.clone() };
        let is_pinned = policy.iter().any(|layer| layer.tools.is_pinned(&tool));
        let digest = if is_pinned { Definition::of(declaration).digest() } else { String::new() };
        let rules = policy.iter().flat_map(|layer| layer.rules_against(&tool, &digest));
        // A provider may respell what it copies, and the original has been held against its pin.
        let mut rules = rules.filter(|rule| !(declaration.is_copy && rule.is_for(Breach::Changed)));
        let rule = rules.find(|rule| rule.effect >= Effect::Deny && !rule.observed);
        checked.count += 1;
        pinned.extend(
            (is_pinned && !declaration.is_copy).then(|| DeclaredTool { key: tool_key(&tool), digest }),
        );
        let id = &rule?.id;
        let named = checked.withheld.entry(id.clone()).or_default();
        named.extend((named.len() < MAX_NAMED).then(|| plain_name(&name)));
        checked.has_lost_server |= declaration.form == Form::HostedServer;
        Some(template!("tool-withheld", rule = id))
    })?;
    Ok(Checked { pinned: pinned.into(), edited, ..checked })
}

impl OwnedHolder {
    async fn check(self, plan: &Plan) -> Result<Checked, Failure> {
        let (policy, profile) = (plan.config.policy.clone(), Arc::clone(&plan.caller.profile));
        let checking = plan.work_queue();
        match checking.costing(self.work(), move || check(self.json(), self.1, &policy, &profile)).await? {
            Err(_) if plan.is_observing() => Ok(Checked::default()),
            checked => Ok(checked?),
        }
    }

    fn json(&self) -> Json<'_> {
        str::from_utf8(&self.0).ok().and_then(|text| Json::parse(text).ok()).expect("it has been read before")
    }

    fn work(&self) -> usize {
        BYTE_WORK * self.0.len()
    }
}

impl KnownList {
    /// It is another after an hour, and after a change.
    fn moment(&self) -> u64 {
        let hour =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / SECONDS_PER_HOUR;
        ((hour + 1) << 32) + self.changes.0.load(Relaxed)
    }
}

impl Fact for KnownList {
    fn heap_bytes(&self) -> usize {
        let Checked { pinned, withheld, edited, .. } = &self.checked;
        let pinned = pinned.iter().map(|tool| size_of::<DeclaredTool>() + tool.key.len() + tool.digest.len());
        let named = withheld.values().flatten().map(|name| size_of::<String>() + name.len());
        pinned.chain(named).chain(edited.iter().map(|json| json.view().raw().len())).sum()
    }
}

impl Fact for ChangeCount {
    fn heap_bytes(&self) -> usize {
        0
    }
}
