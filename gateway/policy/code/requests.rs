//! HTTP requests: where one goes, and whether more leaves than its address.

use super::arguments::Arguments;
use super::heap::Kind;
use super::host::{Contact, Effect};
use super::meaning::{Language, PeerKind};
use super::network::{ANSWER, port_in};
use super::value::Value;
use super::{Read, Reader, STEP};
use crate::policy::address::with_port;
use crate::policy::word::{self, COMPUTED};

const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
/// Their constant values say nothing of the project.
const USUAL_HEADERS: [&str; 9] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "connection",
    "content-type",
    "range",
    "user-agent",
    "x-github-api-version",
];
/// How many addresses of one kind a request is followed with. One unknown address stands for the rest.
const MAX_ADDRESSES: usize = 33;
/// A longer query is data, whatever it says.
const MAX_QUERY_BYTES: usize = 2048;

/// Also what a client adds to each of its requests.
#[derive(Clone, Default)]
pub struct Request {
    /// In capitals. It is empty if it is the usual one.
    pub method: String,
    pub addresses: Vec<String>,
    /// What an address without a host starts with.
    pub bases: Vec<String>,
    /// Of those, if it is given apart from them.
    pub port: Option<u16>,
    /// They see all that is sent.
    pub proxies: Vec<String>,
    /// Its parameters and unusual headers, which tell a server as much as they would in the address.
    pub query: String,
    pub has_data: bool,
    /// A test's client hands it to an application in the same process.
    pub is_in_process: bool,
}

impl Request {
    pub fn size(&self) -> usize {
        let texts = self.addresses.iter().chain(&self.bases).chain(&self.proxies);
        size_of::<Self>()
            + self.method.len()
            + self.query.len()
            + texts.map(|own| STEP + own.len()).sum::<usize>()
    }

    pub fn with_query(&self, address: &str) -> String {
        if self.query.is_empty() {
            return address.to_owned();
        }
        [address, if address.contains('?') { "&" } else { "?" }, &self.query].concat()
    }

    pub fn sends(&self) -> bool {
        self.has_data || !(self.method.is_empty() || METHODS[..3].contains(&&*self.method))
    }

    fn add_to_query(&mut self, text: &str) {
        if self.query.len() + text.len() > MAX_QUERY_BYTES {
            self.has_data = true;
        } else {
            self.query.extend([if self.query.is_empty() { "" } else { "&" }, &text.replace('#', "%23")]);
        }
    }
}

