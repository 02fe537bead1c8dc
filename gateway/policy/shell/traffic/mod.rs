//! Where a command sends things and gets them from, by the `traffic` entries of `policies/baseline`.
//!
//! This file finds a command's entries and reads its options. `flow` follows output down a pipeline, and the
//! others are one `Reader`, split by what operands are.

mod containers;
mod copies;
mod flow;
mod forge;
mod git;
mod hosts;
mod manifests;
mod packages;
mod reader;
mod unread_code;
mod web;

use std::cmp::Reverse;

use super::command::{CodeSource, LOOKUP_WORK, RecordedCommand};
use super::state::UNSET;
use super::{Interpreter, Limited, size_of_words};
use crate::policy::budget::STEP;
use crate::policy::programs::{self, Arguments, Meaning, Operands, Use};
use crate::policy::traffic::{Destination, Kind, Purpose, Traffic};
use crate::policy::word;
use reader::Reader;

impl Interpreter<'_> {
    pub(super) fn note_traffic(
        &mut self,
        command: &RecordedCommand<'_>,
        code: Option<CodeSource<'_>>,
    ) -> Limited {
        let all = programs::uses(command.name);
        self.spend(4 * STEP + all.len() * (STEP + 16 * command.arguments.operands.len()))?;
        let mut uses: Vec<_> = all.filter(|own| command.arguments.depth_of(own).is_some()).collect();
        let length = |own: &Use| own.command.iter().count();
        uses.sort_by_key(|own| Reverse(length(own)));
        let known;
        self.spend(2 * STEP * uses.len() * command.arguments.options.len())?;
        let arguments = if !uses.iter().any(|own| command.arguments.may_gain_from(own)) {
            command.arguments
        } else {
            self.spend(
                8 * LOOKUP_WORK * command.arguments.options.len() + 4 * size_of_words(command.words()),
            )?;
            known = Arguments::for_uses(command.name, command.words(), &uses);
            &known
        };
        let mut reader = Reader {
            shell: self,
            command,
            arguments,
            operands: arguments.own(),
            purpose: Purpose::Read,
            traffic: Traffic::default(),
            filled: Vec::new(),
            takes_code_as_input: matches!(code, Some(CodeSource::Upstream)),
        };
        reader.read_code(code)?;
        // What seems to be the subcommand may be an option's value, and then a shorter entry holds.
        let depth = uses.first().and_then(|own| command.arguments.depth_of(own)).unwrap_or(0);
        let is_unsure = command.arguments.operands[..depth].iter().any(|operand| operand.may_be_value);
        for entry in uses.iter().take_while(|own| is_unsure || length(own) == length(uses[0])) {
            reader.read(entry)?;
        }
        reader.read_variables()?;
        let Reader { traffic, filled, takes_code_as_input, .. } = reader;
        self.add_traffic(command.action, traffic)?;
        if takes_code_as_input {
            self.note_run_output(command.action)?;
        }
        self.note_filled_from_input(&filled)
    }

    /// Of all that `read` finds, only its traffic is kept, as that of the command.
    pub(super) fn for_destinations(
        &mut self,
        command: &RecordedCommand<'_>,
        read: impl FnOnce(&mut Self) -> Limited,
    ) -> Limited {
        let (start, changes) = (self.actions.len(), self.written.count());
        let outer = (self.upstream_start, self.piped_start);
        self.further_reading(read)?;
        (self.upstream_start, self.piped_start) = outer;
        self.written.forget_from(changes);
        self.state.change_count = self.state.change_count.min(changes);
        for traffic in self.actions.split_off(start).into_iter().filter_map(|action| action.traffic) {
            // Earlier writes are not always looked up, so these must not decide what counts as outside content.
            self.add_traffic(
                command.action,
                Traffic { returns_content: false, saves: Vec::new(), ..*traffic },
            )?;
        }
        Ok(())
    }

    /// For a redirect to `/dev/tcp/HOST/PORT`.
    pub(super) fn open_socket(&mut self, address: &str, only_reads: bool) -> Limited {
        let start = self.actions.len();
        let address =
            &address.strip_prefix("::1/").map_or_else(|| address.to_owned(), |port| format!("[::1]/{port}"));
        self.fetch(address)?;
        let purpose = if only_reads { Purpose::Read } else { Purpose::Send };
        let (host, port) = address.split_once('/').unwrap_or((address, ""));
        let mut destinations = Destination::at(host, purpose, self.budget)?;
        destinations.iter_mut().for_each(|own| own.port = port.parse().ok());
        if self.actions.len() == start {
            return Ok(());
        }
        self.add_traffic(start, Traffic { destinations, returns_content: true, ..Traffic::default() })
    }

    fn add_traffic(&mut self, action: usize, mut more: Traffic) -> Limited {
        let has_files = !more.copies.is_empty() || !more.runs.is_empty() || !more.saves.is_empty();
        if more.destinations.is_empty() && !has_files && more.remote_change.is_none() {
            return Ok(());
        }
        self.keep(size_of::<Traffic>())?;
        let traffic = self.actions[action].traffic.get_or_insert_default();
        more.destinations.dedup();
        traffic.destinations.extend(more.destinations);
        traffic.returns_content |= more.returns_content;
        traffic.saves.extend(more.saves);
        traffic.copies.extend(more.copies);
        traffic.runs.extend(more.runs);
        traffic.remote_change = more.remote_change.or(traffic.remote_change.take());
        Ok(())
    }
}

