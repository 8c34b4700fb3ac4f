//! The binary in a real pseudo-terminal, with an emulator to read its screen.

use std::io::{Read, Write};
use std::sync::mpsc;

use nix::unistd::Pid;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{BINARY, Home, PATIENCE};

pub const DOWN: &str = "\x1b[B";
pub const LEFT: &str = "\x1b[D";
pub const RIGHT: &str = "\x1b[C";
pub const HOME: &str = "\x1b[H";
pub const END: &str = "\x1b[F";
pub const PAGE_UP: &str = "\x1b[5~";
pub const PAGE_DOWN: &str = "\x1b[6~";

pub struct Pty {
    pub parser: vt100::Parser,
    /// Every byte that the program has written.
    pub raw: Vec<u8>,
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    output: mpsc::Receiver<Vec<u8>>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}

fn has_lane(screen: &vt100::Screen, words: &str) -> bool {
    screen.rows(0, screen.size().1.get()).any(|line| {
        line.replace(['│', '▸'], " ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .starts_with(words)
    })
}

pub fn emulator(cols: u16, rows: u16) -> vt100::Parser {
    vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0)
}

/// Starts the binary with nobody reading its terminal yet.
pub fn spawn(
    home: &Home,
    args: &[&str],
    (cols, rows): (u16, u16),
) -> (Box<dyn MasterPty + Send>, Box<dyn Child + Send + Sync>) {
    let pair = native_pty_system().openpty(size(cols, rows)).unwrap();
    let mut command = CommandBuilder::new(BINARY);
    command.env_clear();
    home.env
        .iter()
        .for_each(|(name, value)| command.env(name, value));
    command.args(args);
    command.cwd(home.path(""));
    (pair.master, pair.slave.spawn_command(command).unwrap())
}

impl Pty {
    pub fn open(home: &Home, args: &[&str]) -> Self {
        Self::sized(home, args, (100, 30))
    }

    pub fn sized(home: &Home, args: &[&str], (cols, rows): (u16, u16)) -> Self {
        let (master, child) = spawn(home, args, (cols, rows));
        let (mut reader, (sender, output)) = (master.try_clone_reader().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while reader
                .read(&mut buffer)
                .is_ok_and(|length| length > 0 && sender.send(buffer[..length].to_vec()).is_ok())
            {
            }
        });
        Self {
            parser: emulator(cols, rows),
            raw: Vec::new(),
            keyboard: master.take_writer().unwrap(),
            child,
            master,
            output,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.process_id().unwrap() as i32)
    }

    pub fn text(&self) -> String {
        self.parser.screen().contents()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.catch_up();
        self.parser
            .screen_mut()
            .set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.master.resize(size(cols, rows)).unwrap();
        self
    }

    fn show(&mut self, bytes: Vec<u8>) {
        self.parser.process(&bytes);
        self.raw.extend(bytes);
    }

    /// Takes in what the program has written so far, without waiting for more.
    pub fn catch_up(&mut self) {
        while let Ok(bytes) = self.output.try_recv() {
            self.show(bytes);
        }
    }

    /// Takes in the program's next output. False once it has closed the terminal.
    #[track_caller]
    pub fn read(&mut self) -> bool {
        match self.output.recv_timeout(PATIENCE) {
            Ok(bytes) => {
                self.show(bytes);
                true
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => false,
            Err(mpsc::RecvTimeoutError::Timeout) => {
                panic!("the program wrote nothing more:\n{}", self.text())
            }
        }
    }

    #[track_caller]
    pub fn until(&mut self, is_so: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        let began = std::time::Instant::now();
        while !is_so(self.parser.screen()) {
            assert!(
                self.read() && began.elapsed() < PATIENCE,
                "the screen never got there:\n{}",
                self.text()
            );
        }
        self
    }

    #[track_caller]
    pub fn see(&mut self, words: &str) -> &mut Self {
        assert!(!words.is_empty(), "any screen holds the empty string");
        self.until(|screen| screen.contents().contains(words))
    }

    /// Waits for a line that starts, after its margin, with these words.
    #[track_caller]
    pub fn see_lane(&mut self, words: &str) -> &mut Self {
        self.until(|screen| has_lane(screen, words))
    }

    /// Waits until no line starts with these words. One must do so now.
    #[track_caller]
    pub fn see_lane_go(&mut self, words: &str) -> &mut Self {
        assert!(has_lane(self.parser.screen(), words), "{}", self.text());
        self.until(|screen| !has_lane(screen, words))
    }

    /// Waits for the exit, checks that the terminal is as it was found, and returns the exit code.
    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        while self.read() {}
        assert!(
            self.is_restored(),
            "the terminal was left changed:\n{}",
            self.text()
        );
        self.child.wait().unwrap().exit_code()
    }

    pub fn is_restored(&self) -> bool {
        let screen = self.parser.screen();
        let termios = self
            .master
            .get_termios()
            .expect("the terminal has settings");
        let is_cooked = termios.local_flags.bits() & nix::libc::ICANON != 0;
        is_cooked
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }

    #[track_caller]
    pub fn quit(&mut self) {
        assert_eq!(self.press("q").exit_code(), 0, "{}", self.text());
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = self.child.kill();
        }
        _ = self.child.wait();
    }
}
