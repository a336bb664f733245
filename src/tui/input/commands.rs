//! What a line typed in Chat asks for: a message, a `!` command or a `/` command.
//!
//! A `/` command is one entry of `COMMANDS`. The help, the palette and the completions all come from that table.

use crate::config::{Approval, parse_choice};
use crate::protocol::{Models, Pack, Parts, Request, SavedPrompt, Undo};
use crate::tui::input::action::Action;
use crate::tui::intent::{Effect, Intent, Menu};

/// The error says what to type instead.
type Parsed = Result<Intent, String>;

/// How a command is listed.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    pub name: &'a str,
    pub arguments: &'a str,
    pub description: &'a str,
}

pub struct Command {
    pub usage: Usage<'static>,
    /// Takes what follows the name, trimmed.
    pub parse: fn(&str) -> Parsed,
}

const fn command(
    name: &'static str,
    arguments: &'static str,
    description: &'static str,
    parse: fn(&str) -> Parsed,
) -> Command {
    Command { usage: Usage { name, arguments, description }, parse }
}

pub const COMMANDS: &[Command] = &[
    command("/help", "", "Show the keys and commands", |_| Ok(Intent::Act(Action::Help))),
    command("/clear", "", "Start a new conversation on the same draft", |_| send(Request::Clear)),
    command("/compact", "[FOCUS]", "Make room in the model's window now", |focus| send(Request::Compact(focus.into()))),
    command("/context", "", "Show what fills the window", |_| send(Request::ShowContext)),
    command("/init", "", "Have the agent propose an AGENTS.md", init),
    command("/checkpoint", "[NAME]", "Mark this moment, to come back to", |name| {
        send(Request::Checkpoint(name.into()))
    }),
    command("/checkpoints", "", "Pick a moment to go back to", |_| send(Request::ListCheckpoints)),
    command("/restore", "ID [draft|conversation]", "Go back to a checkpoint", restore),
    command("/save", "[NAME]", "Name this session", |name| send(Request::Save(name.into()))),
    command("/export", "[FILE]", "Write the conversation as Markdown", |file| send(Request::Export(file.into()))),
    command("/copy", "", "Pick a message or a code block to copy", |_| Ok(Intent::OpenMenu(Menu::Copy))),
    command("/sessions", "", "Pick another session", |_| send(Request::ListSessions)),
    command("/resume", "[ID]", "Switch to another session", resume),
    command("/undo", "[list|preview] [ID]", "Reverse an apply, keeping later edits", undo),
    command("/take", "[PATH]", "Put an ignored file that a command wrote in the draft", take),
    command("/ask", "", "Switch to talking and planning only, or back", ask),
    command("/approval", "[MODE]", "Change what runs and is applied without asking", approval),
    command("/model", "[[PROVIDER] NAME]", "Talk to another model in this session", model),
    command("/models", "", "Pick one from those that the server has", |_| model("")),
    command("/provider", "[NAME [MODEL]|auto]", "Use another provider from now on", provider),
    command("/providers", "", "Pick one from the catalog", |_| provider("")),
    command("/login", "[PROVIDER]", "Store a provider's key", login),
    command("/logout", "[PROVIDER]", "Drop a stored key", logout),
    command("/tools", "", "List every tool, with its source", |_| send(Request::ShowTools)),
    command("/mcp", "[restart NAME]", "Show each MCP server's state, or start one again", mcp),
    command("/pack", "[create|inspect|run NAME]", "List the skills and packs, or make, show or run one", pack),
    command("/stats", "", "Show turns, tokens, cache hits and speed", |_| send(Request::ShowStats)),
    command("/theme", "[NAME]", "Try the themes, and keep one", theme),
    command("/config", "", "Show each setting and where it came from", |_| send(Request::ShowConfig)),
    command("/trust", "", "See what the project's settings would allow, and trust them", |_| send(Request::Trust)),
    command("/exit", "", "Quit; the draft is kept", |_| Ok(Effect::Quit.into())),
    command("/quit", "", "The same", |_| Ok(Effect::Quit.into())),
];

fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.usage.name == name)
}

