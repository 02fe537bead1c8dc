//! The one way from a call to what the rules say to it.

use std::collections::HashSet;
use std::sync::Arc;

use super::disk::Disk;
use super::hook_cost;
use super::judgement::{Cost, Judgement};
use super::roots::{self, WorktreeCalls};
use super::secrets::{self, FindOrigins, SecretFacts, Survey};
use super::verdict::Verdict;
use crate::agents::{History, NativeCall, Profile, Refused, read_call_after};
use crate::config::{Config, LOCAL_PRINCIPAL};
use crate::hooks::EventKind;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::condition::Requester;
use crate::policy::exception::{Exceptions, FollowLinks};
use crate::policy::gateway_addresses::BaseUrlVariables;
use crate::policy::path::Place;
use crate::policy::provenance::{Provenance, assess};
use crate::policy::roots::Roots;
use crate::policy::secret_use::SecretUse;
use crate::policy::secrets::Origin;
use crate::policy::tools::Declared;
use crate::policy::written::Change;
use crate::policy::{Query, Ruling};

/// The policy, and who makes calls under it, and where.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    /// As it holds for the principal.
    pub config: &'a Config,
    pub profile: &'a Profile,
    pub principal: &'a str,
    pub model: &'a str,
    pub place: &'a Place,
    pub history: History<'a>,
    /// What earlier calls have done to files.
    pub written: &'a [Change],
    pub worktree_calls: WorktreeCalls<'a>,
    /// As the log has them for the call. With `None` they are worked out.
    pub logged_roots: Option<&'a Roots>,
    pub provenance: Provenance<'a>,
    /// `None` for a call that comes without its request.
    pub declared: Option<&'a Declared>,
    pub secrets: SecretFacts<'a>,
}

impl<'a> Engine<'a> {
    /// For a call that is not part of a conversation.
    pub const NO_HISTORY: History<'a> = &|_| Ok(&[]);
    pub const NO_WORKTREE_CALLS: WorktreeCalls<'a> = &|_, _| Ok(Vec::new());

    /// Reads the call, looks up its files, and holds each part against the rules. All of that is charged to `budget`,
    /// and so is the input that hooks will get.
    pub fn judge(
        &self,
        call: NativeCall<'_>,
        disk: &mut Disk,
        budget: &Budget,
    ) -> Result<Judgement, Refused> {
        let before = Cost::left_in(budget);
        let history = |budget: &Budget| (self.history)(budget);
        let mut reading = read_call_after(&history, self.written, self.profile, call, self.place, budget)?;
        if reading.traces_origins && self.provenance.is_outside {
            reading.followed.get_or_insert_default();
        }
        self.add_secrets(call, &mut reading.parts, budget)?;
        self.mark_gateway(&mut reading.parts, budget)?;
        let roots = self.find_roots(&reading.parts, disk, budget)?;
        let found = roots.as_deref().unwrap_or(Roots::NONE);
        if self.is_local() {
            disk.add_other_names(&mut reading.parts, self.place, found, &self.config.policy, budget)?;
        }
        let mut assessed =
            assess(&mut reading.parts, self.provenance, &self.config.sources, self.place, budget)?;
        assessed.needs_ledger |=
            self.provenance.ledger.is_none() && self.config.policy.iter().any(|layer| layer.needs_ledger);
        let hook_work = hook_cost::charge(&self.config.hooks, &reading, self.place, budget)?;
        let judge =
            |part| Ok(Verdict::of_part(part, self.config.policy.judge(self.query(part, found), budget)?));
        let parts = reading.parts.iter().map(judge).collect::<Result<_, OverBudget>>()?;
        Ok(Judgement::new(reading, assessed, roots, parts, hook_work, before, budget)?)
    }

