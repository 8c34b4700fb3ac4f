//! Builds a `Design` from the pieces that `split.rs` cuts a file into.
//!
//! Some comments are instructions. *Headers*, such as `-- extends: fenced`, stand before the first
//! section and apply to the whole design. *Annotations*, such as `-- name: claim` or `-- guard`, start
//! a section or apply to a statement. Every other comment is prose, so a comment that only happens to
//! start with such a word should not be an error, while a likely typo should be.
//!
//! A parent (`extends`) is parsed as a file of its own, and `File::finish` merges it in section by
//! section. `validate.rs` then checks the merged design.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use lean_string::{LeanString, ToLeanString};
use strum::IntoEnumIterator;

use super::definition::Design;
use super::lex::{self, Kind};
use super::section::Section;
use super::split::{Note, Piece, split, starts_line, statements};
use super::step::{Guard, Step, StepKind};
use super::{allows, default_schema, validate};
use crate::format::builtin;
use crate::format::source::{Place, Source};
use crate::model::{FaultKind, Guarantee, Op, Route};
use crate::util::error::{Error, Result};
use crate::util::{limits, text};

const HEADERS: [&str; 6] = ["title", "extends", "allows", "lease", "starts", "version"];
const ANNOTATIONS: [&str; 5] = ["name", "step", "guard", "optional", "include"];

impl Design {
    /// Opens the built-in of this name, or else the file at this path.
    pub fn open(name: &str) -> Result<Arc<Self>> {
        Self::parse(&builtin::DESIGNS.open(name, Some(Path::new("")))?)
    }

    pub fn read(path: &Path) -> Result<Arc<Self>> {
        Self::parse(&Source::read(path)?)
    }

    pub fn parse(source: &Arc<Source>) -> Result<Arc<Self>> {
        parse(source).map(Arc::new)
    }
}

fn parse(source: &Arc<Source>) -> Result<Design> {
    let mut design = parse_file(source, 0, &Cell::new(0))?;

    validate::check(&design, &source.at(0))?;

    design
        .sections
        .entry(Section::Schema)
        .or_insert_with(|| default_schema::steps().into());
    Ok(design)
}

fn parse_file(source: &Arc<Source>, depth: usize, bytes_read: &Cell<usize>) -> Result<Design> {
    let mut file = File {
        bytes_read,
        source,
        depth,
        own: Design::default(),
        parent: None,
        allows: Vec::new(),
        section: None,
        label: None,
        guard: None,
        last_end: 0,
    };

    for piece in split(source, true)? {
        match piece {
            Piece::Note(note) => file.note(&note)?,
            Piece::Statement(range) => file.statement(range)?,
        }
    }

    file.finish()
}

/// The parser's state for one file.
struct File<'a> {
    source: &'a Arc<Source>,
    /// How many `extends` headers led to this file.
    depth: usize,
    /// The total size of the files that the design includes and extends.
    bytes_read: &'a Cell<usize>,
    own: Design,
    parent: Option<Design>,
    /// The `allows` headers, which are parsed once all the sections are known.
    allows: Vec<(String, Place)>,
    section: Option<Section>,
    /// Annotations that wait for their statement.
    label: Option<(LeanString, Place)>,
    guard: Option<(Guard, Place)>,
    /// The offset at which the latest statement ended.
    last_end: usize,
}

