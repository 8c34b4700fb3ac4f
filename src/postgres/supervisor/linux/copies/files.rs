//! Gives a copy open files of its own, in the state in which the template has them.
//!
//! After a `fork`, the copy and the template share the same pipes, sockets, eventfds and epoll sets. What
//! one copy wrote to them or registered with them would still be there for the next. So `Files::of`
//! inspects the template's descriptors once, and records the system calls that recreate them.
//! `Files::rebuild` replays those calls in each copy.
//!
//! A descriptor that cannot be recreated, such as an open TCP connection or a locked file, makes
//! `Files::of` fail, and the program is then not copied. An unconnected TCP socket is recreated with
//! `TCP_NODELAY` set, and loses any other option.

use std::collections::BTreeMap;
use std::io;

use nix::libc;
use procfs::process::{FDTarget, Process};

use super::super::clock::{SCRATCH, SCRATCH_BYTES};
use super::super::inject::Injector;
use super::super::memory;

/// `TCP_CLOSE`, the state that `TCP_INFO` gives for a socket that has not connected.
const NOT_CONNECTED: u64 = 7;

pub struct Files {
    calls: Vec<Step>,
    /// The two lowest descriptors that are not in use, which a new file or pair gets.
    free: [u64; 2],
}

/// A system call, and what must be at [`SCRATCH`] for it.
struct Step {
    number: i64,
    arguments: Vec<u64>,
    input: Vec<u8>,
}

/// One descriptor of the template's.
struct Open {
    descriptor: u64,
    target: FDTarget,
    /// What `/proc/PID/fdinfo` says of it.
    info: String,
    flags: i32,
    /// Whether it is an ordinary file, which may have been deleted.
    has_position: bool,
}

/// The descriptors with the same identity are duplicates, or the two ends of a pipe or a pair of sockets.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Pipe(u64),
    SocketPair([u64; 2]),
    Socket(u64),
    EventFile(String),
    TimerFile(u64),
    Position(u64),
    /// An epoll set refers to other descriptors, so it sorts last and is recreated after them.
    Epoll(Vec<String>, Option<u64>),
}

impl Files {
    /// On success, the template's pipes have been emptied, so it must not run again.
    pub fn of(
        process: &Process,
        template: &mut Injector,
        socket_pairs: &[[u64; 2]],
    ) -> io::Result<Self> {
        let mut groups = BTreeMap::<Identity, Vec<Open>>::new();
        let mut in_use = Vec::new();
        for file in process.fd().map_err(io::Error::other)?.flatten() {
            let open = Open::new(process, file.fd, file.target)?;
            if open.field("lock").is_some() {
                return Err(io::Error::other("it holds a lock on a file"));
            }
            in_use.push(open.descriptor);
            if let Some(identity) = open.identity(socket_pairs) {
                groups.entry(identity).or_default().push(open);
            }
        }

        let mut free = (0..).filter(|descriptor| !in_use.contains(descriptor));
        let mut files = Self {
            calls: Vec::new(),
            free: [(); 2].map(|()| free.next().expect("the range has no end")),
        };
        let mut unread = Vec::new();
        for (identity, group) in &groups {
            unread.extend(files.add_group(identity, group, template)?);
        }

        for Unread { from, to, bytes } in unread {
            template.call(libc::SYS_read, &[from, SCRATCH, bytes])?;
            let content = memory::read(template.thread, SCRATCH, bytes as usize)?;
            files.add_with(content, libc::SYS_write, &[to, SCRATCH, bytes]);
        }
        Ok(files)
    }

    pub fn rebuild(&self, copy: &mut Injector) -> nix::Result<()> {
        let mut calls = self.calls.iter();
        calls.try_for_each(|step| {
            copy.call_with(&step.input, step.number, &step.arguments)
                .map(drop)
        })
    }

