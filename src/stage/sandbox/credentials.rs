//! The places outside the project where credentials are kept.

use std::fs;
use std::path::{Path, PathBuf};

pub use crate::policy::{holds_credential, is_credential_variable};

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

/// The places outside the project where credentials are kept. They need not exist.
pub fn of_user(home: Option<&Path>) -> Vec<PathBuf> {
    let under = |folder: Option<PathBuf>, names: &'static str| {
        folder.into_iter().flat_map(move |folder| names.split_whitespace().map(move |name| folder.join(name)))
    };
    let named_by = |variable: &str| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let pointed_at = [
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AWS_SHARED_CREDENTIALS_FILE",
        "KUBECONFIG",
        "GNUPGHOME",
        "NETRC",
        "XAUTHORITY",
    ];
    under(home.map(Path::to_owned), IN_HOME)
        .chain(under(home.map(|home| home.join(".config")), IN_CONFIG))
        .chain(under(named_by("XDG_CONFIG_HOME"), IN_CONFIG))
        .chain(under(named_by("CARGO_HOME"), "credentials credentials.toml"))
        .chain(under(Some("/".into()), "etc/shadow etc/gshadow run/secrets"))
        .chain(pointed_at.into_iter().filter_map(named_by))
        .chain(
            under(home.map(Path::to_owned), SETTINGS_IN_HOME)
                .filter(|file| file.is_file() && fs::read(file).is_ok_and(|text| holds_credential(&text))),
        )
        .collect()
}
