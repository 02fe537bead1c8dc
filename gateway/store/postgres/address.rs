//! A PostgreSQL URL, with libpq's meanings of `sslmode`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::{Config, Host, SslMode};

use crate::upstream::pem;

const CONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(super) config: Config,
    check: Check,
    /// Files, as `sslrootcert`, `sslcert` and `sslkey` name them.
    roots: Option<String>,
    identity: Option<(String, String)>,
}

/// How much of the server's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Check {
    Nothing,
    Chain,
    Full,
}

#[derive(Debug)]
struct Verifier {
    inner: Option<Arc<dyn ServerCertVerifier>>,
    check: Check,
    provider: Arc<CryptoProvider>,
}

impl Address {
    /// No message quotes the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        ensure!(
            base.starts_with("postgres://") || base.starts_with("postgresql://"),
            "the store's url must start with postgres://; leave it out for SQLite"
        );
        let mut pairs: Vec<_> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let [mode, roots, certificate, key] = ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| {
            let (_, value) = pairs.extract_if(.., |(own, _)| *own == name).last()?;
            Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned())
        });
        let rest: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut config: Config =
            format!("{base}?{}", rest.join("&")).parse().context("the store's url is not valid")?;
        let (mode, check) = match mode.map(|mode| mode.to_lowercase()).as_deref() {
            Some("disable") => (SslMode::Disable, Check::Nothing),
            None | Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
            Some("require") if roots.is_none() => (SslMode::Require, Check::Nothing),
            Some("require" | "verify-ca") if roots.as_ref().is_some_and(|roots| roots != "system") => {
                (SslMode::Require, Check::Chain)
            }
            Some("require" | "verify-ca" | "verify-full") => (SslMode::Require, Check::Full),
            Some(_) => bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        config.ssl_mode(mode);
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.application_name(config.get_application_name().unwrap_or("toolgate").to_owned());
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self {
            config,
            check,
            roots: roots.filter(|roots| roots != "system"),
            identity: certificate.zip(key),
        })
    }

    pub fn password(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.config.get_password()?).into_owned())
    }

    pub(super) fn tls(&self) -> Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let certificates = |path: &String| pem::certificates(path.as_ref()).map_err(anyhow::Error::msg);
        let inner: Option<Arc<dyn ServerCertVerifier>> = match &self.roots {
            _ if self.check == Check::Nothing => None,
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(path)?);
                Some(
                    WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                        .build()?,
                )
            }
            None => Some(Arc::new(rustls_platform_verifier::Verifier::new(Arc::clone(&provider))?)),
        };
        let verifier = Arc::new(Verifier { inner, check: self.check, provider: Arc::clone(&provider) });
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = pem::private_key(key.as_ref()).map_err(anyhow::Error::msg)?;
        Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        write!(formatter, "postgres://{host}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.inner.as_ref().map(|inner| inner.verify_server_cert(own, chain, name, ocsp, now)) {
            // The name is checked only once the chain has held.
            Some(Err(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
                if self.check == Check::Chain =>
            {
                Ok(ServerCertVerified::assertion())
            }
            result => result.unwrap_or(Ok(ServerCertVerified::assertion())),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // Unchecked, the certificate may be of version 1, which rustls cannot read, and the signature would prove nothing.
        if self.check == Check::Nothing {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
