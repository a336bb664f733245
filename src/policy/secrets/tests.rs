use proptest::prelude::*;

use super::tokens::WINDOW;
use super::*;

fn redactor(patterns: &[&str]) -> Redactor {
    let patterns = patterns.iter().map(|pattern| pattern.to_string()).collect();
    Redactor::new(&SecretsSettings { patterns, ..Default::default() }, vec!["my-own-value".into(), "short".into()])
}

fn token(prefix: &str, length: usize) -> String {
    prefix.chars().chain("A1B2C3".chars().cycle().take(length)).collect()
}

fn marker(word: &str) -> String {
    format!("-----{word} RSA PRIVATE {}-----", "KEY")
}

#[test]
fn known_shapes_are_hidden() {
    let prefixes = "sk- sk-ant- sk-proj- ghp_ github_pat_ glpat- xoxb-1 sk_live_ npm_ hf_ pypi-AgE ya29.";
    let mut tokens: Vec<String> = prefixes.split(' ').map(|prefix| token(prefix, 40)).collect();
    tokens.extend([token("AKIA", 16), token("AIza", 35), vec![token("eyJ", 20); 3].join("."), "my-own-value".into()]);
    for token in tokens {
        assert_eq!(redactor(&[]).redact(&format!("é=\"{token}\"\n")), "é=\"[REDACTED]\"\n");
    }
    assert_eq!(redactor(&[]).redact(&format!("db://me:{}@host/x", token("p@", 6))), "db://me:[REDACTED]@host/x");
    assert_eq!(redactor(&[r"^pin\s+\d+$", "z*"]).redact("pin 12\r\npin\n3"), "[REDACTED]\r\npin\n3");
}

#[test]
fn ordinary_text_is_left_alone() {
    let code = "sk-fading-circle-animation-delay short db://u:${PASS}@h db://user:password@h http://h:80/@a";
    let names_header = format!("if text.starts_with({:?}) {{\n    return parse(text);\n}}\n", marker("BEGIN"));
    for text in [code, &names_header, include_str!("../../../Cargo.lock"), include_str!("tokens.rs")] {
        assert!(matches!(redactor(&[]).redact(text), Cow::Borrowed(_)), "{text}");
    }
}

#[test]
fn a_private_key_is_hidden_line_by_line() {
    let (begin, end) = (marker("BEGIN"), marker("END"));
    let key = format!("1 {begin}\n2 {0}\n3 {0}\n4 QUJD==\n5 {end}\nafter\n", token("", 64));
    let hidden = format!("1 {begin}\n2 [REDACTED]\n3 [REDACTED]\n4 [REDACTED]\n5 {end}\nafter\n");
    assert_eq!(redactor(&[]).redact(&key), hidden);
    assert!(!redactor(&[]).redact(&format!("{key:?}")).contains("A1B2"));
}

#[test]
fn hunks_are_flagged_when_scanning_is_off() {
    let redactor = Redactor::new(&SecretsSettings { scan: false, ..Default::default() }, Vec::new());
    let secret = token("ghp_", 36);
    assert!(redactor.has_secret(secret.as_bytes()));
    assert_eq!((redactor.redact(&secret).as_ref(), redactor.placeholder()), (secret.as_str(), None));
    assert_eq!(redactor.stream().push(secret.as_bytes()), secret.as_bytes());
}

#[test]
fn output_stays_live_and_bounded() {
    let mut stream = redactor(&[]).stream();
    assert_eq!(stream.push(b"done\n10%\rContinue? "), b"done\n10%\rContinue? ");
    let passed: usize = (0..100).map(|_| stream.push(&[b'x'; 10_000]).len()).sum();
    assert!(1_000_000 - passed < WINDOW);
}

#[test]
fn credential_names() {
    for name in
        "GH_TOKEN OPENAI_API_KEY my_secret_x PGPASSWORD MYSQL_PWD AWS_ACCESS_KEY_ID npm_config__authToken".split(' ')
    {
        assert!(is_credential_name(name), "{name}");
    }
    for name in "PATH PWD OLDPWD SSL_CERT_FILE TOKENIZERS_PARALLELISM MAX_TOKENS GIT_AUTHOR_NAME KEYMAP".split(' ') {
        assert!(!is_credential_name(name), "{name}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn splitting_changes_nothing(
        picks in prop::collection::vec(0..14_usize, 0..30),
        sizes in prop::collection::vec(prop_oneof![1..20_usize, 1..300_usize], 1..8),
        has_pattern: bool,
    ) {
        let mut pieces = ["\n", "\r\n", " ", "é", "-", "my-own-value", "pin 12", "://u:", "x@"].map(String::from).to_vec();
        pieces.extend([marker("BEGIN"), marker("END"), token("", 64), token("ghp_", 36), ".".repeat(WINDOW * 3 / 4 - 9)]);
        let text: String = picks.iter().map(|pick| pieces[*pick].as_str()).collect();
        let redactor = redactor(if has_pattern { &[r"pin \d+"] } else { &[] });
        let (mut stream, mut streamed, mut rest) = (redactor.stream(), Vec::new(), text.as_bytes());
        for size in sizes.iter().cycle() {
            let Some((piece, after)) = rest.split_at_checked(*size) else { break };
            streamed.extend(stream.push(piece));
            rest = after;
        }
        streamed.extend(stream.push(rest));
        streamed.extend(stream.finish());
        let whole = redactor.redact(&text);
        prop_assert!(streamed == whole.as_bytes());
        prop_assert!(!whole.contains("ghp_A") && !whole.contains("my-own-value"));
        prop_assert_eq!(whole.matches('\n').count(), text.matches('\n').count());
    }
}
