//! Azure's chain, in the order of `DefaultAzureCredential`. The crate has its places, and no such chain.

use std::ffi::OsStr;
use std::io;
use std::process::Output;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, ClientOptions, HttpClient, Request, RetryOptions, Transport};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, AzureDeveloperCliCredential,
    AzureDeveloperCliCredentialOptions, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions, Executor, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
    UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use bytes::Bytes;
use tokio::time::timeout;

use super::environment::{Environment, METADATA_TIME, one_line};
use crate::upstream::cloud::Credentials;

pub(super) const SECRET_VARIABLES: [&str; 2] = ["AZURE_CLIENT_SECRET", "IDENTITY_HEADER"];
const SELECTION: &str = "AZURE_TOKEN_CREDENTIALS";
/// With the names by which that variable selects each.
const PLACES: [(Place, [&str; 2]); 5] = [
    (Place::ClientSecret, ["prod", "EnvironmentCredential"]),
    (Place::WorkloadIdentity, ["prod", "WorkloadIdentityCredential"]),
    (Place::ManagedIdentity, ["prod", "ManagedIdentityCredential"]),
    (Place::Cli, ["dev", "AzureCliCredential"]),
    (Place::DeveloperCli, ["dev", "AzureDeveloperCliCredential"]),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    ClientSecret,
    WorkloadIdentity,
    ManagedIdentity,
    Cli,
    DeveloperCli,
}

/// `url` is the upstream's.
pub(super) async fn fetch(environment: &Environment, url: &str) -> Result<Credentials> {
    let variables = &environment.variables;
    let is_selected = |names: &[&str; 2]| names.iter().any(|name| variables.is(SELECTION, name));
    let places = PLACES.iter().filter(|(_, names)| variables.get(SELECTION).is_none() || is_selected(names));
    let places: Vec<_> = places.map(|(place, _)| *place).collect();
    ensure!(
        !places.is_empty(),
        "{SELECTION} has to be `prod`, `dev`, or the name of a credential such as AzureCliCredential"
    );
    let (domain, _) = national_cloud(url);
    let (scope, mut failures) = (format!("https://cognitiveservices.{domain}/.default"), String::new());
    for &place in &places {
        let is_guess = match place {
            Place::ClientSecret | Place::WorkloadIdentity => false,
            Place::ManagedIdentity => variables.get("IDENTITY_ENDPOINT").is_none() && places.len() > 1,
            Place::Cli | Place::DeveloperCli => true,
        };
        let asking = token(environment, url, place, &scope);
        let found = match place {
            Place::ManagedIdentity if is_guess => timeout(METADATA_TIME, asking)
                .await
                .ok()
                .context("the metadata service does not answer")
                .flatten(),
            _ => asking.await,
        };
        match found {
            Ok(Some(credentials)) => return Ok(credentials),
            Ok(None) => {}
            Err(error) if is_guess => failures += &format!(" ({error:#})"),
            // The next place would be somebody else's identity.
            Err(error) => return Err(error),
        }
    }
    bail!(
        "no Azure credentials are found; run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET{failures}"
    )
}

/// `None` if the place is not set up.
async fn token(
    environment: &Environment,
    url: &str,
    place: Place,
    scope: &str,
) -> Result<Option<Credentials>> {
    let Some(credential) = open(environment, url, place)? else { return Ok(None) };
    let token = credential.get_token(&[scope], None).await.map_err(|error| {
        let text = error.to_string();
        one_line(text.split("\nTo troubleshoot").next().unwrap_or_default())
    })?;
    Ok(Some(Credentials::token(token.token.secret().to_owned(), Some(token.expires_on.unix_timestamp()))))
}

