//! Builds the seccomp filters that choose the system calls at which a thread stops for the supervisor.
//!
//! Each stop is slow, so a `Rule` matches as little as it can. This one traps `poll` only if it has a
//! timeout:
//!
//! ```text
//! on(old::POLL).with_range(2, 1, i32::MAX)
//! ```
//!
//! The modules in `calls` supply the rules, and `spawn.rs` installs the filters, which children inherit.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A system call, and what must be true of its arguments. A call may have several rules.
pub struct Rule {
    call: i64,
    conditions: Vec<SeccompCondition>,
}

pub fn on(call: i64) -> Rule {
    Rule {
        call,
        conditions: Vec::new(),
    }
}

impl Rule {
    /// Matches only if this argument is not null.
    pub fn with_pointer(self, argument: usize) -> Self {
        self.when(argument, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)
    }

    pub fn with_value(self, argument: usize, value: i32) -> Self {
        self.with_bits(argument, -1, value)
    }

    pub fn with_bits(self, argument: usize, mask: i32, value: i32) -> Self {
        let test = SeccompCmpOp::MaskedEq(u64::from(mask as u32));
        self.when(argument, SeccompCmpArgLen::Dword, test, value)
    }

    pub fn with_range(self, argument: usize, least: i32, most: i32) -> Self {
        self.when(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Ge, least)
            .when(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Le, most)
    }

    fn when(
        mut self,
        argument: usize,
        width: SeccompCmpArgLen,
        test: SeccompCmpOp,
        value: i32,
    ) -> Self {
        let condition = SeccompCondition::new(argument as u8, width, test, u64::from(value as u32));
        self.conditions
            .push(condition.expect("a call has six arguments"));
        self
    }
}

pub fn trapping(rules: impl IntoIterator<Item = Rule>) -> BpfProgram {
    compile(rules, SeccompAction::Trace(0))
}

/// Makes these calls fail with `ENOSYS`, because their waits and connections would bypass the supervisor.
/// Runtimes do without them, as they do on older kernels.
pub fn missing_calls() -> BpfProgram {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_futex_waitv];
    compile(calls.map(on), SeccompAction::Errno(libc::ENOSYS as u32))
}

/// Makes these calls succeed and do nothing. `MADV_DONTFORK` would keep memory out of a copy, and
/// `PR_SET_DUMPABLE` could hide the process's memory from the supervisor.
pub fn ignored_calls() -> BpfProgram {
    let rules = [
        on(libc::SYS_madvise).with_value(2, libc::MADV_DONTFORK),
        on(libc::SYS_prctl).with_value(0, libc::PR_SET_DUMPABLE),
    ];
    compile(rules, SeccompAction::Errno(0))
}

fn compile(rules: impl IntoIterator<Item = Rule>, action: SeccompAction) -> BpfProgram {
    let mut by_call = BTreeMap::<i64, Vec<SeccompRule>>::new();
    // A negative number stands for a call that this processor does not have.
    for rule in rules.into_iter().filter(|rule| rule.call >= 0) {
        // A call that is listed with no conditions always matches.
        let conditions = SeccompRule::new(rule.conditions);
        by_call.entry(rule.call).or_default().extend(conditions);
    }

    let processor = std::env::consts::ARCH.try_into();
    processor
        .and_then(|processor| SeccompFilter::new(by_call, SeccompAction::Allow, action, processor))
        .and_then(BpfProgram::try_from)
        .expect("the rules are few, and this processor is supported")
}
