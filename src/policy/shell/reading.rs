//! The commands that only read.

use super::findings::Effect;
use super::git;
use super::words::{COMPUTED, has_option, is_among, operands};

const READERS: &str = "ls cat head tail wc grep egrep fgrep cut tr nl tac rev paste column comm cmp diff stat du df pwd \
    echo printf true false : test [ which type basename dirname realpath readlink whoami id uname printenv seq sleep od \
    hexdump strings jq md5sum sha1sum sha256sum ps nproc read";

pub fn effect(program: &str, arguments: &[&str]) -> Effect {
    // A computed word could be any option.
    let lacks = |short: &[char], long: &str| {
        !has_option(arguments, short, long) && !arguments.iter().any(|word| word.starts_with(COMPUTED))
    };
    let reads = match program {
        "rg" => lacks(&[], "pre") && lacks(&[], "hostname-bin"),
        "sort" => lacks(&['o'], "output") && lacks(&[], "compress-program"),
        "tree" => lacks(&['o', 'R'], ""),
        "file" => lacks(&['C'], "compile"),
        "date" => lacks(&['s'], "set") && operands(arguments).iter().all(|word| word.starts_with('+')),
        "uniq" => lacks(&[], "") && operands(arguments).len() < 2,
        "sed" => lacks(&['i', 'f', 'e'], "in-place") && prints_lines(arguments),
        "git" => return git::effect(arguments),
        _ => is_among(program, READERS),
    };
    match program {
        _ if reads => Effect::Reads,
        "cargo" | "npm" | "ctest" => Effect::Builds,
        _ => Effect::Anything,
    }
}

/// Other `sed` scripts can write files and run programs.
fn prints_lines(arguments: &[&str]) -> bool {
    let is_range = |script: &&str| script.chars().all(|letter| letter.is_ascii_digit() || ",;$pq ".contains(letter));
    !arguments.iter().any(|word| word.starts_with("--")) && operands(arguments).first().is_some_and(is_range)
}
