//! The formats of toolgate's own files, as serde reads them and as editors are told of them.

mod auth;
pub mod config_file;
pub mod exception;
mod listing;
mod oidc;
pub mod policy_file;
mod quotas;
mod slack;
mod upstream;
mod values;

pub use auth::Auth;
pub use config_file::{ConfigFile, Mode, Override};
pub use exception::{Lifetime, exception_lines};
pub use listing::{Listed, Listing};
pub use oidc::Oidc;
pub use quotas::{Account, Quota};
pub use slack::{PostedQuestions, SlackTable, SlackUser};
pub use upstream::{Route, UpstreamEntry};
pub use values::Address;

/// JSON Schemas, for editors: of the configuration, and of a policy file.
pub fn schemas() -> [schemars::Schema; 2] {
    let generator = || schemars::generate::SchemaSettings::draft07().into_generator();
    [
        generator().into_root_schema_for::<ConfigFile>(),
        generator().into_root_schema_for::<policy_file::PolicyFile>(),
    ]
}
