//! Parses an HTTP request from the bytes that have arrived so far, or says why it cannot yet.
//!
//! A run repeats only if the lab moves a program's bytes at moments of its own choosing. An HTTP server
//! library would read the socket by itself, so `port.rs` does the reading and calls `read_request`.

use httparse::{EMPTY_HEADER, Status};

use super::request::Request;

const MAX_HEADERS: usize = 128;

/// Why there is no request yet.
#[derive(Debug, PartialEq)]
pub enum Unfinished {
    Partial,
    /// The client has sent `Expect: 100-continue`, and sends its body once it is told to.
    AwaitsGoAhead,
    Malformed,
}

pub fn read_request(bytes: &[u8]) -> Result<Request, Unfinished> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let rest = &bytes[whole(head.parse(bytes))?..];

    let header = |header: &httparse::Header| {
        let value = String::from_utf8_lossy(header.value);
        (header.name.to_owned(), value.trim().to_owned())
    };
    let mut request = Request {
        method: head.method.unwrap_or_default().into(),
        target: head.path.unwrap_or_default().into(),
        headers: head.headers.iter().map(header).collect(),
        body: Vec::new(),
    };

    let body = match (
        request.header("transfer-encoding"),
        request.header("content-length"),
    ) {
        (Some(_), _) => join_chunks(rest),
        (None, length) => {
            let length = length
                .map_or(Ok(0), str::parse)
                .or(Err(Unfinished::Malformed))?;
            rest.get(..length).map(Vec::from).ok_or(Unfinished::Partial)
        }
    };
    request.body = body.map_err(|why| match why {
        Unfinished::Partial if request.header("expect").is_some() => Unfinished::AwaitsGoAhead,
        why => why,
    })?;
    Ok(request)
}

/// The last chunk is empty, and may be followed by more headers, which are called trailers.
fn join_chunks(mut rest: &[u8]) -> Result<Vec<u8>, Unfinished> {
    let mut body = Vec::new();

    loop {
        let (start, length) = whole(httparse::parse_chunk_size(rest))?;
        rest = &rest[start..];
        if length == 0 {
            return whole(httparse::parse_headers(
                rest,
                &mut [EMPTY_HEADER; MAX_HEADERS],
            ))
            .map(|_| body);
        }

        let (chunk, after) = rest
            .split_at_checked(length as usize)
            .ok_or(Unfinished::Partial)?;
        body.extend_from_slice(chunk);
        rest = after.get("\r\n".len()..).ok_or(Unfinished::Partial)?;
    }
}

fn whole<T, E>(parsed: Result<Status<T>, E>) -> Result<T, Unfinished> {
    match parsed {
        Ok(Status::Complete(value)) => Ok(value),
        Ok(Status::Partial) => Err(Unfinished::Partial),
        Err(_) => Err(Unfinished::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_whole_at_its_last_byte_and_no_sooner() {
        let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n5;x=y\r\n0\r\n\r\n\r\n0\r\n";
        for (text, body) in [
            ("GET / HTTP/1.1\r\n\r\n".to_owned(), ""),
            ("PUT / HTTP/1.1\r\ncontent-length: 2\r\n\r\nab".into(), "ab"),
            (format!("{chunked}\r\n"), "ab0\r\n\r\n"),
            (format!("{chunked}Checksum: 7\r\n\r\n"), "ab0\r\n\r\n"),
        ] {
            let bytes = text.as_bytes();

            assert_eq!(read_request(bytes).unwrap().body, body.as_bytes());
            for end in 0..bytes.len() {
                assert_eq!(
                    read_request(&bytes[..end]).err(),
                    Some(Unfinished::Partial),
                    "{end} of {text}"
                );
            }
        }
    }
}
