//! The named parts of a design file.

use std::fmt;

use crate::model::Op;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Schema,
    Setup,
    Connect,
    Op(Op),
    Jobs,
    Effects,
}

impl Section {
    pub const ALL: [Self; 12] = [
        Self::Schema,
        Self::Setup,
        Self::Connect,
        Self::Op(Op::Enqueue),
        Self::Op(Op::Claim),
        Self::Op(Op::ClaimById),
        Self::Op(Op::Renew),
        Self::Op(Op::Complete),
        Self::Op(Op::Fail),
        Self::Op(Op::Reap),
        Self::Jobs,
        Self::Effects,
    ];
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Schema => "schema",
            Self::Setup => "setup",
            Self::Connect => "connect",
            Self::Op(op) => op.as_ref(),
            Self::Jobs => "jobs",
            Self::Effects => "effects",
        })
    }
}

impl From<Op> for Section {
    fn from(op: Op) -> Self {
        Self::Op(op)
    }
}
