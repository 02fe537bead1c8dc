//! An agent on a cloud: which upstream leads there, and whose credentials go with its requests.

mod changes;
mod lasting;
mod login;
mod place;
mod route;
mod routing;
mod values;

pub use changes::{Changes, PLACEHOLDER_KEY};
pub use lasting::{LastingRoute, lasting_route};
pub use route::{CloudRoute, Payer, RunUpstream};
pub use routing::{Situation, route_cloud};
