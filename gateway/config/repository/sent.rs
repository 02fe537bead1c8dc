//! How a client sends a repository's denies and asks to a gateway that does not see its disk.
//!
//! The value is a JSON list of `{"root", "policy"}`, compressed with zlib, in base64url. The gateway takes each policy
//! for an untrusted one, whatever it holds.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::file::{FileOrigin, MAX_FILE_BYTES, RepositoryFile, Root};
use super::set::Repositories;
use crate::event::shown;
use crate::policy::path::Place;

pub const HEADER: &str = "x-toolgate-repository";
/// With the header's value after it, this can start a request's path in the header's place.
const PREFIX: &str = "/~repository-";
/// Proxies allow 8 KB for a line.
const MAX_VALUE_BYTES: usize = 7000;
/// A run inside a run adds a value.
const MAX_VALUES: usize = 4;
const MAX_FILES: usize = 8;
/// Each pattern keeps a copy.
const MAX_ROOT_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sent {
    root: String,
    policy: String,
}

/// `None` if there is nothing to send. To send only a part would leave rules out unseen, so that is an error.
pub fn encode(repositories: &Repositories) -> Result<Option<String>, String> {
    if let Some(broken) = repositories.all.iter().find(|own| own.is_broken()) {
        return Err(broken.problem().unwrap_or_default());
    }
    let sending = || repositories.all.iter().filter(|own| !own.tightening.is_empty());
    let Some(first) = sending().next() else { return Ok(None) };
    let files: Vec<_> =
        sending().map(|own| Sent { root: own.root.start.clone(), policy: own.tightening.clone() }).collect();
    let value = pack(&files).filter(|value| unpack(value).is_some());
    value.map(Some).ok_or_else(|| {
        format!(
            "the denies and asks of {} are too long to send to the gateway; shorten them, or move some to the gateway's policy",
            shown(&first.path)
        )
    })
}

/// It looks at no disk.
pub fn decode(headers: &HeaderMap) -> Result<Vec<RepositoryFile>, String> {
    let invalid = || format!("{HEADER} is not as `toolgate run` writes it, or is past its limits");
    let values =
        headers.get_all(HEADER).into_iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let mut files = Vec::new();
    for (count, value) in values.enumerate() {
        for Sent { root, policy } in
            (count < MAX_VALUES).then(|| unpack(value.trim())).flatten().ok_or_else(invalid)?
        {
            let folder = (root.len() <= MAX_ROOT_BYTES).then(|| Place::new(None, Some(&root), None).root);
            let folder = folder.flatten().ok_or_else(invalid)?;
            let root = Root { start: folder.clone(), folder, main: None };
            files.push(RepositoryFile { root, text: Ok(policy), trust: None, origin: FileOrigin::Sent });
        }
    }
    if files.len() > MAX_FILES { Err(invalid()) } else { Ok(files) }
}

/// For an agent that takes no headers.
pub fn as_prefix(value: &str) -> String {
    format!("{PREFIX}{value}")
}

/// The header's value, and the rest of the path.
pub fn split_path(path: &str) -> Option<(Vec<u8>, &str)> {
    let marked = path.strip_prefix(PREFIX)?;
    let (value, rest) = marked.split_at(marked.find('/')?);
    Some((value.into(), rest))
}

fn pack(files: &[Sent]) -> Option<String> {
    let (json, mut bytes) = (serde_json::to_vec(files).ok()?, Vec::new());
    ZlibEncoder::new(json.as_slice(), Compression::best()).read_to_end(&mut bytes).ok()?;
    Some(URL_SAFE_NO_PAD.encode(bytes))
}

fn unpack(value: &str) -> Option<Vec<Sent>> {
    let bytes = (value.len() <= MAX_VALUE_BYTES).then(|| URL_SAFE_NO_PAD.decode(value).ok())??;
    let mut json = Vec::new();
    // JSON that is cut off does not parse.
    ZlibDecoder::new(bytes.as_slice()).take(MAX_FILE_BYTES as u64).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok().filter(|files: &Vec<Sent>| files.len() <= MAX_FILES)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(300))]

        #[test]
        fn a_value_gives_its_policy_back_and_a_damaged_one_gives_no_other(policy in ".{0,200}", at in 0..400_usize, letter in "[A-Za-z0-9_-]") {
            let mut value = pack(&[Sent { root: "/app".to_owned(), policy: policy.clone() }]).unwrap();
            prop_assert_eq!(&unpack(&value).unwrap()[0].policy, &policy);
            let at = at % value.len();
            value.replace_range(at..=at, &letter);
            prop_assert!(unpack(&value).is_none_or(|files| files[0].policy == policy));
        }
    }

    #[test]
    fn a_value_that_unpacks_past_the_limit_is_refused() {
        let value = pack(&[Sent { root: "/app".to_owned(), policy: "#".repeat(1 << 20) }]).unwrap();
        assert!(value.len() < MAX_VALUE_BYTES && unpack(&value).is_none());
    }
}
