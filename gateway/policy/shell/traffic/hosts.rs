//! Programs that take a host and no URL: logins, transfers, sockets, look-ups, mail and databases.

use super::reader::{Reader, joined};
use crate::policy::programs::{self, List, Meaning, Operands};
use crate::policy::shell::command::is_all_computed;
use crate::policy::shell::fetches::{likely_addresses, looks_like_address, socket};
use crate::policy::shell::files::last_name;
use crate::policy::shell::{Limited, Stream};
use crate::policy::traffic::{Destination, Kind, Purpose};
use crate::policy::word::{self, COMPUTED, SPLITS};

impl Reader<'_, '_> {
    pub(super) fn read_connection(&mut self, operands: Operands) -> Limited {
        let mut hosts: Vec<_> = self.values(Meaning::Server).collect();
        if operands == Operands::Sockets {
            hosts.extend(self.texts().filter_map(|own| socket(own).or_else(|| proxied_socket(own))));
        } else if hosts.is_empty() {
            hosts.extend(likely_addresses(self.operands, false).first());
        }
        // As in `openssl s_client -connect host:443 < /dev/null`.
        if operands == Operands::Connection && self.has_empty_input() && !self.has(Meaning::Body) {
            self.purpose = Purpose::Read;
        }
        // A share is `//host/name` or `\\host\name`.
        let is_share = self.command.name == "smbclient";
        for host in hosts {
            let start = self.traffic.destinations.len();
            self.add_request(if is_share { host.trim_start_matches(['/', '\\']) } else { host })?;
            let after_host = self.texts().skip_while(|own| !std::ptr::eq(*own, host)).nth(1);
            let port = after_host.and_then(|own| own.parse().ok());
            self.traffic.destinations[start..].iter_mut().for_each(|own| own.port = port);
        }
        // `lftp -c 'open …'` has its host in its commands.
        if self.traffic.destinations.is_empty() && self.has(Meaning::Body) {
            self.add(Destination::unknown(Purpose::Send))?;
        }
        Ok(())
    }

    pub(super) fn read_login(&mut self) -> Limited {
        let Some(host) = likely_addresses(self.operands, false).first().copied() else { return Ok(()) };
        let host = remote_host(host).unwrap_or(host);
        // As in `ssh -T git@github.com`, which only tries a key.
        let is_trial = self.operands.len() == 1 && self.command.invocation.input == Stream::Nothing;
        if is_trial && host.starts_with("git@") {
            return self.add_host(host, Purpose::Read);
        }
        self.traffic.returns_content = true;
        self.add_host(host, self.purpose)
    }

    pub(super) fn read_transfer(&mut self, operands: Operands) -> Limited {
        let texts: Vec<_> = self.texts().collect();
        // An unknown option after the target leaves its value as a further operand.
        let last_certain =
            self.operands.iter().rposition(|operand| !operand.may_be_value).unwrap_or(0).max(1);
        let Some(target) = texts.get(last_certain).copied() else { return Ok(()) };
        let mut has_remote_target = false;
        for target in &texts[last_certain..] {
            for own in self.places_of(target, operands, self.purpose)? {
                has_remote_target = true;
                self.add(own)?;
            }
        }
        for source in &texts[..last_certain] {
            // A computed source is nearly always a file.
            let is_file = source.starts_with([COMPUTED, SPLITS]) && !source.contains(':');
            let places = if is_file { Vec::new() } else { self.places_of(source, operands, Purpose::Read)? };
            if places.is_empty() && !has_remote_target {
                self.copies_into(source, target, last_certain > 1)?;
            } else if !has_remote_target {
                self.traffic.returns_content = true;
                self.save_into(source.rsplit(':').next().unwrap_or_default(), target)?;
            }
            places.into_iter().try_for_each(|own| self.add(own))?;
        }
        Ok(())
    }

    pub(super) fn read_bucket(&mut self) -> Limited {
        for target in self.texts() {
            self.places_of(target, Operands::Buckets, self.purpose)?
                .into_iter()
                .try_for_each(|own| self.add(own))?;
        }
        Ok(())
    }

    /// Whoever answers for a domain sees the names below it that are looked up.
    pub(super) fn read_look_up(&mut self, operands: Operands) -> Limited {
        let mut servers: Vec<_> = self.values(Meaning::Server).collect();
        let (mut has_name, is_name) = (false, |own: &str| looks_like_address(own) && !own.starts_with('+'));
        for operand in self.operands {
            match operand.text.strip_prefix('@') {
                Some(server) => servers.push(server),
                None if has_name && operands == Operands::NameAndServer => servers.push(operand.text),
                None if is_name(operand.text) => self.add_request(operand.text)?,
                None => {}
            }
            has_name |= !operand.may_be_value || is_name(operand.text);
        }
        servers.retain(|server| !programs::list(List::PublicResolvers).has(server));
        servers.into_iter().try_for_each(|server| self.add_host(server, Purpose::Send))?;
        // `nslookup` takes names on its input.
        if !has_name
            && operands == Operands::NameAndServer
            && self.command.invocation.input != Stream::Nothing
        {
            self.add(Destination::unknown(Purpose::Send))?;
        }
        Ok(())
    }

