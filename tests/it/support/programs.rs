//! Runs `explore` on real programs, in a home from [`super::app::home_with`].

use serde_json::Value;

use super::app::app;
use super::{Home, Ran, count, example, names};

/// A flag that names a program, such as `--worker`, and its command line.
pub type Program = (&'static str, String);

pub fn run(home: &Home, args: &[&str], programs: &[Program]) -> Ran {
    let programs = programs.iter().flat_map(|(flag, command)| [*flag, command]);
    let args: Vec<&str> = args.iter().copied().chain(programs).collect();
    home.run(&args)
}

pub fn explore(home: &Home, flags: &str, programs: &[Program]) -> Ran {
    let args = format!("explore d.sql --json --out races --time-limit 1h {flags}");
    run(home, &args.split_whitespace().collect::<Vec<_>>(), programs)
}

pub fn worker(arguments: &str) -> Program {
    ("--worker", app(arguments))
}

/// `tests/workers/rescuer.rs` with these arguments.
pub fn rescuer(arguments: &str) -> Program {
    ("--worker", format!("'{}' {arguments}", example("rescuer")))
}

#[track_caller]
pub fn finding_of<'a>(report: &'a Value, guarantee: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["guarantee"] == guarantee);

    finding.unwrap_or_else(|| panic!("{guarantee} is not broken in {report}"))
}

/// The flaw must be found, its scenario must play as written and break the same, and the same
/// scenario must pass once `flaw` is taken out of the commands. Returns the search's report.
#[track_caller]
pub fn finds(home: &Home, flags: &str, programs: &[Program], flaw: &str, guarantee: &str) -> Value {
    let report = explore(home, flags, programs).exits(1).json();
    if !flags.contains("--first") {
        assert_eq!(report["complete"], true, "{report}");
    }

    let scenario = finding_of(&report, guarantee)["scenario"].as_str().unwrap();
    let replay = run(home, &["run", scenario, "--json"], programs)
        .exits(1)
        .json();
    assert!(names(&replay["broken"]).contains(&guarantee), "{replay}");
    assert_eq!(replay["barriers_missed"], 0);

    let mended: Vec<_> = programs
        .iter()
        .map(|(flag, command)| (*flag, command.replace(flaw, "")))
        .collect();
    let replay = run(home, &["run", scenario], &mended).exits(0);
    assert!(
        !replay.stdout.contains("Watch what comes of it"),
        "{}",
        replay.stdout
    );

    report
}

#[track_caller]
pub fn passes(home: &Home, flags: &str, programs: &[Program]) -> Value {
    let report = explore(home, flags, programs).exits(0).json();
    assert_eq!(report["complete"], true);
    assert!(count(&report["reached"]["claims"]) > 0);
    report
}

/// A queue for `tests/workers/scripted.rs`, whose programs send only this SQL.
#[derive(Clone)]
pub struct Scripted {
    pub tables: &'static str,
    pub submit: Vec<&'static str>,
    pub claim: &'static str,
    pub on_error: &'static str,
    pub steps: Vec<&'static str>,
}

impl Scripted {
    /// A correct queue with a lease of 45 s and a token. Each job is for an order, and adds a row to a ledger.
    pub fn shop() -> Self {
        Self {
            tables: "CREATE TABLE orders (id serial PRIMARY KEY); CREATE TABLE ledger (order_id int); CREATE TABLE attempt_log (order_id int);
                CREATE TABLE work (id serial PRIMARY KEY, args jsonb, phase text DEFAULT 'new', tries int DEFAULT 0, held_by text, held_until timestamptz)",
            submit: vec!["WITH o AS (INSERT INTO orders DEFAULT VALUES RETURNING id) INSERT INTO work (args) SELECT jsonb_build_object('order', id) FROM o"],
            claim: "UPDATE work SET phase = 'busy', tries = tries + 1, held_by = '$ME', held_until = now() + '45s'
                WHERE id = (SELECT id FROM work WHERE phase = 'new' OR phase = 'busy' AND held_until < now() ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
                RETURNING id * 1000 + tries",
            on_error: "UPDATE work SET phase = CASE WHEN tries < 3 THEN 'new' ELSE 'given-up' END WHERE id * 1000 + tries = $1 AND phase = 'busy'",
            steps: vec!["WITH done AS (UPDATE work SET phase = 'over' WHERE id * 1000 + tries = $1 AND phase = 'busy' RETURNING args)
                INSERT INTO ledger SELECT (args->>'order')::int FROM done"],
        }
    }

    /// The same queue, with these steps before its own.
    pub fn after(mut self, steps: &[&'static str]) -> Self {
        self.steps.splice(..0, steps.iter().copied());
        self
    }

    pub fn programs(&self) -> Vec<Program> {
        let line = |words: &[&str]| {
            format!(
                "'{}' {}",
                example("scripted"),
                shlex::try_join(words.iter().copied()).unwrap()
            )
        };
        vec![
            ("--setup", line(&["once", self.tables])),
            ("--submit", line(&[&["once"], &self.submit[..]].concat())),
            (
                "--worker",
                line(&[&["work", self.claim, self.on_error], &self.steps[..]].concat()),
            ),
        ]
    }

    /// Searches every single deviation, with no design and with one starting job.
    pub fn explore(&self, home: &Home) -> Ran {
        let args =
            "explore --json --out races --first --depth 1 --producers 0 --stops 0 --time-limit 1h";
        run(home, &args.split(' ').collect::<Vec<_>>(), &self.programs())
    }
}
