use std::os::unix::fs::symlink;

use bstr::ByteSlice;

use super::file::text_of;
use super::*;
use crate::policy::has_stand_in;
use crate::repo::Layer;
use crate::testing::{Scratch, layer, path};

fn mask(project: &Project, layer: &Layer) -> Masked {
    project.credentials.mask(project.view(layer), &|_| Exposure::StandIns)
}

fn secrets(project: &Project) -> Vec<String> {
    project.credentials.refresh(project);
    project.credentials.search_history(project, &|_| false);
    project.credentials.secrets(project).iter().map(|secret| secret.to_str_lossy().into_owned()).collect()
}

fn reopened(scratch: &Scratch) -> Project {
    let top = scratch.at("..").canonicalize().unwrap();
    Project::find(&scratch.project.root, &top.join("data"), &top.join("cache")).unwrap()
}

#[test]
fn only_what_is_not_committed_gets_a_stand_in() {
    let scratch = Scratch::with(&[(".env.test", "TOKEN=aT5wq9Zk\n"), (".env.example", "KEY=bT5wq9Zk\n")]).committed();
    assert!(mask(&scratch.project, &Layer::new()).layer.is_empty());
    scratch.write(".env", "KEY=bT5wq9Zk\n");
    scratch.write(".env.test", "TOKEN=aT5wq9Zk\nPASSWORD=cT5wq9Zk\n");
    let masked = mask(&scratch.project, &Layer::new());
    assert_eq!(masked.files, [path(".env.test")]);
    let shown = masked.layer[&path(".env.test")].clone().unwrap();
    assert!(shown.bytes().starts_with(b"TOKEN=aT5wq9Zk\nPASSWORD=galley_stand_in_"));
    assert_eq!(secrets(&scratch.project), ["cT5wq9Zk"]);
    scratch.git(&["commit", "-qam", "more"]);
    assert!(mask(&scratch.project, &Layer::new()).layer.is_empty() && secrets(&scratch.project).is_empty());
}

#[test]
fn a_value_that_the_agent_adds_to_source_stays_and_the_users_does_not() {
    let scratch = Scratch::with(&[(".gitignore", ".env\n")]).committed();
    scratch.write(".env", "TOKEN=aT5wq9Zk\n");
    let draft = layer(&[(".env", Some("NAME=aT5wq9Zk\nKEY=bT5wq9Zk\n")), (".env.test", Some("KEY=cT5wq9Zk\n"))]);
    let masked = mask(&scratch.project, &draft);
    assert_eq!(masked.files, [path(".env")]);
    assert!(!masked.layer[&path(".env")].as_ref().unwrap().bytes().contains_str("T5wq9Zk"));
}

#[test]
fn stand_ins_map_back_in_any_encoding_and_in_a_later_process() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let odd = b"\xEF\xBB\xBF# caf\xE9\r\nKEY=\"one \xE9\r\ntwo\"\r\n".to_vec();
    for (real, added) in [(odd, b"A=1\r\n".to_vec()), (utf16("KEY=aT5wq9Zk\r\n"), utf16("A=1\r\n")[2..].to_vec())] {
        let scratch = Scratch::with(&[]);
        scratch.write(".env", &real);
        let mut old = mask(&scratch.project, &Layer::new()).layer[&path(".env")].clone();
        let shown = old.clone().unwrap();
        assert!(has_stand_in(&text_of(shown.bytes())));
        let mut new = Some(Version::new(shown.mode, [shown.bytes(), &added].concat()));
        let later = reopened(&scratch);
        mask(&later, &Layer::new());
        later.credentials.restore(&path(".env"), &mut old, &mut new).unwrap();
        assert_eq!(old, later.read(&path(".env")).unwrap());
        assert_eq!(new.unwrap().bytes(), [real, added].concat());
    }
}

#[test]
fn a_link_out_of_the_project_is_shown_unless_it_is_tracked() {
    let scratch = Scratch::with(&[("../outside", "PORT=1\nKEY=aT5wq9Zk\n")]);
    symlink("../outside", scratch.at("cloned.env")).unwrap();
    let scratch = scratch.committed();
    symlink("../outside", scratch.at(".env")).unwrap();
    let masked = mask(&scratch.project, &Layer::new());
    assert_eq!(Vec::from_iter(masked.layer.keys()), [&path(".env")]);
    assert!(masked.closed.contains(&scratch.at("../outside").canonicalize().unwrap()));
    let mut old = masked.layer[&path(".env")].clone();
    assert!(scratch.project.credentials.restore(&path(".env"), &mut old, &mut crate::testing::file("x")).is_err());
}