    /// What the call does with secrets, and the call with their values.
    pub fn survey(
        &self,
        call: NativeCall<'_>,
        find_origins: FindOrigins<'_>,
        budget: &Budget,
    ) -> Result<Survey, Refused> {
        let history = |budget: &Budget| (self.history)(budget);
        let read = |call: NativeCall<'_>| {
            read_call_after(&history, self.written, self.profile, call, self.place, budget)
        };
        secrets::survey(call, self.config.secrets.scanner(self.secrets.known), &read, find_origins, budget)
    }

    /// The secrets that the call would send as part of a file.
    pub fn sent_in_files(
        &self,
        call: NativeCall<'_>,
        find_origins: FindOrigins<'_>,
        budget: &Budget,
    ) -> Result<Vec<SecretUse>, Refused> {
        let history = |budget: &Budget| (self.history)(budget);
        let reading = read_call_after(&history, self.written, self.profile, call, self.place, budget)?;
        Ok(secrets::in_sent_files(&reading.parts, self.place, find_origins, budget)?)
    }

    /// Tells the parts of a call what they do with secrets.
    pub fn add_secrets(
        &self,
        call: NativeCall<'_>,
        parts: &mut [Part],
        budget: &Budget,
    ) -> Result<(), Refused> {
        let as_given = |wanted: &HashSet<&str>| {
            let origin =
                |file| Origin { files: vec![self.place.file(file).into_text()], ..Origin::default() };
            wanted
                .iter()
                .filter_map(|own| Some(((*own).to_owned(), origin(self.secrets.read_from?))))
                .collect()
        };
        match self.secrets.uses {
            _ if !self.config.secrets.is_on() => {}
            Some(uses) => secrets::add_uses(parts, uses, budget)?,
            None => secrets::add_uses(
                parts,
                &budget.temporarily(|| self.survey(call, &as_given, budget))?.uses,
                budget,
            )?,
        }
        Ok(())
    }

    /// Tells the actions of a call whether they reach the gateway itself.
    pub fn mark_gateway(&self, parts: &mut [Part], budget: &Budget) -> Result<(), OverBudget> {
        let variables =
            BaseUrlVariables { names: self.profile.launch.url_variables(), written: self.written };
        self.config.addresses.mark(parts, &variables, budget)
    }

    /// The rules' verdict. A call that cannot be judged is denied.
    pub fn verdict(&self, call: NativeCall<'_>, disk: &mut Disk, budget: &Budget) -> Verdict {
        match self.judge(call, disk, budget) {
            Ok(judgement) => judgement.verdict(),
            Err(refused) => Verdict::refused(call.name, refused.to_string()),
        }
    }

    /// The ruling on each action of a part that has been judged. One that needs no allow may have none.
    pub fn explain(
        &self,
        part: &Part,
        roots: &Roots,
        budget: &Budget,
    ) -> Result<Vec<Option<Ruling>>, OverBudget> {
        self.config.policy.explain(self.query(part, roots), budget)
    }

    pub fn requester(&self) -> Requester<'a> {
        Requester { agent: &self.profile.name, principal: self.principal, model: self.model }
    }

    /// `None` for a call that names no file.
    fn find_roots(
        &self,
        parts: &[Part],
        disk: &mut Disk,
        budget: &Budget,
    ) -> Result<Option<Arc<Roots>>, OverBudget> {
        let has_files = parts.iter().flat_map(|part| &part.actions).any(|action| action.file().is_some());
        if self.logged_roots.is_some() || !has_files {
            return Ok(self.logged_roots.cloned().map(Arc::new));
        }
        let seen = if self.is_local() { roots::on_disk(disk, self.place, parts, budget)? } else { None };
        let calls = (self.worktree_calls)(seen.is_none(), budget)?;
        let mut roots = seen.unwrap_or_else(|| Roots::unseen(self.place));
        budget.keep(roots.all().map(str::len).sum())?;
        roots::add_worktrees_of(&calls, &mut roots, self.profile, self.place, budget)?;
        roots.add_worktrees(parts, self.place, budget)?;
        Ok(Some(Arc::new(roots)))
    }

    /// Another principal's files are on another machine.
    pub(super) fn is_local(&self) -> bool {
        self.principal == LOCAL_PRINCIPAL
    }

    pub(super) fn follow_links(&self) -> Option<FollowLinks> {
        self.is_local().then_some(|path, budget| Disk::default().followed_path(path, budget))
    }

    pub(super) fn query<'q>(&'q self, part: &'q Part, roots: &'q Roots) -> Query<'q> {
        // An unreadable program could call any tool.
        let is_open =
            |action: &Action| action.unreadable.is_some() && matches!(action.target, Target::Call { .. });
        let mut hooks = self.config.hooks.deciding(EventKind::PreToolUse);
        let is_hooked = hooks.any(|hook| hook.is_for(part, self.place) || part.actions.iter().any(is_open));
        Query {
            part,
            requester: self.requester(),
            place: self.place,
            roots,
            provenance: self.provenance,
            declared: self.declared,
            is_hooked,
            exceptions: Exceptions {
                all: &self.config.exceptions,
                layer: 0,
                follow_links: self.follow_links(),
            },
        }
    }
}
