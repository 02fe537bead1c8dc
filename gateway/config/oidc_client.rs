//! How toolgate is registered at the team's identity provider.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

const USUAL_REDIRECT: &str = "http://127.0.0.1/callback";

/// A gateway tells anybody the one for `toolgate login`, so that a person needs only the gateway's address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OidcClient {
    pub issuer: String,
    pub audience: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Option<Vec<String>>,
    pub parameters: BTreeMap<String, String>,
    pub redirect_url: Option<String>,
}

impl OidcClient {
    /// Where `toolgate login` waits for the browser.
    pub fn loopback_redirect(&self) -> Result<Url, &'static str> {
        let url = Url::parse(self.redirect_url.as_deref().unwrap_or(USUAL_REDIRECT).trim()).ok();
        let is_loopback = |host: Host<&str>| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        url.filter(|url| url.scheme() == "http" && url.host().is_some_and(is_loopback)).ok_or(
            r#"write `redirect_url` as an address on loopback, such as "http://localhost:8400/callback""#,
        )
    }

    pub fn lacks_audience(&self) -> String {
        format!(
            "the identity provider gives no signed token for the audience {:?}; under [auth.oidc], leave `audience` out to use \
             its id tokens, or ask for that audience with `scopes` or `parameters`",
            self.audience
        )
    }
}
