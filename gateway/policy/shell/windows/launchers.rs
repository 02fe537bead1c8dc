//! Starting PowerShell, `cmd` and WSL, from any shell.

use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::binding::Bound;
use crate::policy::action::Location;
use crate::policy::path::Extent;
use crate::policy::programs::Access;
use crate::policy::shell::command::{RecordedCommand, is_all_computed};
use crate::policy::shell::run_files::FileRun;
use crate::policy::shell::{Interpreter, Limited, Stream, size_of_words};
use crate::policy::windows::command_line::{cmd_script, join_for_cmd};
use crate::policy::windows::table::{self, Section};
use crate::policy::word::without_globs;

const COMPUTED_SCRIPT: &str = "it runs a script that is computed";
/// Where the shells themselves are installed, in lower case.
const SYSTEM_FOLDERS: [&str; 2] = ["c:/windows/system32/", "c:/program files/powershell/"];

/// The options of PowerShell that take a value, each with its shortest abbreviation.
const OPTIONS: [(&str, &str); 21] = [
    ("command", "c"),
    ("commandwithargs", "commandw"),
    ("cwa", "cwa"),
    ("file", "f"),
    ("encodedcommand", "e"),
    ("ec", "ec"),
    ("workingdirectory", "wo"),
    ("wd", "wd"),
    ("executionpolicy", "ex"),
    ("ep", "ep"),
    ("windowstyle", "w"),
    ("outputformat", "o"),
    ("of", "of"),
    ("inputformat", "inp"),
    ("if", "if"),
    ("configurationname", "config"),
    ("configurationfile", "configurationf"),
    ("custompipename", "cus"),
    ("settingsfile", "settings"),
    ("psconsolefile", "psc"),
    ("version", "v"),
];

