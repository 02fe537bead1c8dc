//! What common programs make of their arguments, from the files of `policies/baseline`.
//! A program that is not listed is an ordinary command.

mod arguments;
mod dry_run;
mod uses;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use super::ecosystems::ECOSYSTEMS;
use super::wildcard::wildcard_matches;
pub(super) use arguments::{Arguments, Flag, Operand, Role};
pub(super) use dry_run::is_dry_run;
use uses::Meanings;
pub(super) use uses::{List, Meaning, Operands, Use, Words};

/// A program, or one of its subcommands, such as `git push`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Program {
    names: Vec<String>,
    /// Its first operand says what it does.
    pub subcommands: bool,

    /// `-abc` is one option, not three.
    long_flags: bool,
    /// The spellings of one option. The other lists use the first.
    same: Vec<Vec<String>>,
    /// Options that are known to take no value.
    flags: Vec<String>,
    /// Options that take a value, beside those in the lists below.
    values: Vec<String>,
    /// Options that take two values.
    pairs: Vec<String>,
    /// Options that take a value only in the same word, as in `-i.bak`.
    glued: Vec<String>,
    reads: Vec<String>,
    writes: Vec<String>,
    /// Options whose value names a file to send, as `@file` or `field=@file`.
    attaches: Vec<String>,
    /// Options whose value is an address to reach.
    addresses: Vec<String>,
    /// Options that are followed by a command, up to `;` or `{} +`.
    commands: Vec<String>,
    /// Options whose value is a glob for the files to search.
    filters: Vec<String>,
    /// Options whose value is the folder to run in.
    chdir: Vec<String>,
    /// Options whose value is a shell script.
    scripts: Vec<String>,
    /// Options whose value is code in the program's own language.
    code: Vec<String>,
    /// Options with which it runs nothing, and leaves its operands alone.
    pub inert: Vec<String>,
    /// Options that undo those of `inert`.
    active: Vec<String>,
    /// Options with which it only shows what it would do, if those are not `--dry-run` and `--dryrun`.
    dry_run: Option<Vec<String>>,
    /// Variables that count as set for it if the script has set or unset them before.
    pub steered_by: Vec<String>,
    /// Options that no wildcard in an allow stands for.
    pub needs_naming: Vec<String>,

    pub operands: Option<Access>,
    /// Only the operands after `--` are files, or the command that it runs.
    after_dashes: bool,
    /// The first operand, where it differs from the others.
    pub first: Option<Access>,
    /// The last of several operands is the destination, unless an option of `writes` names that.
    pub copies: bool,
    /// The first operand is not a file, unless one of these options stands in for it.
    pub text_first: Option<Vec<String>>,
    /// Options that make it write its operands.
    pub in_place: Vec<String>,
    /// Options with which it keeps what is in a file that it would replace.
    pub keeps: Vec<String>,
    /// With one of these options, or always if none is listed, it takes folders whole.
    pub recursive: Option<Vec<String>>,
    /// It shows only what it finds in a folder.
    pub searches: bool,
    /// It reaches the hosts that these name.
    pub fetches: Option<Addresses>,

    pub runs: Option<Runs>,
    /// How many operands come before the command that it runs.
    pub skip: usize,
    /// The command runs on another machine, or in a container.
    pub elsewhere: bool,
    /// What is typed into it is not shell.
    pub repl: bool,
    /// It is a database's client, whose arguments and input hold statements in this language.
    pub statements: Option<Language>,
    /// In place of a subcommand it takes the name of one of the project's tools.
    pub starts_tools: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Language {
    /// As PostgreSQL, SQLite and SQL Server read it.
    Sql,
    Mysql,
    /// Either of the two.
    AnySql,
    Mongo,
    Redis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Access {
    Read,
    Write,
    /// A write that takes the place of all that the file held.
    Replace,
    ReadWrite,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Runs {
    /// Its operands, with no more power than they have alone, so only they need an allow.
    Plainly,
    /// Its operands. Both it and they need an allow.
    Command,
    /// Its operands, as a project's tool. An allow for it covers them.
    Tool,
    /// Its operands, joined into a script.
    Script,
    /// Each operand, as a script.
    Scripts,
    /// A script given with `-c`, in a file, or on its input.
    Shell,
    /// Code in another language, given in one of those ways.
    Code,
    /// What `shell/windows` makes of its arguments.
    Windows,
}

/// Where a program takes addresses, beside its options for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Addresses {
    Options,
    Operands,
    /// The first operand that is no HTTP method.
    First,
    /// Operands such as `TCP:host:port`.
    Sockets,
}

/// What a command is known to print.
#[derive(Clone, Copy)]
pub(super) enum Output {
    /// Variables and functions, for the shell to evaluate.
    Settings,
    Path,
    /// The path of the program that its last argument names.
    Program,
    /// The path of Python.
    Python,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    print_settings: Vec<String>,
    print_a_path: Vec<String>,
    print_a_program: Vec<String>,
    print_python: Vec<String>,
    harmless_variables: Vec<String>,
    steering_variables: Vec<String>,
    command_settings: Vec<String>,
    common_switches: Vec<String>,
    programs: Vec<Program>,
    traffic: Vec<Use>,
    /// In lower case, with wildcards.
    variables: Meanings,
    lists: BTreeMap<List, Words>,
}

/// Those of the built-in profiles, as the items of a list.
const AGENT_PROGRAMS: &str = include_str!(concat!(env!("OUT_DIR"), "/agent-programs.txt"));

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for ecosystem in ECOSYSTEMS {
        let text = ecosystem.programs().replace("\"$TOOLGATE_AGENT_PROGRAMS\"", AGENT_PROGRAMS);
        let own: Table = toml::from_str(&text).expect("the built-in table is valid");
        table.harmless_variables.extend(own.harmless_variables);
        table.steering_variables.extend(own.steering_variables);
        table.command_settings.extend(own.command_settings);
        table.print_settings.extend(own.print_settings);
        table.print_a_path.extend(own.print_a_path);
        table.print_a_program.extend(own.print_a_program);
        table.print_python.extend(own.print_python);
        table.common_switches.extend(own.common_switches);
        table.programs.extend(own.programs);
        table.traffic.extend(own.traffic);
        table.variables.0.extend(own.variables.0);
        table.lists.extend(own.lists);
    }
    table.traffic.shrink_to_fit();
    table.programs.shrink_to_fit();
    table
});
static BY_NAME: LazyLock<HashMap<&str, &Program>> = LazyLock::new(|| {
    TABLE
        .programs
        .iter()
        .flat_map(|program| program.names.iter().map(move |name| (name.as_str(), program)))
        .collect()
});
/// Sorted by the program's name.
static USES: LazyLock<Vec<(&str, &Use)>> = LazyLock::new(|| {
    let names = |own: &'static Use| own.command.iter().take(1).flat_map(|names| names.split('|'));
    let mut all: Vec<_> =
        TABLE.traffic.iter().flat_map(|own| names(own).map(move |name| (name, own))).collect();
    all.sort_by_key(|(name, _)| *name);
    all
});
static UNKNOWN: LazyLock<Program> = LazyLock::new(Program::default);

