//! What a line typed in Chat asks for: a message, a `!` command or a `/` command.

use crate::config::{Approval, parse_choice};
use crate::protocol::{Models, Pack, Parts, Request, SavedPrompt, Undo};

/// Each command, its arguments, and what it does.
pub const COMMANDS: &[(&str, &str, &str)] = &[
    ("/help", "", "Show the keys and commands"),
    ("/clear", "", "Start a new conversation on the same draft"),
    ("/compact", "[FOCUS]", "Make room in the model's window now"),
    ("/context", "", "Show what fills the window"),
    ("/init", "", "Have the agent propose an AGENTS.md"),
    ("/checkpoint", "[NAME]", "Mark this moment, to come back to"),
    ("/checkpoints", "", "Pick a moment to go back to"),
    ("/restore", "ID [draft|conversation]", "Go back to a checkpoint"),
    ("/save", "[NAME]", "Name this session"),
    ("/export", "[FILE]", "Write the conversation as Markdown"),
    ("/copy", "", "Pick a message or a code block to copy"),
    ("/sessions", "", "Pick another session"),
    ("/resume", "[ID]", "Switch to another session"),
    ("/undo", "[list|preview] [ID]", "Reverse an apply, keeping later edits"),
    ("/take", "[PATH]", "Put an ignored file that a command wrote in the draft"),
    ("/ask", "", "Switch to talking and planning only, or back"),
    ("/approval", "[MODE]", "Change what runs and is applied without asking"),
    ("/model", "[[PROVIDER] NAME]", "Talk to another model in this session"),
    ("/models", "", "Pick one from those that the server has"),
    ("/provider", "[NAME [MODEL]|auto]", "Use another provider from now on"),
    ("/providers", "", "Pick one from the catalog"),
    ("/login", "[PROVIDER]", "Store a provider's key"),
    ("/logout", "[PROVIDER]", "Drop a stored key"),
    ("/tools", "", "List every tool, with its source"),
    ("/mcp", "[restart NAME]", "Show each MCP server's state, or start one again"),
    ("/pack", "[create|inspect|run NAME]", "List the skills and packs, or make, show or run one"),
    ("/stats", "", "Show turns, tokens, cache hits and speed"),
    ("/theme", "[NAME]", "Try the themes, and keep one"),
    ("/config", "", "Show each setting and where it came from"),
    ("/trust", "", "See what the project's settings would allow, and trust them"),
    ("/exit", "", "Quit; the draft is kept"),
    ("/quit", "", "The same"),
];

#[derive(Debug, PartialEq)]
pub enum Typed {
    Request(Request),
    Help,
    Copy,
    Theme(Option<String>),
    Quit,
}

