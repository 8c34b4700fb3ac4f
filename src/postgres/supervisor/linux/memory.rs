//! Reads and writes the memory of a stopped thread.
//!
//! It goes word by word through `ptrace`, which can also write to read-only pages such as the vDSO. The
//! faster ways are denied to root in a container once the process has changed its user, as the server does.

use nix::sys::ptrace;
use nix::unistd::Pid;

const WORD: u64 = 8;

pub fn read_word(thread: Pid, address: u64) -> nix::Result<u64> {
    ptrace::read(thread, address as _).map(|word| word as u64)
}

pub fn read_words<const N: usize>(thread: Pid, address: u64) -> nix::Result<[u64; N]> {
    let mut words = [0; N];
    for (word, place) in words.iter_mut().zip((address..).step_by(WORD as usize)) {
        *word = read_word(thread, place)?;
    }
    Ok(words)
}

pub fn write_words(thread: Pid, address: u64, words: &[u64]) -> nix::Result<()> {
    let mut places = (address..).step_by(WORD as usize).zip(words);
    places.try_for_each(|(place, word)| ptrace::write(thread, place as _, *word as _))
}

/// Whole aligned words are read, so that none reaches into a page that is not mapped.
pub fn read(thread: Pid, address: u64, length: usize) -> nix::Result<Vec<u8>> {
    let skipped = (address % WORD) as usize;
    let mut bytes = Vec::new();
    while length > 0 && bytes.len() < skipped + length {
        let place = address - skipped as u64 + bytes.len() as u64;
        bytes.extend(read_word(thread, place)?.to_ne_bytes());
    }
    Ok(bytes.into_iter().skip(skipped).take(length).collect())
}

pub fn write(thread: Pid, mut address: u64, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        let skipped = (address % WORD) as usize;
        let (part, rest) = bytes.split_at(bytes.len().min(WORD as usize - skipped));
        let place = address - skipped as u64;

        let mut word = match part.len() as u64 {
            WORD => [0; WORD as usize],
            _ => read_word(thread, place)?.to_ne_bytes(),
        };
        word[skipped..][..part.len()].copy_from_slice(part);
        write_words(thread, place, &[u64::from_ne_bytes(word)])?;
        (address, bytes) = (place + WORD, rest);
    }
    Ok(())
}
