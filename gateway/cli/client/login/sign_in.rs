//! A stored sign-in, and the tokens that it gives.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};

use super::folder::{LockedLogin, LoginFile, Logins};
use super::record::{AgentToken, Record, Secrets};
use crate::config::OidcClient;
use crate::oidc::{IssuedTokens, Provider, ProviderError};
use crate::upstream::Client;

/// While the last token still works, a provider that is away must not hold up every request.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

/// It holds nothing but its place, so it follows a later `toolgate login` or `logout`.
#[derive(Clone)]
pub struct SignIn {
    file: Arc<LoginFile>,
    client: Arc<Client>,
}

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("your sign-in has ended: {0}; run `toolgate login`")]
    Ended(String),
    /// A later try may work.
    #[error("cannot renew your sign-in: {0}")]
    Unavailable(String),
}

impl From<anyhow::Error> for TokenError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(format!("{error:#}"))
    }
}

impl SignIn {
    /// `client` is called only if there is one.
    pub fn find(gateway: &str, client: impl FnOnce() -> Arc<Client>) -> Option<Self> {
        let file = Logins::of_user().ok()?.file_for(gateway.trim_end_matches('/'));
        file.path.exists().then(|| Self { file: Arc::new(file), client: client() })
    }

    /// In the place of an earlier one, which is not revoked: several providers would end the new one with it.
    pub async fn keep(
        gateway: &str,
        aliases: Vec<String>,
        settings: OidcClient,
        tokens: IssuedTokens,
        client: Arc<Client>,
    ) -> Result<Self> {
        let token = agent_token(&tokens, &settings).with_context(|| settings.lacks_audience())?;
        let logins = Logins::of_user()?;
        // Another gateway may claim this address as an alias, and must not come by these tokens.
        let earlier = logins.file_for(gateway).read().map(|earlier| earlier.gateway);
        let gateway =
            earlier.filter(|earlier| aliases.contains(earlier)).unwrap_or_else(|| gateway.to_owned());
        let file = logins.file_of(&gateway);
        let secrets = Some(Secrets { refresh_token: tokens.refresh_token, login: tokens.toolgate_login });
        let mut record =
            Record { gateway, aliases, client: settings, token, secrets, ended: None, failure: None };
        file.lock().await?.write_to_keyring(&mut record).await?;
        Ok(Self { file: Arc::new(file), client })
    }

    /// One that is good for a while yet. While the provider is away, it is the last one, until that expires.
    pub async fn token(&self) -> Result<AgentToken, TokenError> {
        let (record, now) = (self.record()?, SystemTime::now());
        let (has_just_failed, known) = (record.failure_since(now - RETRY_PAUSE).is_some(), record.token);
        if !known.is_due(now) || (has_just_failed && now < known.expires) {
            return Ok(known);
        }
        match self.renew(&known.secret).await {
            Err(TokenError::Unavailable(_)) if SystemTime::now() < known.expires => Ok(known),
            outcome => outcome,
        }
    }

    /// Another token than `refused`. One try serves all processes that ask at once.
    pub async fn renew(&self, refused: &str) -> Result<AgentToken, TokenError> {
        let (own, refused) = (self.clone(), refused.to_owned());
        // If the caller gives up half-way, a refresh token that the provider has rotated still has to be stored.
        tokio::spawn(async move { own.renew_alone(&refused).await }).await.map_err(|error| anyhow!(error))?
    }

    /// What the admin port needs beside a token, if the gateway has given that.
    pub async fn login_secret(&self) -> Result<Option<String>> {
        let locked = self.file.lock().await?;
        Ok(locked.secrets(&self.record()?).await?.login)
    }

    /// The file that has the refresh token, unless the keyring does.
    pub fn private_file(&self) -> Option<&Path> {
        self.file.read()?.secrets.map(|_| self.file.path.as_path())
    }

    /// Removes it from this machine whatever the provider says, and returns what else could not be done.
    pub async fn end(&self) -> Result<Vec<String>> {
        let (locked, mut warnings) = (self.file.lock().await?, Vec::new());
        let record = self.file.read();
        if let Some(record) = record.as_ref().filter(|record| record.ended.is_none())
            && let Err(error) = self.revoke(&locked, record).await
        {
            warnings.push(format!("the sign-in is not revoked at the identity provider: {error:#}"));
        }
        if !locked.remove().await? && record.is_some_and(|record| record.secrets.is_none()) {
            warnings.push("the keyring has not removed its entry for the service `toolgate`".to_owned());
        }
        Ok(warnings)
    }

