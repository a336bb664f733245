//! Where toolchains, package caches and their settings usually are.
//!
//! A place starts with `~` or with a variable, which stands for its usual value if it is not set.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::stage::sandbox::process::Variables;

/// Each variable's usual value. An empty one means that the tool has no such place unless the variable is set.
pub const VARIABLES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("CARGO_HOME", "~/.cargo"),
    ("CARGO_TARGET_DIR", ""),
    ("RUSTUP_HOME", "~/.rustup"),
    ("PYENV_ROOT", "~/.pyenv"),
    ("PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip"),
    ("PIP_CONFIG_FILE", ""),
    ("UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
    ("UV_CONFIG_FILE", ""),
    ("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python"),
    ("UV_TOOL_DIR", "$XDG_DATA_HOME/uv/tools"),
    ("POETRY_CACHE_DIR", "$XDG_CACHE_HOME/pypoetry"),
    ("PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit"),
    ("WORKON_HOME", "~/.virtualenvs"),
    ("CONDARC", ""),
    ("NVM_DIR", "~/.nvm"),
    ("FNM_DIR", "$XDG_DATA_HOME/fnm"),
    ("VOLTA_HOME", "~/.volta"),
    ("PNPM_HOME", "$XDG_DATA_HOME/pnpm"),
    ("COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
    ("npm_config_cache", "~/.npm"),
    ("npm_config_store_dir", "$PNPM_HOME/store"),
    ("npm_config_userconfig", "~/.npmrc"),
    ("YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn"),
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache"),
    ("DENO_DIR", "$XDG_CACHE_HOME/deno"),
    ("PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright"),
    ("GOPATH", "~/go"),
    ("GOMODCACHE", "$GOPATH/pkg/mod"),
    ("GOCACHE", "$XDG_CACHE_HOME/go-build"),
    ("GOENV", "$XDG_CONFIG_HOME/go/env"),
    ("SDKMAN_DIR", "~/.sdkman"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("ASDF_DATA_DIR", "~/.asdf"),
    ("MISE_DATA_DIR", "$XDG_DATA_HOME/mise"),
    ("CCACHE_DIR", "$XDG_CACHE_HOME/ccache"),
    ("SCCACHE_DIR", "$XDG_CACHE_HOME/sccache"),
    ("COMPOSER_CACHE_DIR", "$XDG_CACHE_HOME/composer"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
    ("PUB_CACHE", "~/.pub-cache"),
    ("GIT_CONFIG_GLOBAL", "~/.gitconfig"),
];

/// Parts of the home folder, wherever they are.
pub const CLOSED: &str = "$XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME";

/// Tools write here. The user's own hold logs, tokens and other programs' data, so commands start with empty ones.
pub const SCRATCH: &str = "$XDG_CACHE_HOME $CARGO_HOME $CARGO_TARGET_DIR $npm_config_cache $GOPATH/pkg
    $GRADLE_USER_HOME ~/.m2 ~/Library/Caches";

/// Folders that hold many programs' files, or the user's documents. Nothing opens one unasked.
pub const SHARED: &str = "~/.local $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $XDG_CACHE_HOME ~/.config
    ~/.local/share ~/.cache ~/Documents ~/Downloads ~/Desktop ~/Library";

/// Installed programs and libraries, which shims and virtual environments lead to.
pub const TOOLCHAINS: &str = "$RUSTUP_HOME $CARGO_HOME/bin $CARGO_HOME/env
    $PYENV_ROOT $UV_PYTHON_INSTALL_DIR $UV_TOOL_DIR $WORKON_HOME $VIRTUAL_ENV $PIPX_HOME/venvs ~/.local/pipx/venvs
    $XDG_DATA_HOME/pipx/venvs $XDG_DATA_HOME/pipx/shared $XDG_DATA_HOME/virtualenvs $XDG_DATA_HOME/pypoetry
    $XDG_DATA_HOME/hatch $XDG_DATA_HOME/pdm ~/.rye/py ~/.local/lib ~/.local/lib64 ~/.local/libexec ~/.local/include
    $CONDA_PREFIX $MAMBA_ROOT_PREFIX ~/.conda/envs ~/.conda/pkgs ~/.conda/environments.txt ~/.pixi/envs
    ~/miniconda3 ~/anaconda3 ~/miniforge3 ~/mambaforge ~/micromamba
    $NVM_DIR $FNM_DIR ~/.fnm $VOLTA_HOME ~/.nodenv $PNPM_HOME ~/.bun/install/global $XDG_CONFIG_HOME/yarn/global
    $PLAYWRIGHT_BROWSERS_PATH $XDG_CACHE_HOME/Cypress $XDG_CACHE_HOME/puppeteer
    $GOROOT $GOPATH/bin ~/.goenv $JAVA_HOME $SDKMAN_DIR ~/.jdks ~/.jenv $ANDROID_HOME
    $ASDF_DIR $ASDF_DATA_DIR $MISE_DATA_DIR $XDG_STATE_HOME/mise
    ~/.rbenv ~/.rvm ~/.rubies $GEM_HOME ~/.gem/ruby $XDG_DATA_HOME/gem/ruby
    $DOTNET_ROOT ~/.ghcup ~/.opam ~/.elan ~/.mix/archives ~/.nix-profile
    $SSL_CERT_FILE $SSL_CERT_DIR $NODE_EXTRA_CA_CERTS $REQUESTS_CA_BUNDLE $CURL_CA_BUNDLE";

/// Like `PATH`, these list folders in which programs look for code.
pub const SEARCH_PATHS: &str = "LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
    PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH NODE_PATH CLASSPATH PERL5LIB GEM_PATH CONDA_ENVS_PATH CONDA_PKGS_DIRS";

pub const GIT_SETTINGS: &str = "$GIT_CONFIG_GLOBAL $XDG_CONFIG_HOME/git/config $GIT_CONFIG_SYSTEM";

pub const SETTINGS: &str = "$XDG_CONFIG_HOME/git/ignore $XDG_CONFIG_HOME/git/attributes $XDG_CONFIG_HOME/husky/init.sh
    $CARGO_HOME/config.toml $CARGO_HOME/config $XDG_CONFIG_HOME/rustfmt/rustfmt.toml
    $PIP_CONFIG_FILE $XDG_CONFIG_HOME/pip/pip.conf ~/.pip/pip.conf $UV_CONFIG_FILE $XDG_CONFIG_HOME/uv/uv.toml
    $XDG_CONFIG_HOME/pypoetry/config.toml $XDG_CONFIG_HOME/ruff/ruff.toml $CONDARC ~/.condarc ~/.mambarc
    $npm_config_userconfig ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml $XDG_CONFIG_HOME/pnpm/rc
    $GOENV ~/.m2/settings.xml ~/.m2/toolchains.xml $GRADLE_USER_HOME/gradle.properties
    ~/.bundle/config ~/.gemrc ~/.nuget/NuGet/NuGet.Config $XDG_CONFIG_HOME/ccache/ccache.conf
    ~/.tool-versions ~/.asdfrc $XDG_CONFIG_HOME/mise/config.toml";

/// Tools look for these in every folder above the project.
pub const SETTINGS_ABOVE: &str = ".cargo/config.toml rust-toolchain.toml rust-toolchain rustfmt.toml .rustfmt.toml
    .tool-versions mise.toml .mise.toml .python-version .node-version .nvmrc .ruby-version .editorconfig .clang-format";

/// How the mirror, which cannot mount over a cache, fills the stage's own with links to the user's packages.
#[derive(Clone, Copy, Debug)]
pub struct Warming {
    /// Folders in the cache, each with how many levels of it tools add to.
    pub parts: &'static [(&'static str, usize)],
    /// The links are made only for a project with one of these files. With none listed, they always are.
    pub manifests: &'static [&'static str],
}

