//! A user's program under the supervisor.
//!
//! After `Supervised::start`, the caller repeats `run_for_a_moment` until the program is asleep. It then
//! wakes the program by sending it bytes (followed by `expect_work`), or by moving its clock with
//! `set_time` and calling `fire` on one of its `timers`. Moving the clock fires nothing by itself.
//!
//! If copies were asked for, `run_for_a_moment` takes a template on the way, and the run goes on in a copy.
//! `end` kills the copy and keeps the template, and `restart` prepares the next copy. A copy is made when
//! its `StartOfCopy` timer is fired.

use super::stack;
use crate::postgres::supervisor::terms::Stack;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};
use procfs::process::Process;
use seccompiler::BpfProgram;

use super::activity::{self, Activity};
use super::calls::copy_point::CopyPoint;
use super::calls::network::{self, Guard};
use super::calls::{alarms, random, readings, waits};
use super::clock::{Clock, MILLISECOND, Nanos, UPTIME_AT_START};
use super::copies::Template;
use super::kernel::{self, Resume};
use super::timers::{self, Pending};
use super::tree::Tree;
use super::{filter, spawn};
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::supervisor::terms::{Seed, Settings, Timer, TimerId};
use crate::util::error::{Context, Error, Result};
use crate::util::waiting::{self, Stopwatch};

const LOST_CONTROL: &str = "cannot keep one of the program's processes on the lab's clock. A process that is 32-bit, or has changed its user, cannot be supervised";
/// How long a thread is held at the copy point while the others fall asleep. If one does not, the program
/// is not copied.
const MAX_HOLD: Duration = Duration::from_secs(2);
/// A process that has been killed is waited for this long.
const MAX_EXIT_TIME: Duration = Duration::from_secs(10);

static FILTERS: LazyLock<[BpfProgram; 3]> = LazyLock::new(|| {
    let time = [waits::rules(), alarms::rules(), readings::rules()]
        .into_iter()
        .flatten();
    let rules = time.chain(random::rules()).chain(network::rules());
    [
        filter::trapping(rules.chain([filter::on(libc::SYS_socketpair)])),
        filter::missing_calls(),
        filter::ignored_calls(),
    ]
});

/// Dropping it kills every process of the program.
pub struct Supervised {
    tree: Tree,
    activity: Activity,
    /// The process whose end is the program's end.
    root: Pid,
    template: Option<Template>,
    /// Whether there is a template whose next copy has yet to be made.
    awaits_copy: bool,
    is_paused: bool,
    /// The clock's counter as the lab had last set it when the template was taken. Each copy waits until
    /// then, so that on the lab's clock its start takes as long as a fresh one.
    copy_starts_at: Nanos,
    /// When a thread was first held for the sake of a template.
    held_since: Option<Instant>,
}

/// Whether programs can be supervised on this machine. If not, the error says what to do.
pub fn check() -> Result<()> {
    let trial = || -> io::Result<()> {
        std::fs::read("/proc/thread-self/stat")
            .map_err(|error| io::Error::other(format!("/proc cannot be read: {error}")))?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "exit"]);
        let clock = Clock::for_program(&std::env::temp_dir(), Timestamp::now())?;
        let mut tree = Tree::new(
            spawn::traced(shell, &*FILTERS, None)?,
            clock,
            Seed::default(),
            None,
        );

        wait_until(&mut tree, |tree| tree.threads.is_empty());
        tree.failure.map_or(Ok(()), |error| Err(error.into()))
    };

    trial().map_err(|error| {
        let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let advice = match yama.trim() {
            "2" | "3" => "The setting kernel.yama.ptrace_scope forbids it. Set that to 1 (from 3, this takes a restart), or use a Linux virtual machine",
            _ => "Do not run leaselab under a debugger or strace -f. In a container, allow ptrace (for Docker, --cap-add SYS_PTRACE), and use an image for this machine's own processor",
        };
        Error::Environment(format!(
            "real programs (--worker and --setup) run under ptrace, which does not work here: {error}. {advice}. SQL designs, lessons and the screen do not need it"
        ))
    })
}

impl Supervised {
    /// Starts the program. The calling thread becomes its tracer, so no other thread can use the result.
    pub fn start(command: Command, settings: Settings) -> Result<Self> {
        let clock = Clock::for_program(settings.folder, settings.now)
            .context("cannot write a program's clock to a temporary file")?;
        let root = spawn::traced(command, &*FILTERS, None).context("cannot start a program")?;
        let mut tree = Tree::new(
            root,
            clock,
            settings.seed,
            Some(Guard::new(settings.network)),
        );
        tree.copy_point = CopyPoint::new(settings.copying, &tree.clock);

        Ok(Self {
            tree,
            activity: Activity::new(),
            root,
            template: None,
            awaits_copy: false,
            is_paused: false,
            copy_starts_at: UPTIME_AT_START,
            held_since: None,
        })
    }

