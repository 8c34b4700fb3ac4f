//! The search for real workers: each fault at each statement that matters, and not every order.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Instant;

use super::baseline::FailedBaseline;
use super::plan::{Options, Restoring};
use super::report::{Ending, Listener, Report};
use super::shrink::Counterexample;
use super::story::{self, Story};
use super::tally::Tally;
use crate::check::{self, Checker, Finding};
use crate::engine::proxied::{self, HealthyRun};
use crate::format::design::{Design, Mode};
use crate::format::scenario::{ActorFault, Command, Fault, Point, Scenario, Settings};
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Guarantee, Guarantees};
use crate::postgres::{Host, Lab, Target};
use crate::util::error::{Error, Result};
use crate::util::signals;

/// Each runner has two programs and a server.
const MAX_RUNNERS: usize = 4;

struct Shared<'a> {
    scenario: &'a Scenario,
    target: &'a Target,
    deadline: Instant,
    healthy: OnceLock<Option<Arc<HealthyRun>>>,
    scripts: Mutex<VecDeque<Vec<Command>>>,
    /// The findings that a second run has shown.
    confirmed: Mutex<Vec<Finding>>,
}

/// One schedule, played once; and again if it showed anything new.
struct Trial {
    script: Vec<Command>,
    events: Vec<Event>,
    again: Vec<Event>,
}

pub fn sweep(
    design: &Design,
    options: Options,
    target: &Target,
    listener: &mut impl Listener,
) -> Result<Report> {
    let design = Arc::new(design.clone());
    let scenario = Scenario::new(
        &design.name.clone(),
        design,
        Settings {
            jobs: 1,
            ..Settings::default()
        },
        Vec::new(),
    );
    let shared = Shared {
        scenario: &scenario,
        target,
        deadline: Instant::now() + options.time_limit,
        healthy: OnceLock::new(),
        scripts: Mutex::default(),
        confirmed: Mutex::default(),
    };
    let mut report = Report {
        jobs: 1,
        ending: Ending::Covered,
        ..Report::new(Restoring::ByReplay)
    };

    let outcome = std::thread::scope(|scope| {
        let (outbox, trials) = mpsc::channel();
        for number in 0..target.parallel_runs().min(MAX_RUNNERS) {
            let (outbox, shared) = (outbox.clone(), &shared);
            scope.spawn(move || {
                let done =
                    signals::block_on(signals::or_interrupted(serve(shared, number == 0, &outbox)));
                if number == 0 {
                    shared.healthy.get_or_init(|| None);
                }
                _ = done.map_err(|error| outbox.send(Err(error)));
            });
        }
        drop(outbox);

        let outcome = trials.iter().try_for_each(|trial| {
            take_in(&shared, trial?, &mut report, listener)?;
            if options.first_only && !report.broken.is_subset(&report.excused(&scenario.design)) {
                report.ending = Ending::FirstFinding;
                lock(&shared.scripts).clear();
            }
            Ok(())
        });
        if !std::mem::take(&mut *lock(&shared.scripts)).is_empty() {
            report.ending = Ending::OutOfTime;
        }
        outcome
    });

    match outcome {
        Err(Error::Interrupted(_)) => report.ending = Ending::Interrupted,
        outcome => outcome?,
    }
    if let Some(Some(healthy)) = shared.healthy.get() {
        report.failed_baseline = FailedBaseline::of(&healthy.summary, &healthy.events);
    }
    Ok(report)
}

