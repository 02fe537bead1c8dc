//! What a request tells of the agent that sent it.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::profile::{Profile, opening_prompt};
use super::profiles::Profiles;
use super::side_request::SideRequest;
use super::stated_roots;
use super::stated_run::StatedRun;
use super::text_calls::Syntax;
use crate::cache::Fact;
use crate::json::Json;
use crate::policy::hashing::digest;
use crate::policy::path::Place;
use crate::wire::history::{Kind, Message, Request, Side, joined_text, texts};
use crate::wire::text_syntax::TextSyntax;

/// The shortest limit among the clients that do not tell theirs.
const USUAL_PATIENCE: u64 = 300;
const MAX_CLIENT_CHARS: usize = 80;
const MAX_ID_CHARS: usize = 200;

#[derive(Debug)]
pub struct Caller {
    pub profile: Arc<Profile>,
    /// Its user agent, if no profile recognises it.
    pub client: Option<String>,
    /// Groups the audit log. A sub-agent has its parent's.
    pub session: String,
    /// The agent sent the session id, so answers can be remembered for it.
    pub has_session: bool,
    /// Which agent of the session this is. Empty for the main one.
    pub agent_id: String,
    /// For a sub-agent, its parent's `agent_id`.
    pub parent: Option<String>,
    pub place: Place,
    /// For a sub-agent, if the wire shows it.
    pub agent_type: String,
    pub side_request: Option<SideRequest>,
    pub may_ask: bool,
    /// How long the agent waits for an unstreamed reply.
    pub patience: Duration,
    /// If the agent runs what it finds in the reply's text.
    pub text_syntax: Option<Arc<dyn TextSyntax>>,
}

impl Caller {
    /// `home` is the agent user's home folder, where the gateway can know it.
    pub fn identify(
        profiles: &Profiles,
        headers: &HeaderMap,
        request: &Request<'_>,
        home: Option<&str>,
    ) -> Self {
        let run = StatedRun::of(headers);
        let profile = Arc::clone(profiles.recognise(headers, request, run.as_ref().map(|run| &*run.agent)));
        let (run_session, run_cwd) =
            run.filter(|run| run.agent == profile.name).map(|run| (run.session, run.cwd)).unwrap_or_default();
        let header = |name: &str| {
            headers
                .get(name)
                .and_then(|value| str::from_utf8(value.as_bytes()).ok())
                .map(str::trim)
                .filter(|value| !value.is_empty())
        };
        let in_body = |path: &str| {
            let mut keys = path.strip_prefix('/')?.split('/');
            let field = request.field(keys.next()?);
            Some(keys.fold(field, Json::get).text()).filter(|text| !text.is_empty())
        };
        let first_of = |names: &[String]| {
            names
                .iter()
                .find_map(|name| in_body(name).or_else(|| header(name).map(Into::into)))
                .map(|id| bounded(id.strip_prefix(&profile.session.drops_prefix).unwrap_or(&id)))
        };
        let own_session = first_of(&profile.session.id).or_else(|| session_in_prompt(&profile, request));
        // The main agent goes by the session's own id in some agents, and by none in others.
        let within_session = |id: String| if Some(&id) == own_session.as_ref() { String::new() } else { id };
        let agent_id = first_of(&profile.session.agent).map(within_session).unwrap_or_default();
        let parent = first_of(&profile.session.parent)
            .map(within_session)
            .or_else(|| first_of(&profile.session.sub_agent).map(|_| String::new()));
        let session = header("x-toolgate-session").map(bounded).or(own_session);
        let session = session.or(run_session.as_deref().map(bounded));
        let side_request = SideRequest::of(&profile, headers, request);
        let syntax =
            Syntax::of(&profile.text_calls, profile.serial.as_ref(), request, side_request.is_some());
        let directories = directories(&profile, request, syntax.as_ref());
        let (first, last) = (
            directories.first().and_then(|own| own.0.first()),
            directories.last().and_then(|own| own.0.last()),
        );
        let (first, last) =
            (first.or(run_cwd.as_ref()).map(String::as_str), last.or(run_cwd.as_ref()).map(String::as_str));
        // A sandbox states its own folder, which need not be where the agent's paths start.
        let stated = header("x-toolgate-cwd").filter(|_| run_cwd.is_none());
        let seconds = ["x-stainless-timeout", "x-stainless-read-timeout", "x-server-timeout"]
            .into_iter()
            .find_map(|name| header(name)?.parse().ok());
        Self {
            client: profile
                .is_unknown()
                .then(|| header("user-agent").unwrap_or_default().chars().take(MAX_CLIENT_CHARS).collect()),
            has_session: session.is_some(),
            session: session.unwrap_or_else(|| opening_digest(request)),
            agent_id,
            parent,
            place: Place::new(stated.or(first), stated.or(last), home)
                .with_stated_roots(&stated_roots::decode(headers)),
            agent_type: first_of(&profile.session.agent_type).unwrap_or_default(),
            side_request,
            text_syntax: syntax.map(|own| Arc::new(own) as _),
            may_ask: !header("x-toolgate-ask").is_some_and(|value| value.eq_ignore_ascii_case("never")),
            patience: seconds
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .unwrap_or(Duration::from_secs(profile.patience.unwrap_or(USUAL_PATIENCE))),
            profile,
        }
    }