impl Reader<'_> {
    /// `method` is empty where the arguments may name one.
    pub(super) fn send_request(
        &mut self,
        client: Option<usize>,
        method: &str,
        arguments: &Arguments,
    ) -> Read<Value> {
        let request = self.request_of(method, arguments)?;
        self.send(client, &request)?;
        Ok(Value::External(ANSWER.into()))
    }

    pub(super) fn request_of(&mut self, method: &str, arguments: &Arguments) -> Read<Request> {
        self.hold(4 * STEP + arguments.values().iter().map(Value::weight).sum::<usize>())?;
        let given: Vec<_> = arguments.positional.iter().filter(|value| !value.is_callable()).collect();
        let mut request = Request { method: method.to_owned(), ..Request::default() };
        let mut rest = given.as_slice();
        if let [first, others @ ..] = rest
            && method.is_empty()
            && is_method(first, others)
        {
            (request.method, rest) = (first.to_text().to_uppercase(), others);
        }
        let is_perl_option =
            |text: &str| self.language == Language::Perl && rest.len() > 1 && !text.contains(['/', COMPUTED]);
        match rest.first() {
            Some(Value::Peer(own)) if self.peers[own.peer].kind == PeerKind::Prepared => {
                self.hold(self.peers[own.peer].request.size())?;
                (request, rest) = (self.peers[own.peer].request.clone(), &rest[1..]);
            }
            None | Some(Value::Table(_) | Value::Nothing) => {}
            Some(Value::Text(text)) if is_perl_option(text) => {}
            // As in `Net::HTTP.get(host, path)`.
            Some(host) if self.language == Language::Ruby && is_host_and_path(rest) => {
                request.bases.push(format!("https://{}", host.to_text()));
                add_texts(&mut request.addresses, rest[1]);
                rest = &rest[2..];
            }
            Some(address) => {
                add_texts(&mut request.addresses, address);
                rest = &rest[1..];
            }
        }
        // What follows the address of a POST is its body, whose fields are no options.
        let has_body = request.sends() && !request.addresses.is_empty();
        while let Some(value) = rest.split_off_first() {
            match (value, self.language) {
                (Value::Nothing | Value::Number(_) | Value::Truth(_), _) => {}
                (Value::Table(_), Language::Python) => self.add_setting(&mut request, "", "params", value)?,
                (Value::Table(table), _) => {
                    for (key, value) in self.fields(*table)? {
                        if !has_body || matches!(&*key, "prefixUrl" | "baseURL" | "proxy") {
                            self.add_setting(&mut request, "", &key, &value)?;
                        }
                    }
                }
                (Value::Text(key), Language::Perl) if let Some(value) = rest.split_off_first() => {
                    self.add_setting(&mut request, "", key, value)?;
                }
                _ => request.has_data = true,
            }
        }
        for (key, value) in &arguments.named {
            self.add_setting(&mut request, "", key, value)?;
        }
        request.has_data |= arguments.is_open && self.language == Language::Python;
        Ok(request)
    }

    /// `holder` is the way from the request or its client to the object that gets the field.
    pub(super) fn add_setting(
        &mut self,
        request: &mut Request,
        holder: &str,
        key: &str,
        value: &Value,
    ) -> Read {
        self.hold(2 * STEP + 2 * (key.len() + value.weight()))?;
        if *value == Value::Nothing {
            return Ok(());
        }
        let holder = holder.to_lowercase();
        let name = key.to_lowercase().replace('_', "");
        match name.as_str() {
            _ if holder.contains("header") || holder.contains("cookie") => add_header(request, key, value),
            _ if holder.contains("params") => add_parameter(request, key, value),
            _ if holder.contains("prox") => add_texts(&mut request.proxies, value),
            "method" => {
                let names = value.alternatives().iter().map(|own| own.to_text().to_uppercase());
                let rank =
                    |name: &String| METHODS.iter().position(|own| own == name).unwrap_or(METHODS.len());
                request.method = names.max_by_key(rank).unwrap_or_default();
            }
            "url" | "uri" | "href" | "fullurl" | "path" | "pathname" => {
                add_texts(&mut request.addresses, value)
            }
            "baseurl" | "baseuri" | "prefixurl" | "origin" => add_texts(&mut request.bases, value),
            "hostname" | "host" if !key.starts_with('H') => {
                for host in value.alternatives() {
                    add_texts(&mut request.bases, &Value::text(&format!("https://{}", host.to_text())));
                }
            }
            "port" => request.port = port_in(value),
            "data" | "json" | "body" | "files" | "content" | "form" | "formdata" | "payload"
            | "multipart" | "bodystream" | "postfields" => request.has_data = true,
            "params" | "query" | "searchparams" | "qs" | "fields" | "search" => {
                for (key, value) in self.pairs_of(value)? {
                    add_parameter(request, &key, &value);
                }
            }
            "headers" | "defaultheaders" | "addheaders" | "cookies" | "auth" => {
                for (key, value) in self.pairs_of(value)? {
                    add_header(request, &key, &value);
                }
            }
            "proxy" | "proxies" | "proxyurl" => {
                for (key, value) in self.pairs_of(value)? {
                    let is_address = !matches!(&*key, "port" | "protocol" | "auth" | "no_proxy");
                    if is_address && value.truth(self.language) != Some(false) {
                        add_texts(&mut request.proxies, &value);
                    }
                }
            }
            "app" | "socketpath" => request.is_in_process = true,
            "transport" => {
                let is_own = |name: &str| ["ASGI", "WSGI", "Mock"].iter().any(|own| name.contains(own));
                request.is_in_process = matches!(value, Value::External(name) if is_own(name));
            }
            "agent" if self.language == Language::Perl => add_header(request, "user-agent", value),
            // Ruby and Perl take headers among the options.
            _ if key.starts_with(char::is_uppercase) || key.contains('-') => add_header(request, key, value),
            _ => request.has_data |= word::is_computed(key),
        }
        Ok(())
    }

    /// The fields of an object, or the pairs in a list. Anything else is one value without a name.
    fn pairs_of(&mut self, value: &Value) -> Read<Vec<(String, Value)>> {
        let mut pairs = Vec::new();
        for each in value.alternatives() {
            match each {
                Value::Nothing => {}
                Value::Table(table) if self.tables[*table].kind != Kind::Environment => {
                    pairs.extend(self.fields(*table)?.into_iter().map(|(key, own)| (key.to_string(), own)));
                }
                Value::List(_) => {
                    for item in self.items(each)?.0 {
                        pairs.push(match self.items(&item)?.0.as_slice() {
                            [key, own] => (key.to_text().to_string(), own.clone()),
                            _ => (String::new(), item),
                        });
                    }
                }
                other => pairs.push((String::new(), other.clone())),
            }
        }
        self.hold(pairs.iter().map(|(key, own)| STEP + 2 * (key.len() + own.weight())).sum())?;
        Ok(pairs)
    }

    pub(super) fn send(&mut self, client: Option<usize>, request: &Request) -> Read {
        let is_connection = client.is_some_and(|own| self.peers[own].kind == PeerKind::Connection);
        let usual = client.map_or(&self.defaults, |own| &self.peers[own].request).clone();
        self.hold(usual.size())?;
        if usual.is_in_process || request.is_in_process {
            return Ok(());
        }
        let contact = if request.sends() || usual.has_data { Contact::Send } else { Contact::Read };
        let bases = if request.bases.is_empty() { &usual.bases } else { &request.bases };
        // Node.js takes a port alone for one of this machine.
        let here = request.port.filter(|_| bases.is_empty()).map(|_| "http://localhost".to_owned());
        let bases: Vec<_> =
            bases.iter().cloned().chain(here).map(|base| with_port(base, request.port)).collect();
        let none = [String::new()];
        for address in if request.addresses.is_empty() { &none[..] } else { &request.addresses } {
            let is_whole = address.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
            let path = if is_whole { "" } else { address.trim_start_matches('/') };
            let mut targets = Vec::new();
            // A connection stays with its host, whatever address it asks for.
            for base in bases.iter().filter(|_| !is_whole || is_connection) {
                self.hold(STEP + base.len() + path.len())?;
                targets.push(format!("{}/{path}", base.trim_end_matches('/')));
            }
            let has_host =
                address.split('/').next().is_some_and(|own| own.contains(['.', ':', COMPUTED, word::SPLITS]));
            targets.extend((is_whole || (bases.is_empty() && has_host)).then(|| address.clone()));
            // What is no address at all has more likely been misread than written so.
            if targets.is_empty() && contact == Contact::Send && !path.is_empty() && !address.starts_with('/')
            {
                targets.push(COMPUTED.to_string());
            }
            for target in targets {
                let is_url = target.contains("://");
                if request.method == "DELETE" && is_url && !self.is_test {
                    let words = ["curl", "-X", "DELETE", &target].map(str::to_owned);
                    self.report(Effect::Like(words.into()), target.len())?;
                }
                self.reach(contact, &request.with_query(&usual.with_query(&target)), is_url)?;
            }
        }
        // A proxy that is not spelt out is the user's own.
        let proxies = usual.proxies.iter().chain(&request.proxies).filter(|own| !own.starts_with(COMPUTED));
        proxies.into_iter().try_for_each(|proxy| self.reach(Contact::Send, proxy, false))
    }
}

