//! The built-in lessons, grouped into chapters for the screen's list of lessons.
//!
//! A lesson is a scenario in `scenarios/`, and the numbers in the files' names give the teaching order.
//! `assets/chapters.toml` names only the first lesson of each chapter, so a new lesson joins the chapter
//! of the one before it. A test checks that `docs/course.md` has the same chapters.

use serde::Deserialize;

use crate::format::scenario::Scenario;
use crate::format::source::Source;
use crate::util::error::Result;

pub struct Chapter {
    pub title: String,
    pub lessons: Vec<Scenario>,
}

#[derive(Deserialize)]
struct File {
    chapters: Vec<ChapterStart>,
}

#[derive(Deserialize)]
struct ChapterStart {
    title: String,
    /// The name of the chapter's first lesson.
    first: String,
}

pub fn chapters() -> Result<Vec<Chapter>> {
    let text = include_str!("../../assets/chapters.toml");
    let file: File = Source::embedded("chapters", text).toml()?;
    let mut chapters: Vec<Chapter> = Vec::new();

    for lesson in Scenario::lessons()? {
        let start = file
            .chapters
            .iter()
            .find(|start| start.first == lesson.name);
        chapters.extend(start.map(|start| Chapter {
            title: start.title.clone(),
            lessons: Vec::new(),
        }));
        if let Some(chapter) = chapters.last_mut() {
            chapter.lessons.push(lesson);
        }
    }
    Ok(chapters)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::builtin;

    #[test]
    fn every_lesson_is_in_the_chapter_that_the_course_puts_it_in() {
        let page = include_str!("../../docs/course.md");
        let sections: Vec<_> = page.split("\n## ").skip(1).collect();
        let chapters = chapters().unwrap();

        assert_eq!(chapters.len(), sections.len());
        let lessons: usize = chapters.iter().map(|chapter| chapter.lessons.len()).sum();
        assert_eq!(lessons, builtin::SCENARIOS.names().len());

        for (chapter, section) in chapters.iter().zip(sections) {
            assert_eq!(section.lines().next(), Some(chapter.title.as_str()));
            for Scenario { name, .. } in &chapter.lessons {
                assert!(section.contains(&format!("`{name}`")), "{name}");
            }
        }
    }

    /// A lesson's `about` is on screen before its first caption, so it must not hold the answer.
    #[test]
    fn every_lesson_opens_with_a_question() {
        for Scenario { name, about, .. } in Scenario::lessons().unwrap() {
            assert!(about.ends_with('?'), "{name}: {about}");
        }
    }
}
