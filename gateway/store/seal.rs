//! The end of a line of the log: its hash, and its signature if it has one. docs/audit-format.md has the format.
//! No I/O.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};

use crate::json::Json;
use crate::policy::hashing::digest;

const CHANGED: &str = "it has been changed, since its hash does not match";

/// What a signature is for. Each purpose signs a text of its own, so that a signature is good for nothing else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Checkpoint,
    /// A line that has taken an event's place.
    Erasure,
    /// The last line of a period's export.
    Period,
}

/// Of a line that is as it was sealed. Whether its keys are trusted is for the caller to say.
pub struct Seal {
    pub hash: String,
    /// `None` if it has no signature.
    pub purpose: Option<Purpose>,
    /// In hex, all the keys that it rests on. The last one has signed it.
    pub keys: Vec<String>,
}

impl Purpose {
    pub(super) fn message(self, digest: &str) -> String {
        let name = match self {
            Self::Checkpoint => "checkpoint",
            Self::Erasure => "erasure",
            Self::Period => "period",
        };
        format!("toolgate {name} {digest}")
    }
}

impl Seal {
    /// `line` is without its line break, and `event` is the same as JSON. The error says what is wrong with it.
    pub fn check(line: &[u8], event: Json<'_>) -> Result<Self, &'static str> {
        check_encoding(line)?;
        let line = line.strip_suffix(b"}").ok_or("it has been changed or cut short")?;
        let (line, signature) =
            last_field(line, "signature", 128).map_or((line, None), |(rest, own)| (rest, Some(own)));
        let (hashed, stated) = last_field(line, "hash", 64).ok_or(CHANGED)?;
        let hash = String::from_utf8_lossy(stated).into_owned();
        let [kind, key, erasure] = event.fields(["type", "key", "erasure"]);
        let purpose = match &*kind.text() {
            "checkpoint" => Some(Purpose::Checkpoint),
            "period_end" => Some(Purpose::Period),
            kind => (kind == "erased" || erasure.exists()).then_some(Purpose::Erasure),
        };
        // Its hash is that of the event that it has replaced, so its signature covers all of it.
        let is_replacement = purpose == Some(Purpose::Erasure);
        let found = digest(if is_replacement { line } else { hashed });
        if !is_replacement && found != hash {
            return Err(CHANGED);
        }
        let (purpose, signature) = match (purpose, signature) {
            (None, None) => return Ok(Self { hash, purpose, keys: Vec::new() }),
            (Some(purpose), Some(signature)) => (purpose, signature),
            (None, Some(_)) => return Err("it has a signature, and no event of its type does"),
            (Some(Purpose::Erasure), None) => {
                return Err("it is marked as erased, and nobody has signed that");
            }
            (Some(_), None) => return Err("it has lost its signature"),
        };
        let keys = if is_replacement { erasure.get("keys").items().collect() } else { vec![key] };
        let keys: Vec<_> = keys.into_iter().map(|key| key.text().into_owned()).collect();
        let signer = keys.last().and_then(|key| hex::decode(key).ok()).unwrap_or_default();
        UnparsedPublicKey::new(&ED25519, signer)
            .verify(purpose.message(&found).as_bytes(), &hex::decode(signature).unwrap_or_default())
            .map_err(|_| match purpose {
                Purpose::Checkpoint => "its signature is false, so it or an event before it has been changed",
                Purpose::Erasure => "it is marked as erased, and the signature of that is false",
                Purpose::Period => "its signature is false, so it has been changed",
            })?;
        Ok(Self { hash, purpose: Some(purpose), keys })
    }
}

fn check_encoding(line: &[u8]) -> Result<(), &'static str> {
    match line {
        [] => Err("it is blank, and an export has no such line"),
        [0xef, 0xbb, 0xbf, ..] => Err(
            "it starts with a byte order mark, so the file was saved by an editor; use the export as it was written",
        ),
        [.., b'\r'] => {
            Err("it ends in CRLF, so the file has been converted; use the export as it was written")
        }
        _ => Ok(()),
    }
}

/// What comes before a last field of so many hex digits, and those digits.
fn last_field<'a>(line: &'a [u8], name: &str, length: usize) -> Option<(&'a [u8], &'a [u8])> {
    let line = line.strip_suffix(b"\"")?;
    let (rest, digits) = line.split_at(line.len().checked_sub(length)?);
    let rest = rest.strip_suffix(b"\":\"")?.strip_suffix(name.as_bytes())?.strip_suffix(b",\"")?;
    digits.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')).then_some((rest, digits))
}