/// Every command, and then each saved prompt whose name no command has.
pub fn usages(saved_prompts: &[SavedPrompt]) -> impl Iterator<Item = Usage<'_>> {
    let saved = saved_prompts.iter().filter(|saved| find(&saved.name).is_none());
    let saved =
        saved.map(|saved| Usage { name: &saved.name, arguments: &saved.arguments, description: &saved.description });
    COMMANDS.iter().map(|command| -> Usage<'_> { command.usage }).chain(saved)
}

/// Whether the line must stay out of the history.
pub fn may_hold_a_key(line: &str) -> bool {
    line.to_lowercase().starts_with("/login")
}

pub fn parse(line: &str, saved_prompts: &[SavedPrompt]) -> Parsed {
    if let Some(shell_line) = line.strip_prefix('!') {
        return match shell_line.trim() {
            "" => Err("Put a command after the !, to run it on the draft.".to_owned()),
            shell_line => send(Request::Shell(shell_line.to_owned())),
        };
    }
    let (name, arguments) = split_first_word(line);
    let name = name.to_lowercase();
    // A message may well start with a path, such as /etc/hosts.
    let is_command = name.strip_prefix('/').is_some_and(|word| word.chars().all(|c| c.is_alphabetic() || c == '-'));
    if let Some(command) = find(&name) {
        (command.parse)(arguments)
    } else if !is_command || saved_prompts.iter().any(|saved| saved.name == name) {
        send(Request::Send(line.to_owned()))
    } else {
        Err(unknown_command(&name))
    }
}

fn unknown_command(name: &str) -> String {
    match usages(&[]).find(|known| strsim::damerau_levenshtein(known.name, name) <= 2) {
        Some(known) => format!("{name} is not a command. Did you mean {}?", known.name),
        None => format!("{name} is not a command; /help lists them."),
    }
}

fn send(request: Request) -> Parsed {
    Ok(request.into())
}

fn split_first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(first, rest)| (first, rest.trim()))
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// The session expands `/init` as it does a saved prompt.
fn init(arguments: &str) -> Parsed {
    send(Request::Send(format!("/init {arguments}").trim_end().to_owned()))
}

fn restore(arguments: &str) -> Parsed {
    if arguments.is_empty() {
        return send(Request::ListCheckpoints);
    }
    let (checkpoint, last) = arguments.rsplit_once(' ').unwrap_or((arguments, ""));
    let (checkpoint, parts) = match last.trim_start_matches('-').to_lowercase().as_str() {
        "draft" => (checkpoint, Some(Parts::Draft)),
        "conversation" | "chat" => (checkpoint, Some(Parts::Conversation)),
        "both" => (checkpoint, Some(Parts::Both)),
        "?" => (checkpoint, None),
        _ => (arguments, Some(Parts::Both)),
    };
    send(Request::Restore { checkpoint: checkpoint.trim().to_owned(), parts })
}

fn resume(id: &str) -> Parsed {
    send(if id.is_empty() { Request::ListSessions } else { Request::Resume(id.to_owned()) })
}

fn undo(arguments: &str) -> Parsed {
    let id = |words: &[&str]| {
        let id = words.first().map(|word| word.parse()).transpose();
        id.map_err(|_| "Type /undo, /undo ID, /undo list or /undo preview.")
    };
    send(Request::Undo(match words(&arguments.to_lowercase()).as_slice() {
        ["list" | "--list"] => Undo::List,
        ["preview" | "--preview", rest @ ..] => Undo::Preview(id(rest)?),
        rest => Undo::Reverse(id(rest)?),
    }))
}

fn take(path: &str) -> Parsed {
    send(if path.is_empty() { Request::ListIgnoredFiles } else { Request::Take(path.to_owned()) })
}

fn ask(arguments: &str) -> Parsed {
    match arguments {
        "" => send(Request::ToggleAskOnly),
        _ => Err("Type /ask alone to switch, and then your question.".to_owned()),
    }
}

