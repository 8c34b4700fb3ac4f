//! Answers to the mend challenges. Judging one takes a whole search.

use crate::support::challenges::{check, listed};
use crate::support::{Home, project, solutions};

#[test]
fn each_mend_is_won_by_its_fix_and_not_by_doing_nothing() {
    let home = Home::new();
    let challenges = listed(&home, "mend");
    assert!(challenges.len() >= 6);

    for challenge in challenges {
        let name = challenge["name"].as_str().unwrap();
        let design = solutions::unmended(&home, name);

        assert_eq!(
            check(&home, name, &design).exits(1).json()["won"],
            false,
            "{name}"
        );
        assert_eq!(
            check(&home, name, &solutions::mended(name, &design))
                .exits(0)
                .json()["won"],
            true,
            "{name}"
        );
    }
}

/// The part of each file's name before the dot is its challenge.
#[test]
fn each_sample_answer_is_judged_as_it_says() {
    let home = Home::new();
    let answers = std::fs::read_dir(project("tests/cases/answers")).unwrap();
    let answers: Vec<_> = answers.map(|entry| entry.unwrap().path()).collect();
    assert!(answers.len() >= 17);

    for path in answers {
        let name = path.file_name().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        let wins = text.contains("-- Wins: yes");

        let ran = check(&home, name.split('.').next().unwrap(), &text);
        assert_eq!(
            ran.code,
            Some(i32::from(!wins)),
            "{name}: {}{}",
            ran.stdout,
            ran.stderr
        );
        assert_eq!(ran.json()["reason"].is_string(), !wins, "{name}");
    }
}
