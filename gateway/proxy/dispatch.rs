//! What is done with a request on each kind of route.

use http::Response;

use super::routed::Routed;
use super::routes::{self, Route};
use super::{objects, redaction};
use crate::gate::{Failure, Quotas};
use crate::upstream::Body;
use crate::upstream::cloud::sigv4;

const SHOWS_OTHERS: &str = "with the gateway's key it could show another principal's data";

pub(super) async fn dispatch(request: &mut Routed<'_>, route: Route) -> Result<Response<Body>, Failure> {
    let quotas = Quotas::of(request.config, &request.identity);
    let is_metered = quotas.is_metered();
    let permit = request.gate.rates.admit(&request.identity.principal, quotas).await?;
    if !matches!(route, Route::Inspect(..))
        && let Some(used) = request.gate.uses.of_caller(&request.identity, request.access.as_deref())
    {
        Box::pin(request.gate.note(vec![used])).await;
    }
    let holds_key = request.upstream.key.is_some();
    if !holds_key && sigv4::is_signed(&request.head.headers, &request.target.uri) {
        return Err(Failure::Signed(request.target.name.clone()));
    }
    let is_shared = request.shares_key();
    let is_listed = request.upstream.passes(&request.path);
    let is_post = request.head.method == http::Method::POST;
    let passes_text = match route {
        Route::Billed => !is_metered,
        Route::Upload | Route::Creates => true,
        Route::CreatesIfListed => is_listed,
        Route::Private => is_post && !is_shared && (is_listed || !holds_key),
        _ => false,
    };
    if passes_text {
        Box::pin(redaction::redact(request)).await?;
    }
    let why = match route {
        Route::Inspect(_, purpose) => return request.inspect(purpose, permit).await,
        Route::Billed if is_metered => {
            let why = "this route cannot be held to your models or your budget, so it is refused";
            return request.refuse(Failure::Forbidden(why.to_owned())).await;
        }
        Route::Pass => return request.relay().await,
        Route::Billed => return objects::relay_checked(request).await,
        Route::Upload => return objects::upload(request).await,
        Route::Creates => return objects::create(request).await,
        Route::CreatesIfListed if is_listed => return objects::create(request).await,
        Route::Object(id) if holds_key && objects::has_made(request, &id).await? => {
            return request.relay().await;
        }
        Route::Unknown if is_post && is_listed => return request.relay().await,
        Route::Unknown | Route::CreatesIfListed if is_post => routes::UNKNOWN,
        _ if is_shared => {
            return request
                .refuse(Failure::Forbidden(format!("{SHOWS_OTHERS}, so the route is refused")))
                .await;
        }
        _ if is_listed => return request.relay().await,
        Route::Private | Route::Object(_) if holds_key => SHOWS_OTHERS,
        Route::Private | Route::Object(_) => return request.relay().await,
        Route::Refuse(why) => why,
        Route::Unknown | Route::CreatesIfListed => routes::UNKNOWN,
    };
    let refusal =
        Failure::Route { why, upstream: request.target.name.clone(), pattern: request.path.clone() };
    request.refuse(refusal).await
}
