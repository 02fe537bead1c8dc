//! The admin port's errors.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;

use crate::audit::IdError;
use crate::audit::report::ReportError;
use crate::config::Foreign;
use crate::oidc::ProviderError;
use crate::store::StoreError;

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub error: String,
}

pub(super) struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<IdError> for ApiError {
    fn from(error: IdError) -> Self {
        match error {
            IdError::Store(error) => error.into(),
            IdError::NoEvent(_) => Self::not_found(error),
            IdError::Empty(_) | IdError::Ambiguous(_) => Self::bad(error),
        }
    }
}

impl From<ReportError> for ApiError {
    fn from(error: ReportError) -> Self {
        match error {
            ReportError::Store(error) => error.into(),
            ReportError::Backwards | ReportError::TooLarge | ReportError::TooManyRows => Self::bad(error),
        }
    }
}

impl From<ProviderError> for ApiError {
    fn from(error: ProviderError) -> Self {
        match error {
            ProviderError::Refused { .. } => {
                Self::unauthorized(format!("this sign-in has failed: the identity provider says {error}"))
            }
            ProviderError::Unavailable(why) => {
                Self::new(StatusCode::BAD_GATEWAY, format!("cannot use the identity provider: {why}"))
            }
        }
    }
}

impl From<Foreign> for ApiError {
    fn from(foreign: Foreign) -> Self {
        Self::forbidden(foreign)
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        Self::bad(rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad(rejection.body_text())
    }
}

impl IntoResponse for ApiError {
    /// The console finds the problem among the extensions, and makes a page of it.
    fn into_response(self) -> Response {
        let problem = Problem { error: self.message };
        (self.status, axum::Extension(problem.clone()), Json(problem)).into_response()
    }
}
