//! Decides where each hunk goes in a file, and writes the result.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use bstr::ByteSlice;

use super::budget::Budget;
use super::hunk::{Format, Hunk, Role, split_ending};
use super::matching::{Shift, Text, Tolerance, trimmed};
use crate::draft::{line_ending, push_lines};
use crate::text::BOM;

/// How many places of an ambiguous hunk a message lists.
const PLACES_SHOWN: usize = 4;

/// What is known of how well the hunks should fit the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// They were made from this very content.
    SameVersion,
    /// A program made them, perhaps from another version. It copied every line exactly.
    Generated,
    /// A model or a person may have written them, with the mistakes that they make.
    Unknown,
    /// They have been reversed, to see whether they are in the file already.
    Reversed,
}

/// `old` with all of `hunks` applied. An error starts with the hunk's number.
pub fn apply(old: &[u8], hunks: &[Hunk], fit: Fit, budget: &mut Budget) -> Result<Vec<u8>> {
    // `git diff -U0` also adds lines at the top in this way, but its `index` line tells the two apart.
    ensure!(
        matches!(fit, Fit::SameVersion | Fit::Reversed)
            || old.is_empty()
            || !matches!(hunks, [only] if only.old_start == Some(0) && only.old_lines().next().is_none()),
        "hunk 1 starts at `@@ -0,0`, which creates the file, but it exists already; \
         change its lines instead, with unchanged lines around them"
    );
    let mut content = old.to_vec();
    let mut done = 0;
    while done < hunks.len() {
        budget.spend(content.len())?;
        let mut file = File::new(&content, fit);
        let first = done;
        for hunk in &hunks[first..] {
            match file.place(hunk, budget) {
                Ok(()) => done += 1,
                // It may be about what the blocks before it wrote.
                Err(_) if hunk.format == Format::SearchReplace && done > first => break,
                Err(error) => {
                    let nearest = error.downcast_ref::<Missing>().and_then(|_| file.describe_nearest(hunk));
                    bail!("hunk {} {error}{}", done + 1, nearest.unwrap_or_default())
                }
            }
        }
        content = file.result();
    }
    Ok(content)
}

#[derive(Debug, thiserror::Error)]
#[error("does not match the file; read the file again and copy its lines exactly")]
struct Missing;

#[derive(Clone, Copy)]
struct Place<'a> {
    start: usize,
    shift: Shift<'a>,
}

/// Where a hunk is looked for first.
#[derive(Clone, Copy)]
struct Scope {
    from: usize,
    /// The line that its anchors lead to.
    anchor: Option<usize>,
    /// Whether the anchors lead to that line alone, so that the first match below it is the one.
    is_decisive: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AnchorMatch {
    WholeLine,
    /// This reads the whole file, so it is tried second.
    PartOfLine,
}

/// A file and the edits that have been placed in it so far.
struct File<'a> {
    text: Text<'a>,
    ending: &'static [u8],
    fit: Fit,
    /// What replaces each run of lines, by its start and end.
    edits: BTreeMap<(usize, usize), Vec<u8>>,
    /// The end of the latest edit.
    reached: usize,
    /// The file's last line has no ending, and no hunk has said anything about that.
    stays_unterminated: bool,
    /// A hunk changes the start of the file, unaware of its byte order mark.
    keeps_bom: bool,
}

impl<'a> File<'a> {
    fn new(content: &'a [u8], fit: Fit) -> Self {
        Self {
            text: Text::new(content),
            ending: line_ending(content),
            fit,
            edits: BTreeMap::new(),
            reached: 0,
            stays_unterminated: content.last().is_some_and(|&last| last != b'\n'),
            keeps_bom: false,
        }
    }

