//! Serves git's and package managers' settings without their credentials.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::Entry;
use super::places::{self, Places};
use super::plan::Plan;
use crate::policy::{holds_credential, is_credential_variable, tokens_in_paths};
use crate::repo::Project;
use crate::text::decode_text;

/// No settings file is larger.
const MAX_BYTES: u64 = 1 << 20;

/// Git's settings that name another file or folder which it reads.
const NAMED_BY_GIT: [&str; 6] = [
    "core.excludesfile",
    "core.attributesfile",
    "core.hookspath",
    "commit.template",
    "init.templatedir",
    "blame.ignorerevsfile",
];

pub fn open_all(plan: &mut Plan, places: &Places, project: &Project) {
    for file in places.find_all(places::SETTINGS) {
        serve(plan, &file);
    }
    let closed: Vec<&Path> = project.root.ancestors().skip(1).filter(|folder| plan.is_closed(folder)).collect();
    for folder in closed {
        for name in places::SETTINGS_ABOVE.split_whitespace() {
            serve(plan, &folder.join(name));
        }
    }

    let mut pending = places.find_all(places::GIT_SETTINGS);
    if let Some(git) = &project.git {
        let common = git.common_folder();
        // A linked work tree's git folder, and the alternates of a clone.
        for folder in [&git.folder(), &common].into_iter().filter(|folder| folder.join("HEAD").is_file()) {
            plan.open(folder);
        }
        for line in fs::read_to_string(common.join("objects/info/alternates")).unwrap_or_default().lines() {
            let objects = common.join("objects").join(line);
            if objects.join("pack").is_dir() {
                plan.open(&objects);
            }
        }
        pending.extend(follow_git_settings(plan, places, &common.join("config")));
    }
    while let Some(file) = pending.pop() {
        if serve(plan, &file) {
            pending.extend(follow_git_settings(plan, places, &file));
        }
    }
}

/// Opens the paths that one of git's settings files names, and returns the files that it includes.
fn follow_git_settings(plan: &mut Plan, places: &Places, file: &Path) -> Vec<PathBuf> {
    let mut included = Vec::new();
    // Few such files name a path, and starting libgit2 takes longer than a short command does.
    let text = read(file).unwrap_or_default().to_ascii_lowercase();
    if !["path", "file =", "file=", "template"].iter().any(|word| text.contains_str(word)) {
        return included;
    }
    let Ok(config) = git2::Config::open(file) else { return included };
    let Ok(mut entries) = config.entries(None) else { return included };
    while let Some(Ok(entry)) = entries.next() {
        if entry.include_depth() > 0 || !entry.has_value() {
            continue;
        }
        let name = entry.name_bytes().to_str_lossy();
        let value = entry.value_bytes().to_path_lossy();
        let absolute = places.absolute(&value);
        if name == "include.path" || (name.starts_with("includeif.") && name.ends_with(".path")) {
            included.push(absolute.unwrap_or_else(|| file.with_file_name(&*value)));
        } else if let Some(path) = absolute.filter(|_| NAMED_BY_GIT.contains(&&*name)) {
            plan.open_users_folder(&path);
        }
    }
    included
}

fn read(file: &Path) -> Option<Vec<u8>> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
    fs::read(file).ok()
}

fn entry_of(file: &Path) -> Option<Entry> {
    let text = read(file)?;
    let cleaned = without_credentials(&text);
    Some(if cleaned == text { Entry::Settings(text) } else { Entry::CleanedSettings(cleaned) })
}

/// Returns whether the file is new to the plan.
fn serve(plan: &mut Plan, file: &Path) -> bool {
    entry_of(file).is_some_and(|entry| plan.serve(file, entry))
}

/// For a file in a folder that is open already.
pub fn serve_if_it_has_credentials(plan: &mut Plan, file: &Path) {
    if let Some(entry @ Entry::CleanedSettings(_)) = entry_of(file) {
        plan.serve(file, entry);
    }
}

/// Addresses lose their user, password and token. Any other setting with a credential is left out whole.
fn without_credentials(text: &[u8]) -> Vec<u8> {
    static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
        let in_address = r#"(?i-u)(https?://)[^/\s"'<>]*@|(://)[^/\s:@"']*:[^/\s@]*@|(://[^/\s]+)/t/[\w-]{8,}"#;
        let xml_group = r"(?is-u)<!--.*?-->|<(httpHeaders|packageSourceCredentials|apikeys)>.*?</(httpHeaders|packageSourceCredentials|apikeys)>";
        let xml_element = r#"(?is-u)<[\w.-]*(password|passphrase|token|secret|key)>(<!\[CDATA\[.*?\]\]>|[^<])*</[^>]*>|<add\s+key="[^"]*password"[^>]*>"#;
        Some([Regex::new(in_address).ok()?, Regex::new(xml_group).ok()?, Regex::new(xml_element).ok()?])
    });
    // UTF-16 would hide a credential from every pattern.
    let Some([in_address, xml_group, xml_element]) = PATTERNS.as_ref().filter(|_| !text.contains(&0)) else {
        return Vec::new();
    };
    let mut text = in_address.replace_all(text, b"${1}${2}${3}".as_slice());
    for token in tokens_in_paths(&text).into_iter().rev() {
        text.to_mut().drain(token.start..=token.end);
    }
    if decode_text(&text).trim_start().starts_with('<') {
        for pattern in [xml_group, xml_element] {
            text = Cow::Owned(pattern.replace_all(&text, b"".as_slice()).into_owned());
        }
        return text.lines_with_terminator().filter(|line| !holds_credential(line)).collect::<Vec<_>>().concat();
    }
    without_credential_settings(&text)
}

