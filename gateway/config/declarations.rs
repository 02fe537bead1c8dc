//! What policy files declare, whether they are toolgate's own or an agent's.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::schema::Listing;
use super::source::{Invalid, Source};
use crate::agents::Guards;
use crate::hooks::Hook;
use crate::policy::exception::Exception;
use crate::policy::lazy_regex::LazyRegex;
use crate::policy::pattern::Pattern;
use crate::policy::provenance::Sources;
use crate::policy::secrets::{Handling, Secrets, Shape};
use crate::policy::tools::ToolLimits;
use crate::policy::{Effect, Rule};
use crate::sandbox::OwnFiles;

/// A pack or a file that the configuration lists.
pub struct ListedFile {
    pub source: Arc<Source>,
    /// The further files of a pack that has several.
    pub parts: Vec<Arc<Source>>,
    /// A pack that is not being tested. Its conditions are compiled only when they are needed.
    pub is_deferred: bool,
    /// Empty for a pack.
    pub path: PathBuf,
    pub listing: Listing,
    /// Of its entry in the configuration.
    pub span: Range<usize>,
}

/// The settings that bear on how a policy file is read.
#[derive(Default)]
pub struct ReadOptions {
    pub strict_hooks: bool,
    /// What `$TOOLGATE_FILES` and `$TOOLGATE_DATA` stand for, and what a confined hook is kept from.
    pub own: OwnFiles,
    /// What the variables that start with `$TOOLGATE_AGENT_` stand for.
    pub agents: Guards,
}

/// The sum of the files that have been read so far.
#[derive(Default)]
pub struct Declarations {
    pub default: Option<Effect>,
    pub unreadable: Option<Effect>,
    pub refused_provider_tools: Vec<String>,
    pub rules: Vec<(Rule, RuleSource)>,
    pub exceptions: Vec<DeclaredException>,
    pub hooks: Vec<Hook>,
    pub loop_exemptions: Vec<Pattern>,
    pub sources: Sources,
    pub tools: ToolLimits,
    pub secret_shapes: Vec<Shape>,
    pub secret_exceptions: Vec<LazyRegex>,
    pub has_secrets_pack: bool,
    pub warnings: Vec<FileWarning>,
    /// Those in toolgate's own format.
    pub(super) own_files: Vec<Arc<Source>>,
}

/// An exception whose rule has yet to be found.
pub struct DeclaredException {
    pub exception: Exception,
    pub(super) source: Arc<Source>,
    pub(super) rule_span: Range<usize>,
}

/// Where a rule is written, with its examples.
#[derive(Debug)]
pub struct RuleSource {
    pub(super) source: Arc<Source>,
    /// Of its patterns.
    pub(super) spans: Vec<Range<usize>>,
    pub examples: Vec<Example>,
}

#[derive(Debug)]
pub struct Example {
    pub call: Value,
    pub must_match: bool,
    pub(super) span: Range<usize>,
}

/// It is rendered only if it is shown, since that reads the whole file.
#[derive(Clone, Debug)]
pub struct FileWarning {
    pub source: Arc<Source>,
    pub span: Range<usize>,
    pub message: String,
    pub remedy: String,
}

impl ListedFile {
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        [&self.source].into_iter().chain(&self.parts)
    }
}

impl Declarations {
    pub fn take_secrets(&mut self, handling: Handling) -> Secrets {
        let (shapes, exceptions) =
            (std::mem::take(&mut self.secret_shapes), std::mem::take(&mut self.secret_exceptions));
        Secrets::new(shapes, exceptions, self.has_secrets_pack, handling)
    }

    pub fn warn(&mut self, source: &Arc<Source>, span: Range<usize>, message: &str, remedy: &str) {
        let (message, remedy) = (message.to_owned(), remedy.to_owned());
        self.warnings.push(FileWarning { source: Arc::clone(source), span, message, remedy });
    }
}

impl RuleSource {
    /// A message that points at one of the rule's examples.
    pub fn complain(&self, example: &Example, message: &str, label: &str) -> Invalid {
        self.source.error_with(example.span.clone(), message, label)
    }
}

impl FileWarning {
    pub fn render(&self) -> String {
        self.source.warning(self.span.clone(), &self.message, &self.remedy)
    }
}
