//! The route table: which requests are inspected, which pass, and which are refused. No I/O.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;

use super::bedrock;
use crate::gate::Purpose;
use crate::upstream::cloud::hosts::is_bedrock_route;
use crate::wire::frames::Framing;
use crate::wire::named::object_id;
use crate::wire::{ANTHROPIC, Api, CHAT, CONVERSE, GEMINI, INVOKE, RESPONSES};
use Kind::{
    Billed, Cache, Compact, Converse, Count, Creates, CreatesIfListed, Generate, History, Invoke, Object,
    Pass, Private, Refuse, Search, Stream, Upload,
};

#[derive(Debug)]
pub enum Route {
    Inspect(Api, Purpose),
    Pass,
    /// It passes with the client's own key. With one key for all, it could show another principal's data.
    Private,
    /// As `Private`, but it shows only the object with this id, so it passes for the one who made that.
    Object(String),
    /// It passes, and the provider charges for it.
    Billed,
    /// It passes, and makes an object that later requests can name.
    Creates,
    /// The same, but only if the configuration lets it pass.
    CreatesIfListed,
    /// It passes, and makes a file.
    Upload,
    Refuse(&'static str),
    Unknown,
}

#[derive(Clone, Copy)]
enum Kind {
    Generate(Api),
    /// Generates, and the route alone says that the response is streamed.
    Stream(Api),
    History(Api),
    Compact(Api),
    /// Bedrock's, with the framing of the response if that is streamed.
    Invoke(Option<Framing>),
    Converse(Option<Framing>),
    Count,
    Cache,
    Search,
    Pass,
    Private,
    Object,
    Billed,
    Creates,
    CreatesIfListed,
    Upload,
    Refuse(&'static str),
}

const STORED: Kind = Refuse("the calls in a stored response cannot be judged");
const BATCH: Kind = Refuse("the calls in a batch cannot be judged");
const AMBIGUOUS: &str = "its path can be read in more than one way";
const OTHER_MAKER: &str = "on `invoke` only Anthropic's models can be judged, and Converse serves the others";
pub const UNKNOWN: &str = "toolgate does not know whether this route can return a call";

/// Methods, the end of a path in lower case, and its kind. The first row that matches counts.
const TABLE: [(&str, &str, Kind); 40] = [
    ("GET HEAD", "{api/hello,health,healthz,readyz}", Pass),
    ("HEAD OPTIONS", "*", Private),
    ("GET POST DELETE", "{threads,sessions,conversations}/**/{messages,items,events}", STORED),
    ("POST", "messages", Generate(ANTHROPIC)),
    ("POST", "messages/count_tokens", History(ANTHROPIC)),
    ("POST", "publishers/anthropic/models/count-tokens:rawpredict", History(ANTHROPIC)),
    ("POST", "publishers/anthropic/models/*:{rawpredict,streamrawpredict}", Generate(ANTHROPIC)),
    ("POST", "chat/completions", Generate(CHAT)),
    ("POST", "responses", Generate(RESPONSES)),
    ("POST", "responses/input_tokens", History(RESPONSES)),
    ("POST", "responses/compact", Compact(RESPONSES)),
    ("POST", "*:generatecontent", Generate(GEMINI)),
    ("POST", "*:streamgeneratecontent", Stream(GEMINI)),
    ("POST", "*:counttokens", History(GEMINI)),
    ("POST", "model/**/invoke", Invoke(None)),
    ("POST", "model/**/invoke-with-response-stream", Invoke(Some(Framing::Chunks))),
    ("POST", "model/**/converse", Converse(None)),
    ("POST", "model/**/converse-stream", Converse(Some(Framing::Binary))),
    ("POST", "model/**/count-tokens", Count),
    (
        "POST",
        "model/**/invoke-with-bidirectional-stream",
        Refuse("the calls in a two-way stream cannot be judged"),
    ),
    (
        "GET POST",
        "{async-invoke,async-invoke/**}",
        Refuse("the calls in output that goes to S3 cannot be judged"),
    ),
    ("POST", "cachedcontents", Cache),
    ("POST", "alpha/search", Search),
    ("GET POST DELETE", "{responses,chat/completions}/**", STORED),
    ("GET", "chat/completions", STORED),
    ("GET POST DELETE", "{batches,batches/**,*:batchgeneratecontent}", BATCH),
    ("GET", "files/{*/content,*:download}", BATCH),
    ("GET", "{models,models/*,models/*/*}", Pass),
    ("GET", "{inference-profiles,inference-profiles/**,foundation-models,foundation-models/**}", Pass),
    ("POST", "{guardrail/**/version/*/apply,guardrail-checks/invoke}", Billed),
    ("POST", "{embeddings,moderations,*:embedcontent,*:batchembedcontents}", Billed),
    ("POST", "{v1,v1beta,openai}/files", Upload),
    ("GET DELETE", "{v1,v1beta,openai}/files/*", Object),
    ("GET PATCH DELETE", "cachedcontents/*", Object),
    ("GET POST DELETE", "{files,files/*,cachedcontents}", Private),
    ("POST", "{uploads,uploads/*/parts,uploads/*/complete,uploads/*/cancel}", Private),
    // A new conversation is empty, or holds only what the agent put there.
    ("POST", "conversations", Creates),
    ("POST", "{containers,filesearchstores,skills,vector_stores}", CreatesIfListed),
    ("POST", "images/{generations,edits,variations}", Billed),
    ("POST", "audio/{speech,transcriptions,translations}", Billed),
];

static ENDINGS: LazyLock<GlobSet> = LazyLock::new(|| {
    let glob = |ending: &str| GlobBuilder::new(&format!("**/{ending}")).literal_separator(true).build();
    let globs = TABLE.iter().map(|(_, ending, _)| glob(ending)).collect::<Result<Vec<_>, _>>();
    globs.and_then(GlobSet::new).expect("the route table is valid")
});

/// `None` for a path that servers could read in different ways.
pub fn normalise(path: &str) -> Option<String> {
    let decoded = percent_decode_str(path).decode_utf8().ok()?;
    let segments: Vec<_> = decoded.split('/').filter(|segment| !segment.is_empty()).collect();
    let is_odd = |segment: &&str| {
        matches!(*segment, "." | "..")
            || segment.contains(|letter: char| letter.is_control() || ";\\?#%".contains(letter))
    };
    (!segments.iter().any(is_odd)).then(|| format!("/{}", segments.join("/")))
}

pub fn classify(method: &Method, as_sent: &str, query: &str) -> Route {
    let Some(path) = normalise(as_sent) else { return Route::Refuse(AMBIGUOUS) };
    let rows = ENDINGS.matches(path.to_lowercase()).into_iter().map(|row| TABLE[row]);
    let kind = rows
        .into_iter()
        .find(|(methods, ..)| methods.split(' ').any(|own| own == method))
        .map(|(.., kind)| kind);
    // Azure goes by the deployment, whatever the body says.
    let deployment = path.split('/').skip_while(|part| !part.eq_ignore_ascii_case("deployments")).nth(1);
    let model = || {
        deployment
            .or_else(|| Some(path.rsplit('/').next()?.rsplit_once(':')?.0))
            .unwrap_or_default()
            .to_owned()
    };
    let wants_events = || {
        url::form_urlencoded::parse(query.as_bytes())
            .any(|(key, value)| matches!(&*key, "alt" | "$alt") && value.eq_ignore_ascii_case("sse"))
    };
    match kind {
        Some(Generate(api)) => Route::Inspect(api, Purpose::Generate { stream: None, model: model() }),
        Some(Stream(api)) => Route::Inspect(
            api,
            Purpose::Generate {
                stream: Some(if wants_events() { Framing::Events } else { Framing::Array }),
                model: model(),
            },
        ),
        Some(History(api)) => Route::Inspect(api, Purpose::History { compacts: false }),
        Some(Compact(api)) => Route::Inspect(api, Purpose::History { compacts: true }),
        Some(kind @ (Invoke(_) | Converse(_) | Count)) => {
            bedrock::model_in(as_sent).map_or(Route::Refuse(AMBIGUOUS), |model| on_bedrock(kind, model))
        }
        Some(Cache) => Route::Inspect(GEMINI, Purpose::Cache),
        Some(Search) => Route::Inspect(RESPONSES, Purpose::Search),
        _ if path == "/" && matches!(*method, Method::GET | Method::HEAD) => Route::Pass,
        Some(Pass) => Route::Pass,
        Some(Private) => Route::Private,
        Some(Refuse(why)) => Route::Refuse(why),
        Some(Billed) => Route::Billed,
        Some(Object) => Route::Object(object_id(&path).to_owned()),
        Some(Creates) => Route::Creates,
        Some(CreatesIfListed) => Route::CreatesIfListed,
        Some(Upload) => Route::Upload,
        None => Route::Unknown,
    }
}

fn on_bedrock(kind: Kind, model: String) -> Route {
    match kind {
        Invoke(_) if bedrock::other_maker(&model).is_some() => Route::Refuse(OTHER_MAKER),
        Invoke(stream) => Route::Inspect(INVOKE, Purpose::Generate { stream, model }),
        Converse(stream) => {
            Route::Inspect(bedrock::converse_for(&model), Purpose::Generate { stream, model })
        }
        _ => Route::Inspect(bedrock::converse_for(&model), Purpose::Count { model, wrapper: None }),
    }
}

/// Whose error shape a client expects, on a route that does not say.
pub fn likely_api(path: &str, headers: &HeaderMap) -> Api {
    let path = path.to_lowercase();
    match classify(&Method::POST, &path, "") {
        Route::Inspect(api, _) => api,
        _ if is_bedrock_route(&path) => CONVERSE,
        _ if headers.contains_key("anthropic-version")
            || path.starts_with("/anthropic/")
            || path.contains("/messages/") =>
        {
            ANTHROPIC
        }
        _ if headers.contains_key("x-goog-api-key")
            || path.starts_with("/gemini/")
            || path.contains("/v1beta/") =>
        {
            GEMINI
        }
        _ => CHAT,
    }
}