impl Reader<'_, '_> {
    fn read(&mut self, entry: &Use) -> Limited {
        let Some(depth) = self.arguments.depth_of(entry) else { return Ok(()) };
        if self.has(Meaning::Inert) {
            return Ok(());
        }
        (self.operands, self.purpose) = (&self.arguments.operands[depth..], self.purpose_of(entry));
        entry.operands.into_iter().try_for_each(|operands| self.read_operands(operands, entry))?;
        self.read_options(entry)?;
        self.read_manifests(entry)?;
        self.read_option_files(entry)?;
        if entry.runs_folder {
            self.runs(self.folder())?;
        }
        let is_named = self.traffic.destinations.iter().any(|own| own.purpose == self.purpose);
        if entry.service && !is_named {
            self.add_service()?;
        }

        self.traffic.returns_content |= entry.content;
        Ok(())
    }

    fn purpose_of(&self, entry: &Use) -> Purpose {
        let changes =
            |method: &str| !["get", "head", "options"].iter().any(|own| own.eq_ignore_ascii_case(method));
        let is_public = |value: &str| value.to_lowercase().starts_with("public") || word::is_computed(value);
        let has_body = self.has(Meaning::Body) && !self.has(Meaning::Query);
        let purpose = match entry.purpose.unwrap_or(Purpose::Read) {
            _ if self.has(Meaning::Publishes) || self.values(Meaning::Visibility).any(is_public) => {
                Purpose::Publish
            }
            own if has_body || self.has(Meaning::Sends) || self.values(Meaning::Method).any(changes) => {
                own.max(Purpose::Send)
            }
            _ if self.has(Meaning::Probes) => Purpose::Read,
            own => own,
        };
        // Only programs with subcommands can be relied on to know `--dry-run`, or to refuse it.
        let is_dry_run = || {
            (self.arguments.has_subcommands() || self.arguments.is_inert())
                && programs::is_dry_run(self.command.name, self.command.words())
        };
        if purpose >= Purpose::Send && is_dry_run() { Purpose::Read } else { purpose }
    }

