//! Taking secrets out of a request that passes uninspected, such as one for embeddings or an upload.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};

use super::routed::Routed;
use crate::config::Mode;
use crate::conversation::secrets::record_key;
use crate::event::Redaction;
use crate::gate::{Failure, stored_values};
use crate::policy::secrets::Handling;
use crate::policy::secrets::bodies::{Body, is_binary};
use crate::wire::history::InvalidRequest;

/// This much of a body tells whether it is text.
const FIRST_BYTES: usize = 256 << 10;
/// A smaller one is searched on its connection's thread.
const QUICK_BYTES: usize = 64 << 10;

/// Leaves the request with the body that is to be sent. Text past the limit of a request is refused, as it cannot be searched.
pub(super) async fn redact(request: &mut Routed<'_>) -> Result<(), Failure> {
    let (config, headers) = (request.config.for_caller(&request.identity), &request.head.headers);
    let secrets = config.secrets.clone();
    if !secrets.is_on() || request.body.is_none() {
        return Ok(());
    }
    let is_enforced = secrets.handling == Handling::Redact && config.mode != Mode::Observe;
    let header =
        |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let (content_type, is_encoded) = (header(CONTENT_TYPE.as_str()), headers.contains_key(CONTENT_ENCODING));
    // These have told the provider their size beforehand.
    let keeps_length = header("x-goog-upload-command").contains("upload") || request.path.ends_with("/parts");
    let fits = request.length().is_some_and(|length| length <= request.config.max_request_bytes);
    if !fits && (!is_enforced || (!is_encoded && starts_as_binary(request).await?))
        || (is_encoded && !is_enforced)
    {
        return Ok(());
    }
    let (sent, principal) = (request.read_whole().await?, request.identity.principal.clone());
    let stored = request.gate.store.recall(vec![record_key(&principal)]).await?.pop();
    let (own, is_quick) = (sent.clone(), sent.len() <= QUICK_BYTES && stored.is_none());
    let search = move || {
        let known = stored.map(|record| stored_values(&record.value, &record.principal));
        Body { bytes: &own, content_type: &content_type, keeps_length }
            .redacted(secrets.scanner(known.as_ref()))
    };
    let redacted = if is_quick { search() } else { request.gate.workers().run(&principal, search).await? };
    let mut body = sent;
    if let Some((bytes, placeholders)) = redacted {
        let event = request.config.stamp.in_trace(request.span.ids()).event(Redaction { placeholders });
        request.gate.note(vec![event.of_principal(&principal).into()]).await;
        if is_enforced {
            body = bytes.into();
        }
    }
    request.head.headers.insert(CONTENT_LENGTH, body.len().into());
    *request.body = Some(stream::iter([Ok(body)]).boxed());
    Ok(())
}

/// False for a short body, which is searched whatever it holds. What is read is put back.
async fn starts_as_binary(request: &mut Routed<'_>) -> Result<bool, Failure> {
    let (Some(body), mut start) = (request.body.as_mut(), Vec::new()) else { return Ok(false) };
    let broken = |error| InvalidRequest(format!("its body cannot be read: {error}"));
    let mut has_ended = false;
    while start.len() < FIRST_BYTES && !has_ended {
        let chunk = body.try_next().await.map_err(broken)?;
        has_ended = chunk.is_none();
        start.extend_from_slice(&chunk.unwrap_or_default());
    }
    let is_binary = !has_ended && is_binary(&start);
    let rest = stream::iter(request.body.take().filter(|_| !has_ended)).flatten();
    *request.body = Some(stream::iter([Ok(Bytes::from(start))]).chain(rest).boxed());
    Ok(is_binary)
}
