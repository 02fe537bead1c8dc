//! The key that signs the log, and the public keys that this gateway has had.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::seal::Purpose;
use crate::upstream::key::KeySource;

const PRIVATE: &str = "audit-key";
pub const PUBLIC_KEYS: &str = "audit-keys.pub";

pub(super) const REGISTER: &str = "INSERT INTO signers VALUES (?1) ON CONFLICT DO NOTHING";

pub type PublicKey = [u8; 32];

pub struct SigningKey(Ed25519KeyPair);

/// It is read when it is first needed, so that only a writer needs it.
pub(super) struct LazyKey {
    data_dir: PathBuf,
    /// Without one, the key is a file in `data_dir`.
    source: Option<KeySource>,
    key: OnceLock<SigningKey>,
}

impl SigningKey {
    /// The one that the configuration names.
    pub async fn fetch(source: &KeySource) -> Result<Self> {
        let setting = match source {
            KeySource::Variable(_) => "signing_key_env",
            KeySource::File(_) => "signing_key_file",
            KeySource::Command(..) => "signing_key_command",
        };
        let key = source.read().await.and_then(|text| Self::parse(&text));
        key.with_context(|| format!("cannot get the key that `{setting}` under [audit] names"))
    }

    pub fn public(&self) -> PublicKey {
        self.0.public_key().as_ref().try_into().expect("an Ed25519 public key has 32 bytes")
    }

    /// The field that ends a signed line.
    pub(super) fn signature_field(&self, purpose: Purpose, digest: &str) -> String {
        format!(r#","signature":"{}""#, hex::encode(self.0.sign(purpose.message(digest).as_bytes())))
    }

    /// The error quotes nothing of the text.
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let from_pem = |body: &str| {
            let digits: String = body.split_once("-----END")?.0.split_whitespace().collect();
            Ed25519KeyPair::from_pkcs8_maybe_unchecked(&BASE64_STANDARD.decode(digits).ok()?).ok()
        };
        let from_hex =
            || Ed25519KeyPair::from_seed_unchecked(&<[u8; 32] as hex::FromHex>::from_hex(text).ok()?).ok();
        let key = text.split_once("BEGIN PRIVATE KEY-----").map_or_else(from_hex, |(_, body)| from_pem(body));
        key.map(Self).context(
            "it is neither 64 hex digits nor an Ed25519 private key in PEM; `openssl rand -hex 32` makes a key",
        )
    }
}

impl LazyKey {
    pub fn new(data_dir: &Path, source: Option<KeySource>) -> Self {
        Self { data_dir: data_dir.to_owned(), source, key: OnceLock::new() }
    }

    /// Fetches a configured key. A command can take long over that, so it is done before any transaction begins.
    pub async fn prepare(&self) -> Result<()> {
        if let Some(source) = self.source.as_ref().filter(|_| self.key.get().is_none()) {
            self.keep(Box::pin(SigningKey::fetch(source)).await?)?;
        }
        Ok(())
    }

    /// False if signing would make a new one.
    pub fn exists(&self) -> bool {
        self.source.is_some() || self.data_dir.join(PRIVATE).exists()
    }

    pub fn get(&self) -> Result<&SigningKey> {
        match (self.key.get(), &self.source) {
            (None, None) => self.keep(read_or_make(&self.data_dir)?),
            (key, _) => key.context("the signing key has not been fetched"),
        }
    }

    /// The old public keys stay in the list.
    fn keep(&self, key: SigningKey) -> Result<&SigningKey> {
        let (public, list) = (hex::encode(key.public()), self.data_dir.join(PUBLIC_KEYS));
        if !fs::read_to_string(&list).is_ok_and(|known| known.contains(&public)) {
            let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(list)?;
            file.write_all(format!("{public}\n").as_bytes())?;
            file.sync_all()?;
        }
        Ok(self.key.get_or_init(|| key))
    }
}

/// Makes one if there is none, as after a restore or to replace a key.
fn read_or_make(data_dir: &Path) -> Result<SigningKey> {
    let path = data_dir.join(PRIVATE);
    if !path.exists() {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
        writeln!(file, "{}", hex::encode(seed))?;
        file.as_file().sync_all()?;
        // If another process was first, its key counts.
        drop(file.persist_noclobber(&path));
    }
    let key = fs::read_to_string(&path).map_err(Into::into).and_then(|text| SigningKey::parse(&text));
    key.with_context(|| format!("cannot read the key {}; remove it to have a new one made", path.display()))
}

/// One key in hex on each line.
pub fn parse_keys(text: &str) -> Result<Vec<PublicKey>> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let parse = |(line, number): (&str, usize)| {
        hex::FromHex::from_hex(line)
            .ok()
            .with_context(|| format!("line {number} is no public key, which has 64 hex digits"))
    };
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(parse).collect()
}
