//! A person at the admin port, and what their role lets them do.

use std::time::Duration;

use super::error::ApiError;
use crate::config::{Identity, Role};
use crate::event::Id;
use crate::store::{Credential, CredentialKind};

const LINK_LIFETIME: Duration = Duration::from_mins(2);

pub(super) struct Viewer {
    pub identity: Identity,
    pub role: Role,
    /// What they have proved that with, for the log.
    pub via: &'static str,
    /// The console key or the browser's sign-in, if it was one of those.
    pub credential: Option<Credential>,
    /// Their member id, if Slack has vouched for them.
    pub slack_user: Option<String>,
}

impl Viewer {
    /// The one principal whose data they see. `None` if they see everyone's.
    pub fn scope(&self) -> Option<&str> {
        (self.role == Role::Member).then_some(&self.identity.principal)
    }

    pub fn require(&self, role: Role) -> Result<(), ApiError> {
        let who = if role == Role::Admin { "an admin" } else { "an auditor or an admin" };
        (self.role >= role)
            .then_some(())
            .ok_or_else(|| ApiError::forbidden(format!("only {who} can do that")))
    }

    /// To change something of a principal's, one has to be that principal or an admin.
    pub fn require_owner_or_admin(&self, principal: &str) -> Result<(), ApiError> {
        if self.identity.principal == principal { Ok(()) } else { self.require(Role::Admin) }
    }

    /// What the log calls their credential.
    pub fn credential_name(&self) -> String {
        self.credential.as_ref().map_or_else(|| self.via.replace(' ', "-"), Credential::name_in_log)
    }

    pub fn browser(&self) -> Option<Id> {
        self.credential.as_ref().filter(|own| own.kind == CredentialKind::Browser).map(|own| own.id)
    }

    /// A browser's, or that of `toolgate login`.
    pub fn sign_in(&self) -> Option<Id> {
        self.credential.as_ref().filter(|own| own.kind != CredentialKind::Console).map(|own| own.id)
    }

    /// A link that signs a browser in as them.
    pub fn new_link(&self) -> Credential {
        let link = Credential::new(CredentialKind::Link, &self.identity.principal, Some(LINK_LIFETIME));
        Credential {
            groups: self.identity.groups.clone(),
            parent: self.credential.as_ref().map(|key| key.id),
            issuer: self.credential.as_ref().and_then(|own| own.issuer.clone()),
            ..link
        }
    }
}
