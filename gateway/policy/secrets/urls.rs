//! The URL that a secret is part of.

use std::ops::Range;

use super::looks::names_credential;

/// How far from a secret its URL's start and host are looked for.
const REACH: usize = 2048;

pub(super) struct UrlAround {
    /// In lower case, without a port.
    pub host: String,
    /// The secret is the user or the password, or a parameter that is named like a credential.
    pub is_credential: bool,
    pub is_in_path: bool,
}

pub fn host_around(text: &str, secret: &Range<usize>) -> Option<String> {
    UrlAround::of(text, secret).map(|url| url.host)
}

/// The same, also where the secret is part of the host's name, or the user in `user@host`.
pub(super) fn host_given(text: &str, secret: &Range<usize>) -> Option<String> {
    let before = text[text.floor_char_boundary(secret.start.saturating_sub(REACH))..secret.start]
        .rsplit(ends)
        .next()?;
    let after = text[secret.end..text.floor_char_boundary(secret.end + REACH)].split(ends).next()?;
    host_around(text, secret).or_else(|| match before.split_once("://") {
        Some((_, start)) => {
            let end = after.split(['/', '?', '#']).next()?;
            Some(without_port(&[start.rsplit('@').next()?, &text[secret.clone()], end].concat()))
        }
        None => after.strip_prefix('@')?.split('/').next().filter(|own| own.contains('.')).map(without_port),
    })
}

fn ends(letter: char) -> bool {
    letter.is_whitespace() || "\"'`<>\\".contains(letter)
}

impl UrlAround {
    pub fn of(text: &str, secret: &Range<usize>) -> Option<Self> {
        let before = text[text.floor_char_boundary(secret.start.saturating_sub(REACH))..secret.start]
            .rsplit(ends)
            .next()?;
        let after = text[secret.end..text.floor_char_boundary(secret.end + REACH)].split(ends).next()?;
        let (_, before) = before.split_once("://")?;
        let Some(end) = before.find(['/', '?', '#']) else {
            let (_, host) = after.split(['/', '?', '#']).next()?.rsplit_once('@')?;
            return Some(Self { host: without_port(host), is_credential: true, is_in_path: false });
        };
        let parameter = before.contains('?').then(|| before.rsplit(['?', '&']).next()).flatten();
        Some(Self {
            host: without_port(before[..end].rsplit('@').next()?),
            is_credential: parameter.and_then(|own| own.strip_suffix('=')).is_some_and(names_credential),
            is_in_path: parameter.is_none(),
        })
    }
}

fn without_port(host: &str) -> String {
    let end = host.find(']').map(|at| at + 1).or_else(|| host.find([':', ',', ';', ')']));
    let host = host[..end.unwrap_or(host.len())].to_lowercase();
    host.strip_prefix("www.").unwrap_or(&host).to_owned()
}
