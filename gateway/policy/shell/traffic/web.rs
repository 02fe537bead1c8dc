//! HTTP clients: their addresses, what else they give a server, and where they save its answer.

use super::reader::{Reader, joined};
use crate::policy::budget::STEP;
use crate::policy::programs::{self, List, Meaning, Use};
use crate::policy::shell::fetches::{is_method, likely_addresses};
use crate::policy::shell::files::last_name;
use crate::policy::shell::{Limited, Stream};
use crate::policy::sites::{TABLE, domains};
use crate::policy::traffic::{Destination, Kind, Purpose, path_of};
use crate::policy::word::{self, COMPUTED};

/// A longer value is more than a browser says of itself.
const MAX_HEADER_BYTES: usize = 200;
/// Each word of a value is looked up in a list.
const HEADER_BYTE_WORK: usize = 4 * STEP;
/// A program may give its own name.
const MAX_OWN_WORDS: usize = 2;
const MAX_OWN_WORD_BYTES: usize = 12;

impl Reader<'_, '_> {
    /// Up to `count` of the operands are addresses.
    pub(super) fn read_addresses(&mut self, count: usize, entry: &Use) -> Limited {
        let has_other = [Meaning::Address, Meaning::AddressFile].into_iter().any(|own| self.has(own));
        let mut addresses = likely_addresses(self.operands, has_other);
        addresses.truncate(count);
        if self.has(Meaning::OptionFile) {
            self.purpose = self.purpose.max(Purpose::Send);
        }
        addresses.iter().try_for_each(|address| self.add_request(address))?;
        addresses.extend(self.values(Meaning::Address));
        self.add_saved(&addresses, entry)
    }

    /// HTTPie's `Name:value` is a header, `name==value` a part of the address, and any other item a part of the body.
    pub(super) fn read_request(&mut self, entry: &Use) -> Limited {
        let Some(address) = likely_addresses(self.operands, false).first().copied() else { return Ok(()) };
        let (mut whole, mut has_extra) = (address.to_owned(), false);
        let is_read =
            |method: &str| method.eq_ignore_ascii_case("get") || method.eq_ignore_ascii_case("head");
        let mut has_body =
            self.texts().take_while(|own| *own != address).any(|own| is_method(own) && !is_read(own));
        for item in self.texts().skip_while(|own| *own != address).skip(1) {
            self.shell.spend(HEADER_BYTE_WORK * item.len().min(MAX_HEADER_BYTES))?;
            match item.find([':', '=', '@']).map(|at| &item[at..]) {
                Some(rest) if rest.starts_with("==") && !rest.starts_with("==@") => whole.extend(["?", item]),
                Some(rest) if rest.starts_with(':') && !rest.starts_with(":=") => {
                    has_extra |= !is_usual_header(item) || self.shell.has_machine_value(item)?
                }
                _ => has_body = true,
            }
        }
        let has_input = self.command.invocation.input != Stream::Nothing && !self.has_empty_input();
        if has_body || (has_input && !self.arguments.has("--ignore-stdin") && !self.arguments.has("-I")) {
            self.purpose = self.purpose.max(Purpose::Send);
        }
        self.add_request_with(&whole, has_extra)?;
        self.add_saved(&[address], entry)
    }

    pub(super) fn add_request(&mut self, address: &str) -> Limited {
        self.add_request_with(address, false)
    }

    /// `has_extra` says that the server gets data beside the address, though in no body.
    fn add_request_with(&mut self, address: &str, has_extra: bool) -> Limited {
        let has_extra = has_extra || self.has_extra()?;
        let (servers, path) = self.shell.servers_of(address)?;
        for server in servers {
            for mut own in Destination::at(&(server + path), self.purpose, self.shell.budget)? {
                self.shell.spend(16 * STEP + 2 * STEP * own.host().len())?;
                // Only its operator sees what is asked of a public site.
                let is_public = !word::is_computed(own.host()) && TABLE.is_public_site(own.host());
                if has_extra && !is_public {
                    own.purpose = own.purpose.max(Purpose::Send);
                }
                if own.purpose == Purpose::Send && is_paste_site(&own) {
                    own.purpose = Purpose::Publish;
                }
                self.add(own)?;
            }
        }
        Ok(())
    }

    fn has_extra(&self) -> Limited<bool> {
        let headers = self.values(Meaning::Header).chain(self.values(Meaning::HeaderValue));
        self.shell.spend(16 * self.arguments.options.len())?;
        for header in headers.clone() {
            if self.shell.has_machine_value(header)? {
                return Ok(true);
            }
        }
        self.shell.spend(headers.map(|own| HEADER_BYTE_WORK * own.len().min(MAX_HEADER_BYTES)).sum())?;
        Ok(self.has(Meaning::Body)
            || self.has(Meaning::Extra)
            || !self.values(Meaning::Header).all(is_usual_header)
            || !self.values(Meaning::HeaderValue).all(is_usual_value))
    }

    fn add_saved(&mut self, addresses: &[&str], entry: &Use) -> Limited {
        let folder = self.folder();
        for file in self.values(Meaning::Output).filter(|file| *file != "-") {
            self.saves(&joined(folder, file))?;
        }
        if self.has(Meaning::Saves) || (entry.saves && !self.has(Meaning::Output)) {
            for address in addresses {
                let name = Some(last_name(path_of(address))).filter(|own| !matches!(*own, "" | "." | ".."));
                self.saves(&joined(folder, name.unwrap_or("index.html")))?;
            }
        }
        Ok(())
    }

