//! The set of profiles in force, and which of them a request is from.

use std::sync::Arc;

use http::HeaderMap;

use super::guards::Guards;
use super::profile::{ANY_AGENT, BUILT_IN, KNOWN, Profile, UNKNOWN, built_in, opening_prompt};
use crate::cache::Fact;
use crate::json::Json;
use crate::wire::declarations::{self, Place};
use crate::wire::history::{Request, texts};

#[derive(Debug)]
pub struct Profiles {
    known: Vec<Arc<Profile>>,
    unknown: Arc<Profile>,
}

/// The place of the first profile that knows a list of tools or a system prompt.
struct Recognised(Option<usize>);

impl Fact for Recognised {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Profiles {
    /// The user's profiles come first, and replace built-in ones of the same name.
    pub fn new(own: Vec<Profile>) -> Self {
        let mcp_tools: Vec<_> = own.iter().flat_map(|profile| &profile.mcp_tools).cloned().collect();
        let completed = |mut profile: Profile| {
            profile.mcp_tools.clone_from(&mcp_tools);
            Arc::new(profile)
        };
        let shared = |profile: &Arc<Profile>, text| match mcp_tools.is_empty() {
            true => Arc::clone(profile),
            false => completed(built_in(text)),
        };
        let kept =
            KNOWN.iter().zip(BUILT_IN).filter(|(known, _)| own.iter().all(|own| own.name != known.name));
        let kept: Vec<_> = kept.map(|(known, text)| shared(known, text)).collect();
        Self {
            known: own.into_iter().map(completed).chain(kept).collect(),
            unknown: shared(&ANY_AGENT, UNKNOWN),
        }
    }

    /// `started` is the agent that `run` has started. It counts if only a prompt tells that agent, as users replace prompts.
    pub fn recognise(
        &self,
        headers: &HeaderMap,
        request: &Request<'_>,
        started: Option<&str>,
    ) -> &Arc<Profile> {
        let by_content = || {
            let (tools, prompt) = (request.outline.tools, opening_prompt(request));
            let cache = request.cache.within(self.known.iter().map(|profile| profile.serial));
            let digest = cache.join_all([tools, prompt].map(|own| cache.digest(own.raw())));
            let find = || Recognised(self.by_tools(tools).or_else(|| self.by_prompt(prompt)));
            self.known.get(cache.get_or_insert_with(digest, find).0?)
        };
        self.known
            .iter()
            .find(|profile| {
                profile.recognise.any_match(headers) && !profile.recognise_unless.any_match(headers)
            })
            .or_else(by_content)
            .or_else(|| self.named(started?).filter(|profile| profile.recognise.is_empty()))
            .unwrap_or(&self.unknown)
    }

    /// Tools count before a prompt, since a model may write that of a sub-agent.
    fn by_tools(&self, tools: Json<'_>) -> Option<usize> {
        let mut missing: Vec<Vec<_>> = self.iter().map(|own| own.recognise_tools.iter().collect()).collect();
        let mut strike = |tool: &declarations::Declaration<'_>| {
            missing.iter_mut().for_each(|names| names.retain(|name| **name != tool.name));
            None
        };
        declarations::walk(tools, Place::Tools, &mut strike).ok()?;
        self.iter()
            .zip(missing)
            .position(|(own, missing)| missing.is_empty() && !own.recognise_tools.is_empty())
    }

    /// A prompt's start counts first, since the rest may quote a project's files.
    fn by_prompt(&self, prompt: Json<'_>) -> Option<usize> {
        let texts: Vec<_> = texts(prompt).into_iter().map(Json::text).collect();
        let find = |is_for_start: bool| {
            self.iter().position(|profile| {
                let mut own = profile.recognise_prompt.iter().filter(|own| own.is_anchored() == is_for_start);
                own.any(|own| texts.iter().any(|text| own.is_match(text)))
            })
        };
        find(true).or_else(|| find(false))
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Profile>> {
        let is_it = |own: &String| own.eq_ignore_ascii_case(name);
        let by_alias = || self.iter().find(|own| own.aliases.iter().chain(&own.launch.programs).any(is_it));
        self.iter().chain([&self.unknown]).find(|profile| is_it(&profile.name)).or_else(by_alias)
    }

    /// A built-in agent stays guarded when a profile of the user's has replaced its own.
    pub fn guards(&self) -> Guards {
        let mut guards = Guards::default();
        self.iter().chain(KNOWN.iter()).for_each(|own| guards.add(&own.baseline, &own.sandbox, &own.launch));
        guards
    }

    /// Whether a client that was not recognised would be now.
    pub fn knows_user_agent(&self, user_agent: &str) -> bool {
        let headers = user_agent.parse().map(|value| (http::header::USER_AGENT, value)).into_iter().collect();
        self.known.iter().any(|profile| profile.recognise.any_match(&headers))
    }

    /// Whether a tool that the log has as unexplained is explained now. A client that was unknown may have got a profile of the user's.
    pub fn explains(&self, agent: &str, tool: &str) -> bool {
        let is_users = |profile: &Profile| KNOWN.iter().all(|own| own.name != profile.name);
        let is_its = |profile: &&Arc<Profile>| {
            profile.name == agent || (agent == self.unknown.name && is_users(profile))
        };
        self.known.iter().filter(is_its).any(|profile| profile.names_tool(tool))
    }

    pub fn unknown(&self) -> &Arc<Profile> {
        &self.unknown
    }

    pub fn for_program(&self, program: &str) -> &Arc<Profile> {
        self.known
            .iter()
            .find(|profile| profile.launch.programs.iter().any(|own| own == program))
            .unwrap_or(&self.unknown)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.known.iter()
    }
}
