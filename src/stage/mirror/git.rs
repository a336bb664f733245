//! What git needs to know of the mirror, beyond the task's git folder.

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;

use crate::repo::RelPath;
use crate::stage::file_ops;

/// Has git ignore `links`, which stand for ignored paths. A rule such as `data/` matches no link.
pub fn ignore_links(mirror: &Path, links: &[RelPath]) -> io::Result<()> {
    let path = Path::new(".git/info/exclude");
    if links.is_empty() {
        return Ok(());
    }
    file_ops::make_parent(mirror, path)?;
    let file = mirror.join(path);
    let earlier = if file_ops::is_plain_file(&file) { fs::read(&file)? } else { Vec::new() };
    let mut rules = earlier.clone();
    for link in links {
        let mut rule = b"\n/".to_vec();
        for byte in link.as_bytes() {
            match byte {
                b'\n' => rule.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => rule.extend([b'\\', *byte]),
                _ => rule.push(*byte),
            }
        }
        rule.push(b'\n');
        if !rules.contains_str(&rule) {
            rules.extend(rule);
        }
    }
    if rules != earlier {
        file_ops::remove(&file)?;
        fs::write(file, rules)?;
    }
    Ok(())
}
