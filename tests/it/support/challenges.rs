//! Lists challenges, and hands in answers to them.

use serde_json::Value;

use super::{Home, Ran};

pub fn listed(home: &Home, kind: &str) -> Vec<Value> {
    let list = home.run(&["list", "--json"]).exits(0).json();
    let mut challenges = list["challenges"].as_array().unwrap().clone();

    challenges.retain(|challenge| challenge["kind"] == kind);
    challenges
}

pub fn check(home: &Home, challenge: &str, answer: &str) -> Ran {
    home.write("answer", answer);
    home.run(&["challenge", challenge, "--check", "answer", "--json"])
}
