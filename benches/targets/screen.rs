//! The screen, timed from the far side of a pseudo-terminal: emulating it is part of each figure.

use std::io::Write;
use std::time::{Duration, Instant};

use crate::support::Home;
use crate::support::pty::{DOWN, END, HOME, LEFT, Pty};
use crate::{cpu_seconds, judge, memory_mb, percentile, show};

const SIZE: (u16, u16) = (160, 45);
const UP: &str = "\x1b[A";

fn ms(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn header(screen: &vt100::Screen) -> String {
    screen.rows(0, SIZE.0).next().unwrap_or_default()
}

/// The row that the selection is on, and what it names.
fn selection(screen: &vt100::Screen) -> Option<String> {
    screen.rows(1, 8).find(|row| row.starts_with('▸'))
}

/// Lets the program run, with someone reading its terminal.
fn watch(pty: &mut Pty, span: Duration) {
    let began = Instant::now();
    while began.elapsed() < span {
        assert!(pty.read(), "the program ended:\n{}", pty.text());
        pty.raw.clear();
    }
}

/// The time from each key to the frame in which `shown` has changed.
fn key_to_frame<T: PartialEq>(
    pty: &mut Pty,
    keys: &[&str],
    shown: fn(&vt100::Screen) -> T,
) -> Vec<f64> {
    let time = |key: &&str| {
        std::thread::sleep(Duration::from_millis(7));
        pty.catch_up();
        let (before, began) = (shown(pty.parser.screen()), Instant::now());
        pty.press(key).until(|screen| shown(screen) != before);
        ms(began)
    };
    keys.iter().map(time).collect()
}

pub fn start() {
    let home = Home::new()
        .without("XDG_CACHE_HOME")
        .without("LEASELAB_PG_BIN");
    let starts: Vec<_> = (0..6)
        .map(|_| {
            let began = Instant::now();
            let mut pty = Pty::sized(&home, &[], SIZE);
            pty.see("leaselab");
            let frame = ms(began);
            pty.see("working")
                .until(|screen| !header(screen).contains(" 0.00s"));
            let moving = ms(began);
            pty.quit();
            (frame, moving)
        })
        .collect();
    let (frame, warm) = (
        percentile(starts.iter().map(|start| start.0).collect(), 100),
        percentile(starts[1..].iter().map(|start| start.1).collect(), 50),
    );
    judge(
        "first frame, slowest of six",
        format!("{frame:.0} ms"),
        "100 ms",
        frame <= 100.0,
    );
    judge(
        "moving timelines, the first time",
        format!("{:.0} ms", starts[0].1),
        "1,500 ms",
        starts[0].1 <= 1500.0,
    );
    judge(
        "moving timelines, after that",
        format!("{warm:.0} ms"),
        "500 ms",
        warm <= 500.0,
    );
}

pub fn crowd() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &[], SIZE);
    pty.see("working")
        .press(&"n".repeat(197))
        .see("of 200")
        .press("FF:supply 12ms\rC");
    watch(&mut pty, Duration::from_secs(8));
    let times = key_to_frame(
        &mut pty,
        &[[DOWN; 150], [UP; 150]].concat().repeat(3),
        selection,
    );
    let p99 = percentile(times.clone(), 99);
    judge(
        "200 busy workers under chaos, key to frame",
        format!("p50 {:.1} ms, p99 {p99:.1} ms", percentile(times, 50)),
        "16 ms",
        p99 < 16.0,
    );
    pty.press(" ").see("frozen");
    std::thread::sleep(Duration::from_secs(1));
    let before = cpu_seconds(pty.pid()).unwrap();
    std::thread::sleep(Duration::from_secs(10));
    let share = (cpu_seconds(pty.pid()).unwrap() - before) * 10.0;
    judge(
        "frozen and idle",
        format!("{share:.3}% of a core"),
        "1%",
        share < 1.0,
    );
    pty.quit();
}

