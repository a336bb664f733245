use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use proptest::prelude::*;

use super::tokens::WINDOW;
use super::*;
use crate::config::SecretsSettings;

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
    let begin = marker("BEGIN");
    let end = marker("END");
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
fn a_variable_is_a_credential_by_its_name_or_its_value() {
    let is_credential = |name: &str, value: &str| is_credential_variable(name.as_ref(), value.as_ref());
    let names = "GH_TOKEN OPENAI_API_KEY my_secret_x PGPASSWORD MYSQL_PWD AWS_ACCESS_KEY_ID npm_config__authToken SSH_AUTH_SOCK";
    for name in names.split(' ') {
        assert!(is_credential(name, "x"), "{name}");
    }
    for name in "PATH PWD OLDPWD SSL_CERT_FILE TOKENIZERS_PARALLELISM MAX_TOKENS GIT_AUTHOR_NAME KEYMAP".split(' ') {
        assert!(!is_credential(name, "/usr/bin"), "{name}");
    }
    assert!(is_credential("DATABASE_URL", "db://me:x@host/shop") && is_credential("CI", &token("npm_", 36)));
    assert!(!is_credential("DATABASE_URL", "db://me@host:5432/shop"));
    for name in "DB_PW DBPASS SSHPASS MAILPW PWD_DB MNEMONIC SEED_PHRASE BW_SESSION OP_SESSION_my".split(' ') {
        assert!(is_credential(name, "rT5wq9Zk"), "{name}");
    }
    assert!(is_credential("PIP_INDEX_URL", "https://r.invalid/rT5wq9ZkrT5wq9Zk/me/simple"));
    let harmless = "PWD=/tmp/rT5wq9Zk OLDPWD=/tmp/rT5wq9Zk BYPASS=cache DESKTOP_SESSION=ubuntu REPO_PRIVATE=true LED_PIN=13 PW_BROWSER=firefox \
        HOMEPAGE=https://r.invalid/MyOAuth2ClientLibrary/docs";
    for (name, value) in harmless.split(' ').filter_map(|entry| entry.split_once('=')) {
        assert!(!is_credential(name, value), "{name}");
    }
}

#[test]
fn credential_files_are_told_from_their_look_alikes() {
    let names =
        ".env api/.env.production PROD.ENV .envrc .npmrc prod.auto.tfvars config/master.key .streamlit/secrets.toml";
    for name in names.split(' ') {
        assert!(is_credential_file(name.as_ref()), "{name}");
    }
    for name in ".env.example .env.local.sample example.env src/env.rs .env.d.ts secrets.py package.json".split(' ') {
        assert!(!is_credential_file(name.as_ref()), "{name}");
    }
    let copies =
        ".env~|.env copy|.env2|.env.dist.local|#.env#|.npmrc.bak|secrets (1).yml|prod.env.old|id_rsa.bak2|a.p12~";
    for name in copies.split('|').chain(["env.sh", ".mcp.json", "release.jks"]) {
        assert!(is_credential_file(name.as_ref()), "{name}");
    }
    for name in [".env.example~", ".env.example copy", ".env.example.bak", "main.rs.orig", "truststore.jks"] {
        assert!(!is_credential_file(name.as_ref()), "{name}");
    }
    assert_eq!(Format::of(".pgpass".as_ref()), Some(Format::Pgpass));
    assert_eq!(Format::of_file_or_template("terraform.tfvars.example".as_ref()), Some(Format::Settings));
}

#[test]
fn a_common_word_is_not_redacted() {
    let values = ["postgres", "changeme", "dev_password", "shop", "12345", "tulip77", "rT5wq9Zk"].map(String::from);
    let redactor = Redactor::new(&SecretsSettings::default(), values.into());
    let code = "import postgresql; postgres changeme dev_password shop 12345 tulip770 postgres://postgres:postgres@db";
    assert_eq!(redactor.redact(code), code);
    assert_eq!(redactor.redact("(tulip77) xrT5wq9Zkx"), "([REDACTED]) x[REDACTED]x");
}

#[test]
fn a_short_password_is_redacted_as_a_whole_token_unless_it_reads_as_a_word_or_code() {
    let redact = |value: &str, text: String| {
        Redactor::new(&SecretsSettings::default(), vec![value.to_owned()]).redact(&text).into_owned()
    };
    for value in "x9K! p4ss hunt2 Zq7w ab#cd 7h3x xkqzw qwerty aBcDe kdfhgt JXQPV 97531 482913".split(' ') {
        assert_eq!(redact(value, format!("({value}) z{value}z")), format!("([REDACTED]) z{value}z"));
    }
    let ordinary = "postgres test admin tiger error string length Monkey SELECT myApp system python null html https utf8 \
        int32 arg1 x86 v1.2 1.0.2 a_b.c -rf 30s sha1 4711 8080 12345 123456 100000 65535 café";
    for value in ordinary.split(' ') {
        assert_eq!(redact(value, format!("({value})")), format!("({value})"));
    }
}