impl File<'_> {
    fn note(&mut self, note: &Note) -> Result<()> {
        let place = self.source.at(note.offset);
        let in_op = matches!(self.section, Some(Section::Op(_)));
        match (note.key.as_str(), note.value) {
            ("name", Some(name)) => self.start_section(name, &place)?,
            ("include", Some(path)) => self.include(path, &place)?,
            ("step", Some(label)) if in_op => {
                if label.is_empty()
                    || !label
                        .chars()
                        .all(|c| c.is_alphanumeric() || "_-".contains(c))
                {
                    return Err(place.error("a step's name is one word, such as `-- step: write`"));
                }
                self.label = Some((label.to_lowercase().into(), place));
            }
            ("guard", column) if in_op => {
                let column = column.filter(|column| !column.is_empty());
                self.set_guard(
                    column.map_or(Guard::ChangesRow, |name| {
                        Guard::Column(name.to_lowercase().into())
                    }),
                    place,
                );
            }
            ("copies", Some(count)) if in_op && !count.contains(' ') => {
                self.set_copies(count, &place)?
            }
            ("promises" | "promise", Some(names)) => self.promise(names, &place)?,
            ("without", Some(kinds)) => self.leave_out(kinds, &place)?,
            // For this header and the next, a value that reads like a sentence is taken to be prose.
            ("deliveries", Some(list)) if list.contains(" /") || !list.contains(' ') => {
                self.expect_header("deliveries", &place)?;
                let routes = list
                    .split(',')
                    .map(str::parse::<Route>)
                    .collect::<Result<Vec<_>, String>>();
                let routes = routes.map_err(|why| place.error(why))?;
                self.own.deliveries.get_or_insert_default().extend(routes);
            }
            ("idempotency-key" | "idempotency_key", Some(name)) if !name.contains(' ') => {
                self.expect_header("idempotency-key", &place)?;
                if name.is_empty() {
                    return Err(place.error(
                        "name the header or the field, as in `-- idempotency-key: X-Order-Id`",
                    ));
                }
                self.own.idempotency_key = Some(name.into());
            }
            ("optional", None) if in_op => self.set_guard(Guard::Optional, place),
            (key, Some(value)) if self.section.is_none() && HEADERS.contains(&key) => {
                self.header(key, value, &place)?
            }
            (key @ ("extends" | "allows"), Some(_)) => {
                return Err(place.error(format!(
                    "the header `{key}` must stand before the first section"
                )));
            }
            // Any other comment is prose, unless its key is one typo away from an annotation.
            (key, value) => {
                let known = HEADERS
                    .iter()
                    .filter(|_| self.section.is_none())
                    .chain(&ANNOTATIONS);
                let is_terse =
                    value.is_none_or(|value| !value.contains(' ')) || self.section.is_none();
                let typo = known.into_iter().find(|known| {
                    let fits = value.is_some() || ["guard", "optional"].contains(known);
                    fits && strsim::damerau_levenshtein(key, known) == 1
                });
                if let Some(meant) = typo.filter(|_| is_terse) {
                    return Err(place.error(format!(
                        "unknown annotation `{key}`; did you mean `{meant}`?"
                    )));
                }
            }
        }
        Ok(())
    }

    fn expect_header(&self, key: &str, place: &Place) -> Result<()> {
        match self.section {
            Some(_) => Err(place.error(format!(
                "the header `{key}` must stand before the first section"
            ))),
            None => Ok(()),
        }
    }

    fn set_copies(&mut self, count: &str, place: &Place) -> Result<()> {
        let Some(Section::Op(op @ (Op::Reap | Op::Task(_)))) = self.section else {
            return Err(place.error("`copies` belongs in a `task` or `reap` section"));
        };
        let max = limits::COPIES;
        let count = count.parse().ok().filter(|count| (1..=max).contains(count));
        let count = count.ok_or_else(|| {
            place.error(format!(
                "`copies` is a whole number from 1 to the limit of {max}"
            ))
        })?;

        self.own.copies.insert(op, count);
        Ok(())
    }

    /// Reads a `promises` header. A comment of several words that names no guarantee is prose.
    fn promise(&mut self, names: &str, place: &Place) -> Result<()> {
        let read = |name| Guarantee::parse(name, Guarantee::built_in());
        let words = names
            .split([',', ' ', '\t'])
            .filter(|name| !name.is_empty());
        if words.clone().count() > 1
            && words.clone().all(|word| read(word).is_err())
            && read(names).is_err()
        {
            return Ok(());
        }
        self.expect_header("promises", place)?;

        let promised = read(names)
            .map(|one| vec![one])
            .or_else(|_| words.map(read).collect());
        let promised = promised.map_err(|message| place.error(message))?;
        self.own.promises.extend(
            promised
                .into_iter()
                .filter(|guarantee| Guarantee::ON_REQUEST.contains(guarantee)),
        );
        Ok(())
    }

    /// Reads a `without` header. The comment is prose if no item in it is a kind of fault or close to
    /// one.
    fn leave_out(&mut self, list: &str, place: &Place) -> Result<()> {
        let items = list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        let is_near = |word| text::nearest(word, FaultKind::iter().map(<&str>::from)).is_some();
        let is_list = |item: &str| {
            item.split_whitespace()
                .all(|word| word.parse::<FaultKind>().is_ok())
        };
        if !items.clone().any(|item| is_list(item) || is_near(item)) {
            return Ok(());
        }
        self.expect_header("without", place)?;

        let kinds = items.flat_map(str::split_whitespace).map(str::parse);
        let all = kinds.chain(self.own.without.iter().map(Ok));
        self.own.without = all
            .collect::<Result<_, String>>()
            .map_err(|why| place.error(why))?;
        Ok(())
    }

    /// A guard on the same line as the end of a statement belongs to that statement. Any other guard
    /// belongs to the next statement.
    fn set_guard(&mut self, guard: Guard, place: Place) {
        let trails = !starts_line(self.source, place.offset)
            && !self.source.text[self.last_end..place.offset].contains('\n');
        match self
            .section
            .and_then(|section| Arc::make_mut(self.own.sections.get_mut(&section)?).last_mut())
            .filter(|_| trails)
        {
            Some(step) => step.guard = guard,
            None => self.guard = Some((guard, place)),
        }
    }

    fn header(&mut self, key: &str, value: &str, place: &Place) -> Result<()> {
        match key {
            "title" => self.own.title = value.into(),
            "starts" => self.own.starts = Some(value.parse().map_err(|why| place.error(why))?),
            "lease" => {
                let lease = value.parse().map_err(|message| place.error(message))?;
                if lease == Default::default() {
                    return Err(place.error("a lease must be longer than 0s"));
                }
                self.own.lease = Some(lease);
            }
            "allows" => self.allows.push((value.into(), place.clone())),
            "extends" if self.depth >= limits::EXTENDS_DEPTH => {
                let limit = limits::EXTENDS_DEPTH;
                return Err(place.error(format!(
                    "`extends` goes deeper than the limit of {limit}; do the files form a cycle?"
                )));
            }
            "extends" => {
                let parent = builtin::DESIGNS
                    .open(value, self.source.folder())
                    .map_err(|error| place.error(error))?;
                self.count(&parent, place)?;
                self.parent = Some(parse_file(&parent, self.depth + 1, self.bytes_read)?);
            }
            _ if value.parse::<u32>().is_ok_and(|version| version > 1) => {
                return Err(
                    place.error("this design needs a newer leaselab; this one reads version 1")
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn start_section(&mut self, name: &str, place: &Place) -> Result<()> {
        self.expect_no_annotation()?;
        let section: Section = name
            .parse()
            .map_err(|message: String| place.error(message))?;
        if self.own.sections.insert(section, Arc::default()).is_some() {
            return Err(place.error(format!("the section `{section}` is given twice")));
        }
        self.section = Some(section);
        Ok(())
    }

    /// Adds a file to the total. Each counts as at least 4 KiB, so that tiny files cannot be
    /// included without limit.
    fn count(&self, read: &Source, place: &Place) -> Result<()> {
        self.bytes_read
            .update(|bytes| bytes + read.text.len().max(4096));
        if self.bytes_read.get() > limits::INCLUDED_BYTES {
            let limit = limits::INCLUDED_BYTES >> 20;
            return Err(place.error(format!(
                "the files that this design reads are over the limit of {limit} MiB in all"
            )));
        }
        Ok(())
    }

    fn include(&mut self, path: &str, place: &Place) -> Result<()> {
        let Some(section @ (Section::Schema | Section::Setup)) = self.section else {
            return Err(place.error("`include` belongs in the `schema` or `setup` section"));
        };
        let Some(folder) = self.source.folder() else {
            return Err(place.error("only a design that is a file of its own can include another"));
        };
        if !path.to_lowercase().ends_with(".sql") {
            return Err(place.error("`include` takes the path of a .sql file"));
        }
        let included = Source::read(&folder.join(path)).map_err(|error| place.error(error))?;
        self.count(&included, place)?;
        let steps = Arc::make_mut(self.own.sections.entry(section).or_default());
        steps.extend(statements(&included)?);
        if steps.iter().map(|step| step.size() as u64).sum::<u64>() > limits::FILE_BYTES {
            return Err(place.error(format!(
                "the section is larger than the limit of {} MiB",
                limits::FILE_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn statement(&mut self, range: std::ops::Range<usize>) -> Result<()> {
        let (sql, place) = (
            &self.source.text[range.clone()],
            self.source.at(range.start),
        );
        self.last_end = range.end;
        let Some(section) = self.section else {
            return Err(
                place.error("this statement is in no section; start one with `-- name: schema`, `-- name: claim`, ...")
            );
        };
        let mut step = match section {
            Section::Schema | Section::Setup => Step::plain(sql, place),
            _ => Step::with_params(sql, place)?,
        };
        let steps = Arc::make_mut(self.own.sections.entry(section).or_default());
        if let Some((label, place)) = self.label.take() {
            if steps.iter().any(|other| other.label == label) {
                return Err(place.error(format!("`{section}` already has a step named `{label}`")));
            }
            step.label = label;
        } else if matches!(step.kind, StepKind::Query | StepKind::Utility) {
            step.label = (steps.len() + 1).to_lean_string();
        }
        step.guard = self
            .guard
            .take()
            .map(|(guard, _)| guard)
            .unwrap_or_default();
        steps.push(step);
        Ok(())
    }

    fn expect_no_annotation(&self) -> Result<()> {
        let waiting = self
            .label
            .as_ref()
            .map(|(_, place)| place)
            .or(self.guard.as_ref().map(|(_, place)| place));
        waiting.map_or(Ok(()), |place| {
            Err(place.error("no statement follows this annotation; it goes above its statement"))
        })
    }

    fn finish(self) -> Result<Design, Error> {
        self.expect_no_annotation()?;
        let Self {
            mut own,
            parent,
            source,
            allows,
            ..
        } = self;
        if let Some(mut parent) = parent {
            // An inherited claim by id would bypass the new claim.
            if own.sections.contains_key(&Op::Claim.into()) {
                parent.sections.remove(&Op::ClaimById.into());
            }
            parent
                .copies
                .retain(|op, _| !own.sections.contains_key(&(*op).into()));
            own.copies.append(&mut parent.copies);
            parent.sections.append(&mut own.sections);
            own.sections = parent.sections;
            own.without = own.without.iter().chain(parent.without.iter()).collect();
            own.lease = own.lease.or(parent.lease);
            own.starts = own.starts.or(parent.starts);
            own.deliveries = own.deliveries.or(parent.deliveries);
            own.idempotency_key = own.idempotency_key.or(parent.idempotency_key);
            if allows.iter().all(|(header, _)| header.is_empty()) {
                own.allows = parent.allows;
                own.waivers = parent.waivers;
                keep_what_applies(&mut own);
            }
            // Promises are not inherited from a built-in. A later release may add one there, and that
            // must not change the verdict of a user's file.
            if parent.path.is_some() {
                own.promises.extend(parent.promises);
            }
        }
        for (header, place) in allows {
            allows::read(&header, &mut own).map_err(|message| place.error(message))?;
        }
        own.name = source.short_name();
        own.path = source.path.clone();
        if own.title.is_empty() {
            own.title = own.name.clone();
        }
        Ok(own)
    }
}

/// Drops the inherited `allows` entries that name a rule or a step which this design does not have.
fn keep_what_applies(design: &mut Design) {
    let whole = design.clone();
    let is_judged = |guarantee: Guarantee| whole.guarantee(guarantee.as_str()).is_ok();

    design.allows.retain(|guarantee| is_judged(*guarantee));
    design.waivers.retain(|waiver| {
        let has_step = waiver
            .step
            .as_ref()
            .is_none_or(|label| whole.find_step(waiver.op, label).is_some());
        is_judged(waiver.guarantee) && whole.has(waiver.op) && has_step
    });
}

/// `sql` with any comment that looks like an annotation put in parentheses. An included file may
/// have such comments, and they must stay prose once it is part of a flattened design.
pub fn without_annotations(sql: &str) -> String {
    let mut out = sql.to_owned();
    for comment in lex::lex(sql)
        .0
        .iter()
        .rev()
        .filter(|lexeme| lexeme.kind == Kind::LineComment)
    {
        if Note::parse(comment).is_some_and(|note| {
            ANNOTATIONS.contains(&note.key.as_str())
                || note.key.starts_with("promise")
                || ["without", "deliveries"].contains(&note.key.as_str())
                || note.key.starts_with("idempotency")
        }) {
            let body = comment.text.trim_end();
            let range = comment.range.start..comment.range.start + body.len();
            out.replace_range(
                range,
                &format!("-- ({})", body.trim_start_matches('-').trim()),
            );
        }
    }
    out
}
