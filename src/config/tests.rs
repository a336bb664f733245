use std::fs;

use super::keys::KEYS;
use super::*;
use crate::error::ErrorCode;
use crate::testing::Scratch;

fn inputs(scratch: &Scratch, user_file: &str) -> Inputs {
    let folders = Folders::under(scratch.project.data.join("user"));
    fs::create_dir_all(&folders.config).unwrap();
    fs::write(folders.settings_file(), user_file).unwrap();
    Inputs {
        compat: Default::default(),
        folders,
        project_root: scratch.project.root.clone(),
        project_data: scratch.project.data.clone(),
        variables: Default::default(),
        flags: Vec::new(),
        trusted: false,
    }
}

fn load(user_file: &str) -> anyhow::Result<Config> {
    Config::load(inputs(&Scratch::with(&[]), user_file))
}

#[test]
fn each_layer_wins_over_the_ones_before() {
    let scratch = Scratch::with(&[]);
    let mut inputs = inputs(&scratch, "[backend]\nmodel = 'user'");
    let model = |inputs: &Inputs| {
        let entry =
            Config::load(inputs.clone()).unwrap().entries().into_iter().find(|entry| entry.key == "backend.model");
        entry.map(|entry| format!("{} from {}", entry.value.unwrap(), entry.source)).unwrap()
    };
    assert!(model(&inputs).starts_with("\"user\" from /"));
    scratch.write(".galley/config.toml", "[backend]\nmodel = 'project'");
    assert_eq!(model(&inputs), "\"project\" from .galley/config.toml");
    scratch.write(".env", "\u{feff}not a line\r\nBASE_URL=/app\r\n\r\nexport MODEL_NAME=\"dotenv\"\r\n");
    inputs.compat.dotenv_marker = Some(".opendev");
    assert_eq!(model(&inputs), "\"project\" from .galley/config.toml");
    scratch.write(".opendev/config.toml", "");
    assert_eq!(model(&inputs), "\"dotenv\" from .env");
    inputs.variables.insert("GALLEY_MODEL".into(), "variable".into());
    assert_eq!(model(&inputs), "\"variable\" from GALLEY_MODEL");
    inputs.flags.push(("--model", "backend.model", "flag".into()));
    assert_eq!(model(&inputs), "\"flag\" from --model");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let config =
        load("\u{feff}\r\n[Policy]\r\n\r\nApproval = \"Auto_Edit\"\r\n[agent]\r\nmax-turns = \"7\"\r\n").unwrap();
    assert_eq!((config.settings.policy.approval, config.settings.agent.max_turns.get()), (Approval::AutoEdit, 7));
    assert_eq!(config.warnings, [""; 0]);
}

#[test]
fn a_bad_value_names_its_key_and_what_would_do() {
    for (text, expected) in [
        ("[agent]\nmax_turns = 0", "agent.max_turns cannot be 0: expected a whole number above 0"),
        ("[policy]\napproval = 'sure'", "expected one of `untrusted`"),
        ("[backend]\nbase_url = 'localhost:8080'", "expected an address such as"),
        ("[test]\ntimeout_secs = -1", "expected seconds"),
        ("[secrets]\npatterns = ['(']", "expected regular expressions"),
        ("[sandbox]\nhidden = ['$GALLEY_NEVER_SET/keys']", "$GALLEY_NEVER_SET, which is not set"),
        ("\n[backend]\napi_key = sk-unquoted", "line 3, is not valid TOML"),
    ] {
        let error = format!("{:#}", load(text).unwrap_err());
        assert!(error.contains(expected) && !error.contains("sk-"), "{error}");
    }
}

#[test]
fn a_bad_flag_has_a_code_that_a_bad_variable_lacks() {
    let scratch = Scratch::with(&[]);
    let mut by_flag = inputs(&scratch, "");
    by_flag.flags.push(("--backend-url", "backend.base_url", "nowhere".into()));
    assert_eq!(ErrorCode::of(&Config::load(by_flag).unwrap_err()), ErrorCode::InvalidArguments);
    let mut by_variable = inputs(&scratch, "");
    by_variable.variables.insert("GALLEY_BASE_URL".into(), "nowhere".into());
    assert_eq!(ErrorCode::of(&Config::load(by_variable).unwrap_err()), ErrorCode::Failed);
}

#[test]
fn a_misspelt_or_misplaced_key_gets_a_suggestion() {
    let warnings = load("max_turns = 3\n[backend]\nmodle = 'x'").unwrap().warnings.join("\n");
    assert!(
        warnings.contains("did you mean backend.model?") && warnings.contains("did you mean agent.max_turns?"),
        "{warnings}"
    );
}

