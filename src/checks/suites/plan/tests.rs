use super::*;
use crate::repo::Layer;
use crate::testing::{Scratch, path};

const JEST: &str = r#"{"scripts": {"test": "jest"}}"#;
const UNITTEST: &str = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n";

fn plan(files: &[(&str, &str)], start: &str, changed: &[&str], scope: Scope) -> Option<TestPlan> {
    let mut scratch = Scratch::with(files);
    scratch.project.started_in = start.into();
    let changed: Vec<RelPath> = changed.iter().map(|name| path(name)).collect();
    plan_tests(scratch.project.view(&Layer::new()), &TestSettings::default(), &changed, scope)
}

/// Each suite as `Runner` or `Runner:folder`, and each test file with no runner as `?path`.
fn names(plan: Option<TestPlan>) -> String {
    let plan = plan.unwrap();
    let suites = plan.suites.iter().map(|suite| format!("{:?}:{}", suite.runner(), suite.folder().display()));
    let names = suites.chain(plan.without_runner.iter().map(|test| format!("?{test}")));
    names.map(|name| name.trim_end_matches(':').to_owned()).collect::<Vec<_>>().join(" ")
}

fn line(files: &[(&str, &str)]) -> String {
    plan(files, "", &[], Scope::All).map(|plan| plan.lines()).unwrap_or_default()
}

#[test]
fn the_setting_and_make_test_stand_alone() {
    let scratch = Scratch::with(&[("Makefile", "test:\n")]);
    let settings = TestSettings { command: Some("./run".into()), ..Default::default() };
    assert_eq!(plan_tests(scratch.project.view(&Layer::new()), &settings, &[], Scope::All).unwrap().lines(), "./run");
    assert_eq!(
        line(&[("Cargo.toml", ""), ("Makefile", "lint test: all\n"), ("web/package.json", JEST)]),
        "make -k test"
    );
    assert_eq!(line(&[("Cargo.toml", ""), ("Makefile", "check:\n")]), "make -k check\ncargo test --no-fail-fast");
    let no_target = "test := 1\n# test: later\n.PHONY: test\nall:\n\techo test: x\n";
    assert_eq!(line(&[("Cargo.toml", ""), ("Makefile", no_target)]), "cargo test --no-fail-fast");
}

#[test]
fn each_kind_of_project_is_known() {
    assert_eq!(line(&[("package.json", JEST)]), "CI=1 npm run test");
    assert_eq!(line(&[("web/package.json", JEST), ("bun.lock", "")]), "(cd ./web && CI=1 bun run test)");
    assert_eq!(line(&[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#)]), "");
    assert_eq!(line(&[("go.mod", "")]), "go test -v ./...");
    assert!(line(&[("CMakeLists.txt", "include(CTest)")]).ends_with("ctest --output-on-failure"));
    assert!(line(&[("pytest.ini", ""), (".venv/bin/python", "")]).starts_with(".venv/bin/python -m pytest"));
    assert!(line(&[("tests/test_a.py", "")]).ends_with("python3 -m unittest discover -v -s tests; fi"));
    assert!(line(&[("tests/unit/a_test.py", UNITTEST)]).contains("discover -v -s tests/unit -p '*_test.py'"));
    assert!(!line(&[("test_a.py", UNITTEST), ("test_b.py", "def test_b(): pass\n")]).contains("unittest"));
    assert_eq!(line(&[("manage.py", ""), ("shop/tests.py", UNITTEST)]), "python3 manage.py test --noinput -v 2");
    let test = ("core/src/test/java/CartTest.java", "");
    assert_eq!(line(&[("pom.xml", "<module>core</module>"), ("core/pom.xml", ""), test]), "mvn -B -fae test");
    assert!(
        line(&[("settings.gradle", ""), ("gradlew", ""), ("core/build.gradle", ""), test]).starts_with("./gradlew")
    );
    assert_eq!(line(&[("pom.xml", ""), ("scripts/test_mail.py", "send()\n"), ("manage.py", "")]), "");
}

#[test]
fn a_change_concerns_the_root_its_packages_their_users_and_the_starting_folder() {
    let files = [
        ("Cargo.toml", "[workspace]\nmembers = ['core']\nexclude = ['tool']"),
        ("core/Cargo.toml", ""),
        ("tool/Cargo.toml", ""),
        ("tests/test_cli.py", UNITTEST),
        ("tests/cases/broken/package.json", JEST),
        ("examples/shop/package.json", JEST),
        ("api/tests/test_api.py", UNITTEST),
        ("ui/package.json", r#"{"name": "@shop/ui"}"#),
        ("web/package.json", r#"{"scripts": {"test": "jest"}, "dependencies": {"@shop/ui": "*"}}"#),
        ("lib/go.mod", "module example.org/lib\n"),
        ("svc/go.mod", "replace other => ../lib\n"),
    ];
    for (start, changed, expected) in [
        ("", "core/src/lib.rs", "Cargo Python"),
        ("", "tool/src/main.rs", "Cargo Python Cargo:tool"),
        ("", "ui/button.js", "Cargo Python Node:web"),
        ("", "lib/a.go", "Cargo Python Go:lib Go:svc"),
        ("", "examples/shop/a.js", "Cargo Python Node:examples/shop"),
        ("", "tests/cases/broken/a.js", "Cargo Python"),
        ("api/tests", "core/src/lib.rs", "Cargo Python Python:api"),
    ] {
        assert_eq!(names(plan(&files, start, &[changed], Scope::Change)), expected, "{changed}");
    }
    assert_eq!(names(plan(&files, "", &[], Scope::All)), "Cargo Python Python:api Go:lib Go:svc Cargo:tool Node:web");
    assert_eq!(names(plan(&files, "web", &[], Scope::All)), "Cargo Python Node:web");
}

#[test]
fn code_outside_every_package_concerns_them_all_and_prose_none() {
    let files = [("api/Makefile", "test:\n"), ("api/sub/go.mod", ""), ("web/package.json", JEST)];
    assert_eq!(names(plan(&files, "", &["api/sub/a.go"], Scope::Change)), "Make:api");
    assert_eq!(names(plan(&files, "", &["shared/schema.json"], Scope::Change)), "Make:api Node:web");
    assert_eq!(names(plan(&files, "", &["README.md"], Scope::Change)), "");
}

#[test]
fn test_files_that_nothing_runs_are_named() {
    assert_eq!(plan(&[("main.c", "")], "", &["main.c"], Scope::Change), None);
    assert_eq!(names(plan(&[("spec/cart_spec.rb", "")], "", &["prices.csv"], Scope::Change)), "?spec/cart_spec.rb");
    let files = [("test/cart.js", "it('adds', () => {})\n"), ("test/helper.js", "")];
    assert_eq!(names(plan(&files, "", &["cart.js"], Scope::Change)), "?test/cart.js");
    let files = [("go.mod", ""), ("web/cart.test.js", "")];
    assert_eq!(names(plan(&files, "", &["web/cart.js"], Scope::Change)), "Go ?web/cart.test.js");
    assert_eq!(names(plan(&files, "", &["main.go"], Scope::Change)), "Go");
}
