//! An operation's *footprint*: the tables and sequences that its SQL can reach, and whether it reads
//! the time.
//!
//! What an operation does cannot depend on anything outside its footprint. So the memo's key leaves the
//! rest out, and one answer serves all the states that differ only there. For example, a renewal that
//! touches only `jobs` is asked once, whatever the table of payments holds.
//!
//! Footprints are read from the SQL's text, and `Tracker::check_footprint` verifies that no call writes
//! outside its own. A design for which the argument may not hold gets no footprints at all.

use std::collections::BTreeMap;

use super::call::Call;
use super::features::SqlFeatures;
use crate::format::design::Section;
use crate::model::{Millis, Op};
use crate::postgres::{Lab, Snapshot};
use crate::util::digest::Digest;

#[derive(Debug)]
pub struct Footprint {
    /// The indexes, in a `Snapshot`, of the tables and sequences that the operation can read or write.
    pub places: Vec<usize>,
    pub reads_clock: bool,
}

/// The footprints of the operations and of the observer's queries. One that is missing here is taken to
/// depend on every table and on the time.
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
        // Footprints are unsafe in three cases. State on a session can carry what one operation saw
        // over to the next. A lock on a whole table prevents snapshots, so they cannot be compared in
        // parts. And on the user's server, a freed statement may run and write during another session's
        // call.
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
