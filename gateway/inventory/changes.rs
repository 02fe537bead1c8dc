//! Holding the tools of a request against those that its principal and agent had before.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use super::definition::{Definition, name_of};
use super::diff::{diff, is_same_wording};
use crate::agents::Profile;
use crate::event::{Kind, Stamp, ToolDefinition, Who, now, shortened, shown, timestamp};
use crate::policy::action::ToolOwner;
use crate::policy::tools::{split_name, with_mcp_prefix};
use crate::store::{NewTool, Store, StoreError, ToolText, ToolVersion};
use crate::wire::declarations::Declaration;

const MAX_NAME_CHARS: usize = 200;
const MAX_DIFF_CHARS: usize = 4000;
/// For one request.
const MAX_EVENTS: usize = 256;
const DAY: Duration = Duration::from_hours(24);
/// How many versions of one tool are logged in a day, and how many if it is the agent's own.
const DAILY_EVENTS: (u64, u64) = (5, 1);

/// A tool as a request declares it, ready to be stored.
pub struct Sighting {
    name: String,
    /// Empty if it has none.
    server: String,
    owner: ToolOwner,
    digest: String,
    invisible: Vec<String>,
    text: ToolText,
}

/// What has to be stored of some sightings.
#[derive(Default)]
pub struct Comparison {
    pub seen_again: Vec<ToolVersion>,
    /// Each with its event, if it is worth one.
    pub new: Vec<(NewTool, Option<Kind>)>,
    /// One of those is a further version of a known tool.
    pub has_change: bool,
}

impl Sighting {
    pub fn of(declaration: &Declaration<'_>, profile: &Profile, stamp: &Stamp) -> Self {
        let (name, definition) = (name_of(declaration), Definition::of(declaration));
        let (owner, invisible) = (profile.owner_of_declared(&name), definition.invisible(&name));
        let name = shown(&shortened(stamp.mask(&name).as_ref().unwrap_or(&name), MAX_NAME_CHARS));
        let server = if owner == ToolOwner::Server {
            split_name(&with_mcp_prefix(&name)).0.to_owned()
        } else {
            String::new()
        };
        Self { name, server, owner, digest: definition.digest(), invisible, text: definition.text(stamp) }
    }

    pub fn bytes(&self) -> usize {
        self.name.len() + self.text.description.len() + self.text.schema.len()
    }

    /// `earlier` is the version that was in use until now.
    fn event(&self, earlier: Option<(&ToolVersion, &ToolText)>) -> Option<Kind> {
        let is_news = |(version, text): &(&ToolVersion, &ToolText)| {
            self.owner == ToolOwner::Server
                || self.invisible != version.invisible
                || !is_same_wording(text, &self.text)
        };
        let fields = || ToolDefinition {
            tool: self.name.clone(),
            server: Some(self.server.clone()).filter(|server| !server.is_empty()),
            definition: self.digest.clone(),
            earlier_definition: earlier.map(|(version, _)| version.digest.clone()),
            diff: earlier.map(|(_, text)| shortened(&diff(text, &self.text), MAX_DIFF_CHARS)),
            invisible: self.invisible.clone(),
        };
        match earlier {
            Some(earlier) => is_news(&earlier).then(|| Kind::ToolChange(fields().into())),
            None => (!self.invisible.is_empty()).then(|| Kind::ToolWarning(fields().into())),
        }
    }
}

/// What the store has of the sightings' tools. [`Known::compare`] goes on from there, without I/O.
pub struct Known {
    who: Who,
    sightings: Vec<Sighting>,
    /// By name, with the one that was seen last first.
    versions: HashMap<String, Vec<ToolVersion>>,
    /// Of that one, for the tools that have changed.
    texts: HashMap<String, ToolText>,
}

pub async fn look_up(store: &Store, who: &Who, sightings: Vec<Sighting>) -> Result<Known, StoreError> {
    let mut versions: HashMap<_, Vec<_>> = HashMap::new();
    for version in store.tools().versions(Some(who.principal.clone()), Some(who.agent.clone())).await? {
        versions.entry(version.name.clone()).or_default().push(version);
    }
    let changed = sightings.iter().filter_map(|own| {
        versions.get(&own.name).filter(|all| all.iter().all(|known| known.digest != own.digest))?.first()
    });
    let changed: Vec<_> = changed.take(MAX_EVENTS).cloned().collect();
    let texts = if changed.is_empty() { Vec::new() } else { store.tools().texts(changed.clone()).await? };
    let texts = changed.into_iter().map(|version| version.name).zip(texts).collect();
    Ok(Known { who: who.clone(), sightings, versions, texts })
}

impl Known {
    pub fn compare(self) -> Comparison {
        let Self { who, sightings, mut versions, texts } = self;
        let (time, day_ago) = (now(), timestamp(SystemTime::now() - DAY));
        let (mut found, mut done, mut events) = (Comparison::default(), HashSet::new(), 0);
        for own in sightings.into_iter().filter(|own| done.insert((own.name.clone(), own.digest.clone()))) {
            let known = versions.entry(own.name.clone()).or_default();
            if let Some(version) = known.iter().find(|version| version.digest == own.digest) {
                found.seen_again.push(ToolVersion { last: time.clone(), ..version.clone() });
                continue;
            }
            let counts = known.iter().map(|version| (version.counted_since.clone(), version.logged));
            let (counted_since, logged) =
                counts.max().filter(|(since, _)| *since > day_ago).unwrap_or((time.clone(), 0));
            // An agent's other changes must not use up the event for an invisible character.
            let is_routine = own.owner == ToolOwner::Agent && own.invisible.is_empty();
            let may_log =
                events < MAX_EVENTS && logged < if is_routine { DAILY_EVENTS.1 } else { DAILY_EVENTS.0 };
            let event = may_log.then(|| own.event(known.first().zip(texts.get(&own.name)))).flatten();
            events += usize::from(event.is_some());
            found.has_change |= !known.is_empty();
            let version = ToolVersion {
                principal: who.principal.clone(),
                agent: who.agent.clone(),
                name: own.name,
                digest: own.digest,
                server: own.server,
                first: time.clone(),
                last: time.clone(),
                invisible: own.invisible,
                counted_since,
                logged: logged + u64::from(event.is_some()),
            };
            known.push(version.clone());
            found.new.push((NewTool { version, text: own.text }, event));
        }
        found
    }
}
