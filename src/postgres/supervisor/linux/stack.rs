//! Reads the call stacks of a Python or Ruby process from outside, with `py-spy` and `rbspy`.
//!
//! The process is asleep while the proxy holds its statement, so its memory can be read without stopping
//! it. That matters, because a process can have only one tracer, and the supervisor is that already.

use nix::unistd::Pid;
use procfs::process::{FDTarget, Process};
use py_spy::config::LockingStrategy;

use crate::postgres::supervisor::terms::{Frame, Stack};

/// A stack for each thread of whichever of these processes holds the TCP connection from this local port.
pub fn of_owner(processes: impl Iterator<Item = Pid>, port: u16) -> Vec<Stack> {
    let sockets = procfs::net::tcp().unwrap_or_default();
    let is_the_socket = |inode| {
        sockets
            .iter()
            .any(|socket| socket.inode == inode && socket.local_address.port() == port)
    };
    let owns_socket = |process: &Process| {
        let mut files = process.fd().into_iter().flatten().flatten();
        files.any(|file| matches!(file.target, FDTarget::Socket(inode) if is_the_socket(inode)))
    };

    let processes = processes.filter_map(|id| Process::new(id.as_raw()).ok());
    processes
        .filter(owns_socket)
        .filter_map(|process| read(&process))
        .flatten()
        .collect()
}

fn read(process: &Process) -> Option<Vec<Stack>> {
    let (program, folder) = (process.exe().ok()?, process.cwd().ok()?);
    let frame = |file: &str, line, callee| Frame {
        file: folder.join(file),
        line,
        callee,
    };
    let failed =
        |error| tracing::info!("cannot read the stack of {}: {error:#}", program.display());

    match program.file_name()?.to_str()? {
        name if name.starts_with("python") => {
            let config = py_spy::Config {
                blocking: LockingStrategy::NonBlocking,
                ..Default::default()
            };
            let threads = py_spy::PythonSpy::new(process.pid, &config)
                .and_then(|mut spy| spy.get_stack_traces());
            let stack = |thread: py_spy::StackTrace| {
                thread
                    .frames
                    .iter()
                    .map(|own| frame(&own.filename, own.line as usize, None))
                    .collect()
            };
            Some(
                threads
                    .map_err(failed)
                    .ok()?
                    .into_iter()
                    .map(stack)
                    .collect(),
            )
        }
        // This gives only the thread that ran last.
        name if name.starts_with("ruby") => {
            let thread = rbspy::recorder::snapshot(process.pid, false, None, false)
                .map_err(failed)
                .ok()??;
            let callees = std::iter::once("").chain(thread.trace.iter().map(|inner| &*inner.name));
            let frames = thread
                .trace
                .iter()
                .zip(callees)
                .filter_map(|(own, callee)| {
                    // A name may come as "Order#pay", or as "exec [c function]".
                    let callee = callee.split(' ').next()?.rsplit(['#', '.']).next()?;
                    Some(frame(
                        own.absolute_path.as_ref()?,
                        own.lineno?,
                        Some(callee.into()),
                    ))
                });
            Some(vec![frames.collect()])
        }
        _ => None,
    }
}