/// Each is made anew, since it would keep a token that has been refused.
fn open(environment: &Environment, url: &str, place: Place) -> Result<Option<Arc<dyn TokenCredential>>> {
    let get = |name| environment.variables.get(name).map(str::to_owned);
    let need = |name| {
        get(name).with_context(|| format!("{name} is not set, and the other variables of Azure need it"))
    };
    let client_options = client_options(environment, url);
    let executor = || Some(Arc::new(environment.clone()) as Arc<dyn Executor>);
    Ok(Some(match place {
        Place::ClientSecret => {
            let Some(secret) = get("AZURE_CLIENT_SECRET") else {
                ensure!(
                    get("AZURE_CLIENT_CERTIFICATE_PATH").is_none(),
                    "AZURE_CLIENT_CERTIFICATE_PATH is not supported; unset it, and sign in with `az login --service-principal`"
                );
                return Ok(None);
            };
            let options = Some(ClientSecretCredentialOptions { client_options });
            ClientSecretCredential::new(
                &need("AZURE_TENANT_ID")?,
                need("AZURE_CLIENT_ID")?,
                secret.into(),
                options,
            )?
        }
        Place::WorkloadIdentity => {
            let Some(path) = get("AZURE_FEDERATED_TOKEN_FILE") else { return Ok(None) };
            WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                client_id: Some(need("AZURE_CLIENT_ID")?),
                tenant_id: Some(need("AZURE_TENANT_ID")?),
                token_file_path: Some(path.into()),
            }))?
        }
        Place::ManagedIdentity => ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
            user_assigned_id: get("AZURE_CLIENT_ID").map(UserAssignedId::ClientId),
            client_options,
        }))?,
        Place::Cli => AzureCliCredential::new(Some(AzureCliCredentialOptions {
            executor: executor(),
            tenant_id: get("AZURE_TENANT_ID"),
            subscription: None,
        }))?,
        Place::DeveloperCli => AzureDeveloperCliCredential::new(Some(AzureDeveloperCliCredentialOptions {
            executor: executor(),
            tenant_id: get("AZURE_TENANT_ID"),
        }))?,
    }))
}

fn client_options(environment: &Environment, url: &str) -> ClientOptions {
    let mut cloud = CustomConfiguration::default();
    let authority = environment.variables.get("AZURE_AUTHORITY_HOST").unwrap_or(national_cloud(url).1);
    cloud.authority_host =
        if authority.contains("://") { authority.to_owned() } else { format!("https://{authority}") };
    let client = environment.redirecting("http://169.254.169.254/", "AZURE_POD_IDENTITY_AUTHORITY_HOST");
    ClientOptions {
        transport: Some(Transport::new(Arc::new(client))),
        retry: RetryOptions::none(),
        cloud: Some(Arc::new(cloud.into())),
        ..ClientOptions::default()
    }
}

/// Its domain, and where one signs in to it.
fn national_cloud(url: &str) -> (&'static str, &'static str) {
    let host =
        url::Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let national = [("azure.us", "login.microsoftonline.us"), ("azure.cn", "login.chinacloudapi.cn")];
    let national = national.into_iter().find(|(domain, _)| host.ends_with(domain));
    national.unwrap_or(("azure.com", "login.microsoftonline.com"))
}

#[async_trait]
impl HttpClient for Environment {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let own = http::Request::builder().method(request.method().as_str()).uri(request.url().as_str());
        let own = request
            .headers()
            .iter()
            .fold(own, |own, (name, value)| own.header(name.as_str(), value.as_str()));
        let response = async { self.send(own.body(Bytes::from(request.body()))?).await }.await;
        // With the kind `Io` the crate would try again for over a minute.
        let response = response
            .map_err(|error| azure_core::Error::with_message(ErrorKind::Other, format!("{error:#}")))?;
        Ok(AsyncRawResponse::from_bytes(
            response.status().as_u16().into(),
            Headers::new(),
            response.into_body(),
        ))
    }
}

#[async_trait]
impl Executor for Environment {
    async fn run(&self, program: &OsStr, arguments: &[&OsStr]) -> io::Result<Output> {
        self.execute(program, arguments).await
    }
}
