//! Secrets in the body of a request that has no history: JSON, a form with files, or one file.

use std::collections::BTreeSet;

use memchr::memmem;

use super::assignments::{self, Content, content_of_result};
use super::placeholder;
use super::shapes::{Found, Scanner};
use crate::json::Json;

/// For the event of one request.
const MAX_PLACEHOLDERS: usize = 100;

pub struct Body<'a> {
    pub bytes: &'a [u8],
    pub content_type: &'a str,
    /// A placeholder is then padded with `*`, and a shorter secret is all `*`.
    pub keeps_length: bool,
}

struct Redactor<'a> {
    scanner: Scanner<'a>,
    keeps_length: bool,
    used: Vec<String>,
}

impl Body<'_> {
    /// With its placeholders. `None` if it holds no secret.
    pub fn redacted(&self, scanner: Scanner<'_>) -> Option<(Vec<u8>, Vec<String>)> {
        let mut redactor = Redactor { scanner, keeps_length: self.keeps_length, used: Vec::new() };
        let mut bytes = Vec::with_capacity(self.bytes.len());
        match self.boundary() {
            Some(boundary) => redactor.add_form(self.bytes, &format!("\r\n--{boundary}"), &mut bytes),
            None => redactor.add_content(self.bytes, Content::Variables, &mut bytes),
        }
        let used: BTreeSet<_> = redactor.used.into_iter().collect();
        (!used.is_empty()).then(|| (bytes, used.into_iter().take(MAX_PLACEHOLDERS).collect()))
    }

    fn boundary(&self) -> Option<&str> {
        let mut settings = self.content_type.split(';').filter_map(|own| own.trim().split_once('='));
        settings
            .find(|(name, _)| name.eq_ignore_ascii_case("boundary"))
            .map(|(_, value)| value.trim_matches('"'))
    }
}

/// A few bytes that are no UTF-8 may be another encoding's letters, or a letter that a chunk has cut.
pub fn is_binary(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    bytes.contains(&0)
        || [&b"%PDF-"[..], b"\x89PNG", b"\xff\xd8\xff"].iter().any(|own| bytes.starts_with(own))
        || invalid > bytes.len() / 32
}

impl Redactor<'_> {
    fn add_form(&mut self, form: &[u8], delimiter: &str, out: &mut Vec<u8>) {
        let (mut start, mut content) = (0, Content::Variables);
        for end in memmem::find_iter(form, delimiter).chain([form.len()]) {
            let part = &form[start..end];
            let (head, body) = part.split_at(memmem::find(part, b"\r\n\r\n").map_or(0, |at| at + 4));
            out.extend_from_slice(head);
            let names = |text| content_of_result(&String::from_utf8_lossy(text)).max(Content::Variables);
            self.add_content(body, content.max(names(head)), out);
            // Gemini has a file's name in the part before it.
            content = if body.starts_with(b"{") { names(body) } else { Content::Variables };
            start = end;
        }
    }

    fn add_content(&mut self, bytes: &[u8], content: Content, out: &mut Vec<u8>) {
        if is_binary(bytes) {
            return out.extend_from_slice(bytes);
        }
        for chunk in bytes.utf8_chunks() {
            let text = chunk.valid();
            let redacted = self.in_json(text, content).unwrap_or_else(|| self.in_text(text, content));
            out.extend_from_slice(redacted.as_deref().unwrap_or(text).as_bytes());
            out.extend_from_slice(chunk.invalid());
        }
    }

    /// For JSON, or lines of it, in which a secret may be escaped. `None` for another text.
    fn in_json(&mut self, text: &str, content: Content) -> Option<Option<String>> {
        if self.keeps_length || content == Content::Settings || !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        let lines = || {
            text.lines().filter(|line| !line.trim().is_empty()).map(|line| Json::parse(line).ok()).collect()
        };
        let values: Vec<_> = Json::parse(text).ok().map(|whole| vec![whole]).or_else(lines)?;
        let edits = values.into_iter().filter_map(|json| {
            let start = json.raw().as_ptr().addr() - text.as_ptr().addr();
            Some((
                start..start + json.raw().len(),
                json.with_strings(|own| self.in_text(own, content))?.into_string(),
            ))
        });
        Some(placeholder::replace(text, edits))
    }

    fn in_text(&mut self, text: &str, content: Content) -> Option<String> {
        let (mut found, secrets) = (self.scanner.find(text), self.scanner.secrets);
        let assigned = if secrets.has_pack { assignments::find(text, content) } else { Vec::new() };
        for range in assigned.into_iter().filter(|range| !secrets.is_exception(&text[range.clone()])) {
            found.push(Found { placeholder: placeholder::of(assignments::ID, &text[range.clone()]), range });
        }
        let found = Found::apart(found);
        if !self.keeps_length {
            return Found::replace(found, text, &mut self.used);
        }
        self.used.extend(found.iter().map(|own| own.placeholder.clone()));
        let padded = |Found { range, placeholder }: Found| {
            let shown = if placeholder.len() <= range.len() { placeholder.as_str() } else { "" };
            (range.clone(), shown.to_owned() + &"*".repeat(range.len() - shown.len()))
        };
        placeholder::replace(text, found.into_iter().map(padded))
    }
}