#[test]
fn a_stand_in_is_found_in_any_usual_encoding_and_alignment() {
    let wrapped = |text: String, width: usize, ending: &str| {
        let lines: Vec<_> = text.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
        lines.join(ending)
    };
    for lead in 0..60 {
        for (value, expected) in [("galley_stand_in_0123456789abcdef", true), ("galley_stands_for_nothing", false)] {
            let text = format!("{}{value}\n", "?".repeat(lead));
            let bytes_as = |form: fn(u8) -> String| text.bytes().map(form).collect::<String>();
            let forms = [
                wrapped(STANDARD.encode(&text), 76, "\r\n"),
                wrapped(STANDARD.encode(&text), 64, "\\n"),
                URL_SAFE_NO_PAD.encode(&text),
                STANDARD.encode("?".repeat(lead / 3) + &STANDARD.encode(&text)),
                wrapped(hex::encode(&text), 60, "\n"),
                hex::encode_upper(&text),
                bytes_as(|byte| format!(" {byte:02x}")),
                bytes_as(|byte| format!("0x{byte:02X}, ")),
                bytes_as(|byte| format!("\\x{byte:02x}")),
                bytes_as(|byte| format!("%{byte:02X}")),
                bytes_as(|byte| format!("{}\0", char::from(byte))),
                percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string(),
            ];
            for form in forms {
                assert_eq!(has_stand_in_in_any_encoding(form.as_bytes()), expected, "{form}");
            }
        }
    }
}

