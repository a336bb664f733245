//! Makes a whole phrase of what someone wrote, and shortens one without breaking it.

use super::parts::TYPES;

const COURTESIES: [&str; 7] = ["please ", "can you ", "could you ", "would you ", "i want you to ", "let's ", "now "];
const ABBREVIATIONS: [&str; 4] = ["e.g", "i.e", "etc", "vs"];
/// An instruction starts with one of these, or with a verb of a Conventional Commit type.
const OTHER_VERBS: &str = "accept adjust apply build cache call change check close convert count disable enable ensure \
    export expose give hide ignore improve increase keep let limit load log lower make mark merge open parse pass print \
    raise read reduce refuse reject replace report require restore retry return rewrite round run save send set show \
    skip sort store switch treat turn update use validate warn wrap";
/// A request of only these says nothing of the change.
const VAGUE_WORDS: &str = "a again ahead all and below continue do following for go it me now ok okay on please so \
    that the them these this those too up yes";
const QUESTION_WORDS: &str = "are does how is what when where which who why";
/// A phrase cannot end in one of these.
const LEADING_WORDS: &str = "a an and are as at be but by even for from in into is it's not of on only or so than that \
    the to when whether which with";
/// With one of these in it, a phrase is not whole before its `and`.
const PAIRING_WORDS: &str = "between both either merge neither swap";
/// What comes before one of these is whole without what follows.
const CLAUSE_STARTS: [&str; 22] = [
    ", ",
    "; ",
    ": ",
    " - ",
    " – ",
    " — ",
    " (",
    " and ",
    " but ",
    " so ",
    " because ",
    " since ",
    " which ",
    " when ",
    " while ",
    " if ",
    " unless ",
    " by ",
    " using ",
    " without ",
    " instead of ",
    " in order to ",
];
const MIN_WORDS_BEFORE_CUT: usize = 3;
/// A line this long may have been broken by the writer's editor.
const WRAPPED_LINE_CHARS: usize = 60;

/// `line` with one space for each run of spaces, control characters and invisible marks.
pub(super) fn printable(line: &str) -> String {
    let words = line.split(|c: char| c.is_whitespace() || is_hidden(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn words_of(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

fn is_verb(word: &str) -> bool {
    is_among(word, OTHER_VERBS) || TYPES.iter().any(|(_, verbs)| verbs.contains(&word))
}

fn ends_unfinished(text: &str) -> bool {
    text.ends_with(',') || text.rsplit(' ').next().is_some_and(|last| is_among(last, LEADING_WORDS))
}

/// The first line that has words, with the lines that its sentence runs on to.
pub(super) fn opening_line(text: &str) -> String {
    let mut lines = text.lines().map(printable).skip_while(String::is_empty);
    let mut opening = lines.next().unwrap_or_default();
    for line in lines.take_while(|line| line.starts_with(char::is_alphanumeric)) {
        let is_wrapped = opening.chars().count() >= WRAPPED_LINE_CHARS && line.starts_with(char::is_lowercase);
        if !is_wrapped && !ends_unfinished(&opening) {
            break;
        }
        opening = format!("{opening} {line}");
    }
    opening
}

/// The first sentence, without courtesies. `None` if it is a question, or too vague to describe a change.
pub(super) fn first_sentence(mut line: &str) -> Option<String> {
    let starts_with =
        |line: &str, words: &str| line.get(..words.len()).is_some_and(|it| it.eq_ignore_ascii_case(words));
    while let Some(courtesy) = COURTESIES.iter().find(|words| starts_with(line, words)) {
        line = &line[courtesy.len()..];
    }
    let ends_sentence = |at: &usize| {
        line[at + 1..].starts_with(' ')
            && !ABBREVIATIONS.iter().any(|short| line[..*at].rsplit([' ', '(']).next() == Some(short))
            && is_balanced(&line[..*at])
    };
    let end = line.match_indices(['.', '?', '!']).map(|(at, _)| at).find(ends_sentence);
    let whole = end.map_or(line, |at| &line[..=at]);
    let sentence = whole.trim_end_matches(['.', '?', '!', ':', ' ']).trim_end_matches(" please").trim_end_matches(',');

    let words: Vec<String> = words_of(sentence).collect();
    let (first, rest) = words.split_first()?;
    let is_question = whole.ends_with('?') && is_among(first, QUESTION_WORDS);
    let is_vague =
        (is_verb(first) || is_among(first, VAGUE_WORDS)) && rest.iter().all(|word| is_among(word, VAGUE_WORDS));
    (!is_question && !is_vague).then(|| sentence.split(' ').map(without_mention_mark).collect::<Vec<_>>().join(" "))
}

/// `@src/cart.py` attaches a file. A decorator keeps its mark.
fn without_mention_mark(word: &str) -> &str {
    word.strip_prefix('@').filter(|name| name.trim_end_matches(['.', ',']).contains('.')).unwrap_or(word)
}

/// `phrase` if it has at most `limit` characters, or else as many of its clauses as have.
pub(super) fn fit(phrase: &str, limit: usize) -> Option<&str> {
    let fits = |text: &str| text.chars().count() <= limit;
    if fits(phrase) {
        return Some(phrase);
    }
    // Only an instruction is sure to have its main clause first.
    words_of(phrase).next().filter(|word| is_verb(word))?;
    let cuts = CLAUSE_STARTS.iter().flat_map(|start| phrase.match_indices(start));
    let heads = cuts.map(|(at, _)| phrase[..at].trim_end_matches([',', ';']));
    heads.filter(|head| fits(head) && is_whole(head)).max_by_key(|head| head.len())
}

fn is_whole(head: &str) -> bool {
    let lacks_its_pair = words_of(head).any(|word| is_among(&word, PAIRING_WORDS)) && !head.contains(" and ");
    head.split(' ').count() >= MIN_WORDS_BEFORE_CUT && !ends_unfinished(head) && !lacks_its_pair && is_balanced(head)
}

fn is_balanced(text: &str) -> bool {
    let number = |mark: char| text.matches(mark).count();
    number('(') <= number(')') && number('[') <= number(']') && number('`') % 2 == 0 && number('"') % 2 == 0
}

/// Sets the case of the first letter, unless the first word is a name, such as `JSON` or `cart.py`.
pub(super) fn with_case(phrase: &str, is_capitalised: bool) -> String {
    let mut rest = phrase.chars();
    let Some(first) = rest.next() else { return String::new() };
    let is_name = rest.clone().take_while(|c| *c != ' ').any(|c| !c.is_lowercase() && !"-',".contains(c));
    match (is_name, is_capitalised) {
        (true, _) => phrase.to_owned(),
        (false, true) => first.to_uppercase().chain(rest).collect(),
        (false, false) => first.to_lowercase().chain(rest).collect(),
    }
}
