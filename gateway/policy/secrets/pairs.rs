//! Secrets inside a line of settings: in a connection string, a URL, some JSON, or a list of variables.

use super::looks::{is_secret_pair, is_variable_name, names_credential};

/// A shorter user in a URL is somebody's name.
const SHORTEST_KEY: usize = 16;

/// Unless it `takes_any` name, only one in capitals counts.
pub(super) fn secrets_in(line: &str, takes_any: bool) -> Vec<&str> {
    let (mut found, mut read) = (Vec::new(), 0);
    for (at, separator) in line.match_indices(['=', ':']) {
        if at < read {
            continue;
        }
        let (head, rest) = (&line[..at], &line[at + 1..]);
        if separator == ":" && rest.starts_with("//") {
            found.extend(key_as_user(&rest[2..]).filter(|_| takes_any));
            continue;
        }
        let bare = head.trim_end_matches(['"', '\'', '\\']);
        let before = bare.trim_end_matches(|own: char| own.is_ascii_alphanumeric() || "_-".contains(own));
        let (name, is_quoted) = (&bare[before.len()..], bare.len() < head.len());
        let Some(lead) = before.chars().last().filter(|own| ";?&,=[{ \"'".contains(*own)) else { continue };
        if !(takes_any || is_variable_name(name)) || !names_credential(name) {
            continue;
        }
        let value = match separator {
            "=" if is_quoted => None,
            "=" if !rest.starts_with(['"', '\'', '\\']) => Some(unquoted(rest, lead)),
            ":" if !is_quoted && !is_variable_name(name) => None,
            _ => in_quotes(rest.trim_start()),
        };
        read = at + value.map_or(0, str::len);
        found.extend(value.filter(|value| is_secret_pair(name, value)));
    }
    found
}

/// As in `https://KEY@host/`.
fn key_as_user(address: &str) -> Option<&str> {
    let end = address.find(|own: char| !own.is_ascii_alphanumeric() && !"_-".contains(own))?;
    let (user, rest) = address.split_at(end);
    let digits = user.bytes().filter(u8::is_ascii_digit).count();
    (rest.starts_with('@') && user.len() >= SHORTEST_KEY && digits > 2).then_some(user)
}

/// What stands before a name tells what ends its value.
fn unquoted(text: &str, lead: char) -> &str {
    let ends = match lead {
        ';' => ";\"'",
        '?' | '&' => "&#\"' ",
        '"' => "\";",
        _ => ";\"' ]",
    };
    text[..text.find(|own| ends.contains(own)).unwrap_or(text.len())].trim_end()
}

/// The quotes may be escaped.
fn in_quotes(text: &str) -> Option<&str> {
    let quote = ["\"", "'", "\\\""].into_iter().find(|own| text.starts_with(own))?;
    let inside = &text[quote.len()..];
    let (end, _) = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'))?;
    Some(&inside[..end])
}
