//! `galley sessions` and `galley seat`.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::{Context, Stop, WRONG_USAGE, console};
use crate::journal::{SessionInfo, delete_session, first_line, list_sessions, path_of};
use crate::protocol::Seat;
use crate::repo::Project;
use crate::text::count;

#[derive(Debug, clap::Subcommand)]
pub enum SeatCommand {
    /// List the project's seats
    List,
    /// Show a seat and its sessions
    Show {
        #[arg(value_parser = Seat::parse_name)]
        name: Option<String>,
    },
    /// Make a seat, or change what the model is told of it
    Set {
        #[arg(value_parser = Seat::parse_name)]
        name: Option<String>,
        /// Its role, in a few words
        #[arg(long)]
        label: Option<String>,
        /// What it should know at the start of each session
        #[arg(long)]
        summary: Option<String>,
    },
}

/// A session that cannot be read is named, and hides no other.
fn readable_cards(project: &Project) -> Vec<SessionInfo> {
    list_sessions(project)
        .filter_map(|card| card.inspect_err(|error| console::tell(format!("galley: {error:#}"))).ok())
        .collect()
}

fn as_json(project: &Project, cards: &[SessionInfo]) -> Value {
    let session = |card: &SessionInfo| {
        json!({
            "id": card.id, "title": card.title, "updated": card.updated, "branch": card.branch,
            "pending_hunks": card.pending_hunks, "journal": path_of(project, &card.id).to_string_lossy(),
        })
    };
    cards.iter().map(session).collect()
}

fn as_table(cards: &[SessionInfo]) -> String {
    let width = cards.iter().map(|card| card.facts().chars().count()).max().unwrap_or_default();
    cards.iter().map(|card| format!("{:<20}  {:<width$}  {:.80}\n", card.id, card.facts(), card.title)).collect()
}

pub fn list(context: &Context) -> Result<u8> {
    let cards = readable_cards(&context.project);
    if context.flags.json {
        console::print_json(&json!({"sessions": as_json(&context.project, &cards)}));
    } else if cards.is_empty() {
        console::tell("There is no session here yet. `galley` starts one.");
    } else {
        console::print(&as_table(&cards));
    }
    Ok(0)
}

pub fn delete(context: &Context, wanted: &str) -> Result<u8> {
    let id = delete_session(&context.project, wanted)?;
    crate::stage::remove_session_stages(&context.project, &id).with_context(|| {
        format!("session {id} is deleted, but its stages in {} are not", context.project.cache.display())
    })?;
    console::finish(context.flags.json, &format!("Deleted session {id}."), json!({"session": id}))
}

pub fn seat(context: &Context, command: SeatCommand) -> Result<u8> {
    let project = &context.project;
    let named = |name: Option<String>| {
        name.or(project.seat.clone()).context(Stop(WRONG_USAGE, "give the seat's name".to_owned()))
    };
    let seat = match command {
        SeatCommand::List => return list_seats(context),
        SeatCommand::Show { name } => {
            let name = named(name)?;
            ensure!(
                crate::journal::seat_names(project).contains(&name),
                "there is no seat called {name}; `galley seat set {name}` makes it"
            );
            crate::journal::load_seat(project, &name)?
        }
        SeatCommand::Set { name, label, summary } => {
            let known = crate::journal::load_seat(project, &named(name)?)?;
            let seat = Seat {
                label: label.unwrap_or(known.label),
                summary: summary.unwrap_or(known.summary),
                name: known.name,
            };
            crate::journal::save_seat(project, &seat)?;
            seat
        }
    };
    let project = project.in_seat(Some(seat.name.clone()));
    let cards = readable_cards(&project);
    let Seat { name, label, summary } = seat;
    match context.flags.json {
        true => console::print_json(
            &json!({"name": name, "label": label, "summary": summary, "sessions": as_json(&project, &cards)}),
        ),
        false => {
            console::print(&format!("seat     {name}\nlabel    {label}\nsummary  {summary}\n{}", as_table(&cards)))
        }
    }
    Ok(0)
}

fn list_seats(context: &Context) -> Result<u8> {
    let project = &context.project;
    let seats = crate::journal::seat_names(project)
        .iter()
        .map(|name| crate::journal::load_seat(project, name))
        .collect::<Result<Vec<_>>>()?;
    if context.flags.json {
        console::print_json(&json!({"seats": seats}));
        return Ok(0);
    } else if seats.is_empty() {
        console::tell("There is no seat here yet. `galley seat set NAME --label TEXT` makes one.");
    }
    for Seat { name, label, .. } in seats {
        let sessions = count(list_sessions(&project.in_seat(Some(name.clone()))).count(), "session", "sessions");
        console::print(&format!("{name:<16}  {sessions:<12}  {}\n", first_line(&label).unwrap_or_default()));
    }
    Ok(0)
}
