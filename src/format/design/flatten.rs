//! Writes a design back as the text of a file.
//!
//! `flatten` gives one self-contained file, which traces store, and which must parse back to the same
//! design. Saved counterexamples hold a `digest` of that text, so any change to its layout makes them
//! lose their captions. The other forms are for editing, on screen and in challenges.

use std::fmt::Write;
use std::sync::Arc;

use super::definition::Design;
use super::section::Section;
use super::step::{Guard, Step};
use super::{lex, parse};
use crate::util::text;

impl Design {
    /// One section as a file would hold it.
    pub fn section_text(&self, section: Section) -> String {
        let mut out = String::new();
        if let Section::Op(op) = section
            && self.copies(op) > 1
        {
            _ = writeln!(out, "-- copies: {}", self.copies(op));
        }
        for step in self.steps(section) {
            let is_default = step.label.parse::<u32>().is_ok()
                || Step::plain(&step.text, step.place.clone()).label == step.label;
            if !is_default {
                _ = writeln!(out, "-- step: {}", step.label);
            }

            _ = match &step.guard {
                Guard::ReturnsRow => Ok(()),
                Guard::Optional => writeln!(out, "-- optional"),
                Guard::ChangesRow => writeln!(out, "-- guard"),
                Guard::Column(column) => writeln!(out, "-- guard: {column}"),
            };
            _ = writeln!(out, "{};", parse::without_annotations(&step.text));
            if let Some(rows) = &step.rows {
                _ = writeln!(out, "{rows}");
            }
        }
        out
    }

    /// A hash of the flattened design. It uses FNV-1a, not Rust's default hasher, because files store
    /// the hash and it must be the same in every build.
    pub fn digest(&self) -> String {
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        format!(
            "{:016x}",
            self.flatten().bytes().fold(0xcbf2_9ce4_8422_2325, mix)
        )
    }

    /// The whole design as one file that needs no other.
    pub fn flatten(&self) -> String {
        let written = self.as_written();
        written.text_of(written.sections.keys().copied())
    }

    /// Like [`Self::flatten`], with the schema last, so that an editor opens on the operations.
    pub fn as_editable(&self) -> String {
        let mut sections: Vec<_> = self.sections.keys().copied().collect();
        sections.sort_by_key(|section| matches!(section, Section::Schema | Section::Setup));
        self.text_of(sections.into_iter())
    }

    /// Like [`Self::as_editable`], without the comments that could give the flaw away to a student.
    pub fn as_exercise(&self, title: &str) -> String {
        let mut bare = self.clone();
        bare.title = title.into();
        for step in bare.sections.values_mut().flat_map(Arc::make_mut) {
            step.text = lex::without_comments(&step.text);
        }

        bare.as_editable()
    }

    /// This design with the queries, rules and headers of `original`, so that an edit cannot pass
    /// by weakening what it is judged by.
    pub fn judged_as(&self, original: &Self) -> Self {
        let mut design = self.clone();
        let is_judge = |section: &Section| {
            matches!(section, Section::Jobs | Section::Effects | Section::Rule(_))
        };
        for section in original.sections().filter(is_judge) {
            design
                .sections
                .insert(section, original.sections[&section].clone());
        }

        design.copies.clone_from(&original.copies);
        (design.lease, design.starts) = (original.lease, original.starts);
        design.without = original.without;
        design.promises.clone_from(&original.promises);
        design.allows.clone_from(&original.allows);
        design.waivers.clone_from(&original.waivers);
        design
    }

    fn text_of(&self, sections: impl Iterator<Item = Section>) -> String {
        let mut out = format!("-- title: {}\n", self.title);
        if !self.allows.is_empty() {
            _ = writeln!(out, "-- allows: {}", text::list(&self.allows));
        }
        if !self.waivers.is_empty() {
            _ = writeln!(out, "-- allows: {}", text::list(&self.waivers));
        }
        if !self.promises.is_empty() {
            _ = writeln!(out, "-- promises: {}", text::list(&self.promises));
        }
        if !self.without.is_empty() {
            _ = writeln!(out, "-- without: {}", text::list(self.without.iter()));
        }
        if let Some(lease) = self.lease {
            _ = writeln!(out, "-- lease: {lease}");
        }
        if let Some(starts) = self.starts {
            _ = writeln!(out, "-- starts: {starts}");
        }

        if let Some(routes) = &self.deliveries {
            _ = writeln!(out, "-- deliveries: {}", text::list(routes));
        }
        if let Some(name) = &self.idempotency_key {
            _ = writeln!(out, "-- idempotency-key: {name}");
        }
        for section in sections {
            _ = write!(out, "\n-- name: {section}\n{}", self.section_text(section));
        }
        out
    }
}