    fn add_group(
        &mut self,
        identity: &Identity,
        group: &[Open],
        template: &mut Injector,
    ) -> io::Result<Vec<Unread>> {
        let (first, new) = (&group[0], self.free[0]);
        let blocking = (first.flags & libc::O_NONBLOCK) as u64;
        let mut ask =
            |level: i32, option: i32| socket_option(template, first.descriptor, level, option);

        match identity {
            Identity::Pipe(_) => {
                let is_second_end = |open: &Open| open.flags & libc::O_ACCMODE == libc::O_WRONLY;
                return self.add_pair(
                    (libc::SYS_pipe2, &[SCRATCH]),
                    group,
                    is_second_end,
                    template,
                );
            }
            Identity::SocketPair([_, second]) => {
                let making = [
                    libc::AF_UNIX as u64,
                    ask(libc::SOL_SOCKET, libc::SO_TYPE)?,
                    0,
                    SCRATCH,
                ];
                let is_second_end = |open: &Open| open.target == FDTarget::Socket(*second);
                return self.add_pair(
                    (libc::SYS_socketpair, &making),
                    group,
                    is_second_end,
                    template,
                );
            }
            Identity::Socket(_) => match ask(libc::SOL_TCP, libc::TCP_INFO).map(|info| info & 0xff)
            {
                Ok(NOT_CONNECTED) => {
                    let family = ask(libc::SOL_SOCKET, libc::SO_DOMAIN)?;
                    self.add(
                        libc::SYS_socket,
                        &[family, libc::SOCK_STREAM as u64 | blocking],
                    );
                    let no_delay = [
                        new,
                        libc::SOL_TCP as u64,
                        libc::TCP_NODELAY as u64,
                        SCRATCH,
                        4,
                    ];
                    self.add_with(1_u64.to_ne_bytes().into(), libc::SYS_setsockopt, &no_delay);
                }
                // Not a TCP socket: the one for the program's output, for example. The template never reads
                // from it, so it can be shared.
                Err(_) => return Ok(Vec::new()),
                Ok(_) => {
                    return Err(io::Error::other(
                        "it has an open connection, or listens on a port",
                    ));
                }
            },
            Identity::EventFile(_) => {
                let (count, semaphore) = (
                    first.number("eventfd-count", 16),
                    first.number("eventfd-semaphore", 10),
                );
                self.add(libc::SYS_eventfd2, &[count, blocking | semaphore]);
            }
            Identity::TimerFile(_) => self.add(
                libc::SYS_timerfd_create,
                &[first.number("clockid", 10), blocking],
            ),
            Identity::Position(descriptor) => {
                self.add(
                    libc::SYS_lseek,
                    &[*descriptor, first.number("pos", 10), libc::SEEK_SET as u64],
                );
                return Ok(Vec::new());
            }
            Identity::Epoll(watched, _) => {
                self.add(libc::SYS_epoll_create1, &[0]);
                for line in watched {
                    self.add_to_epoll(line)
                        .ok_or_else(|| io::Error::other("its epoll set cannot be read"))?;
                }
            }
        }
        self.put_in_place(new, group.iter());
        Ok(Vec::new())
    }

    /// Records the calls that recreate a pipe or a pair of sockets, and returns the bytes that wait in it.
    /// If the program has only the writing end of a pipe, or one socket of a pair, that stays shared.
    fn add_pair(
        &mut self,
        (number, arguments): (i64, &[u64]),
        group: &[Open],
        is_second_end: impl Fn(&Open) -> bool,
        template: &mut Injector,
    ) -> io::Result<Vec<Unread>> {
        let (second, first): (Vec<_>, Vec<_>) = group.iter().partition(|open| is_second_end(open));
        let mut unread = Vec::new();
        if second.is_empty() && number == libc::SYS_pipe2 {
            return Err(io::Error::other(
                "it reads from a pipe, which the first copy would empty",
            ));
        }
        if first.is_empty() || second.is_empty() {
            return Ok(unread);
        }

        self.add(number, arguments);
        for (new, end, other_end) in [
            (self.free[0], &first, &second),
            (self.free[1], &second, &first),
        ] {
            let (from, to, flags) = (end[0].descriptor, other_end[0].descriptor, end[0].flags);
            if flags & libc::O_NONBLOCK != 0 {
                self.add(
                    libc::SYS_fcntl,
                    &[new, libc::F_SETFL as u64, libc::O_NONBLOCK as u64],
                );
            }
            self.put_in_place(new, end.iter().copied());

            template.call_with(
                &[0; 8],
                libc::SYS_ioctl,
                &[from, libc::FIONREAD as _, SCRATCH],
            )?;
            match memory::read_word(template.thread, SCRATCH)? {
                bytes if bytes == 0 || flags & libc::O_ACCMODE == libc::O_WRONLY => {}
                bytes if bytes <= SCRATCH_BYTES as u64 => unread.push(Unread { from, to, bytes }),
                _ => return Err(io::Error::other("one of its pipes is too full")),
            }
        }
        Ok(unread)
    }

