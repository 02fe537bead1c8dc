//! The call of a logged verdict, made ready for the engine again.

use crate::agents::NativeCall;
use crate::audit::Record;
use crate::config::{Config, Identity};
use crate::conversation::{logged_files, logged_input};
use crate::engine::{Engine, SecretFacts};
use crate::policy::path::Place;
use crate::policy::provenance::Provenance;
use crate::policy::roots::Roots;
use crate::policy::secret_use::SecretUse;
use crate::policy::written::Change;
use crate::wire::reply::Input;

pub(super) struct RecordedCall {
    pub identity: Identity,
    pub place: Place,
    tool: String,
    namespace: String,
    input: Input,
    agent: String,
    model: String,
    roots: Option<Roots>,
    written: Vec<Change>,
    /// The log has placeholders also for the secrets that the model wrote itself.
    secrets: Vec<SecretUse>,
}

impl RecordedCall {
    /// `home` is that of the local principal.
    pub fn new(verdict: Record<'_>, home: Option<&str>) -> Self {
        let fields = verdict.0.fields(["tool", "namespace", "agent", "principal", "model", "cwd", "project"]);
        let [tool, namespace, agent, principal, model, cwd, project] =
            fields.map(|own| own.text().into_owned());
        let groups = verdict.0.get("groups").items().map(|group| group.text().into_owned()).collect();
        let identity = Identity { principal, groups };
        Self {
            place: Place::new(Some(&project), Some(&cwd), home.filter(|_| identity.is_local())),
            identity,
            tool,
            namespace,
            input: logged_input(verdict.0.get("input")),
            agent,
            model,
            roots: serde_json::from_str(verdict.0.get("roots").raw()).ok(),
            written: logged_files(verdict.0),
            secrets: serde_json::from_str(verdict.0.get("secrets").raw()).unwrap_or_default(),
        }
    }

    pub fn call(&self) -> NativeCall<'_> {
        NativeCall { name: &self.tool, namespace: &self.namespace, input: &self.input }
    }

    /// `config` is as it holds for the call's principal.
    pub fn engine<'a>(&'a self, config: &'a Config, provenance: Provenance<'a>) -> Engine<'a> {
        Engine {
            secrets: SecretFacts { uses: Some(&self.secrets), ..SecretFacts::default() },
            config,
            profile: config.profiles.named(&self.agent).unwrap_or(config.profiles.unknown()),
            principal: &self.identity.principal,
            model: &self.model,
            place: &self.place,
            history: Engine::NO_HISTORY,
            written: &self.written,
            worktree_calls: Engine::NO_WORKTREE_CALLS,
            declared: None,
            logged_roots: self.roots.as_ref(),
            provenance,
        }
    }
}
