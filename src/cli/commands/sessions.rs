//! `galley sessions` and `galley seat`.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Format, Output};
use crate::cli::status::wrong_usage;
use crate::journal::{
    SessionInfo, delete_session, first_line, list_sessions, load_seat, path_of, save_seat, seat_names,
};
use crate::protocol::Seat;
use crate::repo::Project;
use crate::text::count;
use crate::tui::describe;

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
fn readable_sessions(project: &Project) -> Vec<SessionInfo> {
    let mut readable = Vec::new();
    for session in list_sessions(project) {
        match session {
            Ok(session) => readable.push(session),
            Err(error) => console::tell(format!("galley: {error:#}")),
        }
    }
    readable
}

fn as_json(project: &Project, sessions: &[SessionInfo]) -> Value {
    let entry = |session: &SessionInfo| {
        json!({
            "id": session.id, "title": session.title, "updated": session.updated, "branch": session.branch,
            "pending_hunks": session.pending_hunks, "journal": path_of(project, &session.id).to_string_lossy(),
        })
    };
    sessions.iter().map(entry).collect()
}

fn as_table(sessions: &[SessionInfo]) -> String {
    let facts = |session: &SessionInfo| describe::session_facts(&session.summary());
    let width = sessions.iter().map(|session| facts(session).chars().count()).max().unwrap_or_default();
    sessions
        .iter()
        .map(|session| format!("{:<20}  {:<width$}  {:.80}\n", session.id, facts(session), session.title))
        .collect()
}

pub fn list(context: &Context) -> Output {
    let sessions = readable_sessions(context.project());
    let output = Output::listing(&as_table(&sessions), json!({"sessions": as_json(context.project(), &sessions)}));
    if sessions.is_empty() {
        return output.with_remark_in(Format::Text, "There is no session here yet. `galley` starts one.");
    }
    output
}

pub fn delete(context: &Context, wanted: &str) -> Result<Output> {
    let id = delete_session(context.project(), wanted)?;
    crate::stage::remove_session_stages(context.project(), &id).with_context(|| {
        format!("session {id} is deleted, but its stages in {} are not", context.project().cache.display())
    })?;
    Ok(Output::success(&format!("Deleted session {id}."), json!({"session": id})))
}

pub fn seat(context: &Context, command: SeatCommand) -> Result<Output> {
    let project = context.project();
    let named = |name: Option<String>| name.or(project.seat.clone()).ok_or_else(|| wrong_usage("give the seat's name"));
    let seat = match command {
        SeatCommand::List => return list_seats(context),
        SeatCommand::Show { name } => {
            let name = named(name)?;
            ensure!(
                seat_names(project).contains(&name),
                "there is no seat called {name}; `galley seat set {name}` makes it"
            );
            load_seat(project, &name)?
        }
        SeatCommand::Set { name, label, summary } => {
            let known = load_seat(project, &named(name)?)?;
            let seat = Seat {
                label: label.unwrap_or(known.label),
                summary: summary.unwrap_or(known.summary),
                name: known.name,
            };
            save_seat(project, &seat)?;
            seat
        }
    };
    let project = project.in_seat(Some(seat.name.clone()));
    let sessions = readable_sessions(&project);
    let Seat { name, label, summary } = seat;
    let text = format!("seat     {name}\nlabel    {label}\nsummary  {summary}\n{}", as_table(&sessions));
    let json = json!({"name": name, "label": label, "summary": summary, "sessions": as_json(&project, &sessions)});
    Ok(Output::listing(&text, json))
}

fn list_seats(context: &Context) -> Result<Output> {
    let project = context.project();
    let seats = seat_names(project).iter().map(|name| load_seat(project, name)).collect::<Result<Vec<_>>>()?;
    let mut text = String::new();
    for Seat { name, label, .. } in &seats {
        let sessions = count(list_sessions(&project.in_seat(Some(name.clone()))).count(), "session", "sessions");
        text += &format!("{name:<16}  {sessions:<12}  {}\n", first_line(label).unwrap_or_default());
    }
    let output = Output::listing(&text, json!({"seats": seats}));
    if seats.is_empty() {
        let advice = "There is no seat here yet. `galley seat set NAME --label TEXT` makes one.";
        return Ok(output.with_remark_in(Format::Text, advice));
    }
    Ok(output)
}
