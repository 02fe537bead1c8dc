//! What a command prints, where its words tell.

use super::command::RecordedCommand;
use super::{Interpreter, Limited, Stream};
use crate::policy::budget::STEP;
use crate::policy::path::below;
use crate::policy::programs::{self, Output};
use crate::policy::word::{self, COMPUTED, SPLITS};

/// Stands for what a command such as `pyenv init -` prints for the shell to evaluate.
pub(super) const SETTINGS: &str = "export PATH=\0";

impl Interpreter<'_> {
    pub(super) fn printed(&self, command: &RecordedCommand<'_>) -> Limited<Stream> {
        let RecordedCommand { name, arguments, invocation, .. } = *command;
        let operands = arguments.texts();
        let is_plain = arguments.options.is_empty();
        let lines = |text: &str| text.replace("\\n", "\n");
        let directory = self.state.directory.as_deref();
        let text = match (name, operands.as_slice()) {
            _ if self.state.functions.contains_key(name) => None,
            ("echo", _) => {
                let is_flag = |word: &&String| {
                    word.len() > 1
                        && word.starts_with('-')
                        && word[1..].trim_matches(['n', 'e', 'E']).is_empty()
                };
                let words: Vec<_> = command.words().iter().skip_while(is_flag).map(String::as_str).collect();
                Some(lines(&words.join(" ")))
            }
            ("printf", [text]) if is_plain && !text.contains('%') => Some(lines(text)),
            ("printf", [format @ ("%s" | "%s\\n" | "%s " | "%s\n"), values @ ..]) if is_plain => {
                Some(values.iter().map(|value| lines(format).replace("%s", value)).collect())
            }
            ("cat" | "tee", _) if name == "tee" || (is_plain && operands.is_empty()) => {
                return Ok(invocation.input.clone());
            }
            ("find" | "gfind", _) => return Ok(Stream::Names(self.found_by(command.words())?.into())),
            ("ls", [_, ..])
                if arguments.options.iter().all(|own| ["-d", "-1", "-A"].contains(&&*own.name)) =>
            {
                return Ok(Stream::Names(operands.iter().map(|name| (*name).to_owned()).collect()));
            }
            ("pwd", []) => Some(directory.unwrap_or("\0").to_owned()),
            ("whoami", []) => self.user(),
            ("which", [program]) => Some(format!("{COMPUTED}/{program}")),
            ("command", [program]) if arguments.has("-v") => Some(format!("{COMPUTED}/{program}")),
            ("mktemp", _) if !arguments.has("-p") && !arguments.has("--tmpdir") => {
                Some(match operands.first() {
                    Some(template) if !arguments.has("-t") => {
                        format!("{}{COMPUTED}", template.trim_end_matches('X'))
                    }
                    _ => format!("/tmp/tmp.{COMPUTED}"),
                })
            }
            ("realpath" | "readlink", [file]) if is_plain == (name == "realpath") => {
                Some(self.resolve(file, directory)?.text)
            }
            ("dirname" | "basename", [file]) if is_plain && !word::is_computed(file) => {
                let (folder, last) = file.trim_end_matches('/').rsplit_once('/').unwrap_or((".", file));
                Some(
                    if name == "basename" {
                        last
                    } else if folder.is_empty() {
                        "/"
                    } else {
                        folder
                    }
                    .to_owned(),
                )
            }
            ("dirname", [file]) if is_plain && !file.contains(SPLITS) => Some(COMPUTED.to_string()),
            ("git", ["rev-parse"]) if arguments.has("--show-toplevel") && arguments.options.len() == 1 => {
                let holds_directory = |root: &String| directory.is_some_and(|own| below(own, root).is_some());
                self.place.root.clone().filter(holds_directory).or_else(|| Some(COMPUTED.to_string()))
            }
            _ => self.usual_output(command)?.map(|output| match output {
                Output::Settings => SETTINGS.to_owned(),
                Output::Program => {
                    format!("{COMPUTED}/{}", command.words().last().map_or("", String::as_str))
                }
                Output::Python => format!("{COMPUTED}/python"),
                Output::Path => COMPUTED.to_string(),
            }),
        };
        self.keep(text.as_ref().map_or(0, String::len))?;
        let is_from_machine = match name {
            "pwd" | "realpath" | "readlink" | "git" => true,
            "dirname" | "basename" => self.has_machine_value(operands.first().unwrap_or(&""))?,
            _ => false,
        };
        let text = text.map(|text| if is_from_machine { self.machine_values.note(text) } else { text });
        // Other escapes could spell anything.
        Ok(text.filter(|text| !text.contains('\\')).map_or(Stream::Unknown, |text| Stream::Text(text.into())))
    }

    /// The table holds only for a command that has no way to print the model's own words: it takes nothing but plain
    /// arguments, and has led to no other action, as reading a file or running a written one would.
    fn usual_output(&self, command: &RecordedCommand<'_>) -> Limited<Option<Output>> {
        let invocation = command.invocation;
        let is_plain = |word: &String| {
            word.len() < 200
                && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./=:@,+".contains(letter))
        };
        let is_alone = self.actions.len() == command.action + 1
            && self.substitutions > 0
            && matches!(invocation.input, Stream::Nothing | Stream::Unknown)
            && invocation.assigned.iter().all(|(_, values)| values.iter().all(is_plain))
            && command.words().len() <= 12
            && command.words().iter().all(is_plain);
        if !is_alone {
            return Ok(None);
        }
        self.spend(256 * STEP)?;
        let Some(output) = programs::usual_output(command.name, &command.words().join(" ")) else {
            return Ok(None);
        };
        // A program that the table does not know may print a file that it is given.
        for name in command.arguments.texts() {
            if !self.written_as(name)?.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(output))
    }

    pub(super) fn user(&self) -> Option<String> {
        Some(self.machine_values.note(self.place.home.as_ref()?.rsplit('/').next()?).to_owned())
    }
}
