//! The places outside the project where credentials are kept.

use std::fs;
use std::path::{Path, PathBuf};

use crate::policy::holds_credential;

/// Hidden under the home folder.
const IN_HOME: &str = ".ssh .gnupg .aws .azure .kube .oci .docker/config.json .netrc .git-credentials .pgpass .my.cnf
    .pypirc .s3cfg .boto .vault-token .terraformrc .terraform.d/credentials.tfrc.json .password-store .env
    .cargo/credentials .cargo/credentials.toml .gem/credentials .composer/auth.json .m2/settings-security.xml
    .pulumi/credentials.json .fly .cache/huggingface/token .cache/huggingface/stored_tokens .huggingface/token
    .local/share/keyrings .local/share/uv/credentials .local/share/opencode/auth.json .codex/auth.json
    .claude/.credentials.json .claude.json .gemini/oauth_creds.json .mozilla .bash_history .zsh_history
    Library/Keychains Library/Cookies";

/// Hidden under `~/.config`.
const IN_CONFIG: &str = "gcloud gh hub glab-cli git/credentials doctl rclone op sops github-copilot composer/auth.json
    containers/auth.json pypoetry/auth.toml google-chrome chromium";

/// Settings that tools need, so they are hidden only if a credential is in them.
const SETTINGS_IN_HOME: &str = ".npmrc .yarnrc .yarnrc.yml .bunfig.toml .gitconfig .config/git/config .config/pip/pip.conf
    .pip/pip.conf .config/uv/uv.toml .condarc .cargo/config.toml .m2/settings.xml .gradle/gradle.properties .bundle/config
    .nuget/NuGet/NuGet.Config .bashrc .bash_profile .profile .zshrc .zshenv .zprofile";

/// Hidden under `/`.
const IN_SYSTEM: &str =
    "etc/shadow etc/shadow- etc/gshadow etc/gshadow- etc/ssl/private run/secrets var/run/secrets run/credentials";

const NAMED_BY_VARIABLES: [&str; 6] =
    ["GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "KUBECONFIG", "GNUPGHOME", "NETRC", "XAUTHORITY"];

/// The paths need not exist.
pub fn of_user(home: Option<&Path>) -> Vec<PathBuf> {
    let named_by = |variable: &str| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let mut places = under(Path::new("/"), IN_SYSTEM);
    places.extend(NAMED_BY_VARIABLES.into_iter().filter_map(named_by));
    if let Some(config) = named_by("XDG_CONFIG_HOME") {
        places.extend(under(&config, IN_CONFIG));
    }
    if let Some(cargo_home) = named_by("CARGO_HOME") {
        places.extend(under(&cargo_home, "credentials credentials.toml"));
    }
    if let Some(home) = home {
        places.extend(under(home, IN_HOME));
        places.extend(under(&home.join(".config"), IN_CONFIG));
        let has_credential =
            |file: &PathBuf| file.is_file() && fs::read(file).is_ok_and(|text| holds_credential(&text));
        places.extend(under(home, SETTINGS_IN_HOME).into_iter().filter(has_credential));
    }
    places
}

fn under(folder: &Path, names: &str) -> Vec<PathBuf> {
    names.split_whitespace().map(|name| folder.join(name)).collect()
}
