//! Recipes: the built-in ones on sample projects, a project's own, and the panel.

use std::fs;

use serde_json::Value;

use crate::journals::fixture;
use crate::machine::Machine;
use crate::server::{Script, edit};

const MANIFEST: &str = "[package]\nname = \"a\"\nversion = \"0.1.0\"\nedition = \"2018\"\n";

fn failure(stderr: &str) -> Value {
    serde_json::from_str::<Value>(stderr.lines().last().unwrap()).unwrap()["error"].take()
}

#[test]
fn a_projects_recipe_needs_trust_and_only_its_files_last() {
    let saved =
        format!("\u{feff}{}", fs::read_to_string(fixture("devit/devit-recipe.yaml")).unwrap().replace('\n', "\r\n"));
    let machine = Machine::with(&[(".devit/recipes/prices.YAML", &saved)]).committed();
    machine.run(&["recipe", "run", "start-price-list", "--dry-run"]).ended(2, "until you trust");
    machine.run(&["trust", "--yes"]).ended(0, "prices.YAML");
    machine.run(&["--run-recipe", "start-price-list", "--dry-run"]).ended(0, "+fruit,cents");
    machine.run(&["recipe", "run", "start-price-list"]).ended(2, "approval required");
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
    machine.run(&["recipe", "run", "start-price-list", "--yes"]).ended(0, "Applied");
    assert_eq!(machine.git(&["status", "--porcelain"]), "?? prices.csv\n");
    assert_eq!(
        failure(&machine.run(&["recipe", "run", "start-price-list", "--dry-run"]).ended(1, "").stderr)["reason"],
        "no_patch"
    );
    machine.write(".devit/recipes/prices.YAML", saved.replace("fruit", "other"));
    machine.run(&["recipe", "run", "start-price-list", "--dry-run"]).ended(2, "until you trust");
}

#[test]
fn a_broken_recipe_is_named_with_its_line_and_a_failed_one_keeps_nothing() {
    let failing = "steps:\n  - {kind: patch, patch: \"--- /dev/null\\n+++ b/a\\n@@ -0,0 +1 @@\\n+a\\n\"}\n  - {kind: shell, run: 'cat a; exit 4'}\n";
    let machine = Machine::with(&[
        (".galley/recipes/bad.yaml", "id: bad\nsteps:\n  - kind: dance\n"),
        (".galley/recipes/fails.yml", failing),
    ]);
    let listed = machine.run(&["--list-recipes"]).ended(1, "bad.yaml is left out");
    assert!(
        failure(&listed.stderr)["message"].as_str().unwrap().contains("line 3") && listed.stdout.contains("\"fails\""),
        "{listed:?}"
    );
    let ran = machine.run(&["recipe", "run", "fails", "--trust", "--yes"]).ended(1, "step 2 of fails failed");
    assert!(failure(&ran.stderr)["reason"] == "run_failed" && !machine.at("a").exists());
    machine.run(&["recipe", "run", "nonesuch"]).ended(1, "there are add-ci");
}

#[test]
fn the_panel_makes_a_dry_run_and_applies_what_was_not_rejected() {
    let machine = Machine::with(&[]);
    fs::create_dir(machine.outside("galley/recipes")).unwrap();
    fs::write(
        machine.outside("galley/recipes/0.yaml"),
        "name: Two files\nsteps: [{kind: shell, run: 'echo 1 > a; echo 2 > b'}]",
    )
    .unwrap();
    let terminal = machine.open(&[]);
    terminal.keys("\tR").wait_for("▸ Two files").keys("\r").wait_for("changed 2 files").keys("O").wait_for("y accept");
    terminal.keys("n").wait_for("✗ 1").keys("\x1b").wait_for("Enter dry run").keys("A").wait_for("Applied to b.");
    assert!(!machine.at("a").exists() && machine.read("b") == "2\n");
}

#[test]
fn add_ci_writes_a_job_for_each_stack() {
    let machine = Machine::with(&[
        ("Cargo.toml", MANIFEST),
        ("package.json", "{}"),
        ("package-lock.json", "{}"),
        ("requirements.txt", ""),
    ]);
    machine.run(&["recipe", "run", "add-ci", "--yes"]).ended(0, "Applied");
    let workflow: Value = serde_saphyr::from_str(&machine.read(".github/workflows/ci.yml")).unwrap();
    assert_eq!(workflow["jobs"].as_object().unwrap().keys().collect::<Vec<_>>(), ["rust", "node", "python"]);
    assert_eq!(workflow["jobs"]["node"]["steps"][2]["run"], "npm ci");
    machine.run(&["recipe", "run", "add-ci", "--yes"]).ended(1, "exists already");
}

#[test]
fn jest_becomes_vitest() {
    let package =
        r#"{"scripts": {"test": "jest --runInBand"}, "jest": {"testTimeout": 9}, "devDependencies": {"jest": "29"}}"#;
    let machine =
        Machine::with(&[("package.json", package), ("a.test.js", "const f = jest.fn();\r\n// jest.config.js\r\n")]);
    machine.run(&["recipe", "run", "migrate-jest-vitest", "--yes"]).ended(0, "3 files");
    assert_eq!(machine.read("a.test.js"), "const f = vi.fn();\r\n// jest.config.js\r\n");
    assert!(
        machine.read("package.json").contains("vitest run --no-file-parallelism")
            && !machine.read("package.json").contains("jest")
    );
    assert!(machine.read("vitest.config.mjs").contains("\"testTimeout\": 9"));
}

#[test]
fn rust_moves_to_the_newest_edition_and_loses_its_lints() {
    let machine =
        Machine::with(&[("Cargo.toml", MANIFEST), ("src/lib.rs", "pub fn gen() -> u8 { return 1; }\n")]).with_rust();
    machine.run(&["recipe", "run", "rust-upgrade-edition", "--yes"]).ended(0, "Applied");
    machine.run(&["recipe", "run", "fix-lints", "--yes"]).ended(0, "Applied");
    assert_eq!(
        (machine.read("Cargo.toml"), machine.read("src/lib.rs")),
        (MANIFEST.replace("2018", "2024"), "pub fn r#gen() -> u8 {\n    1\n}\n".to_owned())
    );
}

#[test]
fn an_agent_step_stays_a_dry_run_in_every_mode() {
    let machine = Machine::with(&[("a.py", "x = 1\n")]).answering(vec![Script::calls(&[edit("a.py", "1", "2")])]);
    machine.run(&["recipe", "run", "fix-tests", "--dry-run", "--approval", "auto-edit"]).ended(0, "+x = 2");
    assert!(machine.read("a.py") == "x = 1\n" && machine.model.last_messages()[1].contains("Run the project's tests"));
}
