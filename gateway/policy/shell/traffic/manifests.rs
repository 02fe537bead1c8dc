//! The sources of code that the model has written into a manifest or a list of requirements.
//!
//! Often only a part of the file is known, so nothing here needs it to parse.

use super::packages::{links_in, short_repository};
use super::reader::{Reader, joined};
use crate::policy::programs::{self, List, Use};
use crate::policy::shell::Limited;
use crate::policy::shell::command::is_stream;
use crate::policy::shell::files::last_name;
use crate::policy::traffic::Purpose;
use crate::policy::word::ANY_TEXT;

/// Lists of requirements that include others.
const MAX_INCLUDES: usize = 3;
/// The work for each byte of a manifest.
const BYTE_WORK: usize = 32;

/// A quoted value of a manifest.
struct Entry<'t> {
    /// The word or the quoted text before it.
    key: &'t str,
    value: &'t str,
    /// Whether it is among the dependencies of a JSON file. `None` where the start of its object is not known.
    is_dependency: Option<bool>,
}

impl Reader<'_, '_> {
    pub(super) fn read_manifests(&mut self, entry: &Use) -> Limited {
        for name in entry.manifests.iter().take_while(|_| self.shell.written.has_origins()) {
            let name = self.shell.in_home(name).replace('*', &ANY_TEXT.to_string());
            self.add_manifest(&joined(self.folder(), &name), 0)?;
        }
        Ok(())
    }

    pub(super) fn add_requirements(&mut self, file: &str, depth: usize) -> Limited {
        self.add_code(file)?;
        if is_stream(file) {
            return self.text_of("-")?.into_iter().try_for_each(|text| self.add_lines(&text, ".", depth));
        }
        self.add_manifest(file, depth)
    }

    fn add_manifest(&mut self, file: &str, depth: usize) -> Limited {
        for (path, version) in self.shell.written.for_origins(|| self.shell.written_as(file))? {
            self.shell.spend(BYTE_WORK * version.text.len())?;
            self.shell.keep(size_of::<Entry<'_>>() * version.text.matches(['"', '\'']).count())?;
            let (name, text) = (last_name(&path), &*version.text);
            if name.ends_with(".json") {
                self.add_json(text)?;
            } else if name.ends_with(".toml")
                || name.ends_with(".py")
                || matches!(name, "Gemfile" | "Pipfile")
            {
                self.add_quoted(text)?;
            } else if name.contains("Dockerfile")
                || name.contains("Containerfile")
                || name.contains("compose")
            {
                self.add_images(text)?;
            } else {
                self.add_lines(text, path.rsplit_once('/').map_or(".", |(folder, _)| folder), depth)?;
            }
        }
        Ok(())
    }

    /// Any URL outside a comment is a source.
    fn add_lines(&mut self, text: &str, folder: &str, depth: usize) -> Limited {
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
            let line = line.split(" #").next().unwrap_or_default();
            let included =
                ["-r", "--requirement", "-c", "--constraint"].iter().find_map(|own| line.strip_prefix(own));
            match included.map(|file| file.trim_start_matches([' ', '='])) {
                Some(file) if !file.contains("://") && depth < MAX_INCLUDES => {
                    self.add_requirements(&joined(folder, file), depth + 1)?
                }
                _ if links_in(line).next().is_some() => self.add_links(line, Purpose::Install)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn add_json(&mut self, text: &str) -> Limited {
        for Entry { key, value, is_dependency } in entries(text) {
            let may_be = is_dependency.unwrap_or_else(|| !programs::list(List::DescriptiveKeys).has(key));
            if !may_be || value.contains(' ') {
                continue;
            }
            let value = value.replace("\\/", "/");
            // Elsewhere, `dist/index.js` is a file.
            let short = short_repository(&value).filter(|own| is_dependency.is_some() || !own.contains('.'));
            match short.filter(|own| self.command.name != "composer" && own.matches('/').count() == 1) {
                Some(name) => self.add_shorthand(name)?,
                None if links_in(&value).next().is_some() => self.add_links(&value, Purpose::Install)?,
                None => {}
            }
        }
        Ok(())
    }

    /// For TOML, and for manifests that are code.
    fn add_quoted(&mut self, text: &str) -> Limited {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for Entry { key, value, .. } in lines.flat_map(entries) {
            // As in `name @ https://…`.
            let is_requirement =
                value.split_once('@').is_some_and(|(name, own)| !name.contains(':') && own.contains("://"));
            if key == "github" {
                short_repository(value).into_iter().try_for_each(|name| self.add_shorthand(name))?;
            } else if is_requirement || value.starts_with("git+") || programs::list(List::SourceKeys).has(key)
            {
                self.add_links(value, Purpose::Install)?;
            }
        }
        Ok(())
    }

    fn add_images(&mut self, text: &str) -> Limited {
        for line in text.lines() {
            let mut words = line.split_whitespace().filter(|own| !own.starts_with('-'));
            let (first, value) =
                (words.next().unwrap_or_default().to_lowercase(), words.next().unwrap_or_default());
            match first.as_str() {
                "from" | "image:" if !value.contains('$') => {
                    self.add_image(value.trim_matches(['"', '\'']), Purpose::Install)?
                }
                "add" | "build:" | "context:" => self.add_links(value, Purpose::Install)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// The quoted texts that are no keys.
fn entries(text: &str) -> Vec<Entry<'_>> {
    let (mut all, mut key, mut rest) = (Vec::new(), "", text);
    // For each open object or list, whether it holds dependencies.
    let mut open: Vec<bool> = Vec::new();
    while let Some(letter) = rest.chars().next() {
        let is_word = |own: char| own.is_alphanumeric() || matches!(own, '-' | '_');
        let mut length = letter.len_utf8();
        match letter {
            '"' | '\'' => {
                let mut is_escaped = false;
                let is_end = |own: char| {
                    let counts = !is_escaped;
                    is_escaped = counts && own == '\\';
                    own == '\n' || (counts && own == letter)
                };
                let end = rest[1..].find(is_end).map_or(rest.len(), |at| at + 1);
                let value = &rest[1..end];
                length = (end + 1).min(rest.len());
                if rest[length..].trim_start().starts_with([':', '=']) {
                    key = value;
                } else {
                    all.push(Entry { key, value, is_dependency: open.last().copied() });
                }
            }
            '{' | '[' => {
                let is_named = ["ependencies", "overrides", "resolutions", "repositories", "imports"];
                open.push(open.last() == Some(&true) || is_named.iter().any(|own| key.ends_with(own)));
            }
            '}' | ']' => drop(open.pop()),
            _ if is_word(letter) => {
                length = rest.find(|own| !is_word(own)).unwrap_or(rest.len());
                key = &rest[..length];
            }
            _ => {}
        }
        rest = &rest[length..];
    }
    all
}
