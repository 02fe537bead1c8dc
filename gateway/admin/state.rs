//! What the admin port's handlers share.

use std::net::SocketAddr;
use std::sync::Arc;

use http::{StatusCode, Uri};

use super::error::ApiError;
use super::headers::SIGN_IN;
use crate::config::{LOCAL_PRINCIPAL, Live};
use crate::event::Access;
use crate::gate::Gate;
use crate::oidc::Tokens;
use crate::store::Store;
use crate::telemetry::Attempt;
use crate::templates::template;

pub struct Admin {
    pub live: Arc<Live>,
    pub gate: Arc<Gate>,
    pub store: Arc<Store>,
    pub token: String,
    pub tokens: Tokens,
    /// The agents' port.
    pub listen: SocketAddr,
    pub admin_port: u16,
}

impl Admin {
    pub(super) async fn refuse_disabled(&self, name: &str) -> Result<(), ApiError> {
        if name != LOCAL_PRINCIPAL && self.store.people().is_disabled(name).await? {
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, template!("disabled")));
        }
        Ok(())
    }

    pub(super) async fn note_refusal(&self, uri: Uri, access: Option<Access>, reason: &str) {
        // The rest of a link is its secret.
        let uri = if uri.path().starts_with(SIGN_IN) { Uri::from_static(SIGN_IN) } else { uri };
        let attempt = Attempt { uri, trace: None, principal: None, access: access.map(Arc::new) };
        self.gate.telemetry.note_refusal(&self.store, attempt, StatusCode::UNAUTHORIZED, reason).await;
    }
}
