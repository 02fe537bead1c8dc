//! Holding a caller to its budgets of tokens and dollars.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::quotas::{Covering, Quotas};
use crate::config::Account;
use crate::event::{BudgetUnit, BudgetWarning};
use crate::gate::outcome::{Halt, HaltCause};
use crate::gate::plan::Plan;
use crate::gate::record::AuditLog;
use crate::store::{Spender, StoreError};
use crate::templates::template;

/// 80%, less the rounding error of a sum of costs.
const WARNING_SHARE: f64 = 0.8 - 1e-9;

#[derive(Debug, PartialEq, Eq)]
struct Period {
    name: &'static str,
    /// What the dates of all its days start with.
    prefix: String,
    /// The first day after it.
    reset: Date,
}

/// Returns the halt for the spent budget that resets last. Those that are nearly spent are added to `warnings`.
pub(in crate::gate) async fn check_budgets(
    plan: &Plan,
    log: &AuditLog,
    warnings: &mut Vec<BudgetWarning>,
) -> Result<Option<Halt>, StoreError> {
    if !plan.has_budget || plan.purpose.is_free() {
        return Ok(None);
    }
    // What the store has not taken yet would be missing from the sums.
    log.write_backlog(&plan.who.principal).await?;
    let [day, month] = periods(TimeZone::UTC.to_datetime(Timestamp::now()).date());
    let mut spent = Vec::new();
    for Covering { quota, account, .. } in Quotas::of(&plan.config, &plan.identity).covering {
        let (spender, whose, pool) = match account {
            Account::Principal(name) => (Spender::Principal(name.clone()), name, None),
            Account::Group(name) => (Spender::Group(name.clone()), format!("the group {name}"), Some(name)),
        };
        let budgets = [
            (&day, quota.tokens_per_day, quota.usd_per_day),
            (&month, quota.tokens_per_month, quota.usd_per_month),
        ];
        for (Period { name, prefix, reset }, tokens, dollars) in budgets {
            if tokens.is_none() && dollars.is_none() {
                continue;
            }
            let (used_tokens, used_dollars) = log.store().totals().spent(spender.clone(), prefix).await?;
            let limits = [
                (BudgetUnit::Tokens, tokens.map(|most| most as f64), used_tokens),
                (BudgetUnit::Usd, dollars.map(|most| most.0), used_dollars),
            ];
            for (unit, limit, used) in limits {
                let Some(limit) = limit else { continue };
                if used >= limit {
                    let amount = match unit {
                        BudgetUnit::Tokens => format!("{limit} tokens"),
                        BudgetUnit::Usd => format!("${limit}"),
                    };
                    spent.push((
                        *reset,
                        template!("budget", period = name, amount = amount, whose = whose, reset = reset),
                    ));
                    break;
                }
                if used / limit >= WARNING_SHARE {
                    let (period, pool, resets) = (*name, pool.clone(), reset.to_string());
                    // A sum of fractions has noise in its last digits.
                    let used = (used * 1e6).round() / 1e6;
                    warnings.push(BudgetWarning { period, unit, limit, used, pool, resets });
                }
            }
        }
    }
    Ok(spent.into_iter().max().map(|(_, reason)| Halt { cause: HaltCause::Budget, reason }))
}

fn periods(today: Date) -> [Period; 2] {
    let month = format!("{:04}-{:02}", today.year(), today.month());
    [
        Period { name: "daily", prefix: today.to_string(), reset: today.saturating_add(1.day()) },
        Period { name: "monthly", prefix: month, reset: today.first_of_month().saturating_add(1.month()) },
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn periods_end_where_the_calendar_says() {
        let ends = |day: &str| {
            super::periods(day.parse().unwrap()).map(|own| format!("{} {}", own.prefix, own.reset))
        };
        assert_eq!(ends("2026-12-31"), ["2026-12-31 2027-01-01", "2026-12 2027-01-01"]);
        assert_eq!(ends("2028-02-28"), ["2028-02-28 2028-02-29", "2028-02 2028-03-01"]);
    }
}
