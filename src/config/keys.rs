//! The names of the settings, how each is written as text, and what a project needs trust to set.

use toml::Value;

use super::{PolicySettings, Settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    /// Never shown.
    Secret,
    /// One of a few words, in any letter case.
    Word,
    /// A number, `true` or `false`.
    Literal,
    /// Each layer adds to the ones before.
    List,
    /// A list of words, in place of the one before.
    Words,
    /// Each layer adds to the ones before, or replaces their entries by name.
    Table,
    /// Not a setting: the names of some of the project's files and a hash of their contents.
    Files,
    /// As `Table`, with a word for each name.
    WordTable,
}

/// Given the settings without and with a project's value: whether it lets more happen.
type Loosens = fn(&Settings, &Settings) -> bool;

pub(super) struct Key {
    pub name: &'static str,
    pub form: Form,
    pub loosens: Loosens,
    /// What trusting it allows, for the question.
    pub allows: &'static str,
}

/// A setting that a project may set without trust.
const fn free(name: &'static str, form: Form) -> Key {
    Key { name, form, loosens: |_, _| false, allows: "" }
}

/// A setting that needs trust if the project's value `loosens` it.
const fn guarded(name: &'static str, form: Form, allows: &'static str, loosens: Loosens) -> Key {
    Key { name, form, loosens, allows }
}

fn always(_: &Settings, _: &Settings) -> bool {
    true
}

/// A limit of `None` is no limit.
fn raises(old: Option<u64>, new: Option<u64>) -> bool {
    old.is_some() && new > old
}

pub(super) const KEYS: &[Key] = &[
    guarded("backend.provider", Form::Word, "send your code to this provider", |old, new| {
        old.backend.provider != new.backend.provider
    }),
    free("backend.kind", Form::Word),
    guarded("backend.base_url", Form::Text, "send your code and key to this address", |old, new| {
        old.backend.base_url != new.backend.base_url
    }),
    free("backend.model", Form::Text),
    guarded("backend.api_key", Form::Secret, "send your code under this key's account", always),
    guarded("backend.api_key_command", Form::Text, "run this program", always),
    free("backend.temperature", Form::Literal),
    free("backend.reasoning", Form::Word),
    free("backend.max_tokens", Form::Literal),
    free("backend.tool_calls", Form::Word),
    free("backend.context_window", Form::Literal),
    free("backend.connect_timeout_secs", Form::Literal),
    free("backend.first_token_timeout_secs", Form::Literal),
    free("backend.silence_timeout_secs", Form::Literal),
    free("backend.retries", Form::Literal),
    free("agent.max_turns", Form::Literal),
    free("agent.tool_profile", Form::Word),
    guarded("policy.approval", Form::Word, "ask you less", |old, new| new.policy.approval > old.policy.approval),
    guarded("policy.approvals", Form::WordTable, "ask you less", |old, new| {
        let modes = |policy: PolicySettings| {
            [policy.approvals.git, policy.approvals.shell, policy.approvals.test]
                .map(|mode| mode.unwrap_or(policy.approval))
        };
        modes(new.policy).into_iter().zip(modes(old.policy)).any(|(new, old)| new > old)
    }),
    guarded("policy.sandbox", Form::Word, "let commands do more", |old, new| new.policy.sandbox > old.policy.sandbox),
    guarded("policy.profile", Form::Word, "check less", |old, new| new.policy.profile > old.policy.profile),
    guarded("sandbox.stage", Form::Word, "choose how commands are confined", |old, new| {
        old.sandbox.stage != new.sandbox.stage
    }),
    guarded("sandbox.confinement", Form::Word, "choose how commands are confined", |old, new| {
        old.sandbox.confinement != new.sandbox.confinement
    }),
    guarded("sandbox.net", Form::Word, "give commands the network", |old, new| {
        old.sandbox.net != new.sandbox.net && new.sandbox.net == super::Net::Full
    }),
    guarded("sandbox.cpu_secs", Form::Literal, "raise your limit", |old, new| {
        raises(old.sandbox.cpu_secs.map(|limit| limit.0), new.sandbox.cpu_secs.map(|limit| limit.0))
    }),
    guarded("sandbox.mem_mb", Form::Literal, "raise your limit", |old, new| {
        raises(old.sandbox.mem_mb.map(u64::from), new.sandbox.mem_mb.map(u64::from))
    }),
    guarded("sandbox.timeout_secs", Form::Literal, "raise your limit", |old, new| {
        raises(old.sandbox.timeout_secs.map(|limit| limit.0), new.sandbox.timeout_secs.map(|limit| limit.0))
    }),
    guarded("sandbox.disk_mb", Form::Literal, "change your limit", always),
    guarded("sandbox.readable", Form::List, "let commands, and so the model, read there", always),
    guarded("sandbox.writable", Form::List, "let commands write there for real", always),
    free("sandbox.hidden", Form::List),
    guarded("sandbox.ports", Form::List, "let commands reach your local servers", always),
    guarded("sandbox.sockets", Form::List, "let commands reach these sockets", always),
    guarded("sandbox.env", Form::List, "give commands these variables", always),
    guarded("test.command", Form::Text, "run this program", always),
    free("test.timeout_secs", Form::Literal),
    guarded("precommit.rust", Form::Literal, "change which programs check a patch", |old, new| {
        old.precommit.rust != new.precommit.rust
    }),
    guarded("precommit.javascript", Form::Literal, "change which programs check a patch", |old, new| {
        old.precommit.javascript != new.precommit.javascript
    }),
    guarded("precommit.python", Form::Literal, "change which programs check a patch", |old, new| {
        old.precommit.python != new.precommit.python
    }),
    guarded("precommit.additional", Form::List, "run these programs", |old, new| {
        old.precommit.additional != new.precommit.additional
    }),
    guarded("precommit.fail_on", Form::Words, "let checks fail", |old, new| {
        old.precommit.fail_on.iter().any(|check| !new.precommit.fail_on.contains(check))
    }),
    guarded("precommit.allow_bypass_profiles", Form::Words, "let checks be skipped", |old, new| {
        new.precommit.allow_bypass_profiles.iter().any(|profile| !old.precommit.allow_bypass_profiles.contains(profile))
    }),
    free("quality.max_test_failures", Form::Literal),
    free("quality.max_lint_errors", Form::Literal),
    free("quality.allow_lint_warnings", Form::Literal),
    free("quality.fail_on_missing_reports", Form::Literal),
    free("commit.max_subject", Form::Literal),
    free("commit.scopes_alias", Form::Table),
    free("commit.default_type", Form::Word),
    free("commit.template_body", Form::Text),
    free("commit.use_model", Form::Literal),
    free("git.conventional", Form::Literal),
    free("git.use_notes", Form::Literal),
    free("provenance.footer", Form::Literal),
    guarded("secrets.scan", Form::Literal, "show secrets to the model", |old, new| {
        old.secrets.scan && !new.secrets.scan
    }),
    guarded("secrets.placeholder", Form::Text, "change what stands for a secret", |old, new| {
        old.secrets.placeholder != new.secrets.placeholder
    }),
    free("secrets.patterns", Form::List),
    guarded("secrets.env_allow", Form::List, "give commands these variables", always),
    guarded("mcp.profile", Form::Word, "ask less before another agent's calls", |old, new| {
        new.mcp.profile > old.mcp.profile.or(Some(super::Profile::Safe))
    }),
    guarded("mcp.approvals", Form::WordTable, "change which of another agent's calls ask", always),
    guarded("mcp_servers", Form::Table, "start these programs, or reach these addresses", always),
    guarded("hooks", Form::List, "run these programs", always),
    guarded("hooks_enabled", Form::Literal, "run hooks", |old, new| {
        old.hooks_enabled == Some(false) && new.hooks_enabled == Some(true)
    }),
    guarded("web.allow", Form::List, "let the agent read from these private hosts", always),
    guarded("web.search", Form::Word, "send searches to this service", always),
    guarded("web.search_url", Form::Text, "send searches and their key to this address", always),
    guarded("web.search_key", Form::Secret, "search under this key's account", always),
    free("ui.theme", Form::Word),
    guarded("ui.keymap", Form::Word, "change what your keys do", |old, new| old.ui.keymap != new.ui.keymap),
    free("ui.mouse", Form::Literal),
    free("ui.notify", Form::Word),
    guarded("storage.max_mb", Form::Literal, "change how much history is kept", always),
];

