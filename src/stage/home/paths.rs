//! Facts about paths on this machine: where their links lead, and which belong to the system.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::stage::sandbox::access::SHARED_MEMORY;

/// Programs need these, so they are not closed even if a variable or a link in the home folder leads there.
pub const SYSTEM: &str =
    "/usr /bin /sbin /lib /lib32 /lib64 /etc /dev /proc /sys /run /nix /snap /opt /System /Library";

/// Service accounts have such homes. They hold too much to be closed as one user's, or opened for one tool.
const BROAD: &str = "/ /tmp /private/tmp /var /var/tmp /usr/bin /usr/sbin /usr/local /home /mnt /srv /dev/shm";

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// `path` with its links followed, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let resolved =
        path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    resolved.as_deref().unwrap_or(path).components().collect()
}

pub fn is_in_system(path: &Path) -> bool {
    SYSTEM.split(' ').any(|system| path.starts_with(system)) && !path.starts_with(SHARED_MEMORY)
}

pub fn is_system_folder(path: &Path) -> bool {
    SYSTEM.split(' ').chain(BROAD.split(' ')).any(|system| path == Path::new(system))
}

/// Every link that the kernel follows to reach `path`.
pub fn links_on_the_way(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    while links.len() < MAX_LINKS {
        let mut components = rest.components();
        let Some(component) = components.next() else { break };
        let mut after = components.as_path().to_owned();
        if component == Component::ParentDir {
            reached.pop();
        } else if component != Component::CurDir {
            reached.push(component);
            if let Ok(target) = fs::read_link(&reached) {
                links.push(reached.clone());
                reached.pop();
                after = target.join(after);
            }
        }
        rest = after;
    }
    links
}
