//! Where a command works: on this machine's gateway and store, or on the gateway that `--gateway` names.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::OptionFuture;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use url::Url;

use super::admin::AdminClient;
use super::credential::{AgentCredential, as_bearer};
use super::destination::Destination;
use super::http::fetch;
use super::login::{Logins, SignIn};
use super::secrets::{KEY_VARIABLE, TOKEN_VARIABLE, secret};
use super::watch::WatchClient;
use crate::config::{About, Config, Location, is_loopback};
use crate::event::Id;
use crate::gate::{APPROVED_PATH, RunReport, RunWatch};
use crate::server::{DataDir, local_url};
use crate::store::{Events, Store};
use crate::telemetry::Unexported;
use crate::upstream::Client;

const TIMEOUT: Duration = Duration::from_secs(15);
const HOOK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Connector {
    pub location: Location,
    pub url: Option<Url>,
    /// The label of a command that reads people's data.
    pub reading: Option<String>,
}

pub fn parse_url(text: &str) -> Result<Url> {
    let url =
        Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
    url.filter(|url| url.query().is_none() && url.username().is_empty())
        .context("write --gateway or TOOLGATE_URL as https://HOST or http://HOST:PORT")
}

impl Connector {
    /// Without a `gateway`, it is the one that `toolgate login` has remembered, if any.
    pub fn new(location: Location, gateway: Option<String>, reading: Option<String>) -> Result<Self> {
        let gateway =
            gateway.filter(|url| !url.is_empty()).or_else(|| Logins::of_user().ok()?.remembered(&location));
        Ok(Self { url: gateway.map(|url| parse_url(&url)).transpose()?, location, reading })
    }

    /// Of the gateway that `--gateway` names, or else of the one that runs here.
    pub fn gateway_url(&self) -> Option<Url> {
        let local = || local_url(DataDir::of(&self.location).ok()?.admin_address()?, false).parse().ok();
        self.url.clone().or_else(local)
    }

    pub fn sign_in(&self) -> Option<SignIn> {
        SignIn::find(self.gateway_url()?.as_str(), || self.client())
    }

    /// The gateway that `--gateway` names, if it names one.
    pub async fn remote(&self) -> Result<Option<AdminClient>> {
        let Some(url) = &self.url else { return Ok(None) };
        let client = self.client();
        let found = about(&client, url.as_str(), None).await?;
        let admin = address(url, &found, true);
        if let Some(sign_in) =
            self.sign_in().filter(|_| found.login.is_some() && secret(TOKEN_VARIABLE).is_none())
        {
            let signed_in = AdminClient::signed_in(admin, sign_in, client).await?;
            return Ok(Some(AdminClient { reading: self.reading.clone(), ..signed_in }));
        }
        // The token in `data_dir` goes to no other gateway than its own.
        let own = DataDir::of(&self.location).ok().filter(|data_dir| {
            let port = data_dir.admin_address().map(|address| address.port());
            Url::parse(&admin).is_ok_and(|admin| {
                admin.host_str().is_some_and(is_loopback) && admin.port().is_some_and(|own| Some(own) == port)
            })
        });
        let token = secret(TOKEN_VARIABLE).or_else(|| own?.token());
        let token = token.with_context(|| {
            let first = if found.login.is_some() { "run `toolgate login`, or " } else { "" };
            format!("{first}set {TOKEN_VARIABLE} to a key from `toolgate keys create NAME --console`")
        })?;
        Ok(Some(AdminClient { url: admin, token, sign_in: None, client, reading: self.reading.clone() }))
    }

    /// The gateway that `--gateway` names, or else the one that runs here.
    pub async fn admin(&self) -> Result<AdminClient> {
        self.remote().await?.map_or_else(|| AdminClient::require(&DataDir::of(&self.location)?), Ok)
    }

    pub async fn log(&self) -> Result<Box<dyn Events>> {
        Ok(match self.remote().await? {
            Some(remote) => Box::new(remote),
            None => Box::new(self.store()?),
        })
    }

    pub fn store(&self) -> Result<Store> {
        let folder = self.location.data_dir()?;
        ensure!(
            self.url.is_some() || self.location.store()?.is_some() || folder.join(Store::FILE).exists(),
            "there is no store in {}; no gateway has run with this configuration, so name another with --config",
            folder.display()
        );
        self.new_store()
    }

    /// Makes it if there is none.
    pub fn new_store(&self) -> Result<Store> {
        ensure!(
            self.url.is_none(),
            "this command needs the store itself; run it with the gateway's configuration in --config, and without --gateway or TOOLGATE_URL"
        );
        let data_dir = DataDir::create(self.location.data_dir()?)?;
        Store::open(
            data_dir.path(),
            self.location.store()?,
            Some(Arc::new(Unexported::new(data_dir.path()))),
            self.location.signing_key()?,
        )
    }

