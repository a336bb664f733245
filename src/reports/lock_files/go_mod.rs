//! Reads `go.mod`.

use super::listing::Package;

/// A `go.mod` pins every module that the build needs, but does not say which needs which.
pub fn read(text: &str) -> Vec<Package> {
    let mut packages = Vec::new();
    let mut block = "";
    for line in text.lines() {
        let words: Vec<&str> = line.split("//").next().unwrap_or(line).split_whitespace().collect();
        match (block, &words[..]) {
            (_, [directive, "("]) => block = directive,
            (_, [")"]) => block = "",
            ("", ["require", name, version]) | ("require", [name, version]) => packages.push(Package {
                kind: "golang",
                name: name.trim_matches('"').to_owned(),
                version: Some((*version).to_owned()),
                ..Package::default()
            }),
            _ => {}
        }
    }
    packages
}
