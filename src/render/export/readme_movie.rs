//! Records the README's moving picture of the search: a finding, an edit, and a pass.
//!
//! `assets/record` runs this. It drives the real program, and a real `vim`, in a pseudo-terminal. Only the
//! times are not real: each wait is shown as a few frames, and each result stays long enough to be read.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier};

use super::movie;
use crate::render::frames::{Frames, SIZE};

/// Output that has paused for this long is taken for a whole frame.
const FRAME_GAP: Duration = Duration::from_millis(10);
/// While the recording waits, it takes a frame this often, and shows each for a fifth of that.
const SAMPLE: Duration = Duration::from_millis(1500);

struct Recording {
    terminal: vt100::Parser,
    output: mpsc::Receiver<Vec<u8>>,
    keyboard: Box<dyn Write + Send>,
    frames: Frames,
    time: Duration,
}

impl Recording {
    /// Presses `keys`, waits for `words`, and then shows that screen for `seconds`.
    fn show(&mut self, keys: &str, words: &str, seconds: f64) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let (began, mut sampled) = (Instant::now(), Instant::now());

        loop {
            while let Ok(bytes) = self.output.recv_timeout(FRAME_GAP) {
                self.terminal.process(&bytes);
            }
            let text = self.terminal.screen().contents();
            if text.contains(words) {
                return self.take_frame(Duration::from_secs_f64(seconds));
            }
            assert!(began.elapsed().as_secs() < 180, "no {words:?} in:\n{text}");
            if sampled.elapsed() > SAMPLE {
                sampled = Instant::now();
                self.take_frame(SAMPLE / 5);
            }
        }
    }

    fn take_frame(&mut self, length: Duration) {
        let mut buffer = Buffer::empty(SIZE);
        for place in SIZE.positions() {
            let (from, to) = (
                self.terminal.screen().cell(place.y, place.x).unwrap(),
                &mut buffer[place],
            );
            if from.has_contents() {
                to.set_symbol(from.contents());
            }
            if let vt100::Color::Idx(index) = from.fgcolor() {
                to.fg = Color::Indexed(index);
            }
            to.modifier.set(Modifier::BOLD, from.bold());
            to.modifier.set(Modifier::REVERSED, from.inverse());
        }
        self.frames.push(self.time, buffer);
        self.time += length;
    }
}

#[test]
#[ignore = "assets/record runs it, with the release build and the shop's Python on the path"]
fn record() {
    let project = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(
        project.join("examples/shop/shop.py"),
        folder.path().join("shop.py"),
    )
    .unwrap();

    let size = PtySize {
        rows: SIZE.height,
        cols: SIZE.width,
        ..PtySize::default()
    };
    let pty = native_pty_system().openpty(size).unwrap();
    let mut command = CommandBuilder::new("leaselab");
    command.args([
        "explore", "--watch", "--first", "--theme", "dark", "--out", "races",
    ]);
    command.args([
        "--setup",
        "python shop.py migrate",
        "--submit",
        "python shop.py order",
    ]);
    command.args(["--worker", "python shop.py work"]);
    command.env(
        "EDITOR",
        "vim --clean -c 'syntax off' -c 'set number linebreak breakindent'",
    );
    command.env("TERM", "xterm-256color");
    command.cwd(folder.path());
    let mut child = pty.slave.spawn_command(command).unwrap();

    let (mut reader, (sender, output)) = (pty.master.try_clone_reader().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = [0; 1 << 16];
        while reader
            .read(&mut bytes)
            .is_ok_and(|length| length > 0 && sender.send(bytes[..length].to_vec()).is_ok())
        {
        }
    });
    let mut recording = Recording {
        terminal: vt100::Parser::new(
            SIZE.height.try_into().unwrap(),
            SIZE.width.try_into().unwrap(),
            0,
        ),
        output,
        keyboard: pty.master.take_writer().unwrap(),
        frames: Frames::default(),
        time: Duration::ZERO,
    };

    recording.show("", "Broken: single_effect", 6.0);
    recording.frames.poster = Some(recording.frames.end());
    recording.show("\r", "went through", 6.0);
    recording.show("\x1b", "What was tried", 1.0);
    recording.show("e", "def finish", 1.5);
    recording.show("f%2li AND", "%s AND", 0.3);
    recording.show(" attempt", "AND attempt", 0.3);
    recording.show(" = %s\x1b", "attempt = %s", 0.5);
    recording.show("f]i, attempt\x1b", "attempt])", 2.0);
    recording.show(":wq\r", "no longer breaks", 1.5);
    recording.show("", "No guarantee broke", 1.0);
    recording.keyboard.write_all(b"q").unwrap();
    assert!(child.wait().unwrap().success());

    let title = "The search finds a race in a Python worker; after a one-line edit, it passes";
    std::fs::write(
        project.join("assets/search.svg"),
        movie::render(title, &recording.frames),
    )
    .unwrap();
}
