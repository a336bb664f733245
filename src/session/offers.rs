//! Questions that Galley asks on its own initiative. No job waits for one: a yes starts the work that it offers.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::discard::Discard;
use crate::apply::transaction::Applied;
use crate::apply::undo::revert_message;
use crate::config::Config;
use crate::draft::{Obstacle, rebase_target, short_id};
use crate::protocol::{Answer, Question};
use crate::repo::git::Branch;
use crate::workspace::Questions;

pub enum Offer {
    /// To trust exactly the project settings that this holds.
    Trust(Box<Config>),
    MoveDraft {
        from: Branch,
        to: Branch,
    },
    /// To run this shell line in the user's tree.
    Install(String),
    CommitRevert {
        undone: Box<Applied>,
        undo: Box<Applied>,
    },
    /// To have the agent clear this stale ref.
    Rebase(Obstacle),
    DiscardHistory(Box<Discard>),
}

impl Offer {
    fn question(&self) -> Question {
        let question = |title: &str, subject: String, reason: &str, allow: &str, deny: &str| Question {
            title: title.to_owned(),
            subject,
            reason: reason.to_owned(),
            allow: allow.to_owned(),
            deny: deny.to_owned(),
            ..Question::default()
        };
        match self {
            Self::Trust(config) => question(
                "Trust this project's settings?",
                config.trust.describe(),
                "Until you do, these are left out. You are asked again if they change.",
                "trust",
                "not now",
            ),
            Self::MoveDraft { from, to } => question(
                "Move the draft here?",
                format!("The draft was made on {from}, and the project is now on {to}."),
                "While it is parked, nothing merges into it and it cannot be applied. It comes back by itself when you return.",
                "move it",
                "keep it parked",
            ),
            Self::Install(line) => question(
                "Install the dependencies?",
                line.clone(),
                "The project's dependencies have changed. This runs in your real tree, with the network, outside the sandbox.",
                "install",
                "not now",
            ),
            Self::CommitRevert { undone, .. } => question(
                "Commit the revert?",
                revert_message(undone),
                "That apply was committed. Only the files have been changed back.",
                "commit",
                "files only",
            ),
            Self::Rebase(stale) => question(
                "Have the agent rebase?",
                format!("onto {}, since {stale}", short_id(rebase_target(stale).unwrap_or_default())),
                "The task's history cannot land until then. You review the rebased commits first.",
                "rebase",
                "not now",
            ),
            Self::DiscardHistory(discard) => question(
                "Discard the task's history?",
                discard.describe(),
                "Your own files and repository do not change. A checkpoint is made first.",
                "discard",
                "keep it",
            ),
        }
    }

    /// Whether this offer makes an older one out of date.
    fn supersedes(&self, older: &Self) -> bool {
        use Offer::*;
        matches!(
            (self, older),
            (Trust(_), Trust(_)) | (MoveDraft { .. }, MoveDraft { .. }) | (DiscardHistory(_), DiscardHistory(_))
        )
    }
}

#[derive(Default)]
pub struct Offers {
    /// By the number of their question.
    open: Mutex<BTreeMap<u64, Offer>>,
    /// The stale refs that were last announced, so that an offer which the user has declined does not come back.
    stale: Mutex<Vec<Obstacle>>,
}

impl Offers {
    /// Asks the user, unless the same question is open already.
    pub fn post(&self, questions: &Questions, offer: Offer) {
        let question = offer.question();
        let mut open = self.open.lock();
        if let Some(same) = open.values_mut().find(|older| older.question() == question) {
            *same = offer;
            return;
        }
        withdraw(&mut open, questions, |older| offer.supersedes(older));
        // The lock is still held, so the answer cannot arrive before the offer is stored.
        open.insert(questions.post(question), offer);
    }

    /// Passes on an answer to any question. Returns the offer that it accepts, if it does.
    pub fn answer(&self, questions: &Questions, question: u64, answer: Answer) -> Option<Offer> {
        let mut open = self.open.lock();
        questions.answer(question, answer);
        let offer = open.remove(&question)?;
        questions.take_answer(question)?.allows().then_some(offer)
    }

    pub fn withdraw_move(&self, questions: &Questions) {
        withdraw(&mut self.open.lock(), questions, |offer| matches!(offer, Offer::MoveDraft { .. }));
    }

    /// Brings the offer of a rebase in line with the refs that `read_stale` gives. Returns them if they are new.
    pub fn follow_stale_refs(
        &self,
        questions: &Questions,
        read_stale: impl FnOnce() -> Vec<Obstacle>,
    ) -> Vec<Obstacle> {
        let mut announced = self.stale.lock();
        let stale = read_stale();
        if *announced == stale {
            return Vec::new();
        }
        withdraw(&mut self.open.lock(), questions, |offer| matches!(offer, Offer::Rebase(_)));
        // With no one there, the offer would count as work that waits for an approval.
        if questions.is_attended()
            && let Some(obstacle) = stale.iter().find(|obstacle| rebase_target(obstacle).is_some())
        {
            self.post(questions, Offer::Rebase(obstacle.clone()));
        }
        announced.clone_from(&stale);
        stale
    }

    /// Takes an open offer of a rebase off the screen while `work` runs, which asks about the same history. The next
    /// `follow_stale_refs` makes the offer again.
    pub fn without_rebase_offer<T>(&self, questions: &Questions, work: impl FnOnce() -> T) -> T {
        let is_rebase = |offer: &Offer| matches!(offer, Offer::Rebase(_));
        let mut open = self.open.lock();
        let was_open = open.values().any(is_rebase);
        withdraw(&mut open, questions, is_rebase);
        drop(open);
        let outcome = work();
        if was_open {
            self.stale.lock().clear();
        }
        outcome
    }

    pub fn withdraw_all(&self, questions: &Questions) {
        withdraw(&mut self.open.lock(), questions, |_| true);
    }
}

fn withdraw(open: &mut BTreeMap<u64, Offer>, questions: &Questions, is_unwanted: impl Fn(&Offer) -> bool) {
    for (question, _) in open.extract_if(.., |_, offer| is_unwanted(offer)) {
        questions.answer(question, Answer::Withdrawn);
        questions.take_answer(question);
    }
}
