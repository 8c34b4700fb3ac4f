//! One table gives the keys, the hint line and the help.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
};

use super::settings::View;
use crate::model::Op;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Select(Direction),
    Panel(Direction),
    KeyAction(KeyAction),
    Breakpoint,
    Faults,
    Tasks,
    Freeze,
    Speed(Direction),
    Event(Direction),
    Incident(Direction),
    Caption(Direction),
    Start,
    Live,
    Zoom(Direction),
    Inspect,
    Filter,
    Sort,
    Charts,
    Lessons,
    NextLesson,
    Designs,
    Compare,
    View(View),
    Tables,
    Stops,
    Edit,
    Export,
    PastRuns,
    Challenges,
    Hint,
    Autoplay,
    Mouse,
    Prompt,
    Help,
    Close,
    Quit,
}

/// An action whose script line depends on how the run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyAction {
    Pause,
    Kill,
    Delay,
    Step,
    StepInto,
    Spawn,
    Enqueue,
    Begin(NewActor),
    Chaos,
    Expire,
    Save,
}

/// A producer, or an actor for a task, that has no name yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NewActor {
    pub op: Op,
    pub job: Option<u32>,
    /// Whether the actor is selected, and waits before its first step.
    pub is_paused: bool,
}

const fn submit(is_paused: bool) -> Action {
    Action::KeyAction(KeyAction::Begin(NewActor {
        op: Op::Enqueue,
        job: None,
        is_paused,
    }))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Back,
    Forward,
}

impl Direction {
    pub fn sign(self) -> isize {
        if self == Self::Forward { 1 } else { -1 }
    }
}

