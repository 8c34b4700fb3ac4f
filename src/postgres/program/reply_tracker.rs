//! Tells when the server has finished answering a batch, from the tags of the messages in both directions.
//!
//! Waiting for `ReadyForQuery` is not enough. A batch that ends with `Flush` never gets one, so its answers
//! must be counted. After an error the server skips messages until the next `Sync`, and during
//! `COPY FROM STDIN` it waits for the client. A `Link` calls `start_next` for each batch, and then reports
//! every message that it sends or receives.

/// One batch, from its first message to the last answer that the server owes for it.
#[derive(Default)]
pub struct ReplyTracker {
    /// The `Parse`, `Bind`, `Describe`, `Execute` and `Close` messages that are unanswered.
    requests: usize,
    /// The tag of the last `Query`, `FunctionCall`, `Sync` or `Flush` that the server will act on.
    ending: Option<u8>,
    /// How many `CopyDone` or `CopyFail` messages were sent before the server's `CopyInResponse`.
    early_copy_ends: usize,
    is_copying: bool,
    /// After an error in an extended query, the server ignores every message until `Sync`.
    skips_to_sync: bool,
    /// Whether `ReadyForQuery` has arrived.
    is_ready: bool,
}

impl ReplyTracker {
    pub fn start_next(&mut self) {
        *self = Self {
            skips_to_sync: self.skips_to_sync,
            ..Self::default()
        };
    }

    /// Whether the server has sent all that it will send for this batch.
    pub fn is_over(&self) -> bool {
        self.is_ready
            || match self.ending {
                None | Some(b'S') => false,
                Some(b'H') => self.skips_to_sync || self.requests == 0,
                Some(_) => self.skips_to_sync,
            }
    }

    /// Whether the last batch ended without the server being ready for a new command, as after a `Flush`.
    pub fn is_unfinished(&self) -> bool {
        self.ending.is_some() && !self.is_ready
    }

    /// Whether the client is in `COPY FROM STDIN`, or has yet to send the `Sync` that follows it.
    pub fn needs_client(&self) -> bool {
        !self.is_ready && (self.is_copying || self.ending.is_none())
    }

    pub fn note_from_client(&mut self, tag: u8) {
        match tag {
            b'c' | b'f' if self.is_copying => self.is_copying = false,
            _ if self.is_copying => {}
            b'c' | b'f' => self.early_copy_ends += 1,
            b'P' | b'B' | b'D' | b'E' | b'C' => self.requests += 1,
            b'Q' | b'F' | b'S' | b'H' => self.ending = Some(tag),
            _ => {}
        }
    }

    pub fn note_from_server(&mut self, tag: u8) {
        match tag {
            b'E' => {
                self.skips_to_sync |= self.requests > 0;
                self.is_copying = false;
            }
            b'G' if self.early_copy_ends > 0 => self.early_copy_ends -= 1,
            b'G' => {
                self.is_copying = true;
                // The server ignores a `Sync` during `COPY FROM STDIN`, so the batch's own does not end it,
                // unless the copy fails before it reads that far.
                self.ending.take_if(|_| self.requests > 0);
            }
            b'Z' => (self.is_ready, self.skips_to_sync) = (true, false),
            // Each of these is the last answer to a request: `ParseComplete`, `BindComplete`,
            // `CloseComplete`, `RowDescription`, `NoData`, `CommandComplete`, `EmptyQueryResponse` and
            // `PortalSuspended`.
            b'1' | b'2' | b'3' | b'T' | b'n' | b'C' | b'I' | b's' => {
                self.requests = self.requests.saturating_sub(1)
            }
            _ => {}
        }
    }
}
