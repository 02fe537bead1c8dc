//! The variables by which agents and people prove who they are to a gateway.

/// For an agent. `run` gives it a relay's pass there instead.
pub const KEY_VARIABLE: &str = "TOOLGATE_KEY";
/// For a person. No agent gets it.
pub const TOKEN_VARIABLE: &str = "TOOLGATE_TOKEN";
/// Where the gateway is.
pub const URL_VARIABLE: &str = "TOOLGATE_URL";

pub fn secret(variable: &str) -> Option<String> {
    Some(std::env::var(variable).ok()?.trim().to_owned()).filter(|secret| !secret.is_empty())
}
