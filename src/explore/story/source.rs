//! Finds the line of the user's source that a real program's statement comes from.
//!
//! `Sources::read` collects the source files that the programs' commands lead to. `Sources::find` then
//! tries a `path:line` in the statement's comment, the sender's call stack (`stack.rs`), and last a search
//! for the text. The source seldom holds a statement exactly as it was sent, so that search compares
//! *phrases* of three words, with the values left out. A weak match gives no line, which is better than a
//! wrong one.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use crate::format::design::lex;
use crate::format::source::{Place, Source};

const MAX_BINARY_BYTES: u64 = 64 << 20;
/// How far from a call its SQL may be written.
const NEARBY_BYTES: usize = 300;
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

/// The source files in a folder that the programs can have run.
pub struct Sources {
    folder: PathBuf,
    own: Vec<File>,
}

struct File {
    source: Arc<Source>,
    phrases: Vec<(usize, Phrase)>,
    /// One of the programs' commands names this file, so it has surely run.
    is_named: bool,
}

impl Sources {
    /// Reads the source files in `folder`. `words` are the words of the programs' commands. The `design`
    /// file is left out, because its SQL is not the programs'.
    pub fn read(folder: &Path, words: &[String], design: Option<&Path>) -> Self {
        let named: Vec<_> = words
            .iter()
            .filter_map(|word| folder.join(word).canonicalize().ok())
            .filter(|path| path.is_file())
            .collect();
        let design = design.and_then(|path| path.canonicalize().ok());
        let paths =
            source_files(folder, false).filter(|file| file.path().canonicalize().ok() != design);
        let files = paths.filter_map(|file| {
            let is_named = file
                .path()
                .canonicalize()
                .is_ok_and(|path| named.contains(&path));
            Some(File::new(read(file.path(), folder)?, is_named))
        });
        Self {
            folder: folder.into(),
            own: reachable(files.collect(), words, &named, folder),
        }
    }

    /// Where `sql` is written. It tries a `path:line` in a comment, as sqlcommenter and Rails write it,
    /// then the sender's `callers`, then the text of the user's files, and then that of libraries.
    pub fn find(&self, sql: &str, callers: &[Place]) -> Option<Place> {
        let wanted = wanted(sql);
        // A caller may be a helper that is handed its SQL. The line to show is then where that is written.
        let holds_sql = |caller: &&Place| {
            let text = &caller.source.text;
            let nearby = &text[text.floor_char_boundary(caller.offset.saturating_sub(NEARBY_BYTES))
                ..text.floor_char_boundary(caller.offset + NEARBY_BYTES)];
            phrases(nearby)
                .iter()
                .any(|(_, phrase)| wanted.contains(phrase))
        };
        let in_libraries = || {
            let files = source_files(&self.folder, true).filter(|file| {
                file.path()
                    .iter()
                    .any(|part| LIBRARY_FOLDERS.iter().any(|name| part == *name))
            });
            best_passage(
                &wanted,
                files.filter_map(|file| Some(File::new(read(file.path(), &self.folder)?, false))),
            )
        };

        named_in_comment(sql, &self.folder)
            .or_else(|| {
                callers
                    .iter()
                    .take(3)
                    .find(holds_sql)
                    .or(callers.first())
                    .cloned()
            })
            .or_else(|| best_passage(&wanted, self.own.iter()))
            .or_else(in_libraries)
    }

    /// Like [`Self::find`], but quick, since it leaves the libraries out.
    pub fn find_in_own_files(&self, sql: &str) -> Option<Place> {
        named_in_comment(sql, &self.folder).or_else(|| best_passage(&wanted(sql), self.own.iter()))
    }

    /// The only line that holds the path of a request such as `POST /v1/charges`.
    pub fn find_request(&self, request: &str) -> Option<Place> {
        let path = request
            .split([' ', '*'])
            .nth(1)
            .filter(|path| path.len() > 3)?;
        let mut places = self.own.iter().flat_map(|file| {
            file.source
                .text
                .match_indices(path)
                .map(|(offset, _)| file.source.at(offset))
        });
        places.next().filter(|_| places.next().is_none())
    }
}

impl File {
    fn new(source: Arc<Source>, is_named: bool) -> Self {
        Self {
            phrases: phrases(&source.text),
            source,
            is_named,
        }
    }
}

