//! Notices when the agent goes round in circles.
//!
//! Each call is compared together with the draft that it left, so running the tests again after a change is no loop.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

use crate::draft::Draft;
use crate::protocol::{CallResult, ToolCall};
use crate::repo::{Hash, RelPath};

/// How many calls and edits are looked back on.
const MEMORY: usize = 32;
/// A call, or a cycle of calls, is a loop once it has been made this often in a row.
const ROUNDS: usize = 3;
const LONGEST_CYCLE: usize = 8;
/// A call whose result keeps changing may be waiting for something, so it has longer.
const POLLS: usize = 8;
/// The same error this often among the last dozen calls is a loop.
const ERRORS: usize = 4;
/// Each reply that loops is a strike. The first gets a nudge, and the last ends the turn.
const STRIKES: u32 = 3;
/// Strikes are forgotten after this many replies without one.
const LAPSE_STEPS: u32 = 10;
const EDITING_TOOLS: [&str; 3] = ["edit", "write_file", "apply_patch"];

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    GoOn,
    /// With what the agent keeps doing, in words that follow "keeps".
    Nudge(String),
    Stop(String),
}

#[derive(PartialEq, Eq)]
struct Step {
    call: Hash,
    result: Hash,
    error: Option<Hash>,
    draft: Hash,
}

/// A file's drafted content; `None` while it is as the user has it.
type Content = Option<Hash>;

#[derive(Default)]
pub struct LoopDetector {
    steps: VecDeque<Step>,
    files: BTreeMap<RelPath, Hash>,
    /// Each file's latest changes, from one content to another.
    edits: BTreeMap<RelPath, VecDeque<(Content, Content)>>,
    /// The loop that the calls since the last verdict have shown.
    found: Option<String>,
    strikes: u32,
    clean_steps: u32,
}

impl LoopDetector {
    pub fn new(draft: &Draft) -> Self {
        Self { files: contents(draft), ..Self::default() }
    }

    /// Takes note of a call, its result, and the draft after it.
    pub fn observe(&mut self, call: &ToolCall, result: &CallResult, draft: &Draft) {
        let mut arguments =
            serde_json::from_str(&call.arguments).unwrap_or(serde_json::Value::String(call.arguments.clone()));
        arguments.sort_all_objects();
        let output = without_noise(&result.text);
        let error = error_identity(&call.name, &arguments, result, &output);
        let undone = self.track_edits(contents(draft));
        let files: String = self.files.iter().map(|(path, content)| format!("{path}\0{content}")).collect();
        self.steps.push_back(Step {
            call: Hash::of(format!("{} {arguments}", call.name)),
            result: Hash::of(&output),
            error,
            draft: Hash::of(files),
        });
        self.steps.drain(..self.steps.len().saturating_sub(MEMORY));
        let found = undone.map(|path| format!("changing {path} back and forth")).or_else(|| self.pattern(&call.name));
        self.found = found.or(self.found.take());
    }

    /// Call this once for each reply, so that the model has read the nudge before it is stopped.
    pub fn verdict(&mut self) -> Verdict {
        let Some(doing) = self.found.take() else {
            self.clean_steps += 1;
            if self.clean_steps >= LAPSE_STEPS {
                self.strikes = 0;
            }
            return Verdict::GoOn;
        };
        self.strikes += 1;
        self.clean_steps = 0;
        match self.strikes {
            1 => Verdict::Nudge(doing),
            STRIKES.. => Verdict::Stop(doing),
            _ => Verdict::GoOn,
        }
    }

    /// Returns a file whose last two changes were both made before. One repeated change is no loop: that is how a fix
    /// is taken out and put back, to see its test fail.
    fn track_edits(&mut self, now: BTreeMap<RelPath, Hash>) -> Option<RelPath> {
        let before = std::mem::replace(&mut self.files, now);
        let mut undone = None;
        for path in before.keys().chain(self.files.keys().filter(|path| !before.contains_key(*path))) {
            let old = before.get(path).copied();
            let new = self.files.get(path).copied();
            if old != new {
                let edits = self.edits.entry(path.clone()).or_default();
                edits.push_back((old, new));
                edits.drain(..edits.len().saturating_sub(MEMORY));
                let is_repeat = |at: usize| edits.range(..at).any(|earlier| *earlier == edits[at]);
                if edits.len() > 2 && is_repeat(edits.len() - 1) && is_repeat(edits.len() - 2) {
                    undone = Some(path.clone());
                }
            }
        }
        undone
    }

    fn pattern(&self, tool: &str) -> Option<String> {
        let last = self.steps.back()?;
        let latest = || self.steps.iter().rev();
        let repeats = |length: usize| {
            latest().zip(latest().skip(length)).take_while(|(a, b)| a == b).count() >= length * (ROUNDS - 1)
        };
        let unchanged = || latest().take_while(|step| step.draft == last.draft);
        if repeats(1) || unchanged().take_while(|step| step.call == last.call).count() >= POLLS {
            Some(format!("making the same {tool} call"))
        } else if let Some(length) = (2..=LONGEST_CYCLE).find(|length| repeats(*length)) {
            Some(format!("going round the same {length} calls"))
        } else {
            let same_errors =
                unchanged().take(12).filter(|step| step.error.is_some() && step.error == last.error).count();
            (same_errors >= ERRORS).then(|| format!("getting the same error from {tool}"))
        }
    }
}

/// What two failed calls share if they failed in the same way. `output` is the result's text without its noise.
fn error_identity(tool: &str, arguments: &serde_json::Value, result: &CallResult, output: &str) -> Option<Hash> {
    // A command that fails with hardly a word, as grep does, has no error to speak of.
    if result.ok || (tool == "shell" && output.len() <= 30) {
        return None;
    }
    // A failed edit's advice differs from try to try, so its text is left out.
    if EDITING_TOOLS.contains(&tool) {
        return Some(Hash::of(format!("{tool} {} {:?}", arguments["path"], result.code)));
    }
    Some(Hash::of(output))
}

fn contents(draft: &Draft) -> BTreeMap<RelPath, Hash> {
    let content = |proposed: &Option<crate::repo::Version>| proposed.as_ref().map(|version| version.content.hash());
    draft.changes().map(|change| (change.path.clone(), content(&change.proposed).unwrap_or_default())).collect()
}

/// Output without what differs between two runs of the same thing: durations, times of day and addresses.
fn without_noise(output: &str) -> String {
    static NOISE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"[0-9][0-9.]* ?(?:[mµn]?s|secs?|seconds)(?-u:\b)|[0-9]+:[0-9]{2}:[0-9.]+|0x[0-9a-f]+").ok()
    });
    NOISE.as_ref().map_or(output.into(), |noise| noise.replace_all(output, "")).into_owned()
}
