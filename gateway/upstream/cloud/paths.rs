//! Changing the model or the region where a request has it in its path. All else keeps its spelling. No I/O.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'@');

/// In Bedrock's `/model/M/`, Azure's `/deployments/M/` or Google's `/M:action`. `path` may have a query.
pub fn with_model(path: &str, from: &str, to: &str) -> String {
    let escaped = utf8_percent_encode(to, ESCAPED);
    with_segment(path, |before, segment| {
        match segment.strip_prefix(from).filter(|_| from != to && !from.is_empty())? {
            "" if ["model", "deployments"].iter().any(|own| before.eq_ignore_ascii_case(own)) => {
                Some(escaped.to_string())
            }
            action if action.starts_with(':') => Some(format!("{escaped}{action}")),
            _ => None,
        }
    })
}

/// Vertex serves each location on a host of its own, and only with that location in the path.
pub fn with_location(path: &str, location: &str) -> String {
    with_segment(path, |before, _| (before == "locations").then(|| location.to_owned()))
}

/// `replacement` gets the segment before, and the segment itself decoded.
fn with_segment(path: &str, replacement: impl Fn(&str, &str) -> Option<String>) -> String {
    let (path, query) = path.split_at(path.find('?').unwrap_or(path.len()));
    let mut before = "";
    let segments = path.split('/').map(|segment| {
        let replaced = replacement(before, &percent_decode_str(segment).decode_utf8_lossy());
        before = if segment.is_empty() { before } else { segment };
        replaced.unwrap_or_else(|| segment.to_owned())
    });
    segments.collect::<Vec<_>>().join("/") + query
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_in_any_spelling_and_stays_one_segment() {
        for (path, from, to, expected) in [
            ("/model/arn:a%2Fb:0/invoke", "arn:a/b:0", "arn:c/d", "/model/arn%3Ac%2Fd/invoke"),
            ("/model/a%3a0/converse", "a:0", "a:0", "/model/a%3a0/converse"),
            ("/models/a%401:rawPredict?m=/a@1:", "a@1", "b@2", "/models/b@2:rawPredict?m=/a@1:"),
            (
                "/chat/deployments/chat/chat/completions",
                "chat",
                "b?",
                "/chat/deployments/b%3F/chat/completions",
            ),
        ] {
            assert_eq!(with_model(path, from, to), expected);
        }
    }
}
