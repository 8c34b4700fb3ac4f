//! Lets a program reach only the lab, its own processes, and what the user has allowed.
//!
//! This guards against accidents, such as a worker that finds the real payment service. It is no sandbox
//! against a program that means to get out.
//!
//! `Guard::handle` reads the address of each `connect` or send, and asks the program's `Network` about it.
//! A refused call fails with `EACCES`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use procfs::process::{FDTarget, Process};

use super::super::filter::{Rule, on};
use super::super::memory;
use super::outcome::{Call, Outcome};
use crate::postgres::supervisor::terms::{Access, Destination, Network};

const MAX_ADDRESS_BYTES: u64 = 128;
/// The size of a `struct mmsghdr`, and the most of them that the kernel takes at once.
const MESSAGE_BYTES: u64 = 64;
const MAX_MESSAGES: u64 = 1024;

pub struct Guard {
    network: Box<dyn Network>,
    /// Whether the program has reached an allowed service other than the lab, which answers in real time.
    pub has_other_peer: bool,
}

pub fn rules() -> [Rule; 4] {
    [
        on(libc::SYS_connect),
        on(libc::SYS_sendto).with_pointer(4),
        on(libc::SYS_sendmsg),
        on(libc::SYS_sendmmsg),
    ]
}

impl Guard {
    pub fn new(network: Box<dyn Network>) -> Self {
        Self {
            network,
            has_other_peer: false,
        }
    }

    /// `processes` are the program's own.
    pub fn handle(
        &mut self,
        call: &Call,
        processes: impl Fn() -> Vec<Pid>,
        on_reaching_lab: impl FnOnce() -> Outcome,
    ) -> nix::Result<Option<Outcome>> {
        let Some(addresses) = addresses_in(call)? else {
            return Ok(None);
        };

        for [address, length] in addresses.into_iter().filter(|[address, _]| *address != 0) {
            let length = u64::from(length as u32).min(MAX_ADDRESS_BYTES);
            let bytes = memory::read(call.thread, address, length as usize)?;
            let destination = match parse(&bytes, call.thread) {
                Ok(Some(destination)) => destination,
                Ok(None) => continue,
                Err(error) => return Ok(Some(Outcome::error(error))),
            };

            match self.network.access_to(&destination) {
                Access::Lab if call.number == libc::SYS_connect => {
                    return Ok(Some(on_reaching_lab()));
                }
                Access::Lab => {}
                Access::Allowed => self.has_other_peer = true,
                Access::Refused if is_own(&destination, &processes()) => {}
                Access::Refused => {
                    self.network.note_refusal(&destination);
                    return Ok(Some(Outcome::error(Errno::EACCES)));
                }
            }
        }
        Ok(Some(Outcome::Proceed))
    }
}

/// Each socket address that the call names, as a pointer and a length. A message header begins with
/// those two.
fn addresses_in(call: &Call) -> nix::Result<Option<Vec<[u64; 2]>>> {
    let [_, second, third, _, fifth, sixth] = call.arguments;
    let header = |index| memory::read_words(call.thread, second + index * MESSAGE_BYTES);

    Ok(Some(match call.number {
        libc::SYS_connect => vec![[second, third]],
        libc::SYS_sendto => vec![[fifth, sixth]],
        libc::SYS_sendmsg => vec![header(0)?],
        libc::SYS_sendmmsg => {
            let count = u64::from(third as u32).min(MAX_MESSAGES);
            (0..count).map(header).collect::<nix::Result<_>>()?
        }
        _ => return Ok(None),
    }))
}

/// `None` for an address that leads to no other program. An error is the one that the call should fail with.
fn parse(bytes: &[u8], thread: Pid) -> nix::Result<Option<Destination>> {
    let Some((family, rest)) = bytes.split_first_chunk() else {
        return Ok(None);
    };
    let internet = |ip: Option<IpAddr>| {
        let port = rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        let (ip, port) = ip.zip(port).ok_or(Errno::EINVAL)?;
        Ok(Some(Destination::Internet(normal(SocketAddr::new(
            ip, port,
        )))))
    };
    let from = |offset| rest.get(offset..).unwrap_or_default();

    match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_UNSPEC | libc::AF_NETLINK, _) | (libc::AF_UNIX, []) => Ok(None),
        (libc::AF_INET, _) => internet(from(2).first_chunk::<4>().map(|ip| (*ip).into())),
        (libc::AF_INET6, _) => internet(from(6).first_chunk::<16>().map(|ip| (*ip).into())),
        (libc::AF_UNIX, [0, name @ ..]) => Ok(Some(Destination::Abstract(
            String::from_utf8_lossy(name).into(),
        ))),
        (libc::AF_UNIX, path) => {
            let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
            // Libraries try the sockets of daemons such as syslog, and do without them. A path that does
            // not exist fails as it normally would, and is not reported as a refusal.
            let path = full_path(thread, OsStr::from_bytes(path).as_ref()).ok_or(Errno::ENOENT)?;
            Ok(Some(Destination::Path(path)))
        }
        _ => Err(Errno::EACCES),
    }
}

fn full_path(thread: Pid, path: &Path) -> Option<PathBuf> {
    Path::new(&format!("/proc/{thread}/cwd"))
        .join(path)
        .canonicalize()
        .ok()
}

fn normal(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip().to_canonical() {
        ip if ip.is_unspecified() || ip.is_ipv6() && ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}

/// Whether one of `processes` has a socket that is bound to `destination`.
fn is_own(destination: &Destination, processes: &[Pid]) -> bool {
    use procfs::net::{tcp, tcp6, udp, udp6, unix};

    let bound: HashSet<u64> = match destination {
        Destination::Internet(address) => {
            let streams = [tcp(), tcp6()].into_iter().flatten().flatten();
            let datagrams = [udp(), udp6()].into_iter().flatten().flatten();
            streams
                .map(|socket| (socket.local_address, socket.inode))
                .chain(datagrams.map(|socket| (socket.local_address, socket.inode)))
                .filter_map(|(own, inode)| (normal(own) == *address).then_some(inode))
                .collect()
        }
        Destination::Abstract(_) | Destination::Path(_) => {
            let is_named = |path: &PathBuf| match destination {
                Destination::Abstract(name) => path.to_string_lossy() == format!("@{name}"),
                _ => processes.iter().any(|process| {
                    full_path(*process, path).map(Destination::Path).as_ref() == Some(destination)
                }),
            };
            let sockets = unix().into_iter().flatten();
            sockets
                .filter(|socket| socket.path.as_ref().is_some_and(is_named))
                .map(|socket| socket.inode)
                .collect()
        }
    };

    let descriptors = |process: &Pid| Process::new(process.as_raw()).ok()?.fd().ok();
    let mut all = processes.iter().filter_map(descriptors).flatten().flatten();
    all.any(|open| matches!(open.target, FDTarget::Socket(inode) if bound.contains(&inode)))
}
