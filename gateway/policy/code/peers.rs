//! The objects through which a program talks to a server, such as a session or a prepared request.
//!
//! What is learnt of one is never taken back, so it also holds after a branch that may not run.

use std::rc::Rc;

use super::arguments::Arguments;
use super::meaning::PeerKind;
use super::network::ANSWER;
use super::requests::{Request, add_header};
use super::value::{PeerMember, Value};
use super::{Read, Reader, STEP};

/// No member that means something is further from its object.
const MAX_PATH_BYTES: usize = 96;

pub struct Peer {
    pub kind: PeerKind,
    pub request: Request,
}

/// The method of HTTP that a function of this name uses. It is empty if the arguments tell.
pub fn method_named(name: &str) -> Option<&'static str> {
    Some(match name {
        "get" | "head" | "options" | "get_response" | "get_print" | "request_get" | "request_head" => "GET",
        "post" | "post_form" | "postForm" | "request_post" | "ws_connect" | "sendBeacon" => "POST",
        "put" | "putForm" | "request_put" => "PUT",
        "patch" | "patchForm" => "PATCH",
        "delete" | "del" => "DELETE",
        "request" | "urlopen" | "fetch" | "stream" | "send_request" | "simple_request" | "putrequest" => "",
        _ => return None,
    })
}