    fn place(&mut self, hunk: &'a Hunk, budget: &mut Budget) -> Result<()> {
        let old: Vec<&[u8]> = hunk.old_lines().collect();
        if !hunk.changes_anything() {
            // In an envelope, a chunk of context alone leads to the next one.
            if let Ok(place) = self.find(hunk, &old, budget) {
                self.reached = place.start + old.len();
            }
            return Ok(());
        }
        let place = if old.is_empty() {
            Place { start: self.insertion_point(hunk, budget)?, shift: Shift::default() }
        } else {
            self.find(hunk, &old, budget)?
        };
        let changed = changed_lines(hunk, place.start, old.len());
        ensure!(self.is_free(changed), "changes the same lines as an earlier hunk; join the two into one");
        if self.fit == Fit::Reversed && self.still_holds(hunk, place.start, budget)? {
            bail!(Missing);
        }
        if matches!(self.fit, Fit::Generated | Fit::Unknown) {
            self.refuse_repeat(hunk, place.start, budget)?;
        }
        let replacement = self.replacement(hunk, place, &old)?;
        self.stays_unterminated &= hunk.lines.iter().all(|line| line.text.ends_with(b"\n"));
        self.keeps_bom |= changed.0 == 0 && self.overlooks_bom(hunk);
        self.edits.insert(changed, replacement);
        self.reached = changed.1;
        Ok(())
    }

    /// Refuses a hunk that is already applied. Its old side still matches at `start` if it only adds lines at its edge.
    fn refuse_repeat(&self, hunk: &Hunk, start: usize, budget: &mut Budget) -> Result<()> {
        let old_length = hunk.old_lines().count();
        let new = hunk.new_lines().collect::<Vec<_>>();
        let mut starts = Vec::new();
        if new.len() > old_length {
            let added_above = hunk.lines.iter().take_while(|line| line.role == Role::Added).count();
            starts.push(Some(start));
            if old_length > 0 {
                starts.extend([start.checked_sub(added_above), start.checked_sub(new.len() - old_length)]);
            }
        }
        // The old side may also have been found in a second copy of the text, away from the stated line.
        if old_length > 0 && hunk.is_counted() && hunk.has(Role::Added) && hunk.old_start != Some(start + 1) {
            starts.push(hunk.new_start.and_then(|line| line.checked_sub(1)));
        }
        for start in starts.into_iter().flatten() {
            ensure!(
                self.text.matches(&new, start, Tolerance::Endings, budget)?.is_none(),
                "is in the file already, at line {}; leave it out, or to repeat its lines, add unchanged lines above and below them",
                start + 1
            );
        }
        Ok(())
    }

    fn overlooks_bom(&self, hunk: &Hunk) -> bool {
        self.text.lines().first().is_some_and(|first| first.starts_with(BOM))
            && !hunk.lines.iter().any(|line| line.text.starts_with(BOM))
    }

    /// For a reversed hunk: whether the lines that it would put back are still there. If they are at its edge, the
    /// hunk matches whether they were removed or not.
    fn still_holds(&self, hunk: &Hunk, start: usize, budget: &mut Budget) -> Result<bool> {
        let (before, after) = hunk.margins();
        if hunk.has(Role::Removed) || (before > 0 && after > 0) {
            return Ok(false);
        }
        let restored: Vec<&[u8]> = hunk.new_lines().collect();
        let above = hunk.lines.iter().take_while(|line| line.role == Role::Added && after > 0).count();
        let Some(start) = start.checked_sub(above) else { return Ok(false) };
        Ok(self.text.matches(&restored, start, Tolerance::Endings, budget)?.is_some())
    }

    fn insertion_point(&self, hunk: &Hunk, budget: &mut Budget) -> Result<usize> {
        let end = self.text.lines().len();
        let scope = self.scope(hunk, AnchorMatch::PartOfLine, budget)?;
        match (hunk.old_start, scope.anchor, hunk.format) {
            _ if end == 0 || hunk.at_end => Ok(end),
            (_, _, Format::SearchReplace) => {
                bail!("has an empty SEARCH, but the file exists already; search for the lines to replace")
            }
            (Some(after), _, _) if after <= end => Ok(after),
            (None, Some(anchor), _) if scope.is_decisive => Ok(anchor + 1),
            (None, None, Format::Envelope) if hunk.anchors.is_empty() => Ok(end),
            _ => bail!("does not say where its lines go; add a few unchanged lines above and below them"),
        }
    }

