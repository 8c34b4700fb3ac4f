//! What the lab stores holds no secret, and never destroys what was there.

use std::os::unix::fs::symlink;

use crate::support::app::{app, home_with};
use crate::support::{BINARY, Home, Ran};

#[test]
fn no_file_holds_the_value_of_a_variable() {
    let home = home_with("")
        .with("MAIL_LOGIN", "inherited-1234")
        .with("GITHUB_ACTIONS", "true");
    let worker = format!(
        "export KEY='typed 5678'; echo \"using $KEY and $MAIL_LOGIN\"; exec {}",
        app("work")
    );
    home.scenario("design = 'd.sql'", "spawn A");

    home.run(&["run", "s.toml", "--worker", &worker, "--trace", "t.jsonl"])
        .exits(0);
    assert!(home.read("t.jsonl").contains("using $KEY and $MAIL_LOGIN"));
    home.run(&["run", "s.toml", "--worker", "KEY='typed 5678' false"])
        .exits(2);

    for file in walkdir::WalkDir::new(home.path("")).into_iter().flatten() {
        let text = std::fs::read_to_string(file.path()).unwrap_or_default();
        assert!(
            !text.contains("typed 5678") && !text.contains("inherited-1234"),
            "{file:?}"
        );
    }
}

#[test]
fn no_trace_holds_a_value_from_an_env_file() {
    let home = home_with("");
    home.write(
        ".env.local",
        "# Mail\nnot a setting\nexport MAIL_KEY='filed 9012'\n",
    );
    home.scenario("design = 'd.sql'", "spawn A");
    let worker = format!("tail -n 1 .env.local; exec {}", app("work"));

    home.run(&["run", "s.toml", "--worker", &worker, "--trace", "t.jsonl"])
        .exits(0);
    assert!(home.read("t.jsonl").contains("MAIL_KEY='$MAIL_KEY'"));
}

#[test]
fn an_annotation_gives_the_whole_command() {
    let home = Home::new().with("GITHUB_ACTIONS", "true");
    let setup = format!(
        "KEY=typed-5678 {}/psql -c SELECT",
        crate::support::PG_BIN.display()
    );

    let ran = home.run(&[
        "run",
        "lease-race",
        "--design",
        "naive",
        "--setup",
        &setup,
        "--junit",
        "j.xml",
    ]);
    ran.exits(1)
        .says("leaselab run lease-race --design naive --setup 'KEY=$KEY ");
    assert!(home.read("j.xml").contains("--design naive --setup CMD"));
}

#[test]
fn a_write_that_fails_leaves_the_old_file_whole() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "t.jsonl"])
        .exits(0);
    home.write("page.html", "the old page");

    let script =
        "trap '' XFSZ; ulimit -f 1; exec \"$0\" export t.jsonl --format html --out page.html";
    Ran::from(
        home.command("sh")
            .args(["-c", script, BINARY])
            .output()
            .unwrap(),
    )
    .exits(3);
    assert_eq!(home.read("page.html"), "the old page");

    symlink("page.html", home.path("link.html")).unwrap();
    home.run(&[
        "export",
        "t.jsonl",
        "--format",
        "html",
        "--out",
        "link.html",
    ])
    .exits(0);
    assert!(home.read("page.html").contains("<svg") && home.path("link.html").is_symlink());
}

#[test]
fn clean_removes_the_temporary_file_of_a_killed_write() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "t.jsonl"])
        .exits(0);
    let old = home.read("t.jsonl");
    let temporary = || {
        let names = std::fs::read_dir(home.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        names
            .filter(|name| name.to_string_lossy().ends_with(".tmp"))
            .count()
    };

    home.scenario("", "spawn A\nwait 1h");
    let mut command = home.command(BINARY);
    command
        .args(["run", "s.toml", "--clock", "real", "--trace", "t.jsonl"])
        .stdout(std::process::Stdio::null());
    let mut child = command.spawn().unwrap();
    crate::support::eventually("the new trace is on record", || {
        !home.stored("unfinished").is_empty()
    });

    home.run(&["clean"]).exits(0);
    assert_eq!(temporary(), 1, "a file that is in use stays");
    child.kill().and_then(|()| child.wait()).unwrap();
    home.run(&["clean"]).exits(0).says(".tmp");
    assert_eq!((temporary(), home.read("t.jsonl")), (0, old));
}
