//! One simple command of `cmd`.

use super::batch::Batch;
use super::binding::{Bound, switches};
use crate::policy::budget::STEP;
use crate::policy::shell::state::State;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::windows::command_line::{self, split_plainly};
use crate::policy::windows::table::{self, Known, Section};
use crate::policy::word::{ANY_TEXT, COMPUTED};

impl Interpreter<'_> {
    pub(super) fn cmd_simple(
        &mut self,
        batch: &mut Batch<'_>,
        text: &str,
        input: &Stream,
    ) -> Limited<Stream> {
        let text = text.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '@').trim_end();
        self.spend(8 * (STEP + text.len()))?;
        self.keep(2 * text.len() + 2 * STRING_BYTES * text.matches([' ', '\t', ',', ';', '=']).count())?;
        let (name, rest) =
            text.split_at(text.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(text.len()));
        let name = name.to_lowercase();
        // `echo.` and `cd..` need no space, but `start.bat` is a file.
        let ends = if matches!(name.as_str(), "echo" | "cd") { "/,;=(:.\\" } else { "/,;=(:" };
        let is_whole = rest.chars().next().is_none_or(|next| next.is_whitespace() || ends.contains(next));
        let Some(known) = table::find(Section::Builtins, &name).filter(|_| is_whole) else {
            if name.len() == 1 && rest == ":" {
                return self.cmd_simple(batch, &format!("cd {text}"), input);
            }
            let words = command_line::split(text)
                .into_iter()
                .map(|word| word.replace('*', ANY_TEXT.encode_utf8(&mut [0])));
            return self.run_program(words.collect(), text, input);
        };
        let words = match known.name {
            "cd" | "pushd" => {
                let folder = rest.trim_start();
                let folder =
                    folder.strip_prefix("/d").or_else(|| folder.strip_prefix("/D")).unwrap_or(folder);
                vec![folder.trim().replace('"', "")]
            }
            _ => split_plainly(rest, ",;="),
        };
        self.run_cmd_builtin(known, &words, text, input)?;
        match (known.name, words.as_slice()) {
            ("echo", [only]) if ["on", "off"].contains(&only.to_lowercase().as_str()) => {}
            ("echo", _) => {
                return Ok(Stream::Text(format!("{}\n", rest.chars().skip(1).collect::<String>()).into()));
            }
            ("set", _) => self.cmd_set(rest.trim())?,
            ("goto", _) => {
                self.keep(2 * size_of::<State>()).map(|()| batch.jumps.push(self.state.clone()))?
            }
            ("exit", _) => self.may_have_exited = true,
            ("shift", _) => batch.known.arguments.truncate(1),
            ("call", [label, arguments @ ..]) if label.starts_with(':') => {
                self.call_label(batch, label, arguments, input)?
            }
            ("call", _) => return self.nested(|shell| shell.cmd_simple(batch, rest, input)),
            ("start", _) => self.in_subshell(|shell| shell.nested(|shell| shell.cmd_start(batch, rest)))?,
            _ => return Ok(Stream::Unknown),
        }
        Ok(Stream::Nothing)
    }

    pub(super) fn run_cmd_builtin(
        &mut self,
        known: Known,
        words: &[String],
        spelt: &str,
        input: &Stream,
    ) -> Limited {
        self.spend(8 * size_of_words(words))?;
        let words: Vec<_> = words.iter().filter(|word| !word.is_empty()).cloned().collect();
        let bound = Bound::with_slashes(known, &words, false);
        let words = [vec![known.name.to_owned()], words].concat();
        self.record_builtin((words, spelt), !known.entry.pure, |shell| shell.run_equivalent(&bound, input))
    }

    fn cmd_set(&mut self, text: &str) -> Limited {
        let is_computed = text.starts_with('/');
        let text = if is_computed { text.get(2..).unwrap_or_default().trim_start() } else { text };
        let text = text
            .strip_prefix('"')
            .map_or(text, |rest| rest.rsplit_once('"').map_or(rest, |(inside, _)| inside));
        let Some((name, value)) = text.split_once('=') else { return Ok(()) };
        let name = name.trim_end_matches(['+', '-', '*', '/', ' ']);
        self.set_environment(name, vec![if is_computed { COMPUTED.to_string() } else { value.to_owned() }])
    }

    /// The first argument in quotes is the window's title.
    fn cmd_start(&mut self, batch: &mut Batch<'_>, text: &str) -> Limited {
        let (mut rest, mut has_title) = (text.trim_start(), false);
        loop {
            let (word, after) = command_line::first_word(rest);
            match switches(&word, false).map(|(name, _)| name.to_lowercase()).as_deref() {
                Some(name @ ("d" | "node" | "affinity")) => {
                    let (value, after) = command_line::first_word(after.trim_start());
                    self.change_directory(
                        &self.file_name(if name == "d" { &value } else { "." })?.unwrap_or_default(),
                    )?;
                    rest = after.trim_start();
                }
                Some(_) => rest = after.trim_start(),
                None if rest.starts_with('"') && !has_title => (rest, has_title) = (after.trim_start(), true),
                None if word.contains("://") => return self.fetch(&word),
                None => return self.cmd_simple(batch, rest, &Stream::Nothing).map(drop),
            }
        }
    }
}