/// Each secret is written between `«` and `»`.
#[test]
fn secrets_are_told_from_harmless_values() {
    let key = format!("{}\n«{1}\n{1}»\n{2}\n", marker("BEGIN"), token("", 64), marker("END"));
    let dotenv = "\u{feff}DB_PASSWORD=«two words» # note\r\nPORT=3000\r\nTOKEN_TTL=3600\nAUTH_STRATEGY=cookie\nPIN=«4711»\n\
        export API_KEY='«a#b»'\n# OLD_TOKEN=«tulip77»\n# password: ask Kim\nSIGNING_KEY=\"«one\nline two»\"\n\
        POSTGRES_PASSWORD=postgres\nSMTP_PASS=\nAPI_SECRET=your-secret-here\nKEY_FILE=./dev.pem\nSORT_KEY=created_at\n\
        URL=db://app:«p@ss-w0rd»@${HOST}/shop?ssl=1&token=«abc»\nMAIL=smtp://me:${WORD}@host\nWORD=«marigold»\n\
        PAYMENTS=«rT5wq9Zk»\nAUTH_URL=http://localhost:3000/api/auth\nHOOK=https://hooks.invalid/«a1b2c3d4e5f6a7b8»\n\
        DB_USER=shop\nDB_PASS=shop\nMODEL=Llama3Instruct\nSQL=Server=db;Password=«x9»;Port=1\nGH_TOKEN=$(gh auth token)\n";
    let files = [
        (".env", dotenv),
        (".env", "SQL=me:«tulip77»@tcp(db:3306)/shop\nCHAT_WEBHOOK_URL=https://chat.invalid/«hooks/plum-pudding»\n"),
        (
            ".npmrc",
            "registry=https://packages.invalid/\n//packages.invalid:8080/npm/:_authToken=«abc»\n//b/:_auth=${T_1}\n",
        ),
        (".npmrc", "//packages.invalid:8080/:_password=«abc»\n//other.invalid/:_authToken=«def»\nalways-auth=true\n"),
        (".yarnrc", "\"//packages.invalid/:_authToken\" \"«abc»\"\n"),
        (
            "a.tfvars",
            "region = \"eu-1\"\napi_keys = [\"«k1»\",\n \"«k2»\"]\ndb = { password = \"«a\\\"b»\" }\nkey = <<-END\n «k3»\nEND\n",
        ),
        ("secrets.yml", "db:\n  password: «a b»\n  key: |\n    «k1\n    k2»\n  host: box\n  token: <%= ENV['T'] %>\n"),
        ("auth.json", "{\"port\":1,\"user\":\"me\",\"clientSecret\":\"«abc»\",\"on\":true}"),
        (
            ".env",
            "SECRET_KEY_DB=«Zq7tulip»\nPASSWORD_DB=«123456»\nPASSWORD_USER=«winter-24!»\nTOKEN_EMAIL=«zq7-abc»\n\
            TOKEN_PROVIDER=«rT5wq9Zk»\nA_PASSWORD=«Change-Is-G00d!»\nB_PASSWORD=«Xk9!your#Lp2»\nREDIS_KEY=«tulip77x»\n\
            # the old password is «tulip!x55»\nA=1 # password: «tulip777»\nPAYMENTS=«Sunfl0wer21»\n",
        ),
        (
            ".env",
            "MAX_TOKEN=4096\nPASS_RATE=0.75\nSECRET_REFRESH=30d\nCSRF_COOKIE=csrftoken\nREDIS_KEY=jobs:queue\nTOKEN_DB=2\n\
            PASSWORD_HASH=argon2id\nLOG=OAuth2Client\nPASSWORD_RESET_EMAIL=help@shop.invalid\nTOKEN_PROVIDER=okta\n\
            A_KEY=your-s3-key-here\nB_KEY=!ChangeMe!\nC_KEY=change_me\nMAX_TOKENS=9\n# token: https://a.invalid/v1/new\n",
        ),
        ("secrets.yml", "passwords:\r\n- «a-1»\r\napi_keys: # two\n  - '«b»'\n  # old\n  - «c»\nhosts:\n  - box\n"),
        ("secrets.yml", "passwords:\n  kim: «plum»\nteam: blue\nkeys:\n  - name: one\n    secret: «pear»\n"),
        ("secrets.toml", "[passwords]\nkim = \"«plum»\"\n[theme]\ncolor = \"blue\"\n"),
        (
            ".mcp.json",
            "{\"command\":\"npx\",\"ApiKeys\":{\"maps\":\"«plum»\"},\"env\":{\"API_KEY\":\"«0a1b»\",\"A\":\"b\"}}",
        ),
        (
            ".env",
            "DBPASS=«Hx72kq»\nSMTPPASS=«Summer2024!»\nDBPWD=«Ab12cd»\nMAILPW_2=«Jk83ms»\nMONGOPASS_PROD=«plum»\n\
            BYPASS=cache\nAUTHBYPASS=staff\nCOMPASS=north\nOLDPWD=src\nGIT_ASKPASS=helper\nDBPASS_FILE=pass.gpg\n",
        ),
        (
            ".env",
            "A=host=db password='«a b»'\nB=Server=db;Pwd={«a;b»}\nC=Server=db;Password=«a&b»;\nD=me:«plum»@/shop\n",
        ),
        ("env.sh", "export DB_PASSWORD=«plum»\nexport TOKEN=$1\n"),
        ("master.key", "«0123abcd»\n"),
        ("tls.pem", &key),
        (".netrc", "machine a login me password «abc»\n"),
        (".pgpass", "db:5432:*:me:«a:b»\r\n"),
    ];
    for (name, marked) in files {
        let text = marked.replace(['«', '»'], "");
        let spans = find_secrets(Format::of(name.as_ref()).unwrap(), text.as_bytes());
        let found: Vec<&str> = spans.iter().map(|span| &text[span.clone()]).collect();
        let expected: Vec<&str> = marked.split(['«', '»']).skip(1).step_by(2).collect();
        assert_eq!(found, expected, "{name}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn any_file_maps_back_to_its_own_bytes(picks in prop::collection::vec(0..26_usize, 0..40)) {
        let pieces: [&[u8]; 26] = [
            b"PASSWORD", b"a", b"=", b": ", b"\"", b"'", b"\"\"\"", b"\\", b"\n", b"\r\n", b" ", b"#", b"\xE9", b"[", b"{",
            b"|", b"<<", b"://", b":", b"@", b"${a}", b"rT5wq9Zk", b"/", b"\xEF\xBB\xBF", b"keys:\n", b"- ",
        ];
        let text: Vec<u8> = picks.iter().flat_map(|pick| pieces[*pick]).copied().collect();
        for format in [Format::Dotenv, Format::Settings, Format::Key, Format::Netrc, Format::Pgpass] {
            let mut stand_ins = StandIns::default();
            let spans = find_secrets(format, &text);
            let has_secret = !spans.is_empty();
            let masked = stand_ins.mask(&text, spans, b"salt");
            prop_assert_eq!(has_stand_in(&masked), has_secret);
            prop_assert_eq!(&stand_ins.restore(&masked), &text);
        }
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
        let mut stream = redactor.stream();
        let mut streamed = Vec::new();
        let mut rest = text.as_bytes();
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
