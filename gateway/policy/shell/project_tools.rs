//! A project's own tools, started as `pnpm prisma`, `sail artisan` or `python manage.py`.

use super::command::RecordedCommand;
use super::{Interpreter, Limited, size_of_words};
use crate::policy::programs::{self, Role, Runs};
use crate::policy::word::is_computed;

/// As in `yarn workspace api run prisma`.
const MAX_OPERANDS_BEFORE: usize = 5;

impl Interpreter<'_> {
    /// Reads the tool as a command of its own, so that one rule holds however it is started.
    pub(super) fn follow_project_tool(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { arguments, invocation, .. } = *command;
        let runs_file = arguments.program.runs == Some(Runs::Code) && arguments.values(Role::Code).is_empty();
        if !(runs_file || arguments.program.starts_tools) || arguments.is_inert() {
            return Ok(());
        }
        let mut previous = "";
        for operand in arguments.own().iter().take(MAX_OPERANDS_BEFORE + 1) {
            let name = programs::name_of(operand.text);
            let tool = programs::program(&name);
            let is_interpreter = !runs_file && tool.runs == Some(Runs::Code);
            if previous != "workspace" && (tool.subcommands || tool.statements.is_some() || is_interpreter) {
                let rest = &command.words()[operand.position + 1..];
                // A rule would take a computed subcommand for unreadable.
                if rest.iter().find(|own| !own.starts_with('-')).is_some_and(|own| is_computed(own)) {
                    break;
                }
                self.keep(size_of_words(rest))?;
                let words: Vec<_> =
                    [name].into_iter().chain(rest.iter().filter(|own| *own != "--").cloned()).collect();
                return self.further_reading(|shell| shell.invoke(invocation.inner(&words)));
            }
            let leads_on =
                ["run", "run-script", "exec", "workspace", "workspaces", "foreach"].contains(&operand.text);
            if runs_file || !(leads_on || operand.may_be_value || previous == "workspace") {
                break;
            }
            previous = operand.text;
        }
        Ok(())
    }
}
