//! The commands that do harm which is hard to undo.

use super::findings::Risk::{self, Dangerous, Ordinary, Unknown};
use super::git;
use super::words::{has_option, has_unknown_start, is_among, is_outside_project, operands, resolve};

const SYSTEM_FOLDERS: &str = "* etc usr bin sbin lib lib64 boot sys proc dev System Library";
const HARMLESS_DEVICES: &str = "null zero stdout stderr tty fd shm";
const START_UP_FILES: &str = ".bashrc .bash_profile .bash_login .bash_logout .profile .zshrc .zshenv .zprofile .zlogin \
    .gitconfig .ssh .gnupg .aws";
const START_UP_SETTINGS: &str = "fish systemd autostart galley";

/// `folder` is where relative paths start.
pub fn of_call(folder: &str, program: &str, arguments: &[&str]) -> Risk {
    let operands = operands(arguments);
    let has = |list: &str| arguments.iter().any(|word| is_among(word, list));
    let starts_with = |list: &str| operands.iter().take(2).any(|word| is_among(word, list));
    let writes = |paths: &[&str]| paths.iter().map(|path| of_writing(folder, path)).max().unwrap_or_default();
    let changes_all_below = |paths: &[&str], harm| {
        paths.iter().map(|path| of_recursive_change(folder, path, harm)).max().unwrap_or_default()
    };
    let when = |applies: bool, harm| if applies { Dangerous(harm) } else { Ordinary };
    let publishes = |applies: bool| when(applies && !has("--dry-run"), "publishes or withdraws a package");
    match program {
        "rm" if has_option(arguments, &['r', 'R'], "recursive") => {
            changes_all_below(&operands, "deletes folders outside the project")
        }
        "chmod" | "chown" | "chgrp" if has_option(arguments, &['R'], "recursive") => {
            changes_all_below(&operands, "changes permissions outside the project")
        }
        "rsync" if arguments.iter().any(|word| word.starts_with("--del")) => {
            changes_all_below(operands.last().copied().as_slice(), "deletes files outside the project")
        }
        "rm" | "mv" | "tee" | "touch" | "truncate" | "shred" | "unlink" | "chmod" | "chown" | "chgrp" => {
            writes(&operands)
        }
        "sed" | "perl" if has_option(arguments, &['i'], "in-place") => writes(operands.get(1..).unwrap_or_default()),
        "cp" | "ln" | "install" | "rsync" => {
            writes(operands.last().copied().as_slice()).max(writes(&values_of(arguments, "-t --target-directory")))
        }
        "curl" | "wget" => writes(&values_of(arguments, "-o -O --output --output-document")),
        "dd" => writes(&arguments.iter().filter_map(|word| word.strip_prefix("of=")).collect::<Vec<_>>()),
        _ if program.starts_with("mkfs") => Dangerous("formats a disk"),
        "mke2fs" | "mkswap" | "wipefs" | "fdisk" | "sfdisk" | "parted" | "blkdiscard" => Dangerous("formats a disk"),
        "shutdown" | "reboot" | "halt" | "poweroff" => Dangerous("stops the machine"),
        "systemctl" | "init" | "telinit" => {
            when(starts_with("poweroff reboot halt kexec suspend 0 6"), "stops the machine")
        }
        // In first place, `-1` names a signal.
        "kill" => {
            when(arguments.iter().skip(1).any(|word| *word == "-1") || arguments == ["-1"], "signals every process")
        }
        "killall" | "killall5" | "pkill" => Dangerous("signals processes that it did not start"),
        "crontab" => when(!has("-l"), "replaces scheduled jobs"),
        "userdel" | "usermod" | "passwd" | "chpasswd" => Dangerous("changes user accounts"),
        "git" if git::is_subcommand_computed(arguments) => Unknown("what it runs is computed"),
        "git" => when(git::rewrites_remote(arguments), "overwrites or deletes history on a remote"),
        "cargo" | "npm" | "pnpm" | "yarn" | "bun" | "poetry" | "uv" | "flit" | "hatch" => {
            publishes(starts_with("publish unpublish yank"))
        }
        "twine" | "gem" | "docker" | "podman" | "mvn" => publishes(starts_with("upload push yank deploy")),
        "terraform" | "tofu" | "pulumi" | "kubectl" => when(starts_with("destroy delete"), "destroys infrastructure"),
        "gh" => when(starts_with("repo release") && starts_with("delete"), "deletes a repository or a release"),
        _ => Ordinary,
    }
}

pub fn of_writing(folder: &str, path: &str) -> Risk {
    let path = resolve(folder, path);
    let parts: Vec<&str> = path.split('/').collect();
    let configures_login = parts.iter().any(|part| is_among(part, START_UP_FILES))
        || parts.windows(2).any(|pair| matches!(pair, [".config", name] if is_among(name, START_UP_SETTINGS)));
    match parts.as_slice() {
        ["", "dev", device, ..] if is_among(device, HARMLESS_DEVICES) => Ordinary,
        ["", "dev", ..] => Dangerous("writes to a device"),
        ["", top, ..] if is_among(top, SYSTEM_FOLDERS) => Dangerous("changes system files"),
        _ if configures_login && is_outside_project(&path) => Dangerous("changes your start-up files or keys"),
        _ if configures_login && has_unknown_start(&path) => Unknown("the path that it changes is computed"),
        _ => Ordinary,
    }
}

/// The risk of changing everything under `path`.
fn of_recursive_change(folder: &str, path: &str, harm: &'static str) -> Risk {
    match resolve(folder, path) {
        path if is_outside_project(&path) => Dangerous(harm),
        path if has_unknown_start(&path) => Unknown("the path that it changes is computed"),
        _ => Ordinary,
    }
}

fn values_of<'a>(arguments: &[&'a str], options: &str) -> Vec<&'a str> {
    let separate = arguments.iter().copied().zip(arguments.iter().copied().skip(1));
    let attached = arguments.iter().filter_map(|word| word.split_once('='));
    separate.chain(attached).filter(|(option, _)| is_among(option, options)).map(|(_, value)| value).collect()
}
