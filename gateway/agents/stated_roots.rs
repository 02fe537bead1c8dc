//! How a client tells a gateway on another machine of its repository's root and worktrees.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Absolute paths, percent-encoded and separated by commas.
pub const HEADER: &str = "x-toolgate-roots";
/// With the header's value after it in base64url, this can start a request's path in the header's place.
const PREFIX: &str = "/~roots-";
/// Proxies allow 8 KB for a line, and base64 adds a third.
const MAX_BYTES: usize = 4000;
const MAX_ROOTS: usize = 64;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The header's value, with as many of the roots as it has room for. `None` if there are none.
pub fn encode(roots: &[String]) -> Option<String> {
    let mut value = String::new();
    for root in roots.iter().take(MAX_ROOTS) {
        let item =
            format!("{}{}", if value.is_empty() { "" } else { "," }, utf8_percent_encode(root, ESCAPED));
        value.extend((value.len() + item.len() <= MAX_BYTES).then_some(item));
    }
    Some(value).filter(|value| !value.is_empty())
}

/// What is past the limits is left out.
pub fn decode(headers: &HeaderMap) -> Vec<String> {
    let values =
        headers.get_all(HEADER).into_iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
    let mut room = MAX_BYTES;
    let items = values.flat_map(|value| value.split(',')).map(str::trim).take(MAX_ROOTS);
    let fitting = items.filter(|item| room.checked_sub(item.len()).map(|left| room = left).is_some());
    fitting.map(|item| percent_decode_str(item).decode_utf8_lossy().into_owned()).collect()
}

/// For an agent that takes no headers.
pub fn as_prefix(value: &str) -> String {
    format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(value))
}

/// The header's value, and the rest of the path.
pub fn split_path(path: &str) -> Option<(Vec<u8>, &str)> {
    split_encoded(path, PREFIX)
}

pub(super) fn split_encoded<'p>(path: &'p str, prefix: &str) -> Option<(Vec<u8>, &'p str)> {
    let marked = path.strip_prefix(prefix)?;
    let (value, rest) = marked.split_at(marked.find('/')?);
    Some((URL_SAFE_NO_PAD.decode(value).ok()?, rest))
}
