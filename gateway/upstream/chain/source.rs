//! A cloud's usual chain of places. Nothing is read or reached before the first fetch.

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustls::pki_types::CertificateDer;

use super::aws::{self, AwsChain};
use super::environment::{Environment, Variables, one_line};
use super::{azure, google};
use crate::upstream::cloud::{Cloud, CredentialSource, Credentials};

pub struct Chain {
    cloud: Cloud,
    url: String,
    variables: Variables,
    extra_roots: Vec<CertificateDer<'static>>,
    aws: AwsChain,
}

impl Chain {
    /// With this process's variables. `url` is the upstream's.
    pub fn new(cloud: Cloud, url: &str, extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self {
            cloud,
            url: url.to_owned(),
            variables: Variables::of_process(),
            extra_roots,
            aws: AwsChain::default(),
        }
    }

    /// An empty value unsets its variable.
    pub fn with_variables<N: Into<String>, V: Into<String>>(
        mut self,
        more: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        more.into_iter().for_each(|(name, value)| self.variables.set(name.into(), value.into()));
        self
    }

    /// The one that AWS's variables or profile name.
    pub async fn region(&self) -> Result<Option<String>> {
        match self.cloud {
            Cloud::Aws => aws::region(&self.environment()).await,
            Cloud::Google | Cloud::Azure => Ok(None),
        }
    }

    /// What a shell prints for `script`, with the chain's variables.
    pub async fn output_of(&self, script: &str) -> Result<Vec<u8>> {
        let output = self.environment().execute("sh".as_ref(), &["-c", script]).await?;
        let said = one_line(&String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "its command ended with {}: {said}", output.status);
        Ok(output.stdout)
    }

    fn environment(&self) -> Environment {
        Environment::new(self.variables.clone(), self.extra_roots.clone())
    }
}

impl CredentialSource for Chain {
    fn fetch(&self) -> BoxFuture<'_, Result<Credentials>> {
        let environment = self.environment();
        let fetching = async move {
            match self.cloud {
                Cloud::Aws => self.aws.fetch(&environment, &self.url).await,
                Cloud::Google => google::fetch(&environment).await,
                Cloud::Azure => azure::fetch(&environment, &self.url).await,
            }
        };
        fetching.boxed()
    }

    fn secrets(&self) -> Vec<String> {
        let names: &[&str] = match self.cloud {
            Cloud::Aws => &aws::SECRET_VARIABLES,
            Cloud::Google => &[],
            Cloud::Azure => &azure::SECRET_VARIABLES,
        };
        names.iter().filter_map(|name| self.variables.get(name)).map(str::to_owned).collect()
    }
}
