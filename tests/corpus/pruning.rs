//! A search that skips the orders that cannot differ ends in the same states as one that skips none.

use crate::support::search::Verdict::{Broken, Pass};
use crate::support::search::{ONE_RECLAIM, assert_pruning_loses_nothing, case};
use crate::support::{count, design};

#[test]
fn with_renewals() {
    let bound =
        "--claims 1 --expiries 1 --renewals 1 --faults 0 --stops 0 --reaper-passes 0 --producers 0";

    for (design, verdict) in [("fenced", Pass), (&case("ignored-heartbeat.sql"), Broken)] {
        let reached = assert_pruning_loses_nothing(design, bound, verdict);
        assert!(
            count(&reached["renewals"]) > 0 && count(&reached["reclaims"]) > 0,
            "{reached}"
        );
    }
}

#[test]
fn with_a_stop() {
    let bound =
        "--claims 1 --expiries 1 --renewals 1 --faults 0 --stops 1 --reaper-passes 0 --producers 0";
    let reached = assert_pruning_loses_nothing("unlocked-claim", bound, Broken);

    for what in ["renewals", "stops", "lock_waits"] {
        assert!(count(&reached[what]) > 0, "{reached}");
    }
}

#[test]
fn with_transactions() {
    for (name, verdict) in [
        ("visibility-timeout", Broken),
        ("list-then-rescue", Broken),
        ("state-only", Broken),
        ("serializable", Pass),
        ("write-skew", Broken),
    ] {
        assert_pruning_loses_nothing(&design(name), ONE_RECLAIM, verdict);
    }
}

#[test]
fn with_a_fault() {
    for (name, expiries) in [
        ("owner-check", 1),
        ("unfenced-fail", 1),
        ("worker-clock", 0),
    ] {
        let bound = format!(
            "--claims 1 --renewals 0 --stops 0 --faults 1 --expiries {expiries} --reaper-passes 0 --producers 0"
        );
        assert_pruning_loses_nothing(name, &bound, Broken);
    }
}
