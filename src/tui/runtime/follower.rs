//! Follows a watched journal on a thread of its own.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::inbox::{Mailer, Message};
use crate::journal::{Move, Timeline, TimelineView};

/// Polling works on every file system, and for a file that is replaced or not there yet.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Sends a view for each change of the journal or of the place in it, until the returned sender is dropped.
pub fn follow(mut timeline: Timeline, mailer: Mailer) -> Sender<Move> {
    let (sender, moves) = mpsc::channel();
    thread::spawn(move || {
        let mut next = timeline.view().map(Some);
        loop {
            let view = match next {
                Ok(Some(view)) => view,
                Ok(None) => return,
                Err(error) => TimelineView { problems: vec![format!("{error:#}")], ..TimelineView::default() },
            };
            mailer.send(Message::View(Box::new(view)));
            next = next_view(&mut timeline, &moves);
        }
    });
    sender
}

/// Waits for a move or for the journal to change. `None` once no more moves can come.
fn next_view(timeline: &mut Timeline, moves: &Receiver<Move>) -> Result<Option<TimelineView>> {
    loop {
        match moves.recv_timeout(POLL_INTERVAL) {
            Ok(first) => {
                for movement in [first].into_iter().chain(moves.try_iter()) {
                    timeline.go(movement)?;
                }
                break;
            }
            Err(RecvTimeoutError::Timeout) if timeline.refresh()? => break,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
        }
    }
    timeline.view().map(Some)
}
