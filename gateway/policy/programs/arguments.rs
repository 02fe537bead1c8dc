//! Telling a command's options from its operands.

use std::collections::BTreeSet;

use super::uses::{Meaning, Use};
use super::{BY_NAME, Program, Runs, program};
use crate::policy::word;

#[derive(Debug)]
pub struct Arguments<'a> {
    /// The entry of the subcommand, if the table has one.
    pub program: &'static Program,
    pub(super) root: &'static Program,
    /// Grouped letters are listed one by one.
    pub options: Vec<Flag<'a>>,
    /// Subcommands included.
    pub operands: Vec<Operand<'a>>,
    /// How many of the operands name the subcommand.
    pub depth: usize,
    /// How many operands come before `--`.
    dashes: Option<usize>,
    /// They know further options.
    uses: &'a [&'static Use],
}

#[derive(Debug)]
pub struct Flag<'a> {
    /// The table's first spelling of it.
    pub name: String,
    pub spelt: String,
    pub value: Option<&'a str>,
    /// The operand just after it, which may be its value.
    pub following: Option<&'a str>,
    /// It follows an option that the table does not know, so it may be that option's value.
    pub(super) may_be_value: bool,
    pub role: Option<Role>,
    /// Only [`Arguments::for_uses`] gives it one.
    pub meaning: Option<Meaning>,
    same: &'static [String],
}

impl Flag<'_> {
    /// Every way to spell it that the table knows.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.same.iter().chain(self.same.is_empty().then_some(&self.spelt)).map(String::as_str)
    }
}

/// What an option's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Text,
    Read,
    Write,
    Attachment,
    Address,
    Filter,
    Folder,
    Script,
    Code,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub text: &'a str,
    /// Among the words after the program's name.
    pub position: usize,
    /// It follows an option that the table does not know, so it may be that option's value.
    pub may_be_value: bool,
}

impl<'a> Arguments<'a> {
    /// `words` are those after the program's name.
    pub fn new(name: &str, words: &'a [String]) -> Self {
        Self::for_uses(name, words, &[])
    }

    /// Of two entries that know an option, the earlier holds.
    pub fn for_uses(name: &str, words: &'a [String], uses: &'a [&'static Use]) -> Self {
        let (root, options, operands) = (program(name), Vec::new(), Vec::new());
        let mut this = Self { program: root, root, options, operands, depth: 0, dashes: None, uses };
        let mut path = name.to_owned();
        let mut words = words.iter().map(String::as_str).enumerate();
        let (mut options_ended, mut after_flag) = (false, false);
        while let Some((position, word)) = words.next() {
            if options_ended || !this.is_option(word) {
                let is_subcommand = this.enter_subcommand(&mut path, word);
                let may_be_value = std::mem::take(&mut after_flag) && !is_subcommand;
                if let Some(flag) = this.options.last_mut().filter(|_| may_be_value) {
                    flag.following = Some(word);
                }
                this.operands.push(Operand { text: word, position, may_be_value });
                // What follows belongs to the command that is run.
                options_ended |=
                    this.program.runs.is_some_and(|runs| !matches!(runs, Runs::Scripts | Runs::Windows))
                        && (this.program.operands.is_none() || this.program.runs == Some(Runs::Code))
                        && this.own().len() > this.program.skip;
            } else if word == "--" {
                (options_ended, after_flag, this.dashes) = (true, false, Some(this.operands.len()));
            } else {
                let first = this.options.len();
                this.read_option(word, &mut || words.next().map(|(_, value)| value));
                this.options[first..].iter_mut().take(1).for_each(|flag| flag.may_be_value = after_flag);
                if this.program.commands.iter().any(|option| option == word) {
                    let mut before = word;
                    // A computed word may be the end.
                    words.find(|(_, own)| {
                        matches!((std::mem::replace(&mut before, own), *own), (_, ";") | ("{}", "+"))
                            || word::is_computed(own)
                    });
                }
                let is_unknown = |flag: &Flag<'_>| {
                    flag.value.is_none()
                        && flag.meaning.is_none()
                        && !flag.name.starts_with('+')
                        && !this.program.flags.contains(&flag.name)
                };
                after_flag = this.options.last().is_some_and(is_unknown);
                options_ended |= this.program.runs == Some(Runs::Code)
                    && this.options.last().is_some_and(|flag| {
                        flag.role == Some(Role::Code) && matches!(flag.name.as_str(), "-m" | "-c")
                    });
            }
        }
        this
    }

    /// The operands that the table's entry speaks of.
    pub fn own(&self) -> &[Operand<'a>] {
        match self.program.after_dashes {
            true => self.dashes.map_or(&[], |start| &self.operands[start.max(self.depth)..]),
            false => &self.operands[self.depth..],
        }
    }

