//! What any lock file is read into.

#[derive(Clone, Debug, Default)]
pub struct Package {
    /// As a package URL spells it.
    pub kind: &'static str,
    pub name: String,
    pub version: Option<String>,
    pub sha256: Option<String>,
    /// It is part of the project itself.
    pub is_own: bool,
    /// Its dependencies, as indexes into `Listing::packages`.
    pub uses: Vec<usize>,
}

/// What one file lists.
#[derive(Default)]
pub struct Listing {
    pub packages: Vec<Package>,
    /// Other files of requirements that it includes, each with its line number.
    pub includes: Vec<(usize, String)>,
    /// The lines that ask for a package without naming it.
    pub unnamed: Vec<usize>,
}

/// The name as Python's package managers compare it.
pub fn python_name(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}