fn lock<T>(shared: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn serve(
    shared: &Shared<'_>,
    is_first: bool,
    outbox: &mpsc::Sender<Result<Trial>>,
) -> Result<()> {
    let host = Rc::new(Host::start(shared.target, Mode::Simulated).await?);
    let mut lab = Lab::install(host, shared.scenario).await?;

    if is_first {
        let healthy;
        (lab, healthy) = proxied::watch_healthy_run(lab, shared.scenario).await?;
        if FailedBaseline::of(&healthy.summary, &healthy.events).is_none() {
            lock(&shared.scripts).extend(scripts(&healthy));
        }
        shared.healthy.get_or_init(|| Some(healthy));
    }
    let Some(healthy) = shared.healthy.wait() else {
        return Ok(());
    };

    while Instant::now() < shared.deadline {
        let Some(script) = lock(&shared.scripts).pop_front() else {
            break;
        };
        let scenario = Arc::new(shared.scenario.with_script(story::lines(&script)));
        let mut runs = [Vec::new(), Vec::new()];

        for events in &mut runs {
            let keep = |new: &[Event]| {
                events.extend_from_slice(new);
                Ok(())
            };
            (lab, _) = proxied::play(lab, &scenario, healthy, keep).await?;

            let confirmed = lock(&shared.confirmed);
            if findings(events).all(|(_, finding)| confirmed.contains(&finding)) {
                break;
            }
        }

        let [events, again] = runs;
        _ = outbox.send(Ok(Trial {
            script,
            events,
            again,
        }));
    }
    Ok(())
}

fn findings(events: &[Event]) -> impl Iterator<Item = (usize, Finding)> {
    let broken: Guarantees = events.iter().filter_map(check::broken_by).collect();
    broken
        .into_iter()
        .flat_map(|guarantee| Finding::each(events, guarantee))
}

fn take_in(
    shared: &Shared,
    trial: Trial,
    report: &mut Report,
    listener: &mut impl Listener,
) -> Result<()> {
    let design = &shared.scenario.design;
    count(design, &trial.events, &mut report.tally);
    report.unfired += u64::from(
        trial
            .events
            .iter()
            .any(|event| matches!(event.kind, EventKind::FaultUnfired { .. })),
    );
    report.abandoned += u64::from(
        trial
            .events
            .iter()
            .any(|event| event.kind == EventKind::DrainAbandoned),
    );

    for (_, finding) in findings(&trial.events) {
        report.unconfirmed.insert(finding.guarantee);
        let Some(place) = finding
            .place_in(&trial.again)
            .filter(|_| report.findings.insert(finding.clone()))
        else {
            continue;
        };

        report.broken.insert(finding.guarantee);
        lock(&shared.confirmed).push(finding.clone());

        let mut scenario = story::captioned(
            shared.scenario,
            &trial.script,
            &trial.again,
            finding.guarantee,
            place,
        );
        scenario.about += &format!(" It needs:{}", shared.target.programs.flag_names());
        scenario.pins_captions = false;
        listener.found(Counterexample {
            finding,
            scenario,
            story: Story::tell(design, &trial.again, place),
        })?;
    }

    report.unconfirmed = &report.unconfirmed - &report.broken;
    report.frontier = lock(&shared.scripts).len();
    report.states = report.tally.schedules + report.frontier as u64;
    listener.progress(report);
    Ok(())
}

fn count(design: &Design, events: &[Event], tally: &mut Tally) {
    let mut checker = Checker::new(&design.guarantees());
    for event in events {
        checker.observe(event);

        let is_stale = matches!(event.kind, EventKind::StaleWriteBlocked(_))
            || check::broken_by(event) == Some(Guarantee::NoStaleWrite);
        tally.reached.stale_attempts += u64::from(is_stale);
    }

    tally.count_events(events);
    tally.note_verdict(&checker);
    tally.count_schedule(
        events
            .iter()
            .any(|event| matches!(event.kind, EventKind::LockWait { .. })),
    );
}

/// The likeliest to break something come first: stalls, then kills, then lost replies.
fn scripts(healthy: &HealthyRun) -> Vec<Vec<Command>> {
    let (a, b) = (ActorName::nth(0), ActorName::nth(1));
    let statements: Vec<Point> = healthy
        .points
        .all()
        .iter()
        .map(|known| known.point())
        .collect();
    // Before its first statement, a worker has nothing to lose.
    let holding: Vec<&Point> = statements.iter().skip(1).collect();

    let arm = |name: &ActorName, fault, point: &Point| {
        let armed = Command::Arm(Fault::On(name.clone(), fault), name.clone(), point.clone());
        vec![
            Command::spawn(name),
            armed,
            Command::Until(name.clone(), point.clone()),
        ]
    };
    let stall = |point| {
        [
            arm(&a, ActorFault::Pause, point),
            vec![
                Command::Expire,
                Command::spawn(&b),
                Command::Until(b.clone(), Point::Work),
            ],
        ]
        .concat()
    };
    let go_on = [
        Command::fault(&a, ActorFault::Resume),
        Command::Advance(a.clone(), None),
    ];

    let mut scripts = Vec::new();
    for point in &holding {
        scripts.push([&stall(point)[..], &go_on].concat());
        scripts.push(
            [
                &stall(point)[..],
                &[Command::Advance(b.clone(), None)],
                &go_on,
            ]
            .concat(),
        );
    }
    scripts.extend(holding.iter().map(|point| arm(&a, ActorFault::Kill, point)));
    scripts.extend(statements.iter().map(|point| {
        [
            arm(&a, ActorFault::DropAck, point),
            vec![Command::Step(a.clone(), 1)],
        ]
        .concat()
    }));
    scripts
}