#[test]
fn a_project_can_tighten_at_once_but_loosens_only_while_trusted() {
    let scratch = Scratch::with(&[
        (
            ".galley/config.toml",
            "[policy]\napproval = 'yolo'\nsandbox = 'read-only'\n[sandbox]\nhidden = ['b']\nnet = 'full'\n[test]\ncommand = 'x'",
        ),
        (".env", "BASE_URL=http://elsewhere.invalid\nAPI_KEY=theirs"),
    ]);
    let inputs = inputs(&scratch, "[sandbox]\nhidden = ['a']");
    let untrusted = Config::load(inputs.clone()).unwrap();
    let settings = &untrusted.settings;
    assert_eq!(
        (settings.policy.approval, settings.policy.sandbox, settings.sandbox.net),
        (Approval::OnRequest, SandboxMode::ReadOnly, Net::Off)
    );
    assert_eq!((&settings.backend.base_url, &settings.backend.api_key, &settings.test.command), (&None, &None, &None));
    assert_eq!((settings.sandbox.hidden.len(), untrusted.trust.requests().len()), (2, 5));
    assert!(!untrusted.trust.describe().contains("theirs"));

    untrusted.trust.grant().unwrap();
    scratch.write(".env", "# reordered\nAPI_KEY=theirs\nBASE_URL=http://elsewhere.invalid");
    assert_eq!(Config::load(inputs.clone()).unwrap().settings.policy.approval, Approval::Yolo);
    scratch.write(".env", "BASE_URL=http://another.invalid\nAPI_KEY=theirs");
    assert_eq!(Config::load(inputs).unwrap().settings.policy.approval, Approval::OnRequest);
}

#[test]
fn every_setting_has_a_key() {
    let settings = serde_json::to_value(Settings::default()).unwrap();
    let sections = settings.as_object().unwrap().iter();
    let names: std::collections::BTreeSet<String> = sections
        .flat_map(|(section, values)| {
            values.as_object().into_iter().flat_map(|values| values.keys()).map(move |name| format!("{section}.{name}"))
        })
        .chain(["mcp_servers", "hooks", "hooks_enabled"].map(str::to_owned))
        .collect();
    assert_eq!(names, KEYS.iter().map(|key| key.name.to_owned()).collect());
}

#[test]
fn an_applications_dotenv_counts_only_while_no_model_is_chosen() {
    let scratch = Scratch::with(&[
        (".env", "MODEL_NAME=theirs\nBASE_URL=http://app.invalid\nAPI_KEY=the-shops"),
        (".galley/config.toml", "[test]\ncommand = 'x'"),
    ]);
    Config::load(inputs(&scratch, "")).unwrap().trust.grant().unwrap();
    let unchosen = Config::load(inputs(&scratch, "")).unwrap();
    assert_eq!(unchosen.settings.backend.base_url.as_deref(), Some("http://app.invalid"));
    let notices = unchosen.notices().concat();
    assert!(notices.contains(".env: backend.base_url") && notices.contains("theirs") && !notices.contains("the-shops"));

    let mut by_flag = inputs(&scratch, "");
    by_flag.flags.push(("--model", "backend.model", "mine".into()));
    for config in [Config::load(by_flag), Config::load(inputs(&scratch, "[backend]\nprovider = 'ollama'"))] {
        let config = config.unwrap();
        let backend = &config.settings.backend;
        assert!(backend.base_url.is_none() && backend.api_key.is_none() && !config.has_model_from_project());
        assert_eq!((config.notices().len(), config.settings.test.command.as_deref()), (0, Some("x")));
    }
}

#[test]
fn a_restriction_that_is_not_understood_is_an_error() {
    for text in [
        "[sandbox]\nhiden = ['keys']",
        "[sandbx]\nwhatever = 1",
        "hidden = ['keys']",
        "sandbox = 'read-only'",
        "[policy]\naproval = 'untrusted'",
        "[ui]\nhooks_enabled = false",
        "[permissions]\ndeny = ['Bash']",
        "[web]\ndeny = ['a.test']",
        "[backend]\nbase_ulr = 'http://gateway.invalid'",
        "[mcp_servers.db]\ncommand = 'x'\ndisabled_tools = ['drop']",
        "[[hooks]]\ntrigger = 'on_error'\ncommand = 'x'\nenable = false",
    ] {
        assert!(load(text).unwrap_err().to_string().contains("could not keep to it"), "{text}");
    }
    assert_eq!(load("[ui]\nhidden_panes = 1\n[test]\ntimeout_sec = 5").unwrap().warnings.len(), 2);
}

#[test]
fn what_is_sound_in_broken_settings_can_still_be_read() {
    let scratch = Scratch::with(&[(".galley/config.toml", "[test")]);
    let config =
        Config::load_despite_errors(inputs(&scratch, "[agent]\nmax_turns = 0\ntool_profile = 'full'")).unwrap();
    assert_eq!((config.errors.len(), config.settings.agent.tool_profile), (2, ToolProfile::Full));
}
