//! Which upstream a request's path names, and the configuration that holds for it. No I/O.

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use http::header::UPGRADE;
use http::request::Parts;
use http::uri::Authority;

use super::routes;
use crate::config::{Config, Identity, Upstream};
use crate::gate::Failure;
use crate::sandbox::relay::RELAY_HEADER;
use crate::upstream::Target;
use crate::wire::history::InvalidRequest;

/// Before the upstream's name, this stands for `x-toolgate-ask: never`, as not every agent takes headers.
pub const NO_ASK_PREFIX: &str = "/~no-ask";

/// The configuration as it holds for the caller, with the packs that the request names.
pub(super) fn config_for(
    config: Arc<Config>,
    identity: &Identity,
    head: &Parts,
) -> Result<Arc<Config>, Failure> {
    let mut view = config.for_caller(identity);
    let stated = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    // A sandbox's relay is one more way to the gateway.
    for name in ["host", RELAY_HEADER] {
        let authority = stated(name).and_then(|text| text.parse::<Authority>().ok());
        let by = |own: Authority| view.addresses_by(&own.host().to_ascii_lowercase(), own.port_u16());
        if let Some(addresses) = authority.and_then(by) {
            view.to_mut().addresses = addresses;
        }
    }
    if let Some(mode) = stated("x-toolgate-sandbox") {
        let added = view.to_mut().add_pack(mode, stated("x-toolgate-writable").unwrap_or_default());
        added.map_err(|invalid| InvalidRequest(invalid.to_string()))?;
    }
    for names in head.headers.get_all("x-toolgate-pack") {
        for name in
            String::from_utf8_lossy(names.as_bytes()).split(',').filter(|name| !name.trim().is_empty())
        {
            view.to_mut().add_pack(name, "").map_err(|invalid| InvalidRequest(invalid.to_string()))?;
        }
    }
    Ok(if let Cow::Owned(own) = view { Arc::new(own) } else { config })
}

/// The upstream's name in a path, and what follows it.
pub(super) fn split_upstream(path: &str) -> (String, &str) {
    let whole = path.trim_start_matches(NO_ASK_PREFIX).trim_start_matches('/');
    let (name, rest) = whole.split_at(whole.find('/').unwrap_or(whole.len()));
    (percent_encoding::percent_decode_str(name).decode_utf8_lossy().to_lowercase(), rest)
}

/// Also returns what follows the upstream's name.
pub(super) fn locate<'c>(
    config: &'c Config,
    head: &Parts,
) -> Result<(&'c Upstream, Target, String), (StatusCode, String)> {
    if head
        .headers
        .get(UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        return Err((
            StatusCode::UPGRADE_REQUIRED,
            "calls on a WebSocket cannot be judged, and no setting lets one pass; use HTTP".to_owned(),
        ));
    }
    let (name, path) = split_upstream(head.uri.path());
    let Some(upstream) = config.upstreams.get(&name) else {
        let known = config.upstreams.keys().map(|name| format!("/{name}")).collect::<Vec<_>>().join(", ");
        return Err((
            StatusCode::NOT_FOUND,
            format!(
                "a path has to start with an upstream's name ({known}); mend the agent's base URL, or add one under [upstreams]"
            ),
        ));
    };
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let uri = format!("{}{path}{query}", upstream.url)
        .parse()
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("the URL is not valid: {error}")))?;
    Ok((
        upstream,
        Target { name, uri, timeout: upstream.timeout },
        routes::normalise(path).unwrap_or_default(),
    ))
}
