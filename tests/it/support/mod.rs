//! A home folder of its own for each test, and ways to read what the binary did there.

pub mod app;
pub mod challenges;
pub mod example_worker;
pub mod programs;
pub mod pty;
pub mod random_programs;
pub mod scripts;
pub mod search;
pub mod server;
pub mod solutions;
pub mod tutorial;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_leaselab");
/// The limit on any one wait. Only a failing test reaches it.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const OWN_TABLE_DESIGNS: [&str; 5] = [
    "attempt-fence",
    "state-only",
    "visibility-timeout",
    "late-failure",
    "list-then-rescue",
];

/// Found once, the way that the program finds it.
pub static PG_BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut doctor = Command::new(BINARY);
    doctor
        .args(["doctor", "--json"])
        .env_remove("LEASELAB_DATABASE_URL")
        .env("XDG_CACHE_HOME", cache())
        .env("XDG_STATE_HOME", cache());
    Ran::from(doctor.output().unwrap()).exits(0).json()["pg_bin"]
        .as_str()
        .unwrap()
        .into()
});

fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The path of a built example. `cargo test` builds them, but `cargo test --test it` does not.
#[track_caller]
pub fn example(name: &str) -> String {
    let path = Path::new(BINARY).with_file_name("examples").join(name);
    assert!(path.is_file(), "run `cargo build --examples` first");
    path.display().to_string()
}

pub fn design(name: &str) -> String {
    project(&format!("tests/designs/{name}.sql"))
}

/// Polls for something outside this process that gives no signal when it happens.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "this never happened: {what}");
        std::thread::park_timeout(Duration::from_millis(5));
    }
}

pub struct Home {
    dir: TempDir,
    env: Vec<(&'static str, OsString)>,
}

impl Home {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("home-")
            .tempdir_in("/tmp")
            .unwrap();
        // Under root the server runs as someone else, who must be able to get to its folder.
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(dir.path().join("tmp")).unwrap();
        let mut env = vec![
            ("HOME", dir.path().into()),
            ("TMPDIR", dir.path().join("tmp").into()),
            ("XDG_CACHE_HOME", cache().into()),
        ];
        env.extend([
            ("LEASELAB_PG_BIN", PG_BIN.clone().into()),
            ("TERM", "xterm-256color".into()),
            ("PATH", std::env::var_os("PATH").unwrap()),
        ]);
        Self { dir, env }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self = self.without(name);
        self.env.push((name, value.into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.retain(|(known, _)| *known != name);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .current_dir(self.dir.path());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(BINARY).args(args).output().unwrap().into()
    }

    /// Writes `s.toml` from its other keys and a script with a line on each line.
    pub fn scenario(&self, keys: &str, script: &str) {
        let lines: Vec<_> = script
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        self.write(
            "s.toml",
            format!(
                "{keys}\nscript = {}\n",
                serde_json::to_string_pretty(&lines).unwrap()
            ),
        );
    }

    /// Runs a script, which must give the same trace each time and exit with 0.
    #[track_caller]
    pub fn play(&self, keys: &str, script: &str) -> Trace {
        self.scenario(keys, script);
        let report = self
            .run(&[
                "run", "s.toml", "--trace", "t.jsonl", "--repeat", "5", "--json",
            ])
            .exits(0)
            .json();
        assert_eq!(report["distinct_traces"], 1);
        self.trace("t.jsonl")
    }

    pub fn trace(&self, path: impl AsRef<Path>) -> Trace {
        Trace(
            fs::read_to_string(self.dir.path().join(path))
                .unwrap()
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect(),
        )
    }

    /// The files in a folder of the state folder, oldest first.
    pub fn stored(&self, folder: &str) -> Vec<PathBuf> {
        let folder = self.path(".local/state/leaselab").join(folder);
        // The program makes the folder when it first has something to store.
        let mut files = if folder.exists() {
            list(&folder)
        } else {
            Vec::new()
        };
        files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
        files
    }

    pub fn temporary_folders(&self) -> Vec<PathBuf> {
        list(&self.path("tmp"))
    }

    /// The process id of the one private server that is running here.
    pub fn server_pid(&self) -> nix::unistd::Pid {
        let pid =
            fs::read_to_string(self.temporary_folders()[0].join("data/postmaster.pid")).unwrap();
        nix::unistd::Pid::from_raw(pid.lines().next().unwrap().parse().unwrap())
    }
}

fn list(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(!words.is_empty(), "any output holds the empty string");
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The report of a `--json` command, which must have broken these guarantees and no others.
    #[track_caller]
    pub fn breaks(self, expected: &[&str]) -> Value {
        let report = self.exits(i32::from(!expected.is_empty())).json();
        assert_eq!(names(&report["broken"]), expected, "{report}");
        report
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }
}

pub fn names(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap())
        .collect()
}

/// The built-in `scenarios` or `designs`.
pub fn listed(home: &Home, kind: &str) -> Vec<Value> {
    let list = home.run(&["list", "--json"]).exits(0).json();
    let items = list[kind].as_array().unwrap().clone();
    assert!(items.len() >= 10, "too few {kind} in {list}");
    items
}

/// A count in a report. A field that is missing fails here, where `!= 0` would pass.
#[track_caller]
pub fn count(field: &Value) -> u64 {
    field.as_u64().expect("the report has no such count")
}

/// Edits that fail if the text to replace is not there, so that no test runs on unedited input.
pub trait MustReplace {
    fn must_replace(&self, old: &str, new: &str) -> String;
    fn must_replace_first(&self, old: &str, new: &str) -> String;
}

impl MustReplace for str {
    #[track_caller]
    fn must_replace(&self, old: &str, new: &str) -> String {
        assert!(self.contains(old), "no {old:?} in:\n{self}");
        self.replace(old, new)
    }

