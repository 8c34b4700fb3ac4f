//! The lab's side of `preload/fork_server.c`.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use nix::unistd::Pid;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The socket to which a program connects if it is willing to serve.
pub struct Offer {
    listener: UnixListener,
    path: PathBuf,
}

pub struct ForkServer {
    control: UnixStream,
    /// How its latest child ended, once it has said.
    status: Option<ExitStatus>,
}

impl Offer {
    /// `None` if the path is too long for a socket. The program is then started anew for each run.
    pub fn at(path: PathBuf) -> Option<Self> {
        let offer = Self {
            listener: UnixListener::bind(&path).ok()?,
            path,
        };
        offer.listener.set_nonblocking(true).ok().map(|()| offer)
    }

    pub fn taker(&self) -> Option<ForkServer> {
        let (control, _) = self.listener.accept().ok()?;
        control.set_read_timeout(Some(TIMEOUT)).ok()?;
        Some(ForkServer {
            control,
            status: None,
        })
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

impl ForkServer {
    /// Returns the new child's process group.
    pub fn fork(&mut self) -> io::Result<Pid> {
        self.status = None;
        self.control.write_all(b"f")?;
        self.read(true).map(Pid::from_raw)
    }

    /// With `waits`, for as long as a killed child may take to end.
    pub fn child_status(&mut self, waits: bool) -> Option<ExitStatus> {
        if self.status.is_none() {
            self.status = self.read(waits).ok().map(ExitStatus::from_raw);
        }
        self.status
    }

    fn read(&mut self, waits: bool) -> io::Result<i32> {
        let mut number = [0; 4];
        self.control.set_nonblocking(!waits)?;
        self.control.read_exact(&mut number)?;
        Ok(i32::from_ne_bytes(number))
    }
}