    /// `line` reads "tfd: DESCRIPTOR events: HEX data: HEX …".
    fn add_to_epoll(&mut self, line: &str) -> Option<()> {
        let words: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize, radix| u64::from_str_radix(words.get(index)?, radix).ok();
        let event = [
            &(number(3, 16)? as u32).to_ne_bytes()[..],
            &number(5, 16)?.to_ne_bytes(),
        ]
        .concat();

        let adding = [
            self.free[0],
            libc::EPOLL_CTL_ADD as u64,
            number(1, 10)?,
            SCRATCH,
        ];
        self.add_with(event, libc::SYS_epoll_ctl, &adding);
        Some(())
    }

    fn put_in_place<'a>(&mut self, new: u64, places: impl Iterator<Item = &'a Open>) {
        for open in places {
            self.add(
                libc::SYS_dup3,
                &[new, open.descriptor, (open.flags & libc::O_CLOEXEC) as u64],
            );
        }
        self.add(libc::SYS_close, &[new]);
    }

    fn add(&mut self, number: i64, arguments: &[u64]) {
        self.add_with(Vec::new(), number, arguments);
    }

    fn add_with(&mut self, input: Vec<u8>, number: i64, arguments: &[u64]) {
        self.calls.push(Step {
            number,
            arguments: arguments.into(),
            input,
        });
    }
}

/// A number of bytes that wait to be read at the descriptor `from`, and were written at `to`.
struct Unread {
    from: u64,
    to: u64,
    bytes: u64,
}

impl Open {
    fn new(process: &Process, descriptor: i32, target: FDTarget) -> io::Result<Self> {
        let mut open = Self {
            descriptor: descriptor as u64,
            target,
            info: std::fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", process.pid))?,
            flags: 0,
            has_position: std::path::Path::new(&format!("/proc/{}/fd/{descriptor}", process.pid))
                .is_file(),
        };
        open.flags = open.number("flags", 8) as i32;
        Ok(open)
    }

    fn field(&self, name: &str) -> Option<&str> {
        let mut fields = self.info.lines().filter_map(|line| line.split_once(':'));
        fields
            .find(|(own, _)| *own == name)
            .map(|(_, value)| value.trim())
    }

    fn number(&self, name: &str, radix: u32) -> u64 {
        let digits = self.field(name).unwrap_or_default();
        u64::from_str_radix(digits, radix).unwrap_or(0)
    }

    /// `None` for a file that a copy can share with its template as it is.
    fn identity(&self, socket_pairs: &[[u64; 2]]) -> Option<Identity> {
        Some(match &self.target {
            FDTarget::Pipe(inode) => Identity::Pipe(*inode),
            FDTarget::Socket(inode) => {
                match socket_pairs.iter().find(|pair| pair.contains(inode)) {
                    Some(pair) => Identity::SocketPair(*pair),
                    None => Identity::Socket(*inode),
                }
            }
            FDTarget::AnonInode(kind) => match kind.as_str() {
                "[eventfd]" => Identity::EventFile(
                    self.field("eventfd-id")
                        .map_or(self.descriptor.to_string(), String::from),
                ),
                "[timerfd]" => Identity::TimerFile(self.descriptor),
                "[eventpoll]" => {
                    // Two epoll descriptors with exactly the same, non-empty watch list are assumed to be
                    // duplicates of one set.
                    let lines = self.info.lines().filter(|line| line.starts_with("tfd:"));
                    let watched: Vec<_> = lines.map(String::from).collect();
                    let own = watched.is_empty().then_some(self.descriptor);
                    Identity::Epoll(watched, own)
                }
                _ => return None,
            },
            _ if self.has_position && self.flags & (libc::O_APPEND | libc::O_PATH) == 0 => {
                Identity::Position(self.descriptor)
            }
            _ => return None,
        })
    }
}

/// The first four bytes of the option.
fn socket_option(
    template: &mut Injector,
    socket: u64,
    level: i32,
    option: i32,
) -> nix::Result<u64> {
    let asking = [socket, level as u64, option as u64, SCRATCH, SCRATCH + 8];
    template.call_with(
        [0_u64, 4].map(u64::to_ne_bytes).as_flattened(),
        libc::SYS_getsockopt,
        &asking,
    )?;
    memory::read_word(template.thread, SCRATCH)
}
