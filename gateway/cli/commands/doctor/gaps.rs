//! Whether agents have lately done things that the rules may not have seen.

use anyhow::Result;

use super::report::{Finding, Report};
use crate::audit::Gaps;
use crate::config::Config;
use crate::server::DataDir;
use crate::store::Store;

const SUBJECT: &str = "gaps";

/// Those of every principal.
pub async fn gaps_in_store(config: &Config) -> Result<Gaps> {
    let data_dir = DataDir::create(config.fixed.data_dir.clone())?;
    let store =
        Store::open(data_dir.path(), config.fixed.store.clone(), None, config.fixed.signing_key.clone())?;
    Ok(Gaps::read(&store, &config.profiles, None, None).await?)
}

pub fn check_gaps(gaps: Result<Gaps>, report: &mut Report) {
    let warnings = match gaps {
        Ok(gaps) => gaps.warnings(),
        Err(error) => return report.add(SUBJECT, Ok(Finding::Warning(format!("cannot tell: {error:#}")))),
    };
    if warnings.is_empty() {
        let fine = "the log of the last 7 days shows nothing that rules may have missed";
        report.add(SUBJECT, Ok(Finding::Fine(fine.to_owned())));
    }
    for warning in warnings {
        report.add(SUBJECT, Ok(Finding::Warning(format!("in the last 7 days, {warning}"))));
    }
}
