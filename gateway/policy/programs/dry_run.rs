//! Whether a command only shows its help, or what it would do.

use super::arguments::{Arguments, Flag};
use super::{Runs, is_common_switch, name_of};

const HELP: [&str; 2] = ["--help", "-help"];
const USUAL: [&str; 4] = ["--dry-run", "--dryrun", "-dry-run", "-dryrun"];
/// With any other value, as in `--dry-run=none`, the command is meant.
const VALUES: [&str; 6] = ["true", "True", "1", "yes", "client", "server"];

/// `words` are those after the program's name. An option counts only where it can be nothing else.
pub fn is_dry_run(name: &str, words: &[String]) -> bool {
    let mut arguments = Arguments::new(name, words);
    // The options of `python manage.py flush --help` are the script's.
    if arguments.program.runs == Some(Runs::Code)
        && let Some(script) = arguments.own().first().copied()
    {
        arguments = Arguments::new(&name_of(script.text), &words[script.position + 1..]);
    }
    let own = arguments.program.dry_run.as_ref().or(arguments.root.dry_run.as_ref());
    let is_asking = |flag: &Flag<'_>| match own {
        Some(own) => own.contains(&flag.name),
        None => USUAL.contains(&flag.name.as_str()),
    };
    let is_off = |flag: &Flag<'_>| {
        flag.value.is_some_and(|value| !VALUES.contains(&value))
            || flag.following.is_some_and(|word| word.eq_ignore_ascii_case("false"))
    };
    let options = &arguments.options;
    let holds = |is_it: &dyn Fn(&Flag<'_>) -> bool, negations: &[&str]| {
        let is_plain = |at: usize| !options[at].may_be_value || is_common_switch(&options[at - 1]);
        let is_undone = |flag: &Flag<'_>| {
            (is_it(flag) && is_off(flag)) || negations.iter().any(|own| flag.name.contains(own))
        };
        (0..options.len()).any(|at| is_it(&options[at]) && is_plain(at)) && !options.iter().any(is_undone)
    };
    holds(&|flag| HELP.contains(&flag.name.as_str()), &["-no-help"])
        || holds(&is_asking, &["-no-dry", "-nodry", "-no-simulate"])
}
