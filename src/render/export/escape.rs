//! Makes a user's text safe inside each format.

use crate::util::text;

/// Text for an XML or HTML element or attribute.
pub fn xml(text: &str) -> String {
    html_escape::encode_quoted_attribute(&text::printable(text)).into_owned()
}

/// JSON in which no character can mean anything to a terminal or to an HTML parser.
pub fn inert_json(value: &serde_json::Value) -> String {
    let mut out = String::new();
    for c in value.to_string().chars() {
        match c {
            '<' | '>' | '&' | '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' => {
                out += &format!("\\u{:04x}", u32::from(c))
            }
            c => out.push(c),
        }
    }
    out
}
