//! The hosts that a command reaches.

use super::{Interpreter, Limited};
use crate::policy::action::{Action, Target};
use crate::policy::address;

impl Interpreter<'_> {
    /// Records that the current command reaches a URL or a bare host, which may have computed parts.
    pub(super) fn fetch(&mut self, address: &str) -> Limited {
        address::hosts(address, self.budget)?.into_iter().try_for_each(|host| {
            self.record(Action {
                inferred: true,
                origin: self.wrapper.clone(),
                ..Action::new(Target::Fetch(host))
            })
        })
    }
}
