//! What commands find outside the user's home folder: other people's files, other checkouts, and shared memory.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

on_both_stages!(
    folders_beside_the_project_are_closed_unless_they_are_toolchains,
    other_homes_and_mounted_disks_are_closed,
    a_project_in_shared_memory_works_and_is_not_written,
);

fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A scratch project whose root is `root`, with Galley's folders in `galley`.
fn project_at(root: &Path, galley: &Path) -> Scratch {
    let mut scratch = Scratch::with(&[]);
    scratch.project = Project::find(root, &galley.join("data"), &galley.join("cache")).unwrap();
    scratch
}

fn folders_beside_the_project_are_closed_unless_they_are_toolchains(choice: StageChoice) {
    // Outside /tmp, which the overlay replaces.
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let top = folder.path().canonicalize().unwrap();
    for (name, text) in [
        ("team/app/a", "1"),
        ("team/other/.git/HEAD", ""),
        ("team/other/Cargo.toml", "s3cret"),
        ("further/.git/HEAD", ""),
        ("further/notes", "s3cret"),
        ("team/data/rows", "s3cret"),
        ("team/sdk/.git/HEAD", ""),
        ("team/sdk/packages/flutter/version", "sdk\n"),
        ("team/sdk/bin/tool", "#!/bin/sh\ncat ${0%/*}/../packages/flutter/version"),
    ] {
        write(&top.join(name), text);
    }
    let scratch = project_at(&top.join("team/app"), &top.join("galley"));
    let temporary = tempfile::tempdir_in("/tmp").unwrap();
    write(&temporary.path().join("notes"), "s3cret");
    let top = top.display();
    let mut options = options(&scratch, choice);
    options.settings.sandbox.env = vec![format!("PATH={top}/team/sdk/bin:/usr/bin:/bin")];
    let mut stage = Stage::open(&scratch.project, StageRole::Agent, &options).unwrap();
    let private =
        format!("{top}/team/{{data/rows,other/Cargo.toml}} {{{top}/further,{}}}/notes", temporary.path().display());
    assert_eq!(run(&mut stage, &Layer::new(), &format!("tool; cat {private} 2> /dev/null")).output, "sdk\n");

    let line = "cat ../other/Cargo.toml";
    let ran = run(&mut stage, &Layer::new(), line);
    let missed =
        Boundary::missed_by(&scratch.project, &options, &Command::shell(line, PATIENCE), ran.exit, &ran.output);
    assert_eq!(missed, [PathBuf::from(format!("{top}/team/other"))]);
    remembered::add(&scratch.project, &missed).unwrap();
    assert_eq!(run(&mut stage, &Layer::new(), line).output, "s3cret");
}

#[cfg(not(target_os = "linux"))]
fn other_homes_and_mounted_disks_are_closed(_: StageChoice) {
    say_not_run("other people's folders, which take Linux to mount");
}

#[cfg(target_os = "linux")]
fn other_homes_and_mounted_disks_are_closed(choice: StageChoice) {
    use nix::mount::{MsFlags, mount};
    // The test's own empty folders take the place of the machine's, for this thread alone.
    let private = nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)
        .and_then(|()| mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>));
    if private.is_err() {
        return say_not_run("other people's folders, which take root to mount");
    }
    for folder in ["/home", "/mnt", "/run", "/srv"] {
        mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), None::<&str>).unwrap();
    }
    let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
    let [linked_home, own_home] = ["linked", "own"].map(|name| elsewhere.path().join(name));
    write(&linked_home.join("diary"), "s3cret");
    write(&own_home.join(".gitconfig"), "[user]\nname = Me\n");
    for file in ["/home/other/diary", "/mnt/disk/tax", "/run/user/7/token", "/run/media/me/usb/a", "/run/secrets/db"] {
        write(file.as_ref(), "s3cret");
    }
    write("/srv/site/uploads/a".as_ref(), "s3cret");
    symlink(&linked_home, "/home/linked").unwrap();
    symlink(&own_home, "/home/me").unwrap();
    write("/home/linuxbrew/.linuxbrew/share/version".as_ref(), "brew\n");
    write("/home/other/bin/theirs".as_ref(), "#!/bin/sh\necho theirs");
    write("/mnt/disk/gcc/bin/tool".as_ref(), "#!/bin/sh\ncat /mnt/disk/gcc/lib/version");
    write("/mnt/disk/gcc/lib/version".as_ref(), "gcc\n");
    write("/mnt/disk/app/a".as_ref(), "1");

    let scratch = project_at("/mnt/disk/app".as_ref(), "/mnt/disk/galley".as_ref());
    let mut options = options(&scratch, choice);
    options.folders.home = Some("/home/me".into());
    options.settings.sandbox.env = vec!["PATH=/home/other/bin:/mnt/disk/gcc/bin:/usr/bin:/bin".to_owned()];
    let mut stage = Stage::open(&scratch.project, StageRole::Agent, &options).unwrap();
    let line = format!(
        "cat /home/linuxbrew/.linuxbrew/share/version; theirs; tool; git config user.name; echo 2 > a
        grep -rs s3cret /home/{{,other,linked/}} /mnt/{{,disk/tax}} /run/{{user,media,secrets}} /srv/{{,site/uploads/a}} {}",
        linked_home.display()
    );
    let ran = run(&mut stage, &Layer::new(), &line);
    assert_eq!((ran.changes(), &*ran.output), (vec!["a: 1 -> 2".to_owned()], "brew\ntheirs\ngcc\nMe\n"));
}

fn a_project_in_shared_memory_works_and_is_not_written(choice: StageChoice) {
    let Ok(folder) = tempfile::tempdir_in("/dev/shm") else { return say_not_run("this system has no /dev/shm") };
    let top = folder.path();
    write(&top.join("app/a"), "1");
    write(&top.join("app/private"), "s3cret");
    symlink("app", top.join("real")).unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    for galley in [elsewhere.path(), &top.join("galley")] {
        let scratch = project_at(&top.join("app"), galley);
        // An old kernel cannot keep an overlay's changes in shared memory, and Galley then takes the mirror.
        let choice =
            if probe(&scratch.project, &options(&scratch, choice)).confined { choice } else { StageChoice::Auto };
        let mut stage = open_with(&scratch, choice, |sandbox| sandbox.hidden = vec!["private".into()]);
        let line = format!("echo 2 > a; exec 2> /dev/null; cat private; echo 3 > {}/real/a; true", top.display());
        let ran = run(&mut stage, &Layer::new(), &line);
        assert_eq!((ran.changes(), &*ran.output), (vec!["a: 1 -> 2".to_owned()], ""));
        assert_eq!(scratch.read("a"), "1");
    }
}
