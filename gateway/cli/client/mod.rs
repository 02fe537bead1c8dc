//! How a command gets at a gateway or its store, on this machine or another.

mod admin;
mod audit_writer;
mod connector;
mod destination;
mod http;
mod local_gateway;
mod public_keys;
mod secrets;
mod watch;

pub use admin::{AdminClient, ensure_same_configuration};
pub use audit_writer::AuditWriter;
pub use connector::{Connector, parse_url};
pub use destination::Destination;
pub use http::query;
pub use local_gateway::{LocalGateway, START_TIMEOUT, find_or_start};
pub use public_keys::{own_keys, read_keys};
pub use secrets::{KEY_VARIABLE, TOKEN_VARIABLE};
pub use watch::WatchClient;
