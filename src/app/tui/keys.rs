//! The key bindings, and the actions that they stand for.
//!
//! `BINDINGS` is the one source for what a key does (`action`), for the hints on the bottom line and for
//! the help, so the three cannot disagree. No key may be bound twice.
//!
//! The `*_KEYS` tables below it are only text. They replace the hints on special screens, such as a
//! challenge or the search, and must be kept in step with the code that handles those keys.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
};

use super::settings::View;
use crate::model::Op;

/// What a key asks for. The help text of its row in `BINDINGS` says what each variant does.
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
    StartMenu,
    Help,
    Close,
    Quit,
}

/// An action that depends on the state of the run, and so waits until the engine has caught up. For
/// example, `Pause` becomes `pause A` or `resume A`.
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
    /// At the present of a live run.
    Live(&'static str),
    /// In a replay, or while a run is rewound.
    Past(&'static str),
    /// In a live run of a design that has tasks.
    Tasks(&'static str),
    /// Always shown, as "freeze" or "run".
    Freeze,
    /// Always shown, as "rewind" or "step".
    Rewind,
}

/// Where the help lists a binding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// The few keys that a newcomer needs. Each gets a whole line of the help.
    First,
    Break,
    Add,
    Time,
    Look,
    Open,
    Setting,
}

/// The groups and their headings, in the order of the help.
pub const GROUPS: [(Group, &str); 7] = [
    (Group::First, "Start with these"),
    (Group::Break, "Cause trouble for the selected worker"),
    (Group::Look, "Look closer"),
    (Group::Time, "Move through time"),
    (Group::Add, "Add work and workers"),
    (Group::Open, "Open, change and save"),
    (Group::Setting, "Set up the screen"),
];

pub struct Binding {
    pub group: Group,
    keys: &'static [(KeyCode, Action)],
    pub label: &'static str,
    pub help: &'static str,
    pub hint: Hint,
}

const fn bind(
    group: Group,
    keys: &'static [(KeyCode, Action)],
    label: &'static str,
    help: &'static str,
    hint: Hint,
) -> Binding {
    Binding {
        group,
        keys,
        label,
        help,
        hint,
    }
}

use Action as A;
use Direction::{Back, Forward};
use Group::{Add, Break, First, Look, Open, Setting, Time};
use Hint::{Always, Live, Never, Past};

/// How many bindings at the end of `BINDINGS` keep their hint on a narrow screen: the menu, the help and
/// quit, which must stay in that order.
pub const ALWAYS_HINTED: usize = 3;

/// Every key binding, with the most useful hints first. A narrow hint line drops bindings from the end,
/// but keeps the last [`ALWAYS_HINTED`].
#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    bind(First, &[(Char(' '), A::Freeze)], "space", "freeze everything, or let it run on", Hint::Freeze),
    bind(Add, &[(Char('r'), A::Tasks)], "r", "run a task of the design", Hint::Tasks("task")),
    bind(First, &[(Char('p'), A::KeyAction(KeyAction::Pause))], "p", "pause the selected worker, or wake it up", Live("pause")),
    bind(Break, &[(Char('x'), A::KeyAction(KeyAction::Kill))], "x", "kill it, or bring it back", Live("kill")),
    bind(Look, &[(Char('v'), A::View(View::Steps))], "v", "see every step, in order", Always("steps")),
    bind(Break, &[(Char('f'), A::Faults)], "f", "choose from every fault", Live("faults")),
    bind(Open, &[(Char('o'), A::Lessons)], "o", "open a lesson", Live("lessons")),
    bind(First, &[(Left, A::Event(Back)), (Right, A::Event(Forward))], "← →", "rewind by one event, or go on; act there to try another ending", Hint::Rewind),
    bind(Time, &[(Char('['), A::Incident(Back)), (Char(']'), A::Incident(Forward))], "[ ]", "jump between late writes", Past("late writes")),
    bind(Time, &[(Home, A::Start), (End, A::Live)], "Home End", "go to the start, or now", Past("jump")),
    bind(Break, &[(Char('d'), A::KeyAction(KeyAction::Delay))], "d", "slow its link, or mend it", Live("delay")),
    bind(Add, &[(Char('n'), A::KeyAction(KeyAction::Spawn))], "n", "start a new worker", Live("new worker")),
    bind(Add, &[(Char(':'), A::Prompt)], ":", "a script line, or explore", Live("command")),
    bind(First, &[(Enter, A::Inspect)], "Enter", "inspect the last SQL statement, the job's row and the design", Always("inspect")),
    bind(Break, &[(Char('s'), A::KeyAction(KeyAction::StepInto)), (Char('S'), A::KeyAction(KeyAction::Step))], "s", "step it (S: a statement)", Live("step")),
    bind(Look, &[(Char('V'), A::View(View::Code))], "V", "see each worker's code", Always("code")),
    bind(Look, &[(Char('c'), A::Compare)], "c", "compare with a design", Always("compare")),
    bind(Look, &[(Char('T'), A::Tables)], "T", "see the tables' rows", Live("tables")),
    bind(Time, &[(Char('X'), A::KeyAction(KeyAction::Expire))], "X", "let the leases run out", Never),
    bind(Setting, &[(Char('F'), A::Stops)], "F", "when to freeze by itself", Never),
    bind(Break, &[(Char('b'), A::Breakpoint)], "b", "pause it at a chosen step", Never),
    bind(Add, &[(Char('e'), A::KeyAction(KeyAction::Enqueue))], "e", "enqueue a job", Never),
    bind(Add, &[(Char('u'), submit(false)), (Char('U'), submit(true))], "u", "add a producer (U: paused)", Never),
    bind(Break, &[(Char('C'), A::KeyAction(KeyAction::Chaos))], "C", "random faults, on or off", Never),
    bind(First, &[(Up, A::Select(Back)), (Down, A::Select(Forward)), (Char('k'), A::Select(Back)), (Char('j'), A::Select(Forward))], "↑ ↓ k j", "select a worker or a job", Never),
    bind(Look, &[(Tab, A::Panel(Forward)), (BackTab, A::Panel(Back))], "Tab", "move between panels", Never),
    bind(Time, &[(Char('+'), A::Speed(Forward)), (Char('='), A::Speed(Forward)), (Char('-'), A::Speed(Back))], "+ -", "run faster, or slower", Never),
    bind(Time, &[(PageDown, A::Caption(Forward)), (PageUp, A::Caption(Back))], "PgDn PgUp", "next or previous caption", Never),
    bind(Setting, &[(Char('a'), A::Autoplay)], "a", "go on without a key press", Never),
    bind(Look, &[(Char('z'), A::Zoom(Forward)), (Char('Z'), A::Zoom(Back))], "z Z", "zoom in, or out", Past("zoom")),
    bind(Look, &[(Char('/'), A::Filter)], "/", "show only what is selected", Past("filter")),
    bind(Setting, &[(Char('t'), A::Sort)], "t", "troubled workers first", Never),
    bind(Setting, &[(Char('g'), A::Charts)], "g", "show or hide the charts", Never),
    bind(Open, &[(Char('N'), A::NextLesson)], "N", "open the next lesson", Never),
    bind(Open, &[(Char('D'), A::Designs)], "D", "restart with a new design", Never),
    bind(Open, &[(Char('E'), A::Edit)], "E", "edit the design's SQL", Never),
    bind(Open, &[(Char('G'), A::Challenges)], "G", "open a challenge", Never),
    bind(Open, &[(Char('h'), A::Hint)], "h", "get a hint in a challenge", Never),
    bind(Open, &[(Char('O'), A::PastRuns)], "O", "open a past run", Never),
    bind(Open, &[(Char('W'), A::Export)], "W", "export this as a web page", Never),
    bind(Open, &[(Char('w'), A::KeyAction(KeyAction::Save))], "w", "save this as a scenario", Never),
    bind(Setting, &[(Char('m'), A::Mouse)], "m", "use the mouse, or not", Never),
    bind(Look, &[(Esc, A::Close)], "Esc", "close, or go back to now", Never),
    bind(First, &[(Char('M'), A::StartMenu)], "M", "open the menu: lessons, challenges and the search", Always("menu")),
    bind(First, &[(Char('?'), A::Help)], "?", "show this help", Always("help")),
    bind(First, &[(Char('q'), A::Quit)], "q", "quit (Ctrl-C does too)", Always("quit")),
];

