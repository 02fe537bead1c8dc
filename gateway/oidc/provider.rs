//! An identity provider, as one of its clients uses it.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::authorization::Authorization;
use super::http::{Endpoint, ProviderError, discovery_document};
use super::issued::IssuedTokens;
use crate::config::{OidcClient, is_protected};
use crate::upstream::Client;

const OFFLINE_ACCESS: &str = "offline_access";
/// Asked for where the provider lists them. Google refuses the last two, and Entra the last.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", OFFLINE_ACCESS, "groups"];
const GOOGLE: &str = "https://accounts.google.com";
const ENTRA_PREFIXES: [&str; 2] = ["https://login.microsoftonline.", "https://sts.windows.net/"];

pub struct Provider<'a> {
    settings: &'a OidcClient,
    client: &'a Client,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
    device_authorization_endpoint: Option<String>,
    revocation_endpoint: Option<String>,
    scopes_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

/// Proof that a person has just signed in. A token that was issued earlier is none, which is why the gateway may
/// give access to the admin port for one.
#[derive(Serialize, Deserialize)]
#[serde(tag = "grant_type")]
pub enum Grant {
    #[serde(rename = "authorization_code")]
    Code { code: String, redirect_uri: String, code_verifier: String },
    #[serde(rename = "urn:ietf:params:oauth:grant-type:device_code")]
    Device { device_code: String, code_verifier: String },
}

#[derive(Deserialize)]
pub struct DeviceCode {
    pub device_code: String,
    pub user_code: String,
    /// Google has a name of its own for it.
    #[serde(alias = "verification_url")]
    pub verification_uri: String,
    pub verification_uri_complete: Option<String>,
    pub expires_in: u64,
    pub interval: Option<u64>,
}

impl Grant {
    pub fn fields(&self) -> Vec<(&str, &str)> {
        match self {
            Self::Code { code, redirect_uri, code_verifier } => vec![
                ("grant_type", "authorization_code"),
                ("code", code.as_str()),
                ("redirect_uri", redirect_uri.as_str()),
                ("code_verifier", code_verifier.as_str()),
            ],
            Self::Device { device_code, code_verifier } => vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
                ("device_code", device_code.as_str()),
                ("code_verifier", code_verifier.as_str()),
            ],
        }
    }
}

impl<'a> Provider<'a> {
    pub async fn discover(settings: &'a OidcClient, client: &'a Client) -> Result<Self, ProviderError> {
        Ok(Self { settings, client, metadata: metadata(&settings.issuer, client).await? })
    }

    pub fn has_device_flow(&self) -> bool {
        self.metadata.device_authorization_endpoint.is_some()
    }

    /// Where the browser goes. `is_lasting` asks for a refresh token too.
    pub fn authorization_url(&self, own: &Authorization, redirect: &str, is_lasting: bool) -> Result<Url> {
        let endpoint =
            self.metadata.authorization_endpoint.as_ref().context("it has no page to sign in on")?;
        ensure!(is_protected(endpoint), "{endpoint} is not https");
        let (scope, state, nonce, challenge) =
            (self.scope(is_lasting), own.state(), own.nonce(), own.challenge());
        let mut fields = vec![
            ("response_type", "code"),
            ("client_id", self.settings.client_id.as_str()),
            ("redirect_uri", redirect),
            ("state", state.as_str()),
            ("nonce", nonce.as_str()),
        ];
        fields.extend(self.request_fields(&scope, &challenge));
        let issuer = self.settings.issuer.as_str();
        // The standard gives a refresh token only after a prompt. At Entra that would need an administrator each time.
        let is_entra = ENTRA_PREFIXES.iter().any(|start| issuer.starts_with(start));
        for (name, value, applies) in
            [("prompt", "consent", !is_entra), ("access_type", "offline", issuer == GOOGLE)]
        {
            if is_lasting && applies && !self.settings.parameters.contains_key(name) {
                fields.push((name, value));
            }
        }
        let mut url = Url::parse(endpoint)?;
        url.query_pairs_mut().extend_pairs(fields);
        Ok(url)
    }

