//! A person's sign-in at the team's identity provider: getting it, keeping it, and renewing its token.

mod flows;
mod folder;
mod keyring;
mod record;
mod redirect;
mod sign_in;

pub use flows::{Flow, Method};
pub use folder::Logins;
pub use sign_in::{SignIn, TokenError};