#[test]
fn a_new_file_is_found_at_once_among_many_folders() {
    let scratch = Scratch::with(&[]);
    for number in 0..2_000 {
        std::fs::create_dir_all(scratch.at(&format!("{}/{number}", number % 20))).unwrap();
    }
    for name in ["19/1999/.env", "0/1000/.npmrc", "7/7/target/a.tfvars"] {
        assert!(!mask(&scratch.project, &Layer::new()).files.contains(&path(name)));
        scratch.write(name, "token=aT5wq9Zk\n");
        assert!(mask(&scratch.project, &Layer::new()).files.contains(&path(name)), "{name}");
    }
}

#[test]
fn a_word_of_the_source_is_not_redacted_but_keeps_its_stand_in() {
    let scratch = Scratch::with(&[("compose.yml", "image: shop_dev\n")]).committed();
    scratch.write(
        ".env",
        "PASSWORD=shop_dev\nMAIL_PASSWORD=marigold\nURL=db://me:a%40T5wq9Zk@host\nA=1\nKEY=b$A-T5wq9Zk\n",
    );
    scratch.write("notes.txt", "marigold\n");
    assert_eq!(secrets(&scratch.project), ["a%40T5wq9Zk", "a@T5wq9Zk", "b$A-T5wq9Zk", "b1-T5wq9Zk", "marigold"]);
    let masked = mask(&scratch.project, &Layer::new());
    assert!(!masked.layer[&path(".env")].as_ref().unwrap().bytes().contains_str("shop_dev"));
}

#[test]
fn history_is_read_in_every_format_and_in_submodules() {
    for format in ["--object-format=sha1", "--object-format=sha256", "--ref-format=reftable"] {
        let scratch =
            Scratch::with(&[("api/.env", "KEY=aT5wq9Zk\n"), ("credentials/a.txt", ""), ("sub/.env", "KEY=bT5wq9Zk\n")]);
        let trial = crate::testing::program("git").args(["init", "-q", format]).arg(scratch.at("../trial")).output();
        if !trial.unwrap().status.success() {
            crate::testing::say_not_run(&format!("this git has no {format}"));
            continue;
        }
        let commit = |folder: &str| {
            scratch.git(&["-C", folder, "add", "."]);
            scratch.git(&[
                "-C",
                folder,
                "-c",
                "user.name=T",
                "-c",
                "user.email=t@example.invalid",
                "commit",
                "-qm",
                "x",
            ]);
        };
        for folder in ["sub", "."] {
            scratch.git(&["-C", folder, "init", "-q", format]);
            commit(folder);
        }
        let project = reopened(&scratch);
        assert!(secrets(&project).is_empty() && mask(&project, &Layer::new()).files.is_empty(), "{format}");
        std::fs::remove_file(scratch.at("api/.env")).unwrap();
        scratch.write("sub/.env", "KEY=cT5wq9Zk\n");
        commit("sub");
        commit(".");
        assert_eq!(secrets(&reopened(&scratch)), ["aT5wq9Zk", "bT5wq9Zk"], "{format}");
    }
}

#[test]
fn a_damaged_history_is_read_as_far_as_it_goes_and_an_unreadable_one_is_reported() {
    let scratch = Scratch::with(&[(".env", "KEY=aT5wq9Zk\n")]).committed();
    for value in ["bT5wq9Zk", "cT5wq9Zk", "dT5wq9Zk"] {
        scratch.write(".env", format!("KEY={value}\n"));
        scratch.git(&["commit", "-qam", value]);
    }
    let lost = scratch.git(&["rev-parse", "HEAD~2"]);
    std::fs::remove_file(scratch.at(&format!(".git/objects/{}/{}", &lost[..2], lost[2..].trim()))).unwrap();
    assert_eq!(secrets(&reopened(&scratch)), ["aT5wq9Zk", "cT5wq9Zk"]);

    let project = reopened(&scratch);
    scratch.write(".git/config", "[broken");
    secrets(&project);
    assert!(project.credentials.history_failure().is_some_and(|warning| warning.contains("git fsck")));
}

