//! Reads and writes a project's seats.

use std::fs;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::protocol::Seat;
use crate::repo::{Project, write_atomically};

const MAX_LABEL_CHARS: usize = 200;
const MAX_SUMMARY_CHARS: usize = 4_000;

/// The names of the seats that have been set or worked in.
pub fn seat_names(project: &Project) -> Vec<String> {
    let folders = fs::read_dir(project.seats()).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        folders.filter_map(|folder| Seat::parse_name(folder.file_name().to_str()?).ok()).collect();
    names.sort();
    names
}

/// A seat that was never set has no label and no summary.
pub fn load_seat(project: &Project, name: &str) -> Result<Seat> {
    let path = seat_file(project, name);
    let seat = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Seat::default(),
        bytes => serde_json::from_slice(&bytes?)
            .with_context(|| format!("{} is damaged; delete it, and set the seat again", path.display()))?,
    };
    Ok(Seat { name: name.to_owned(), ..seat })
}

pub fn save_seat(project: &Project, seat: &Seat) -> Result<()> {
    for (what, text, limit) in [("label", &seat.label, MAX_LABEL_CHARS), ("summary", &seat.summary, MAX_SUMMARY_CHARS)]
    {
        ensure!(text.chars().count() <= limit, "the {what} is over the limit of {limit} characters; shorten it");
    }
    let path = seat_file(project, &seat.name);
    let bytes = serde_json::to_vec(seat)?;
    project
        .prepare_data()
        .and_then(|()| write_atomically(&path, &bytes))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn seat_file(project: &Project, name: &str) -> PathBuf {
    project.seats().join(name).join("seat.json")
}
