//! Random marks around a command's output. They shut out the noise of login files, and the end
//! mark is the only proof that an answer is whole.

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::cluster::{Mishap, Reply};

const MAX_NOISE: usize = 16 << 10;

pub struct Frame {
    mark: String,
}

impl Frame {
    pub fn new() -> Self {
        Self { mark: format!("{:032x}", rand::random::<u128>()) }
    }

    /// The braces make the shell read all of it first, so a cut stream runs nothing. The status on stderr tells
    /// whether the account owns /proc, as only root does. That test is built in, and `id` would cost a process.
    pub fn wrap(&self, setup: Option<&str>, script: &str) -> String {
        let (mark, setup) = (&self.mark, setup.unwrap_or(":"));
        format!(
            "{{\n{setup}\nLC_ALL=C; export LC_ALL\nprintf '{mark}<'; printf '{mark}<' >&2\n(\n{script}\n)\n\
             printf '{mark}>%03d' $?; [ -O /proc ]; printf '{mark}>%03d' $? >&2\n}} </dev/null\n"
        )
    }

    pub fn capture(&self, max_bytes: usize) -> Capture {
        Capture { mark: self.mark.clone(), max_bytes, bytes: Vec::new(), began: false, left_out: 0, exit_status: None }
    }
}

/// One stream between its marks. Past the cap, the middle is dropped.
pub struct Capture {
    mark: String,
    max_bytes: usize,
    bytes: Vec<u8>,
    began: bool,
    left_out: usize,
    exit_status: Option<i32>,
}

impl Capture {
    pub fn began(&self) -> bool {
        self.began
    }

    pub fn ended(&self) -> bool {
        self.exit_status.is_some()
    }

    /// For stderr. `None` if it was cut off.
    pub fn lacks_root(&self) -> Option<bool> {
        self.exit_status.map(|status| status == 1)
    }

    pub async fn fill(&mut self, mut stream: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; 32 << 10];
        while !self.ended() {
            match stream.read(&mut chunk).await {
                Ok(length) if length > 0 => self.push(&chunk[..length]),
                _ => break,
            }
        }
    }

    fn push(&mut self, chunk: &[u8]) {
        // A mark may straddle two chunks.
        let overlap = self.mark.len() + 4;
        let mut from = self.bytes.len().saturating_sub(overlap);
        if self.bytes.capacity() - self.bytes.len() < chunk.len() {
            // In few steps, because each one copies all to fresh memory.
            let room = (self.max_bytes + self.max_bytes / 4 + overlap).saturating_sub(self.bytes.len());
            self.bytes.reserve_exact((self.bytes.len() * 7).min(room) + chunk.len());
        }
        self.bytes.extend_from_slice(chunk);
        if !self.began {
            let Some(at) = self.find(from, '<') else {
                self.bytes.drain(..self.bytes.len().saturating_sub(MAX_NOISE));
                return;
            };
            self.bytes.drain(..=at + self.mark.len());
            (self.began, from) = (true, 0);
        }
        if let Some(at) = self.find(from, '>')
            && let Some(digits) = self.bytes.get(at + self.mark.len() + 1..at + overlap)
        {
            self.exit_status = String::from_utf8_lossy(digits).parse().ok();
            self.bytes.truncate(at);
        }
        if self.bytes.len() > self.max_bytes + self.max_bytes / 4 + overlap {
            self.drop_middle(overlap);
        }
    }

    fn find(&self, from: usize, sign: char) -> Option<usize> {
        memchr::memmem::find(&self.bytes[from..], format!("{}{sign}", self.mark).as_bytes()).map(|at| from + at)
    }

    fn drop_middle(&mut self, spare: usize) {
        let excess = self.bytes.len().saturating_sub(self.max_bytes + spare);
        if excess > 0 {
            self.bytes.drain(self.max_bytes / 2..self.max_bytes / 2 + excess);
            self.left_out += excess;
        }
    }

    fn finish(mut self) -> (Vec<u8>, bool) {
        self.drop_middle(0);
        if self.left_out > 0 {
            let middle = self.max_bytes / 2;
            self.bytes.splice(middle..middle, format!("\n[… {} bytes left out …]\n", self.left_out).into_bytes());
        }
        (self.bytes, self.left_out > 0)
    }
}

pub fn reply(stdout: Capture, stderr: Capture) -> Reply {
    let exit_status = stdout.exit_status;
    let (stdout, too_long) = stdout.finish();
    let trouble = if exit_status.is_none() { Some(Mishap::CutOff) } else { too_long.then_some(Mishap::TooLong) };
    Reply { stdout, stderr: stderr.finish().0, exit_status, trouble }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn shell(script: &[u8]) -> std::process::Output {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, script).unwrap();
        std::process::Command::new("sh").arg("-s").stdin(file.reopen().unwrap()).output().unwrap()
    }

    fn received(frame: &Frame, bytes: &[u8], chunk: usize, max_bytes: usize) -> Reply {
        let mut capture = frame.capture(max_bytes);
        bytes.chunks(chunk).for_each(|chunk| capture.push(chunk));
        reply(capture, frame.capture(0))
    }

    #[test]
    fn noise_is_dropped_and_bytes_are_kept_however_they_arrive() {
        let frame = Frame::new();
        let sent = shell(frame.wrap(Some("printf noise"), "printf 'a\\377\\0b'; exit 3").as_bytes()).stdout;
        for chunk in 1..sent.len() {
            let reply = received(&frame, &sent, chunk, 100);
            assert_eq!((reply.stdout, reply.exit_status, reply.trouble), (b"a\xff\0b".to_vec(), Some(3), None));
        }
    }

    #[test]
    fn no_cut_off_answer_counts_as_whole() {
        let frame = Frame::new();
        let sent = shell(frame.wrap(None, "echo one; echo two").as_bytes()).stdout;
        for length in 0..sent.len() {
            assert_eq!(received(&frame, &sent[..length], 7, 100).trouble, Some(Mishap::CutOff));
        }
    }

    #[test]
    fn a_cut_off_script_runs_nothing() {
        let script = Frame::new().wrap(None, "echo /scratch/job1");
        for length in 0..script.rfind('}').unwrap() {
            assert_eq!(shell(&script.as_bytes()[..length]).stdout, b"");
        }
    }

    #[test]
    fn a_long_answer_keeps_its_start_and_end_and_says_so() {
        let frame = Frame::new();
        let sent = shell(frame.wrap(None, "seq 100000").as_bytes()).stdout;
        for chunk in [5, 4096] {
            let reply = received(&frame, &sent, chunk, 14);
            assert_eq!(reply.trouble, Some(Mishap::TooLong));
            assert_eq!(String::from_utf8(reply.stdout).unwrap(), "1\n2\n3\n4\n[… 588881 bytes left out …]\n100000\n");
        }
    }
}
