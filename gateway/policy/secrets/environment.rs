//! Whether a secret in a variable goes to somebody who should not have it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::commands::{Script, is_local};
use super::mentions::{Mention, Mentions};
use super::table::TABLE;
use super::urls::host_given;
use crate::policy::action::{Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::programs::{self, Arguments};

/// Whether the secret at `range` is part of an address on another host than its own.
pub(super) fn is_in_foreign_address(text: &str, range: &Range<usize>, mention: &Mention) -> bool {
    host_given(text, range)
        .is_some_and(|host| !host.is_empty() && !is_local(&host) && !mention.belongs_to(&host))
}

/// Whether a command that gets the variable talks to such a host. With `is_exported`, all commands get it.
pub(super) fn reaches_stranger(
    (part, script): (&Part, &Script<'_>),
    (mentions, number): (&Mentions, usize),
    mut is_exported: bool,
    budget: &Budget,
) -> Result<bool, OverBudget> {
    let (mention, mut given) = (&mentions.list[number], HashSet::new());
    for action in &part.actions {
        let Target::Execute(command) = &action.target else { continue };
        budget.spend(4 * (command.text_bytes() + command.arguments_work()))?;
        let has_it = |text: &String| mentions.in_text(text).any(|(_, own)| own == number);
        let is_given = command.words.iter().chain(&command.assignments).any(has_it)
            || command.wrapper.as_ref().is_some_and(|own| given.contains(&Arc::as_ptr(own)));
        if is_given {
            budget.spend(STEP)?;
            given.insert(Arc::as_ptr(command));
            is_exported |= TABLE.exporters.has(&command.program());
        }
        // A download that merely follows an `export` does not take the variable along.
        let counts = is_given || (is_exported && script.sends(command));
        if (counts && script.hosts_of(command).iter().any(|own| !own.is_empty() && !mention.belongs_to(own)))
            || (is_given && runs_foreign_image(command))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// An image under somebody's name. One without is built here, or is one of the registry's own.
pub(super) fn runs_foreign_image(command: &Command) -> bool {
    let program = command.program();
    if !TABLE.container_programs.has(&program) {
        return false;
    }
    let plain = command.arguments();
    let uses: Vec<_> = programs::uses(&program).filter(|own| plain.depth_of(own).is_some()).collect();
    let arguments = Arguments::for_uses(&program, &command.words[1..], &uses);
    let mut operands = arguments.operands.iter().skip_while(|own| own.text == "container");
    if !operands.next().is_some_and(|own| matches!(own.text, "run" | "create")) {
        return false;
    }
    // Up to the first that cannot be an option's value.
    let last = operands.clone().position(|own| !own.may_be_value).unwrap_or(usize::MAX - 1);
    let images = operands.take(last + 1).map(|own| own.text);
    images.filter(|own| !own.contains(['=', ' ']) && !own.starts_with(['/', '.'])).any(|image| {
        let name = image.trim_start_matches("docker.io/").trim_start_matches("library/");
        name.split_once('/').is_some_and(|(owner, _)| !is_local(owner.split(':').next().unwrap_or(owner)))
    })
}
