//! Waiting, on a plain thread, in a way that a cancel ends.

use std::fs::{File, TryLockError};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use crate::error::Failure;

/// How often a waiting thread looks at its token.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Repeats `attempt`, which waits for at most the time that it is given, until it returns a value.
pub fn retry_until_cancelled<T>(
    cancel: &CancellationToken,
    mut attempt: impl FnMut(Duration) -> Option<T>,
) -> Result<T, Failure> {
    loop {
        if let Some(value) = attempt(POLL_INTERVAL) {
            return Ok(value);
        }
        if cancel.is_cancelled() {
            return Err(Failure::cancelled());
        }
    }
}

/// For a lock that may be held while a command runs or a question is open.
pub fn lock<'a, T>(mutex: &'a Mutex<T>, cancel: &CancellationToken) -> Result<MutexGuard<'a, T>, Failure> {
    retry_until_cancelled(cancel, |wait| mutex.try_lock_for(wait))
}

/// Takes the exclusive lock on `file`, which another process may hold for any length of time.
pub fn lock_file(file: &File, cancel: &CancellationToken) -> anyhow::Result<()> {
    let locked = retry_until_cancelled(cancel, |wait| match file.try_lock() {
        Ok(()) => Some(Ok(())),
        Err(TryLockError::Error(error)) => Some(Err(error)),
        Err(TryLockError::WouldBlock) => {
            sleep(wait, cancel);
            None
        }
    });
    Ok(locked??)
}

/// Returns after `duration`, or sooner on a cancel. It does not poll, so an idle session can wait here at no cost.
pub fn sleep(duration: Duration, cancel: &CancellationToken) {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut cancelled = pin!(cancel.cancelled());
    let started = Instant::now();
    while cancelled.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        && let Some(left) = duration.checked_sub(started.elapsed())
    {
        thread::park_timeout(left);
    }
}