const fn warmed(parts: &'static [(&'static str, usize)], manifests: &'static [&'static str]) -> Warming {
    Warming { parts, manifests }
}

const COLD: Warming = warmed(&[], &[]);
const EVERY_LEVEL: &[(&str, usize)] = &[("", 16)];
const NODE: &[&str] = &["package.json"];
const PYTHON: &[&str] = &["pyproject.toml", "setup.py", "requirements.txt"];

pub const CACHES: &[(&str, Warming)] = &[
    ("$CARGO_HOME/registry", warmed(&[("cache", 2), ("src", 2), ("index", 5)], &[])),
    ("$CARGO_HOME/git", warmed(&[("db", 1), ("checkouts", 2)], &[])),
    ("$PIP_CACHE_DIR", warmed(EVERY_LEVEL, PYTHON)),
    ("$UV_CACHE_DIR", warmed(EVERY_LEVEL, PYTHON)),
    ("$POETRY_CACHE_DIR", warmed(&[("virtualenvs", 1), ("artifacts", 16), ("cache", 16)], PYTHON)),
    ("$PRE_COMMIT_HOME", warmed(&[("", 1)], &[])),
    ("$XDG_CACHE_HOME/prek", warmed(&[("", 2)], &[])),
    ("$npm_config_cache/_cacache", warmed(EVERY_LEVEL, NODE)),
    ("$npm_config_cache/_npx", warmed(&[("", 1)], NODE)),
    ("$npm_config_store_dir", warmed(EVERY_LEVEL, NODE)),
    ("$XDG_CACHE_HOME/pnpm", warmed(EVERY_LEVEL, NODE)),
    ("$XDG_CACHE_HOME/node-gyp", warmed(&[("", 1)], NODE)),
    ("$COREPACK_HOME", warmed(&[("", 3)], &[])),
    ("$YARN_CACHE_FOLDER", warmed(&[("", 2)], NODE)),
    ("~/.yarn/berry", warmed(&[("", 2)], NODE)),
    ("$BUN_INSTALL_CACHE_DIR", warmed(&[("", 2)], NODE)),
    ("$DENO_DIR", warmed(&[("remote", 16), ("npm", 3)], &[])),
    ("$GOMODCACHE", warmed(EVERY_LEVEL, &[])),
    ("$GOCACHE", warmed(&[("", 2)], &["go.mod"])),
    ("~/.m2/repository", warmed(EVERY_LEVEL, &["pom.xml"])),
    ("~/.m2/wrapper", warmed(&[("", 2)], &[])),
    ("$GRADLE_USER_HOME/caches", COLD),
    ("$GRADLE_USER_HOME/wrapper", warmed(&[("", 4)], &[])),
    ("$GRADLE_USER_HOME/jdks", warmed(&[("", 1)], &[])),
    ("~/.ivy2/cache", warmed(EVERY_LEVEL, &["build.sbt"])),
    ("$XDG_CACHE_HOME/coursier", warmed(EVERY_LEVEL, &["build.sbt"])),
    ("$CCACHE_DIR", COLD),
    ("$SCCACHE_DIR", COLD),
    ("$XDG_CACHE_HOME/zig", warmed(&[("p", 1)], &[])),
    ("$COMPOSER_CACHE_DIR", warmed(EVERY_LEVEL, &["composer.json"])),
    ("$NUGET_PACKAGES", warmed(&[("", 2)], &[])),
    ("$PUB_CACHE", warmed(&[("hosted", 2), ("hosted-hashes", 2), ("git", 1)], &[])),
];