    /// Lets each thread that has stopped for the supervisor go on. Returns whether the program is asleep.
    pub fn run_for_a_moment(&mut self) -> Result<bool> {
        let is_asleep = self.activity.falls_asleep(&mut self.tree);
        if let Some(error) = self.tree.failure {
            return Err(error).context(LOST_CONTROL);
        }

        let is_held = self.tree.threads.iter().any(|thread| thread.held.is_some());
        if is_held && self.held_since.get_or_insert_with(Instant::now).elapsed() > MAX_HOLD {
            self.give_up_copying();
            return Ok(false);
        }
        if is_held && is_asleep {
            self.template = Template::take(&mut self.tree)
                .inspect_err(|why| tracing::info!("a program cannot be copied: {why}"))
                .ok();
            self.awaits_copy = self.template.is_some();
            self.give_up_copying();
            return Ok(false);
        }
        // A shell that started the program waits for the template, not for the copy. So when the copy ends,
        // the template must end with the same status, or the shell would never continue.
        let status = self
            .template
            .as_ref()
            .and_then(|template| self.status_of(template.copy()?));
        if let Some(template) = self
            .template
            .take_if(|template| status.is_some() && template.has_ancestors())
        {
            template.end(&mut self.tree, status);
            self.expect_work();
            return Ok(false);
        }
        Ok(is_asleep)
    }

    /// Stops looking for a copy point, and resumes every thread of the tree that is held.
    fn give_up_copying(&mut self) {
        self.tree.copy_point.pass(&self.tree.clock);
        for thread in &mut self.tree.threads {
            if let Some(registers) = thread.held.take() {
                _ = registers
                    .store(thread.id)
                    .and_then(|()| kernel::resume(thread.id, Resume::Freely));
                self.activity.expect_work();
            }
        }
    }

    /// Fires the program's next timer if it is a wait of under a millisecond that ends within the current
    /// millisecond. Returns whether it did.
    ///
    /// Runtimes take such naps to coordinate their own threads, as Go does after each system call. The
    /// lab's time is in whole milliseconds, so it does not move.
    pub fn fire_short_timer(&mut self) -> Result<bool> {
        let now = self.tree.clock.counter();
        let next = self
            .pending()
            .into_iter()
            .next()
            .filter(|_| !self.is_paused);
        let Some(timer) = next
            .filter(|timer| timer.is_short && timer.deadline / MILLISECOND <= now / MILLISECOND)
        else {
            return Ok(false);
        };
        self.tree.clock.advance_to(timer.deadline);
        self.fire(&timer.on_lab_clock(&self.tree)).map(|()| true)
    }

    /// Call after sending it bytes or closing one of its connections.
    pub fn expect_work(&mut self) {
        self.activity.expect_work();
    }

    /// The stacks of the process whose connection comes from this port. There are none unless it is
    /// Python or Ruby.
    pub fn stacks(&self, port: u16) -> Vec<Stack> {
        stack::of_owner(self.tree.processes(), port)
    }

    pub fn processor_time(&self) -> Duration {
        activity::processor_time(&self.tree)
    }

    /// Sends `signal` to every process of the program.
    pub fn signal(&mut self, signal: Signal) {
        if matches!(signal, Signal::SIGSTOP | Signal::SIGCONT) {
            self.is_paused = signal == Signal::SIGSTOP;
        } else {
            _ = self.make_copy();
            self.template.iter_mut().for_each(Template::note_signal);
        }
        // A template must not be taken of a program that got a signal as it loaded, since later runs would
        // inherit the effect.
        if self.tree.copy_point.is_ahead() {
            self.give_up_copying();
        }
        self.tree
            .processes()
            .for_each(|process| _ = kill(process, signal));
        self.expect_work();
    }

    /// Whether some process of the program catches, blocks or ignores `signal`. This is also true if no
    /// process is left, since it cannot then be ruled out.
    pub fn handles(&self, signal: Signal) -> bool {
        let handles = |process: Pid| {
            let status = Process::new(process.as_raw()).and_then(|process| process.status());
            let signals = status.map_or(0, |status| status.sigcgt | status.sigblk | status.sigign);
            signals >> (signal as i32 - 1) & 1 == 1
        };
        self.tree.threads.is_empty() || self.tree.processes().any(handles)
    }