/// Keeps the files that a command names, and those whose name appears in a kept file or in a binary that a
/// command names. An unused copy such as `worker_old.py` drops out. If the commands lead to no source at
/// all, as with `make run`, every file is kept.
fn reachable(mut left: Vec<File>, words: &[String], named: &[PathBuf], folder: &Path) -> Vec<File> {
    let seeds = named
        .iter()
        .cloned()
        .chain([folder.join("package.json")])
        .filter(|path| {
            path.metadata()
                .is_ok_and(|file| file.len() <= MAX_BINARY_BYTES)
        });
    let mut names: HashSet<String> = words.iter().flat_map(|word| lex::words(word)).collect();
    let mut in_binaries = HashSet::new();
    for bytes in seeds.filter_map(|path| std::fs::read(path).ok()) {
        match String::from_utf8(bytes) {
            Ok(text) => names.extend(lex::words(&text)),
            // A binary holds a great many words, so there the name must have its ending too.
            Err(binary) => {
                let parts = binary
                    .as_bytes()
                    .split(|byte| !byte.is_ascii_alphanumeric() && !b"_-.".contains(byte));
                in_binaries.extend(
                    parts
                        .filter(|part| part.contains(&b'.'))
                        .map(|part| String::from_utf8_lossy(part).into_owned()),
                );
            }
        }
    }

    let mut kept = Vec::new();
    loop {
        let is_reached = |file: &mut File| {
            let path = Path::new(&file.source.name);
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            file.is_named
                || ["index", "__init__", "mod"].contains(&&*stem)
                || lex::words(&stem).all(|word| names.contains(&word))
                || in_binaries
                    .iter()
                    .any(|name: &String| name.starts_with(&*file_name))
        };
        let reached: Vec<_> = left.extract_if(.., is_reached).collect();
        if reached.is_empty() {
            return if kept.is_empty() { left } else { kept };
        }
        names.extend(
            reached
                .iter()
                .flat_map(|file| lex::words(&file.source.text)),
        );
        kept.extend(reached);
    }
}

fn wanted(sql: &str) -> HashSet<Phrase> {
    phrases(sql).into_iter().map(|(_, phrase)| phrase).collect()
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
            source.at_line(line)
        })
    })
}

fn read(path: &Path, folder: &Path) -> Option<Arc<Source>> {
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

/// The start of the passage that holds the most of the `wanted` phrases. They count twice in a file that a
/// command names. In a tie, the first passage wins.
fn best_passage(
    wanted: &HashSet<Phrase>,
    files: impl Iterator<Item = impl Borrow<File>>,
) -> Option<Place> {
    let too_few = ((wanted.len() as f64 * MIN_SHARE) as usize).max(1);
    let mut most = 0;
    let mut best = None;

    for file in files {
        let File {
            source,
            phrases: all,
            is_named,
        } = file.borrow();
        let hits: Vec<usize> = (0..all.len())
            .filter(|at| wanted.contains(&all[*at].1))
            .collect();

        for (number, &start) in hits.iter().enumerate() {
            let near = hits[number..]
                .iter()
                .take_while(|at| **at < start + wanted.len() * 2);
            let held = near.map(|at| &all[*at].1).collect::<HashSet<_>>().len();
            let weight = held * if *is_named { 2 } else { 1 };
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
        Sources::read(folder.path(), &[], None)
            .find(sql, &[])
            .map(|place| place.location().line)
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
    fn a_file_that_no_command_leads_to_is_never_named() {
        let folder = tempfile::tempdir().unwrap();
        let named = folder.path().canonicalize().unwrap().join("work.py");
        let only_in_old = "db.execute('DELETE FROM archive WHERE ended_at < now()')";
        std::fs::write(
            folder.path().join("old.py"),
            format!("{PROGRAM}{only_in_old}"),
        )
        .unwrap();
        std::fs::write(&named, format!("\n\n{PROGRAM}")).unwrap();

        let sources = Sources::read(folder.path(), &["python".into(), "work.py".into()], None);
        let sql = "UPDATE jobs SET state = 'queued' WHERE id = 7";
        let place = sources.find(sql, &[]).unwrap();
        assert_eq!(place.location().line, 4);
        assert!(
            sources
                .find("DELETE FROM archive WHERE ended_at < now()", &[])
                .is_none()
        );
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
