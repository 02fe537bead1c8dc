//! What Bedrock's two APIs share: the shape of an error, and the wrapping of a token count's history.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::StatusCode;

use crate::json::{Json, JsonBuf, object};

/// What stands around the request whose tokens are to be counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountWrapper {
    before: String,
    after: String,
    /// The request is one for `invoke`, in base64. Otherwise it is one for Converse, as it is.
    pub is_for_invoke: bool,
}

impl CountWrapper {
    /// Also returns the request. `None` unless the body has exactly one, as any other would pass unread.
    pub fn open(body: &[u8]) -> Option<(Self, Bytes)> {
        let outer = Json::parse(str::from_utf8(body).ok()?).ok()?;
        let (kind, value) = only_field(only_field(outer).filter(|(key, _)| key.text() == "input")?.1)?;
        let (text, is_for_invoke) = match &*kind.text() {
            "converse" => (value, false),
            "invokeModel" => (only_field(value).filter(|(key, _)| key.text() == "body")?.1, true),
            _ => return None,
        };
        let request = if is_for_invoke { STANDARD.decode(&*text.text()).ok()? } else { text.raw().into() };
        let place = outer.range_of(text)?;
        let (before, after) = (outer.raw()[..place.start].to_owned(), outer.raw()[place.end..].to_owned());
        Some((Self { before, after, is_for_invoke }, request.into()))
    }

    pub fn wrap(&self, request: &[u8]) -> Bytes {
        let encoded = self.is_for_invoke.then(|| format!("\"{}\"", STANDARD.encode(request)));
        let text = encoded.as_ref().map_or(request, String::as_bytes);
        [self.before.as_bytes(), text, self.after.as_bytes()].concat().into()
    }
}

pub(super) fn error_body(message: &str) -> JsonBuf {
    object! {"message": message}
}

/// SDKs choose the exception that they raise by this.
pub(super) fn error_header(status: StatusCode) -> (&'static str, &'static str) {
    let kind = match status.as_u16() {
        401 | 403 => "AccessDeniedException",
        404 => "ResourceNotFoundException",
        429 => "ThrottlingException",
        400..500 => "ValidationException",
        503 => "ServiceUnavailableException",
        _ => "InternalServerException",
    };
    ("x-amzn-errortype", kind)
}

fn only_field(object: Json<'_>) -> Option<(Json<'_>, Json<'_>)> {
    let mut fields = object.entries().filter(|(_, value)| value.exists());
    fields.next().filter(|_| fields.next().is_none())
}
