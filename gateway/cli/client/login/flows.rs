//! The two ways in which a person signs in from a terminal.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::process::Child;

use super::redirect::RedirectListener;
use crate::cli::client::browser::{has_browser, open_in_browser};
use crate::config::OidcClient;
use crate::event::shown;
use crate::oidc::{Authorization, Endpoint, Grant, IssuedTokens, Provider, ProviderError};
use crate::store::new_secret;
use crate::upstream::Client;

const TIME_TO_SIGN_IN: Duration = Duration::from_mins(15);
/// The standard's pause between two polls, and what `slow_down` adds to it.
const POLL_PAUSE: Duration = Duration::from_secs(5);
const MAX_FAILED_POLLS: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// The browser, or a device code if none opens.
    Either,
    Browser,
    Device,
}

pub struct Flow<'a> {
    pub settings: &'a OidcClient,
    pub client: &'a Client,
    /// Where the gateway redeems the code. Without that the provider is asked, and the admin commands do not work.
    pub redeem_url: Option<String>,
}

impl Flow<'_> {
    pub async fn run(&self, method: Method) -> Result<IssuedTokens> {
        let provider = Provider::discover(self.settings, self.client).await?;
        let may_use_device = method == Method::Either && provider.has_device_flow();
        let begins_with_device = method == Method::Device || (may_use_device && !has_browser());
        if !begins_with_device && let Some(tokens) = self.by_browser(&provider, may_use_device).await? {
            return Ok(tokens);
        }
        self.by_device(&provider).await
    }

    /// `None` if no browser opens and it `may_give_up`.
    async fn by_browser(&self, provider: &Provider<'_>, may_give_up: bool) -> Result<Option<IssuedTokens>> {
        let listener =
            RedirectListener::bind(self.settings.loopback_redirect().map_err(|why| anyhow!(why))?).await?;
        let own = Authorization(new_secret());
        let url = provider.authorization_url(&own, listener.url.as_str(), true)?;
        let browser = has_browser().then(|| open_in_browser(url.as_str())).flatten();
        match browser {
            None if may_give_up => return Ok(None),
            None => eprintln!("To sign in, open this in a browser on this machine:\n  {url}"),
            Some(_) => {
                eprintln!("Sign in in your browser. If none opens, open this, or use --device:\n  {url}")
            }
        }
        let callback = tokio::select! {
            callback = listener.callback(&own) => callback?,
            true = fails(browser), if may_give_up => return Ok(None),
            () = tokio::time::sleep(TIME_TO_SIGN_IN) => bail!("nobody has signed in in time"),
        };
        let (redirect_uri, code_verifier) = (listener.url.to_string(), own.verifier());
        let tokens = self
            .redeem(provider, &Grant::Code { code: callback.code()?, redirect_uri, code_verifier })
            .await?;
        ensure!(own.has_led_to(&tokens), "it has given no id token for this sign-in");
        Ok(Some(tokens))
    }

    async fn by_device(&self, provider: &Provider<'_>) -> Result<IssuedTokens> {
        let own = Authorization(new_secret());
        let code = provider.device_code(&own).await?;
        let page = code.verification_uri_complete.as_ref().unwrap_or(&code.verification_uri);
        eprintln!("To sign in, open this on any device:\n  {}", shown(page));
        eprintln!("Your code is {}", shown(&code.user_code));
        let deadline = SystemTime::now() + Duration::from_secs(code.expires_in).min(2 * TIME_TO_SIGN_IN);
        let mut pause = code.interval.map_or(POLL_PAUSE, |seconds| Duration::from_secs(seconds.clamp(1, 60)));
        let grant = Grant::Device { device_code: code.device_code, code_verifier: own.verifier() };
        let mut failures = 0;
        loop {
            tokio::time::sleep(pause).await;
            match self.redeem(provider, &grant).await {
                Err(error) if error.is("authorization_pending") => failures = 0,
                Err(error) if error.is("slow_down") => pause += POLL_PAUSE,
                Err(ProviderError::Unavailable(_)) if failures < MAX_FAILED_POLLS => failures += 1,
                outcome => return Ok(outcome?),
            }
            deadline.duration_since(SystemTime::now()).ok().context("nobody has entered the code in time")?;
        }
    }

    async fn redeem(&self, provider: &Provider<'_>, grant: &Grant) -> Result<IssuedTokens, ProviderError> {
        match &self.redeem_url {
            Some(url) => Endpoint { url, authorization: None }.post(&grant.fields(), self.client).await,
            None => provider.redeem(grant).await,
        }
    }
}

async fn fails(browser: Option<Child>) -> bool {
    let Some(mut browser) = browser else { return true };
    !browser.wait().await.is_ok_and(|status| status.success())
}
