//! The `[auth.oidc]` table, and whom a token's claims name.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::config::identity::Identity;
use crate::config::oidc_client::OidcClient;
use crate::policy::wildcard::wildcard_matches;

/// Google writes its name in a token either way.
const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];
/// The parameters of a request to sign in that toolgate sets itself.
const OWN_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "scope",
    "state",
];
const GITHUB_CLAIMS: [&str; 8] = [
    "repository_owner",
    "repository_owner_id",
    "repository",
    "repository_id",
    "enterprise",
    "enterprise_id",
    "actor_id",
    "workflow_ref",
];
/// Issuers that give a token to anybody, each with the claims besides `sub` that tell one's own from a stranger's.
const SHARED_ISSUERS: [(&str, &[&str]); 15] = [
    ("token.actions.githubusercontent.com", &GITHUB_CLAIMS),
    ("accounts.google.com", &["hd", "email"]),
    (
        "gitlab.com",
        &["namespace_path", "namespace_id", "project_path", "project_id", "groups_direct", "email"],
    ),
    ("agent.buildkite.com", &["organization_slug", "organization_id"]),
    ("app.terraform.io", &["terraform_organization_id", "terraform_organization_name"]),
    ("oidc.vercel.com", &["owner_id", "owner", "project_id"]),
    ("oidc.circleci.com", &["oidc.circleci.com/org-id", "oidc.circleci.com/project-id"]),
    ("api.pulumi.com/oidc", &["org"]),
    ("slack.com", &["https://slack.com/team_id"]),
    ("appleid.apple.com", &["email"]),
    ("login.microsoftonline.com/common/v2.0", &["tid"]),
    ("login.microsoftonline.com/organizations/v2.0", &["tid"]),
    // Both stand for every personal Microsoft account.
    ("login.microsoftonline.com/consumers/v2.0", &["oid"]),
    ("login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0", &["oid"]),
    ("www.facebook.com", &["email"]),
];

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    /// What an agent's token has to be for. The default is `client_id`.
    #[serde(default)]
    pub audience: String,
    /// The provider's client for `toolgate login` and the console. Without it, nobody signs in there.
    client_id: Option<String>,
    /// For a provider that gives even a desktop program a secret, as Google does. The gateway tells it to anybody.
    public_client_secret: Option<String>,
    /// The default is openid, and those of profile, email, offline_access and groups that the provider lists.
    scopes: Option<Vec<String>>,
    /// More for the request to sign in, such as Auth0's `audience`.
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    /// Where `toolgate login` waits for the browser. The default is "http://127.0.0.1/callback", on any free port.
    redirect_url: Option<String>,
    /// A client of its own for the console. The default is `client_id`.
    console_client_id: Option<String>,
    /// The variable that holds the secret of the console's client.
    pub console_secret_env: Option<String>,
    /// The default is found through the issuer's /.well-known/openid-configuration.
    pub jwks_url: Option<String>,
    /// The default is "sub".
    principal_claim: Option<String>,
    /// The default is "groups".
    groups_claim: Option<String>,
    /// The groups of a token without that claim. Left out, such a token is refused where groups matter.
    default_groups: Option<Vec<String>>,
    /// Claims that a token must have, each with its value or a list of values to choose from. `*` is any text.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Value>")]
    required_claims: BTreeMap<String, Accepted>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
struct Accepted(Vec<String>);

impl Oidc {
    pub(super) fn checked<'de, D: Deserializer<'de>>(table: D) -> Result<Option<Self>, D::Error> {
        let mut oidc = Self::deserialize(table)?;
        oidc.settle_clients().map_err(D::Error::custom)?;
        if GOOGLE.iter().any(|own| own.eq_ignore_ascii_case(oidc.issuer.trim().trim_end_matches('/'))) {
            oidc.issuer = GOOGLE[0].to_owned();
        }
        let place = oidc.issuer.trim().to_lowercase();
        let place = place.split_once("://").map_or(&*place, |(_, rest)| rest).trim_end_matches('/');
        let Some((_, claims)) = SHARED_ISSUERS.iter().find(|(own, _)| *own == place) else {
            return Ok(Some(oidc));
        };
        let limits_to_an_owner =
            |name: &&str| oidc.required_claims.get(*name).is_some_and(Accepted::names_an_owner);
        if claims.iter().chain(&["sub"]).any(limits_to_an_owner) {
            return Ok(Some(oidc));
        }
        Err(D::Error::custom(format!(
            "anybody can get a token from the issuer {}; say whose are yours, as in required_claims = {{ {:?} = \"…\" }}, \
             with one of these claims: {}, sub",
            oidc.issuer,
            claims[0],
            claims.join(", "),
        )))
    }

    fn settle_clients(&mut self) -> Result<(), String> {
        for id in self.client_id.iter_mut().chain(&mut self.console_client_id) {
            *id = Some(id.trim().to_owned())
                .filter(|id| !id.is_empty())
                .ok_or("a client's id cannot be empty")?;
        }
        if self.audience.is_empty() {
            self.audience = self
                .client_id
                .clone()
                .ok_or("give `audience`, or a `client_id` for people to sign in with")?;
        }
        if let Some(name) = OWN_PARAMETERS.into_iter().find(|name| self.parameters.contains_key(*name)) {
            return Err(format!("toolgate sets `{name}` itself, so remove it from `parameters`"));
        }
        self.login_client().map(|client| client.loopback_redirect()).transpose()?;
        Ok(())
    }

