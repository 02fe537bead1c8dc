//! The headers that a proxy does not pass on.

use http::HeaderMap;
use http::header::{CONNECTION, HeaderName};

/// They describe one connection.
const CONNECTION_HEADERS: [&str; 10] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "alt-svc",
];

/// Removes those that are only for the gateway, or for the client's connection to it.
pub(super) fn clean_request_headers(headers: &mut HeaderMap) {
    remove(headers, |name| name.starts_with("x-toolgate-") || matches!(name, "host" | "expect"));
}

pub fn remove_connection_headers(headers: &mut HeaderMap) {
    remove(headers, |_| false);
}

/// Removes the connection's headers, and those that `is_unwanted` picks.
pub(super) fn remove(headers: &mut HeaderMap, is_unwanted: impl Fn(&str) -> bool) {
    let lists = headers.get_all(CONNECTION).iter();
    let listed = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    let listed = listed.filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok());
    let picked = headers
        .keys()
        .filter(|name| CONNECTION_HEADERS.contains(&name.as_str()) || is_unwanted(name.as_str()));
    for name in listed.chain(picked.cloned()).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_for_the_gateway_or_one_connection_stay_behind() -> anyhow::Result<()> {
        let names = ["x-hop", "te", "host", "expect", "x-toolgate-key", "x-unknown"];
        let mut headers: HeaderMap =
            names.map(|name| (HeaderName::from_static(name), 1.into())).into_iter().collect();
        headers.insert(CONNECTION, "close, X-Hop".parse()?);
        clean_request_headers(&mut headers);
        assert_eq!(headers.keys().collect::<Vec<_>>(), ["x-unknown"]);
        Ok(())
    }
}
