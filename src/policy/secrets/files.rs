//! Which files hold credentials, by their names.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;

/// How a credential file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Dotenv,
    /// Names with values, as in JSON, YAML, TOML, INI and HCL.
    Settings,
    /// Nothing but a key.
    Key,
    /// Certificates, perhaps with a private key.
    Pem,
    /// A binary file, so all of it is one secret.
    KeyStore,
    Netrc,
    Pgpass,
}

/// The first match decides.
const NAMES: [(Format, &str); 7] = [
    (Format::Dotenv, ".env* *.env *.env.local env.local .flaskenv .dev.vars .dev.vars.* .secrets"),
    (
        Format::Settings,
        ".npmrc .yarnrc .yarnrc.yml .pypirc .git-credentials .s3cfg .my.cnf .dockercfg .sentryclirc .terraformrc pip.conf
        *.tfvars *.tfvars.json *.tfstate *.tfstate.backup *secrets.toml *secrets.yml *secrets.yaml *secrets.json
        secrets.*.yml secrets.*.yaml secrets.*.json secrets.ini secrets.properties credentials *credentials.json
        credentials.toml credentials.yml credentials.yaml credentials.ini auth.json client_secret*.json
        *service-account*.json *service_account*.json serviceaccount*.json *firebase-adminsdk*.json local.settings.json
        appsettings.*.json database.yml gradle.properties local.properties key.properties keystore.properties
        kubeconfig *.kubeconfig env.sh *.env.sh setenv.sh secrets.sh env.json *.env.json env.yml env.yaml .mcp.json mcp.json
        mcp_config.json claude_desktop_config.json settings.local.json kaggle.json token.json application-local.*",
    ),
    (Format::Key, "*.key .vault-token .vault_pass* .vault-pass*"),
    (Format::Pem, "*.pem *.p8 id_rsa id_ecdsa id_ed25519"),
    (Format::KeyStore, "*.p12 *.pfx *.pkcs12 *.jks *.jceks *.bks *.keystore *.der *.pk8 *.keytab *.kdbx *.ppk"),
    (Format::Netrc, ".netrc"),
    (Format::Pgpass, ".pgpass"),
];

const TEMPLATE_WORDS: [&str; 7] = ["example", "sample", "template", "tmpl", "dist", "defaults", "schema"];
/// `.env.ts` is a program that reads the variables.
const CODE_ENDINGS: [&str; 6] = [".ts", ".js", ".mjs", ".cjs", ".py", ".md"];
/// Key stores that builds need and that guard nothing: certificates only, or Android's well-known key.
const PUBLIC_STORES: [&str; 3] = ["trust", "cacerts", "debug"];

/// What editors, file managers and people add to the name of a copy.
static COPY_MARKS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let ending = r"(?:[._-](?:(?:bak|backup|old|orig|save|prev)[0-9]*|[0-9]+))+~?$";
    Regex::new(&format!(r"^#|[~#]$|(?: -)? copy(?: [0-9]+)?| ?\([0-9]+\)| [0-9]+|{ending}")).ok()
});

/// Each pattern as the parts between its stars. Compiling them as globs would take milliseconds at every start.
static PATTERNS: LazyLock<Vec<(Format, Vec<&str>)>> =
    LazyLock::new(|| formats_by_pattern().map(|(format, pattern)| (format, pattern.split('*').collect())).collect());

fn matches_pattern(name: &str, parts: &[&str]) -> bool {
    let [first, middle @ .., last] = parts else { return parts == [name] };
    let Some(mut rest) = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else { return false };
    for part in middle {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}

fn formats_by_pattern() -> impl Iterator<Item = (Format, &'static str)> {
    NAMES.into_iter().flat_map(|(format, names)| names.split_ascii_whitespace().map(move |name| (format, name)))
}

/// Patterns for file names, in lowercase.
pub fn credential_file_patterns() -> impl Iterator<Item = &'static str> {
    formats_by_pattern().map(|(_, name)| name)
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// `.npmrc` for `.npmrc.bak`, `.npmrc~` or `.npmrc copy`.
fn original_name(name: &str) -> Cow<'_, str> {
    COPY_MARKS.as_ref().map_or(Cow::Borrowed(name), |marks| marks.replace_all(name, ""))
}

impl Format {
    /// `None` unless the name is that of a credential file.
    pub fn of(path: &Path) -> Option<Self> {
        Self::of_name(&lowercase_name(path)).filter(|_| !is_template(path))
    }

    /// The format of a credential file, or of a template for one.
    pub fn of_file_or_template(path: &Path) -> Option<Self> {
        let name = lowercase_name(path);
        let without_last_word = || name.rsplit_once('.').filter(|(_, last)| TEMPLATE_WORDS.contains(last));
        Self::of_name(&name).or_else(|| Self::of_name(without_last_word()?.0))
    }

    fn of_name(name: &str) -> Option<Self> {
        let of_original = || match original_name(name) {
            Cow::Borrowed(_) => None,
            Cow::Owned(original) => Self::of_exact_name(&original),
        };
        let format = Self::of_exact_name(name).or_else(of_original)?;
        let is_public = format == Self::KeyStore && PUBLIC_STORES.iter().any(|word| name.contains(word));
        (!is_public).then_some(format)
    }

    fn of_exact_name(name: &str) -> Option<Self> {
        if CODE_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            return None;
        }
        PATTERNS.iter().find(|(_, parts)| matches_pattern(name, parts)).map(|(format, _)| *format)
    }

    /// `KeyStore` if the content is binary, whatever the name promised: a raw `master.key`, or an editor's `.env.swp`.
    pub fn for_content(self, content: &[u8]) -> Self {
        let is_binary = match self {
            Self::Key | Self::Pem => {
                let has_control_byte =
                    content.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
                !content.contains_str("-----BEGIN ") && (has_control_byte || !content.is_utf8())
            }
            // Settings may be in Latin-1, or have lines that PowerShell appended in UTF-16.
            _ => content.lines().next().is_some_and(|line| line.contains(&0)),
        };
        if is_binary { Self::KeyStore } else { self }
    }
}

/// True of `.env`, `.npmrc` and `master.key`, but not of `.env.example`.
pub fn is_credential_file(path: &Path) -> bool {
    Format::of(path).is_some()
}

pub fn is_template(path: &Path) -> bool {
    let name = lowercase_name(path);
    // `.env.dist.local` is one person's filled-in copy.
    !name.ends_with(".local") && name.split(['.', '-', '_', ' ', '~']).any(|word| TEMPLATE_WORDS.contains(&word))
}
