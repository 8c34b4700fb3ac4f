//! Escapes text from a trace for the formats that embed it.
//!
//! Names, captions and SQL come from whoever wrote the trace. They must not become markup or script in a
//! browser, or escape sequences in a terminal that the export is printed to.

use crate::util::text;

/// Text for an XML or HTML element or attribute.
pub fn xml(text: &str) -> String {
    html_escape::encode_quoted_attribute(&text::printable(text)).into_owned()
}

/// Serialises `value` with `\u` escapes for the characters that a terminal or an HTML parser would act
/// on. The result is safe inside a `<script>` element.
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
