//! One HTTP request to the outside service, and what the lab reads from it.
//!
//! The engine asks whether a request only reads, whether it asks for an OAuth token, and what its
//! idempotency key is. Requests often carry credentials, so the headers, the query and the raw body are
//! private to this folder. A trace gets `path` and `body_without_credentials`.

use serde_json::Value as Json;

/// Providers' names for an idempotency key, in lower case and without `-` or `_`. Any name that contains
/// "idempoten" counts too. `X-Request-Id` does not: it identifies a request in logs, and does not make the
/// service ignore a repeat.
const KEY_NAMES: [&str; 7] = [
    "paypalrequestid",
    "repeatabilityrequestid",
    "clienttoken",
    "clientrequesttoken",
    "messagededuplicationid",
    "deduplicationid",
    "dedupkey",
];

/// A field of the body is hidden if its name, written in the same way, ends with one of these.
const CREDENTIAL_NAMES: [&str; 8] = [
    "secret",
    "password",
    "apikey",
    "secretkey",
    "privatekey",
    "token",
    "assertion",
    "authorization",
];

/// It has no `Debug` outside tests, since its headers hold credentials.
#[cfg_attr(test, derive(Debug))]
pub struct Request {
    pub method: String,
    /// The path, with its query.
    pub(super) target: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Vec<u8>,
}

impl Request {
    /// The query is left off, since it may hold a credential.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// A JSON body as it is, a form as an object, and any other text as a string. An empty one is null.
    fn body(&self) -> Json {
        let is_form = self
            .header("content-type")
            .is_none_or(|kind| kind.contains("urlencoded"));

        serde_json::from_slice(&self.body).unwrap_or_else(|_| match () {
            _ if self.body.is_empty() => Json::Null,
            _ if is_form && self.body.contains(&b'=') => form(&self.body),
            _ => String::from_utf8_lossy(&self.body).into(),
        })
    }

    pub fn body_without_credentials(&self) -> Json {
        let mut body = self.body();
        hide_credentials(&mut body);
        body
    }

    /// Whether it only reads, as HTTP defines that.
    pub fn is_read(&self) -> bool {
        ["GET", "HEAD", "OPTIONS"].contains(&&*self.method)
    }

    /// Every OAuth token request names a grant type. Some providers' own variants have only the path in
    /// common.
    pub fn asks_for_token(&self) -> bool {
        let path = self.path().trim_end_matches('/').to_lowercase();

        [self.body(), self.query()]
            .iter()
            .any(|fields| fields.get("grant_type").is_some())
            || path.contains("oauth") && path.ends_with("token")
    }

    /// The key by which the service recognises a repeated request, from a header, the body or the query.
    ///
    /// `named` is the key's name if the design gives one, and then no other name counts. `a.b` means the
    /// field `b` inside the field `a`.
    pub fn idempotency_key(&self, named: Option<&str>) -> Option<String> {
        let headers = self.headers.iter().cloned().collect();
        let is_key = |name: &str| match named {
            Some(named) => name.eq_ignore_ascii_case(named),
            None => plain(name).contains("idempoten") || KEY_NAMES.contains(&&*plain(name)),
        };
        let key_in = |fields: Json| {
            let nested = named.and_then(|name| {
                name.split('.')
                    .try_fold(&fields, |outer, name| outer.get(name))
            });
            let mut all = fields.as_object()?.iter();

            match nested.or_else(|| Some(all.find(|(name, _)| is_key(name))?.1))? {
                Json::String(text) if !text.is_empty() => Some(text.clone()),
                Json::Number(number) => Some(number.to_string()),
                _ => None,
            }
        };

        [headers, self.body(), self.query()]
            .into_iter()
            .find_map(key_in)
    }

    fn query(&self) -> Json {
        form(self.target.split_once('?').unwrap_or_default().1.as_bytes())
    }
}

fn form(bytes: &[u8]) -> Json {
    form_urlencoded::parse(bytes).into_owned().collect()
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

fn hide_credentials(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(hide_credentials),
        Json::Object(fields) => {
            for (name, value) in fields {
                match CREDENTIAL_NAMES
                    .iter()
                    .any(|word| plain(name).ends_with(word))
                {
                    true => *value = "***".into(),
                    false => hide_credentials(value),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn post(target: &str, header: &str, body: &str) -> Request {
        Request {
            method: "POST".into(),
            target: target.into(),
            headers: vec![(header.into(), "k".into())],
            body: body.into(),
        }
    }

    #[test]
    fn a_key_is_found_where_providers_put_it() {
        for request in [
            post("/", "x-idempotency-key", ""),
            post("/", "PayPal-Request-Id", ""),
            post("/", "Accept", r#"{"idempotencyKey": "k"}"#),
            post("/", "Accept", "amount=1&idempotency_key=k"),
            post("/?ClientToken=k", "Accept", ""),
        ] {
            assert_eq!(
                request.idempotency_key(None).as_deref(),
                Some("k"),
                "{request:?}"
            );
        }
        assert_eq!(post("/", "X-Request-Id", "").idempotency_key(None), None);
    }

    #[test]
    fn a_design_that_names_the_key_rules_out_the_usual_ones() {
        let request = post("/", "Idempotency-Key", r#"{"order": {"ref": 7}}"#);

        assert_eq!(
            request.idempotency_key(Some("order.ref")).as_deref(),
            Some("7")
        );
        assert_eq!(request.idempotency_key(Some("reference")), None);
    }

    #[test]
    fn a_token_request_is_known_and_its_secret_is_hidden() {
        let request = post(
            "/login?api_key=1",
            "Accept",
            "grant_type=x&client_secret=hunter2",
        );

        assert!(request.asks_for_token());
        assert!(!post("/v1/tokens", "Accept", "{}").asks_for_token());
        assert_eq!(request.path(), "/login");
        assert_eq!(
            request.body_without_credentials(),
            json!({"grant_type": "x", "client_secret": "***"})
        );
    }
}
