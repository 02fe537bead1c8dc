//! Calls that read, search, change or fetch files.

use serde_json::{Value, json};

use super::reader::{ITEM_BYTES, MAX_PARTS, Read, Reader, Refused, lacks};
use super::writes;
use crate::agents::tools::Tool;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::JSON_NODE_BYTES;
use crate::policy::patch::{PatchedFile, read_patch};
use crate::policy::path::{Extent, FilePath};
use crate::policy::traffic::{Destination, Purpose, Traffic};
use crate::policy::{address, word};

const MAX_SEARCH_GLOBS: usize = 16;

pub(super) fn files(
    reader: &Reader<'_>,
    tool: &Tool,
    usual_name: &str,
    target: fn(FilePath) -> Target,
) -> Read<Vec<Part>> {
    let paths = tool.strings("file_path", reader.input);
    if paths.is_empty() {
        return Ok(vec![reader.part(
            tool,
            usual_name,
            [],
            vec![lacks(target(FilePath::default()), "path")],
        )?]);
    }
    let part = |text: &str| {
        let path = reader.file(text)?;
        let fields = [("file_path", path.to_string().into())];
        let part = reader.part(tool, usual_name, fields, vec![Action::new(target(path))])?;
        writes::note_part(reader, &part)?;
        Ok(part)
    };
    within_limit(paths)?.into_iter().map(part).collect()
}

/// The shell's reader knows braces and wildcards, so each glob is read as an argument of `cat`.
pub(super) fn globs(reader: &Reader<'_>, tool: &Tool) -> Read<Vec<Part>> {
    let globs = tool.strings("file_path", reader.input);
    if globs.is_empty() {
        return files(reader, tool, "Read", Target::Read);
    }
    let part = |glob: &str| {
        let read = |path: FilePath| Action::new(Target::Read(path.with_extent(Extent::Searched)));
        let (whole, mut actions) = (reader.file(glob.trim())?, Vec::new());
        if glob.contains(['*', '?', '[', '{']) {
            let script = format!("cat -- {}", shell_words(glob.trim()).join(" "));
            for action in reader.script(&script, reader.place.cwd.as_deref())? {
                match action.target {
                    Target::Read(path) if word::is_computed(path.text()) => {
                        actions.push(Action { inferred: true, ..read(path) })
                    }
                    Target::Read(path) => actions.push(read(path)),
                    _ => {}
                }
            }
        }
        actions.push(read(whole));
        if ["@(", "+(", "!(", "*(", "?(", "|"].iter().any(|mark| glob.contains(mark)) {
            actions.push(Action::unreadable(Target::Read(FilePath::default()), "its glob has a group"));
        }
        // Gemini CLI finds `.env` by `.ENV`.
        actions.iter_mut().filter_map(Action::file_mut).for_each(|path| path.ignore_case = true);
        reader.part(tool, "Read", [("file_path", reader.file(glob)?.to_string().into())], actions)
    };
    within_limit(globs)?.into_iter().map(part).collect()
}

/// Which files change is up to a language server, so the folder stands for them, as in a search.
pub(super) fn refactor(reader: &Reader<'_>, tool: &Tool) -> Read<Part> {
    let paths: Vec<_> =
        folders(reader, tool).into_iter().map(|folder| reader.file(folder)).collect::<Read<_>>()?;
    let first = paths.first().map(FilePath::to_string).unwrap_or_default();
    let write = |path: FilePath| Action::new(Target::Write(path.with_extent(Extent::Searched)));
    reader.part(tool, "Edit", [("file_path", first.into())], paths.into_iter().map(write).collect())
}

pub(super) fn search(reader: &Reader<'_>, tool: &Tool) -> Read<Part> {
    // A listing shows no file's contents.
    let is_listing = tool.hook_name.as_deref() == Some("Glob");
    let mut globs = if is_listing { Vec::new() } else { tool.strings("glob", reader.input) };
    globs.retain(|glob| !glob.starts_with('!'));
    globs.truncate(MAX_SEARCH_GLOBS);
    let read =
        |path: &str, extent| Read::Ok(Action::new(Target::Read(reader.file(path)?.with_extent(extent))));
    let mut actions = Vec::new();
    for folder in folders(reader, tool) {
        actions.push(read(folder, if is_listing { Extent::Untouched } else { Extent::Searched })?);
        for glob in &globs {
            actions
                .push(Action { inferred: true, ..read(&word::filtered(folder, glob), Extent::Untouched)? });
        }
    }
    reader.part(tool, "Grep", [], actions)
}

pub(super) fn patch(reader: &Reader<'_>, tool: &Tool) -> Read<Vec<Part>> {
    let (input, mut files) = (reader.input, Vec::new());
    let mut add = |patch: &str| {
        // Each line is kept in its file's section, and as added or removed text.
        reader.budget.keep(3 * patch.len())?;
        reader.budget.spend(8 * patch.len())?;
        files.extend(read_patch(patch).take(MAX_PARTS + 1 - files.len()));
        if files.len() > MAX_PARTS { Ok(()) } else { writes::note_patch(reader, patch) }
    };
    input.as_str().into_iter().chain(tool.strings("patch", input)).try_for_each(&mut add)?;
    // The Responses API has a patch call of its own, with one file and a bare diff.
    for path in tool.strings("file_path", input) {
        let verb = match input["type"].as_str() {
            Some("create_file") => "Add",
            Some("delete_file") => "Delete",
            _ => "Update",
        };
        let diff = input["diff"].as_str().unwrap_or_default();
        add(&format!("*** {verb} File: {}\n{diff}", path.replace('\n', " ")))?;
    }
    if files.is_empty() {
        let action = lacks(Target::Write(FilePath::default()), "file to change");
        return Ok(vec![patch_part(reader, "Edit", json!({}), action)?]);
    }
    within_limit(files)?.into_iter().map(|file| patched_file(reader, file)).collect()
}