fn approval(mode: &str) -> Parsed {
    if mode.is_empty() {
        return send(Request::ListApprovals);
    }
    match parse_choice::<Approval>(&words(&mode.to_lowercase()).join("-")) {
        Ok(approval) => send(Request::SetApproval(approval)),
        Err(_) => Err("Add untrusted, on-request, on-failure, auto-edit, auto, never or yolo.".to_owned()),
    }
}

fn too_many_words(name: &str) -> Parsed {
    Err(format!("Too many words. Type {name} alone to pick from a list."))
}

fn model(arguments: &str) -> Parsed {
    send(Request::Models(match words(arguments)[..] {
        [] => Models::List,
        [model] => Models::Use { provider: None, model: model.to_owned() },
        [provider, model] => Models::Use { provider: Some(provider.to_owned()), model: model.to_owned() },
        _ => return too_many_words("/model"),
    }))
}

fn provider(arguments: &str) -> Parsed {
    let (name, model) = match words(arguments)[..] {
        [] => return send(Request::Models(Models::ListProviders)),
        [name] => (name, None),
        [name, model] => (name, Some(model.to_owned())),
        _ => return too_many_words("/provider"),
    };
    let name = if name.eq_ignore_ascii_case("auto") { None } else { Some(name.to_owned()) };
    send(Request::Models(Models::UseProvider { name, model }))
}

fn login(arguments: &str) -> Parsed {
    let mut words = arguments.split_whitespace().map(str::to_owned).peekable();
    let switches = words.next_if_eq("--use").is_some();
    let login = Models::Login { provider: words.next(), key: words.next(), switches };
    if words.next().is_some() {
        return Err("A key is one word. Type /login, and paste it when you are asked.".to_owned());
    }
    send(Request::Models(login))
}

fn logout(arguments: &str) -> Parsed {
    match words(arguments)[..] {
        [] => send(Request::Models(Models::Logout(None))),
        [provider] => send(Request::Models(Models::Logout(Some(provider.to_owned())))),
        _ => too_many_words("/logout"),
    }
}

fn mcp(arguments: &str) -> Parsed {
    match words(&arguments.to_lowercase())[..] {
        [] => send(Request::ShowServers),
        ["restart", name] => send(Request::RestartServer(name.to_owned())),
        _ => Err("Type /mcp, or /mcp restart NAME.".to_owned()),
    }
}

fn pack(arguments: &str) -> Parsed {
    let (verb, rest) = split_first_word(arguments);
    let (name, rest) = split_first_word(rest);
    let name = name.to_lowercase();
    send(Request::Pack(match (verb.to_lowercase().as_str(), name.is_empty(), rest) {
        ("" | "list", true, _) => Pack::List,
        ("inspect", false, "") => Pack::Inspect(name),
        ("create", false, "") => Pack::Create { name, in_project: false },
        ("create", false, "--project") => Pack::Create { name, in_project: true },
        ("run", false, task) => Pack::Run { name, task: task.to_owned() },
        _ => return Err("Add list, create SHELF/NAME [--project], inspect NAME or run NAME [TASK].".to_owned()),
    }))
}

fn theme(arguments: &str) -> Parsed {
    Ok(match words(arguments).first() {
        Some(name) => Intent::KeepTheme(name.to_lowercase().replace('_', "-")),
        None => Intent::OpenMenu(Menu::Themes),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_works_alone_as_the_palette_runs_it() {
        for command in COMMANDS {
            assert_eq!((command.parse)("").err(), None, "{}", command.usage.name);
        }
    }

    #[test]
    fn names_ignore_letter_case_and_free_text_keeps_it() {
        let login = Models::Login { provider: Some("x".into()), key: Some("Key".into()), switches: true };
        for (line, request) in [
            ("/PACK Run Tally  Count It\n", Request::Pack(Pack::Run { name: "tally".into(), task: "Count It".into() })),
            ("/login --use x Key", Request::Models(login)),
            ("/undo Preview 3", Request::Undo(Undo::Preview(Some(3)))),
            ("/etc/hosts is wrong", Request::Send("/etc/hosts is wrong".into())),
            (" /clear", Request::Send(" /clear".into())),
        ] {
            assert_eq!(parse(line, &[]), Ok(request.into()));
        }
    }
}