    /// As of the last call of [`Self::run_for_a_moment`].
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let template = self
            .template
            .as_ref()
            .filter(|template| !template.has_ancestors());
        self.status_of(template.map_or(Some(self.root), Template::copy)?)
    }

    fn status_of(&self, process: Pid) -> Option<ExitStatus> {
        let mut ended = self.tree.ended.iter();
        ended
            .find(|(id, _)| *id == process)
            .map(|(_, status)| *status)
    }

    /// Whether it has connected to something other than the lab, which answers in real time.
    pub fn has_other_peer(&self) -> bool {
        self.tree
            .guard
            .as_ref()
            .is_some_and(|guard| guard.has_other_peer)
    }

    pub fn set_time(&mut self, now: Timestamp) {
        let counter = self.tree.clock.counter_at(now);
        self.tree.clock.advance_to(counter);
        if self.template.is_none() {
            self.copy_starts_at = counter;
        }
    }

    /// Moves the program's date to `now` but not its monotonic clock, as for a suspended machine. Its
    /// timers have as long left to run as before.
    pub fn set_date_alone(&mut self, now: Timestamp) {
        self.tree.clock.skip_to(now);
    }

    pub fn set_skew(&self, skew: Millis) {
        self.tree.clock.set_skew(skew);
    }

    /// The latest time that it has read. This is ahead of the lab's if it has been spinning on its clock.
    pub fn latest_reading(&self) -> Timestamp {
        self.tree.clock.time_at(self.tree.clock.counter())
    }

    /// Earliest first.
    pub fn timers(&self) -> Vec<Timer> {
        let pending = self.pending().into_iter();
        pending
            .map(|timer| timer.on_lab_clock(&self.tree))
            .collect()
    }

    fn pending(&self) -> Vec<Pending> {
        match self.awaits_copy {
            true => vec![Pending {
                id: TimerId::StartOfCopy,
                thread: self.root,
                process: self.root,
                deadline: self.copy_starts_at,
                is_short: true,
            }],
            false => timers::pending(&self.tree),
        }
    }

    pub fn fire(&mut self, timer: &Timer) -> Result<()> {
        self.expect_work();
        match timer.id {
            TimerId::StartOfCopy => self.make_copy(),
            _ => timers::fire(&mut self.tree, timer, ptrace::interrupt).context(LOST_CONTROL),
        }
    }

    fn make_copy(&mut self) -> Result<()> {
        match &mut self.template {
            Some(template) if std::mem::take(&mut self.awaits_copy) => {
                let copied = template.make_copy(&mut self.tree);
                copied.context("cannot make a copy of a program that has loaded")
            }
            _ => Ok(()),
        }
    }

    /// Kills the program, and returns once it is gone. A template that can be used again is kept.
    pub fn end(&mut self) {
        if let Some(spent) = self.template.take_if(|template| !template.is_reusable()) {
            spent.end(&mut self.tree, None);
        }
        let kept = self.template.as_ref().map_or(&[][..], Template::ancestors);

        wait_until(&mut self.tree, |tree| {
            let doomed: Vec<_> = tree
                .processes()
                .filter(|process| !kept.contains(process))
                .collect();
            doomed
                .iter()
                .for_each(|process| _ = kill(*process, Signal::SIGKILL));
            doomed.is_empty()
        });
        // A child whose parent was killed in the middle of its `fork` was never added to the tree.
        for orphan in kernel::stopped_threads() {
            let is_known = self.tree.threads.iter().any(|thread| thread.id == orphan);
            if !is_known && getpgid(Some(orphan)) == Ok(self.root) {
                _ = kill(orphan, Signal::SIGKILL);
            }
        }
        // The last run may have ended while they were paused.
        kept.iter()
            .for_each(|process| _ = kill(*process, Signal::SIGCONT));
    }

    /// For a probe: how much processor time passed between each reading of the date and its first connection.
    pub fn times_from_dates_to_connection(&self) -> &[Duration] {
        &self.tree.copy_point.times_to_connection
    }

    /// The memory that its template takes up. Without a template it cannot be restarted.
    pub fn template_bytes(&self) -> Option<u64> {
        self.template.as_ref().map(|template| template.bytes)
    }

    /// Starts it again from its template, after [`Self::end`].
    pub fn restart(&mut self, now: Timestamp) {
        self.tree.clock.restart(now);
        self.tree.ended.clear();
        self.tree
            .guard
            .iter_mut()
            .for_each(|guard| guard.has_other_peer = false);
        (self.awaits_copy, self.is_paused) = (true, false);
        self.expect_work();
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.template
            .take()
            .into_iter()
            .for_each(|template| template.end(&mut self.tree, None));
        self.end();
    }
}

/// For processes that are about to end. Gives up after [`MAX_EXIT_TIME`].
fn wait_until(tree: &mut Tree, is_done: impl Fn(&Tree) -> bool) {
    let mut stopwatch = Stopwatch::start();
    tree.handle_stops();

    while !is_done(tree) && stopwatch.read() < MAX_EXIT_TIME {
        waiting::give_way(stopwatch.read());
        tree.handle_stops();
    }
}
