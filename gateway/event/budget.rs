//! The fields of the event about a budget that is nearly spent.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct BudgetWarning {
    /// `daily` or `monthly`.
    #[serde(rename = "budget")]
    pub period: &'static str,
    pub unit: BudgetUnit,
    pub limit: f64,
    pub used: f64,
    /// The group that shares the budget.
    pub pool: Option<String>,
    /// A day of UTC.
    pub resets: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetUnit {
    Tokens,
    Usd,
}
