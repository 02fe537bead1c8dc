//! Holding a caller to its rate of requests, and to its number of open ones.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::limits::{Excess, Limits};
use super::quotas::{Covering, Quotas};
use super::shared_rates::{OpenRequest, SharedRates};
use crate::config::Account;
use crate::gate::failure::Failure;
use crate::gate::record::AuditLog;

pub struct RateLimiter {
    /// What a gateway that has its store to itself has seen of each account, by the quota's number.
    meters: Mutex<HashMap<(usize, Account), Meter>>,
    /// It takes their place where the store is shared.
    shared: Option<Arc<SharedRates>>,
}

struct Meter {
    /// When the requests so far will have been paid off, at the quota's rate.
    clear_at: Instant,
    /// Each open request has a clone.
    open: Arc<()>,
}

/// Counts as an open request while it lives.
#[derive(Default)]
pub struct OpenRequestPermit {
    _here: Vec<Arc<()>>,
    _shared: Option<Box<OpenRequest>>,
}

impl RateLimiter {
    pub(in crate::gate) fn new(log: &Arc<AuditLog>) -> Self {
        let shared = log.store().is_shared().then(|| Arc::new(SharedRates::new(Arc::clone(log))));
        Self { meters: Mutex::default(), shared }
    }

    pub async fn admit(&self, principal: &str, quotas: Quotas<'_>) -> Result<OpenRequestPermit, Failure> {
        let mut quotas = quotas.covering;
        quotas.retain(|Covering { quota, .. }| quota.requests_per_minute.or(quota.open_requests).is_some());
        match &self.shared {
            _ if quotas.is_empty() => Ok(OpenRequestPermit::default()),
            Some(shared) => {
                let open = Box::pin(shared.admit(principal, &quotas)).await?;
                Ok(OpenRequestPermit { _here: Vec::new(), _shared: Some(Box::new(open)) })
            }
            None => Ok(OpenRequestPermit { _here: self.admit_here(quotas)?, _shared: None }),
        }
    }

    fn admit_here(&self, quotas: Vec<Covering<'_>>) -> Result<Vec<Arc<()>>, Excess> {
        let mut meters = self.meters.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        if meters.len() == meters.capacity() {
            meters.retain(|_, meter| meter.clear_at > now || Arc::strong_count(&meter.open) > 1);
        }
        for Covering { number, quota, account } in &quotas {
            let Some(meter) = meters.get(&(*number, account.clone())) else { continue };
            let open = Arc::strong_count(&meter.open) - 1;
            Limits::of(quota).check(meter.clear_at.saturating_duration_since(now), open as u64)?;
        }
        let take = |Covering { number, quota, account }: Covering<'_>| {
            let meter = meters
                .entry((number, account))
                .or_insert_with(|| Meter { clear_at: now, open: Arc::default() });
            meter.clear_at = meter.clear_at.max(now) + Limits::of(quota).cost().unwrap_or_default();
            Arc::clone(&meter.open)
        };
        Ok(quotas.into_iter().map(take).collect())
    }
}
