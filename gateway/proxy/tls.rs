//! TLS for a listener, with a certificate that follows its files.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::config::{FileStamp, Tls, file_stamp};
use crate::upstream::pem;

#[derive(Debug)]
struct Certificate {
    files: Tls,
    /// The last good one, and the files' stamps at the latest attempt.
    loaded: Mutex<(Arc<CertifiedKey>, [FileStamp; 2])>,
}

pub fn acceptor(files: &Tls) -> Result<TlsAcceptor> {
    let stamps = stamps(files);
    let certificate = Certificate { loaded: Mutex::new((load(files)?, stamps)), files: files.clone() };
    let builder = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(certificate))).into())
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (mut loaded, stamps) =
            (self.loaded.lock().unwrap_or_else(PoisonError::into_inner), stamps(&self.files));
        if std::mem::replace(&mut loaded.1, stamps) != stamps {
            match load(&self.files) {
                Ok(renewed) => loaded.0 = renewed,
                // As between the writes of the two files.
                Err(error) => tracing::warn!("keeping the last good certificate: {error:#}"),
            }
        }
        Some(Arc::clone(&loaded.0))
    }
}

fn stamps(files: &Tls) -> [FileStamp; 2] {
    [&files.certificate, &files.key].map(|path| file_stamp(path))
}

fn load(Tls { certificate, key }: &Tls) -> Result<Arc<CertifiedKey>> {
    let chain = pem::certificates(certificate).map_err(anyhow::Error::msg)?;
    let secret = pem::private_key(key).map_err(anyhow::Error::msg)?;
    let certified = CertifiedKey::from_der(chain, secret, &default_provider());
    Ok(certified
        .with_context(|| format!("{} is not the key of {}", key.display(), certificate.display()))?
        .into())
}