/// The folders whose files are trusted along with the project's settings.
pub(super) const EXTENSION_KINDS: &[Key] = &[
    guarded("recipes", Form::Files, "run when you choose them", always),
    guarded("agents", Form::Files, "work as sub-agents", always),
    guarded("tools", Form::Files, "run as the agent's tools", always),
    guarded("plugins", Form::Files, "run as plugins", always),
    guarded("skills", Form::Files, "instruct the agent", always),
    guarded("shelves", Form::Files, "instruct the agent, and ask to run programs", always),
];

/// Each variable, and the setting that it stands for.
pub(super) const VARIABLES: &[(&str, &str)] = &[
    ("GALLEY_BASE_URL", "backend.base_url"),
    ("GALLEY_MODEL", "backend.model"),
    ("GALLEY_PROVIDER", "backend.provider"),
    ("GALLEY_API_KEY", "backend.api_key"),
    ("BRAVE_API_KEY", "web.search_key"),
    ("GALLEY_TIMEOUT_SECS", "sandbox.timeout_secs"),
];

pub(super) const DOTENV: &[(&str, &str)] =
    &[("BASE_URL", "backend.base_url"), ("MODEL_NAME", "backend.model"), ("API_KEY", "backend.api_key")];

pub(super) fn normal_word(word: &str) -> String {
    word.trim().to_lowercase().replace('_', "-")
}

impl Key {
    pub fn named(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| normal_word(key.name) == normal_word(name))
    }

    /// The known name that a misspelt one most likely meant, in another section too.
    pub fn nearest(name: &str) -> Option<&'static str> {
        let leaf = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
        let likeness = |key: &Self| {
            let whole = strsim::normalized_damerau_levenshtein(key.name, &name.to_lowercase());
            if leaf(key.name) == leaf(name) { 0.8 + whole / 5.0 } else { whole }
        };
        KEYS.iter()
            .map(|key| (likeness(key), key.name))
            .filter(|(score, _)| *score > 0.72)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, name)| name)
    }

    /// The value in its usual form. An empty text is no value.
    pub fn normalise(&self, value: Value) -> Option<Value> {
        let word = |value: &Value| value.as_str().map_or(value.clone(), |word| normal_word(word).into());
        let text = match (&value, self.form) {
            (Value::String(text), _) => text,
            (Value::Array(words), Form::Words) => return Some(Value::Array(words.iter().map(word).collect())),
            (Value::Table(words), Form::WordTable) => {
                return Some(Value::Table(
                    words.iter().map(|(name, value)| (name.to_lowercase(), word(value))).collect(),
                ));
            }
            _ => return Some(value),
        };
        let text = text.trim();
        (!text.is_empty()).then(|| match self.form {
            Form::Text | Form::Secret | Form::Table | Form::WordTable | Form::Files => text.into(),
            Form::Words => vec![normal_word(text)].into(),
            Form::Word => normal_word(text).into(),
            Form::Literal => text.to_lowercase().parse().unwrap_or(text.into()),
            Form::List => vec![text].into(),
        })
    }
}
