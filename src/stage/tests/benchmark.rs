//! What a stage adds to a command in a large repository:
//! `cargo test --release --lib stage::tests::benchmark -- --ignored --nocapture`

use super::*;

const FOLDERS: usize = 2_000;
const FILES_IN_EACH: usize = 50;
const COMMITS: usize = 50_000;

fn folder_name(number: usize) -> String {
    format!("src/{}/{}", number / 40, number % 40)
}

fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Empty commits, and a tag on each hundredth.
fn add_commits(scratch: &Scratch) {
    let mut stream = "reset refs/heads/main\nfrom refs/heads/main^0\n".to_owned();
    for number in 1..COMMITS {
        stream += &format!(
            "commit refs/heads/main\nmark :{number}\ncommitter T <t@example.invalid> {number} +0000\ndata 0\n"
        );
        if number % 100 == 0 {
            stream += &format!("reset refs/tags/v{number}\nfrom :{number}\n");
        }
    }
    let import = scratch.project.git.as_ref().unwrap().command(&["fast-import", "--quiet"]);
    import.with_input(stream).output().unwrap();
}

#[test]
#[ignore = "prints figures, and takes about a minute"]
fn cost_of_a_command() {
    let scratch = Scratch::with(&[(".gitignore", "*.o\n/build\n")]);
    for number in 0..FOLDERS * FILES_IN_EACH {
        scratch.write(&format!("{}/{number}.c", folder_name(number % FOLDERS)), "int x;\n");
    }
    let scratch = scratch.committed();
    add_commits(&scratch);
    let drafted = |number| (path(&format!("{}/{number}.c", folder_name(number))), crate::testing::file("int y;\n"));
    let draft: Layer = (0..FOLDERS).step_by(FOLDERS / 50).map(drafted).collect();
    let command = Command::shell("true", PATIENCE);
    let cancel = CancellationToken::new();
    let bare = || crate::testing::program(&command.arguments[0]).args(&command.arguments[1..]).output().unwrap();
    let bare = median((0..21).map(|_| time(bare)).collect());
    println!("100,000 files in {FOLDERS} folders, 50 in the draft, {COMMITS} commits. `true` alone takes {bare:.1?}");

    for (choice, rounds) in [(StageChoice::Overlay, 41), (StageChoice::Copy, 5)] {
        if !is_available(choice) {
            continue;
        }
        let began = Instant::now();
        let mut stage = open(&scratch, choice, StageRole::Agent);
        run(&mut stage, &draft, "true");
        println!("{choice:?}: the first command, with probing and opening, takes {:.1?}", began.elapsed());
        for (place, build) in [
            ("in one folder", "mkdir build; cd build; seq -f %g.o 20000 | xargs touch"),
            ("beside the sources", "rm -r build; for d in src/*/*; do echo $d/{0..9}.o; done | xargs touch"),
        ] {
            assert!(run(&mut stage, &draft, build).exit.is_success());
            let mut round = || {
                let show = time(|| stage.show(&draft).unwrap());
                [show, time(|| stage.run(&command, &cancel, &mut |_| {}).unwrap()), time(|| stage.collect().unwrap())]
            };
            let times: Vec<[Duration; 3]> = (0..rounds).map(|_| round()).collect();
            let [show, run, collect] = [0, 1, 2].map(|part| median(times.iter().map(|round| round[part]).collect()));
            let added = median(times.iter().map(|round| round.iter().sum()).collect()).saturating_sub(bare);
            println!(
                "  20,000 build files {place}: adds {added:.1?} (show {show:.1?}, run {run:.1?}, collect {collect:.1?})"
            );
        }
        drop(stage);
        println!(
            "  the next session's first command takes {:.1?}",
            time(|| run(&mut open(&scratch, choice, StageRole::Agent), &draft, "true"))
        );
    }
}