impl Reader<'_> {
    pub(super) fn new_peer(&mut self, kind: PeerKind, request: Request) -> Read<Value> {
        self.hold(2 * request.size())?;
        self.peers.push(Peer { kind, request });
        Ok(itself(self.peers.len() - 1))
    }

    pub(super) fn peer_member(&mut self, own: &PeerMember, name: &str) -> Read<Value> {
        if own.path.len() + name.len() > MAX_PATH_BYTES {
            return Ok(Value::Unknown);
        }
        self.hold(STEP + MAX_PATH_BYTES)?;
        Ok(Value::Peer(Rc::new(PeerMember { peer: own.peer, path: format!("{}.{name}", own.path) })))
    }

    pub(super) fn call_peer(&mut self, own: &PeerMember, arguments: &Arguments) -> Read<Value> {
        let (holder, name) = own.path.rsplit_once('.').unwrap_or_default();
        let result =
            self.for_each_call(arguments, |reader, arguments| match reader.peers[own.peer].kind {
                PeerKind::Mail => reader.mail_method(name, arguments).map(|()| itself(own.peer)),
                PeerKind::Database(client) => reader.database_method((own.peer, client), name, arguments),
                PeerKind::Repository => reader.repository_method(own.peer, (holder, name), arguments),
                _ => reader.http_method(own.peer, (holder, name), arguments),
            })?;
        for function in arguments.positional.iter().filter(|value| value.is_callable()) {
            // Ruby's `start` hands its block the connection.
            match name {
                "start" | "transaction" => self.call_back(function, vec![result.clone()]).map(drop)?,
                _ => self.hand_over(std::slice::from_ref(function))?,
            }
        }
        Ok(result)
    }

    pub(super) fn set_peer_member(&mut self, own: &PeerMember, key: &str, value: &Value) -> Read {
        self.change_request(own.peer, |reader, request| reader.add_setting(request, &own.path, key, value))
    }

    /// Unknown code may send a request, or write into one that is under way.
    pub(super) fn hand_over_peer(&mut self, own: &PeerMember) -> Read {
        match self.peers[own.peer].kind {
            PeerKind::Prepared if own.path.is_empty() => {
                self.send_request(None, "", &Arguments::of(vec![itself(own.peer)])).map(drop)
            }
            PeerKind::Started if own.path.is_empty() => self.add_data(own.peer),
            _ => Ok(()),
        }
    }

    fn http_method(
        &mut self,
        peer: usize,
        (holder, name): (&str, &str),
        arguments: &Arguments,
    ) -> Read<Value> {
        let kind = self.peers[peer].kind;
        let is_client = matches!(kind, PeerKind::Client | PeerKind::Connection);
        let has_value = arguments.values().iter().any(|value| !value.is_callable());
        let is_prepared =
            matches!(arguments.at(0), Value::Peer(own) if self.peers[own.peer].kind == PeerKind::Prepared);
        let is_direct = is_client && holder.is_empty();
        match name {
            "" | "open" if is_direct => return self.send_request(Some(peer), "", arguments),
            "send" if is_direct && is_prepared => return self.send_request(Some(peer), "", arguments),
            "mirror" if is_direct => return self.call_network(super::meaning::Network::Download, arguments),
            _ if is_direct && let Some(method) = method_named(name) => {
                // HTTP/2 has the method and the path among its headers.
                if kind == PeerKind::Connection && matches!(arguments.at(0), Value::Table(_)) {
                    self.add_data(peer)?;
                }
                return self.send_request(Some(peer), method, arguments);
            }
            "prepare_request" | "build_request" => {
                return self.request_of("", arguments).and_then(|own| self.new_peer(PeerKind::Prepared, own));
            }
            "getresponse" | "read" | "res" | "result" => return Ok(Value::External(ANSWER.into())),
            "write" | "end" | "send" | "endheaders" | "attach" | "field" | "content" | "add_content"
            | "set_form" | "set_form_data" | "body"
                if has_value =>
            {
                self.add_data(peer)?;
            }
            "add_header"
            | "add_unredirected_header"
            | "putheader"
            | "setHeader"
            | "setRequestHeader"
            | "header"
            | "default_header"
            | "add_field"
            | "basic_auth"
            | "set"
            | "append"
            | "setdefault"
                if arguments.positional.len() > 1 =>
            {
                self.change_request(peer, |reader, request| {
                    reader.hold(STEP + 2 * arguments.at(1).weight())?;
                    add_header(request, &arguments.at(0).to_text(), arguments.at(1));
                    Ok(())
                })?;
            }
            "update" | "merge!" | "set" | "query" | "headers" | "auth" | "proxy" | "set_proxy" | "extend"
            | "create"
                if has_value =>
            {
                let key = match name {
                    "query" | "auth" | "proxy" => name,
                    "set_proxy" => "proxy",
                    "extend" | "create" => "",
                    _ if holder.is_empty() => "headers",
                    _ => holder.rsplit('.').next().unwrap_or_default(),
                };
                self.change_request(peer, |reader, request| {
                    for value in arguments.values() {
                        match value {
                            Value::Table(table) if key.is_empty() => {
                                for (key, value) in reader.fields(table)? {
                                    reader.add_setting(request, "", &key, &value)?;
                                }
                            }
                            _ => reader.add_setting(request, "", key, &value)?,
                        }
                    }
                    Ok(())
                })?;
            }
            // As in `pycurl`'s `setopt(URL, …)`.
            "setopt" => {
                let key = match arguments.at(0) {
                    Value::External(name) => name.rsplit('.').next().unwrap_or_default().to_lowercase(),
                    Value::Peer(own) => own.path.trim_start_matches('.').to_lowercase(),
                    _ => "data".to_owned(),
                };
                let key = match key.as_str() {
                    "httpheader" => "headers",
                    "httppost" | "upload" | "readdata" | "post" => "data",
                    other => other,
                };
                self.hand_over(arguments.from(1))?;
                self.change_request(peer, |reader, request| {
                    reader.add_setting(request, "", key, arguments.at(1))
                })?;
            }
            "perform" => self.hand_over_peer(&PeerMember { peer, path: String::new() })?,
            "pipe" => self.hand_over(&arguments.positional)?,
            // Ruby has no way to name a field but to call it.
            "headers" | "params" => return self.peer_member(&PeerMember { peer, path: String::new() }, name),
            _ => {}
        }
        Ok(itself(peer))
    }

    fn add_data(&mut self, peer: usize) -> Read {
        self.change_request(peer, |_, request| {
            request.has_data = true;
            Ok(())
        })
    }

    /// What is added to a request that is under way leaves at once.
    fn change_request(&mut self, peer: usize, change: impl FnOnce(&mut Self, &mut Request) -> Read) -> Read {
        let mut request = std::mem::take(&mut self.peers[peer].request);
        change(self, &mut request)?;
        match self.peers[peer].kind {
            PeerKind::Started => self.send(None, &request)?,
            PeerKind::Connection if request.has_data => self.send(None, &request)?,
            _ => {}
        }
        self.peers[peer].request = request;
        Ok(())
    }
}

pub fn itself(peer: usize) -> Value {
    Value::Peer(Rc::new(PeerMember { peer, path: String::new() }))
}