    /// Keycloak can demand PKCE here too.
    pub async fn device_code(&self, own: &Authorization) -> Result<DeviceCode, ProviderError> {
        let endpoint = self.metadata.device_authorization_endpoint.as_deref();
        let endpoint = endpoint.context("it gives out no device codes; sign in with --browser")?;
        let (scope, challenge) = (self.scope(true), own.challenge());
        self.post(endpoint, self.request_fields(&scope, &challenge)).await
    }

    pub async fn redeem(&self, grant: &Grant) -> Result<IssuedTokens, ProviderError> {
        self.tokens(grant.fields()).await
    }

    pub async fn refresh(&self, token: &str) -> Result<IssuedTokens, ProviderError> {
        self.tokens(vec![("grant_type", "refresh_token"), ("refresh_token", token)]).await
    }

    /// False if the provider has no way to.
    pub async fn revoke(&self, token: &str) -> Result<bool, ProviderError> {
        let Some(endpoint) = &self.metadata.revocation_endpoint else { return Ok(false) };
        self.post::<IgnoredAny>(endpoint, vec![("token", token), ("token_type_hint", "refresh_token")])
            .await?;
        Ok(true)
    }

    async fn tokens(&self, fields: Vec<(&str, &str)>) -> Result<IssuedTokens, ProviderError> {
        let endpoint = self.metadata.token_endpoint.as_deref().context("it has no token endpoint")?;
        // Of the parameters, this one is for the token endpoint too.
        let resource = self.settings.parameters.get("resource").map(|own| ("resource", own.as_str()));
        let tokens: IssuedTokens = self.post(endpoint, fields.into_iter().chain(resource).collect()).await?;
        Ok(IssuedTokens { toolgate_login: None, ..tokens })
    }

    async fn post<'f, T: DeserializeOwned>(
        &'f self,
        url: &str,
        mut fields: Vec<(&'f str, &'f str)>,
    ) -> Result<T, ProviderError> {
        let (id, mut authorization) = (self.settings.client_id.as_str(), None);
        let mut methods = self.metadata.token_endpoint_auth_methods_supported.iter().flatten();
        fields.push(("client_id", id));
        match self.settings.client_secret.as_deref() {
            Some(secret) if methods.any(|own| own == "client_secret_post") => {
                fields.push(("client_secret", secret))
            }
            Some(secret) => {
                let pair =
                    [id, secret].map(|own| byte_serialize(own.as_bytes()).collect::<String>()).join(":");
                authorization = format!("Basic {}", STANDARD.encode(pair)).parse().ok();
            }
            None => {}
        }
        Endpoint { url, authorization }.post(&fields, self.client).await
    }

    fn request_fields<'f>(&'f self, scope: &'f str, challenge: &'f str) -> Vec<(&'f str, &'f str)> {
        let usual = [("scope", scope), ("code_challenge", challenge), ("code_challenge_method", "S256")];
        let given = self.settings.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        usual.into_iter().chain(given).collect()
    }

    fn scope(&self, is_lasting: bool) -> String {
        let is_supported = |scope: &&str| match &self.metadata.scopes_supported {
            Some(listed) => listed.iter().any(|own| own == scope),
            None => *scope != "groups",
        };
        let chosen: Vec<&str> = match &self.settings.scopes {
            Some(given) => given.iter().flat_map(|own| own.split_whitespace()).collect(),
            None => USUAL_SCOPES.into_iter().filter(is_supported).collect(),
        };
        let more =
            chosen.into_iter().filter(|own| *own != "openid" && (is_lasting || *own != OFFLINE_ACCESS));
        ["openid"].into_iter().chain(more).collect::<Vec<_>>().join(" ")
    }
}

async fn metadata(issuer: &str, client: &Client) -> Result<Metadata> {
    let metadata: Metadata = serde_json::from_value(discovery_document(issuer, client).await?)
        .context("its openid-configuration cannot be read")?;
    ensure!(
        metadata.issuer == issuer,
        "it calls itself {}; write exactly that as `issuer` under [auth.oidc]",
        metadata.issuer
    );
    Ok(metadata)
}
