//! A route of the outside service: an HTTP method and a path, such as `POST /v1/charges`.
//!
//! The outside service is the lab's stand-in for an API that real workers call. `single_delivery`
//! counts the calls of each route separately, so a charge followed by a receipt is not taken for two
//! charges. A `*` in the path stands for any one segment, so `/orders/7/pay` and `/orders/8/pay` are
//! one route.

use std::fmt;
use std::str::FromStr;

use internment::Intern;
use serde::{Deserialize, Serialize};

const ANY: &str = "*";
const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];

/// A method and a path. It is interned, so that `Section`, which can hold one, can be `Copy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Route(Intern<String>);

impl Route {
    /// The route of a request that the design does not name. Each segment that looks like an id becomes
    /// `*`.
    pub fn of_request(method: &str, path: &str) -> Self {
        Self::with_wildcards(method, path, looks_like_id)
    }

    fn with_wildcards(method: &str, path: &str, is_wildcard: impl Fn(&str) -> bool) -> Self {
        let general = |segment| if is_wildcard(segment) { ANY } else { segment };
        let segments: Vec<_> = segments(path).map(general).collect();
        format!("{method} /{}", segments.join("/")).into()
    }

    pub fn method(self) -> &'static str {
        self.parts().0
    }

    pub fn path(self) -> &'static str {
        self.parts().1
    }

    fn parts(self) -> (&'static str, &'static str) {
        self.0.as_ref().split_once(' ').unwrap_or_default()
    }

    pub fn matches(self, method: &str, path: &str) -> bool {
        let own = || segments(self.path());

        self.method() == method
            && own().count() == segments(path).count()
            && own()
                .zip(segments(path))
                .all(|(own, other)| own == ANY || own == other)
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

fn looks_like_id(segment: &str) -> bool {
    let is_version = segment
        .strip_prefix('v')
        .is_some_and(|number| number.len() <= 3 && number.parse::<f32>().is_ok());

    !is_version
        && (segment.len() >= 24 || segment.contains(|c: char| c.is_ascii_digit() || c == '@'))
}

/// Parses a route as a design writes it. `{id}` and `:id` mean the same as `*`.
impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, path]
                if METHODS.contains(&&*method.to_uppercase())
                    && path.starts_with('/')
                    && !path.contains(['?', ',']) =>
            {
                Ok(Self::with_wildcards(
                    &method.to_uppercase(),
                    path,
                    |segment| segment.starts_with(['{', ':']),
                ))
            }
            _ => Err(format!(
                "`{}` is not a request: write a method and a path with no query, such as `POST /v1/charges` or `PUT /orders/*/paid`",
                text.trim()
            )),
        }
    }
}

impl From<String> for Route {
    fn from(text: String) -> Self {
        Self(Intern::new(text))
    }
}

impl From<Route> for String {
    fn from(route: Route) -> Self {
        route.to_string()
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_in_a_path_do_not_make_it_another_route() {
        let route = |path| Route::of_request("POST", path).to_string();

        assert_eq!(route("/v1/orders/7/pay/"), "POST /v1/orders/*/pay");
        assert_eq!(route("/v2.1/charges/ch_3Nx"), "POST /v2.1/charges/*");
        assert_eq!(route(""), "POST /");
    }

    #[test]
    fn a_written_route_matches_whole_segments() {
        let route: Route = "post /orders/{id}/pay".parse().unwrap();

        assert!(route.matches("POST", "/orders/abc/pay"));
        assert!(!route.matches("PUT", "/orders/abc/pay"));
        assert!(!route.matches("POST", "/orders/abc/pay/later"));
        assert!("/charges".parse::<Route>().is_err());
    }
}