impl Interpreter<'_> {
    /// For a program that the table marks as one of Windows.
    pub(in crate::policy::shell) fn follow_windows(&mut self, command: &RecordedCommand<'_>) -> Limited {
        self.spend(16 * size_of_words(command.words()))?;
        self.keep(4 * size_of_words(command.words()))?;
        let read = |shell: &mut Self| {
            shell.state.functions = Rc::default();
            let assigned = &command.invocation.assigned;
            assigned.iter().try_for_each(|(name, values)| shell.set_variable(name, values.clone()))?;
            match (command.name, table::find(Section::Programs, command.name)) {
                (_, Some(known)) => {
                    shell.run_equivalent(&Bound::with_slashes(known, command.words(), true), &Stream::Unknown)
                }
                ("cmd", _) => shell.start_cmd(command),
                ("wsl", _) => shell.start_wsl(command),
                ("forfiles", _) => shell.start_forfiles(command),
                _ => shell.start_powershell(command),
            }
        };
        self.uncaptured(|shell| shell.in_subshell(read))
    }

    /// Returns whether the file is in one of the two languages.
    pub(in crate::policy::shell) fn run_windows_file(
        &mut self,
        (program, run): (&str, FileRun<'_>),
        text: &str,
        start: &Location,
    ) -> Limited<bool> {
        let end = run.path.rsplit('.').next().unwrap_or_default().to_lowercase();
        match (program, end.as_str()) {
            ("pwsh" | "powershell", _) | ("bash", "ps1" | "psm1") => {
                self.run_powershell_file(run, text, start)?
            }
            ("cmd", _) | ("bash", "bat" | "cmd") => {
                self.run_batch(text, Some((run, start)), &Stream::Unknown)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn start_powershell(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let (mut rest, mut stays_open) = (command.words(), false);
        let mut mode = if command.name == "powershell" { "command" } else { "file" };
        while let Some(spelt) = rest.first().and_then(|word| option_name(word)) {
            let is_meant =
                |(name, shortest): &&(&str, &str)| name.starts_with(&spelt) && spelt.starts_with(shortest);
            stays_open |= spelt.starts_with("noe");
            rest = &rest[1..];
            match (OPTIONS.iter().find(is_meant).map(|(name, _)| *name), rest.first()) {
                (
                    Some(own @ ("command" | "commandwithargs" | "cwa" | "file" | "encodedcommand" | "ec")),
                    _,
                ) => {
                    mode = own;
                    break;
                }
                (Some(own), Some(value)) => {
                    if let Some(folder) =
                        self.file_name(value)?.filter(|_| matches!(own, "workingdirectory" | "wd"))
                    {
                        self.change_directory(&folder)?;
                    }
                    rest = &rest[1..];
                }
                _ => {}
            }
        }
        let script = match (mode, rest) {
            (_, []) => return self.read_typed(command, Self::run_powershell),
            (_, [dash, ..]) if dash == "-" => return self.read_typed(command, Self::run_powershell),
            ("file", [file, arguments @ ..]) => return self.start_file(command, file, arguments),
            ("command", _) => rest.join(" "),
            ("encodedcommand" | "ec", [encoded, ..]) => decoded(encoded).unwrap_or_else(|| "\0".to_owned()),
            (_, [script, ..]) => script.clone(),
        };
        self.read_given(command, &script, Self::run_powershell)?;
        if stays_open { self.read_typed(command, Self::run_powershell) } else { Ok(()) }
    }

    fn start_file(&mut self, command: &RecordedCommand<'_>, file: &str, arguments: &[String]) -> Limited {
        let Some(file) = self.file_name(file)? else { return Ok(()) };
        self.file(&file, Access::Read, Extent::Untouched, true)?;
        let path = self.resolve(&file, self.state.directory.as_deref())?;
        self.note_script(command.action, &file)?;
        if let Some(writers) = self.written_by.get(path.text()) {
            self.keep(size_of_words(writers))?;
            self.set_code_sources(command.action, writers.clone())?;
        }
        self.run_named(Some("pwsh"), &file, arguments, false)
    }

    fn start_cmd(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let run = |shell: &mut Self, script: &str, input: &Stream| shell.run_batch(script, None, input);
        let words = command.words();
        let Some((at, attached)) =
            words.iter().enumerate().find_map(|(at, word)| Some((at, cmd_script(word)?)))
        else {
            if words.iter().any(|word| is_all_computed(word)) {
                return self.runs_unknown_code(command.action, COMPUTED_SCRIPT);
            }
            return self.read_typed(command, run);
        };
        let after = words[at + 1..].iter().map(String::as_str);
        let after: Vec<_> = Some(attached).filter(|text| !text.is_empty()).into_iter().chain(after).collect();
        self.read_given(command, &join_for_cmd(&after), run)?;
        if words[at].ends_with(['k', 'K']) { self.read_typed(command, run) } else { Ok(()) }
    }

    fn read_given(
        &mut self,
        command: &RecordedCommand<'_>,
        script: &str,
        run: fn(&mut Self, &str, &Stream) -> Limited,
    ) -> Limited {
        if is_all_computed(script) {
            return self.runs_unknown_code(command.action, COMPUTED_SCRIPT);
        }
        let path = command.invocation.words[0].to_lowercase().replace('\\', "/");
        if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.contains("..") {
            self.actions[command.action].inferred |= command.invocation.assigned.is_empty();
        } else if !command.invocation.words[0].contains('\\') {
            self.waive_allow(command);
        }
        run(self, &without_globs(script), &command.invocation.input)
    }

    /// Reads the script that a shell takes from its input.
    fn read_typed(
        &mut self,
        command: &RecordedCommand<'_>,
        run: fn(&mut Self, &str, &Stream) -> Limited,
    ) -> Limited {
        match &command.invocation.input {
            Stream::Nothing => Ok(()),
            Stream::File(file) => self.run_named(Some(command.name), file, &[], false),
            Stream::Text(script) if !is_all_computed(script) => run(self, script, &Stream::Nothing),
            _ => self.runs_unknown_code(command.action, "a shell runs another program's output"),
        }
    }

    /// It hands the rest of its line to the shell of Linux.
    fn start_wsl(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let mut rest = command.words();
        loop {
            rest = match rest {
                [option, words @ ..] if matches!(option.as_str(), "-e" | "--exec") => {
                    return self.invoke(command.invocation.inner(words)).map(drop);
                }
                [option, folder, more @ ..] if option == "--cd" => {
                    self.change_directory(&self.file_name(folder)?.unwrap_or_default())?;
                    more
                }
                [home, more @ ..] if home == "~" || *home == self.place.home() => {
                    self.change_directory(self.place.home())?;
                    more
                }
                [option, _, more @ ..]
                    if ["-d", "--distribution", "-u", "--user", "--shell-type"].contains(&&**option) =>
                {
                    more
                }
                [option, more @ ..] if option == "--system" || option == "--" => more,
                [option, ..] if option.starts_with('-') => return Ok(()),
                _ => break,
            };
        }
        let quoted = |word: &String| match rest.len() > 1 && word.contains(char::is_whitespace) {
            true => self.quoted(&[word]),
            false => Ok(word.clone()),
        };
        match rest.iter().map(quoted).collect::<Limited<Vec<_>>>()?.join(" ") {
            script if script.is_empty() => {
                self.invoke(command.invocation.inner(&["bash".to_owned()])).map(drop)
            }
            script => self.script_in_new_shell(command, &script).map(drop),
        }
    }

    /// It runs its `/c` in the folder `/p`, for each file that `/m` and `/d` let through.
    fn start_forfiles(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let value = |name: &str| {
            let is_named = |pair: &&[String]| option_name(&pair[0]).is_some_and(|own| own == name);
            command.words().windows(2).find(is_named).map(|pair| without_globs(&pair[1]))
        };
        let Some(script) = value("c") else { return Ok(()) };
        self.change_directory(&self.file_name(&value("p").unwrap_or_default())?.unwrap_or_default())?;
        let mask = value("m").unwrap_or_else(|| "*".to_owned());
        let files = if value("d").is_some() { mask.replace('*', "\0") } else { mask };
        self.keep(script.matches('@').count().saturating_mul(3 * files.len()))?;
        let script =
            ["@path", "@file", "@relpath"].iter().fold(script, |script, name| script.replace(name, &files));
        self.run_batch(&script, None, &Stream::Nothing)
    }
}

/// In lower case. Git Bash needs a slash doubled.
fn option_name(word: &str) -> Option<String> {
    let name = ["--", "-", "//", "/", "–", "—"].iter().find_map(|start| word.strip_prefix(start))?;
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic()))
        .then(|| name.to_ascii_lowercase())
}

/// It is UTF-16 in Base64.
fn decoded(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded.split_ascii_whitespace().collect::<String>()).ok()?;
    let units: Vec<_> = bytes.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])).collect();
    Some(String::from_utf16_lossy(&units))
}
