//! Who may use a file, beyond its mode: the umask, access control lists and other extended attributes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, lgetxattr, llistxattr};
use serde::{Deserialize, Serialize};

use super::Mode;

const ACL: &str = "system.posix_acl_access";
const DEFAULT_ACL: &str = "system.posix_acl_default";

/// These are valid for one content only. The kernel also drops or renews them on a write.
const TIED_TO_CONTENT: [&str; 3] = ["security.capability", "security.ima", "security.evm"];

/// Linux's limit on a value, and on the list of names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let stated = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    // Without /proc, the umask can only be read by setting it. Other threads may see that value, so it is a strict one.
    stated.unwrap_or_else(|| {
        let mask = nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
        nix::sys::stat::umask(mask);
        mask.bits() as _
    })
});

/// The mode that a program's new file gets at `path`: by its folder's default ACL, or else by the umask.
pub fn new_file_mode(path: &Path) -> Mode {
    let folder = path.ancestors().skip(1).find(|folder| folder.is_dir());
    let default_acl = folder.and_then(|folder| read_attribute(folder, DEFAULT_ACL));
    Mode::File(0o666 & default_acl.map_or(!*UMASK, |acl| bits_of_acl(&acl)))
}

/// An ACL is a version number and then entries of eight bytes, sorted by the tag that each starts with.
fn bits_of_acl(acl: &[u8]) -> u32 {
    const OWNER: u8 = 0x01;
    const GROUP: u8 = 0x04;
    const MASK: u8 = 0x10;
    const OTHERS: u8 = 0x20;
    let entries = acl.get(4..).unwrap_or_default().as_chunks::<8>().0;
    let bits = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| u32::from(entry[2] & 7));
    (bits(OWNER).unwrap_or(0) << 6) | (bits(MASK).or(bits(GROUP)).unwrap_or(0) << 3) | bits(OTHERS).unwrap_or(0)
}

fn read_attribute(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = lgetxattr(path, name, &mut value[..]).ok()?;
    Some(value[..length].to_vec())
}

/// A file's extended attributes by name, its ACL among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Attributes(BTreeMap<String, Vec<u8>>);

impl Attributes {
    /// Empty where the file system has none.
    pub fn read(path: &Path) -> Self {
        let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
        let length = llistxattr(path, &mut names[..]).unwrap_or(0);
        let names = names[..length].split_str("\0").filter_map(|name| name.to_str().ok());
        let names = names.filter(|name| !name.is_empty() && !TIED_TO_CONTENT.contains(name));
        Self(names.filter_map(|name| Some((name.to_owned(), read_attribute(path, name)?))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives them to a new `file`, in place of any ACL that it took from its folder. Set its mode afterwards.
    pub fn write(&self, file: &File) -> io::Result<()> {
        // Only a privileged user may set some of these, and a file without them grants nothing more.
        for (name, value) in self.0.iter().filter(|(name, _)| *name != ACL) {
            if let Err(error) = fsetxattr(file, name.as_str(), value, XattrFlags::empty()) {
                tracing::warn!("cannot copy the extended attribute {name}: {error}");
            }
        }
        match self.0.get(ACL) {
            // Without its ACL, the file's whole group would get the rights that the list gave to a few.
            Some(acl) => fsetxattr(file, ACL, acl, XattrFlags::empty())
                .map_err(|error| io::Error::other(format!("its access control list cannot be kept: {error}"))),
            None => {
                // This fails in the usual case, where the file has no ACL or its file system has none at all.
                if let Err(error) = fremovexattr(file, ACL) {
                    tracing::trace!("no ACL was removed: {error}");
                }
                Ok(())
            }
        }
    }
}
