use std::time::SystemTime;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::checks::junit::{self, Case, Verdict, tally};
use crate::config::QualitySettings;
use crate::repo::Layer;
use crate::testing::{Scratch, seeded};

/// Two passing tests, a failing one called `rounds` and a skipped one, as each runner lays its report out.
const JUNIT: [&str; 5] = [
    r#"<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="0" skipped="1" tests="4"><testcase classname="tests.test_cart" name="adds" time="0.001" /><testcase classname="tests.test_cart" name="empty" /><testcase classname="tests.test_cart" name="rounds"><error message="failed on setup">a &lt; b</error></testcase><testcase classname="tests.test_cart" name="later"><skipped type="pytest.skip" message="x">y</skipped></testcase></testsuite></testsuites>"#,
    r#"<testsuites name="nextest-run" tests="4" failures="1"><testsuite name="a" tests="2" failures="0"><testcase name="adds" classname="a"></testcase><testcase name="empty" classname="a"><flakyFailure type="test failure">once</flakyFailure></testcase></testsuite><testsuite name="b" failures="1"><testcase name="rounds" classname="b"><failure type="test failure">off</failure><rerunFailure>off</rerunFailure><system-out>&lt;failure/></system-out></testcase><testcase name="later" classname="b"><skipped/></testcase></testsuite></testsuites>"#,
    r#"<testsuites name="jest tests" failures="1"><testsuite name="cart" failures="0"><testcase classname="cart adds" name="cart adds"/><testcase classname="cart empty" name="cart empty"/><testcase name="cart later"><skipped/></testcase></testsuite><testsuite name="rounds" errors="1" tests="0"/></testsuites>"#,
    r#"<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" name="shop.CartTest" tests="4" failures="1"><properties><property name="a" value="b"/></properties><testcase name="adds" classname="shop.CartTest" time="1,234.5"/><testcase name="empty" classname="shop.CartTest"/><testcase name="rounds" classname="shop.CartTest"><failure message="x"><![CDATA[a < b]]></failure></testcase><testcase name="later" classname="shop.CartTest"><skipped/></testcase></testsuite>"#,
    r#"<testsuite name="(empty)" tests="4" failures="1" disabled="1"><testcase name="adds" classname="adds" status="run"><system-out></system-out></testcase><testcase name="empty" classname="empty" status="run"/><testcase name="rounds" classname="rounds" status="fail"><failure message="Failed"/></testcase><testcase name="later" classname="later" status="disabled"/></testsuite>"#,
];

#[test]
fn junit_is_read_as_each_runner_writes_it_and_never_when_cut_short() {
    for report in JUNIT {
        let saved = format!("\u{feff}{}\r\n", report.replace("><", ">\r\n<"));
        let cases = junit::read(&saved).unwrap();
        assert_eq!(
            [Verdict::Passed, Verdict::Failed, Verdict::Skipped].map(|verdict| tally(&cases, verdict)),
            [2, 1, 1],
            "{report}"
        );
        assert!(cases.iter().any(|case| case.name == "rounds" && case.verdict == Verdict::Failed));
        for end in 0..report.len() {
            assert!(junit::read(&report[..end]).is_err(), "{}", &report[..end]);
        }
    }
    assert!(junit::read("<testsuite>\n<testcase>\n</testsuite>").unwrap_err().to_string().starts_with("line 3"));
}

proptest! {
    #![proptest_config(seeded(100))]
    #[test]
    fn what_galley_writes_it_reads_back(name in "[^\\p{C}]{0,20}", detail in "(?s).{0,40}") {
        let cases = junit::read(&junit::write(&[Case { name: name.clone(), detail, verdict: Verdict::Failed, ..Case::default() }])).unwrap();
        prop_assert_eq!((cases.len(), &cases[0].name, cases[0].verdict), (1, &name, Verdict::Failed));
    }
}