/// Works places out for one home folder and one set of variables.
pub struct Places {
    home: Option<PathBuf>,
    set: BTreeMap<String, PathBuf>,
}

impl Places {
    pub fn new(home: Option<&Path>, variables: &Variables) -> Self {
        let mut places = Self { home: home.map(Path::to_owned), set: BTreeMap::new() };
        for (name, value) in variables {
            places.set(&name.to_string_lossy(), value);
        }
        // `go env -w` and `npm config set` keep in a file what a variable would say.
        for (file, prefix) in [("$GOENV", ""), ("$npm_config_userconfig", "npm_config_")] {
            let text = places.find(file).filter(|file| file.is_file()).and_then(|file| fs::read_to_string(file).ok());
            for (name, value) in text.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once('=')) {
                places.set(&format!("{prefix}{}", name.trim().replace('-', "_")), value.trim().as_ref());
            }
        }
        places
    }

    /// The first value for a name counts.
    fn set(&mut self, name: &str, value: &OsStr) {
        let lower = name.to_ascii_lowercase();
        let name = if lower.starts_with("npm_config_") { lower } else { name.to_owned() };
        let first = if name == "GOPATH" { std::env::split_paths(value).next() } else { Some(value.into()) };
        if let Some(path) = first.and_then(|path| self.absolute(&path)) {
            self.set.entry(name).or_insert(path);
        }
    }

    /// A path that is absolute, or starts with `~`.
    pub fn absolute(&self, path: &Path) -> Option<PathBuf> {
        match path.strip_prefix("~") {
            Ok(rest) => Some(self.home.as_ref()?.join(rest)),
            Err(_) => path.is_absolute().then(|| path.to_owned()),
        }
    }

    pub fn is_set(&self, variable: &str) -> bool {
        self.set.contains_key(variable)
    }

    /// The path need not exist.
    pub fn find(&self, place: &str) -> Option<PathBuf> {
        let Some(place) = place.strip_prefix('$') else { return self.absolute(place.as_ref()) };
        let (variable, rest) = place.split_once('/').unwrap_or((place, ""));
        let usual = || self.find(VARIABLES.iter().find(|(name, _)| *name == variable)?.1);
        let start = self.set.get(variable).cloned().or_else(usual)?;
        Some(start.join(rest).components().collect())
    }

    pub fn find_all(&self, places: &str) -> Vec<PathBuf> {
        places.split_whitespace().filter_map(|place| self.find(place)).collect()
    }
}
