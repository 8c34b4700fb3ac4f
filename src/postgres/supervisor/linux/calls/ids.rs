//! Lets a copy keep the process and thread ids of its template.
//!
//! Runtimes remember their ids. One that sees a new process id takes itself for a forked child: Rails
//! then drops its connections, and asyncio its event loop.
//!
//! So in a copy, `getpid`, `getppid` and `gettid` return the template's ids. The calls that send a signal
//! have those ids translated back to the real ones.

use nix::libc;
use nix::unistd::Pid;

use super::super::filter::{Rule, on};
use super::outcome::{AfterCall, Call, Outcome};

/// Pairs of ids: a thread of the template, which the program is shown, and the copy's real thread.
#[derive(Default)]
pub struct Ids(pub Vec<(Pid, Pid)>);

/// Only copies have these rules, so that other programs do not pay for them.
pub fn rules() -> [Rule; 8] {
    let calls = [
        libc::SYS_getpid,
        libc::SYS_getppid,
        libc::SYS_gettid,
        libc::SYS_kill,
        libc::SYS_tkill,
        libc::SYS_tgkill,
        libc::SYS_rt_sigqueueinfo,
        libc::SYS_rt_tgsigqueueinfo,
    ];
    calls.map(on)
}

impl Ids {
    pub fn real(&self, id: Pid) -> Pid {
        let pair = self.0.iter().find(|(shown, _)| *shown == id);
        pair.map_or(id, |(_, real)| *real)
    }

    fn shown(&self, id: Pid) -> Option<Pid> {
        let pair = self.0.iter().find(|(_, real)| *real == id);
        pair.map(|(shown, _)| *shown)
    }

    /// `parent` is the caller's parent, if that is one of the program's processes and still lives.
    pub fn handle(&self, call: &Call, parent: Option<Pid>) -> Option<Outcome> {
        let answer = |id: Option<Pid>| Some(Outcome::Answer(self.shown(id?)?.as_raw().into()));
        let translate = |count: usize| {
            let mut arguments = call.arguments;
            for id in &mut arguments[..count] {
                *id = self.real(Pid::from_raw(*id as i32)).as_raw() as u64;
            }
            Some(Outcome::Change(arguments, AfterCall::Nothing))
        };

        match call.number {
            libc::SYS_getpid => answer(Some(call.process)),
            libc::SYS_gettid => answer(Some(call.thread)),
            libc::SYS_getppid => answer(parent),
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_rt_sigqueueinfo => translate(1),
            libc::SYS_tgkill | libc::SYS_rt_tgsigqueueinfo => translate(2),
            _ => None,
        }
    }
}
