//! Follows a tutorial page as its reader would, and checks the output that the page shows.
//!
//! | Code block | The test |
//! | --- | --- |
//! | `console` | Runs each `$` line, whose output must be the lines below it. `…` stands for any text, and alone on a line for any lines. |
//! | Any block with `title="FILE"` | Writes that file. If the block is a `diff`, its `-` lines are replaced with its `+` lines. |
//! | Any other | Skips it: it installs something, or opens the screen |

use std::fs;
use std::path::Path;

use super::{BINARY, Home, project};

/// `folders` come first on the reader's path.
pub fn follow(page: &str, home: Home, folders: &[&Path]) {
    let page = fs::read_to_string(project(page)).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let folders = folders.iter().copied().chain(Path::new(BINARY).parent());
    let folders = folders.map(Into::into).chain(std::env::split_paths(&path));
    let home = home.with("PATH", std::env::join_paths(folders).unwrap());
    let (mut status, mut commands) = (0, 0);

    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        match (info.split('"').nth(1), info) {
            (Some(file), _) if info.starts_with("diff") => {
                home.write(file, edited(&home.read(file), body))
            }
            (Some(file), _) => home.write(file, body),
            (None, "console") => {
                for entry in format!("\n{}", body.replace("\\\n", ""))
                    .split("\n$ ")
                    .skip(1)
                {
                    let (command, expected) = entry.split_once('\n').unwrap_or((entry, ""));
                    status = run(&home, command, status, expected);
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    assert!(commands > 0, "the page shows no command");
}

/// Returns the exit code. `last_status` is what `$?` holds.
fn run(home: &Home, command: &str, last_status: i32, expected: &str) -> i32 {
    let script = format!("exec 2>&1; (exit {last_status}); {command}");
    let output = home.command("sh").args(["-c", &script]).output().unwrap();
    let (text, status) = (
        String::from_utf8(output.stdout).unwrap(),
        output.status.code().unwrap(),
    );

    assert!(status < 2, "`{command}` exited with {status}:\n{text}");
    assert!(
        shows(expected, &text),
        "`{command}` printed:\n{text}\nThe page shows:\n{expected}"
    );
    status
}

fn edited(text: &str, diff: &str) -> String {
    let side = |sign| {
        let lines = diff
            .lines()
            .filter_map(|line| line.strip_prefix([sign, ' ']));
        lines.collect::<Vec<_>>().join("\n")
    };
    assert_eq!(text.matches(&side('-')).count(), 1, "{diff}");
    text.replace(&side('-'), &side('+'))
}

pub fn shows(expected: &str, text: &str) -> bool {
    fn lines_match(expected: &[&str], lines: &[&str]) -> bool {
        match expected {
            [] => lines.is_empty(),
            ["…", rest @ ..] => (0..=lines.len()).any(|skip| lines_match(rest, &lines[skip..])),
            [first, rest @ ..] => {
                lines.first().is_some_and(|line| line_matches(first, line))
                    && lines_match(rest, &lines[1..])
            }
        }
    }
    fn line_matches(expected: &str, line: &str) -> bool {
        let Some((start, rest)) = expected.split_once('…') else {
            return expected == line;
        };
        line.strip_prefix(start).is_some_and(|line| {
            (0..=line.len())
                .filter_map(|skip| line.get(skip..))
                .any(|line| line_matches(rest, line))
        })
    }
    fn lines(text: &str) -> Vec<&str> {
        text.trim_end().lines().map(str::trim_end).collect()
    }

    lines_match(&lines(expected), &lines(text))
}