/// As the first argument of `request(method, url)`.
fn is_method(first: &Value, others: &[&Value]) -> bool {
    match first {
        Value::Text(text) if !word::is_computed(text) => {
            METHODS.iter().any(|own| own.eq_ignore_ascii_case(text))
        }
        Value::Table(_) | Value::Peer(_) => false,
        _ => others.first().and_then(|next| next.as_text()).is_some_and(|next| {
            (next.contains("://") || next.starts_with('/')) && !first.to_text().contains(['/', '.'])
        }),
    }
}

fn is_host_and_path(given: &[&Value]) -> bool {
    matches!(given, [Value::Text(host), Value::Text(path), ..] if !host.contains('/') && path.starts_with('/'))
}

fn add_texts(all: &mut Vec<String>, value: &Value) {
    for text in value.alternatives().iter().filter(|own| **own != Value::Nothing).map(Value::to_text) {
        let text = if all.len() < MAX_ADDRESSES { word::without_globs(&text) } else { COMPUTED.to_string() };
        if !all.contains(&text) {
            all.push(text);
        }
    }
}

fn add_parameter(request: &mut Request, key: &str, value: &Value) {
    for own in value.alternatives().iter().filter(|own| **own != Value::Nothing) {
        let text = if let Value::Truth(holds) = own { holds.to_string().into() } else { own.to_text() };
        request.add_to_query(&[key, if key.is_empty() { "" } else { "=" }, &text].concat());
    }
}

pub fn add_header(request: &mut Request, name: &str, value: &Value) {
    let is_constant =
        |own: &Value| own.as_literal().is_some() || matches!(own, Value::Number(_) | Value::Nothing);
    if word::is_computed(name) || !value.alternatives().iter().all(is_constant) {
        request.has_data = true;
    } else if !USUAL_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name)) {
        add_parameter(request, "", value);
    }
}
