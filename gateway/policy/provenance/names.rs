//! Finding the hosts, repositories and mail addresses in running text.

use core::net::Ipv4Addr;
use std::borrow::Cow;

use crate::policy::sites::TABLE;
use crate::policy::traffic::{Kind, path_of, place_on, repository_on, repository_url, segments};

/// A longer word is encoded data.
const MAX_ADDRESS_BYTES: usize = 2048;

pub(super) struct Name<'t> {
    pub kind: Kind,
    /// As a destination has it.
    pub name: String,
    pub link: Option<String>,
    /// A slice of the text.
    pub written: &'t str,
}

/// A text without the escapes of JSON and HTML that would join or break its words.
pub(super) fn unescaped(text: &str) -> Cow<'_, str> {
    let escapes = [("\\n", "\n"), ("\\r", " "), ("\\t", " "), ("\\/", "/"), ("\\u0026", "&"), ("&amp;", "&")];
    escapes
        .into_iter()
        .filter(|(escape, _)| text.contains(escape))
        .fold(text.into(), |text: Cow<'_, str>, (escape, plain)| text.replace(escape, plain).into())
}

pub(super) fn find(text: &str) -> impl Iterator<Item = Name<'_>> {
    let words = text
        .split(|letter: char| letter.is_whitespace() || "\"'`<>()[]{}|,;\\“”‘’、，。（）".contains(letter));
    words.filter(|word| word.len() <= MAX_ADDRESS_BYTES && word.contains(['.', ':'])).flat_map(|word| {
        read(
            word.trim_end_matches(['.', ':', '!', '?', '*', '_'])
                .trim_start_matches(['*', '_', '.', '-', '@']),
        )
    })
}

/// Words such as `acme/app`, by which people name repositories.
pub(super) fn short_repositories(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_./".contains(letter));
    words.map(|word| word.trim_end_matches('.')).filter_map(|word| {
        let (owner, name) = word.split_once('/')?;
        (!owner.is_empty() && !name.is_empty() && !name.contains('/')).then(|| word.to_lowercase())
    })
}

/// `owner/name`, if the name is that of a repository on a forge.
pub(super) fn short_name(name: &str) -> Option<&str> {
    name.split_once('/').map(|(_, rest)| rest).filter(|rest| rest.matches('/').count() == 1)
}

/// An address without what makes no difference to its server.
pub(super) fn link_of(address: &str) -> String {
    let address = address.trim().split('#').next().unwrap_or_default();
    let rest = without_scheme(address).unwrap_or(address);
    let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host = host.to_lowercase();
    let link = [host.strip_prefix("www.").unwrap_or(&host), path.trim_end_matches('/')].concat();
    percent_encoding::percent_decode_str(&link).decode_utf8_lossy().into_owned()
}

fn without_scheme(address: &str) -> Option<&str> {
    address.split_once("://").filter(|(before, _)| !before.contains(['/', '?'])).map(|(_, rest)| rest)
}

fn read(written: &str) -> Vec<Name<'_>> {
    let name = |(kind, name): (Kind, String), link: Option<String>| Name { kind, name, link, written };
    let url = match without_scheme(written) {
        Some(rest) => Some(rest.to_owned()),
        None if written.starts_with("git@") => {
            repository_url(written).map(|url| url["ssh://".len()..].to_owned())
        }
        None => written.strip_prefix("github:").map(|path| format!("github.com/{path}")),
    };
    let Some(url) = url else {
        // As in `to:a@example.com` and `HOST=example.com`.
        let head = written.split('/').next().unwrap_or_default();
        let label = head.find('=').or_else(|| head.find(':').filter(|at| !head[..*at].contains(['.', '@'])));
        let bare = &written[label.map_or(0, |at| at + 1)..];
        let (head, path) = bare.split_at(bare.find(['/', '?', ':']).unwrap_or(bare.len()));
        return match head.rsplit_once('@') {
            Some((user, host)) if !user.is_empty() => {
                let Some(host) = bare_host(host, true) else { return Vec::new() };
                let mail = name((Kind::Mail, format!("{}@{host}", user.to_lowercase())), None);
                // It is also how ssh names a host, but a mail address vouches for no server.
                let server = (!path.is_empty()).then(|| name((Kind::Host, host), None));
                [mail].into_iter().chain(server).collect()
            }
            _ => {
                Vec::from_iter(bare_host(head, head.starts_with("www.")).map(|host| {
                    name(place_on(&host, path_of(bare)), Some(link_of(&format!("{host}{path}"))))
                }))
            }
        };
    };
    let server = url.split(['/', '?', '#']).next().unwrap_or_default().rsplit('@').next().unwrap_or_default();
    let host = server.rsplit_once(':').filter(|_| !server.ends_with(']')).map_or(server, |(host, _)| host);
    let (host, path) = (host.trim_end_matches('.').to_lowercase(), path_of(&url));
    let place = place_on(&host, path);
    let repository = (place.0 == Kind::Host && path.trim_end_matches('/').ends_with(".git"))
        .then(|| name((Kind::Repository, repository_on(&host, &segments(path))), None));
    [name(place, Some(link_of(&url)))].into_iter().chain(repository).collect()
}

/// A word without a scheme is a host if it looks like one, and not like a file.
fn bare_host(word: &str, is_certain: bool) -> Option<String> {
    // The space after a sentence may be missing.
    let next_sentence = word.rsplit_once('.').filter(|(before, last)| {
        before.contains('.') && last.starts_with(char::is_uppercase) && last.contains(char::is_lowercase)
    });
    let host = next_sentence.map_or(word, |(before, _)| before).to_lowercase();
    let (_, last) = host.rsplit_once('.')?;
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|own| own.is_alphanumeric() || own == '-');
    let is_name = host.split('.').all(is_label)
        && last.len() > 1
        && last.chars().all(char::is_alphabetic)
        && (is_certain || !TABLE.file_endings.has(last));
    (is_name || host.parse::<Ipv4Addr>().is_ok()).then_some(host)
}
