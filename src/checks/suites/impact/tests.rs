use super::*;
use crate::checks::{REPORT_FILE, with_report};
use crate::repo::Layer;
use crate::testing::{Scratch, path};

/// What is said of a change to each file. Questions are run in the scratch project itself.
fn reasons<const N: usize>(files: &[(&str, &str)], changes: [&str; N]) -> [String; N] {
    let scratch = Scratch::with(files);
    let mut query = |line: &str| {
        let output = crate::testing::program("sh")
            .args(["-c", &with_report(line)])
            .current_dir(&scratch.project.root)
            .output()?;
        assert!(output.status.success(), "{line}: {output:?}");
        Ok(std::fs::read(scratch.at(REPORT_FILE))?)
    };
    let settings = (&TestSettings::default(), Framework::Auto);
    changes.map(|changed| {
        impacted_tests(scratch.project.view(&Layer::new()), &[path(changed)], settings, &mut query)
            .unwrap()
            .unwrap()
            .reason
    })
}

#[track_caller]
fn assert_says<const N: usize>(files: &[(&str, &str)], cases: [(&str, &str); N]) {
    for (reason, (changed, words)) in reasons(files, cases.map(|(changed, _)| changed)).into_iter().zip(cases) {
        assert!(reason.contains(words), "{changed}: {reason}");
    }
}

#[test]
fn python_follows_imports_of_every_form() {
    let files = [
        ("src/shop/__init__.py", ""),
        ("src/shop/money.py", "\u{feff}from . import (\r\n  tax as t,\r\n)\r\n"),
        ("src/shop/tax.py", ""),
        ("src/shop/cart.py", "def total():\n    from .money import cents\n"),
        ("src/shop/mail.py", ""),
        ("src/shop/db.py", ""),
        ("src/shop/unused.py", ""),
        ("tests/test_cart.py", "import shop.cart, shop.gone\n"),
        ("tests/test_mail.py", "patch('shop.mail.send')\nopen('NOTES.md')\n"),
        ("tests/db/conftest.py", "from shop import db\n"),
        ("tests/db/test_rows.py", ""),
    ];
    assert_says(
        &files,
        [
            ("src/shop/tax.py", "1 of 3 test files: tests/test_cart.py."),
            ("src/shop/gone.py", "1 of 3 test files: tests/test_cart.py."),
            ("src/shop/mail.py", "1 of 3 test files: tests/test_mail.py."),
            ("src/shop/db.py", "the runner itself loads tests/db/conftest.py"),
            ("src/shop/__init__.py", "Running everything"),
            ("src/shop/unused.py", "no test is seen to import"),
            ("prices.csv", "any test may read prices.csv"),
            ("NOTES.md", "any test may read NOTES.md"),
            ("README.md", "No test can be affected"),
        ],
    );
    for (file, words) in [
        (("tests/test_cli.py", "import subprocess\n"), "tests/test_cli.py can load or run"),
        (("tests/test_cli.py", "import os\nos.system('shop')\n"), "tests/test_cli.py can load or run"),
        (("tests/test_cli.py", "from os import system\n"), "tests/test_cli.py can load or run"),
        (("src/shop/views.py", "from . import mail\n"), "src/shop/views.py uses the change"),
        (("tests/handlers.yml", "on_order: shop.mail.send\n"), "tests/handlers.yml names `shop.mail`"),
        ((".gitignore", "unused.py\n"), "git ignores src/shop/unused.py"),
        (("examples/send.py", "import shop.mail\n"), "1 of 3 test files"),
    ] {
        assert_says(&[&files[..], &[file]].concat(), [("src/shop/mail.py", words)]);
    }
}

