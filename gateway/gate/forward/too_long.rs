//! Telling a provider's refusal of a history's length from other failures.

use futures_util::StreamExt;
use http::Response;
use http_body_util::BodyExt;

use super::response::MAX_ERROR_BYTES;
use crate::gate::failure::Failure;
use crate::gate::unjudged::Unjudged;
use crate::upstream;
use crate::wire::errors;
use crate::wire::reply::Unreadable;

/// It has to read an error's body, so it hands back a failure that still has that.
pub(in crate::gate) async fn is_too_long(failure: Failure) -> (Failure, bool) {
    match failure {
        Failure::Provider(response) if matches!(response.get().status().as_u16(), 400 | 413 | 422) => {
            let (head, body) = response.into_inner().into_parts();
            match upstream::read_to_end(&mut body.into_data_stream().boxed(), MAX_ERROR_BYTES).await {
                Ok(Some(body)) => {
                    let is_too_long = head.status == 413 || errors::is_too_long(&body);
                    let response = Response::from_parts(head, upstream::whole(body));
                    (Failure::Provider(Box::new(Unjudged::new(response))), is_too_long)
                }
                Ok(None) => (Unreadable::TooLong.into(), false),
                Err(error) => (error.into(), false),
            }
        }
        Failure::Unreadable(Unreadable::Reported(ref error)) => {
            let is_too_long = errors::is_too_long(error);
            (failure, is_too_long)
        }
        _ => (failure, false),
    }
}