    pub fn login_client(&self) -> Option<OidcClient> {
        Some(self.client(self.client_id.as_ref()?, self.public_client_secret.clone()))
    }

    pub fn console_client(&self) -> Option<OidcClient> {
        let id = self.console_client_id.as_ref().or(self.client_id.as_ref())?;
        match (&self.console_client_id, &self.console_secret_env) {
            (None, None) => self.login_client(),
            _ => Some(self.client(id, self.console_secret())),
        }
    }

    pub fn console_secret(&self) -> Option<String> {
        let secret = std::env::var(self.console_secret_env.as_ref()?.trim()).ok()?;
        Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty())
    }

    fn client(&self, id: &str, client_secret: Option<String>) -> OidcClient {
        OidcClient {
            issuer: self.issuer.clone(),
            audience: self.audience.clone(),
            client_id: id.to_owned(),
            client_secret,
            scopes: self.scopes.clone(),
            parameters: self.parameters.clone(),
            redirect_url: self.redirect_url.clone(),
        }
    }

    /// What its tokens may have as `iss`.
    pub fn issuers(&self) -> Vec<&str> {
        if self.issuer == GOOGLE[0] { GOOGLE.to_vec() } else { vec![&self.issuer] }
    }

    /// Of a token that has been verified. An error completes the words "the token".
    pub fn identity(&self, claims: &Value, needs_groups: bool) -> Result<Identity, String> {
        let name = self.principal_claim.as_deref().unwrap_or("sub");
        let is_unverified = claims["email_verified"] == false || claims["email_verified"] == "false";
        if is_unverified && (name == "email" || self.required_claims.contains_key("email")) {
            return Err("has an email address that is not verified".to_owned());
        }
        for (name, Accepted(patterns)) in &self.required_claims {
            let values = texts(claim(claims, name)).unwrap_or_default();
            if !values.iter().any(|value| patterns.iter().any(|pattern| wildcard_matches(pattern, value))) {
                return Err(format!("does not have the `{name}` that `required_claims` asks for"));
            }
        }
        let groups =
            self.groups(claims).or_else(|why| if needs_groups { Err(why) } else { Ok(Vec::new()) })?;
        Identity::new(claim(claims, name).as_str().unwrap_or_default(), groups)
            .map_err(|why| format!("has no fit `{name}`: {why}"))
    }

    /// An error where they are not known, since a caller without their groups escapes those groups' limits.
    fn groups(&self, claims: &Value) -> Result<Vec<String>, String> {
        let name = self.groups_claim.as_deref().unwrap_or("groups");
        // Entra's two ways to say that the groups did not fit in.
        let has_more = claims["hasgroups"] == true || claims["hasgroups"] == "true";
        if claims["_claim_names"].get(name).is_some() || (name == "groups" && has_more) {
            return Err(format!(
                "leaves its `{name}` out because there are too many (an overage); have the issuer send only the groups that are assigned to the application"
            ));
        }
        match claim(claims, name) {
            Value::Null => self.default_groups.clone().ok_or_else(|| {
                format!(
                    "has no `{name}` claim, and some settings are for groups; have the issuer send it, or set `default_groups` under [auth.oidc]"
                )
            }),
            groups => texts(groups)
                .filter(|_| !is_malformed(groups))
                .ok_or_else(|| format!("has a `{name}` claim that is not a list of names; have the issuer send a JSON array")),
        }
    }
}

impl Accepted {
    /// A wildcard may stand only within an owner, as in `repo:acme/*` or `*@example.com`.
    fn names_an_owner(&self) -> bool {
        self.0.iter().all(|pattern| match (pattern.split_once('*'), pattern.rsplit_once('*')) {
            (Some((start, _)), Some((_, end))) => start.contains('/') || end.contains('@'),
            _ => true,
        })
    }
}

impl TryFrom<Value> for Accepted {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        texts(&value).filter(|values| !values.is_empty()).map(Self).ok_or(
            r#"write the claim's value, or a list of values; a claim within another has a quoted name, such as "realm.team""#,
        )
    }
}

/// A name with dots is a claim of its own, or else a way into nested ones.
fn claim<'c>(claims: &'c Value, name: &str) -> &'c Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |own, key| &own[key]))
}

/// A lone value is one group. A list that is written as text would match none, and so escape their limits.
fn is_malformed(groups: &Value) -> bool {
    // The parts of a distinguished name are parted by commas too.
    let is_list = |text: &str| text.starts_with('[') || (text.contains([',', ';']) && !text.contains('='));
    groups.is_boolean() || groups.as_str().is_some_and(is_list)
}

/// One plain value or a list of them, as text, since issuers differ on whether an id is a number.
fn texts(value: &Value) -> Option<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text).collect()
}
