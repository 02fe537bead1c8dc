//! The admin port: health probes, the API that the commands and pages use, and the console.

mod api;
mod approver;
mod audit_log;
mod authenticate;
mod console;
mod error;
mod exceptions;
mod headers;
mod keys;
mod messages;
mod monitoring;
mod people_api;
mod policy;
mod principals;
mod provider_sign_in;
mod query;
mod reads;
mod replicas;
mod return_path;
mod router;
mod service;
mod sign_in;
mod spending;
mod state;
mod viewer;

pub use approver::Approver;
pub use keys::{IssuedKey, NewKey, Revocation, revocation_event};
pub use messages::{Me, SessionKey, SignInLink, Status, StopResponse};
pub use principals::{Erased, Person, Principal, Principals, Switched};
pub use reads::COMMAND_HEADER;
pub use replicas::{ListedReplica, own_report};
pub use router::{handle, router};
pub use service::version_of;
pub use state::Admin;
