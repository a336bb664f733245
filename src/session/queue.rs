//! The jobs that are running or waiting, in the order of their requests. It starts no thread and reads no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::job::Job;
use super::slot::Slot;
use crate::protocol::RequestId;

/// A place in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Default)]
pub struct Queue {
    entries: BTreeMap<Ticket, Entry>,
    next: Ticket,
}

struct Entry {
    slot: Slot,
    /// `None` once it has started.
    waiting: Option<Job>,
    /// The request that it answers.
    request: Option<RequestId>,
    cancel: CancellationToken,
    started_at: Option<Instant>,
    /// When the session began to close or to switch, if it has.
    closing_since: Option<Instant>,
}

impl Entry {
    /// When a closing session stops being patient with it: first to cancel it, then to abandon it.
    fn deadline(&self) -> Option<Instant> {
        let cancel_at = self.closing_since? + self.slot.time_to_finish();
        if !self.cancel.is_cancelled() {
            return Some(cancel_at);
        }
        Some(cancel_at.max(self.started_at?) + self.slot.time_to_stop())
    }
}

/// A job whose turn has come.
pub struct Ready {
    pub ticket: Ticket,
    pub job: Job,
    pub cancel: CancellationToken,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.entries.values().any(|entry| entry.slot.is_work())
    }

    pub fn is_full(&self, slot: Slot) -> bool {
        let live = self.entries.values().filter(|entry| entry.slot == slot && !entry.cancel.is_cancelled());
        live.count() >= slot.capacity()
    }

    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        self.entries.get(&ticket).is_some_and(|entry| entry.waiting.is_some())
    }

    pub fn push(&mut self, job: Job, request: Option<RequestId>) -> Ticket {
        let ticket = self.next;
        self.next = Ticket(ticket.0 + 1);
        let entry = Entry {
            slot: job.slot(),
            waiting: Some(job),
            request,
            cancel: CancellationToken::new(),
            started_at: None,
            closing_since: None,
        };
        self.entries.insert(ticket, entry);
        ticket
    }

    /// Puts `next` in the place of a job that has ended. Does nothing if that job was abandoned.
    pub fn replace(&mut self, ticket: Ticket, next: Job) {
        if let Some(entry) = self.entries.get_mut(&ticket) {
            entry.slot = next.slot();
            entry.waiting = Some(next);
            entry.started_at = None;
        }
    }

    /// Returns the request that the job answers. The caller must now answer it.
    pub fn take_request(&mut self, ticket: Ticket) -> Option<RequestId> {
        self.entries.get_mut(&ticket)?.request.take()
    }

    pub fn remove(&mut self, ticket: Ticket) {
        self.entries.remove(&ticket);
    }

    /// Cancels all work. Writes come first, since one may be waiting only for a command to end.
    pub fn cancel_work(&self) {
        self.cancel_slot(Slot::Write);
        self.cancel_slot(Slot::SlowWrite);
        for entry in self.entries.values().filter(|entry| entry.slot != Slot::Background) {
            entry.cancel.cancel();
        }
    }

    pub fn cancel_slot(&self, slot: Slot) {
        for entry in self.entries.values().filter(|entry| entry.slot == slot) {
            entry.cancel.cancel();
        }
    }

    /// Starts the time limits of every job up to `last`.
    pub fn close_through(&mut self, last: Ticket, now: Instant) {
        for (_, entry) in self.entries.range_mut(..=last) {
            entry.closing_since.get_or_insert(now);
        }
    }

    /// Starts the time limits of every job before `first_kept`.
    pub fn close_before(&mut self, first_kept: Ticket, now: Instant) {
        if let Some(last) = first_kept.0.checked_sub(1) {
            self.close_through(Ticket(last), now);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.entries.values().filter_map(Entry::deadline).min()
    }

    /// Cancels the jobs whose time is up. Removes those that were cancelled before they started, and those that do not
    /// stop. Returns the requests of the removed jobs.
    pub fn remove_cancelled(&mut self, now: Instant) -> Vec<RequestId> {
        let mut unanswered = Vec::new();
        self.entries.retain(|_, entry| {
            let is_due = |entry: &Entry| entry.deadline().is_some_and(|deadline| deadline <= now);
            if is_due(entry) {
                entry.cancel.cancel();
            }
            let is_abandoned = is_due(entry);
            if is_abandoned {
                tracing::warn!(slot = ?entry.slot, "a job did not stop when it was cancelled, and is abandoned");
            }
            let is_skipped =
                entry.cancel.is_cancelled() && entry.waiting.as_ref().is_some_and(|job| !job.always_runs());
            if is_abandoned || is_skipped {
                unanswered.extend(entry.request);
                return false;
            }
            true
        });
        unanswered
    }

    /// Marks as started, and returns, every job that has nothing to wait for.
    pub fn take_ready(&mut self, now: Instant) -> Vec<Ready> {
        // A next job can stand ahead of one that is already running in its slot.
        let mut occupied: BTreeSet<Slot> =
            self.entries.values().filter(|entry| entry.waiting.is_none()).map(|entry| entry.slot).collect();
        let mut earlier: BTreeSet<(Slot, bool)> = BTreeSet::new();
        let mut is_held = false;
        let mut ready = Vec::new();
        for (ticket, entry) in &mut self.entries {
            let is_free = entry.slot.runs_several() || !occupied.contains(&entry.slot);
            let waits = earlier.iter().any(|(slot, is_held)| entry.slot.waits_for(*slot, *is_held));
            if let Some(job) = entry.waiting.take_if(|_| is_free && !waits) {
                entry.started_at = Some(now);
                occupied.insert(entry.slot);
                ready.push(Ready { ticket: *ticket, job, cancel: entry.cancel.clone() });
            }
            earlier.insert((entry.slot, is_held));
            is_held |= entry.slot == Slot::Write;
        }
        ready
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Slot::*;
    use super::*;

    fn job(slot: Slot) -> Job {
        Job::new(slot, |_, _| Ok(()))
    }

    /// Each job answers the request whose id is its position.
    fn queue_of(slots: &[Slot]) -> Queue {
        let mut queue = Queue::default();
        for (position, slot) in (0..).zip(slots) {
            queue.push(job(*slot), Some(RequestId(position)));
        }
        queue
    }

    fn start(queue: &mut Queue) -> Vec<u64> {
        queue.take_ready(Instant::now()).iter().map(|ready| ready.ticket.0).collect()
    }

    #[test]
    fn a_write_holds_back_the_draft_but_not_a_message_an_answer_or_a_report() {
        let mut queue = queue_of(&[Write, Draft, Check, Answer, Query, Input]);
        assert_eq!(start(&mut queue), [0, 3, 4, 5]);
        queue.remove(Ticket(0));
        assert_eq!(start(&mut queue), [1]);
        queue.remove(Ticket(1));
        assert_eq!(start(&mut queue), [2]);
    }

    #[test]
    fn without_a_write_messages_and_decisions_keep_their_order() {
        let mut queue = queue_of(&[Draft, Input, Draft, Agent]);
        for position in 0..4 {
            assert_eq!(start(&mut queue), [position]);
            queue.remove(Ticket(position));
        }
    }

    #[test]
    fn a_next_job_waits_for_a_later_one_that_has_its_slot() {
        let mut queue = queue_of(&[Write, Agent]);
        assert_eq!(start(&mut queue), [0, 1]);
        queue.replace(Ticket(0), job(Agent));
        assert!(start(&mut queue).is_empty());
        queue.remove(Ticket(1));
        assert_eq!(start(&mut queue), [0]);
    }

    #[test]
    fn cancelling_skips_waiting_work_and_keeps_messages_and_comments() {
        let mut queue = queue_of(&[Input, Write, Draft, Check, Input]);
        assert_eq!(start(&mut queue), [0]);
        queue.cancel_work();
        assert_eq!(queue.remove_cancelled(Instant::now()), [RequestId(1), RequestId(3)]);

        queue.replace(Ticket(0), job(Agent));
        assert_eq!(queue.remove_cancelled(Instant::now()), [RequestId(0)], "the message's turn is cancelled too");
        assert_eq!(start(&mut queue), [2]);
    }

    #[test]
    fn closing_lets_a_write_finish_then_cancels_it_then_abandons_it() {
        let mut queue = queue_of(&[Write, Lifecycle]);
        let now = Instant::now();
        let write = queue.take_ready(now).remove(0);
        queue.close_through(Ticket(1), now);
        assert!(queue.remove_cancelled(now).is_empty() && !write.cancel.is_cancelled());

        let cancel_at = queue.next_deadline().unwrap();
        assert!(queue.remove_cancelled(cancel_at).is_empty() && write.cancel.is_cancelled());

        let abandon_at = queue.next_deadline().unwrap();
        assert!(abandon_at - now < Duration::from_secs(15));
        assert_eq!(queue.remove_cancelled(abandon_at), [RequestId(0)]);
        assert_eq!(start(&mut queue), [1]);
    }
}
