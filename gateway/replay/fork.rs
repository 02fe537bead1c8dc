//! Sending a captured request again, and judging its reply. Nothing is run, and no hook either.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::history::CapturedHistory;
use crate::agents::Profile;
use crate::audit::capture::About;
use crate::config::{Config, Upstream};
use crate::engine::Verdict;
use crate::event::shortened;
use crate::gate::{Failure, without_secrets};
use crate::json::ToJson;
use crate::store::Captured;
use crate::upstream::cloud::paths::with_model;
use crate::upstream::key::key_value;
use crate::upstream::{self, Client, Encoding, Target};
use crate::wire::frames::Framing;
use crate::wire::history::{Chain, Kind, Message, Piece, Request, Side, joined_text};
use crate::wire::reply::{Call, Reply, Round, Seed};
use crate::wire::{self, Api};

const MAX_RESPONSE_BYTES: usize = 64 << 20;

pub struct Fork {
    pub text: String,
    pub calls: Vec<(Call, Verdict)>,
}

/// `home` is that of local agents.
pub async fn fork(
    config: &Config,
    captured: Captured,
    model: Option<&str>,
    prompt: Option<&str>,
    home: Option<&str>,
) -> Result<Fork> {
    let mut about: About = serde_json::from_str(&captured.about)?;
    let api =
        wire::named(&about.api).context("the request is for an API that this toolgate does not know")?;
    let profile = config.profiles.named(&about.agent).unwrap_or(config.profiles.unknown());
    let request = Request::parse(api, &captured.body)?;
    ensure!(
        !matches!(request.outline.chain, Some(Chain::Conversation(_))),
        "the provider would add a fork to the conversation that it holds"
    );
    let mut body = prompt.map_or_else(
        || request.body.owned(),
        |prompt| request.with_messages(&with_prompt(&request, profile, prompt)),
    );
    if let Some(model) = model {
        about.path = with_model(&about.path, &about.model, model);
        if !request.outline.model.is_empty() {
            body = body.view().edit().set("model", model).to_json();
        }
        model.clone_into(&mut about.model);
    }
    let body = without_secrets(&Request::of_edited(api, body.view()), &config.secrets);
    let body = Bytes::from(body.into_string());
    let round = send(config, api, &about, body.clone()).await?;
    let history = CapturedHistory::new(config, &about, profile, (&body, Request::parse(api, &body)?), home);
    let messages = round.choices.iter().flat_map(|choice| &choice.message);
    Ok(Fork {
        text: messages.map(|entry| joined_text(api.read_message(entry.view()).pieces())).collect(),
        calls: history.judge(&round),
    })
}

/// The history up to its last prompt, with `prompt` in that one's place.
fn with_prompt<'a>(request: &Request<'a>, profile: &Profile, prompt: &str) -> Vec<Message<'a>> {
    let is_typed =
        |piece: &Piece<'_>| piece.kind == Kind::Text && !profile.typed(&joined_text([piece])).is_empty();
    let (mut messages, piece) =
        (request.messages.clone(), Piece::new(Kind::Text, request.api.prompt(prompt)));
    let mut prompts = messages.iter().enumerate().filter(|(_, message)| message.is_users());
    match prompts
        .by_ref()
        .filter_map(|(at, message)| Some((at, message.pieces().iter().rposition(is_typed)?)))
        .next_back()
    {
        Some((at, within)) => {
            messages[at].pieces_mut()[within] = piece;
            messages.truncate(
                at + messages[at..].iter().take_while(|message| message.side == Side::Agent).count(),
            );
        }
        None => messages.push(Message::new(Side::Agent, vec![piece])),
    }
    messages
}

/// Each upstream has a variable of its own, so that no key goes to another provider.
fn fork_key(name: &str, upstream: &Upstream, header: &str) -> Result<HeaderValue> {
    let usual = || format!("{}_API_KEY", name.to_uppercase().replace(['-', '.'], "_"));
    let variable = upstream.fork_key_env.clone().unwrap_or_else(usual);
    let key = std::env::var(&variable).ok().with_context(|| format!("set {variable} to a key for the upstream `{name}`, or name another variable with `fork_key_env` there"))?;
    key_value(header, &key)
}

async fn send(config: &Config, api: Api, about: &About, body: Bytes) -> Result<Round> {
    let name = &about.upstream;
    let upstream = config
        .upstreams
        .get(name)
        .with_context(|| format!("the configuration no longer has the upstream `{name}`"))?;
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    for (name, value) in &about.headers {
        headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
    }
    let target = Target {
        name: name.clone(),
        uri: format!("{}{}", upstream.url, about.path).parse()?,
        timeout: upstream.timeout,
    };
    let client = Client::new(config.fixed.extra_roots.clone());
    let response =
        match upstream.key.as_ref().filter(|key| key.cloud().is_some() && upstream.fork_key_env.is_none()) {
            Some(key) => client
                .post_with_key(&target, &headers, body, key, api.key_header())
                .await
                .map_err(Failure::from)
                .map_err(|failure| anyhow!("{failure}"))?,
            None => {
                let key_header = about.key_header.as_deref().unwrap_or(api.key_header());
                headers.insert(HeaderName::try_from(key_header)?, fork_key(name, upstream, key_header)?);
                client.send(&target, Method::POST, headers, upstream::whole(body)).await?
            }
        };
    let (mut head, body) = response.into_parts();
    let body =
        upstream::read_to_end(&mut Encoding::take(&mut head.headers)?.decode(body), MAX_RESPONSE_BYTES)
            .await?;
    let body = body.context("the provider's response is past the limit of 64 MiB")?;
    if !head.status.is_success() {
        bail!(
            "the provider answered {}: {:?}",
            head.status,
            shortened(&String::from_utf8_lossy(&body), 1000)
        );
    }
    let binary = api.binary_framing();
    let framing = match body.trim_ascii_start().first() {
        _ if head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == binary.content_type()) => binary,
        Some(b'{') => Framing::Whole,
        Some(b'[') => Framing::Array,
        _ => Framing::Events,
    };
    let (mut reply, mut unused) = (Reply::new(api, framing, Seed::default()), Vec::new());
    reply.read(&body, &mut unused)?;
    reply.read_end(&mut unused)?;
    Ok(reply.end_round()?)
}