/// Describes a key of a special screen: its label, its hint, and its line in the help.
pub type KeyDescription = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
pub const BREAKING_KEYS: &[KeyDescription] = &[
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
pub const MENDING_KEYS: &[KeyDescription] = &[
    ("E", "edit", "(Shift+e) edit the SQL; it is judged when you leave the editor"),
    ("h", "hint", "get a hint"),
    ("←→", "step", "go back and on through the schedule that breaks it"),
    ("v", "steps", "see the steps in the order taken; V shows the code again"),
    ("Enter", "SQL", "read all of the SQL"),
    ("T", "tables", "see the rows of the tables"),
    ("G", "list", "list the challenges; N opens the next"),
];
#[rustfmt::skip]
pub const DRAFT_KEYS: &[KeyDescription] = &[
    ("E", "edit", "(Shift+e) edit the SQL; it is judged when you leave the editor"),
    ("h", "hint", "get a hint"),
    ("↑↓", "scroll", "move through your SQL"),
    ("G", "list", "list the challenges; N opens the next"),
];
#[rustfmt::skip]
pub const START_KEYS: &[KeyDescription] = &[
    ("↑↓", "choose", "move through the menu"),
    ("Enter", "open", "go there"),
    ("Esc", "close", "close the menu"),
];
#[rustfmt::skip]
pub const SEARCH_KEYS: &[KeyDescription] = &[
    ("Enter", "play", "play the finding or the cell, beside its source"),
    ("e", "edit", "edit that line; the schedule is then played again, and the search starts anew"),
    ("r", "again", "search again, as after an edit in another window"),
    ("l", "lesson", "open the lesson on this kind of race"),
    ("w", "test", "save the finding as a regression test"),
    ("W", "page", "(Shift+w) save it as a web page, for a bug report"),
    ("Tab", "next finding", "go to the next finding"),
    ("←↑↓→", "cells", "choose a cell: ✓ showed nothing new, ✗ broke a guarantee, · was not tried"),
];

/// The keys that matter while one of a search's schedules is being played.
#[rustfmt::skip]
pub const PLAYED_KEYS: &[KeyDescription] = &[
    ("Esc", "back", "go back to the search"),
    ("←→", "step", "go back and on through the schedule"),
    ("e", "edit", "edit the source; the search then starts anew"),
    ("v", "lanes", "change between the steps and the lanes"),
    ("Enter", "inspect", "inspect the SQL statement and the job's row"),
    ("space", "run", "play on from here, or freeze"),
];

#[rustfmt::skip]
pub const SLIDE_KEYS: &[KeyDescription] = &[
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
