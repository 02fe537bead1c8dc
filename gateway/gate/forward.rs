//! The forward phase: the agent's request, and the hidden ones that follow denials.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT_ENCODING, RETRY_AFTER};
use http::{HeaderValue, Method, Response, StatusCode};

use super::context::Context;
use super::failure::Failure;
use super::ledger::Ledger;
use super::redact;
use crate::upstream::{self, Chunks, Encoding, Unreachable};
use crate::wire::json::JsonBuf;
use crate::wire::reply::Unreadable;

/// The agent retries its own requests, and never learns of a hidden one.
const HIDDEN_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const MAX_RETRY_AFTER: Duration = Duration::from_secs(20);
const MAX_ERROR_BYTES: usize = 1 << 20;

/// Sends the history as it stands, and returns a successful response.
pub(super) async fn send(ledger: &mut Ledger<'_>) -> Result<Response<Chunks>, Failure> {
    let context = ledger.context;
    let (is_hidden, _span) = (!ledger.hidden.is_empty(), context.span("forward"));
    let mut delays = HIDDEN_RETRY_DELAYS.into_iter().filter(|_| is_hidden);
    loop {
        let body = redact::outgoing(
            context,
            ledger.history.request,
            ledger.history.body(&ledger.hidden),
            &ledger.blocked_quotes,
        )
        .await;
        let may_drop_reasoning =
            !ledger.history.drops_reasoning && (body.is_some() || ledger.first_reference().is_some());
        let response = tokio::select! {
            biased;
            () = context.stopped() => return Err(Failure::Halted(context.stop().map(|halt| halt.reason).unwrap_or_default())),
            response = post(context, body, is_hidden) => response,
        };
        let failure = match response {
            Ok(response) if response.status().is_success() => {
                return Ok(response.map(|body| body.take_until(context.stopped()).boxed()));
            }
            Ok(response) if response.status().is_redirection() => {
                return Err(Failure::Redirect(context.inbound.target.name.clone()));
            }
            Ok(response) if response.status() == StatusCode::BAD_REQUEST && may_drop_reasoning => {
                let response = read_error(response).await?;
                if context.api.rejects_reasoning(&String::from_utf8_lossy(response.body())) {
                    ledger.drop_reasoning().await?;
                    continue;
                }
                Failure::Provider(Box::new(response.map(upstream::whole)))
            }
            Ok(response) => Failure::Provider(Box::new(response.map(upstream::streamed))),
            Err(unreachable) => unreachable.into(),
        };
        match delays.next().and_then(|usual| retry_delay(&failure, usual)) {
            Some(delay) => tokio::time::sleep(delay).await,
            None => return Err(failure),
        }
    }
}

/// `edited` takes the place of the agent's body.
async fn post(
    context: &Context,
    edited: Option<JsonBuf>,
    is_hidden: bool,
) -> Result<Response<Chunks>, Unreachable> {
    let mut headers = context.inbound.headers.clone();
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if is_hidden {
        // With the same key, the provider would answer with the round that was just denied.
        headers.remove("idempotency-key");
    }
    let body = edited.map_or_else(|| context.inbound.body.clone(), |body| body.into_string().into());
    context.take_off(&body, is_hidden).await;
    let response =
        context.gate.client.send(&context.inbound.target, Method::POST, headers, upstream::whole(body)).await;
    response.map(|response| context.watch(response)).inspect_err(|error| context.note_error(error))
}

async fn read_error(response: Response<Chunks>) -> Result<Response<Bytes>, Failure> {
    let (mut head, body) = response.into_parts();
    let mut body = match Encoding::take(&mut head.headers) {
        Ok(encoding) => encoding.decode(body),
        Err(_) => body,
    };
    let body = upstream::read_to_end(&mut body, MAX_ERROR_BYTES).await?;
    Ok(Response::from_parts(head, body.ok_or(Unreadable::Malformed("its error is past the limit of 1 MiB"))?))
}

fn retry_delay(failure: &Failure, usual: Duration) -> Option<Duration> {
    let Failure::Provider(response) = failure else {
        return matches!(failure, Failure::Unreachable(Unreachable::Failed(..))).then_some(usual);
    };
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    let seconds = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok()
    };
    let delay =
        seconds("retry-after-ms", 0.001).or_else(|| seconds(RETRY_AFTER.as_str(), 1.0)).unwrap_or(usual);
    let may_pass = matches!(response.status().as_u16(), 408 | 409 | 429 | 500..)
        && header("x-should-retry") != Some("false");
    (may_pass && delay <= MAX_RETRY_AFTER).then_some(delay)
}