    async fn revoke(&self, locked: &LockedLogin<'_>, record: &Record) -> Result<()> {
        let Some(token) = locked.secrets(record).await?.refresh_token else { return Ok(()) };
        let provider = Provider::discover(&record.client, &self.client).await?;
        ensure!(provider.revoke(&token).await?, "it has no way to do that");
        Ok(())
    }

    async fn renew_alone(&self, refused: &str) -> Result<AgentToken, TokenError> {
        let asked = SystemTime::now();
        let locked = self.file.lock().await?;
        let record = self.record()?;
        if record.token.secret != refused && !record.token.is_due(SystemTime::now()) {
            return Ok(record.token);
        }
        if let Some(why) = record.failure_since(asked) {
            return Err(TokenError::Unavailable(why.to_owned()));
        }
        let outcome = self.renew_locked(&locked, Record { failure: None, ..record }).await;
        if let Err(TokenError::Unavailable(why)) = &outcome {
            locked.write(&Record { failure: Some((SystemTime::now(), why.clone())), ..self.record()? })?;
        }
        outcome
    }

    async fn renew_locked(
        &self,
        locked: &LockedLogin<'_>,
        mut record: Record,
    ) -> Result<AgentToken, TokenError> {
        let secrets = locked.secrets(&record).await?;
        let Some(refresh_token) = &secrets.refresh_token else {
            let why = "the identity provider gave no refresh token".to_owned();
            let is_over = SystemTime::now() >= record.token.expires;
            return Err(if is_over { TokenError::Ended(why) } else { TokenError::Unavailable(why) });
        };
        let tokens = match self.refresh(&record.client, refresh_token).await {
            Ok(tokens) => tokens,
            Err(error) if error.is("invalid_grant") => {
                let why = format!("the identity provider says {error}");
                locked.write(&Record { ended: Some(why.clone()), ..record })?;
                return Err(TokenError::Ended(why));
            }
            Err(ProviderError::Unavailable(why)) => {
                return Err(TokenError::Unavailable(format!("the identity provider is away: {why}")));
            }
            Err(error) => {
                let why = format!("the identity provider says {error}; if that lasts, run `toolgate login`");
                return Err(TokenError::Unavailable(why));
            }
        };
        let token = agent_token(&tokens, &record.client);
        record.token = token.clone().unwrap_or(record.token);
        store(locked, &mut record, secrets, tokens.refresh_token).await?;
        token.ok_or_else(|| {
            let remedy = "have it issue signed access tokens for the gateway's `audience`, or run `toolgate login` each time";
            TokenError::Unavailable(format!("the identity provider renews it without an id token; {remedy}"))
        })
    }

    async fn refresh(&self, settings: &OidcClient, token: &str) -> Result<IssuedTokens, ProviderError> {
        Provider::discover(settings, &self.client).await?.refresh(token).await
    }

    fn record(&self) -> Result<Record, TokenError> {
        match self.file.read() {
            Some(Record { ended: Some(why), .. }) => Err(TokenError::Ended(why)),
            Some(record) => Ok(record),
            None if self.file.path.exists() => {
                Err(TokenError::Ended(format!("{} cannot be read", self.file.path.display())))
            }
            None => Err(TokenError::Ended("you have signed out".to_owned())),
        }
    }
}

async fn store(
    locked: &LockedLogin<'_>,
    record: &mut Record,
    old: Secrets,
    next: Option<String>,
) -> Result<()> {
    if next.is_none() || next == old.refresh_token {
        return locked.write(record);
    }
    let was_in_keyring = record.secrets.replace(Secrets { refresh_token: next, ..old }).is_none();
    if was_in_keyring { locked.write_to_keyring(record).await } else { locked.write(record) }
}

fn agent_token(tokens: &IssuedTokens, settings: &OidcClient) -> Option<AgentToken> {
    AgentToken::new(tokens.for_audience(&settings.audience)?, SystemTime::now())
}