/// For the formats that have a setting a line: INI, TOML, YAML and Java's properties.
fn without_credential_settings(text: &[u8]) -> Vec<u8> {
    let mut cleaned = Vec::new();
    let mut lines = text.lines_with_terminator().peekable();
    while let Some(line) = lines.next() {
        if !sets_credential(line) {
            cleaned.extend_from_slice(line);
            continue;
        }
        // The value may go on: in a string or a list, after a backslash, or indented.
        let mut value = line.to_vec();
        let indent = |line: &[u8]| line.len() - line.trim_start().len();
        while let Some(next) = lines.next_if(|next| {
            is_unfinished(&value) || (indent(next) > indent(line) && !next.trim().is_empty() && !is_setting(next, line))
        }) {
            value.extend_from_slice(next);
        }
    }
    cleaned
}

/// Whether `next` is a setting of its own, which in git's and Cargo's files may be indented at will.
fn is_setting(next: &[u8], previous: &[u8]) -> bool {
    previous.contains(&b'=') && (next.contains_str(" = ") || next.trim_start().starts_with(b"["))
}

fn is_unfinished(value: &[u8]) -> bool {
    let count = |mark: &str| value.find_iter(mark).count();
    value.trim_end().ends_with(b"\\")
        || count("\"\"\"") % 2 == 1
        || count("'''") % 2 == 1
        || (count("= [") > 0 && count("[") > count("]"))
}

fn sets_credential(line: &[u8]) -> bool {
    let text = line.to_str_lossy();
    let text = text.trim();
    if holds_credential(line) {
        return true;
    }
    let setting = text.split_once('=').or_else(|| text.split_once(": "));
    let Some((name, value)) = setting.filter(|_| !text.starts_with('[')) else { return false };
    let name = name.trim().to_ascii_uppercase();
    // Bundler names a credential after its host, with `__` for each dot.
    let is_bundlers = name.starts_with("BUNDLE_")
        && name.contains("__")
        && !["BUNDLE_BUILD__", "BUNDLE_MIRROR__", "BUNDLE_LOCAL__", "BUNDLE_GEM__"]
            .iter()
            .any(|start| name.starts_with(start));
    is_bundlers
        || ["KEY", "AUTHIDENT", "PASS", "PWD"].iter().any(|ending| name.ends_with(ending))
        || is_credential_variable(name.as_ref(), value.trim().as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_other_settings_stay() {
        let cases = [
            (
                "registry=https://r.invalid/\r\n//r.invalid:81/:_authToken=s3cret\r\n_auth = s3cret\r\n",
                "registry=https://r.invalid/\r\n",
            ),
            (
                "[global]\nindex-url = https://me:s3c@ret@r.invalid/simple\n",
                "[global]\nindex-url = https://r.invalid/simple\n",
            ),
            ("[registry]\ntoken = \"\"\"\ns3cret\n\"\"\"\n[build]\njobs = 2\n", "[registry]\n[build]\njobs = 2\n"),
            (
                "[url \"https://s3cret@g.invalid/\"]\n\tinsteadOf = ssh://git@g.invalid/\n[http]\n\textraHeader = Authorization: \\\n s3cret\n\tversion = 2\n",
                "[url \"https://g.invalid/\"]\n\tinsteadOf = ssh://git@g.invalid/\n[http]\n\tversion = 2\n",
            ),
            (
                "npmScopes:\n  a:\n    npmAuthToken: >\n      s3cret\n    npmAuthIdent: me:s3cret\n  b: 1\n",
                "npmScopes:\n  a:\n  b: 1\n",
            ),
            ("channels:\n  - https://c.invalid/t/s3cret-s3cret/main\n", "channels:\n  - https://c.invalid/main\n"),
            ("index-url = https://r.invalid/rT5wq9ZkrT5wq9Zk/me/simple\n", "index-url = https://r.invalid/me/simple\n"),
            ("signing.pw=s3cret\nrepo.private=true\n", "repo.private=true\n"),
            ("BUNDLE_JOBS: \"4\"\nBUNDLE_GEMS__INVALID: \"s3cret\"\n", "BUNDLE_JOBS: \"4\"\n"),
            ("org.gradle.caching=true\nossrhPassword=s3cret\nsigningKey=s3cret\n", "org.gradle.caching=true\n"),
            (
                "<settings><server><id>a</id><password>\ns3cret\n</password><!-- was s3cret --></server></settings>",
                "<settings><server><id>a</id></server></settings>",
            ),
            ("t\0o\0k\0e\0n\0=\0s\0", ""),
            (
                "[user]\n\tname = A. Author\n\temail = a@b.invalid\n",
                "[user]\n\tname = A. Author\n\temail = a@b.invalid\n",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(without_credentials(text.as_bytes()).as_bstr(), expected);
        }
    }
}
