//! What becomes of a server's answer, and the requests that the reader cannot follow.
//!
//! An answer is not followed through the program. Once one has come, any unknown text may hold it.

use std::collections::BTreeSet;

use super::arguments::Arguments;
use super::host::{Contact, Effect};
use super::peers::method_named;
use super::value::Value;
use super::{Read, Reader, STEP};
use crate::policy::word::COMPUTED;

/// A program that has none of these words makes no request by itself.
const NETWORK_WORDS: [&str; 21] = [
    "requests",
    "urllib",
    "httpx",
    "aiohttp",
    "http.client",
    "httplib",
    "socket",
    "Socket",
    "smtplib",
    "ftplib",
    "curl",
    "fetch",
    "axios",
    "undici",
    "'http'",
    "'https'",
    "\"http\"",
    "\"https\"",
    "node:http",
    "LWP",
    "HTTP",
];
const SERVER_OPTIONS: [&str; 4] = ["endpoint_url", "base_url", "api_base", "endpoint"];
/// These only pretend to be a server.
const MOCKS: [&str; 4] = ["mock", "responses", "respx", "nock"];
/// Past this, one unknown address stands for the rest.
const MAX_SCANNED_ADDRESSES: usize = 32;
const MAX_FILES_RUN: usize = 512;

impl Reader<'_> {
    /// The files get something unknown.
    pub(super) fn note_saved(&mut self, files: &[Value]) -> Read {
        let paths = if self.has_fetched { self.paths(files)? } else { Vec::new() };
        paths.into_iter().try_for_each(|path| self.report_path(Effect::Save, path))
    }

    pub(super) fn report_path(&mut self, effect: fn(String) -> Effect, path: String) -> Read {
        let bytes = path.len();
        self.report(effect(path), bytes)
    }

    /// Something unknown is run as code.
    pub(super) fn note_unknown_code(&mut self) -> Read {
        if self.has_fetched { self.report(Effect::RunAnswer, 0) } else { Ok(()) }
    }

    /// The file is run or imported, if it exists.
    pub(super) fn note_run(&mut self, path: &str) -> Read {
        if self.files_run.len() < MAX_FILES_RUN {
            self.hold(STEP + path.len())?;
            self.files_run.insert(path.to_owned());
        }
        Ok(())
    }

    /// For a function that is not known, such as `client.post("https://…")`. `name` is the way to it.
    pub(super) fn guess_request(&mut self, name: &str, arguments: &Arguments) -> Read {
        let is_url = |value: &Value| {
            let starts = |text: &str| text.starts_with("https://") || text.starts_with("http://");
            value.alternatives().iter().any(|own| own.as_text().is_some_and(|text| starts(text)))
        };
        // The client of a service, which is pointed at another server than its usual one.
        for server in arguments.named(&SERVER_OPTIONS).into_iter().flat_map(Value::alternatives) {
            if is_url(server) && !self.is_test {
                self.reach(Contact::Send, &server.to_text(), false)?;
            }
        }
        if !arguments.positional.iter().take(2).chain(arguments.named(&["url"])).any(is_url) {
            return Ok(());
        }
        self.spend(STEP + 8 * name.len())?;
        let method = match name.rsplit(['.', ':']).next().unwrap_or_default() {
            _ if MOCKS.iter().any(|own| name.to_lowercase().contains(own)) => None,
            "goto" | "navigate" | "download" | "read_html" | "read_parquet" | "read_excel" => Some("GET"),
            "open" => Some(""),
            "getattr()" => Some("POST"),
            // With an address alone, it is more likely a callback such as `resolve`.
            "\0" => (arguments.values().len() > 1).then_some("POST"),
            last => method_named(last),
        };
        let Some(method) = method else { return Ok(()) };
        self.for_each_call(arguments, |reader, arguments| {
            let request = reader.request_of(method, arguments)?;
            for address in request.addresses.iter().filter(|own| own.contains("://")) {
                let contact = if request.sends() { Contact::Send } else { Contact::Read };
                reader.reach(contact, &request.with_query(address), false)?;
            }
            Ok(Value::Unknown)
        })
        .map(drop)
    }

    /// For a text of which something has not been read. Data may go to any address in it.
    pub(super) fn scan_for_addresses(&mut self, text: &str) -> Read {
        self.spend(NETWORK_WORDS.len() * text.len() / 4)?;
        if !NETWORK_WORDS.iter().any(|word| text.contains(word)) {
            return Ok(());
        }
        let mut addresses = BTreeSet::new();
        for (at, _) in text.match_indices("://") {
            let has_scheme =
                ["http", "https", "ws", "wss", "ftp"].iter().any(|own| text[..at].ends_with(own));
            let rest = &text[at + 3..text.floor_char_boundary(at + 256)];
            self.spend(STEP + rest.len())?;
            let end = rest.find(|own: char| own.is_whitespace() || "\"'`<>\\)".contains(own));
            let rest = rest[..end.unwrap_or(rest.len())].replace(['$', '{', '%'], "\0");
            if addresses.len() == MAX_SCANNED_ADDRESSES {
                addresses.insert(COMPUTED.to_string());
                break;
            }
            addresses.extend((has_scheme && !rest.is_empty()).then(|| format!("https://{rest}")));
        }
        addresses.iter().try_for_each(|address| self.reach(Contact::Send, address, false))
    }
}