pub fn long_trace() {
    let home = Home::new();
    // A real run's events, played over and over with later times and other jobs.
    home.scenario(
        "jobs = 0\nwork = \"600ms\"",
        "spawn A\n spawn B\n spawn C\n supply 400ms\n chaos on\n wait 10m",
    );
    home.run(&["run", "s.toml", "--trace", "seed"]).exits(0);
    let seed = home.trace("seed").0;
    let (body, length) = (
        &seed[1..seed.len() - 2],
        seed.last().unwrap()["t_ms"].as_i64().unwrap(),
    );
    let mut file = std::io::BufWriter::new(std::fs::File::create(home.path("long")).unwrap());
    writeln!(file, "{}", seed[0]).unwrap();
    for (seq, (round, event)) in (1..1_000_000)
        .zip((0..).flat_map(|round| body.iter().map(move |event| (round, event.clone()))))
    {
        let mut event = event;
        let fields = event.as_object_mut().unwrap();
        for (key, value) in fields.iter_mut() {
            match (key.ends_with("_ms"), value.as_i64(), value.as_str()) {
                (true, Some(time), _) => *value = (time + round * length).into(),
                (_, _, Some(job)) if key == "job_id" => {
                    *value = (job.parse::<i64>().unwrap() + round * 10_000)
                        .to_string()
                        .into()
                }
                _ => {}
            }
        }
        let (name, t) = (
            fields.remove("event").unwrap(),
            fields.remove("t_ms").unwrap(),
        );
        fields.insert("seq".into(), seq.into());
        writeln!(
            file,
            "{{\"event\":{name},{},\"t_ms\":{t}}}",
            event.to_string().trim_matches(['{', '}'])
        )
        .unwrap();
    }
    drop(file);

    let began = Instant::now();
    let mut pty = Pty::sized(&home, &["replay", "long"], SIZE);
    pty.see("replay");
    let opened = ms(began);
    judge(
        &format!(
            "1,000,000 events ({} MB): open",
            home.path("long").metadata().unwrap().len() / 1_000_000
        ),
        format!("{opened:.0} ms"),
        "2,000 ms",
        opened <= 2000.0,
    );
    let mut times = key_to_frame(
        &mut pty,
        &[HOME, END, "[", "[", "[", HOME, "]", "]", END].repeat(20),
        header,
    );
    times.extend(key_to_frame(&mut pty, &[LEFT; 50], vt100::Screen::contents));
    pty.press(&"Z".repeat(16));
    times.extend(key_to_frame(&mut pty, &[HOME, END, "["].repeat(20), header));
    let slowest = percentile(times.clone(), 100);
    judge(
        "seeks, zoomed in and fully out",
        format!(
            "p50 {:.1} ms, slowest {slowest:.1} ms",
            percentile(times, 50)
        ),
        "16 ms",
        slowest < 16.0,
    );
    let peak = memory_mb(pty.pid(), "VmHWM").unwrap_or(f64::NAN);
    judge(
        "peak memory",
        format!("{peak:.0} MB"),
        "300 MB",
        peak < 300.0,
    );
    pty.quit();
}

/// A step's time is mostly the server's, so its processes count too.
fn cpu_with_server(home: &Home, pty: &Pty) -> f64 {
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", home.server_pid())).unwrap();
    // A backend may end between the listing and the reading.
    let server: f64 = children.split_whitespace().filter_map(cpu_seconds).sum();
    assert!(server > 0.0, "the server's processor time cannot be read");
    server + cpu_seconds(pty.pid()).unwrap()
}

/// The playground at 16×, in a home of its own.
fn fast_playground() -> (Home, Pty) {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &[], SIZE);
    pty.see("working").press("FF++++");
    (home, pty)
}

pub fn soak() {
    let mut old = fast_playground();
    let memory: Vec<_> = (0..10)
        .map(|_| {
            watch(&mut old.1, Duration::from_secs(60));
            memory_mb(old.1.pid(), "VmRSS").unwrap_or(f64::NAN)
        })
        .collect();
    show(
        "the clock after ten minutes",
        header(old.1.parser.screen())
            .split_whitespace()
            .rev()
            .nth(3)
            .unwrap_or("?"),
    );
    show("megabytes after each minute", format!("{memory:.0?}"));

    // The machine's speed drifts, so the old run is set against a new one, in turns of two seconds.
    let mut new = fast_playground();
    watch(&mut new.1, Duration::from_secs(5));
    [&mut old, &mut new]
        .into_iter()
        .for_each(|(_, pty)| _ = pty.press(" ").see("frozen"));
    let turn = |(home, pty): &mut (Home, Pty)| {
        let (before, began) = (cpu_with_server(home, pty.press(" ")), Instant::now());
        let frame = percentile(key_to_frame(pty, &[DOWN, UP].repeat(50), selection), 50);
        watch(pty, Duration::from_secs(2).saturating_sub(began.elapsed()));
        let work = (cpu_with_server(home, pty) - before) / began.elapsed().as_secs_f64();
        pty.press(" ").see("frozen");
        [frame, work]
    };
    let turns: Vec<_> = (0..15).map(|_| (turn(&mut old), turn(&mut new))).collect();
    let [frames, steps] = [0, 1].map(|of| {
        percentile(
            turns.iter().map(|(old, new)| old[of] / new[of]).collect(),
            50,
        )
    });
    judge(
        "after ten minutes, against a new run",
        format!("frames {frames:.2}, steps {steps:.2}"),
        "1.2",
        frames <= 1.2 && steps <= 1.2,
    );
    [old, new].iter_mut().for_each(|(_, pty)| pty.quit());
}
