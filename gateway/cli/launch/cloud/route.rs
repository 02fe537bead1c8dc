//! What has been decided for one of an agent's base URLs on a cloud.

use super::login::Login;
use super::values::Values;
use crate::agents::cloud_service::CloudService;
use crate::agents::launch::CloudEndpoint;
use crate::proxy::run_protocol::RunTicket;

pub struct CloudRoute<'a> {
    pub cloud: &'a CloudEndpoint,
    /// On the gateway, without a slash at either end.
    pub path: String,
    /// The upstream's.
    pub url: String,
    pub payer: Payer,
    pub values: Values<'a>,
    /// The agent has a key or a token that needs no signing.
    pub has_own_key: bool,
    /// The agent could not work its region out by itself.
    pub needs_region: bool,
    /// If the gateway's configuration does not have it as the run needs it.
    pub upstream: Option<RunUpstream>,
    /// That of a run whose agent has started this one.
    pub outer_ticket: Option<RunTicket>,
    pub warnings: Vec<String>,
}

/// Whose credentials the cloud gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payer {
    Agent,
    Gateway,
    Run,
}

/// An upstream that only one run has.
pub struct RunUpstream {
    pub name: String,
    pub url: String,
    /// Nobody has chosen the address, so it may differ from one request to the next.
    pub follows: Option<CloudService>,
    pub login: Option<Login>,
}

impl RunUpstream {
    pub fn url_for(&self, path: &str) -> String {
        self.follows.and_then(|service| service.address_for_path(path)).unwrap_or_else(|| self.url.clone())
    }
}
