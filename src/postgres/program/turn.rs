//! Whose turn it is to speak on a connection, as the messages in both directions tell.

/// One batch, from its first message to the last answer that the server owes for it.
#[derive(Default)]
pub struct Turn {
    /// The `Parse`, `Bind`, `Describe`, `Execute` and `Close` messages that are unanswered.
    requests: usize,
    /// The last `Query`, `FunctionCall`, `Sync` or `Flush` that the server heeds.
    ending: Option<u8>,
    /// The ends of copies that were sent ahead of the server's go-ahead.
    early_copy_ends: usize,
    is_copying: bool,
    /// After an error in an extended query, the server passes over all but `Sync`.
    skips_to_sync: bool,
    is_ready: bool,
}

impl Turn {
    pub fn start_next(&mut self) {
        *self = Self {
            skips_to_sync: self.skips_to_sync,
            ..Self::default()
        };
    }

    /// Whether the server has said all that it will.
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
                // The copy swallows the batch's own `Sync`, unless it fails before it reads.
                self.ending.take_if(|_| self.requests > 0);
            }
            b'Z' => (self.is_ready, self.skips_to_sync) = (true, false),
            // Each of these is the last answer to a request.
            b'1' | b'2' | b'3' | b'T' | b'n' | b'C' | b'I' | b's' => {
                self.requests = self.requests.saturating_sub(1)
            }
            _ => {}
        }
    }
}
