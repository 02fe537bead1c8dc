//! The configuration and the policies that it lists, as one immutable snapshot.
//!
//! `schema` has the formats of toolgate's files, and `import` reads those of agents. `policy` adds both kinds
//! up to layers, `snapshot` joins those with the other settings, and `live` loads it all again after a change.

mod about;
mod addresses;
mod callers;
mod cases;
mod compaction;
mod declarations;
mod fallbacks;
mod file_stamp;
mod identity;
mod import;
mod live;
mod location;
mod model_names;
pub mod offline;
mod oidc_client;
mod policy;
mod prices;
mod provider_keys;
pub mod repository;
mod schema;
mod settings;
mod slack;
mod snapshot;
mod source;
mod upstreams;

pub use about::{About, Provider};
pub use callers::{Foreign, is_loopback};
pub use cases::{Case, Cases};
pub use declarations::RuleSource;
pub use file_stamp::{FileStamp, file_stamp};
pub use identity::{Audience, BadName, Identity, LOCAL_PRINCIPAL, Role};
pub use live::{Live, Reload};
pub use location::{Location, home};
pub use model_names::ModelNames;
pub use oidc_client::OidcClient;
pub use policy::{AlwaysAllow, is_pack};
pub use schema::policy_file::AnswerPlace;
pub use schema::{Account, Auth, Lifetime, Mode, Oidc, PostedQuestions, Quota, exception_lines, schemas};
pub use settings::{Audit, Fixed, Tls};
pub use slack::{SlackAccess, SlackSettings, is_protected};
pub use snapshot::Config;
pub use source::Invalid;
pub use upstreams::Upstream;
