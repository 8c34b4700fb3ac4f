//! Bounds on input, and on how much of a statement's result a trace keeps.
//!
//! They are set well above real use. Their purpose is that a mistaken or hostile file gets a clear error,
//! and does not exhaust the memory. `docs/commands.md` lists them for users, so change both together.

pub const FILE_BYTES: u64 = 8 << 20;
/// The total size of the files that one design includes and extends.
pub const INCLUDED_BYTES: usize = 32 << 20;
pub const LINE_BYTES: usize = 256 << 10;
pub const TRACE_BYTES: u64 = 2 << 30;
/// This is far above `LINE_BYTES`, because a trace's first line holds a whole scenario and a whole
/// design.
pub const TRACE_LINE_BYTES: usize = 64 << 20;
/// The number of events in an export that draws each one.
pub const DRAWN_EVENTS: u32 = 200_000;
pub const SCRIPT_LINES: usize = 10_000;
pub const EXTENDS_DEPTH: usize = 16;
pub const WORKERS: usize = 500;
/// This is far below `WORKERS`, because each real worker is a process with several connections.
pub const REAL_WORKERS: usize = 16;
pub const NAME_CHARS: usize = 64;
pub const JOBS: u32 = 100_000;
pub const LOAD_JOBS: u32 = 10_000_000;
pub const DURATION_DAYS: i64 = 3650;
pub const MOVES_PER_LINE: u32 = 1_000_000;

/// The number of actors that may run one task, or the reaper, at once.
pub const COPIES: u8 = 4;
/// The rows of a `sql` line that its trace keeps.
pub const SQL_ROWS: usize = 1000;
/// The rows that a trace keeps in a step's `rows`.
pub const STEP_ROWS: usize = 20;
/// The values that a trace keeps of a step's `params`, and of each of its `rows`.
pub const STEP_FIELDS: usize = 64;
pub const STEP_VALUE_CHARS: usize = 500;
/// How deeply the arrays and objects in such a value may be nested.
pub const STEP_VALUE_DEPTH: usize = 32;