    /// The gateway that `--gateway` names, if it names one.
    pub async fn destination(&self) -> Result<Option<Destination>> {
        let Some(url) = &self.url else { return Ok(None) };
        let client = self.client();
        let mut found = about(&client, url.as_str(), None).await?;
        let url = address(url, &found, false);
        let credential = AgentCredential::find(&url, || self.sign_in().filter(|_| found.login.is_some()));
        if let Some(credential) = &credential {
            found = about(&client, &url, Some(&credential.current().await?)).await?;
        } else if found.is_admin_port {
            found = about(&client, &url, None).await?;
        }
        Ok(Some(Destination::new(url, found, credential, "the gateway's configuration".to_owned())))
    }

    /// The agents' address of the gateway, as far as that is known without asking it.
    pub fn known_url(&self) -> Result<String> {
        if let Some(url) = &self.url {
            return Ok(url.as_str().trim_end_matches('/').to_owned());
        }
        let config = Config::load(&self.location)?;
        Ok(config.public_url.clone().unwrap_or_else(|| Destination::local(&config, config.fixed.listen).url))
    }

    /// For the gateway at `url`. It needs no network.
    pub fn credential(&self, url: &str) -> Option<AgentCredential> {
        AgentCredential::find(url, || self.sign_in())
    }

    pub fn required_credential(&self, url: &str) -> Result<AgentCredential> {
        self.credential(url).with_context(|| {
            format!("you have no credential for {url}; run `toolgate login`, or save a key with `toolgate token --save`")
        })
    }

    /// What a gateway tells the holder of its key.
    pub async fn about(&self, gateway: &Destination) -> Result<About> {
        let secret = OptionFuture::from(gateway.credential.as_ref().map(AgentCredential::current)).await;
        about(&self.client(), &gateway.url, secret.transpose()?.as_deref()).await
    }

    /// What the gateway at `url` knows of a run with `--no-ask`.
    pub async fn run_report(&self, url: &str, run: Id) -> Result<RunReport> {
        // The gateway needs no key for this, but a proxy before it may.
        let headers = as_bearer(self.credential(url).as_ref()).await.unwrap_or_default();
        fetch(&self.client(), &format!("{url}{}{run}", RunReport::PATH), headers, None).await
    }

    /// What an agent's hook is to print for its `event`. It runs before every call, so it reads no file that it can do without.
    pub async fn approval(&self, agent: &str, event: String) -> Result<serde_json::Value> {
        let url = self.url.as_ref().context("it needs --gateway")?;
        let client =
            if url.scheme() == "https" { self.client() } else { Arc::new(Client::new(Default::default())) };
        let gateway = url.as_str().trim_end_matches('/');
        let headers = as_bearer(self.credential(gateway).as_ref()).await?;
        let url = format!("{gateway}{APPROVED_PATH}{agent}");
        tokio::time::timeout(HOOK_TIMEOUT, fetch(&client, &url, headers, Some(event))).await?
    }

    pub fn watch(&self, gateway: &Destination, run: RunWatch) -> WatchClient {
        WatchClient::new(self.client(), gateway, run)
    }

    pub fn client(&self) -> Arc<Client> {
        Arc::new(Client::new(
            Config::load(&self.location).map(|config| config.fixed.extra_roots.clone()).unwrap_or_default(),
        ))
    }
}

pub async fn about(client: &Client, url: &str, key: Option<&str>) -> Result<About> {
    let mut headers = HeaderMap::new();
    if let Some(key) = key {
        let value =
            format!("Bearer {key}").parse().ok().with_context(|| format!("{KEY_VARIABLE} is not a key"))?;
        headers.insert(AUTHORIZATION, value);
    }
    let (url, asking) = (url.trim_end_matches('/'), format!("{}{}", url.trim_end_matches('/'), About::PATH));
    let about =
        tokio::time::timeout(TIMEOUT, fetch(client, &asking, headers, None)).await.context("it is silent");
    about.flatten().with_context(|| format!("cannot use the gateway at {url}"))
}

/// Of one of the two ports, given the address at which either has answered.
pub fn address(given: &Url, about: &About, is_admin: bool) -> String {
    let mut url = given.clone();
    if about.is_admin_port != is_admin {
        if let Some(stated) = if is_admin { &about.admin_url } else { &about.public_url } {
            return stated.clone();
        }
        // A secret that was meant to travel encrypted does not go in the clear.
        let (port, has_tls) = about.ports[usize::from(is_admin)];
        _ = (url.set_scheme(if has_tls { "https" } else { given.scheme() }), url.set_port(Some(port)));
    }
    url.as_str().trim_end_matches('/').to_owned()
}
