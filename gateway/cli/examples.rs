//! The examples in the commands' help.

use clap::Command;

/// The help of a command shows those that start with its name.
const EXAMPLES: &str = "\
demo
run -- claude
run --sandbox workspace-write -- codex
serve --config team/toolgate.toml
connect claude-code
connect --managed claude-code
doctor
doctor --managed
check 'git push -f origin main'
check 'Read(.env)'
init
policy test team.toml
policy test --cases cases.toml
policy schema config
trust
trust ~/code/site --yes
trust --list
trust --revoke
hooks test 'pip install requests'
login gate.example.com
login --device
logout
whoami --json
token
token --save
relay --port 8790
console --print
approvals list --json
approvals watch
approvals allow 7GK2M9QX4TZB --remember
approvals allow 7GK2M9QX4TZB --always
approvals deny 7GK2M9QX4TZB --reason 'use the staging database'
grants list
grants revoke --all
exceptions list
exceptions remove 7GK2M9QX4TZB
exceptions confirm 7GK2M9QX4TZB
exceptions suggest --since 7d
keys create ci --group bots --expires 90d
keys list
keys revoke ci
principals list
principals disable ci
principals enable ci
principals erase ci --yes
report --since today
report --since yesterday --until today --json
report --by group --since 2026-10-01 --until 2027-01-01 --csv
explain 7GK2M9QX4TZB
audit export --since 7d --csv
audit search --effect deny --since 2h
audit tail --type verdict
audit verify
audit checkpoint
audit keys
audit schema
sessions list --agent codex
sessions show SESSION
sessions stop SESSION
sessions resume SESSION
sessions request SESSION 3
sessions fork SESSION 3 --prompt 'Use a new branch.'
tools list
tools show mcp__github__create_issue
tools pin --server github
backtest stricter.toml --since 30d
purge --unused-for 90d
replicas --json
store copy postgres://localhost/toolgate
store save-access access.json
store restore-access access.json
backup toolgate-copy.db
completions zsh";

const FIRST_STEPS: &str = "\
Examples:
  toolgate demo
  toolgate run -- claude

Exit codes: 0 for success, 1 for a failure, 2 for a wrong command line. `run` ends with its agent's.";

pub fn with_examples(program: Command) -> Command {
    program.after_help(FIRST_STEPS).mut_subcommands(|command| add(command, ""))
}

fn add(command: Command, parents: &str) -> Command {
    let path = format!("{parents}{} ", command.get_name());
    let own = EXAMPLES.lines().filter(|example| format!("{example} ").starts_with(&path));
    let lines: String = own.map(|example| format!("\n  toolgate {example}")).collect();
    command.after_help(format!("Examples:{lines}")).mut_subcommands(|inner| add(inner, &path))
}
