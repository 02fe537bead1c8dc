//! The environment variables of Windows, and the ways in which its shells name a file.

use crate::policy::path::below;
use crate::policy::shell::command::Invocation;
use crate::policy::shell::state::UNSET;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, size_of_words};
use crate::policy::windows::table::TABLE;
use crate::policy::windows_path;
use crate::policy::word::{ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

impl Interpreter<'_> {
    /// A resolved path as the machine itself spells it.
    pub(super) fn native_path(&self, path: &str) -> String {
        if self.place.is_windows() { windows_path::with_drive(path) } else { path.to_owned() }
    }

    pub(super) fn working_directory(&self) -> String {
        self.native_path(self.state.directory.as_deref().unwrap_or("."))
    }

    /// The value that Windows gives a variable.
    pub(in crate::policy::shell) fn usual_variable(&self, name: &str) -> Option<String> {
        let home = self.native_path(self.place.home());
        match name.to_uppercase().as_str() {
            "CD" => Some(self.working_directory()),
            "USERNAME" => self.user(),
            "HOMEPATH" => home.split_once(':').map(|(_, path)| path.to_owned()),
            name => TABLE.variables.get(name).map(|value| value.replacen('~', &home, 1)),
        }
    }

    /// Every value that the variable may have. It is empty if none is known.
    pub(super) fn environment(&self, name: &str) -> Limited<Vec<String>> {
        self.spend(8 * STRING_BYTES + 8 * name.len())?;
        let variables = &self.state.variables;
        let Some(set) = variables.get(name.to_uppercase().as_str()).or_else(|| variables.get(name)) else {
            return Ok(self.usual_variable(name).into_iter().collect());
        };
        self.keep(size_of_words(set))?;
        let known = |value: &String| match value.as_str() {
            UNSET => self.usual_variable(name),
            value => Some(value.replace(SPLITS, "\0")),
        };
        Ok(set.iter().filter_map(known).collect())
    }

    pub(super) fn set_environment(&mut self, name: &str, values: Vec<String>) -> Limited {
        self.invoke(Invocation { assigned: vec![(name.to_uppercase(), values)], ..Invocation::default() })
            .map(drop)
    }

    /// The name as bash would have it. `None` for a device, and for what is on a drive such as `Env:`.
    pub(super) fn file_name(&self, spelt: &str) -> Limited<Option<String>> {
        let directory = self.state.directory.as_deref().unwrap_or_default();
        self.spend(8 * STRING_BYTES + 24 * spelt.len())?;
        self.keep(STRING_BYTES + 2 * spelt.len() + self.place.home().len())?;
        let (provider, spelt) =
            spelt.split_once("::").filter(|(_, rest)| !rest.starts_with('$')).unwrap_or(("", spelt));
        let drive = spelt.split_once(':').map_or("", |(drive, _)| drive);
        let is_other = |name: &str| TABLE.other_drives.iter().any(|own| own.eq_ignore_ascii_case(name));
        let is_device = ["", "nul", "nul:", "con"].iter().any(|own| own.eq_ignore_ascii_case(spelt));
        if is_device || is_other(drive) || provider.rsplit('\\').next().is_some_and(is_other) {
            return Ok(None);
        }
        let name = windows_path::plain(&spelt.replace('\\', "/"));
        let own_drive = windows_path::with_drive(directory);
        let own_drive = own_drive.get(..2).filter(|start| self.place.is_windows() && start.ends_with(':'));
        // The names of Git Bash, and a home folder that is on no drive.
        let is_unix = windows_path::with_drive(&name) != name && spelt.starts_with('/')
            || [self.place.home(), "/tmp", "/dev"].iter().any(|folder| below(&name, folder).is_some());
        Ok(Some(match (name.as_bytes(), own_drive) {
            ([b'~'] | [b'~', b'/', ..], _) => format!("{}{}", self.place.home(), &name[1..]),
            ([_, b':', b'/', ..] | [b'/', b'/', b'!'..=b'.' | b'0'.., ..], _) => name,
            // `C:a` is in the working directory of that drive.
            ([_, b':', ..], Some(own)) if own.eq_ignore_ascii_case(&name[..2]) => format!("./{}", &name[2..]),
            ([letter, b':', ..], _) if letter.is_ascii_alphabetic() => {
                format!("{}/{}", &name[..2], &name[2..])
            }
            ([b'/', ..], Some(own)) if !is_unix => format!("{own}{name}"),
            ([b'-', ..], _) if name.len() > 1 => format!("./{name}"),
            _ => name,
        }))
    }

    pub(super) fn resolved(&self, spelt: &str) -> Limited<Option<String>> {
        let resolve = |name: String| Ok(self.resolve(&name, self.state.directory.as_deref())?.into_text());
        self.file_name(spelt)?.map(resolve).transpose()
    }

    /// A name of bash, resolved, as a file's object has it.
    pub(super) fn full_name(&self, name: &str) -> Limited<String> {
        Ok(self.native_path(self.resolve(name, self.state.directory.as_deref())?.text()))
    }
}

/// To Windows, `*.*` is every name.
pub fn with_wildcards(name: &str, has_sets: bool) -> String {
    let (folder, last) = name.split_at(name.rfind(['/', '\\']).map_or(0, |at| at + 1));
    let (mut marked, mut open) = (String::new(), None);
    for letter in folder.chars().chain(if last == "*.*" { "*" } else { last }.chars()) {
        match (letter, open) {
            ('*', _) => marked.push(ANY_TEXT),
            ('?', _) => marked.push(ANY_CHAR),
            (']', Some(start)) if has_sets => {
                marked.replace_range(start.., ANY_CHAR.encode_utf8(&mut [0]));
                open = None;
            }
            _ => {
                open = open.or((letter == '[').then_some(marked.len())).filter(|_| letter != '/');
                marked.push(letter);
            }
        }
    }
    marked
}

/// A path's folder, which is empty if it has none, and its last name.
pub fn split_name(path: &str) -> (&str, &str) {
    let path = path.trim_end_matches(['/', '\\']);
    match path.rfind(['/', '\\']) {
        Some(at) => (&path[..at + usize::from(at == 0 || path[..at].ends_with(':'))], &path[at + 1..]),
        None => ("", path),
    }
}

/// Some of the files that a glob names.
pub fn some_of(glob: &str) -> String {
    glob.replace([ANY_TEXT, ANY_CHAR], COMPUTED.encode_utf8(&mut [0]))
}
