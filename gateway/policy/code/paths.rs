//! Paths, and the listings of folders.

use std::rc::Rc;

use super::arguments::Arguments;
use super::heap::DIRECTORY;
use super::host::{FileUse, Transfer};
use super::meaning::{Language, Meaning};
use super::tree::Name;
use super::value::Value;
use super::{Read, Reader};
use crate::policy::word::{self, ANY_CHAR, ANY_TEXT, COMPUTED};

/// How many of a path's `parents` are followed.
const MAX_PARENTS: usize = 8;
/// Stands for the folders of a walk: the top one while all count, and an unknown one once some are picked.
const EACH_FOLDER: &str = "\u{2}/..";
/// The names that libraries have for the path that a function takes first.
pub const PATH_NAMES: [&str; 7] = ["path", "file", "filename", "src", "name", "top", "pathname"];

impl Value {
    pub fn into_path(self) -> Self {
        if let Self::Text(text) = self { Self::Path(text) } else { self }
    }
}

impl Reader<'_> {
    /// If it `restarts`, a part that is absolute replaces those before it.
    pub(super) fn join_paths(&mut self, parts: &[Value], restarts: bool) -> Read<Value> {
        let mut texts: Vec<_> = parts.iter().map(Value::to_text).filter(|text| !text.is_empty()).collect();
        let start = texts.iter().rposition(|text| restarts && is_absolute(text));
        texts.drain(..start.unwrap_or(0));
        let mut pieces = Vec::new();
        for text in &texts {
            let is_separated =
                pieces.last().is_none_or(|last: &&str| last.ends_with('/')) || text.starts_with('/');
            pieces.extend((!is_separated).then_some("/").into_iter().chain([&**text]));
        }
        self.joined(&pieces)
    }

    /// The path as it would be spelt in the folder in which the program was started.
    pub(super) fn located(&mut self, path: &Value) -> Read<Value> {
        let both = [self.slots[DIRECTORY].clone(), path.clone()];
        self.for_each_combination(&both, |reader, both| match (&*both[0].to_text(), both[1].to_text()) {
            (directory, text) if directory == "." || text.starts_with([COMPUTED, '~']) => {
                Ok(Value::Text(text))
            }
            _ => reader.join_paths(both, true),
        })
    }

    pub(super) fn absolute(&mut self, path: &Value) -> Read<Value> {
        let located = self.located(path)?;
        self.for_each(&located, |reader, path| {
            let whole = reader.host.absolute(&path.to_text())?;
            reader.joined(&[whole])
        })
    }

    fn expand_user(&mut self, path: &Value) -> Read<Value> {
        let text = path.to_text();
        let Some(rest) = text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'))
        else {
            return Ok(Value::Text(text));
        };
        let home = self.environment_variable("HOME")?;
        self.for_each(&home, |reader, home| reader.joined(&[&home.to_text(), rest]))
    }

    fn expand_variables(&mut self, text: &str) -> Read<Value> {
        let mut pieces = text.split('$');
        let mut parts = vec![Name::from(pieces.next().unwrap_or_default())];
        for piece in pieces {
            let inner = piece.strip_prefix('{').unwrap_or(piece);
            let rest =
                inner.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
            parts.push(self.environment_variable(&inner[..inner.len() - rest.len()])?.to_text());
            parts.push(rest.strip_prefix('}').unwrap_or(rest).into());
        }
        self.joined(&parts)
    }

    /// `None` for a meaning that is not about paths.
    pub(super) fn call_path_function(
        &mut self,
        meaning: Meaning,
        arguments: &Arguments,
    ) -> Read<Option<Value>> {
        let here = Value::text(".");
        let first = arguments.get(0, &PATH_NAMES).unwrap_or(&here);
        let text = first.to_text();
        Ok(Some(match meaning {
            Meaning::Home | Meaning::WorkingDirectory => {
                let folder = if meaning == Meaning::Home {
                    self.environment_variable("HOME")
                } else {
                    self.absolute(&here)
                }?;
                let is_python = self.language == Language::Python;
                self.for_each(&folder, |_, own| {
                    Ok(if is_python { own.clone().into_path() } else { own.clone() })
                })?
            }
            Meaning::ExpandUser => self.expand_user(first)?,
            Meaning::ExpandVariables => self.expand_variables(&text)?,
            Meaning::Temporary => match self.option(arguments, &["dir", "DIR"])? {
                Some(folder) => self.joined(&[&folder.to_text(), "/tmp\0"])?,
                None if self.language == Language::JavaScript => self.joined(&[&text, "\0"])?,
                None => Value::text("/tmp/tmp\0"),
            },
            Meaning::JoinPath => self.join_paths(&arguments.positional, true)?,
            Meaning::AppendPath => {
                self.flattened(&arguments.positional).and_then(|(all, _)| self.join_paths(&all, false))?
            }
            Meaning::MakePath if arguments.positional.is_empty() => here.into_path(),
            Meaning::MakePath => self.join_paths(&arguments.positional, true)?.into_path(),
            Meaning::ResolvePath => self
                .join_paths(&arguments.after(&here).positional, true)
                .and_then(|path| self.absolute(&path))?,
            Meaning::ExpandPath => {
                let parts = [arguments.get(1, &[]).unwrap_or(&here).clone(), self.expand_user(first)?];
                self.join_paths(&parts, true).and_then(|path| self.absolute(&path))?
            }
            Meaning::Parent => self.joined(&[parent(&text)])?,
            Meaning::BaseName => self.joined(&[base_name(&text)])?,
            Meaning::Url => match arguments.positional.get(1) {
                Some(base) => self.join_url(base, first)?,
                None => first.clone(),
            },
            Meaning::JoinUrl => self.join_url(first, arguments.at(1))?,
            Meaning::FileOfUrl => self.joined(&[text.strip_prefix("file://").unwrap_or(&text)])?,
            Meaning::Which => self.joined(&["\0/", &text])?,
            Meaning::ListNames => self.new_list(vec![Value::text("\u{2}")], false)?,
            Meaning::ListPaths => self.matches_of(first, &Value::text("*"))?,
            Meaning::Glob => {
                let folder = self.option(arguments, &["cwd", "root_dir", "base"])?;
                let pattern =
                    if self.language == Language::Perl { self.expand_user(first)? } else { first.clone() };
                // The names that it gives start at that folder, and could be taken for files here.
                let names = self.matches_of(&Value::text(""), &pattern)?;
                if folder.is_some() {
                    self.each_item(&names, |own, name| own.without_globs(&name))?
                } else {
                    names
                }
            }
            Meaning::Walk => {
                let names = self.new_list(vec![Value::text("\u{2}")], false)?;
                let folder = self.joined(&[&text, "/", EACH_FOLDER])?;
                let folder = if let Value::Path(_) = first { folder.into_path() } else { folder };
                let level = self.new_list(vec![folder, names.clone(), names], true)?;
                self.new_list(vec![level], false)?
            }
            _ => return Ok(None),
        }))
    }

    /// The files that patterns name are followed as one item for each, which is a glob.
    fn matches_of(&mut self, folder: &Value, patterns: &Value) -> Read<Value> {
        let mut items = Vec::new();
        for pattern in self.flattened(std::slice::from_ref(patterns))?.0 {
            self.spend(4 * pattern.weight())?;
            // `**` may stand for no folder at all.
            let glob = pattern.to_text().replace("**/", "").replace('*', "\u{2}").replace('?', "\u{3}");
            let path = self.join_paths(&[folder.clone(), Value::text(&glob)], true)?;
            items.push(if let Value::Path(_) = folder { path.into_path() } else { path });
        }
        self.new_list(items, false)
    }

    pub(super) fn path_member(&mut self, path: &Name, name: &str) -> Read<Value> {
        match name {
            "parent" => Ok(self.joined(&[parent(path)])?.into_path()),
            "name" => self.joined(&[base_name(path)]),
            "path" => Ok(Value::Text(Rc::clone(path))),
            "stem" if !word::is_glob(path) => self.joined(&[without_suffix(base_name(path))]),
            "parents" => {
                let all = std::iter::successors(Some(parent(path)), |own| {
                    Some(parent(own)).filter(|next| next != own)
                });
                let all = all.take(MAX_PARENTS).map(|own| Ok(self.joined(&[own])?.into_path()));
                all.collect::<Read<_>>().and_then(|all| self.new_list(all, false))
            }
            _ => Ok(Value::Unknown),
        }
    }

    /// For Python's `Path`, Ruby's `Pathname`, Perl's `Path::Tiny` and Bun's files.
    pub(super) fn path_method(
        &mut self,
        path: &Name,
        name: &str,
        arguments: &Arguments,
    ) -> Read<Option<Value>> {
        let own = Value::Path(Rc::clone(path));
        let meaning = match name {
            "read_text" | "read_bytes" | "read" | "readlines" | "binread" | "each_line" | "slurp"
            | "slurp_utf8" | "lines" | "text" | "json" | "bytes" | "arrayBuffer" | "stream" => {
                Meaning::File(FileUse::Read)
            }
            "write_text" | "write_bytes" | "write" | "binwrite" | "spew" | "spew_utf8" | "writer" => {
                Meaning::Write { appends: false }
            }
            "append" => Meaning::Write { appends: true },
            "open" => Meaning::Open,
            "unlink" | "delete" | "remove" => Meaning::File(FileUse::Delete),
            "rmtree" | "remove_tree" => Meaning::File(FileUse::DeleteTree),
            "touch" | "mkdir" | "mkpath" | "rmdir" | "chmod" | "symlink_to" | "hardlink_to" => {
                Meaning::File(FileUse::Modify)
            }
            "rename" | "move" | "move_into" => Meaning::Transfer(Transfer::Move),
            "replace" if arguments.positional.len() == 1 => Meaning::Transfer(Transfer::Move),
            "copy" | "copy_into" => Meaning::Transfer(Transfer::CopyTree),
            "exists" | "is_dir" | "is_file" | "is_symlink" | "exist?" | "directory?" | "file?" => {
                Meaning::FileTest
            }
            "iterdir" | "children" | "each_child" => Meaning::ListPaths,
            "walk" => Meaning::Walk,
            "joinpath" | "join" | "child" => Meaning::MakePath,
            "parent" | "dirname" => return self.path_member(path, "parent").map(Some),
            "as_posix" | "to_path" => return Ok(Some(Value::Text(Rc::clone(path)))),
            "glob" | "rglob" => {
                return self
                    .matches_of(&own, arguments.get(0, &["pattern"]).unwrap_or(&Value::Unknown))
                    .map(Some);
            }
            "with_name" | "with_suffix" => {
                let start = if name == "with_name" {
                    path.strip_suffix(base_name(path)).unwrap_or(path)
                } else {
                    without_suffix(path)
                };
                return Ok(Some(self.joined(&[start, &arguments.at(0).to_text()])?.into_path()));
            }
            "resolve" | "absolute" | "realpath" | "expanduser" | "expand_path" | "cleanpath" => {
                let mut result = if name.starts_with("expand") { self.expand_user(&own)? } else { own };
                if name != "expanduser" {
                    result = self.absolute(&result)?;
                }
                return self.for_each(&result, |_, each| Ok(each.clone().into_path())).map(Some);
            }
            _ => return self.text_method(path, name, arguments),
        };
        self.call_builtin(meaning, &arguments.after(&own)).map(Some)
    }
}

/// Some of the files that a glob names.
pub fn some_of(glob: &str) -> String {
    glob.replace(EACH_FOLDER, "\0").replace([ANY_TEXT, ANY_CHAR], "\0")
}

/// An unknown name may itself have folders, so the parent of one is as unknown.
pub fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        _ if base_name(path).starts_with(COMPUTED) => path,
        Some((folder, _)) if !folder.is_empty() => folder,
        _ if path.starts_with('/') => "/",
        _ => ".",
    }
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..])
}

fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn without_suffix(path: &str) -> &str {
    let split = path
        .rsplit_once('.')
        .filter(|(start, end)| !end.contains('/') && !start.is_empty() && !start.ends_with('/'));
    split.map_or(path, |(start, _)| start)
}
