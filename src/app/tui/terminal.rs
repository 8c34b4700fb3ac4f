//! Puts the terminal into raw mode, reads its input, and restores it however the program ends.
//!
//! The main loop calls `Terminal::take`, then `listen`, and then `draw` for each frame. The terminal is
//! restored on drop, on a panic in any thread, and for as long as an editor runs or the process is
//! suspended. `IS_TAKEN` is global because the panic hook has no access to the `Terminal`.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};

use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, event, execute, style};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use signal_hook::consts::{SIGABRT, SIGHUP, SIGTSTP};
use signal_hook::iterator::Signals;

use super::protocol::Message;
use crate::util::signals;

/// Turns on reports of button presses and the wheel only. crossterm's own command would also report every
/// move of the pointer.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    // ratatui's `Drop` prints an error if the terminal has gone, and that print would panic.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    mouse: bool,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            signals::raise(SIGABRT);
        }));

        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let terminal = Self {
            inner: ManuallyDrop::new(ratatui::Terminal::new(backend)?),
            mouse: false,
        };
        enter().map(|()| terminal)
    }

    pub fn draw(&mut self, mouse: bool, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if !IS_TAKEN.load(Ordering::SeqCst) {
            return Ok(());
        }
        if std::mem::replace(&mut self.mouse, mouse) != mouse {
            execute!(
                io::stdout(),
                style::Print(if mouse { MOUSE_ON } else { MOUSE_OFF })
            )?;
        }
        self.inner.draw(draw).map(drop)
    }

    /// Suspends the process, as Ctrl-Z does, and returns once the shell has resumed it.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.lend(|| signal_hook::low_level::emulate_default_handler(SIGTSTP))?
    }

    /// Gives the terminal back for as long as `work` takes.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        give_back();
        self.mouse = false;
        let done = work();

        enter()?;
        self.repaint().map(|()| done)
    }

    /// Makes the next frame redraw every cell. Unlike ratatui's `clear`, this does not ask the terminal
    /// where its cursor is.
    pub fn repaint(&mut self) -> io::Result<()> {
        self.inner.swap_buffers();
        self.inner.swap_buffers();
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn enter() -> io::Result<()> {
    IS_TAKEN.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    execute!(
        io::stdout(),
        EnterAlternateScreen,
        terminal::Clear(terminal::ClearType::All),
        cursor::Hide
    )
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        _ = execute!(
            io::stdout(),
            style::Print(MOUSE_OFF),
            style::SetAttribute(style::Attribute::Reset),
            LeaveAlternateScreen,
            cursor::Show
        );
        _ = terminal::disable_raw_mode();
    }
}

/// Starts the threads that turn input, a closed terminal and signals into messages. They are never
/// joined, because crossterm's reader may spin for ever once the terminal is gone.
pub fn listen(messages: &Sender<Message>) -> io::Result<()> {
    let input = messages.clone();
    std::thread::spawn(move || {
        while let Ok(event) = event::read() {
            // These keys may open an editor, which must get whatever is typed next. So this thread reads
            // no more until the main loop drops `hold`.
            let may_edit = event
                .as_key_press_event()
                .is_some_and(|key| matches!(key.code.as_char(), Some('e' | 'E')));
            let (hold, released) = mpsc::channel();
            let hold = Some(hold).filter(|_| may_edit);

            if input.send(Message::Input(event, hold)).is_err() {
                break;
            }
            _ = released.recv();
        }
        signals::raise(SIGHUP);
    });

    // A terminal that closes sends no `SIGHUP` unless it is the process's controlling terminal, so this
    // thread watches for the hang-up itself.
    std::thread::spawn(|| {
        let stdin = io::stdin();
        let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
        while poll(&mut watched, PollTimeout::NONE) == Err(nix::errno::Errno::EINTR) {}
        if watched[0]
            .revents()
            .is_some_and(|events| events.contains(PollFlags::POLLHUP))
        {
            signals::raise(SIGHUP);
        }
    });

    let stops = messages.clone();
    let mut suspensions = Signals::new([SIGTSTP])?;
    std::thread::spawn(move || {
        suspensions
            .forever()
            .try_for_each(|_| stops.send(Message::Suspend))
    });

    let ends = messages.clone();
    std::thread::spawn(move || {
        let never = std::future::pending::<crate::util::error::Result<()>>();
        _ = signals::block_on(signals::or_interrupted(never));
        ends.send(Message::Signalled)
    });
    Ok(())
}
