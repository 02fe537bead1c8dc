//! Reading where an agent's own settings send it, and pointing it at the gateway without writing to them.

mod about;
mod asking;
mod base_urls;
mod billing;
mod bypass;
mod cloud;
mod detect;
mod fixed;
mod helper;
mod linked_copy;
mod plan;
mod settings;

pub use base_urls::{BaseUrl, ConfiguredUrl, find_base_urls, keys};
pub use billing::Billing;
pub use bypass::ensure_no_bypass;
pub use cloud::{
    CloudRoute, LastingRoute, PLACEHOLDER_KEY, Payer, RunUpstream, Situation, lasting_route, route_cloud,
};
pub use fixed::{fixed_address, uses_credential_helper};
pub use helper::{HelperCommand, helper_for};
pub use plan::Plan;
pub use settings::{Settings, lookup, put};
