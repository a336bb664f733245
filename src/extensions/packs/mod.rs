//! Skills and packs: folders of instructions that the model knows by name, and loads when it needs them.

mod active;
mod create;
mod runtime;
mod tool;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use crate::config::{
    Config, Document, Extension, is_misspelling_of, normalized_name, read_text, sounds_like_a_restriction,
};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{PackAbility, PackDetails, PackList, PackRuntime, PackSummary};
pub(super) use active::ActivePacks;
pub use create::{Owner, create};
pub(super) use runtime::PackContext;
pub use runtime::Runtime;
pub(super) use tool::SkillTool;

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1_024;

/// A pack is in a shelf, at `SHELF/packs/NAME/`. A skill is the same thing without a shelf.
#[derive(Clone, Debug, Serialize)]
pub struct Pack {
    name: String,
    description: String,
    shelf: Option<String>,
    /// From `shelf.json`.
    version: Value,
    abilities: Vec<Value>,
    path: String,
    trusted: bool,
    /// `disable-model-invocation`: the model hears of it only once the user runs it.
    user_only: bool,
    #[serde(skip)]
    file: Extension,
}

impl Pack {
    fn read(file: Extension, problems: &mut Vec<String>) -> Result<Self> {
        let text = read_text(&file.path)?.unwrap_or_default();
        let document = Document::whole(&text)?;
        let name_of = |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = document.field("name").unwrap_or_else(|| name_of(file.folder()));
        let name: String = name.to_lowercase().chars().take(MAX_NAME_CHARS).collect();
        let shelf = file.folder().parent().filter(|packs| packs.ends_with("packs")).and_then(Path::parent);
        let mut entry = Value::Null;
        if let Some(shelf) = shelf {
            match shelf_entry(shelf, &name) {
                Ok(found) => entry = found,
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        let description = document.field("description").or(entry["description"].as_str().map(str::to_owned));
        let user_only = is_user_only(&document)?;
        ensure!(
            description.is_some() || shelf.is_some() || user_only,
            "its front matter has no description, so the model cannot choose it"
        );
        Ok(Self {
            name,
            description: description.unwrap_or_default().chars().take(MAX_DESCRIPTION_CHARS).collect(),
            shelf: shelf.map(name_of),
            version: entry["version"].clone(),
            abilities: entry["abilities"].as_array().cloned().unwrap_or_default(),
            path: file.shown.clone(),
            trusted: file.is_trusted,
            user_only,
            file,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn require_trust(self) -> Result<Self> {
        let message = format!("{} is left out until you trust the project; run `galley trust`, or /trust", self.path);
        ensure!(self.trusted, Failure::new(ErrorCode::ApprovalRequired, message));
        Ok(self)
    }

    /// Its instructions, without the front matter.
    pub fn body(&self) -> Result<String> {
        let text = read_text(&self.file.path)?.context("its file is gone")?;
        Ok(Document::of(&text).body.replace("\r\n", "\n"))
    }

    pub fn details(&self, config: &Config) -> Result<PackDetails> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let ability = |ability: &Value| PackAbility {
            usage: text(&ability["usage"]),
            description: text(&ability["description"]),
        };
        let runtime = Runtime::load(self)?;
        Ok(PackDetails {
            name: self.name.clone(),
            version: text(&self.version),
            description: self.description.clone(),
            path: self.path.clone(),
            abilities: self.abilities.iter().map(ability).collect(),
            runtime: runtime
                .map(|runtime| PackRuntime { subject: runtime.describe(), is_approved: runtime.is_approved(config) }),
            body: self.body()?,
        })
    }
}

/// Reads `disable-model-invocation`. Fails if there is any other restriction, since Galley could not enforce it.
fn is_user_only(document: &Document<'_>) -> Result<bool> {
    let mut user_only = false;
    for name in document.names() {
        if is_misspelling_of(name, "disable-model-invocation") {
            let value = normalized_name(&document.field(name).unwrap_or_default());
            user_only |= value != "false" && value != "no";
        } else {
            // In a skill, `allowed-tools` spares the user questions, and takes no tool away.
            let is_restriction = sounds_like_a_restriction(name) && normalized_name(name) != "allowedtools";
            ensure!(!is_restriction, "Galley cannot keep to its {name}; remove that field to use it");
        }
    }
    Ok(user_only)
}

/// What a shelf's `shelf.json` says of a pack. `Null` if it says nothing.
fn shelf_entry(shelf: &Path, name: &str) -> Result<Value> {
    let file = shelf.join("shelf.json");
    let left_out = || format!("{} is left out", file.display());
    let Some(text) = read_text(&file).with_context(left_out)? else { return Ok(Value::Null) };
    let listing: Value = serde_json::from_str(&text).with_context(left_out)?;
    let is_this_pack = |entry: &&Value| entry["id"].as_str().is_some_and(|id| id.eq_ignore_ascii_case(name));
    Ok(listing["packs"].as_array().into_iter().flatten().find(is_this_pack).cloned().unwrap_or_default())
}

/// The user's and the project's skills and packs.
pub struct Library {
    /// Sorted by name. Of two with one name, the project's wins over the user's, unless it is not trusted.
    packs: Vec<Pack>,
    /// A sentence for each file that cannot be used.
    problems: Vec<String>,
}

impl Library {
    pub fn find(config: &Config) -> Self {
        let mut files: Vec<Extension> =
            ["skills", "shelves"].into_iter().flat_map(|kind| config.extensions(kind)).collect();
        files.retain(|file| file.is_called("SKILL.md") || file.is_called("PACK.md"));
        // A later file replaces an earlier one. Only the project's are shown by a relative path.
        files.sort_by_key(|file| (file.is_trusted, Path::new(&file.shown).is_relative()));
        let mut packs = BTreeMap::new();
        let mut problems = Vec::new();
        for file in files {
            let shown = file.shown.clone();
            match Pack::read(file, &mut problems) {
                Ok(pack) => {
                    packs.insert(pack.name.clone(), pack);
                }
                Err(error) => problems.push(format!("{shown} is left out: {error:#}")),
            }
        }
        problems.dedup();
        Self { packs: packs.into_values().collect(), problems }
    }

    pub fn packs(&self) -> &[Pack] {
        &self.packs
    }

    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// `name` is `NAME` or `SHELF/NAME`.
    pub fn get(&self, name: &str) -> Result<Pack> {
        let (shelf, bare) = match name.trim().rsplit_once('/') {
            Some((shelf, bare)) => (Some(shelf), bare),
            None => (None, name.trim()),
        };
        let is_on_shelf = |pack: &Pack| {
            shelf.is_none_or(|shelf| pack.shelf.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(shelf)))
        };
        match self.packs.iter().find(|pack| pack.name.eq_ignore_ascii_case(bare) && is_on_shelf(pack)) {
            Some(pack) => Ok(pack.clone()),
            None => bail!("There is no skill or pack called {name}.\n{}", self.describe().trim_end()),
        }
    }

    /// What there is, as text for whoever asked for an unknown name. That may be the model.
    fn describe(&self) -> String {
        let PackList { packs, problems } = self.summary();
        let mut lines = Vec::new();
        if packs.is_empty() {
            lines.push("There is none yet. `pack create SHELF/NAME` makes one.".to_owned());
        }
        for PackSummary { name, description, needs_trust, problem } in packs {
            let trust = if needs_trust { "(needs trust) " } else { "" };
            lines.push(format!("{name:<28} {trust}{description}"));
            lines.extend(problem.map(|problem| format!("  {problem}")));
        }
        lines.extend(problems);
        lines.join("\n")
    }

    pub fn summary(&self) -> PackList {
        let summary = |pack: &Pack| PackSummary {
            name: pack.shelf.as_ref().map_or(pack.name.clone(), |shelf| format!("{shelf}/{}", pack.name)),
            description: pack.description.clone(),
            needs_trust: !pack.trusted,
            problem: Runtime::load(pack).err().map(|error| format!("{error:#}")),
        };
        PackList { packs: self.packs.iter().map(summary).collect(), problems: self.problems.clone() }
    }
}
