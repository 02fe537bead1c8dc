//! How a command gets at a gateway or its store, on this machine or another.

mod admin;
mod audit_writer;
mod browser;
mod connector;
mod credential;
mod destination;
mod handover;
mod http;
mod local_gateway;
mod login;
mod public_keys;
mod secrets;
mod watch;

pub use admin::{AdminClient, ensure_same_configuration};
pub use audit_writer::AuditWriter;
pub use browser::open_in_browser;
pub use connector::{Connector, about, address, parse_url};
pub use credential::{AgentCredential, KEY_HEADER};
pub use destination::Destination;
pub use handover::{
    HANDOVER_VARIABLE, HIDDEN_KEY, close_memory, key_of_variable, replaced, restart_without_secrets,
};
pub use http::query;
pub use local_gateway::{LocalGateway, START_TIMEOUT, find_or_start};
pub use login::{Flow, Logins, Method, SignIn, TokenError};
pub use public_keys::{own_keys, read_keys};
pub use secrets::{KEY_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE, secret};
pub use watch::WatchClient;
