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
        (0..report.len()).for_each(|end| assert!(junit::read(&report[..end]).is_err(), "{}", &report[..end]));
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
fn flaky_tests_are_listed_apart_by_whole_words() {
    let reports = |flaky: &str| Reports { tests: junit::read(JUNIT[0]).ok(), lint: None, flaky: Flaky::read(flaky) };
    for line in ["rounds", "\u{feff}# known\r\n\r\nROUNDS  # slow\r\n", "tests/test_cart.py::rounds", "test_cart.r*"] {
        assert_eq!(
            (reports(line).failed(true).len(), reports(line).objections(&QualitySettings::default()).len()),
            (1, 0),
            "{line}"
        );
    }
    assert_eq!(reports("round\n\n").objections(&QualitySettings::default()), ["failed tests: 1, of at most 0"]);
}

#[test]
fn a_missing_report_is_named_and_two_fail_the_gate() {
    let none = Reports { tests: None, lint: None, flaky: Flaky::default() };
    assert!(none.as_markdown(&QualitySettings::default()).contains("gate: failed (there is no JUnit or SARIF report"));
    let one = Reports { tests: Some(Vec::new()), ..none };
    let strict = QualitySettings { fail_on_missing_reports: Some(true), ..QualitySettings::default() };
    assert_eq!((one.objections(&QualitySettings::default()).len(), one.objections(&strict).len()), (0, 1));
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
    let (bill, _) = sbom(Scratch::with(&files).project.view(&Layer::new())).unwrap();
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
    pairs.into_iter().for_each(|(user, used)| assert_eq!(uses(user), json!([used]), "{user}"));
    assert_eq!((uses("pkg:pypi/loose"), bill["components"].as_array().unwrap().len()), (json!([]), 17));
    let broken = sbom(Scratch::with(&[("Cargo.lock", "a = 1\n[[package")]).project.view(&Layer::new())).unwrap_err();
    assert!(format!("{broken:#}").contains("Cargo.lock") && format!("{broken:#}").contains("line 2"));
}
