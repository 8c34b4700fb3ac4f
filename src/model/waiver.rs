//! Permission for one operation, or one step of it, to break a guarantee.
//!
//! A design grants it with a header such as `-- allows: single_effect in complete.pay`. The search then
//! accepts the findings that are blamed on that step, and still reports any other violation of the same
//! guarantee.

use std::fmt;

use lean_string::LeanString;
use serde::{Deserialize, Serialize};

use super::guarantee::Guarantee;
use super::op::Op;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiver {
    pub guarantee: Guarantee,
    pub op: Op,
    /// The step's label, or `None` for any step of the operation.
    pub step: Option<LeanString>,
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {}", self.guarantee, self.op)?;
        self.step.iter().try_for_each(|step| write!(f, ".{step}"))
    }
}
