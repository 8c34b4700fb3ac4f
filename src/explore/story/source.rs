//! Finds the line of the user's source that a real program's statement comes from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use crate::format::source::{Place, Source};

const MAX_FILES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The share of a statement's three-word phrases that a passage must hold. The rest may be values,
/// or parts that the program puts together.
const MIN_SHARE: f64 = 0.4;

const ENDINGS: [&str; 18] = [
    "py", "rb", "js", "mjs", "cjs", "ts", "go", "rs", "java", "kt", "scala", "cs", "php", "ex",
    "clj", "c", "sh", "sql",
];
/// Libraries are searched only if the user's own files do not hold the statement.
const LIBRARY_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "vendor"];

type Phrase = [String; 3];

/// Goes by a `path:line` in a comment, as sqlcommenter and Rails write it, or else by the text.
/// `design` is a file that is not the program's, and those that its commands have `named` surely are.
pub fn find(sql: &str, folder: &Path, design: Option<&Path>, named: &[PathBuf]) -> Option<Place> {
    named_in_comment(sql, folder).or_else(|| {
        let wanted: HashSet<Phrase> = phrases(sql).into_iter().map(|(_, phrase)| phrase).collect();
        let design = design.and_then(|path| path.canonicalize().ok());

        [false, true].into_iter().find_map(|in_libraries| {
            let files = source_files(folder, in_libraries)
                .filter(|file| file.path().canonicalize().ok() != design);
            best_passage(&wanted, folder, files, named)
        })
    })
}

fn named_in_comment(sql: &str, folder: &Path) -> Option<Place> {
    let (_, comments) = sql.split_once("/*").or(sql.split_once("--"))?;
    let comments = percent_decode_str(comments).decode_utf8_lossy();
    let is_part = |c: char| c.is_alphanumeric() || "./_-:".contains(c);

    comments.split(|c| !is_part(c)).find_map(|word| {
        let parts: Vec<&str> = word.split(':').collect();
        parts.windows(2).find_map(|pair| {
            let line: usize = pair[1].parse().ok()?;
            let mut paths = [pair[0], pair[0].trim_start_matches('/')]
                .into_iter()
                .map(|path| folder.join(path));
            let source = read(&paths.find(|path| path.is_file())?, folder)?;
            let offset = source
                .text
                .split_inclusive('\n')
                .take(line.checked_sub(1)?)
                .map(str::len)
                .sum();
            Some(source.at(offset))
        })
    })
}

fn read(path: &Path, folder: &Path) -> Option<std::sync::Arc<Source>> {
    let is_here = folder == Path::new(".");
    Source::read(
        path.strip_prefix(folder)
            .ok()
            .filter(|_| is_here)
            .unwrap_or(path),
    )
    .ok()
}

fn source_files(folder: &Path, in_libraries: bool) -> impl Iterator<Item = DirEntry> {
    let is_entered = move |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_built = ["target", ".git", "__pycache__"].contains(&&*name);
        !is_built && (in_libraries || !LIBRARY_FOLDERS.contains(&&*name))
    };
    let is_source = |entry: &DirEntry| {
        let ending = entry.path().extension().and_then(|ending| ending.to_str());
        ending.is_some_and(|ending| ENDINGS.contains(&ending))
            && entry
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
    };

    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    entries
        .filter_entry(is_entered)
        .flatten()
        .take(MAX_FILES)
        .filter(is_source)
}

/// The start of the passage that holds most of the phrases, which count twice in a named file. Of two that hold as many, the first.
fn best_passage(
    wanted: &HashSet<Phrase>,
    folder: &Path,
    files: impl Iterator<Item = DirEntry>,
    named: &[PathBuf],
) -> Option<Place> {
    let too_few = ((wanted.len() as f64 * MIN_SHARE) as usize).max(1);
    let mut most = 0;
    let mut best = None;

    for file in files {
        let Some(source) = read(file.path(), folder) else {
            continue;
        };
        let is_named = file
            .path()
            .canonicalize()
            .is_ok_and(|path| named.contains(&path));
        let all = phrases(&source.text);
        let hits: Vec<usize> = (0..all.len())
            .filter(|at| wanted.contains(&all[*at].1))
            .collect();

        for (number, &start) in hits.iter().enumerate() {
            let near = hits[number..]
                .iter()
                .take_while(|at| **at < start + wanted.len() * 2);
            let held = near.map(|at| &all[*at].1).collect::<HashSet<_>>().len();
            let weight = held * if is_named { 2 } else { 1 };
            if held > too_few && weight > most {
                (most, best) = (weight, Some(source.at(all[start].0)));
            }
        }
    }
    best
}

