//! Independence: what an operation does cannot depend on a table that its SQL never reaches, nor on
//! the time if it reads no clock. So one answer serves all the states that differ only in those, and
//! an open transaction is the same in all of them.

use std::collections::BTreeMap;

use super::call::Call;
use super::features::SqlFeatures;
use crate::format::design::Section;
use crate::model::{Millis, Op};
use crate::postgres::{Lab, Snapshot};
use crate::util::digest::Digest;

#[derive(Debug)]
pub struct Footprint {
    /// The parts of a snapshot that it can read or write.
    pub places: Vec<usize>,
    pub reads_clock: bool,
}

/// What has no footprint here may depend on anything.
#[derive(Default)]
pub struct Footprints {
    pub operations: BTreeMap<Op, Footprint>,
    pub jobs: Option<Footprint>,
    pub rules: Option<Footprint>,
}

impl Footprint {
    /// A digest of all that it can see of these tables at this time.
    pub fn view(&self, tables: &Snapshot, clock: Millis) -> Digest {
        Digest::of((
            tables.digest_of(&self.places),
            self.reads_clock.then_some(clock),
        ))
    }
}

impl Footprints {
    pub fn of_call(&self, call: &Call) -> Option<&Footprint> {
        self.operations.get(&call.op?)
    }

    pub fn of(lab: &Lab, features: &SqlFeatures) -> Self {
        let design = &lab.design;
        // A session that outlasts its operations carries what one saw over to the next. On the
        // user's server, a freed statement may run during another session's call. A lock on a whole table hides all rows.
        if features.keeps_session_state
            || features.takes_session_locks
            || features.connect_may_write
            || features.locks_tables
            || !lab.host.is_private()
        {
            return Self::default();
        }
        let footprint = |sections: Vec<Section>| {
            let reach = design.reach_of(sections)?;
            Some(Footprint {
                places: lab.snapshotter.places(&reach),
                reads_clock: reach.may_read_clock(),
            })
        };

        let job = [Op::Claim, Op::ClaimById, Op::Complete, Op::Fail];
        let is_one_transaction = design.is_in_transaction_after(Op::Complete, 0);
        let of_operation = |op: Op| match is_one_transaction && job.contains(&op) {
            true => Some((op, footprint(job.map(Section::Op).into())?)),
            false => Some((op, footprint(vec![op.into()])?)),
        };

        Self {
            operations: design.operations().filter_map(of_operation).collect(),
            jobs: footprint(vec![Section::Jobs, Section::Effects]),
            rules: footprint(design.rules().map(Section::Rule).collect()),
        }
    }
}