    pub fn texts(&self) -> Vec<&'a str> {
        self.own().iter().map(|operand| operand.text).collect()
    }

    pub fn has_subcommands(&self) -> bool {
        self.root.subcommands
    }

    pub fn has_any(&self, names: &[String]) -> bool {
        self.options.iter().any(|flag| names.contains(&flag.name))
    }

    pub fn is_inert(&self) -> bool {
        self.has_any(&self.program.inert) && !self.has_any(&self.program.active) && !self.has("--no-dry-run")
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.options.iter().any(|flag| flag.name == wanted)
    }

    pub fn values(&self, role: Role) -> Vec<&'a str> {
        self.options.iter().filter(|flag| flag.role == Some(role)).filter_map(|flag| flag.value).collect()
    }

    pub fn values_of(&self, name: &str) -> Vec<&'a str> {
        self.options.iter().filter(|flag| flag.name == name).filter_map(|flag| flag.value).collect()
    }

    /// How many operands name the entry's subcommand, if it fits.
    pub fn depth_of(&self, entry: &Use) -> Option<usize> {
        entry.depth_in(self.operands.iter().map(|operand| (operand.text, operand.may_be_value)))
    }

    /// Whether the entry may know one of its options. Only a long one is sure to be split in the same way with it.
    pub fn may_gain_from(&self, entry: &Use) -> bool {
        let may_be_known = |flag: &Flag<'_>| {
            !flag.spelt.starts_with("--")
                || entry.options.mentions(&flag.spelt)
                || entry.options.mentions(&flag.name)
        };
        !entry.options.0.is_empty() && self.options.iter().any(may_be_known)
    }

    fn is_option(&self, word: &str) -> bool {
        // As in `sh +x` and `cargo +nightly`.
        let takes_plus =
            self.program.runs == Some(Runs::Shell) || (self.root.subcommands && self.operands.is_empty());
        word.len() > 1 && (word.starts_with('-') || (takes_plus && word.starts_with('+')))
    }

    fn enter_subcommand(&mut self, path: &mut String, word: &str) -> bool {
        if !self.program.subcommands || self.operands.len() > self.depth {
            return false;
        }
        let longer = format!("{path} {word}");
        let Some(subcommand) = BY_NAME.get(longer.as_str()) else { return false };
        (self.program, self.depth, *path) = (subcommand, self.depth + 1, longer);
        true
    }

    fn read_option(&mut self, word: &'a str, next: &mut dyn FnMut() -> Option<&'a str>) {
        if word.starts_with("--")
            || word.starts_with('+')
            || self.root.long_flags
            || self.flag(word).role.is_some()
        {
            let (name, value) =
                word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let flag = self.flag(name);
            if self.program.pairs.contains(&flag.name) {
                next();
            }
            let value = value.or_else(|| flag.role.and_then(|_| next()));
            return self.options.push(Flag { value, ..flag });
        }
        // A word of a million letters has only so many different ones.
        let mut seen = BTreeSet::new();
        for (at, letter) in word.char_indices().skip(1).filter(|(_, letter)| seen.insert(*letter)) {
            let flag = self.flag(&format!("-{letter}"));
            let rest = Some(&word[at + letter.len_utf8()..]).filter(|rest| !rest.is_empty());
            if flag.role.is_some() || self.program.glued.contains(&flag.name) {
                let value = rest.or_else(|| flag.role.and_then(|_| next()));
                return self.options.push(Flag { value, ..flag });
            }
            self.options.push(flag);
        }
    }

    fn flag(&self, spelt: &str) -> Flag<'a> {
        let mut spelt = word::without_inner_values(spelt).unwrap_or_else(|| spelt.to_owned());
        if self.root.long_flags && spelt.starts_with("--") {
            spelt.remove(0);
        }
        let groups = || self.program.same.iter().chain(&self.root.same);
        // Most programs take the start of a long option for the whole.
        let is_start = |own: &String| spelt.len() > 3 && spelt.starts_with("--") && own.starts_with(&spelt);
        let group = groups().find(|group| group.contains(&spelt)).or_else(|| {
            groups()
                .filter(|_| role_of(self.program, &spelt).is_none())
                .find(|group| group.iter().any(is_start))
        });
        let name = group.and_then(|group| group.first()).unwrap_or(&spelt).clone();
        let role = match role_of(self.program, &name) {
            _ if self.program.flags.contains(&name) => None,
            // After a subcommand, `git -C` names no folder.
            Some(Role::Folder)
                if self.program.subcommands && self.operands.len() > self.depth && name == "-C" =>
            {
                None
            }
            None => role_of(self.root, &name).filter(|role| *role == Role::Text),
            own => own,
        };
        let meaning = self.meaning_of(&spelt).or_else(|| self.meaning_of(&name));
        let meaning =
            meaning.or_else(|| self.shortened_body(&spelt).filter(|_| group.is_none() && role.is_none()));
        let role = meaning.map_or(role, |own| own.takes_value().then(|| role.unwrap_or(Role::Text)));
        Flag {
            name,
            spelt,
            meaning,
            value: None,
            following: None,
            may_be_value: false,
            role,
            same: group.map_or(&[], Vec::as_slice),
        }
    }

    fn meaning_of(&self, option: &str) -> Option<Meaning> {
        self.uses.iter().find_map(|entry| entry.options.find(|own| own == option))
    }

    /// As in `wget --post-f`.
    fn shortened_body(&self, start: &str) -> Option<Meaning> {
        let mut bodies = self.uses.iter().filter_map(|entry| entry.options.0.get(&Meaning::Body));
        let is_start = |own: &str| start.len() > 3 && start.starts_with("--") && own.starts_with(start);
        bodies.any(|names| names.iter().any(is_start)).then_some(Meaning::Body)
    }
}

fn role_of(program: &Program, option: &str) -> Option<Role> {
    let lists = [
        (&program.values, Role::Text),
        (&program.reads, Role::Read),
        (&program.pairs, Role::Text),
        (&program.writes, Role::Write),
        (&program.attaches, Role::Attachment),
        (&program.addresses, Role::Address),
        (&program.filters, Role::Filter),
        (&program.chdir, Role::Folder),
        (&program.scripts, Role::Script),
        (&program.code, Role::Code),
    ];
    lists.into_iter().find(|(list, _)| list.iter().any(|own| own == option)).map(|(_, role)| role)
}
