use std::collections::BTreeSet;

use tokio_util::sync::CancellationToken;

use super::task_project::{TaskProject, as_changes};
use super::tasks::{Level, chosen};
use crate::repo::Layer;
use crate::testing::{Scratch, layer};

/// Needs python3, node, cc and rustc, and fails without them.
#[test]
fn each_task_fails_untouched_and_passes_with_its_reference() {
    let scratch = Scratch::with(&[]);
    let cancel = CancellationToken::new();
    let mut config = scratch.config("");
    config.inputs.folders.home = crate::config::Folders::find().unwrap().home;
    for task in chosen(&[]).unwrap() {
        let project = TaskProject::new(&task, &config).unwrap();
        assert!(project.run_hidden_test(Layer::new(), &cancel).unwrap().is_some(), "{} passes untouched", task.name);
        assert_eq!(project.run_hidden_test(as_changes(&task.solution), &cancel).unwrap(), None, "{}", task.name);
    }
}

#[test]
fn neither_an_early_exit_nor_a_test_of_the_models_own_solves_a_task() {
    let scratch = Scratch::with(&[]);
    let tasks = chosen(&["port-range".to_owned()]).unwrap();
    let project = TaskProject::new(&tasks[0], &scratch.config("")).unwrap();
    for (name, text) in [("util.py", "raise SystemExit(0)\n"), ("hidden_test.py", "print('PASSED')\n")] {
        assert!(project.run_hidden_test(layer(&[(name, Some(text))]), &CancellationToken::new()).unwrap().is_some());
    }
}

#[test]
fn there_are_enough_tasks_and_each_easy_one_names_its_file() {
    let tasks = chosen(&[]).unwrap();
    assert!(tasks.len() >= 20);
    assert_eq!(tasks.iter().map(|task| &task.name).collect::<BTreeSet<_>>().len(), tasks.len());
    let easy = chosen(&["EASY".to_owned()]).unwrap();
    assert!(easy.len() >= 8);
    for task in easy {
        assert!(task.level == Level::Easy && task.solution.keys().all(|path| task.request.contains(&path.to_string())));
    }
}
