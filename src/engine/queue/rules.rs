//! The last results of the design's rules, kept so that only a changed result becomes an event.

use std::sync::Arc;

use crate::format::trace::{Author, EventKind, RuleResult};
use crate::postgres::RuleRows;

#[derive(Debug, Clone, Default)]
pub struct RuleResults(Arc<[RuleRows]>);

impl RuleResults {
    /// Takes in new results, and gives an event for each that differs. Authors are left empty.
    pub fn absorb(&mut self, results: Arc<[RuleRows]>) -> Vec<EventKind> {
        let old = std::mem::replace(&mut self.0, results);
        self.0
            .iter()
            .filter(|result| !old.contains(result))
            .map(rule_event)
            .collect()
    }
}

pub fn rule_event(result: &RuleRows) -> EventKind {
    EventKind::RuleChecked(Box::new(RuleResult {
        rule: result.rule.guarantee(),
        count: result.count,
        rows: result.first.clone(),
        compares_rows: result.compares_rows,
        by: Author::default(),
    }))
}
