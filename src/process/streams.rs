//! Feeds a program's input and collects its output.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionbio, ioctl_fionread};

/// How long a cancel or a time limit can go unnoticed. Output and the program's exit are noticed at once.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Galley's ends of a program's standard streams. One thread serves all three, and never blocks on any.
#[derive(Default)]
pub(super) struct Streams {
    pub stdin: Source,
    pub stdout: Sink,
    pub stderr: Sink,
}

impl Streams {
    /// Waits up to a tick for a stream to be ready or for the program to exit. Returns whether it has exited.
    pub fn wait(&self, exited: &PipeReader) -> io::Result<bool> {
        let mut watched = vec![PollFd::new(exited, PollFlags::IN)];
        watched.extend(self.stdin.pipe.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
        watched.extend(self.stdout.pipe.iter().chain(&self.stderr.pipe).map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        match poll(&mut watched, Some(&TICK)) {
            Ok(_) => Ok(!watched[0].revents().is_empty()),
            Err(rustix::io::Errno::INTR) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub fn transfer(&mut self, stderr_limit: usize, on_stderr: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.stdin.write_some()?;
        self.stdout.read_available()?;
        let logged = self.stderr.read_available()?;
        if !logged.is_empty() {
            on_stderr(logged);
        }
        let excess = self.stderr.bytes.len().saturating_sub(stderr_limit);
        self.stderr.bytes.drain(..excess);
        Ok(())
    }
}

/// The program's input.
#[derive(Default)]
pub(super) struct Source {
    pub pipe: Option<PipeWriter>,
    pub bytes: Vec<u8>,
    pub written: usize,
}

impl Source {
    fn write_some(&mut self) -> io::Result<()> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        match pipe.write(&self.bytes[self.written..]) {
            Ok(count) => self.written += count,
            // The program wants no more. If that is a failure, its exit status says so.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.written = self.bytes.len(),
            Err(error) if is_temporary(&error) => {}
            Err(error) => return Err(error),
        }
        if self.written == self.bytes.len() {
            self.pipe = None;
        }
        Ok(())
    }
}

/// One of the program's outputs.
#[derive(Default)]
pub(super) struct Sink {
    pub pipe: Option<PipeReader>,
    pub bytes: Vec<u8>,
}

impl Sink {
    /// Returns the end for the program to write to.
    pub fn open(&mut self) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&reader, true)?;
        self.pipe = Some(reader);
        Ok(writer)
    }

    /// Reads all that is in the pipe now, and returns it. After the program's exit that is the rest of its output, so
    /// there is no need to wait for the pipe's end, which something that it left running may put off for good.
    fn read_available(&mut self) -> io::Result<&[u8]> {
        let Some(pipe) = &mut self.pipe else { return Ok(&[]) };
        let start = self.bytes.len();
        // Reading at least one byte tells an empty pipe from a closed one.
        let available = ioctl_fionread(&*pipe)?.max(1);
        match pipe.take(available).read_to_end(&mut self.bytes) {
            Ok(0) => self.pipe = None,
            Ok(_) => {}
            Err(error) if is_temporary(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(&self.bytes[start..])
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