/// Each three words in a row, with the offset of the first. Numbers, one-letter words and the names
/// of placeholders are left out, since they stand for values.
fn phrases(text: &str) -> Vec<(usize, Phrase)> {
    let offset = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let is_placeholder = |word: &str| {
        let before = &text[..offset(word)];
        before.ends_with([':', '@', '$', '{']) || before.ends_with("%(")
    };
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words: Vec<&str> = words
        .filter(|word| word.len() > 1 && !word.starts_with(|c: char| c.is_ascii_digit()))
        .filter(|word| !is_placeholder(word))
        .collect();

    let phrase = |three: &[&str]| {
        (
            offset(three[0]),
            [0, 1, 2].map(|at| three[at].to_lowercase()),
        )
    };
    words.windows(3).map(phrase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRAM: &str = r#"
db.execute("UPDATE jobs SET state = 'queued' WHERE id = %s", job)
db.execute(f"""UPDATE {schema}.jobs
               SET state = 'done', ended_at = now() WHERE id = %s""", job)
db.execute("UPDATE jobs SET tries = %(tries)s, error = %(error)s, owner = %(owner)s", job)
db.execute(text("INSERT INTO log SELECT :job AS job, :note AS note, :place AS place"), job)
"#;

    fn line_of(sql: &str) -> Option<usize> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("app")).unwrap();
        std::fs::write(folder.path().join("app/work.py"), PROGRAM).unwrap();
        find(sql, folder.path(), None, &[]).map(|place| place.location().line)
    }

    #[test]
    fn a_statement_is_found_although_its_values_and_its_schema_differ() {
        assert_eq!(
            line_of("UPDATE jobs SET state = 'queued' WHERE id = 7"),
            Some(2)
        );
        assert_eq!(
            line_of("UPDATE q.jobs SET state = 'done', ended_at = now() WHERE id = $1"),
            Some(3)
        );
    }

    #[test]
    fn a_statement_is_found_although_its_placeholders_have_names() {
        assert_eq!(
            line_of("UPDATE jobs SET tries = $1, error = $2, owner = $3"),
            Some(5)
        );
        assert_eq!(
            line_of("INSERT INTO log SELECT $1 AS job, $2 AS note, $3 AS place"),
            Some(6)
        );
    }

    #[test]
    fn the_file_that_a_command_names_comes_before_another_that_is_like_it() {
        let folder = tempfile::tempdir().unwrap();
        let named = folder.path().canonicalize().unwrap().join("work.py");
        std::fs::write(folder.path().join("old.py"), PROGRAM).unwrap();
        std::fs::write(&named, format!("\n\n{PROGRAM}")).unwrap();

        let sql = "UPDATE jobs SET state = 'queued' WHERE id = 7";
        let place = find(sql, folder.path(), None, &[named]).unwrap();
        assert_eq!(place.location().line, 4);
    }

    #[test]
    fn a_statement_that_an_orm_wrote_is_found_by_its_comment_or_not_at_all() {
        let sql = r#"UPDATE "jobs" SET "locked_by" = $1, "state" = $2 WHERE "jobs"."id" = $3"#;

        assert_eq!(line_of(sql), None);
        assert_eq!(
            line_of(&format!(
                "{sql} /*source_location='app%2Fwork.py%3A3%3Ain'*/"
            )),
            Some(3)
        );
        assert_eq!(
            line_of(&format!(
                "{sql} /*application:Shop,line:/app/work.py:2:in `run'*/"
            )),
            Some(2)
        );
    }
}
