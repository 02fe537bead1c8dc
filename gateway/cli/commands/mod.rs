//! The command line, and a module for each command.

mod access;
mod approval_hook;
mod approvals;
mod audit;
mod backtest;
mod backup;
mod check;
mod connect;
mod console;
mod demo;
mod doctor;
mod exceptions;
mod explain;
mod grants;
mod hooks;
mod init;
mod keys;
mod login;
mod policy;
mod principals;
mod purge;
mod relay;
mod replicas;
mod report;
mod run;
mod serve;
mod sessions;
mod store;
mod token;
mod tools;
mod trust;
mod whoami;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use super::client::Connector;
use super::output::Output;
use super::reads::CommandRead;
use crate::config::Location;
use crate::event::IdStart;

/// A proxy between coding agents and their model APIs that judges every tool call
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    /// The configuration [default: toolgate/toolgate.toml in your configuration folder]
    #[arg(long, global = true, env = "TOOLGATE_CONFIG", value_name = "FILE", hide_env_values = true)]
    config: Option<PathBuf>,
    /// A gateway on another machine [default: the one of `toolgate login`]. Without a sign-in, agents need TOOLGATE_KEY, and people TOOLGATE_TOKEN
    #[arg(long, global = true, env = "TOOLGATE_URL", value_name = "URL", hide_env_values = true)]
    gateway: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a scripted model meet the gateway. It needs no key, agent or network
    Demo(demo::Arguments),
    /// Start an agent behind the gateway, and the gateway if none is running
    Run(run::Arguments),
    #[command(hide = true)]
    Confined(crate::sandbox::InitArguments),
    #[command(hide = true)]
    TidySandbox(crate::sandbox::TidyArguments),
    #[command(hide = true)]
    ApprovalHook { agent: String },
    /// Run the gateway
    Serve(serve::Arguments),
    /// Print the lasting settings for an agent, and a service that keeps the gateway running
    Connect(connect::Arguments),
    /// Check the configuration, store, ports, hooks and upstreams, and which agents are connected
    Doctor(doctor::Arguments),
    /// Show what the rules say to a call, or whether the configuration is valid
    Check(check::Arguments),
    /// Write a short configuration and a policy to start from
    Init,
    /// Test the configuration by examples and cases, or print a schema
    #[command(subcommand)]
    Policy(policy::Command),
    /// Review the hooks, allows and exceptions of a repository's .toolgate.toml, and let them count
    Trust(trust::Arguments),
    /// Try the hooks on a call
    #[command(subcommand)]
    Hooks(hooks::Command),
    /// Sign in to your team's gateway with your company's login
    Login(login::Arguments),
    /// End that sign-in, here and at the identity provider
    Logout(login::LogoutArguments),
    /// Show whom the gateway takes you for
    Whoami(Output),
    /// Print a fresh credential, as an agent's credential helper, or save a key for that
    Token(token::Arguments),
    /// Add your credential to the requests of agents that `connect` has set up
    Relay(relay::Arguments),
    /// Open the web console, with a link that signs you in
    Console(console::Arguments),
    /// List and answer the questions that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// List and revoke remembered answers
    #[command(subcommand)]
    Grants(grants::Command),
    /// List, remove, confirm and suggest exceptions to rules
    #[command(subcommand)]
    Exceptions(exceptions::Command),
    /// Make, list and revoke the keys of agents and people
    #[command(subcommand)]
    Keys(keys::Command),
    /// List the people who use the gateway, and disable, enable or erase one
    #[command(subcommand)]
    Principals(principals::Command),
    /// Show what happened today: sessions and their cost, what was denied or asked, and the time spent waiting. With --by, split the bill
    Report(report::Arguments),
    /// Tell the story of a notice or an event: the call, the rule, the hooks, and who answered
    Explain {
        /// A notice's reference, or an event's id, or a unique start of either
        #[arg(value_name = "REF", value_parser = explain::parse_reference)]
        reference: IdStart,
        #[command(flatten)]
        output: Output,
    },
    /// Search, follow, export and verify the audit log
    #[command(subcommand)]
    Audit(audit::Command),
    /// Show what sessions did and what their models saw, and stop one
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Show which MCP servers and tools are in use and how they have changed, and pin them
    #[command(subcommand)]
    Tools(tools::Command),
    /// Show what another policy would have said to the recorded calls
    Backtest(backtest::Arguments),
    /// Remove what the store holds beside the log: exchanges, edits, captures, grants, exceptions and titles
    Purge(purge::Arguments),
    /// Show the version and the policy digest of each gateway on the store, and which failed to load a change
    Replicas(replicas::Arguments),
    /// Move the store to PostgreSQL, or keep a backup from bringing revoked access back
    #[command(subcommand)]
    Store(store::Command),
    /// Write a consistent copy of the store, also while a gateway runs
    Backup {
        /// A new file, or a folder
        path: PathBuf,
    },
    /// Print a script that completes toolgate's commands in a shell
    ///
    /// Save it as ~/.local/share/bash-completion/completions/toolgate for bash, as _toolgate in a folder of $fpath
    /// for zsh, or as ~/.config/fish/completions/toolgate.fish for fish.
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

