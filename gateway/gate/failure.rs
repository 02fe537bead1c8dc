//! The ways in which a request ends without a reply.

use std::io;
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};

use super::unjudged::Unjudged;
use crate::engine::WorkerError;
use crate::event::{Event, Kind, Refusal, Stamp};
use crate::oidc::TokenRefusal;
use crate::store::StoreError;
use crate::upstream::{self, Body, SendError, Target, UnknownEncoding, Unreachable};
use crate::wire::Api;
use crate::wire::history::InvalidRequest;
use crate::wire::reply::Unreadable;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the request is not valid: {0}")]
    Invalid(#[from] InvalidRequest),
    #[error("the request is past the limit of {0} MiB; `request_mib` under [limits] sets that")]
    TooLarge(usize),
    #[error(
        "other large requests fill the gateway's {0} MiB; try again soon, or raise `large_requests_mib` under [limits]"
    )]
    Crowded(usize),
    #[error("the request cannot be inspected: {0}")]
    RequestEncoding(UnknownEncoding),
    #[error(
        "{why}, so the route is refused; to let it pass unjudged, add pass = [{pattern:?}] under [upstreams.{upstream}]"
    )]
    Route { why: &'static str, upstream: String, pattern: String },
    #[error(
        "the calls of a background response cannot be judged, so it is refused; to let it pass unjudged, add pass = [\"*/responses/*\"] under [upstreams.{0}]"
    )]
    Background(String),
    #[error(
        "the request declares `{0}`, which the provider would run unjudged, and the policy's `refuse_provider_tools` forbids that; turn the tool off in the agent"
    )]
    ProviderTool(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("the identity provider's keys cannot be fetched, so the token cannot be checked; try again")]
    NoIssuerKeys,
    #[error("{0}")]
    Forbidden(String),
    #[error(
        "no response, conversation, file or other stored object `{0}` of yours is known; an admin can list one that is for everybody in the upstream's `shared_ids`"
    )]
    NotYours(String),
    /// With the limit, and how long to wait.
    #[error("the request is past your limit of {0}; try again soon")]
    Busy(String, Duration),
    #[error("the gateway's key for the upstream `{0}` cannot be used: {1}")]
    NoKey(String, String),
    #[error(
        "the request has an AWS signature, which holds only for the gateway's own address; set credentials = \"aws\" under [upstreams.{0}] so that the gateway signs it, or give the agent a Bedrock API key in AWS_BEARER_TOKEN_BEDROCK"
    )]
    Signed(String),
    /// A side request was halted.
    #[error("the request was halted: {0}")]
    Halted(String),
    #[error("{0}, so nothing was released")]
    Store(#[from] StoreError),
    #[error("the history cannot be read: {0}")]
    Worker(#[from] WorkerError),
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("the provider's response broke off: {0}")]
    Broken(#[from] io::Error),
    #[error(
        "the upstream `{0}` redirects, which would lead the agent past the gateway; set its `url` to the final address"
    )]
    Redirect(String),
    #[error("the provider answered {}", .0.get().status())]
    Provider(Box<Unjudged<Response<Body>>>),
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Unreachable(error) => Self::Unreachable(error),
            SendError::NoKey(upstream, why) => Self::NoKey(upstream, why),
        }
    }
}

impl From<TokenRefusal> for Failure {
    fn from(refusal: TokenRefusal) -> Self {
        match refusal {
            TokenRefusal::Invalid(why) => Self::Unauthenticated(format!("the token {why}")),
            TokenRefusal::NoKeys => Self::NoIssuerKeys,
        }
    }
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Provider(response) => response.get().status(),
            Self::Invalid(_) | Self::Signed(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::RequestEncoding(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Route { .. } | Self::Background(_) | Self::ProviderTool(_) | Self::Halted(_) => {
                StatusCode::FORBIDDEN
            }
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Self::NotYours(_) => StatusCode::NOT_FOUND,
            Self::Busy(..) => StatusCode::TOO_MANY_REQUESTS,
            Self::Store(_) | Self::Worker(_) | Self::NoIssuerKeys | Self::Crowded(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Unreachable(Unreachable::TimedOut(..)) => StatusCode::GATEWAY_TIMEOUT,
            Self::Unreachable(_)
            | Self::Unreadable(_)
            | Self::Broken(_)
            | Self::Redirect(_)
            | Self::NoKey(..) => StatusCode::BAD_GATEWAY,
        }
    }

    /// Whether the gateway itself turns the caller away.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Provider(_) => false,
            Self::Crowded(_) | Self::NoIssuerKeys => true,
            _ => self.status().is_client_error(),
        }
    }

    pub fn into_response(self, api: Api) -> Response<Body> {
        if let Self::Provider(response) = self {
            return response.into_inner();
        }
        let mut response = error_response(api, self.status(), &self.to_string());
        response.headers_mut().extend(match self {
            Self::Busy(_, wait) => Some((RETRY_AFTER, HeaderValue::from(wait.as_secs() + 1))),
            Self::Crowded(_) => Some((RETRY_AFTER, HeaderValue::from(1))),
            Self::Unauthenticated(_) => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }

    /// For something that the gateway cannot judge. In observe mode that passes all the same.
    pub fn event(&self, stamp: &Stamp, principal: &str, target: &Target, is_refused: bool) -> Event {
        let refusal = Refusal {
            upstream: target.name.clone(),
            path: target.uri.path().to_owned(),
            status: is_refused.then(|| self.status().as_u16()),
            count: None,
            reason: self.to_string(),
        };
        stamp
            .event(if is_refused { Kind::Refusal(refusal) } else { Kind::Unjudged(refusal) })
            .of_principal(principal)
    }
}

/// The gateway's own error, in the API's shape.
pub fn error_response(api: Api, status: StatusCode, message: &str) -> Response<Body> {
    let mut response =
        Response::new(upstream::whole(api.error_body(status, &format!("toolgate: {message}")).into_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if let Some((name, value)) = api.error_header(status) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