#[test]
fn node_follows_imports_and_doubts_what_it_cannot_resolve() {
    let package = r#"{"main": "lib/cart.js", "scripts": {"test": "mocha -r ./test/help/setup.js 'test/*.js'"}, "devDependencies": {"chai": "4"}}"#;
    let files = [
        ("package.json", package),
        ("lib/cart.js", "const tax = require('./tax');"),
        ("lib/tax/index.ts", "export * from '../prices.json';"),
        ("lib/prices.json", "{}"),
        ("lib/mail.js", ""),
        ("lib/clock.js", ""),
        ("test/help/setup.js", "require('../../lib/clock')"),
        ("test/cart.js", "require('chai'); require('node:fs'); require('..');"),
        ("test/mail.js", "import { send } from '../lib/mail.js'; import '../lib/clock';"),
        ("test/other.js", ""),
    ];
    assert_says(
        &files,
        [
            ("lib/tax/index.ts", "1 of 3 test files: test/cart.js."),
            ("lib/prices.json", "any test may read lib/prices.json"),
            ("lib/mail.js", "1 of 3 test files: test/mail.js."),
            ("lib/clock.js", "the runner itself loads test/help/setup.js"),
            ("package.json", "Running everything"),
        ],
    );
    for text in ["import '@/cart';", "import '../App.vue';", "fs.readdirSync('lib');", "require('child_process');"] {
        let more = [("test/more.js", text), ("App.vue", "")];
        assert_says(&[&files[..], &more].concat(), [("lib/mail.js", "test/more.js can load or run")]);
    }
    assert_says(
        &[("package.json", r#"{"scripts": {"test": "tsc && jest"}}"#)],
        [("a.js", "not one call of a known runner")],
    );
}

#[test]
fn cargo_takes_the_crates_that_depend_on_the_changed_one() {
    let manifest =
        |name: &str, rest: &str| format!("[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2021\"\n{rest}");
    let manifests = [
        manifest("core-lib", ""),
        manifest("shop", "[dependencies]\nbase = { package = \"core-lib\", path = \"../base\" }"),
        manifest("kit", "[dev-dependencies]\nshop = { path = \"../shop\" }"),
        manifest("top", "[dependencies]\nkit = { path = \"../kit\" }"),
    ];
    let names =
        ["base", "shop", "kit", "top"].map(|folder| [format!("{folder}/Cargo.toml"), format!("{folder}/src/lib.rs")]);
    let mut files = vec![("Cargo.toml", "[workspace]\nmembers = [\"base\", \"shop\", \"kit\", \"top\"]")];
    files.extend(
        names.iter().zip(&manifests).flat_map(|([manifest, source], text)| [(&**manifest, &**text), (source, "")]),
    );
    assert_says(
        &files,
        [
            ("base/src/lib.rs", "3 of 4 crates: core-lib, kit, shop."),
            ("base/tests/a.rs", "1 of 4 crates: core-lib."),
            ("Cargo.lock", "Running everything"),
        ],
    );
    files.push(("top/tests/cli.rs", "fn run() { Command::cargo_bin(\"shop\"); }"));
    assert_says(&files, [("base/src/lib.rs", "top/tests/cli.rs can run or read another crate")]);
}

/// Needs cmake, and fails without it.
#[test]
fn ctest_takes_the_tests_built_from_the_changed_file() {
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\nadd_library(cart cart.c)\n\
        add_executable(a a.c)\ntarget_link_libraries(a cart)\nadd_executable(b b.c)\nadd_test(NAME adds COMMAND a)\nadd_test(NAME bare COMMAND b)\n";
    let main = "int main(void) { return 0; }\n";
    let files = [
        ("CMakeLists.txt", lists),
        ("cart.c", "#include \"tax.h\"\nint x;\n"),
        ("tax.h", ""),
        ("lone.h", ""),
        ("a.c", main),
        ("b.c", main),
    ];
    assert_says(
        &files,
        [
            ("tax.h", "1 of 2 tests: adds."),
            ("b.c", "1 of 2 tests: bare."),
            ("lone.h", "no target is seen to use lone.h"),
        ],
    );
    let template = [("version.h.in", "#include \"tax.h\"\n")];
    assert_says(&[&files[..], &template].concat(), [("tax.h", "version.h.in names `tax.h`")]);
}

#[test]
fn a_package_that_reaches_into_the_changed_one_is_tested_and_the_others_are_named() {
    let make = "test:\n\t./run\n";
    let files = [
        ("api/Makefile", make),
        ("api/serve", ""),
        ("e2e/Makefile", make),
        ("e2e/run", "../api/serve &\n"),
        ("web/Makefile", make),
    ];
    assert_says(&files, [("api/serve", "in e2e: Running"), ("api/serve", "Not run: make -k test in web.")]);
}
