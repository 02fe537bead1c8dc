//! Whether a failed request is worth sending again, and when. No I/O.

use std::time::Duration;

use http::StatusCode;
use http::header::RETRY_AFTER;

use crate::gate::failure::Failure;
use crate::upstream::Unreachable;
use crate::wire::errors;
use crate::wire::reply::Unreadable;

const MAX_RETRY_AFTER: Duration = Duration::from_secs(20);

/// How long to wait before the next try, if there is to be one. The provider may ask for another time than `usual`.
pub(in crate::gate) fn retry_delay(failure: &Failure, usual: Duration) -> Option<Duration> {
    let delay = match failure {
        Failure::Provider(response) => asked_delay(response.get(), usual),
        Failure::Unreachable(Unreachable::Failed(..)) => Some(usual),
        Failure::Unreadable(Unreadable::Reported(error)) if errors::is_transient(error) => {
            errors::retry_delay(error).or(Some(usual))
        }
        _ => None,
    };
    delay.filter(|delay| *delay <= MAX_RETRY_AFTER)
}

fn asked_delay<B>(response: &http::Response<B>, usual: Duration) -> Option<Duration> {
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    let seconds = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok()
    };
    let delay =
        seconds("retry-after-ms", 0.001).or_else(|| seconds(RETRY_AFTER.as_str(), 1.0)).unwrap_or(usual);
    let may_pass = matches!(response.status().as_u16(), 408 | 409 | 429 | 500..)
        && header("x-should-retry") != Some("false");
    may_pass.then_some(delay)
}

/// `error` is the body, in lower case.
pub(super) fn is_unknown_model(status: StatusCode, error: &str) -> bool {
    const PHRASES: [&str; 8] = [
        "model_not_found",
        "model not found",
        "unknown model",
        "invalid model",
        "model not exist",
        "not a valid model",
        "model identifier is invalid",
        "with on-demand throughput",
    ];
    (status == StatusCode::NOT_FOUND && (error.contains("model") || error.contains("deployment")))
        || PHRASES.iter().any(|phrase| error.contains(phrase))
}
