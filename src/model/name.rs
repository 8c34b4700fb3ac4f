//! The name that a design gives to one of its tasks or rules.
//!
//! Names are normalised when they are parsed, so `Cancel-Job` and `cancel_job` are the same name.

use std::fmt;
use std::hash::{Hash, Hasher};

use internment::Intern;

use crate::util::{limits, text};

/// One lower-case word. It is interned, so that `Op` and `Guarantee`, which hold one, can be `Copy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(Intern<String>);

impl Name {
    pub fn parse(word: &str) -> Result<Self, String> {
        let is_word = word.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && word
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c));

        if !is_word {
            return Err(format!(
                "`{}` is not a name: use one word of letters, digits and `_`",
                text::clip(word, 40)
            ));
        }
        if word.chars().count() > limits::NAME_CHARS {
            return Err(format!(
                "this name is longer than the limit of {} characters",
                limits::NAME_CHARS
            ));
        }
        Ok(Self(Intern::new(word.to_lowercase().replace('-', "_"))))
    }

    pub fn as_str(self) -> &'static str {
        self.0.as_ref()
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
