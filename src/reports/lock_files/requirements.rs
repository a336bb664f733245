//! Reads pip's files of requirements.

use std::collections::HashMap;

use super::listing::{Listing, Package, python_name};

pub fn read(text: &str) -> Listing {
    let mut listing = Listing::default();
    // pip-compile and uv say after each pin which packages use it, in comments that start with `# via`.
    let mut users = Vec::new();
    let mut is_in_via = false;
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if let Some(comment) = line.strip_prefix('#').map(str::trim) {
            let after_via = comment.strip_prefix("via").filter(|rest| rest.is_empty() || rest.starts_with(' '));
            is_in_via |= after_via.is_some();
            if is_in_via && let Some(last) = listing.packages.len().checked_sub(1) {
                users.extend(after_via.unwrap_or(comment).split(',').map(|user| (python_name(user.trim()), last)));
            }
        } else if let Some(file) = option(line, ["--requirement", "-r"]) {
            listing.includes.push((number, file.to_owned()));
        } else {
            match parse_requirement(option(line, ["--editable", "-e"]).unwrap_or(line)) {
                Requirement::Named(package) => {
                    listing.packages.push(package);
                    is_in_via = false;
                }
                Requirement::Unnamed => listing.unnamed.push(number),
                Requirement::None => {}
            }
        }
    }
    let indexes: HashMap<String, usize> =
        listing.packages.iter().enumerate().map(|(at, package)| (package.name.clone(), at)).collect();
    for (user, used) in users {
        if let Some(&user) = indexes.get(&user) {
            listing.packages[user].uses.push(used);
        }
    }
    listing
}

enum Requirement {
    Named(Package),
    /// An address or a path without `#egg=`.
    Unnamed,
    /// An option, an empty line, or the project itself.
    None,
}

fn parse_requirement(line: &str) -> Requirement {
    let first_word = line.split([' ', '@', ';', '[']).next().unwrap_or(line);
    let is_address_or_path = !line.starts_with('-')
        && (first_word.contains(['/', ':'])
            || first_word.starts_with('.')
            || [".whl", ".gz", ".zip"].iter().any(|ending| first_word.ends_with(ending)));
    let wanted = match line.split_once("egg=") {
        Some((_, egg)) if is_address_or_path => egg.split('&').next().unwrap_or(egg),
        _ if first_word == "." => return Requirement::None,
        _ if is_address_or_path => return Requirement::Unnamed,
        // What follows `@` is an address, which may hold a password.
        _ => line.split('@').next().unwrap_or(line),
    };
    let name: String = wanted.chars().take_while(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c)).collect();
    if !name.starts_with(char::is_alphanumeric) {
        return Requirement::None;
    }
    let version = pinned_version(wanted).map(str::to_owned);
    Requirement::Named(Package { kind: "pypi", name: python_name(&name), version, ..Package::default() })
}

/// The version after `==`, unless it has a wildcard.
fn pinned_version(requirement: &str) -> Option<&str> {
    let before_markers = requirement.split([';', '#']).next()?;
    let (_, pin) = before_markers.split_once("==")?;
    let version = pin.trim_start_matches(['=', ' ']).split([' ', '\\', ',']).next()?;
    (!version.is_empty() && !version.contains('*')).then_some(version)
}

/// The value of a line that is one of pip's `flags`.
fn option<'a>(line: &'a str, flags: [&str; 2]) -> Option<&'a str> {
    let value = flags.iter().find_map(|flag| line.strip_prefix(flag))?;
    Some(value.split(" #").next().unwrap_or(value).trim_start_matches('=').trim().trim_matches(['"', '\'']))
}
