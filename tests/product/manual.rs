//! The manual, held against the binary. `UPDATE_MANUAL=1 cargo test manual` rewrites what is generated.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::journals::fixture;
use crate::machine::Machine;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

/// All of the page after `start` is generated.
fn is_current(name: &str, start: &str, generated: &str) {
    let written = fs::read_to_string(Path::new(ROOT).join(name)).unwrap_or_default();
    let current = format!("{}{start}{generated}", &written[..written.find(start).unwrap()]);
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(Path::new(ROOT).join(name), &current).unwrap();
    }
    assert!(page(name) == current, "{name} is out of date; run the tests with UPDATE_MANUAL=1");
}

#[test]
fn the_key_table_is_the_default_keymap() {
    is_current("docs/keys.md", "## The default keymap\n\n", &Machine::with(&[]).run(&["keys"]).stdout);
}

#[test]
fn the_readmes_picture_is_what_snapshot_draws() {
    let arguments = ["snapshot", &fixture("demo-review.jsonl"), "--size", "132x38", "--keys", "2", "--format", "svg"];
    is_current("docs/review.svg", "", &Machine::with(&[]).run(&arguments).ended(0, "<svg").stdout);
}

#[test]
fn the_sample_settings_load_and_name_every_setting() {
    let uncommented =
        regex::Regex::new(r"(?m)^# (\[|\w+ = )").unwrap().replace_all(&page("docs/config.toml"), "$1").into_owned();
    for text in [page("docs/config.toml"), uncommented.clone()] {
        assert_eq!(Machine::with(&[("../galley/config.toml", &text)]).run(&["config"]).ended(0, "ui.theme").stderr, "");
    }
    let sample = uncommented.parse::<toml::Table>().unwrap();
    let known = Machine::with(&[]).run(&["config"]).stdout;
    for name in known.lines().map(|line| line.split(' ').next().unwrap()) {
        let value = name.split_once('.').map_or(sample.get(name), |(section, key)| sample.get(section)?.get(key));
        assert!(value.is_some(), "{name}");
    }
}

fn pages() -> Vec<String> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    docs.filter(|name| name.ends_with(".md")).chain(["README.md".to_owned()]).collect()
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    for name in pages() {
        for found in link.captures_iter(&page(&name)) {
            let target = page(
                if found[1].is_empty() { name.clone().into() } else { Path::new(&name).with_file_name(&found[1]) }
                    .to_str()
                    .unwrap(),
            );
            let anchor = |heading: &str| {
                heading
                    .trim()
                    .to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
                    .replace(' ', "-")
            };
            let anchors: BTreeSet<String> = target
                .lines()
                .filter(|line| line.starts_with('#'))
                .map(|line| anchor(line.trim_start_matches('#')))
                .collect();
            assert!(found.get(2).is_none_or(|wanted| anchors.contains(wanted.as_str())), "{name}: {}", &found[0]);
        }
    }
}

#[test]
fn every_command_line_in_the_manual_is_understood() {
    let machine = Machine::with(&[]);
    let line = regex::Regex::new(r"(?m)(?:^|\| )galley ([^|#<>\n]+)").unwrap();
    let lines: Vec<String> = pages()
        .iter()
        .flat_map(|name| line.captures_iter(&page(name)).map(|found| found[1].to_owned()).collect::<Vec<_>>())
        .collect();
    assert!(lines.len() > 20);
    for words in lines.iter().map(|line| shlex::split(line).unwrap()) {
        machine.run(&words.iter().map(String::as_str).chain(["--help"]).collect::<Vec<_>>()).ended(0, "Usage");
    }
}

#[test]
fn completions_and_the_man_page_come_from_the_arguments() {
    let machine = Machine::with(&[]);
    for shell in ["bash", "zsh", "Fish"] {
        machine.run(&["completions", shell]).ended(0, "commit-msg");
    }
    machine.run(&["man"]).ended(0, ".TH galley 1").ended(0, "backend\\-url");
}
