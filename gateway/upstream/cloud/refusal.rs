//! Reading a cloud's error before anyone else does. AWS quotes the request whose signature it refuses, with its
//! session token.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Response, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::credentials::{AwsKeys, Proof};
use crate::upstream::body::{Chunks, read_to_end};
use crate::upstream::encoding::Encoding;

const MAX_ERROR_BYTES: usize = 1 << 20;
const HIDDEN: &str = "[hidden]";
const TOKEN_HEADER: &str = "x-amz-security-token";
const UNREADABLE: &str = r#"{"message":"toolgate: the provider's error cannot be read, so it is not shown"}"#;
/// In the type or the text of a 403, these mean that other credentials may do.
const STALE_WORDS: [&str; 4] = ["expired", "unrecognizedclient", "invalidclienttokenid", "security token"];

/// The response to a request with `proof`, fit to be shown, and whether the credentials are to be fetched again.
pub(in crate::upstream) async fn screen(
    response: Response<Chunks>,
    proof: &Proof,
) -> (Response<Chunks>, bool) {
    let status = response.status();
    let keys = match proof {
        Proof::AwsKeys(keys) if !status.is_success() => keys,
        _ => return (response, status == StatusCode::UNAUTHORIZED),
    };
    let (mut head, body) = response.into_parts();
    let body = match Encoding::take(&mut head.headers) {
        Ok(encoding) => read_to_end(&mut encoding.decode(body), MAX_ERROR_BYTES).await.ok().flatten(),
        Err(_) => None,
    };
    let body = body.map_or(Bytes::from_static(UNREADABLE.as_bytes()), |body| screened_body(body, keys));
    head.headers.remove(http::header::CONTENT_ENCODING);
    head.headers.remove(TOKEN_HEADER);
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    for value in head.headers.values_mut() {
        let text = String::from_utf8_lossy(value.as_bytes());
        if without_session_token(&text, keys) != text {
            *value = HeaderValue::from_static(HIDDEN);
        }
    }
    let kind = head.headers.get("x-amzn-errortype").map(HeaderValue::as_bytes).unwrap_or_default();
    let says_stale = |text: &[u8]| {
        let text = String::from_utf8_lossy(text).to_lowercase();
        STALE_WORDS.iter().any(|word| text.contains(word))
    };
    let is_stale = status == StatusCode::UNAUTHORIZED
        || (status == StatusCode::FORBIDDEN && (says_stale(kind) || says_stale(&body)));
    (Response::from_parts(head, stream::iter([Ok(body)]).boxed()), is_stale)
}

/// An error without a token keeps its bytes.
fn screened_body(body: Bytes, keys: &AwsKeys) -> Bytes {
    // JSON has many ways to spell the token's `/`, `+` and `=`, and writing it again leaves one.
    let plain = serde_json::from_slice::<serde_json::Value>(&body)
        .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |json| json.to_string());
    let screened = without_session_token(&plain, keys);
    if screened == plain { body } else { screened.into() }
}

/// Also hides whatever follows the name of the token's header, since a quote may be cut short or escaped.
pub(in crate::upstream) fn without_session_token(text: &str, keys: &AwsKeys) -> String {
    let Some(token) = keys.session_token.as_ref().filter(|token| !token.is_empty()) else {
        return text.to_owned();
    };
    let text = text
        .replace(token, HIDDEN)
        .replace(&utf8_percent_encode(token, NON_ALPHANUMERIC).to_string(), HIDDEN);
    let (lower, mut screened, mut done) = (text.to_ascii_lowercase(), String::new(), 0);
    for (at, _) in lower.match_indices(TOKEN_HEADER) {
        let after = at + TOKEN_HEADER.len();
        if at < done || !lower[after..].starts_with([':', '=']) {
            continue;
        }
        let value = text[after + 1..].trim_start_matches(' ');
        let rest = value.trim_start_matches(|letter: char| {
            letter.is_ascii_alphanumeric() || "+/=%&#;-_.".contains(letter)
        });
        if rest.len() < value.len() {
            screened.extend([&text[done..=after], HIDDEN]);
            done = text.len() - rest.len();
        }
    }
    screened + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_the_token_is_left() {
        let keys = AwsKeys {
            access_key_id: "id".into(),
            secret_access_key: "secret".into(),
            session_token: Some("Tok/en+Tail==".into()),
        };
        for (body, expected) in [
            (
                r#"{"message":"a\nx-amz-security-token:Tok\/en\u002bTail\u003d=\n\nhost;x-amz-security-token\nb"}"#,
                r#"{"message":"a\nx-amz-security-token:[hidden]\n\nhost;x-amz-security-token\nb"}"#,
            ),
            ("<M>X-Amz-Security-Token: Tok&#47;en+Ta</M>", "<M>X-Amz-Security-Token:[hidden]</M>"),
            ("got Tok%2Fen%2BTail%3D%3D, é", "got [hidden], é"),
            (r#"{ "message": "slow down" }"#, r#"{ "message": "slow down" }"#),
        ] {
            assert_eq!(screened_body(body.into(), &keys), expected);
        }
    }
}
