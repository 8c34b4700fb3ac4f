//! Whether a program has anything left to do just now, as far as the system shows that.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid};

/// Where there is no `/proc`, a program that has been silent for this long is taken to be asleep.
const SILENCE: Duration = Duration::from_millis(150);

pub struct Activity {
    group: Pid,
    members: Vec<Member>,
    /// Its last field is the newest process id, so while that stays the same nobody has been born.
    load: Option<File>,
    /// The newest id when `members` was last known to be whole.
    listed_at: Option<u32>,
    /// The processor time at which it was found asleep, unless it has been given work since.
    asleep_at: Option<Duration>,
    last_given_work: Instant,
}

pub struct Member {
    pub process: Pid,
    /// Each with its `stat` file.
    pub threads: Vec<(Pid, File)>,
}

impl Activity {
    pub fn of_group(group: Pid) -> Self {
        Self {
            group,
            members: Vec::new(),
            load: File::open("/proc/loadavg").ok(),
            listed_at: None,
            asleep_at: None,
            last_given_work: Instant::now(),
        }
    }

    /// Call after sending it bytes or a signal: a thread may be ready to run and not yet have run.
    pub fn expect_work(&mut self) {
        self.asleep_at = None;
        self.last_given_work = Instant::now();
    }

    /// As of the last time that it was found asleep.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn processor_time(&self) -> Duration {
        let times = self.members.iter().map(|member| member.process);
        times.filter_map(processor_time).sum()
    }

    /// Whether every thread waits. `announced` gives the processes that may have left its group.
    ///
    /// The threads are read one after another, so one that has been read could be woken by one that
    /// has not. But the waker would use processor time, and that is compared before and after.
    pub fn is_asleep(&mut self, announced: impl FnOnce() -> Vec<Pid>) -> bool {
        if self.load.is_none() {
            return self.last_given_work.elapsed() > SILENCE;
        }
        let before = self.processor_time();
        if self.asleep_at == Some(before) {
            return true;
        }

        let mut threads = self.members.iter().flat_map(|member| &member.threads);
        if threads.any(|(_, stat)| shows_running(stat)) {
            return false;
        }
        let newest = self.newest_id();
        if (newest.is_none() || newest != self.listed_at) && self.list_members(&announced()) {
            return false;
        }
        if self.processor_time() != before {
            return false;
        }

        self.listed_at = newest;
        self.asleep_at = Some(before);
        true
    }

    fn newest_id(&self) -> Option<u32> {
        let mut text = [0; 128];
        let length = self.load.as_ref()?.read_at(&mut text, 0).ok()?;
        let last = str::from_utf8(&text[..length])
            .ok()?
            .split(' ')
            .next_back()?;
        last.trim().parse().ok().filter(|id| *id > 0)
    }

    /// Returns whether there is a thread that was not known.
    fn list_members(&mut self, announced: &[Pid]) -> bool {
        let old = std::mem::take(&mut self.members);
        let mut known: Vec<_> = old.into_iter().flat_map(|member| member.threads).collect();
        let mut has_new = false;

        for process in ids_in("/proc") {
            if getpgid(Some(process)) != Ok(self.group) && !announced.contains(&process) {
                continue;
            }
            let open = |thread| match known.iter().position(|(id, _)| *id == thread) {
                Some(index) => Some(known.swap_remove(index)),
                None => {
                    has_new = true;
                    let stat = File::open(format!("/proc/{process}/task/{thread}/stat"));
                    Some((thread, stat.ok()?))
                }
            };
            let threads = ids_in(&format!("/proc/{process}/task"))
                .filter_map(open)
                .collect();
            self.members.push(Member { process, threads });
        }
        has_new
    }
}

/// Whether a process with one thread, such as a backend, is running or ready to.
pub fn is_running(process: Pid) -> bool {
    File::open(format!("/proc/{process}/stat")).is_ok_and(|stat| shows_running(&stat))
}

/// Whether a process is gone, or waits only for its parent to take note of that.
pub fn has_ended(process: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit_once(") ")
        .is_none_or(|(_, rest)| rest.starts_with(['Z', 'X']))
}

/// Whether a process catches, blocks or ignores `signal`.
pub fn handles(process: Pid, signal: Signal) -> bool {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let fields = status.lines().filter_map(|line| line.split_once(":\t"));
    let mut masks = fields.filter(|(name, _)| ["SigCgt", "SigBlk", "SigIgn"].contains(name));

    masks.any(|(_, mask)| {
        u64::from_str_radix(mask, 16).is_ok_and(|mask| mask >> (signal as i32 - 1) & 1 == 1)
    })
}

/// Waiting for a disk counts as running.
fn shows_running(stat: &File) -> bool {
    let mut text = [0; 64];
    let text = match stat.read_at(&mut text, 0) {
        Ok(length) => &text[..length],
        Err(_) => return false,
    };
    let name_end = text.iter().rposition(|byte| *byte == b')');

    name_end.is_some_and(|end| matches!(text.get(end + 2), Some(b'R' | b'D')))
}

fn ids_in(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
}

#[cfg(target_os = "linux")]
fn processor_time(process: Pid) -> Option<Duration> {
    let clock = nix::time::ClockId::pid_cpu_clock_id(process).ok()?;
    clock.now().ok().map(Duration::from)
}

#[cfg(not(target_os = "linux"))]
fn processor_time(_: Pid) -> Option<Duration> {
    None
}
