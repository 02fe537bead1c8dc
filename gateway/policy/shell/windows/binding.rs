//! Which parameter each argument of a known command goes to.

use super::value::Datum;
use crate::policy::windows::powershell::Form;
use crate::policy::windows::table::Known;

/// An argument, with its value worked out.
#[derive(Clone, Debug)]
pub enum Given {
    Name(String),
    /// The name has its colon, if there is one.
    Named(String, Datum),
    Value(Datum, Form),
}

pub struct Bound {
    pub known: Known,
    values: Vec<(&'static str, Datum)>,
    /// The arguments, with the names of parameters in full.
    pub words: Vec<String>,
    /// The length of the longest name that is given and that the command has.
    pub longest_name: usize,
    pub has_unknown_name: bool,
}

impl Given {
    pub fn plain(datum: Datum) -> Self {
        Self::Value(datum, Form::Other)
    }

    /// A word from a command line, or from the arguments that a function passes on.
    pub fn of_word(word: &str) -> Self {
        match word
            .strip_prefix('-')
            .filter(|name| name.starts_with(char::is_alphabetic) && !name.contains(' '))
        {
            Some(name) if let Some((name, value)) = name.split_once(':') => {
                Self::Named(format!("{name}:"), Datum::of(value))
            }
            Some(name) => Self::Name(name.to_owned()),
            None => Self::plain(Datum::of(word)),
        }
    }

    pub fn datum(&self) -> Option<&Datum> {
        if let Self::Named(_, datum) | Self::Value(datum, _) = self { Some(datum) } else { None }
    }
}

impl Bound {
    /// As PowerShell does it. `piped` is the command's input, or the object whose method it is.
    pub fn new(known: Known, given: &[Given], piped: Option<&Datum>) -> Self {
        let (mut this, mut unnamed) = (Self::empty(known), Vec::<Datum>::new());
        let mut given = given.iter().peekable();
        // PowerShell would refuse `$(pwd)\a` as two paths, so it is read as it is meant.
        let whole = |datum: &Datum, given: &mut std::iter::Peekable<std::slice::Iter<'_, Given>>| {
            let attached = given.next_if(|next| matches!(next, Given::Value(_, Form::Attached)));
            attached
                .and_then(Given::datum)
                .map_or_else(|| datum.clone(), |end| Datum::of(&(datum.text() + &end.text())))
        };
        while let Some(argument) = given.next() {
            let spelt = match argument {
                Given::Name(name) | Given::Named(name, _) => name.trim_end_matches(':'),
                Given::Value(datum, _) => {
                    unnamed.push(whole(datum, &mut given));
                    this.words.extend(unnamed.last().into_iter().flat_map(Datum::texts));
                    continue;
                }
            };
            let parameter = known.entry.parameter(spelt);
            let (name, is_switch) = parameter.unwrap_or(("", true));
            this.has_unknown_name |= parameter.is_none();
            this.longest_name = this.longest_name.max(parameter.map_or(0, |_| spelt.len()));
            let value = argument.datum().cloned().or_else(|| {
                let next = given.next_if(|next| !is_switch && matches!(next, Given::Value(..)))?;
                Some(whole(next.datum()?, &mut given))
            });
            let word = format!("-{}", parameter.map_or(spelt, |_| name));
            match &value {
                Some(value) if is_switch && value.text() == "True" => this.words.push(word),
                Some(value) if is_switch => this.words.push(format!("{word}:{}", value.text())),
                _ => this.words.extend([word].into_iter().chain(value.iter().flat_map(Datum::texts))),
            }
            this.values
                .extend(value.or_else(|| is_switch.then(|| Datum::of("True"))).map(|value| (name, value)));
        }
        this.add_unnamed(unnamed);
        if let Some((name, piped)) = known.entry.piped.as_deref().zip(piped) {
            let is_taken = |item: &&Datum| !known.entry.pipes_files || matches!(item, Datum::File(_));
            this.values.extend(piped.items().iter().filter(is_taken).map(|item| (name, item.clone())));
        }
        // A process's object stands for all of its name, whichever parameter takes it.
        let items = this.values.iter().flat_map(|(_, value)| value.items());
        let names = items
            .filter_map(|item| if let Datum::Process(name) = item { Some(Datum::of(name)) } else { None });
        let names: Vec<_> = names.map(|name| ("Name", name)).collect();
        this.values.extend(names);
        this
    }

    /// As the commands of Windows do it, with switches such as `/s/q` and `/user:name`.
    pub fn with_slashes(known: Known, words: &[String], takes_dashes: bool) -> Self {
        let (mut this, mut unnamed) = (Self { words: words.to_vec(), ..Self::empty(known) }, Vec::new());
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let Some((names, value)) = switches(word, takes_dashes) else {
                unnamed.push(Datum::of(word));
                continue;
            };
            for (name, is_switch) in names.split('/').filter_map(|name| known.entry.named(name)) {
                let value =
                    if is_switch { Some("True") } else { value.or_else(|| words.next().map(String::as_str)) };
                this.values.extend(value.map(|value| (name, Datum::of(value))));
            }
        }
        this.add_unnamed(unnamed);
        this
    }

    fn empty(known: Known) -> Self {
        Self { known, values: Vec::new(), words: Vec::new(), longest_name: 0, has_unknown_name: false }
    }

    fn add_unnamed(&mut self, unnamed: Vec<Datum>) {
        let is_free =
            |name: &&str| !self.is_given(name) && (*name != "Path" || !self.is_given("LiteralPath"));
        let free: Vec<_> = self.known.entry.positional().filter(is_free).collect();
        let last = self.known.entry.positional().last().unwrap_or_default();
        self.values.extend(free.into_iter().chain(std::iter::repeat(last)).zip(unnamed));
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.values.iter().any(|(own, _)| *own == name)
    }

    /// Whether a switch is on, or a parameter has a value.
    pub fn has(&self, name: &str) -> bool {
        self.values.iter().any(|(own, value)| *own == name && !value.is_false())
    }

    pub fn items<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Datum> {
        self.values.iter().filter(move |(own, _)| *own == name).flat_map(|(_, value)| value.items())
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.items(name).map(Datum::text).collect()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.items(name).next().map(Datum::text)
    }

    /// With `-WhatIf`, a cmdlet only says what it would do.
    pub fn is_dry_run(&self) -> bool {
        self.text("WhatIf").is_some_and(|value| value == "True")
    }

    pub fn size(&self) -> usize {
        self.values.iter().map(|(_, value)| value.size()).sum()
    }
}

/// The names in a word of switches, and the value after its colon. `/c/Users` is a path of Git Bash.
pub fn switches(word: &str, takes_dashes: bool) -> Option<(&str, Option<&str>)> {
    let rest = word.strip_prefix("//").or_else(|| word.strip_prefix('/'));
    let rest = rest.or_else(|| word.strip_prefix('-').filter(|_| takes_dashes))?;
    let (names, value) = rest.split_once(':').map_or((rest, None), |(names, value)| (names, Some(value)));
    let is_name = |name: &str| {
        let is_short = !names.contains('/') || name.len() <= 2;
        is_short
            && !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-?".contains(&byte))
    };
    names.split('/').all(is_name).then_some((names, value))
}