fn patched_file(reader: &Reader<'_>, file: PatchedFile) -> Read<Part> {
    let extent = if file.is_deleted { Extent::Deleted } else { Extent::Untouched };
    let path = reader.file(&file.path)?.with_extent(extent);
    let named = ("file_path", path.to_string());
    let (name, input) = match file.is_new {
        true => ("Write", Value::from_iter([named, ("content", file.added)])),
        false => {
            ("Edit", Value::from_iter([named, ("old_string", file.removed), ("new_string", file.added)]))
        }
    };
    Ok(Part {
        patch: Some(file.section),
        ..patch_part(reader, name, input, Action::new(Target::Write(path)))?
    })
}

fn patch_part(reader: &Reader<'_>, name: &str, input: Value, action: Action) -> Read<Part> {
    reader.budget.keep(7 * JSON_NODE_BYTES)?;
    let mut part = reader.part_with(name, input, vec![action])?;
    // A patch may do either to any file, so a hook for one of the two sees all of them.
    part.aliases.extend(["Edit", "Write"].map(str::to_owned));
    Ok(part)
}

pub(super) fn fetch(reader: &Reader<'_>, tool: &Tool) -> Read<Part> {
    let given = tool.strings("url", reader.input);
    // Gemini CLI's tool has its addresses inside a sentence.
    let prompt = reader.input["prompt"].as_str().filter(|_| given.is_empty()).unwrap_or_default();
    reader.budget.spend(16 * prompt.len())?;
    let in_prompt = prompt.split_whitespace().filter(|word| word.contains("://")).filter_map(|word| {
        Some(
            word[word.to_ascii_lowercase().find("http")?..].trim_end_matches(['.', ',', ')', '"', '\'', '>']),
        )
    });
    let urls: Vec<&str> =
        given.iter().copied().chain(in_prompt.filter(|word| word.contains("://"))).collect();
    let actions = urls.iter().map(|text| fetch_of(reader, text)).collect::<Read<_>>()?;
    match urls.first() {
        Some(first) if given.is_empty() => reader.part(tool, "WebFetch", [("url", (*first).into())], actions),
        Some(_) => reader.part(tool, "WebFetch", [], actions),
        None => reader.part(tool, "WebFetch", [], vec![lacks(Target::Fetch(String::new()), "address")]),
    }
}

pub(super) fn fetch_of(reader: &Reader<'_>, text: &str) -> Read<Action> {
    reader.budget.keep(ITEM_BYTES + 4 * text.len())?;
    Ok(match address::parse(text, reader.budget)? {
        Some(url) if url.scheme() == "file" => Action::new(Target::Read(
            reader.file(&percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy())?,
        )),
        Some(url) => {
            let address = if word::is_computed(text) { text } else { url.as_str() };
            let destinations = Destination::at(address, Purpose::Read, reader.budget)?;
            let traffic = Traffic { destinations, returns_content: true, ..Traffic::default() };
            Action { traffic: Some(traffic.into()), ..Action::new(Target::Fetch(address::host_of(&url))) }
        }
        None => {
            // A program may work out the host.
            let destinations = Destination::at(text, Purpose::Read, reader.budget)?;
            let traffic = Traffic { destinations, returns_content: true, ..Traffic::default() };
            Action { traffic: Some(traffic.into()), ..lacks(Target::Fetch(String::new()), "valid address") }
        }
    })
}

/// The folders that a search names, or else the working directory.
fn folders<'a>(reader: &Reader<'a>, tool: &Tool) -> Vec<&'a str> {
    let folders = tool.strings("path", reader.input);
    if folders.is_empty() { vec!["."] } else { folders }
}

/// Each item is to become a part.
fn within_limit<T>(items: Vec<T>) -> Read<Vec<T>> {
    if items.len() > MAX_PARTS { Err(Refused::TooManyParts) } else { Ok(items) }
}

/// Shell words that name at least what a glob does.
fn shell_words(glob: &str) -> Vec<String> {
    let escape = |letter: char| {
        let is_plain = letter.is_alphanumeric() || "*?[]{},!/.-_~".contains(letter);
        (!is_plain).then_some('\\').into_iter().chain([letter])
    };
    let word: String = glob.replace('\\', "/").chars().flat_map(escape).collect();
    let word = if word.starts_with(['/', '~']) { word } else { format!("./{word}") };
    // Unlike the shell's, this `*` also stands for the start of a hidden file's name.
    let hidden = word.rsplit_once('/').and_then(|(folder, name)| {
        let rest = name.strip_prefix('*')?.trim_start_matches(['*', '.']);
        (!rest.is_empty()).then(|| format!("{folder}/.{rest}"))
    });
    // `**` stands for no folder, or for any.
    let depths = |word: String| [word.replace("**/", ""), word.replace("**/", "\"$folders\"/")];
    [word].into_iter().chain(hidden).flat_map(depths).collect()
}
