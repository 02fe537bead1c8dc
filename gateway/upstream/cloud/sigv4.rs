//! AWS's Signature Version 4: telling a client's, and making the gateway's.

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use futures_util::FutureExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, Request, Uri};
use reqsign_aws_v4::{PercentEncodingMode, RequestSigner};
use reqsign_core::SignRequest;

use super::credentials::AwsKeys;
use super::crypto::signing_context;
use super::hosts::{AwsHost, AwsService, is_bedrock_route, without_default_port};
use crate::upstream::body::Payload;

const API_KEY_PREFIXES: [&str; 2] = ["ABSK", "bedrock-api-key-"];
/// Another provider's key, and an identity provider's token.
const FOREIGN_PREFIXES: [&str; 2] = ["sk-", "eyJ"];

/// Such a signature is for the gateway's own address, so no provider could take it.
pub fn is_signed(headers: &HeaderMap, uri: &Uri) -> bool {
    let is_signature =
        |pair: &str| pair.split('=').next().is_some_and(|name| name.eq_ignore_ascii_case("x-amz-signature"));
    headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"))
        || uri.query().is_some_and(|query| query.split('&').any(is_signature))
}

/// The client's Bedrock API key with its header, which take the place of a signature. The clients of other makers' APIs
/// have to send some key, so on those routes only one of Bedrock's form counts.
pub(super) fn api_key<'h>(headers: &'h HeaderMap, uri: &Uri) -> Option<(&'static str, &'h str)> {
    let text = |name| headers.get(name)?.to_str().ok();
    let bearer = text("authorization").and_then(|value| value.split_once(' '));
    let bearer =
        bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key.trim());
    let starts = |key: &str, prefixes: [&str; 2]| prefixes.iter().any(|prefix| key.starts_with(prefix));
    let is_bedrocks = |key: &&str| starts(key, API_KEY_PREFIXES);
    let bearer = bearer
        .filter(|key| is_bedrocks(key) || (is_bedrock_route(uri.path()) && !starts(key, FOREIGN_PREFIXES)));
    bearer
        .map(|key| ("authorization", key))
        .or_else(|| Some(("x-api-key", text("x-api-key").filter(is_bedrocks)?)))
}

/// `headers` are the client's. Behind a host that does not say, Bedrock and Mantle both serve OpenAI's routes.
pub(super) fn service_for(upstream: &str, uri: &Uri, headers: &HeaderMap) -> AwsService {
    let in_scope = || {
        let (scope, _) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once("/aws4_request")?;
        AwsService::named(scope.rsplit('/').next()?)
    };
    let by_route = || match uri.path().contains("/openai/") && !upstream.contains("mantle") {
        true => AwsService::Bedrock,
        false if upstream == "anthropic-aws" => AwsService::Anthropic,
        false => AwsService::Mantle,
    };
    match AwsHost::of(uri) {
        Some(host) => host.service,
        None if is_bedrock_route(uri.path()) => AwsService::Bedrock,
        None => in_scope().unwrap_or_else(by_route),
    }
}

/// Signs the address, the body and few headers, since a proxy on the way may change others.
pub(super) fn sign(
    request: &mut Request<Payload>,
    keys: &AwsKeys,
    service: AwsService,
    region: &str,
) -> Result<()> {
    if let Some(uri) = without_default_port(request.uri()) {
        *request.uri_mut() = uri;
    }
    let Payload::Whole(body) = request.body() else {
        anyhow::bail!("a body that is still arriving cannot be signed")
    };
    let mut signed = Request::builder()
        .method(request.method())
        .uri(as_aws_reads(request.uri())?)
        .header("x-amz-content-sha256", hex::encode(digest(&SHA256, body)));
    for (name, value) in request.headers() {
        // AWS refuses an `x-amz-` header that is not signed. The client's are gone, so these are the holder's.
        if name == CONTENT_TYPE || name.as_str().starts_with("x-amz-") {
            signed = signed.header(name, value);
        }
    }
    let (mut head, ()) = signed.body(())?.into_parts();
    RequestSigner::new(service.name(), region)
        .with_percent_encoding_mode(PercentEncodingMode::Double)
        .sign_request(&signing_context(), &mut head, Some(&keys.into()), None)
        .now_or_never()
        .context("signing waits for something")??;
    head.headers.remove(HOST);
    request.headers_mut().extend(head.headers);
    Ok(())
}

/// AWS checks a signature against the path without its empty segments, which a base URL's last slash makes.
fn as_aws_reads(uri: &Uri) -> Result<Uri> {
    let mut path = uri.path().to_owned();
    while path.contains("//") {
        path = path.replace("//", "/");
    }
    let mut parts = uri.clone().into_parts();
    let query = uri.query().map(|query| format!("?{}", query.replace('+', "%20"))).unwrap_or_default();
    parts.path_and_query = Some((path + &query).parse()?);
    Ok(Uri::from_parts(parts)?)
}