pub async fn run(
    Arguments { config, gateway, command }: Arguments,
    read: Option<CommandRead>,
) -> Result<ExitCode> {
    // Some commands work without a configuration, so it is looked for only by those that need it.
    let reading = read.as_ref().map(CommandRead::label);
    let connector = || Connector::new(Location::find(config.clone())?, gateway.clone(), reading.clone());
    if let Some(read) = read {
        read.log(&connector()?).await;
    }
    match command {
        Command::Demo(arguments) => demo::run(arguments).await?,
        Command::Run(arguments) => return run::run(&connector()?, arguments).await,
        Command::Confined(arguments) => return crate::sandbox::start(arguments).await,
        Command::TidySandbox(arguments) => crate::sandbox::tidy(arguments).await?,
        Command::ApprovalHook { agent } => approval_hook::run(connector(), &agent).await,
        Command::Serve(arguments) => serve::run(&connector()?.location, arguments).await?,
        Command::Connect(arguments) => connect::run(&connector()?, &arguments).await?,
        Command::Doctor(arguments) => return doctor::run(&connector()?, arguments).await,
        Command::Check(arguments) => check::run(&with_local_policy(connector()?).location, arguments)?,
        Command::Init => init::run(&connector()?.location)?,
        Command::Policy(command) => return policy::run(&with_local_policy(connector()?).location, command),
        Command::Trust(arguments) => trust::run(&connector()?, arguments)?,
        Command::Hooks(command) => hooks::run(&with_local_policy(connector()?), command).await?,
        Command::Login(arguments) => login::login(connector()?, arguments).await?,
        Command::Logout(arguments) => login::logout(&connector()?, arguments).await?,
        Command::Whoami(output) => whoami::run(&connector()?, output).await?,
        Command::Token(arguments) => token::run(&connector()?, arguments).await?,
        Command::Relay(arguments) => relay::run(&connector()?, arguments).await?,
        Command::Console(arguments) => console::run(&connector()?.admin().await?, arguments).await?,
        Command::Approvals(command) => approvals::run(&connector()?, command).await?,
        Command::Grants(command) => grants::run(&connector()?, command).await?,
        Command::Exceptions(command) => exceptions::run(&connector()?, command).await?,
        Command::Keys(command) => keys::run(&connector()?, command).await?,
        Command::Principals(command) => principals::run(&connector()?, command).await?,
        Command::Report(arguments) => report::run(&connector()?, arguments).await?,
        Command::Explain { reference, output } => explain::run(&connector()?, &reference, output).await?,
        Command::Audit(command) => audit::run(&connector()?, command).await?,
        Command::Sessions(command) => sessions::run(&connector()?, command).await?,
        Command::Tools(command) => tools::run(&connector()?, command).await?,
        Command::Backtest(arguments) => backtest::run(&connector()?, arguments).await?,
        Command::Purge(arguments) => purge::run(&connector()?, arguments).await?,
        Command::Replicas(arguments) => replicas::run(&connector()?, arguments).await?,
        Command::Store(command) => store::run(&connector()?, command).await?,
        Command::Backup { path } => backup::run(&connector()?, &path).await?,
        Command::Completions { shell } => print_completions(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// For a command that reads this machine's policy, whatever `--gateway` names.
fn with_local_policy(connector: Connector) -> Connector {
    if connector.url.is_some() {
        eprintln!(
            "toolgate: warning: this uses the policy on this machine; the gateway's is on its console's Policy page"
        );
    }
    connector
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if a write fails, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "toolgate", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
