//! Mutants are safe designs with one mistake each. Whatever `load --chaos` or a random script
//! breaks in a mutant, `explore` must break too.
//!
//! A seeded sample runs by default. `LEASELAB_MUTANTS` gives another size, `all`, or a part of their names.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::mutate::{Mutant, mutants};
use crate::support::scripts::write_scripts;
use crate::support::{BINARY, Home, Ran, design, names, project};

const SEED: u64 = 1;
const SAMPLE: usize = 6;
const SCRIPTS: usize = 40;

type Broken = BTreeSet<String>;

fn all_mutants() -> Vec<Mutant> {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let fenced = read(project("assets/designs/01-fenced.sql"));

    let mut all = mutants("fenced", &fenced);
    all.extend(mutants("attempt-fence", &read(design("attempt-fence"))));
    all
}

fn chosen_mutants() -> Vec<Mutant> {
    let mut all = all_mutants();
    let size = match std::env::var("LEASELAB_MUTANTS").as_deref() {
        Ok("all") => return all,
        Ok(choice) => match choice.parse() {
            Ok(size) => size,
            Err(_) => {
                all.retain(|mutant| mutant.name.contains(choice));
                assert!(!all.is_empty(), "no mutant's name holds `{choice}`");
                return all;
            }
        },
        Err(_) => SAMPLE,
    };

    all.shuffle(&mut ChaCha8Rng::seed_from_u64(SEED));
    all.truncate(size);
    all
}

/// Runs the binary, and presses Ctrl-C once `is_enough`.
fn run_until(home: &Home, args: &[&str], is_enough: impl Fn() -> bool) -> Ran {
    let mut child = home
        .command(BINARY)
        .args(args)
        .stdout(File::create(home.path("stdout")).unwrap())
        .stderr(File::create(home.path("stderr")).unwrap())
        .spawn()
        .unwrap();

    while child.try_wait().unwrap().is_none() {
        if is_enough() {
            kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
            break;
        }
        std::thread::park_timeout(Duration::from_millis(20));
    }

    Ran {
        code: child.wait().unwrap().code(),
        stdout: home.read("stdout"),
        stderr: home.read("stderr"),
    }
}

fn broken_in(report: &Value) -> Broken {
    names(&report["broken"])
        .into_iter()
        .map(Into::into)
        .collect()
}

fn is_refused(ran: &Ran) -> bool {
    ran.code == Some(2) && ran.stderr.contains("mutant.sql:")
}

/// `load` ends by itself even if the mutant is stuck: it gives up once no job has ended for a while.
fn broken_by_load(home: &Home) -> Broken {
    let args = "load --chaos --jobs 300 --design mutant.sql --json";
    let ran = home.run(&args.split(' ').collect::<Vec<_>>());

    if is_refused(&ran) {
        println!("`load` refuses the mutant: {}", ran.stderr.trim());
        return Broken::new();
    }
    broken_in(&ran.json())
}

/// What each random script breaks in `sql`.
fn broken_by_scripts(sql: &str) -> Vec<Broken> {
    let home = Home::new();
    home.write("mutant.sql", sql);

    let files = write_scripts(&home, SCRIPTS);
    let mut args = vec!["compare", "--json", "--design", "mutant.sql"];
    args.extend(files.iter().map(String::as_str));

    let ran = home.run(&args);
    if is_refused(&ran) {
        return Vec::new();
    }

    let report = ran.exits(0).json();
    let results = report["results"].as_array().unwrap().iter();
    results
        .map(|result| match result["refused"] {
            Value::Null => broken_in(result),
            _ => Broken::new(),
        })
        .collect()
}

/// Those of `needed` that the search does not break. `None` if `explore` rejects the mutant before
/// searching, which tells its user of the mistake but says nothing about the search.
fn missed_by_explore(home: &Home, needed: &Broken) -> Option<Broken> {
    // Each counterexample is saved when it is found, under its guarantee's name.
    let has_found_all = || {
        let saved = home.stored("scenarios");
        needed.iter().all(|guarantee| {
            let name = format!("mutant-{guarantee}");
            saved
                .iter()
                .any(|file| file.to_string_lossy().contains(&name))
        })
    };

    let args = ["explore", "mutant.sql", "--json", "--time-limit", "10m"];
    let ran = run_until(home, &args, has_found_all);
    if is_refused(&ran) {
        return None;
    }

    let report = ran.json();
    if report["happy_path"] == false {
        ran.exits(1);
        return None;
    }
    Some(needed - &broken_in(&report))
}

#[test]
fn explore_breaks_whatever_random_runs_break_in_a_mutant() {
    let mutants = chosen_mutants();
    let mut misses = Vec::new();
    let (mut harmful, mut caught) = (0, 0);
    let mut baselines = HashMap::new();

    for Mutant {
        original,
        name,
        sql,
    } in &mutants
    {
        let home = Home::new();
        home.write("mutant.sql", sql);

        // `attempt-fence` has no limit on attempts, so a poison job stalls it with or without a slip.
        let baseline = baselines
            .entry(original)
            .or_insert_with(|| broken_by_scripts(original));
        assert_eq!(baseline.len(), SCRIPTS, "the original of {name} is refused");
        let mut needed = broken_by_load(&home);
        for (broken, anyway) in broken_by_scripts(sql).iter().zip(baseline) {
            needed.extend(broken - anyway);
        }

        if needed.is_empty() {
            println!("unbroken {name}");
            continue;
        }

        harmful += 1;
        let Some(missed) = missed_by_explore(&home, &needed) else {
            println!("rejected {name}");
            continue;
        };
        if missed.is_empty() {
            caught += 1;
            println!("caught   {name}: {needed:?}");
        } else {
            println!("MISSED   {name}: {missed:?} of {needed:?}");
            misses.push(format!("{name}: {missed:?}"));
        }
    }

    println!(
        "{} mutants, {harmful} broken by chance, {caught} of those caught by the search",
        mutants.len()
    );
    assert!(misses.is_empty(), "explore missed:\n{}", misses.join("\n"));
    assert!(
        caught > 0,
        "no mutant was both broken by chance and searched, so the search was not tested"
    );
}

#[test]
fn each_kind_of_slip_is_made_once_in_each_place() {
    let sql = "-- name: claim\nUPDATE t SET a = 1 WHERE b = 2 AND (c OR d < now()) FOR UPDATE SKIP LOCKED;";
    let made: Vec<_> = mutants("t", sql).into_iter().map(|m| m.name).collect();

    assert_eq!(
        made,
        [
            "t:2 claim: without `b = 2 AND`",
            "t:2 claim: `b >= 2` for `b = 2`",
            "t:2 claim: without `AND (c OR d < now())`",
            "t:2 claim: without `c OR`",
            "t:2 claim: without `OR d < now()`",
            "t:2 claim: `d >= now()` for `d < now()`",
            "t:2 claim: without `FOR UPDATE SKIP LOCKED`",
            "t:2 claim: without `SKIP LOCKED`",
        ]
    );

    let all = all_mutants();
    let distinct: BTreeSet<_> = all.iter().map(|mutant| &mutant.sql).collect();
    println!("{} mutants", all.len());
    assert_eq!(distinct.len(), all.len());
}