/// The name that a deny knows a program by. Some systems ignore its letter case.
pub(super) fn name_of(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    name.strip_suffix(".exe").or_else(|| name.strip_suffix(".cmd")).map(str::to_owned).unwrap_or(name)
}

pub(super) fn program(name: &str) -> &'static Program {
    let without_version = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let interpreter = || BY_NAME.get(without_version).filter(|program| program.runs == Some(Runs::Code));
    BY_NAME.get(name).or_else(interpreter).copied().unwrap_or(&UNKNOWN)
}

/// All the entries of a program, whose name may end in a version.
pub(super) fn uses(name: &str) -> impl ExactSizeIterator<Item = &'static Use> {
    let named = |name: &str| {
        &USES[USES.partition_point(|(own, _)| *own < name)..USES.partition_point(|(own, _)| *own <= name)]
    };
    let without_version = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let found = Some(named(name)).filter(|own| !own.is_empty()).unwrap_or_else(|| named(without_version));
    found.iter().map(|(_, own)| *own)
}

pub(super) fn list(name: List) -> &'static Words {
    &TABLE.lists[&name]
}

/// What a variable tells programs about where to go.
pub(super) fn variable_meaning(name: &str) -> Option<Meaning> {
    let name = name.to_lowercase();
    TABLE.variables.find(|own| if own.contains('*') { wildcard_matches(own, &name) } else { own == name })
}

/// Whether setting the variable for one command leaves an allow standing.
pub(super) fn is_harmless_variable(name: &str) -> bool {
    TABLE.harmless_variables.iter().any(|own| own == name)
}

/// Whether setting the variable changes what later commands run.
pub(super) fn is_steering_variable(name: &str) -> bool {
    TABLE.steering_variables.iter().any(|own| wildcard_matches(own, name))
}

/// Whether a variable, or a key of git's configuration, holds a command to run.
pub(super) fn holds_command(name: &str) -> bool {
    let name = name.to_lowercase();
    TABLE.command_settings.iter().any(|own| wildcard_matches(own, &name))
}

pub(super) fn usual_output(name: &str, arguments: &str) -> Option<Output> {
    let program = program(name);
    let is_opaque = program.names.is_empty() || (program.subcommands && name != "git");
    let lines: Vec<_> = [name]
        .into_iter()
        .chain(is_opaque.then_some("_"))
        .map(|name| format!("{name} {arguments}"))
        .collect();
    let fits = |patterns: &[String]| {
        let matches = |pattern: &str, line: &str| match pattern.strip_suffix(" *") {
            Some(start) => wildcard_matches(pattern, line) || wildcard_matches(start, line),
            None => wildcard_matches(pattern, line.trim_end()),
        };
        patterns.iter().any(|pattern| lines.iter().any(|line| matches(pattern, line)))
    };
    let lists = [
        (&TABLE.print_python, Output::Python),
        (&TABLE.print_a_program, Output::Program),
        (&TABLE.print_a_path, Output::Path),
        (&TABLE.print_settings, Output::Settings),
    ];
    lists.into_iter().find(|(patterns, _)| fits(patterns)).map(|(_, output)| output)
}

/// Whether an option that its program's entry leaves out can be taken to have no value.
fn is_common_switch(flag: &Flag<'_>) -> bool {
    let name = flag.name.trim_start_matches('-');
    TABLE.common_switches.iter().any(|own| wildcard_matches(own, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_listed_once_and_each_subcommand_has_its_program() {
        assert_eq!(BY_NAME.len(), TABLE.programs.iter().map(|program| program.names.len()).sum::<usize>());
        for (parent, _) in BY_NAME.keys().filter_map(|name| name.rsplit_once(' ')) {
            assert!(program(parent).subcommands, "{parent}");
        }
    }
}
