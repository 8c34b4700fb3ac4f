//! Seeded random scripts: `fenced` survives them all, and the same ones catch `naive`.

use crate::support::scripts::write_scripts;
use crate::support::{Home, count, names};

const SCRIPTS: usize = 150;

#[test]
fn fenced_survives_the_scripts_that_catch_naive() {
    let home = Home::new();
    let files = write_scripts(&home, SCRIPTS);

    let args = [
        "compare", "--json", "--design", "fenced", "--design", "naive",
    ]
    .into_iter()
    .chain(files.iter().map(String::as_str));
    let report = home.run(&args.collect::<Vec<_>>()).exits(0).json();
    let (fenced, naive): (Vec<_>, Vec<_>) = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .partition(|result| result["design"] == "fenced");
    assert_eq!(fenced.len(), SCRIPTS);
    for (result, file) in fenced.iter().zip(&files) {
        assert_eq!(
            result["broken"],
            serde_json::json!([]),
            "{result}\n{}",
            home.read(file)
        );
    }
    assert!(
        fenced
            .iter()
            .filter(|result| count(&result["stale_writes_blocked"]) > 0)
            .count()
            > SCRIPTS / 4
    );
    assert!(
        naive
            .iter()
            .filter(|result| names(&result["broken"]).contains(&"single_effect"))
            .count()
            > SCRIPTS / 10
    );
}