    fn find(&self, hunk: &Hunk, old: &[&'a [u8]], budget: &mut Budget) -> Result<Place<'a>> {
        let stated = match hunk.old_start {
            _ if hunk.at_end => self.text.lines().len().checked_sub(old.len()),
            start => start.map(|start| start.saturating_sub(1)),
        };
        let most = match (self.fit, hunk.format) {
            // With more tolerance, a change of white space would seem to be applied already.
            (Fit::Reversed, _) => Tolerance::Endings,
            // The same text at another indentation is other code, and the hunk is stale.
            (Fit::Generated, _) if hunk.is_counted() => Tolerance::TrailingSpace,
            (_, Format::Envelope) => Tolerance::Punctuation,
            _ => Tolerance::Indentation,
        };
        let tolerances = [Tolerance::Endings, Tolerance::TrailingSpace, Tolerance::Indentation, Tolerance::Punctuation];
        for tolerance in tolerances.into_iter().filter(|tolerance| *tolerance <= most) {
            if let Some(start) = stated
                && let Some(shift) = self.text.matches(old, start, tolerance, budget)?
            {
                return Ok(Place { start, shift });
            }
            // Right counts suggest right line numbers, so such a hunk may not both move and shift.
            if hunk.at_end || (tolerance == Tolerance::Indentation && hunk.is_counted()) {
                continue;
            }
            let mut places =
                self.search(hunk, old, tolerance, self.scope(hunk, AnchorMatch::WholeLine, budget)?, budget)?;
            if places.len() > 1 && !hunk.anchors.is_empty() {
                places =
                    self.search(hunk, old, tolerance, self.scope(hunk, AnchorMatch::PartOfLine, budget)?, budget)?;
            }
            if places.len() > 1 && tolerance == Tolerance::Endings {
                let exact = self.search(
                    hunk,
                    old,
                    Tolerance::None,
                    self.scope(hunk, AnchorMatch::PartOfLine, budget)?,
                    budget,
                )?;
                if exact.len() == 1 {
                    places = exact;
                }
            }
            match places[..] {
                [] => {}
                [only] => return Ok(only),
                _ => return Err(ambiguous(&places)),
            }
        }
        ensure!(!hunk.at_end, "does not match the end of the file; copy its last lines, or drop `*** End of File`");
        bail!(Missing)
    }

    /// The first few places that are equally good for a hunk.
    fn search(
        &self,
        hunk: &Hunk,
        old: &[&'a [u8]],
        tolerance: Tolerance,
        scope: Scope,
        budget: &mut Budget,
    ) -> Result<Vec<Place<'a>>> {
        let mut places = Vec::new();
        let (before, after) = hunk.margins();
        // A hunk's context may include its anchor, or the end of the hunk before it.
        for start in self.text.candidates(old, scope.from.saturating_sub(before)) {
            if let Some(shift) = self.text.matches(old, start, tolerance, budget)?
                && self.is_free((start + before, start + old.len() - after))
            {
                places.push(Place { start, shift });
                if scope.is_decisive || places.len() > PLACES_SHOWN {
                    break;
                }
            }
        }
        if places.is_empty() && scope.from > 0 && scope.anchor.is_none() {
            return self.search(hunk, old, tolerance, Scope { from: 0, ..scope }, budget);
        }
        Ok(places)
    }

    /// Follows a hunk's anchors.
    fn scope(&self, hunk: &Hunk, matching: AnchorMatch, budget: &mut Budget) -> Result<Scope> {
        let from = if hunk.format == Format::Envelope { self.reached } else { 0 };
        let mut scope = Scope { from, anchor: None, is_decisive: false };
        for anchor in &hunk.anchors {
            let from = scope.anchor.map_or(scope.from, |outer| outer + 1);
            let mut found: Vec<usize> = self.text.candidates(&[anchor], from).take(2).collect();
            if found.is_empty() && matching == AnchorMatch::PartOfLine {
                for (at, line) in self.text.lines().iter().enumerate().skip(from) {
                    budget.spend(line.len())?;
                    if line.contains_str(anchor) {
                        found.push(at);
                    }
                }
            }
            if let Some(&first) = found.first() {
                scope = Scope { from: first, anchor: Some(first), is_decisive: scope.is_decisive || found.len() == 1 };
            }
        }
        Ok(scope)
    }

    fn is_free(&self, (start, end): (usize, usize)) -> bool {
        let clashes = |&(other_start, other_end): &(usize, usize)| {
            (other_start < end && start < other_end) || (other_start, other_end) == (start, end)
        };
        let neighbours = [self.edits.range(..(start, end)).next_back(), self.edits.range((start, end)..).next()];
        !neighbours.into_iter().flatten().any(|(lines, _)| clashes(lines))
    }

    /// The text from a hunk's first change to its last, in the file's own endings and indentation.
    fn replacement(&self, hunk: &Hunk, Place { start, shift }: Place<'_>, old: &[&[u8]]) -> Result<Vec<u8>> {
        let found = &self.text.lines()[start..start + old.len()];
        let ending = self.ending_for(hunk, old, found);
        let (before, after) = hunk.margins();
        let mut old_lines = found[before..].iter();
        let mut text = Vec::new();
        for line in &hunk.lines[before..hunk.lines.len() - after] {
            match line.role {
                Role::Context => push_lines(&mut text, old_lines.next().copied().unwrap_or_default()),
                Role::Removed => {
                    old_lines.next();
                }
                Role::Added => {
                    let (words, own_ending) = split_ending(&line.text);
                    let ending = ending.filter(|_| !own_ending.is_empty()).unwrap_or(own_ending);
                    let (add, words) = match words.strip_prefix(shift.remove) {
                        _ if trimmed(words).is_empty() => (&[][..], words),
                        Some(words) => (shift.add, words),
                        None => bail!("is indented unlike the file; copy the file's indentation on every line"),
                    };
                    push_lines(&mut text, &[add, words, ending].concat());
                }
            }
        }
        Ok(text)
    }

    /// The ending that added lines get, unless the hunk shows that it knows the file's endings.
    fn ending_for(&self, hunk: &Hunk, old: &[&[u8]], found: &[&'a [u8]]) -> Option<&'a [u8]> {
        let endings = old.iter().zip(found).map(|(old, found)| (split_ending(old).1, split_ending(found).1));
        let mut endings = endings.filter(|(old, found)| !old.is_empty() && !found.is_empty()).peekable();
        if endings.peek().is_none() {
            return (!hunk.new_lines().any(|line| line.ends_with(b"\r\n"))).then_some(self.ending);
        }
        endings.find(|(old, found)| old != found).map(|(_, found)| found)
    }

    fn describe_nearest(&self, hunk: &Hunk) -> Option<String> {
        let old: Vec<&[u8]> = hunk.old_lines().collect();
        self.text.describe_nearest(&old).map(|nearest| format!(". {nearest}"))
    }

    fn result(&self) -> Vec<u8> {
        let mut content = Vec::new();
        let mut copied_to = 0;
        for (&(start, end), replacement) in &self.edits {
            push_lines(&mut content, &self.text.lines()[copied_to..start].concat());
            push_lines(&mut content, replacement);
            copied_to = end;
        }
        push_lines(&mut content, &self.text.lines()[copied_to..].concat());
        if self.keeps_bom && !content.is_empty() {
            // Lines added above the first one have pushed the mark down.
            let first_line = self.text.lines()[0];
            let pushed_to = content.find(first_line).filter(|_| self.edits.contains_key(&(0, 0)));
            if let Some(at) = pushed_to {
                content.drain(at..at + BOM.len());
            }
            content.splice(0..0, BOM.iter().copied());
        }
        if self.stays_unterminated {
            content.truncate(split_ending(&content).0.len());
        }
        content
    }
}

/// The start and end of the lines from a hunk's first change to its last.
fn changed_lines(hunk: &Hunk, start: usize, length: usize) -> (usize, usize) {
    let (before, after) = hunk.margins();
    (start + before, start + length - after)
}

fn ambiguous(places: &[Place<'_>]) -> anyhow::Error {
    let lines: Vec<String> = places.iter().take(PLACES_SHOWN).map(|place| (place.start + 1).to_string()).collect();
    let more = if places.len() > PLACES_SHOWN { " and more" } else { "" };
    anyhow!(
        "is ambiguous: it matches at lines {}{more}; add unchanged lines around it until only one place fits",
        lines.join(", ")
    )
}