#[test]
fn a_key_store_is_one_secret_unless_it_is_committed() {
    let scratch = Scratch::with(&[("test.jks", "0\0fixture")]).committed();
    let real = b"0\x82\0private\n\xFF".to_vec();
    scratch.write("release.p12", &real);
    let masked = mask(&scratch.project, &Layer::new());
    assert_eq!(masked.files, [path("release.p12")]);
    let mut shown = masked.layer[&path("release.p12")].clone();
    assert!(!shown.as_ref().unwrap().bytes().contains_str("private"));
    scratch.project.credentials.restore(&path("release.p12"), &mut None, &mut shown).unwrap();
    assert_eq!(shown.unwrap().bytes(), real);
    let is_private = |name: &str| scratch.project.credentials.is_private(&scratch.project, Path::new(name));
    assert!(is_private("release.p12") && !is_private("test.jks") && secrets(&scratch.project).is_empty());
}

#[test]
fn a_binary_credential_file_is_one_secret_whatever_its_name_promises() {
    let contents: [&[u8]; 4] =
        [b"0\x82\x04\xa4\x02\x01\0private\xFF", b"#\x8f\0private\n \x9c", b"\xFF\xFE\0\xD8private", b"#private\0\x01"];
    let names = ["aes.key", "tls.der", "tls.pem", "id_rsa", "a.pk8", "a.pfx", "a.jks", "a.keystore", ".env.swp"];
    for real in contents {
        let scratch = Scratch::with(&[("fixture.key", "\0fixture")]).committed();
        for name in names {
            scratch.write(name, real);
        }
        scratch.write("certificate.der", b"0\x82\x03\x200\x82\x02\x08\xA0\x03\x02\x01\x02");
        let project = &scratch.project;
        // In the draft, as after `chmod`, the real bytes are masked too.
        let draft = Layer::from([(path("aes.key"), Some(Version::new(Mode::File(0o600), real)))]);
        let masked = mask(project, &draft);
        assert_eq!(masked.files.len(), names.len(), "{:?}", masked.files);
        for name in names {
            let mut shown = masked.layer[&path(name)].clone();
            assert_eq!(shown.as_ref().unwrap().bytes().len(), "galley_stand_in_".len() + 16, "{name}");
            project.credentials.restore(&path(name), &mut None, &mut shown).unwrap();
            assert_eq!(shown.unwrap().bytes(), real, "{name}");
        }
    }
}

#[test]
fn a_commit_made_after_a_search_is_searched_too() {
    let scratch = Scratch::with(&[(".env", "KEY=aT5wq9Zk\n")]).committed();
    assert!(secrets(&scratch.project).is_empty());
    for value in ["bT5wq9Zk", "cT5wq9Zk", "dT5wq9Zk"] {
        scratch.write(".env", format!("KEY={value}\n"));
        scratch.git(&["commit", "-qa", "--amend", "-m", value]);
    }
    assert_eq!(secrets(&scratch.project), ["aT5wq9Zk", "bT5wq9Zk", "cT5wq9Zk"]);
}

#[test]
fn a_short_password_is_redacted_where_its_name_is_before_it() {
    let scratch = Scratch::with(&[("compose.yml", "- MAIL_PASSWORD=plum\n- PORT=48213\n")]).committed();
    scratch.write(".env", "export DB_PASSWORD=tiger\nMAIL_PASSWORD=plum\nURL=db://me:pear@host\nPIN=48213\nKEY=x9K!\n");
    assert_eq!(secrets(&scratch.project), ["DB_PASSWORD=tiger", "PIN=48213", "x9K!"]);
    let masked = mask(&scratch.project, &Layer::new());
    assert!(masked.layer[&path(".env")].as_ref().unwrap().bytes().starts_with(b"export DB_PASSWORD=galley_stand_in_"));
}

#[test]
fn the_password_in_a_connection_string_is_a_secret_by_itself() {
    for value in [
        "host=db user=app password=Zk39xq dbname=x",
        "host=db password = 'Zk39xq' dbname=x",
        "app:Zk39xq@tcp(db:3306)/x",
        "app:Zk39xq@/x",
        "Server=db;User Id=app;Password=Zk39xq;",
        "Driver={SQL};Uid=app;Pwd={Zk39xq}",
        "jdbc:sqlserver://db;user=app;password=Zk39xq",
        "jdbc:mysql://db/x?password=Zk39xq&user=app",
        "jdbc:oracle:thin:app/Zk39xq@db:1521:x",
    ] {
        for name in ["DSN", "SQL"] {
            let line = format!("{name}={value}\n");
            let secrets = super::file::secrets_in(crate::policy::Format::Dotenv, line.as_bytes());
            assert!(secrets.contains(&b"Zk39xq".to_vec()), "{line}");
            assert!(crate::policy::secrets_in_variable(name, value).contains(&"Zk39xq".to_owned()), "{line}");
        }
    }
}