/// When a binding is shown on the hint line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    Never,
    Always(&'static str),
    Live(&'static str),
    Past(&'static str),
    /// In a live run of a design that has tasks.
    Tasks(&'static str),
    /// Always shown, as "freeze" or "run".
    Freeze,
    /// Always shown, as "rewind" or "step".
    Rewind,
}

pub struct Binding {
    keys: &'static [(KeyCode, Action)],
    pub label: &'static str,
    pub help: &'static str,
    pub hint: Hint,
}

const fn bind(
    keys: &'static [(KeyCode, Action)],
    label: &'static str,
    help: &'static str,
    hint: Hint,
) -> Binding {
    Binding {
        keys,
        label,
        help,
        hint,
    }
}

use Action as A;
use Direction::{Back, Forward};
use Hint::{Always, Live, Never, Past};

/// The hint line drops bindings from the end, but keeps the last two.
#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    bind(&[(Char(' '), A::Freeze)], "space", "freeze or run the world", Hint::Freeze),
    bind(&[(Char('r'), A::Tasks)], "r", "run one of the tasks", Hint::Tasks("task")),
    bind(&[(Char('p'), A::KeyAction(KeyAction::Pause))], "p", "pause or resume a worker", Live("pause")),
    bind(&[(Char('x'), A::KeyAction(KeyAction::Kill))], "x", "kill it, or bring it back", Live("kill")),
    bind(&[(Char('v'), A::View(View::Steps))], "v", "step view, or timeline", Always("steps")),
    bind(&[(Char('f'), A::Faults)], "f", "menu of every fault", Live("faults")),
    bind(&[(Char('o'), A::Lessons)], "o", "open a lesson", Live("lessons")),
    bind(&[(Left, A::Event(Back)), (Right, A::Event(Forward))], "← →", "one event back or on", Hint::Rewind),
    bind(&[(Char('['), A::Incident(Back)), (Char(']'), A::Incident(Forward))], "[ ]", "blocked or broken writes", Past("incidents")),
    bind(&[(Home, A::Start), (End, A::Live)], "Home End", "the start, the present", Past("jump")),
    bind(&[(Char('d'), A::KeyAction(KeyAction::Delay))], "d", "delay it, or stop that", Live("delay")),
    bind(&[(Char('n'), A::KeyAction(KeyAction::Spawn))], "n", "new worker", Live("worker")),
    bind(&[(Char(':'), A::Prompt)], ":", "type any script line", Live("command")),
    bind(&[(Enter, A::Inspect)], "Enter", "inspect SQL, rows, design", Always("inspect")),
    bind(&[(Char('s'), A::KeyAction(KeyAction::StepInto)), (Char('S'), A::KeyAction(KeyAction::Step))], "s", "step it (S: a whole step)", Live("step")),
    bind(&[(Char('V'), A::View(View::Code))], "V", "code view, or timeline", Always("code")),
    bind(&[(Char('c'), A::Compare)], "c", "compare with a design", Always("compare")),
    bind(&[(Char('T'), A::Tables)], "T", "the tables' rows", Live("tables")),
    bind(&[(Char('X'), A::KeyAction(KeyAction::Expire))], "X", "let the leases run out", Never),
    bind(&[(Char('F'), A::Stops)], "F", "when to freeze by itself", Never),
    bind(&[(Char('b'), A::Breakpoint)], "b", "set a breakpoint", Never),
    bind(&[(Char('e'), A::KeyAction(KeyAction::Enqueue))], "e", "enqueue a job", Never),
    bind(&[(Char('u'), submit(false)), (Char('U'), submit(true))], "u", "new producer (U: paused)", Never),
    bind(&[(Char('C'), A::KeyAction(KeyAction::Chaos))], "C", "seeded chaos on or off", Never),
    bind(&[(Up, A::Select(Back)), (Down, A::Select(Forward)), (Char('k'), A::Select(Back)), (Char('j'), A::Select(Forward))], "↑ ↓ k j", "select a worker or job", Never),
    bind(&[(Tab, A::Panel(Forward)), (BackTab, A::Panel(Back))], "Tab", "move between panels", Never),
    bind(&[(Char('+'), A::Speed(Forward)), (Char('='), A::Speed(Forward)), (Char('-'), A::Speed(Back))], "+ -", "speed, 1/16× to 16×", Never),
    bind(&[(PageDown, A::Caption(Forward)), (PageUp, A::Caption(Back))], "PgDn PgUp", "next, previous caption", Never),
    bind(&[(Char('a'), A::Autoplay)], "a", "auto-play captions", Never),
    bind(&[(Char('z'), A::Zoom(Forward)), (Char('Z'), A::Zoom(Back))], "z Z", "zoom in, out", Past("zoom")),
    bind(&[(Char('/'), A::Filter)], "/", "only the selected", Past("filter")),
    bind(&[(Char('t'), A::Sort)], "t", "troubled workers first", Never),
    bind(&[(Char('g'), A::Charts)], "g", "show or hide the charts", Never),
    bind(&[(Char('N'), A::NextLesson)], "N", "next lesson", Never),
    bind(&[(Char('D'), A::Designs)], "D", "restart under a design", Never),
    bind(&[(Char('E'), A::Edit)], "E", "edit the design", Never),
    bind(&[(Char('G'), A::Challenges)], "G", "open a challenge", Never),
    bind(&[(Char('h'), A::Hint)], "h", "a hint, in a challenge", Never),
    bind(&[(Char('O'), A::PastRuns)], "O", "open a past run or fork", Never),
    bind(&[(Char('W'), A::Export)], "W", "export as a web page", Never),
    bind(&[(Char('w'), A::KeyAction(KeyAction::Save))], "w", "save as a scenario", Never),
    bind(&[(Char('m'), A::Mouse)], "m", "mouse on or off", Never),
    bind(&[(Esc, A::Close)], "Esc", "close", Never),
    bind(&[(Char('?'), A::Help)], "?", "this help", Always("help")),
    bind(&[(Char('q'), A::Quit)], "q", "quit (Ctrl-C too)", Always("quit")),
];

/// A key that matters in a challenge or on a slide: its label, its hint, and its line in the help.
pub type LocalKey = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
pub const BREAKING_KEYS: &[LocalKey] = &[
    ("↑↓", "select", "select a worker"),
    ("S", "step", "(Shift+s) let it take the step at its cursor"),
    ("X", "expire", "(Shift+x) move the clock on until the leases have ended"),
    ("←", "undo", "take a move back; Home takes them all back"),
    ("h", "hint", "get a hint"),
    ("f", "faults", "cause a fault, if the challenge allows one"),
    ("v", "steps", "see the steps in the order taken; V shows the code again"),
    ("Enter", "SQL", "read all of the SQL"),
    ("G", "list", "list the challenges; N opens the next"),
];
#[rustfmt::skip]
pub const MENDING_KEYS: &[LocalKey] = &[
    ("E", "edit", "(Shift+e) edit the SQL; it is judged when you leave the editor"),
    ("h", "hint", "get a hint"),
    ("←→", "step", "go back and on through the schedule that breaks it"),
    ("v", "steps", "see the steps in the order taken; V shows the code again"),
    ("Enter", "SQL", "read all of the SQL"),
    ("T", "tables", "see the rows of the tables"),
    ("G", "list", "list the challenges; N opens the next"),
];
#[rustfmt::skip]
pub const SLIDE_KEYS: &[LocalKey] = &[
    ("PgDn", "next", "go on to the next slide or caption"),
    ("PgUp", "back", "undo that"),
];

pub fn action(code: KeyCode) -> Option<Action> {
    BINDINGS
        .iter()
        .flat_map(|binding| binding.keys)
        .find(|(key, _)| *key == code)
        .map(|(_, action)| *action)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_bound_twice() {
        let keys: Vec<_> = BINDINGS
            .iter()
            .flat_map(|binding| binding.keys)
            .map(|(key, _)| *key)
            .collect();
        assert_eq!(
            keys.iter().collect::<std::collections::HashSet<_>>().len(),
            keys.len()
        );
    }
}