    pub(super) fn read_recipients(&mut self) -> Limited {
        self.texts().try_for_each(|text| self.add_recipients(text))?;
        let is_unnamed = self.operands.is_empty() && !self.has(Meaning::Recipient);
        let has_input = self.command.invocation.input != Stream::Nothing;
        if !(self.has(Meaning::Sends) || (is_unnamed && has_input)) {
            return Ok(());
        }
        // The message itself names them.
        let Some(message) = self.text_of("-")? else {
            return self.add(Destination::new(Kind::Mail, COMPUTED, Purpose::Send));
        };
        let is_other = |line: &&str| {
            let name = line.split_once(':').map_or("", |(name, _)| name).to_lowercase();
            ["from", "subject", "reply-to", "message-id", "date"].contains(&name.as_str())
        };
        let mut headers = message.lines().take_while(|line| !line.is_empty()).filter(|line| !is_other(line));
        headers.try_for_each(|line| self.add_recipients(line))
    }

    pub(super) fn add_recipients(&mut self, list: &str) -> Limited {
        let words = list.split([',', ';', ' ', '\t', '<', '>', ':', '"']);
        for address in words.filter(|own| own.contains('@') || word::is_computed(own)) {
            self.add(Destination::new(Kind::Mail, address.to_lowercase(), self.purpose.max(Purpose::Send)))?;
        }
        Ok(())
    }

    pub(super) fn read_database(&mut self) -> Limited {
        let mut hosts = Vec::new();
        // A statement may hold a URL too, but does not start with it.
        for text in self.texts().chain(self.values(Meaning::Repository)) {
            let is_url = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([' ', '\'', '"']));
            hosts.extend((is_url || is_all_computed(text)).then_some(text));
            let settings = text.split(' ').take_while(|own| own.contains('='));
            hosts.extend(
                settings.filter_map(|own| own.strip_prefix("host=").or(own.strip_prefix("hostaddr="))),
            );
        }
        hosts.into_iter().try_for_each(|host| self.add_server(host))
    }

    /// For the host of a database or a daemon. One from the environment is the user's own choice.
    pub(super) fn add_server(&mut self, host: &str) -> Limited {
        match host {
            _ if host.contains(":///") => Ok(()),
            _ if self.is_from_environment(host)? => self.add_service(),
            _ => self.add_proxies(host),
        }
    }

    pub(super) fn add_host(&mut self, address: &str, purpose: Purpose) -> Limited {
        let address = if address == "::1" { "localhost" } else { address };
        let mut found = Destination::at(address, purpose, self.shell.budget)?;
        // What no browser would take for a host, another program may.
        found.extend((found.is_empty() && !address.is_empty()).then(|| Destination::unknown(purpose)));
        found.into_iter().try_for_each(|own| self.add(own))
    }

    pub(super) fn has_empty_input(&self) -> bool {
        match &self.command.invocation.input {
            Stream::File(file) => &**file == "/dev/null",
            Stream::Text(text) => matches!(text.trim(), "" | "Q" | "QUIT"),
            _ => false,
        }
    }

    /// Empty for a path on this machine.
    fn places_of(&self, operand: &str, operands: Operands, purpose: Purpose) -> Limited<Vec<Destination>> {
        let is_web = operand.starts_with("http://") || operand.starts_with("https://");
        let host = match (remote_host(operand), operand.split_once("://")) {
            (_, Some((_, path))) if operands == Operands::Buckets && !is_web => path.split('/').next(),
            (_, Some(_)) => return Ok(Destination::at(operand, purpose, self.shell.budget)?),
            // rclone takes a remote's settings in place of its name.
            _ if operand.starts_with(':') || is_all_computed(operand) => {
                return Ok(vec![Destination::unknown(purpose)]);
            }
            (host, None) => host,
        };
        Ok(match host {
            Some(name) if operands == Operands::Buckets => {
                vec![Destination::new(Kind::Account, name, purpose)]
            }
            Some(host) => {
                let path = operand[host.len()..].trim_start_matches([':', '/']);
                let mut found = Destination::at(host, purpose, self.shell.budget)?;
                found.iter_mut().for_each(|own| own.address = format!("{host}/{path}"));
                found.extend(found.is_empty().then(|| Destination::unknown(purpose)));
                found
            }
            None => Vec::new(),
        })
    }

    /// The target may be a folder, in which the source keeps its name.
    fn save_into(&mut self, source: &str, target: &str) -> Limited {
        let name = last_name(source.trim_end_matches('/'));
        if !matches!(name, "" | "." | "..") {
            self.saves(&joined(target, name))?;
        }
        for path in self.paths(target)?.into_iter().filter(|_| target != "-") {
            let may_be_whole = !target.ends_with('/') || source.ends_with(['/', '*', word::ANY_TEXT]);
            self.traffic.saves.extend((may_be_whole && !self.shell.is_shared_folder(&path)).then_some(path));
        }
        Ok(())
    }
}

/// That of `host:path`.
fn remote_host(operand: &str) -> Option<&str> {
    let end = operand.find("]:").map(|at| at + 1).or_else(|| operand.find(':'))?;
    let is_drive =
        end == 1 && operand[2..].starts_with(['\\', '/']) && operand.starts_with(char::is_alphabetic);
    Some(&operand[..end])
        .filter(|host| !host.is_empty() && !host.contains('/') && !is_drive && !operand.contains("://"))
}

/// The proxy in an address of `socat`, such as `SOCKS4:proxy:host:80`.
fn proxied_socket(operand: &str) -> Option<&str> {
    let (kind, rest) = operand.split_once(':')?;
    let kind = kind.to_ascii_lowercase();
    let connects = ["socks", "proxy", "sctp", "dtls", "dccp"].iter().any(|start| kind.starts_with(start));
    rest.split([':', ',']).next().filter(|_| connects && !kind.contains("-l"))
}
