//! The hosts that a command reaches.

use super::command::RecordedCommand;
use super::{Interpreter, Limited, STRING_BYTES};
use crate::policy::action::{Action, Target};
use crate::policy::address;
use crate::policy::programs::{Addresses, Operand, Role};
use crate::policy::word::{self, ANY_CHAR};

impl Interpreter<'_> {
    /// Records that the current command reaches a URL or a bare host, which may have computed parts.
    pub(super) fn fetch(&mut self, address: &str) -> Limited {
        address::hosts(address, self.budget)?.into_iter().try_for_each(|host| {
            self.record(Action {
                inferred: true,
                origin: self.wrapper.clone(),
                ..Action::new(Target::Fetch(host))
            })
        })
    }

    pub(super) fn fetches(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let arguments = command.arguments;
        let Some(kind) = arguments.program.fetches.filter(|_| !arguments.is_inert()) else {
            return Ok(());
        };
        let mut addresses = arguments.values(Role::Address);
        let operands = likely_addresses(arguments.own(), !addresses.is_empty());
        match kind {
            Addresses::Options => {}
            Addresses::Operands => addresses.extend(operands),
            Addresses::First => addresses.extend(operands.first()),
            Addresses::Sockets => addresses.extend(operands.into_iter().filter_map(socket)),
        }
        for address in addresses {
            self.servers_of(address)?.0.iter().try_for_each(|server| self.fetch(server))?;
        }
        Ok(())
    }

    /// The start of an address, once for each item that `curl` finds in its braces, and then its path.
    pub(super) fn servers_of<'a>(&self, address: &'a str) -> Limited<(Vec<String>, &'a str)> {
        let path = address.match_indices('/').find(|(at, _)| !address[..*at].ends_with([':', '/']));
        let (start, path) = address.split_at(path.map_or(address.len(), |(at, _)| at));
        let (mut servers, mut pending) = (Vec::new(), vec![start.to_owned()]);
        while let Some(start) = pending.pop() {
            let list = start.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
            let Some((before, (items, after))) = list else {
                // HTTPie takes `:3000` for a port of this machine.
                servers.push(match start.strip_prefix(':') {
                    Some(port) if port.parse::<u16>().is_ok() => format!("localhost:{port}"),
                    Some(_) => "localhost".to_owned(),
                    None => start,
                });
                continue;
            };
            for item in items.split(',') {
                self.keep(STRING_BYTES + start.len())?;
                pending.push([before, item, after].concat());
            }
        }
        Ok((servers, path))
    }
}

/// The table does not have every option, so an operand may be the value of one. `has_other` says that an option has an address.
pub(super) fn likely_addresses<'a>(operands: &[Operand<'a>], has_other: bool) -> Vec<&'a str> {
    let own = operands.iter().filter(|operand| !is_method(operand.text));
    let likely = own.clone().filter(|operand| !operand.may_be_value || looks_like_address(operand.text));
    let mut found: Vec<_> = likely.map(|operand| operand.text).collect();
    if found.is_empty() && !has_other {
        found.extend(own.map(|operand| operand.text).rfind(|text| text.parse::<f64>().is_err()));
    }
    found
}

pub(super) fn is_method(word: &str) -> bool {
    ["get", "head", "post", "put", "patch", "delete", "options"]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(word))
}

pub(super) fn looks_like_address(text: &str) -> bool {
    let host = text.split(['/', '?', ANY_CHAR]).next().unwrap_or_default();
    let is_plain = !host.contains([' ', '=']) && !host.starts_with('.') && host.parse::<f64>().is_err();
    text.contains("://")
        || (is_plain && (host.contains(['.', ':']) || host == "localhost" || word::is_computed(host)))
}

/// The server in an address of `socat`, such as `TCP4:example.com:80,fork`.
pub(super) fn socket(operand: &str) -> Option<&str> {
    let (kind, rest) = operand.split_once(':')?;
    let kind = kind.to_ascii_lowercase();
    let connects = ["tcp", "udp", "openssl", "ssl"].iter().any(|start| kind.starts_with(start));
    rest.split(',').next().filter(|_| connects && !kind.contains("-l") && !kind.contains("-recv"))
}