/// The error says what to type instead.
pub fn parse(text: &str, saved_prompts: &[SavedPrompt]) -> Result<Typed, String> {
    if let Some(line) = text.strip_prefix('!') {
        let line = Some(line.trim())
            .filter(|line| !line.is_empty())
            .ok_or("Put a command after the !, to run it on the draft.")?;
        return Ok(Typed::Request(Request::Shell(line.to_owned())));
    }
    let words: Vec<String> = text.split_whitespace().take(4).map(str::to_lowercase).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    // A message may well start with a path, such as /etc/hosts.
    let Some((name, arguments)) = words
        .split_first()
        .filter(|(name, _)| text.starts_with('/') && name[1..].chars().all(|c| c.is_alphabetic() || c == '-'))
    else {
        return Ok(Typed::Request(Request::Send(text.to_owned())));
    };
    let id = |word: Option<&&str>| {
        word.map(|word| word.parse()).transpose().map_err(|_| "Type /undo, /undo ID, /undo list or /undo preview.")
    };
    let rest = text.split_once(char::is_whitespace).map_or("", |(_, rest)| rest.trim()).to_owned();
    Ok(Typed::Request(match (*name, arguments) {
        ("/clear", _) => Request::Clear,
        ("/save", _) => Request::Save(rest),
        ("/sessions", _) | ("/resume", []) => Request::ListSessions,
        ("/resume", _) => Request::Resume(rest),
        ("/checkpoint", _) => Request::Checkpoint(rest),
        ("/checkpoints", _) | ("/restore", []) => Request::ListCheckpoints,
        ("/restore", _) => restore(&rest),
        ("/export", _) => Request::Export(rest),
        ("/take", _) => Request::Take(rest),
        ("/copy", _) => return Ok(Typed::Copy),
        ("/theme", name) => return Ok(Typed::Theme(name.first().map(|name| name.replace('_', "-")))),
        ("/help", _) => return Ok(Typed::Help),
        ("/exit" | "/quit", _) => return Ok(Typed::Quit),
        ("/undo", ["list" | "--list"]) => Request::Undo(Undo::List),
        ("/undo", ["preview" | "--preview", rest @ ..]) => Request::Undo(Undo::Preview(id(rest.first())?)),
        ("/undo", rest) => Request::Undo(Undo::Reverse(id(rest.first())?)),
        ("/ask", []) => Request::ToggleAskOnly,
        ("/ask", _) => return Err("Type /ask alone to switch, and then your question.".to_owned()),
        ("/approval", []) => Request::ListApprovals,
        ("/approval", mode) => Request::SetApproval(
            parse_choice::<Approval>(&mode.join("-"))
                .map_err(|_| "Add untrusted, on-request, on-failure, auto-edit, auto, never or yolo.")?,
        ),
        ("/model" | "/models" | "/provider" | "/providers" | "/login" | "/logout", _) => {
            Request::Models(models(name, &rest)?)
        }
        ("/tools", _) => Request::ShowTools,
        ("/mcp", []) => Request::ShowServers,
        ("/mcp", ["restart", name]) => Request::RestartServer((*name).to_owned()),
        ("/mcp", _) => return Err("Type /mcp, or /mcp restart NAME.".to_owned()),
        ("/pack", [] | ["list"]) => Request::Pack(Pack::List),
        ("/pack", ["inspect", name]) => Request::Pack(Pack::Inspect((*name).to_owned())),
        ("/pack", ["create", name, place @ ..]) if matches!(place, [] | ["--project"]) => {
            Request::Pack(Pack::Create { name: (*name).to_owned(), in_project: !place.is_empty() })
        }
        ("/pack", ["run", name, ..]) => {
            let task = rest[3..].trim_start().split_once(char::is_whitespace).map_or("", |(_, task)| task.trim());
            Request::Pack(Pack::Run { name: (*name).to_owned(), task: task.to_owned() })
        }
        ("/pack", _) => {
            return Err("Add list, create SHELF/NAME [--project], inspect NAME or run NAME [TASK].".to_owned());
        }
        ("/stats", _) => Request::ShowStats,
        ("/config", _) => Request::ShowConfig,
        ("/trust", _) => Request::Trust,
        ("/compact", _) => Request::Compact(rest),
        ("/context", _) => Request::ShowContext,
        _ if *name == "/init" || saved_prompts.iter().any(|saved| saved.name == *name) => {
            Request::Send(text.to_owned())
        }
        _ => {
            let nearest =
                COMMANDS.iter().map(|(known, ..)| known).find(|known| strsim::damerau_levenshtein(known, name) <= 2);
            return Err(nearest.map_or(format!("{name} is not a command; /help lists them."), |known| {
                format!("{name} is not a command. Did you mean {known}?")
            }));
        }
    }))
}

/// The names of models and keys keep their letter case.
fn models(command: &str, words: &str) -> Result<Models, String> {
    let owned = |word: &&str| (*word).to_owned();
    Ok(match (command, &words.split_whitespace().take(5).collect::<Vec<_>>()[..]) {
        ("/models", _) | ("/model", []) => Models::List,
        ("/model", [model]) => Models::Use { provider: None, model: owned(model) },
        ("/model", [provider, model]) => Models::Use { provider: Some(owned(provider)), model: owned(model) },
        ("/providers", _) | ("/provider", []) => Models::ListProviders,
        ("/provider", [name, model @ ..]) if model.len() < 2 => Models::UseProvider {
            name: Some(owned(name)).filter(|name| !name.eq_ignore_ascii_case("auto")),
            model: model.first().map(owned),
        },
        ("/login", all @ (["--use", rest @ ..] | rest)) if rest.len() < 3 => Models::Login {
            provider: rest.first().map(owned),
            key: rest.get(1).map(owned),
            switches: all.len() > rest.len(),
        },
        ("/login", _) => return Err("A key is one word. Type /login, and paste it when you are asked.".to_owned()),
        ("/logout", names) if names.len() < 2 => Models::Logout(names.first().map(owned)),
        _ => return Err(format!("Too many words. Type {command} alone to pick from a list.")),
    })
}

fn restore(words: &str) -> Request {
    let (checkpoint, last) = words.rsplit_once(' ').unwrap_or((words, ""));
    let (checkpoint, parts) = match last.trim_start_matches('-').to_lowercase().as_str() {
        "draft" => (checkpoint, Some(Parts::Draft)),
        "conversation" | "chat" => (checkpoint, Some(Parts::Conversation)),
        "both" => (checkpoint, Some(Parts::Both)),
        "?" => (checkpoint, None),
        _ => (words, Some(Parts::Both)),
    };
    Request::Restore { checkpoint: checkpoint.trim().to_owned(), parts }
}