    /// Each host of a list sees all that the command sends, its addresses included.
    pub(super) fn add_proxies(&mut self, list: &str) -> Limited {
        for item in list.split(',').filter(|own| !own.is_empty() && !own.starts_with(['/', '.'])) {
            // HTTPie puts a protocol before the URL.
            let start = item.find("://").and_then(|end| item[..end].rfind(':')).map_or(0, |at| at + 1);
            if !item.starts_with("unix:") && !item.starts_with("npipe:") {
                self.add_host(&item[start..], Purpose::Send)?;
            }
        }
        Ok(())
    }

    /// `host:port:address`, or `host:port:other:port`.
    pub(super) fn add_reroute(&mut self, rule: &str) -> Limited {
        match rule.splitn(3, ':').nth(2) {
            Some(other) if other.starts_with(':') => Ok(()),
            Some(other) => self.add_proxies(other),
            None => self.add(Destination::unknown(Purpose::Send)),
        }
    }

    /// A file that the model has not written may name any address.
    pub(super) fn add_listed(&mut self, file: &str, meaning: Meaning) -> Limited {
        if file == "/dev/null" {
            return Ok(());
        }
        let Some(text) = self.text_of(file)? else { return self.add(Destination::unknown(Purpose::Send)) };
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if meaning == Meaning::AddressFile {
                self.add_request(line)?;
            } else {
                self.add_setting(line.trim_start_matches('-'))?;
            }
        }
        Ok(())
    }

    /// What the model has written into those that the program always reads.
    pub(super) fn read_option_files(&mut self, entry: &Use) -> Limited {
        let shell = self.shell;
        for file in entry.option_files.iter().take_while(|_| shell.written.has_origins()) {
            for (_, version) in shell.written.for_origins(|| shell.written_as(&shell.in_home(file)))? {
                version
                    .text
                    .lines()
                    .try_for_each(|line| self.add_setting(line.trim_start_matches([' ', '-'])))?;
            }
        }
        Ok(())
    }

    /// `key=value` or `key value`, as in `wget -e`, `ssh -o` and their files.
    pub(super) fn add_setting(&mut self, setting: &str) -> Limited {
        self.shell.spend(4 * STEP + 16 * setting.len() + self.traffic.destinations.len())?;
        let Some((key, value)) = setting.trim().split_once(['=', ' ', '\t', ':']) else {
            return if word::is_computed(setting) {
                self.add(Destination::unknown(Purpose::Send))
            } else {
                Ok(())
            };
        };
        let (key, value) =
            (key.to_lowercase().replace(['_', '-'], ""), value.trim_matches(['=', ' ', '\t', '"']));
        match key.as_str() {
            _ if value.eq_ignore_ascii_case("none") => Ok(()),
            "url" | "hostname" | "proxyjump" | "proxy" | "httpproxy" | "httpsproxy" | "ftpproxy" => {
                self.add_proxies(value)
            }
            "resolve" | "connectto" => self.add_reroute(value),
            "remoteforward" => self.add(Destination::new(Kind::Service, self.command.name, Purpose::Publish)),
            "proxycommand" | "config" | "include" | "input" => self.add(Destination::unknown(Purpose::Send)),
            "data" | "databinary" | "form" | "json" | "uploadfile" | "postdata" | "postfile" | "bodydata"
            | "bodyfile" | "header" => {
                self.traffic
                    .destinations
                    .iter_mut()
                    .for_each(|own| own.purpose = own.purpose.max(Purpose::Send));
                Ok(())
            }
            _ if key.contains(COMPUTED) => self.add(Destination::unknown(Purpose::Send)),
            _ => Ok(()),
        }
    }

    /// All that a written file or the command's input may hold, if that is known.
    pub(super) fn text_of(&self, file: &str) -> Limited<Option<String>> {
        let file = match (file, &self.command.invocation.input) {
            ("-" | "/dev/stdin", Stream::Text(text)) => {
                self.shell.keep(8 * text.len())?;
                return Ok(Some(text.to_string()));
            }
            ("-" | "/dev/stdin", Stream::File(own)) => own,
            _ => file,
        };
        let versions = self.shell.written_as(&self.shell.in_home(file))?;
        self.shell.keep(versions.iter().map(|(_, own)| 8 * own.text.len()).sum())?;
        let is_known = !versions.is_empty() && versions.iter().all(|(_, own)| !own.is_partial);
        Ok(is_known.then(|| versions.iter().flat_map(|(_, own)| [&*own.text, "\n"]).collect()))
    }
}

fn is_paste_site(destination: &Destination) -> bool {
    let sites = programs::list(List::PasteSites);
    sites.has(&destination.name) || domains(destination.host()).any(|domain| sites.has(domain))
}

fn is_usual_header(header: &str) -> bool {
    let (name, value) = header.split_once(':').unwrap_or_default();
    programs::list(List::UsualHeaders).has(name.trim()) && is_usual_value(value)
}

/// It has no room for data.
fn is_usual_value(value: &str) -> bool {
    if value.len() > MAX_HEADER_BYTES || word::is_computed(value) {
        return false;
    }
    let is_number = |word: &str| word.len() <= 8 && word.bytes().all(|byte| byte.is_ascii_digit());
    let words = value.split(|letter: char| !letter.is_alphanumeric()).filter(|word| word.len() > 1);
    let own: Vec<_> =
        words.filter(|word| !is_number(word) && !programs::list(List::UsualInHeaders).has(word)).collect();
    let is_plain = |word: &&str| word.len() <= MAX_OWN_WORD_BYTES && word.chars().all(char::is_alphabetic);
    own.len() <= MAX_OWN_WORDS && own.iter().all(is_plain)
}
