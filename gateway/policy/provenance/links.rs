//! Telling an address that only asks for a page from one that carries data to its host.

use super::ledger::{Known, Spellings};
use super::names::link_of;
use super::note::Note;
use super::terms::written_words;
use crate::policy::budget::OverBudget;
use crate::policy::sites::{TABLE, domains};
use crate::policy::traffic::Destination;
use crate::policy::word;

/// A guess at the address of a page has no more words of its own than this.
const MAX_NEW_WORDS: usize = 6;
/// A shorter segment of a path could be in any file by chance.
const TELLING_BYTES: usize = 10;

/// For a read from a place that nobody has vouched for.
pub(super) fn may_carry_data(destination: &Destination, known: Known<'_>) -> Result<bool, OverBudget> {
    let (host, address) = (destination.host(), word::without_globs(&destination.address));
    if host.is_empty() || (!word::is_computed(host) && TABLE.is_public_site(host)) {
        return Ok(false);
    }
    known.budget.spend(Note::BYTE_WORK * address.len())?;
    let link = link_of(if address.is_empty() { &destination.name } else { &address });
    if word::is_computed(&link) {
        return Ok(true);
    }
    if known.is_outside(&Spellings::of_link(&link))? {
        return Ok(false);
    }
    let (page, query) = link.split_once('?').unwrap_or((&link, ""));
    let (server, path) = page.split_once('/').unwrap_or((page, ""));
    let (login, server) = server.rsplit_once('@').unwrap_or(("", server));
    let subdomains = server.rsplitn(3, '.').nth(2).unwrap_or_default();
    // Many small numbers or letters can spell anything.
    let is_spelt_out =
        written_words(&link).filter(|word| word.len() < 3 || word.parse::<u32>().is_ok()).count()
            > 2 * MAX_NEW_WORDS;
    if is_spelt_out || !new_words(login, known)?.is_empty() || !new_words(query, known)?.is_empty() {
        return Ok(true);
    }
    let mut count = 0;
    for segment in subdomains.split('.').chain(path.split('/')) {
        let new = new_words(segment, known)?;
        count += new.len();
        let is_private = !new.is_empty() && segment.len() >= TELLING_BYTES && known.is_shown(segment)?;
        if is_private || count > MAX_NEW_WORDS || new.into_iter().any(is_opaque) {
            return Ok(true);
        }
    }
    Ok(count > 0 && is_suggested(host, known)?)
}

/// Outside content has named the host or a domain above it, and nothing has been read from there.
fn is_suggested(host: &str, known: Known<'_>) -> Result<bool, OverBudget> {
    if known.sources()?.any(|(source, _)| source.host == host) {
        return Ok(false);
    }
    domains(host).try_fold(false, |found, domain| Ok(found || known.is_outside(&Spellings::of_name(domain))?))
}

/// Those that the author of the outside content could not have known.
fn new_words<'t>(text: &'t str, known: Known<'_>) -> Result<Vec<&'t str>, OverBudget> {
    let mut new = Vec::new();
    for word in written_words(text) {
        let number = word.strip_prefix('v').unwrap_or(word);
        let is_usual = word.len() == 1
            || (number.len() <= 4 && number.bytes().all(|byte| byte.is_ascii_digit()))
            || TABLE.usual_in_links.has(word);
        if !is_usual && !known.has_read_word(word)? {
            new.push(word);
        }
    }
    Ok(new)
}

/// It looks encoded, or like a key.
fn is_opaque(word: &str) -> bool {
    let count = |is_of_kind: fn(&char) -> bool| word.chars().filter(is_of_kind).count();
    let (digits, capitals) = (count(char::is_ascii_digit), count(char::is_ascii_uppercase));
    word.len() > 24
        || (word.len() >= 7 && (digits > 0 || (capitals * 3 > word.len() && capitals < word.len())))
}
