//! Telling when an agent repeats one step without getting anywhere.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug)]
pub struct LoopLimits {
    /// How many of the turn's last steps are looked at.
    pub window: usize,
    /// How often one step may occur among them.
    pub threshold: usize,
}

impl Default for LoopLimits {
    fn default() -> Self {
        Self { window: 10, threshold: 5 }
    }
}

/// A model response with its results, reduced to what makes it the same as another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    signature: String,
    /// The first call's tool, to tell the user what repeated.
    pub tool: String,
}

#[derive(Debug)]
pub struct SignedCall {
    pub name: String,
    pub input: Value,
    pub result: String,
}

impl Step {
    pub fn sign(calls: Vec<SignedCall>) -> Self {
        let tool = calls.first().map(|call| call.name.clone()).unwrap_or_default();
        let mut hasher = Sha256::new();
        for SignedCall { name, mut input, result } in calls {
            if let Some(fields) = input.as_object_mut() {
                fields.remove("description");
            }
            input.sort_all_objects();
            for text in [name, input.to_string(), result] {
                hasher.update(text.len().to_le_bytes());
                hasher.update(text);
            }
        }
        Self { signature: hex::encode(hasher.finalize()), tool }
    }
}

impl LoopLimits {
    /// The step that occurs too often among the last of `turn`, and how often.
    pub fn find<'a>(&self, turn: &'a [Step]) -> Option<(&'a Step, usize)> {
        let window = &turn[turn.len().saturating_sub(self.window)..];
        let counted = window.iter().map(|step| (step, window.iter().filter(|other| *other == step).count()));
        counted.rev().find(|(_, count)| *count > self.threshold)
    }
}
