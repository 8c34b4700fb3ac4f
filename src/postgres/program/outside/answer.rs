//! The HTTP response that a program gets from the outside service.
//!
//! The caller picks one of the lab's own (`usual`, `json` or `unavailable`) or gets one from `Mock::ask`,
//! and sends it with `Call::reply`.

use serde_json::json;

use super::request::Request;

/// A whole HTTP response. The connection closes after it.
#[derive(Clone)]
pub struct Answer(pub(super) Vec<u8>);

impl Answer {
    /// What a client most likely expects: a token if it asked for one, and otherwise an `id`.
    pub fn usual(request: &Request, id: &str) -> Self {
        Self::json(
            &match request.asks_for_token() {
                true => {
                    json!({"access_token": "leaselab", "token_type": "Bearer", "expires_in": 3600})
                }
                false => json!({"id": id}),
            }
            .to_string(),
        )
    }

    pub fn json(body: &str) -> Self {
        Self::with_status("200 OK", body)
    }

    pub fn unavailable() -> Self {
        Self::with_status("503 Service Unavailable", "{}")
    }

    fn with_status(status: &str, body: &str) -> Self {
        let length = body.len();
        Self(format!("HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").into())
    }

    /// Whether its status says that the service has done what was asked.
    pub fn is_success(&self) -> bool {
        matches!(self.0.get("HTTP/1.1 ".len()), Some(b'2' | b'3'))
    }
}