#[test]
fn flaky_tests_are_listed_apart() {
    let reports =
        |flaky: &str| Reports { tests: junit::read(JUNIT[0]).ok(), flaky: Flaky::read(flaky), ..Reports::default() };
    for line in ["rounds", "\u{feff}# known\r\n\r\nROUNDS  # slow\r\n", "tests/test_cart.py::rounds", "test_cart.r*"] {
        assert_eq!(
            (reports(line).failed_but_flaky().len(), reports(line).objections(&QualitySettings::default()).len()),
            (1, 0),
            "{line}"
        );
    }
    assert_eq!(reports("round\n\n").objections(&QualitySettings::default()), ["failed tests: 1, of at most 0"]);
}

fn failing(class: &str, name: &str, flaky: &str) -> Reports {
    let case = Case { class: class.to_owned(), name: name.to_owned(), verdict: Verdict::Failed, ..Case::default() };
    Reports { tests: Some(vec![case]), flaky: Flaky::read(flaky), ..Reports::default() }
}

#[test]
fn a_flaky_line_excuses_only_the_test_that_it_names_whole() {
    for (class, name, line, is_flaky) in [
        ("cart", "adds an item", "adds an item", true),
        ("my cart", "adds an item", "adds an item", true),
        ("", "cart > adds an item", "adds an item", true),
        ("tests.test_cart", "test_total[a.b]", "tests/test_cart.py::test_total", true),
        ("tests.test_cart", "test_total", "test_cart.*", true),
        ("cart", "adds an item twice", "adds an item", false),
        ("cart", "never adds an item", "adds an item", false),
        ("api", "GET /items", "items", false),
        ("tests.test_cart", "test_total", "test_cart", false),
        ("tests.test_cart", "test_total[1]", "test_total[2]", false),
    ] {
        assert_eq!(failing(class, name, line).failed_but_flaky().len(), usize::from(is_flaky), "{line} for {name}");
    }
}

#[test]
fn a_name_in_the_summary_stays_text() {
    for (name, line) in [
        ("1. adds", r"- 1\. adds"),
        ("12) adds", r"- 12\) adds"),
        ("- adds", r"- \- adds"),
        ("    + adds", r"- \+ adds"),
        ("# <b> at http://a", r"- \# \<b\> at http\://a"),
        ("2 items", "- 2 items"),
    ] {
        let summary = failing("", name, "").as_markdown(&QualitySettings::default());
        assert_eq!(summary.lines().last(), Some(line));
    }
}

#[test]
fn the_gate_needs_a_test_that_ran() {
    let objections = |tests: Option<&[Verdict]>, fail_on_missing_reports| {
        let tests = tests.map(|verdicts| verdicts.iter().map(|&verdict| Case { verdict, ..Case::default() }).collect());
        let reports = Reports { tests, lint: Some(Default::default()), ..Reports::default() };
        reports.objections(&QualitySettings { fail_on_missing_reports, ..QualitySettings::default() }).len()
    };
    for tests in [None, Some(&[][..]), Some(&[Verdict::Skipped][..])] {
        assert_eq!((objections(tests, None), objections(tests, Some(false))), (1, 0), "{tests:?}");
    }
    let none = Reports::default();
    assert!(none.as_markdown(&QualitySettings::default()).contains("gate: failed (there is no JUnit or SARIF report"));
    let no_lint = Reports { tests: Some(vec![Case::default()]), ..none };
    let strict = QualitySettings { fail_on_missing_reports: Some(true), ..QualitySettings::default() };
    assert_eq!((no_lint.objections(&QualitySettings::default()).len(), no_lint.objections(&strict).len()), (0, 1));
}

