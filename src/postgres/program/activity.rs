//! Whether a program has anything left to do just now, as far as the system shows that.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use nix::unistd::{Pid, getpgid};

pub struct Activity {
    group: Pid,
}

impl Activity {
    pub fn of_group(group: Pid) -> Self {
        Self { group }
    }

    /// Whether any of its threads is running, or waits for a disk. Absent without `/proc`.
    pub fn is_busy(&self) -> Option<bool> {
        let is_running = |thread: fs::DirEntry| {
            let stat = fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
            stat.rsplit_once(") ")
                .is_some_and(|(_, rest)| rest.starts_with(['R', 'D']))
        };
        let mut threads = self
            .members()?
            .filter_map(|member| fs::read_dir(member.join("task")).ok())
            .flatten()
            .flatten();

        Some(threads.any(is_running))
    }

    /// Whether libfaketime is in all its processes, and none of them is Go, which goes round it.
    pub fn has_fake_time(&self) -> bool {
        let is_faked = |member: PathBuf| {
            let maps = fs::read_to_string(member.join("maps")).unwrap_or_default();
            maps.is_empty() || maps.contains("libfaketime") && !is_go(&member.join("exe"))
        };

        self.members()
            .is_some_and(|mut members| members.all(is_faked))
    }

    fn members(&self) -> Option<impl Iterator<Item = PathBuf>> {
        let is_member = |entry: &fs::DirEntry| {
            let pid = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok());
            pid.is_some_and(|pid| getpgid(Some(Pid::from_raw(pid))) == Ok(self.group))
        };

        Some(
            fs::read_dir("/proc")
                .ok()?
                .flatten()
                .filter(is_member)
                .map(|entry| entry.path()),
        )
    }
}

fn is_go(executable: &Path) -> bool {
    let mut start = Vec::new();
    _ = fs::File::open(executable).and_then(|file| file.take(4096).read_to_end(&mut start));

    // The type and owner of the note that holds Go's build id.
    start.windows(8).any(|bytes| bytes == b"\x04\0\0\0Go\0\0")
}
