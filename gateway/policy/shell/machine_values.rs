//! Values that the reader works out, though they come from the machine, such as the user's name. In an address they are data.

use std::cell::RefCell;

use super::{Interpreter, Limited};
use crate::policy::traffic::{Kind, Purpose};
use crate::policy::word::COMPUTED;

const MAX_VALUES: usize = 32;
const MAX_VALUE_BYTES: usize = 512;

/// Those that the script has used so far.
#[derive(Default)]
pub(super) struct MachineValues(RefCell<Vec<String>>);

impl MachineValues {
    /// Returns the value.
    pub fn note<T: AsRef<str>>(&self, value: T) -> T {
        let (mut all, text) = (self.0.borrow_mut(), value.as_ref());
        // Past the limits, the empty text stands for the rest. Any text holds it.
        let kept = if all.len() < MAX_VALUES && text.len() <= MAX_VALUE_BYTES { text } else { "" };
        if text.len() > 1 && !all.iter().any(|own| own == kept) {
            all.push(kept.to_owned());
        }
        drop(all);
        value
    }
}

impl Interpreter<'_> {
    pub(super) fn has_machine_value(&self, text: &str) -> Limited<bool> {
        let all = self.machine_values.0.borrow();
        self.spend(2 * all.len() * text.len())?;
        Ok(all.iter().any(|own| text.contains(own.as_str())))
    }

    /// The name of the place stays, so whoever has vouched for that still does.
    pub(super) fn mark_machine_values(&mut self) -> Limited {
        if self.machine_values.0.borrow().is_empty() {
            return Ok(());
        }
        let mut actions = std::mem::take(&mut self.actions);
        for own in actions.iter_mut().flat_map(|own| &mut own.traffic).flat_map(|own| &mut own.destinations) {
            if own.purpose == Purpose::Read
                && matches!(own.kind, Kind::Host | Kind::Repository)
                && self.has_machine_value(&own.address)?
            {
                // What follows a `#` is no part of a link.
                own.address.insert(own.address.find('#').unwrap_or(own.address.len()), COMPUTED);
            }
        }
        self.actions = actions;
        Ok(())
    }
}