#[test]
fn a_report_is_current_for_the_files_that_it_was_made_from() {
    let scratch = Scratch::with(&[("a.txt", "1"), ("b.py", "1")]).committed();
    let report = scratch.at("../report.xml");
    let applied = crate::testing::layer(&[("a.txt", Some("2")), ("new.md", Some(""))]);
    let mark = source_mark(scratch.project.view(&applied), SystemTime::now());
    let is_current = || outdated(&scratch.project, &report, &mark).is_none();
    assert!(!is_current());
    scratch.write("a.txt", "2");
    scratch.write("new.md", "");
    scratch.git(&["add", "."]);
    scratch.write("gate.json", "what a job printed");
    scratch.write(".galley/flaky_tests.txt", "test_a");
    assert!(is_current());
    scratch.write("c.py", "");
    assert!(!is_current());

    let saved_meanwhile = source_mark(scratch.project.view(&Layer::new()), SystemTime::UNIX_EPOCH);
    assert!(outdated(&scratch.project, &report, &saved_meanwhile).is_some());
    let others = std::fs::File::create(&report).unwrap();
    assert_eq!(outdated(&scratch.project, &report, ""), None);
    others.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(outdated(&scratch.project, &report, "").unwrap().starts_with("a.txt has changed"));
}

#[test]
fn the_bill_lists_each_package_or_names_what_it_leaves_out() {
    let yarn = "# yarn lockfile v1\n\n\"@s/a@^1\", \"@s/a@^1.2\":\n  version \"1.2.0\"\n  dependencies:\n    b \"~2\"\n\nb@~2:\n  version \"2.0.1\"\n";
    let berry =
        "__metadata:\n  version: 8\n\n\"c@npm:^3\":\n  version: 3.0.0\n\n\"alias@npm:d@4\":\n  version: 4.0.0\n";
    let requirements = "-r pins/more.in\n-e git+https://u:hunter2@example.invalid/e.git#egg=E\n\
        f @ git+https://example.invalid/f@v1\ngit+https://u:hunter2@example.invalid/g\n-r gone.txt\n-e .\n";
    let scratch = Scratch::with(&[
        ("yarn.lock", yarn),
        ("package.json", r#"{"dependencies": {}}"#),
        ("berry/yarn.lock", berry),
        ("requirements.txt", requirements),
        ("go.mod", "module m\nrequire (\n\texample.invalid/i v1.0.0 // indirect\n)\nexclude (\n\tj v2\n)\n"),
        ("web/pnpm-lock.yaml", ""),
        ("tool/Cargo.toml", "[dependencies]\n"),
    ]);
    let utf16: Vec<u8> =
        "\u{feff}h==5\r\n-r ../requirements.txt\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    scratch.write("pins/more.in", utf16);
    let Bill { document, left_out, .. } = sbom(scratch.project.view(&Layer::new())).unwrap();
    let urls: Vec<&str> =
        document["components"].as_array().unwrap().iter().map(|one| one["purl"].as_str().unwrap()).collect();
    assert_eq!(
        urls.join(" ").replace("pkg:", ""),
        "golang/example.invalid/i@v1.0.0 npm/%40s/a@1.2.0 npm/b@2.0.1 npm/c@3.0.0 npm/d@4.0.0 pypi/e pypi/f pypi/h@5"
    );
    assert!(document["dependencies"].as_array().unwrap().contains(&json!({"ref": urls[1], "dependsOn": [urls[2]]})));
    let places: Vec<&str> = left_out.iter().map(|what| what.split(':').next().unwrap()).collect();
    assert_eq!(
        places,
        ["requirements.txt, line 4", "requirements.txt, line 5", "tool/Cargo.toml", "web/pnpm-lock.yaml"]
    );
    assert!(!document.to_string().contains("hunter2") && document["compositions"][0]["aggregate"] == "incomplete");
}

#[test]
fn sarif_levels_come_from_the_result_or_its_rule() {
    let results = json!([
        {"level": "error"}, {"ruleId": "strict"}, {"ruleIndex": 0}, {"ruleId": "other"}, {"level": "note"},
        {"level": "error", "suppressions": [{"kind": "inSource"}]}, {"kind": "pass"},
    ]);
    let driver = json!({"name": "t", "rules": [{"id": "strict", "defaultConfiguration": {"level": "error"}}]});
    let log = json!({"runs": [{"tool": {"driver": driver}, "results": results}, {"results": [{"level": "warning"}]}]});
    let lint = sarif::read(&format!("\u{feff}{log:#}")).unwrap();
    assert_eq!((lint.errors, lint.warnings), (3, 2));
    assert!(
        sarif::read("{\n\"runs\": [\n").unwrap_err().to_string().starts_with("line 3") && sarif::read("{}").is_err()
    );
}

#[test]
fn each_kind_of_lock_file_gives_package_urls_and_dependencies() {
    let npm = json!({"lockfileVersion": 3, "packages": {
        "": {"name": "web", "version": "1.0.0", "dependencies": {"@s/a": "1"}},
        "node_modules/@s/a": {"version": "1.0.0", "dependencies": {"b": "2"}},
        "node_modules/@s/a/node_modules/b": {"version": "2.0.0"}, "node_modules/b": {"version": "1.0.0"},
    }});
    let old_npm = json!({"name": "old", "lockfileVersion": 1, "dependencies": {"c": {"version": "1.0.0", "requires": {"d": "1"}}, "d": {"version": "1.1.0"}}});
    let files = [
        (
            "Cargo.lock",
            "[[package]]\nname = \"app\"\nversion = \"0.1.0\"\ndependencies = [\"syn 2.0.0+x\"]\n[[package]]\nname = \"syn\"\nversion = \"1.0.0\"\nsource = \"r\"\n[[package]]\nname = \"syn\"\nversion = \"2.0.0+x\"\nsource = \"r\"\n",
        ),
        ("web/package-lock.json", &npm.to_string()),
        ("old/package-lock.json", &old_npm.to_string()),
        (
            "uv.lock",
            "[[package]]\nname = \"httpx\"\nversion = \"1\"\ndependencies = [{ name = \"idna\" }]\n[[package]]\nname = \"idna\"\nversion = \"3\"\n",
        ),
        (
            "poetry.lock",
            "[[package]]\nname = \"Flask\"\nversion = \"3\"\n[package.dependencies]\nJinja2 = \">=3\"\n[[package]]\nname = \"jinja2\"\nversion = \"3.1\"\n",
        ),
        (
            "requirements.txt",
            "\u{feff}-r base.txt\r\nTyping_Extensions==4.0 \\\r\n  --hash=sha256:ab\r\n  # via\r\n  #   anyio\r\nanyio[trio]==4.1 ; python_version == '3'\r\nloose>=1\r\ngit+https://example.invalid/x\r\n",
        ),
    ];
    let bill = sbom(Scratch::with(&files).project.view(&Layer::new())).unwrap().document;
    let uses = |url: &str| {
        bill["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["ref"] == url)
            .map_or(Value::Null, |entry| entry["dependsOn"].clone())
    };
    let pairs = [
        ("pkg:cargo/app@0.1.0", "pkg:cargo/syn@2.0.0%2Bx"),
        ("pkg:npm/%40s/a@1.0.0", "pkg:npm/b@2.0.0"),
        ("pkg:npm/c@1.0.0", "pkg:npm/d@1.1.0"),
        ("pkg:pypi/httpx@1", "pkg:pypi/idna@3"),
        ("pkg:pypi/flask@3", "pkg:pypi/jinja2@3.1"),
        ("pkg:pypi/anyio@4.1", "pkg:pypi/typing-extensions@4.0"),
    ];
    for (user, used) in pairs {
        assert_eq!(uses(user), json!([used]), "{user}");
    }
    assert_eq!((uses("pkg:pypi/loose"), bill["components"].as_array().unwrap().len()), (json!([]), 17));
    let broken = sbom(Scratch::with(&[("Cargo.lock", "a = 1\n[[package")]).project.view(&Layer::new())).err().unwrap();
    assert!(format!("{broken:#}").contains("Cargo.lock") && format!("{broken:#}").contains("line 2"));
}