    fn read_operands(&mut self, operands: Operands, entry: &Use) -> Limited {
        match operands {
            Operands::Addresses => self.read_addresses(usize::MAX, entry),
            Operands::Address => self.read_addresses(1, entry),
            Operands::Links => self.texts().try_for_each(|text| self.add_links(text, self.purpose)),
            Operands::Request => self.read_request(entry),
            Operands::Connection | Operands::Sockets => self.read_connection(operands),
            Operands::Login => self.read_login(),
            Operands::Transfer | Operands::Buckets => self.read_transfer(operands),
            Operands::Bucket => self.read_bucket(),
            Operands::Names | Operands::NameAndServer => self.read_look_up(operands),
            Operands::Recipients => self.read_recipients(),
            Operands::Database => self.read_database(),
            Operands::Unknown => self.add(Destination::unknown(self.purpose)),
            Operands::Remote => self.read_remotes(1),
            Operands::Fetch => self.read_fetch(),
            Operands::Revisions => self.read_revisions(),
            Operands::Clone => self.read_clone(),
            Operands::RemoteUrl | Operands::RemoteNames => self.read_remote_change(operands),
            Operands::GitSetting => self.read_git_setting(),
            Operands::ForgeItems
            | Operands::ForgeRepository
            | Operands::ForgeClone
            | Operands::ForgeFork
            | Operands::ForgeDefault => self.read_forge(operands),
            Operands::NewRepository => self.read_new_repository(),
            Operands::ForgeApi => self.read_forge_api(),
            Operands::Packages => self.texts().try_for_each(|text| self.add_package(text, entry)),
            Operands::Package => self.leading().try_for_each(|text| self.add_package(text, entry)),
            Operands::NamedPackage => {
                self.texts().rev().take(1).try_for_each(|text| self.add_package(text, entry))
            }
            Operands::Modules => self.texts().try_for_each(|text| self.add_module(text)),
            Operands::Image => self.read_image(),
            Operands::Requirements => self.texts().try_for_each(|file| self.add_requirements(file, 0)),
            Operands::Patches => self.read_patches(),
            Operands::Sources => self.read_sources(),
            Operands::Script => self.leading().try_for_each(|text| self.add_code(text)),
            Operands::Copies => self.read_copies(),
            Operands::Archive => self.read_archive(),
            Operands::Tar => self.read_tar(),
            Operands::Compressed => self.read_compressed(),
            Operands::Outputs => self.read_outputs(),
        }
    }

    /// Those that mean the same whatever the operands are.
    fn read_options(&mut self, entry: &Use) -> Limited {
        for flag in &self.arguments.options {
            let (Some(meaning), Some(value)) = (flag.meaning, flag.value) else { continue };
            match meaning {
                Meaning::Address => self.add_request(value)?,
                Meaning::Proxy => self.add_proxies(value)?,
                // The other readers know what their server is for.
                Meaning::Server if entry.operands.is_none_or(|own| !own.reads_server()) => {
                    self.add_server(value)?
                }
                Meaning::Reroute => self.add_reroute(value)?,
                Meaning::Tunnel => {
                    self.add(Destination::new(Kind::Service, self.command.name, Purpose::Publish))?
                }
                Meaning::Recipient => self.add_recipients(value)?,
                Meaning::AddressFile | Meaning::OptionFile => self.add_listed(value, meaning)?,
                Meaning::Setting if self.command.name != "git" => self.add_setting(value)?,
                Meaning::Account => self.add(Destination::new(Kind::Account, value, Purpose::Send))?,
                Meaning::Index => self.add_links(value, self.purpose.max(Purpose::Install))?,
                Meaning::Package => self.add_package(value, entry)?,
                Meaning::Requirements => self.add_requirements(value, 0)?,
                Meaning::Tag if self.purpose == Purpose::Send => self.add_image(value, Purpose::Send)?,
                Meaning::Image => self.add_image(value, Purpose::Install)?,
                Meaning::Code => self.add_code(value)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// One that is exported counts at once, since the shell may outlive the call.
    fn read_variables(&mut self) -> Limited {
        let (shell, command) = (self.shell, self.command);
        let is_export = matches!(command.name, "export" | "declare" | "typeset");
        let matters = is_export || !self.traffic.destinations.is_empty();
        let earlier =
            shell.state.variables.iter().take_while(|_| matters).map(|(name, own)| (&**name, &**own));
        let assigned = command.invocation.assigned.iter().map(|(name, own)| (name.as_str(), own.as_slice()));
        let exported: Vec<_> =
            self.texts().filter(|_| is_export).filter_map(|own| own.split('=').next()).collect();
        for (name, values) in
            earlier.filter(|(name, _)| !is_export || exported.contains(name)).chain(assigned)
        {
            shell.spend(2 * LOOKUP_WORK + 32 * name.len() + 8 * exported.len())?;
            let Some(meaning) = programs::variable_meaning(name) else { continue };
            for value in values.iter().filter(|value| !matches!(value.as_str(), "" | UNSET)) {
                match meaning {
                    Meaning::Proxy => self.add_proxies(value)?,
                    Meaning::Index => self.add_links(value, Purpose::Install)?,
                    Meaning::Server if !self.is_from_environment(value)? => self.add_proxies(value)?,
                    Meaning::Repository if is_export => self.change_forge(name, value)?,
                    Meaning::Setting if is_export => self.change_git_by_variable(name, value)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
