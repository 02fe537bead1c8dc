//! What cmdlets, .NET methods and the commands of `cmd` do, from `policies/windows.toml`.
//!
//! The file is parsed when the first such command is read.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// Lists of parameters are separated by spaces. In a name, `|` stands before each alias.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    names: Vec<String>,
    /// The parameters that take the arguments without a name. The last takes all that are left.
    positional: String,
    /// The other parameters that take a value.
    values: String,
    switches: String,
    /// The parameter that takes what is piped in, or the object whose method this is.
    pub piped: Option<String>,
    /// It takes only files that way. Other objects are its input.
    pub pipes_files: bool,
    /// The parameter whose text it writes.
    pub content: Option<String>,
    /// The same as a Unix command, which rules see too. The first form that has its program counts.
    ///
    /// `<Name>` is each value of a parameter, `<Name=a>` has a default, and `-o<Name>` puts an option
    /// before each. `word?Name` is left out unless the parameter is given, and `word?Name=a` unless
    /// its value starts with `a`.
    pub like: Vec<String>,
    /// The command that does the same to a key of the registry.
    pub registry: Option<String>,
    /// The parameters that name a host or an address which gets data.
    pub sends_to: String,
    /// The parameter that names a folder, which may be a share, for use as a drive.
    pub mounts: String,
    pub mails_to: String,
    pub installs_from: String,
    /// With one of these, a request sends data to its `Uri`.
    pub bodies: String,
    /// The same, unless its value is constant.
    pub headers: String,
    pub does: Option<Does>,
    /// It only works out a value or steers the script, and so needs no allow.
    pub pure: bool,
}

/// What a command gives or runs, where a script's later commands depend on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Does {
    /// Gives nothing.
    Nothing,
    /// Gives its arguments, or else its input.
    Pass,
    Select,
    Where,
    ForEach,
    /// Gives what is in the folders that it names.
    List,
    /// Gives the files that it names, or else the working directory.
    Item,
    /// The same for a new file, which may have a `Name` inside its `Path`.
    Create,
    /// Gives its `Uri`, which stands for the request or the address that it makes.
    Address,
    TestPath,
    JoinPath,
    SplitPath,
    FindProgram,
    FindProcess,
    /// Gives the environment variable or the special folder that it names.
    Environment,
    /// Runs a text as PowerShell.
    Evaluate,
    /// Makes a block of a text.
    Compile,
    Start,
    Import,
    Construct,
    SetAlias,
    SetVariable,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// Aliases that are also the names of programs.
    pub also_programs: Vec<String>,
    /// Those of them that PowerShell 7 no longer has.
    pub former_aliases: Vec<String>,
    /// The parameters that name files.
    pub paths: Vec<String>,
    /// Drives of PowerShell that hold no files.
    pub other_drives: Vec<String>,
    pub pure_types: Vec<String>,
    pub pure_methods: Vec<String>,
    /// By their names in upper case. `~` is the home folder.
    pub variables: HashMap<String, String>,
    /// The parameters that many cmdlets have.
    common: Entry,
    cmdlets: Vec<Entry>,
    builtins: Vec<Entry>,
    programs: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Section {
    /// Methods too, as `[Type]::Name` or `.Name`.
    Cmdlets,
    /// The commands that are part of `cmd`, or that mean something else outside it.
    Builtins,
    Programs,
}

#[derive(Clone, Copy, Debug)]
pub struct Known {
    /// As the manual spells it.
    pub name: &'static str,
    pub entry: &'static Entry,
}

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policies/windows.toml")).expect("the built-in table is valid")
});
static BY_NAME: LazyLock<HashMap<(Section, String), Known>> = LazyLock::new(|| all_names().collect());

fn all_names() -> impl Iterator<Item = ((Section, String), Known)> {
    let sections = [
        (Section::Cmdlets, &TABLE.cmdlets),
        (Section::Builtins, &TABLE.builtins),
        (Section::Programs, &TABLE.programs),
    ];
    let entries =
        sections.into_iter().flat_map(|(section, entries)| entries.iter().map(move |entry| (section, entry)));
    entries.flat_map(|(section, entry)| {
        entry.names.iter().flat_map(move |names| {
            let known = Known { name: main_name(names), entry };
            names.split('|').map(move |name| ((section, name.to_lowercase()), known))
        })
    })
}

/// By any of its names, in any letter case.
pub fn find(section: Section, name: &str) -> Option<Known> {
    BY_NAME.get(&(section, name.to_lowercase())).copied()
}

fn main_name(names: &str) -> &str {
    names.split('|').next().unwrap_or_default()
}

impl Entry {
    pub fn positional(&'static self) -> impl Iterator<Item = &'static str> {
        self.positional.split_whitespace().map(main_name)
    }

    /// The parameter that `spelt` is a name or the start of, and whether it is a switch.
    pub fn parameter(&'static self, spelt: &str) -> Option<(&'static str, bool)> {
        let starts = |name: &str| name.get(..spelt.len()).is_some_and(|own| own.eq_ignore_ascii_case(spelt));
        let common = &TABLE.common;
        let whole = self.named(spelt).or_else(|| common.named(spelt));
        whole.or_else(|| self.first_parameter(starts)).or_else(|| common.first_parameter(starts))
    }

    /// The same without abbreviations and common parameters.
    pub fn named(&'static self, spelt: &str) -> Option<(&'static str, bool)> {
        self.first_parameter(|name| name.eq_ignore_ascii_case(spelt))
    }

    fn first_parameter(&'static self, fits: impl Fn(&str) -> bool) -> Option<(&'static str, bool)> {
        let lists = [(&self.positional, false), (&self.switches, true), (&self.values, false)];
        lists.into_iter().find_map(|(list, is_switch)| {
            let names = list.split_whitespace().find(|names| names.split('|').any(&fits))?;
            Some((main_name(names), is_switch))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_listed_once_and_each_form_names_parameters_that_exist() {
        assert_eq!(BY_NAME.len(), all_names().count());
        let parameter = regex::Regex::new(r"[<?](\w+)").unwrap();
        for (_, Known { name, entry }) in all_names() {
            let in_forms = entry.like.iter().flat_map(|form| parameter.captures_iter(form));
            let lists =
                [&entry.sends_to, &entry.mails_to, &entry.installs_from, &entry.bodies, &entry.headers];
            let listed = lists.into_iter().flat_map(|list| list.split_whitespace().map(str::to_owned));
            for used in in_forms.map(|found| found[1].to_owned()).chain(entry.content.clone()).chain(listed) {
                assert_eq!(entry.parameter(&used).map(|(own, _)| own), Some(&*used), "{name}");
            }
        }
    }
}