    pub fn is_side_request(&self) -> bool {
        self.side_request.is_some()
    }
}

fn bounded(id: &str) -> String {
    if id.len() > MAX_ID_CHARS || id.contains('\0') { digest(id) } else { id.to_owned() }
}

/// The session that a system prompt names.
struct NamedSession(Option<String>);

fn session_in_prompt(profile: &Profile, request: &Request<'_>) -> Option<String> {
    let expressions = Some(&profile.session.in_prompt).filter(|own| !own.is_empty())?;
    let (cache, prompt) = (request.cache.within([profile.serial]), opening_prompt(request));
    let named = cache.get_or_insert_with(cache.digest(prompt.raw()), || {
        // A project's instructions come earlier, and may have the same words.
        let last_in = |text: &str| {
            let found = expressions.iter().find_map(|own| own.captures_iter(text).last()?.get(1));
            found.map(|id| bounded(id.as_str()))
        };
        NamedSession(texts(prompt).into_iter().rev().find_map(|text| last_in(&text.text())))
    });
    named.0.clone()
}

/// The working directories that one message, or the system prompt, names.
struct Directories(Vec<String>);

/// Stands for a session that the agent does not name.
struct OpeningDigest(String);

/// Every working directory that the agent's own prompt text names, in order. Results and the
/// model's text are left out, since anyone can write those.
fn directories(profile: &Profile, request: &Request<'_>, syntax: Option<&Syntax>) -> Vec<Arc<Directories>> {
    if profile.directory.is_empty() {
        return Vec::new();
    }
    let (cache, system) = (request.cache.within([profile.serial]), request.outline.system);
    // The same text would be read in another way as a message.
    let of_system = cache
        .within(["system"])
        .get_or_insert_with(cache.digest(system.raw()), || Directories::named_in(profile, [system]));
    let prompts =
        request.messages.iter().filter(|message| message.side == Side::Agent && message.has(Kind::Text));
    let is_result =
        |message: &&Message<'_>| syntax.is_some_and(|own| own.is_result(&joined_text(message.pieces())));
    let of_prompts = prompts.filter(|message| !is_result(message)).map(|message| {
        let pieces = message.pieces().iter().filter(|piece| piece.kind == Kind::Text);
        cache.get_or_insert_with(message.digest(&cache), || {
            Directories::named_in(profile, pieces.map(|piece| piece.json.view()))
        })
    });
    std::iter::once(of_system).chain(of_prompts).filter(|named| !named.0.is_empty()).collect()
}

impl Directories {
    fn named_in<'j>(profile: &Profile, holders: impl IntoIterator<Item = Json<'j>>) -> Self {
        let mut found = Vec::new();
        for text in holders.into_iter().flat_map(texts).map(Json::text) {
            let in_text =
                profile.directory.iter().filter_map(|expression| expression.captures(&text)?.get(1));
            found.extend(in_text.map(|directory| {
                directory
                    .as_str()
                    .trim_end()
                    .replace("&lt;", "<")
                    .replace("&gt;", ">")
                    .replace("&apos;", "'")
                    .replace("&quot;", "\"")
                    .replace("&amp;", "&")
            }));
        }
        Self(found)
    }
}

fn opening_digest(request: &Request<'_>) -> String {
    let cache = &request.cache;
    let opening = || request.messages.iter().take_while(|message| message.side == Side::Agent);
    let found =
        cache.get_or_insert_with(cache.join_all(opening().map(|message| message.digest(cache))), || {
            let text = joined_text(opening().flat_map(|message| message.pieces()));
            OpeningDigest(format!("opening-{}", &digest(text)[..16]))
        });
    found.0.clone()
}

impl Fact for Directories {
    fn heap_bytes(&self) -> usize {
        self.0.iter().map(|directory| size_of::<String>() + directory.capacity()).sum()
    }
}

impl Fact for NamedSession {
    fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, String::len)
    }
}

impl Fact for OpeningDigest {
    fn heap_bytes(&self) -> usize {
        self.0.len()
    }
}