    #[track_caller]
    fn must_replace_first(&self, old: &str, new: &str) -> String {
        assert!(self.contains(old), "no {old:?} in:\n{self}");
        self.replacen(old, new, 1)
    }
}

pub struct Trace(pub Vec<Value>);

impl Trace {
    /// The events that have all the fields of `pattern`.
    pub fn all(&self, pattern: Value) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|event| matches(event, &pattern))
            .collect()
    }

    #[track_caller]
    pub fn one(&self, pattern: Value) -> &Value {
        match self.all(pattern.clone())[..] {
            [event] => event,
            ref found => panic!("{} events match {pattern} in:\n{self}", found.len()),
        }
    }

    #[track_caller]
    pub fn has_in_order(&self, patterns: &[Value]) {
        let mut events = self.0.iter();
        for pattern in patterns {
            assert!(
                events.any(|event| matches(event, pattern)),
                "no {pattern} at its place in:\n{self}"
            );
        }
    }

    /// What the operator's statements gave.
    pub fn results(&self) -> Vec<&str> {
        self.all(serde_json::json!({"event": "step", "op": "sql"}))
            .iter()
            .map(|step| step["result"].as_str().unwrap())
            .collect()
    }

    /// What happened, apart from how the commands were phrased.
    pub fn story(&self) -> Vec<Value> {
        let is_story = |event: &&Value| {
            !["run_started", "command", "command_cut"].contains(&event["event"].as_str().unwrap())
        };
        let mut story: Vec<_> = self.0.iter().filter(is_story).cloned().collect();
        story
            .iter_mut()
            .for_each(|event| event["seq"] = Value::Null);
        story
    }
}

impl std::fmt::Display for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0
            .iter()
            .skip(1)
            .try_for_each(|event| writeln!(f, "{event}"))
    }
}

fn matches(event: &Value, pattern: &Value) -> bool {
    pattern
        .as_object()
        .unwrap()
        .iter()
        .all(|(key, value)| event[key] == *value)
}
