//! Skills and packs: folders of instructions that the model knows by name, and loads when it needs them.

mod runtime;
mod tool;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::config::{Config, Document, Extension, is_near, letters, read_text, sounds_like_a_restriction};
use crate::error::{ErrorCode, Failure};
use crate::repo::Project;
pub use runtime::Runtime;
pub(super) use runtime::Runtimes;
pub(super) use tool::SkillTool;

const MAX_DESCRIPTION_CHARS: usize = 1_024;

/// A skill is a pack on no shelf.
#[derive(Clone, Debug, Serialize)]
pub struct Pack {
    pub name: String,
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
        let name: String =
            document.field("name").unwrap_or(name_of(file.folder())).to_lowercase().chars().take(64).collect();
        let shelf = file.folder().parent().filter(|packs| packs.ends_with("packs")).and_then(Path::parent);
        let entry = shelf.map_or(Ok(Value::Null), |shelf| entry_on(shelf, &name)).unwrap_or_else(|error| {
            problems.push(format!("{error:#}"));
            Value::Null
        });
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

    pub fn require_trust(self) -> Result<Self> {
        let message = format!("{} is left out until you trust the project; run `galley trust`, or /trust", self.path);
        ensure!(self.trusted, Failure { code: ErrorCode::ApprovalRequired, message });
        Ok(self)
    }

    pub fn body(&self) -> Result<String> {
        Ok(Document::of(&read_text(&self.file.path)?.context("its file is gone")?).body.replace("\r\n", "\n"))
    }

    pub fn describe(&self, config: &Config) -> Result<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut lines = vec![
            format!("{} {}", self.name, text(&self.version)).trim_end().to_owned(),
            self.description.clone(),
            self.path.clone(),
        ];
        lines.extend(
            self.abilities
                .iter()
                .map(|ability| format!("{}  {}", text(&ability["usage"]), text(&ability["description"]))),
        );
        if let Some(runtime) = Runtime::of(self)? {
            let standing =
                if runtime.is_approved(config) { "It is approved." } else { "It asks before it first runs." };
            lines.push(format!("\n{}\n{standing}", runtime.describe()));
        }
        Ok(format!("{}\n\n{}\n", lines.join("\n"), self.body()?))
    }
}

/// Fails for any other restriction, which Galley could not keep.
fn is_user_only(document: &Document<'_>) -> Result<bool> {
    let mut user_only = false;
    for name in document.names() {
        if is_near(name, "disable-model-invocation") {
            user_only |= !["false", "no"].contains(&letters(&document.field(name).unwrap_or_default()).as_str());
        } else {
            // In a skill, `allowed-tools` spares the user questions, and takes no tool away.
            let is_restriction = sounds_like_a_restriction(name) && letters(name) != "allowedtools";
            ensure!(!is_restriction, "Galley cannot keep to its {name}; remove that field to use it");
        }
    }
    Ok(user_only)
}

/// What a shelf's `shelf.json` says of a pack, if anything.
fn entry_on(shelf: &Path, name: &str) -> Result<Value> {
    let file = shelf.join("shelf.json");
    let about =
        read_text(&file).and_then(|text| Ok(text.map_or(Ok(json!({})), |text| serde_json::from_str::<Value>(&text))?));
    let about = about.with_context(|| format!("{} is left out", file.display()))?;
    let is_it = |entry: &&Value| entry["id"].as_str().is_some_and(|id| id.eq_ignore_ascii_case(name));
    Ok(about["packs"].as_array().into_iter().flatten().find(is_it).cloned().unwrap_or_default())
}

pub struct Library {
    /// By name. The project's win over the user's, unless they are not trusted.
    pub packs: Vec<Pack>,
    /// A sentence for each file that cannot be used.
    pub problems: Vec<String>,
}

impl Library {
    pub fn find(config: &Config) -> Self {
        let mut files: Vec<Extension> =
            ["skills", "shelves"].into_iter().flat_map(|kind| config.extensions(kind)).collect();
        files.retain(|file| file.is_called("SKILL.md") || file.is_called("PACK.md"));
        files.sort_by_key(|file| (file.is_trusted, Path::new(&file.shown).is_relative()));
        let mut packs = BTreeMap::new();
        let mut problems = Vec::new();
        for file in files {
            let shown = file.shown.clone();
            match Pack::read(file, &mut problems) {
                Ok(pack) => drop(packs.insert(pack.name.clone(), pack)),
                Err(error) => problems.push(format!("{shown} is left out: {error:#}")),
            }
        }
        problems.dedup();
        Self { packs: packs.into_values().collect(), problems }
    }

    /// `name` may have its shelf before it.
    pub fn take(&self, name: &str) -> Result<Pack> {
        let (shelf, bare) =
            name.trim().rsplit_once('/').map_or((None, name.trim()), |(shelf, bare)| (Some(shelf), bare));
        let is_on_shelf = |pack: &Pack| {
            shelf.is_none_or(|shelf| pack.shelf.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(shelf)))
        };
        match self.packs.iter().find(|pack| pack.name.eq_ignore_ascii_case(bare) && is_on_shelf(pack)) {
            Some(pack) => Ok(pack.clone()),
            None => bail!("There is no skill or pack called {name}.\n{}", self.describe().trim_end()),
        }
    }

    pub fn describe(&self) -> String {
        let line = |pack: &Pack| {
            let name = pack.shelf.as_ref().map_or(pack.name.clone(), |shelf| format!("{shelf}/{}", pack.name));
            let fault = Runtime::of(pack).err().map(|error| format!("\n  {error:#}")).unwrap_or_default();
            format!("{name:<28} {}{}{fault}\n", if pack.trusted { "" } else { "(needs trust) " }, pack.description)
        };
        let none = self.packs.is_empty().then(|| "There is none yet. `pack create SHELF/NAME` makes one.\n".to_owned());
        self.packs
            .iter()
            .map(line)
            .chain(none)
            .chain(self.problems.iter().map(|problem| format!("{problem}\n")))
            .collect()
    }
}

/// Makes `SHELF/NAME` and gives its file. Nothing is ever overwritten.
pub fn create(config: &Config, project: &Project, name: &str, in_project: bool) -> Result<PathBuf> {
    let is_plain = |part: &str| {
        (1..=64).contains(&part.len())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    };
    let parts = name.split_once('/').filter(|(shelf, name)| is_plain(shelf) && is_plain(name));
    let (shelf, name) = parts.context("name it SHELF/NAME, each in small letters, digits and hyphens")?;
    let top = if in_project { project.own_path("shelves") } else { config.inputs.folders.config.join("shelves") };
    let packs = top.join(shelf).join("packs");
    let file = packs.join(name).join("PACK.md");
    fs::create_dir_all(&packs)
        .and_then(|()| fs::create_dir(packs.join(name)))
        .and_then(|()| {
            File::create_new(&file)?
                .write_all(include_str!("../../../assets/prompts/new-pack.md").replace("NAME", name).as_bytes())
        })
        .with_context(|| {
            format!("cannot create {}; edit the pack that is there, or choose another name", file.display())
        })?;
    Ok(file)
}
