//! Certificates and keys in PEM files.

use std::path::Path;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    blocks(path, "certificate")
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    Ok(blocks(path, "private key")?.swap_remove(0))
}

/// There is at least one.
fn blocks<T: PemObject>(path: &Path, kind: &str) -> Result<Vec<T>, String> {
    let unreadable = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", path.display());
    let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
    // Behind a byte order mark, the first block would be skipped as a comment.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    match T::pem_slice_iter(bytes).collect::<Result<Vec<_>, _>>() {
        Ok(blocks) if blocks.is_empty() => Err(format!("{} holds no {kind} in PEM format", path.display())),
        blocks => blocks.map_err(|error| unreadable(&error)),
    }
}
