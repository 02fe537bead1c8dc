//! The gateways on this store, and what each of them runs.

use serde::{Deserialize, Serialize};

use super::error::ApiError;
use super::service::AdminService;
use crate::config::{Live, Role};
use crate::event::{Id, shortened};
use crate::store::ReplicaReport;

const MAX_ERROR_CHARS: usize = 500;

/// All but the first two are `None` for a replica that reports nothing.
#[derive(Serialize, Deserialize)]
pub struct ListedReplica {
    /// It is new at each start.
    pub id: Id,
    /// It is the one that has made the list.
    pub is_answering: bool,
    pub host: Option<String>,
    pub version: Option<String>,
    pub policy: Option<String>,
    pub config_error: Option<String>,
}

impl ListedReplica {
    pub const UNREPORTED: &str = "reports nothing, so it runs an older version";
    /// Of a digest, for a person.
    const SHOWN_DIGITS: usize = 12;

    fn new(id: Id, is_answering: bool, report: Option<ReplicaReport>) -> Self {
        let (host, version, policy, config_error) = report
            .map(|own| (Some(own.host), Some(own.version), Some(own.policy), own.config_error))
            .unwrap_or_default();
        Self { id, is_answering, host, version, policy, config_error }
    }

    pub fn short_policy(&self) -> String {
        self.policy.iter().flat_map(|digest| digest.chars()).take(Self::SHOWN_DIGITS).collect()
    }

    /// A sentence, if they do not all run the same.
    pub fn disagreement(all: &[Self]) -> Option<&'static str> {
        let differ = |fact: fn(&Self) -> &Option<String>| all.iter().any(|own| fact(own) != fact(&all[0]));
        if differ(|own| &own.version) {
            return Some("The replicas run different versions.");
        }
        differ(|own| &own.policy).then_some("The replicas have different policies in force.")
    }
}

pub fn own_report(live: &Live) -> ReplicaReport {
    let stamp = &live.last().stamp;
    ReplicaReport {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        policy: stamp.policy.to_string(),
        config_error: live
            .problem()
            .map(|problem| shortened(&stamp.masked(problem.headline()), MAX_ERROR_CHARS)),
    }
}

pub(super) async fn list(service: &AdminService) -> Result<Vec<ListedReplica>, ApiError> {
    service.viewer.require(Role::Auditor)?;
    let (store, live) = (&service.admin.store, &service.admin.live);
    let others = store.replicas().others().await?;
    let mut all: Vec<_> =
        others.into_iter().map(|own| ListedReplica::new(own.id, false, own.report)).collect();
    all.push(ListedReplica::new(store.replicas().own_id(), true, Some(own_report(live))));
    all.sort_by_cached_key(|own| (own.host.clone(), own.id.to_string()));
    Ok(all)
}
