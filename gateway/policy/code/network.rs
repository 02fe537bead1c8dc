//! The calls that reach other machines: what each kind is, and sockets, look-ups and mail.

use super::arguments::Arguments;
use super::host::{Contact, Effect, FileUse};
use super::meaning::{Language, Network, PeerKind};
use super::requests::Request;
use super::value::Value;
use super::{Read, Reader, STEP};
use crate::policy::address::with_port;
use crate::policy::word::{self, COMPUTED};

/// The name of whatever a server has answered. No library has it.
pub const ANSWER: &str = "<answer>";
pub const HOST_NAMES: [&str; 8] =
    ["hostname", "host", "address", "PeerAddr", "PeerHost", "Host", "uri", "url"];
const RECIPIENT_NAMES: [&str; 4] = ["to", "cc", "bcc", "to_addrs"];
/// What gives this machine's own name or address.
const OWN_ADDRESSES: [&str; 5] =
    ["gethostname()", "getfqdn()", "getsockname()", "server_address", "os.hostname()"];
const MAX_RECIPIENTS: usize = 64;

impl Reader<'_> {
    pub(super) fn call_network(&mut self, network: Network, arguments: &Arguments) -> Read<Value> {
        match network {
            Network::Request(method) => return self.send_request(None, method, arguments),
            Network::Download => {
                self.send_request(
                    None,
                    "GET",
                    &Arguments { positional: first_of(arguments), ..arguments.clone() },
                )?;
                if arguments.get(3, &["data"]).is_some_and(|data| *data != Value::Nothing) {
                    self.send_request(None, "POST", &Arguments::of(first_of(arguments)))?;
                }
                let file = arguments.get(1, &["filename", "out"]).cloned();
                self.use_files(FileUse::Overwrite, file.as_slice())?;
                self.note_saved(file.as_slice())?;
            }
            Network::Object(kind, method) => return self.make_peer(kind, method, arguments),
            Network::Opener => return self.new_peer(PeerKind::Client, Request::default()),
            Network::Socket => self.connect(arguments)?,
            Network::Datagram => {
                let last = arguments.positional.iter().skip(1).rfind(|value| !value.is_callable());
                self.connect(&Arguments::of(last.cloned().into_iter().collect()))?;
            }
            Network::LookUp => {
                for host in self.hosts_among(arguments)? {
                    self.reach(Contact::LookUp, &host, false)?;
                }
            }
        }
        Ok(Value::Unknown)
    }

    /// Whatever gets hold of a socket can write to it, so opening one counts as sending.
    pub(super) fn connect(&mut self, arguments: &Arguments) -> Read {
        let servers = self.servers_among(arguments)?;
        // JavaScript takes a port alone for one of this machine.
        if let Some(port) = self.port_among(arguments)?.filter(|_| servers.is_empty()) {
            self.reach(Contact::Send, &format!("localhost:{port}"), false)?;
        }
        servers.iter().try_for_each(|server| self.reach(Contact::Send, server, true))
    }

    fn servers_among(&mut self, arguments: &Arguments) -> Read<Vec<String>> {
        let port = self.port_among(arguments)?;
        Ok(self.hosts_among(arguments)?.into_iter().map(|host| with_port(host, port)).collect())
    }

    fn port_among(&mut self, arguments: &Arguments) -> Read<Option<u16>> {
        let (named, (given, _)) =
            (self.option(arguments, &["port", "PeerPort"])?, self.flattened(&arguments.positional)?);
        Ok(named.into_iter().chain(given).find_map(|value| port_in(&value)))
    }

    /// There is none for a port of this machine, or for a socket that is a file.
    pub(super) fn hosts_among(&mut self, arguments: &Arguments) -> Read<Vec<String>> {
        let (mut given, _) = self.flattened(&arguments.positional)?;
        given.retain(|value| !value.is_callable() && !matches!(value, Value::Table(_)));
        // Perl has its named arguments among the others.
        let is_key = |value: &Value| value.as_text().is_some_and(|text| HOST_NAMES[3..6].contains(&&**text));
        let has_port_first = self.language == Language::JavaScript
            && given.len() > 1
            && given[0].as_text().is_none_or(|text| !text.contains("://"));
        let at = given.iter().position(is_key).map_or(usize::from(has_port_first), |at| at + 1);
        let named = self.option(arguments, &HOST_NAMES)?;
        let values: Vec<_> = named.into_iter().chain(given.get(at).cloned()).collect();
        let is_here = |value: &&Value| match value {
            Value::Number(_) | Value::Nothing => true,
            Value::External(name) => OWN_ADDRESSES.iter().any(|own| name.contains(own)),
            Value::Text(text) | Value::Path(text) => {
                text.starts_with(['/', '.'])
                    || text.ends_with(".sock")
                    || text.bytes().all(|own| own.is_ascii_digit())
            }
            _ => false,
        };
        let (values, _) = self.flattened(&values)?;
        self.hold(values.iter().map(Value::weight).sum())?;
        let hosts = values.iter().flat_map(Value::alternatives).filter(|value| !is_here(value));
        Ok(hosts.map(|host| with_brackets(&host.to_text())).collect())
    }

    /// With `is_fetch`, rules for `WebFetch` see its host too, if anything is known of that.
    pub(super) fn reach(&mut self, contact: Contact, address: &str, is_fetch: bool) -> Read {
        if address.starts_with("file://") {
            return self.use_files(FileUse::Read, &[Value::text(address)]);
        }
        let is_unknown = address.starts_with([COMPUTED, word::SPLITS]) && !address.contains('.');
        // In a part of a file, an address is most often unknown since the rest defines it.
        if is_unknown && self.is_partial && contact != Contact::Send {
            return Ok(());
        }
        self.has_fetched |= contact != Contact::LookUp;
        let effect =
            Effect::Reach { contact, address: address.to_owned(), is_fetch: is_fetch && !is_unknown };
        self.report(effect, address.len())
    }

    pub(super) fn mail_method(&mut self, name: &str, arguments: &Arguments) -> Read {
        let mut recipients = match (name, self.language) {
            ("connect" | "start", _) => return self.connect(arguments),
            ("sendmail", Language::Python) => arguments.positional.get(1).cloned().into_iter().collect(),
            ("send_message" | "send_mail" | "sendmail" | "open_message_stream", _) => {
                arguments.from(2).to_vec()
            }
            ("to" | "cc" | "bcc" | "recipient" | "rcpt" | "rcptto", _) => arguments.positional.clone(),
            ("sendMail", _) => Vec::new(),
            _ => return Ok(()),
        };
        for name in RECIPIENT_NAMES {
            recipients.extend(self.option(arguments, &[name])?);
        }
        if recipients.is_empty() {
            recipients.clone_from(&self.recipients);
        }
        recipients.extend(recipients.is_empty().then_some(Value::Unknown));
        for value in self.flattened(&recipients)?.0.iter().flat_map(Value::alternatives) {
            let text = value.to_text();
            self.spend(4 * text.len())?;
            let words = text.split([',', ';', ' ', '<', '>']);
            for address in words.filter(|word| word.contains('@') || word::is_computed(word)) {
                self.report(Effect::Mail(address.to_lowercase()), address.len())?;
            }
        }
        Ok(())
    }

    /// For a field of something from a library, as in `message["To"] = …` and `axios.defaults.baseURL = …`.
    pub(super) fn set_external(&mut self, name: &str, key: &str, value: &Value) -> Read {
        self.spend(STEP + name.len())?;
        if name.starts_with("email.") && RECIPIENT_NAMES.iter().any(|own| own.eq_ignore_ascii_case(key)) {
            let is_full = self.recipients.len() == MAX_RECIPIENTS;
            self.recipients.truncate(MAX_RECIPIENTS - 1);
            self.recipients.push(if is_full { Value::Unknown } else { value.clone() });
        } else if let Some((_, path)) = name.split_once(".defaults").filter(|_| name.starts_with("axios")) {
            let mut defaults = std::mem::take(&mut self.defaults);
            self.add_setting(&mut defaults, path, key, value)?;
            self.defaults = defaults;
        }
        Ok(())
    }

    fn make_peer(&mut self, kind: PeerKind, method: &str, arguments: &Arguments) -> Read<Value> {
        let mut request = Request::default();
        match kind {
            PeerKind::Client | PeerKind::Prepared | PeerKind::Started => {
                request = self.request_of(method, arguments)?
            }
            PeerKind::Connection => {
                let with_scheme =
                    |host: String| if host.contains("://") { host } else { format!("https://{host}") };
                request.addresses = self.servers_among(arguments)?.into_iter().map(with_scheme).collect();
                let headers = arguments.named(&["headers"]).cloned();
                headers
                    .iter()
                    .try_for_each(|headers| self.add_setting(&mut request, "", "headers", headers))?;
            }
            PeerKind::Mail => self.connect(arguments)?,
            PeerKind::Database(_) | PeerKind::Repository => {
                let place = arguments
                    .get(0, &["database", "path", "url"])
                    .filter(|own| !matches!(own, Value::Table(_)));
                request.addresses.extend(place.map(|own| own.to_text().to_string()));
            }
        }
        match kind {
            PeerKind::Client | PeerKind::Connection => {
                request.bases.append(&mut request.addresses);
                let is_told = |base: &&String| base.contains("://") && !base.ends_with("://\0");
                for base in request.bases.iter().filter(is_told).filter(|_| !request.is_in_process) {
                    self.reach(Contact::Read, base, true)?;
                }
            }
            PeerKind::Started => self.send(None, &request)?,
            _ => {}
        }
        self.new_peer(kind, request)
    }
}

pub(super) fn port_in(value: &Value) -> Option<u16> {
    match value {
        Value::Number(number) => (*number).try_into().ok(),
        Value::Text(text) => text.parse().ok(),
        _ => None,
    }
}

fn first_of(arguments: &Arguments) -> Vec<Value> {
    arguments.positional.iter().take(1).cloned().collect()
}

/// A socket takes an address of IPv6 bare.
fn with_brackets(host: &str) -> String {
    if host.parse::<core::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.to_owned() }
}
