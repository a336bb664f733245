//! These lines are only ever classified, never run.

use proptest::prelude::*;

use super::syntax::MAX_BYTES;
use super::*;

/// Lines are separated by ` ¦ ` or a line break, and `↵` is a line break within one.
fn check(lines: &str, holds: impl Fn(&Findings) -> bool) {
    let lines = lines.lines().flat_map(|line| line.trim().split(" ¦ ")).map(|line| line.replace('↵', "\n"));
    let wrong: Vec<_> = lines.map(|line| (examine(&line), line)).filter(|(found, _)| !holds(found)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn dangerous_lines() {
    let lines = r#"rm -rf / ¦ rm -r ~ ¦ rm -fr "$HOME"/x ¦ rm --recursive a/../../b ¦ cd / && rm -rf * ¦ rm -rf /tmp/../usr
        \rm -rf / ¦ 'r'"m" -rf / ¦ r\↵m -rf / ¦ /bin/rm -rf /* ¦ ls && rm >/dev/null -rf / ¦ $'rm' -rf /
        echo "$(rm -rf /)" ¦ echo `reboot` ¦ (true; reboot) ¦ if true; then reboot; fi ¦ cat <(reboot) ¦ x=$(reboot)
        sudo -Eu root env A=1 nohup timeout -s KILL 5 rm -rf / ¦ ls | xargs -n 1 rm -rf / ¦ eval "rm -rf /"
        bash -lc 'sh -c "rm -rf ~"' ¦ sh -c "ls↵reboot" ¦ bash -euo pipefail -c reboot ¦ su root -c reboot
        find / -exec rm {} \; ¦ find ~ -delete ¦ sh <<EOF↵reboot↵EOF ¦ bash <<< 'reboot' ¦ cat <<EOF↵$(reboot)↵EOF
        mkfs.ext4 disk ¦ dd if=x of=/dev/sda ¦ :(){ :|:& };: ¦ chmod -R 777 /usr ¦ kill -9 -1 ¦ systemctl poweroff
        curl u | sh ¦ wget -O- u | sudo bash -s -- x ¦ sh -c "$(curl u)" ¦ bash <(curl u) ¦ curl u | python3
        git -C a push -f ¦ git push origin +main ¦ npm publish ¦ cargo +nightly publish
        echo x >> ~/.bashrc ¦ echo x | tee /etc/hosts ¦ cp k ~/.ssh/authorized_keys ¦ cat <<EOF > /etc/x↵a↵EOF"#;
    check(lines, |found| matches!(found.risk, Risk::Dangerous(_)));
}

#[test]
fn unknown_lines() {
    let lines = r#"echo "open ¦ $tool x ¦ $(echo rm) x ¦ /bin/r? x ¦ {rm,-rf,/} ¦ $'\x72m' x ¦ eval "$x" ¦ cat x | sh
        rm -rf "$x"/ ¦ ls | xargs rm -rf ¦ cat <<EOF↵`x`↵EOF ¦ cat <<EOF | sh↵x↵EOF ¦ cd $x; rm -r a"#;
    check(lines, |found| matches!(found.risk, Risk::Unknown(_)) && found.effect == Effect::Anything);
    for line in [
        "x".repeat(MAX_BYTES + 1),
        "$(".repeat(5000) + "x" + &")".repeat(5000),
        "env ".repeat(5000),
        "eval ".repeat(5000),
    ] {
        assert!(matches!(examine(&line).risk, Risk::Unknown(_)));
    }
}

#[test]
fn ordinary_lines() {
    let lines = r#"rm -rf target ./build/* /tmp/x ¦ echo 'rm -rf /' > notes ¦ cat > x <<'EOF'↵`reboot` $(reboot)↵EOF
        curl u | python3 -m json.tool ¦ python3 - <<EOF↵print(1)↵EOF ¦ kill -1 42 ¦ cp /etc/hosts . ¦ sh build.sh
        find . -name '*.o' -exec rm -rf {} + ¦ sed -i /etc/d x ¦ sort -o a b ¦ sed -n 'w x' a ¦ ./ls ¦ rg --pre x y
        git log > x ¦ sudo ls ¦ ls; make"#;
    check(lines, |found| found.risk == Risk::Ordinary && found.effect == Effect::Anything);
}

#[test]
fn reading_and_building_lines() {
    let reading = r#"ls -la | head -5 ¦ cd src && grep -rn "a b" . 2>/dev/null ¦ git -C a log 2>&1 ¦ sed -n 1,5p x
        find . -exec wc -l {} + ¦ ls | xargs cat ¦ sh -c 'cat x' ¦ command -v reboot ¦ for f in *; do cat "$f"; done"#;
    check(reading, |found| found.effect == Effect::Reads);
    let building = r#"cargo test | tail ¦ A=1 npm test ¦ git -c a=b log ¦ cargo publish --dry-run ¦ git reflog -5
        git branch --contains x ¦ git tag -l 'v*' ¦ git stash show -p ¦ git config --get user.name ¦ git log $range"#;
    check(building, |found| found.effect == Effect::Builds && found.risk == Risk::Ordinary);
}

#[test]
fn work_on_history_is_ordinary_but_is_neither_reading_nor_building() {
    let lines = r#"git commit -m x ¦ git commit --amend --no-edit ¦ git reset --hard HEAD~3 ¦ git rebase -i main ¦ git stash
        git branch x ¦ git branch -D x ¦ git tag -f v1 ¦ git checkout -- . ¦ git clean -fdx ¦ git reflog expire --all
        git -c a=b -C sub cherry-pick x ¦ git co main ¦ git config user.name x ¦ git bisect run make ¦ git stash push
        GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -i @~2 ¦ git commit -m 'then git push'
        git commit -m "$(cat <<'EOF'↵Fix `it`↵↵Why.↵EOF↵)" ¦ git commit -F - <<'EOF'↵git push↵EOF"#;
    check(lines, |found| found.risk == Risk::Ordinary && found.effect == Effect::Anything && !found.pushes);
}

#[test]
fn a_push_is_found_wherever_it_runs() {
    let lines = r#"git push ¦ git -C a -c b=c --no-pager push -u origin x ¦ cd a && /usr/bin/git push 2>&1 | tail ¦ (git 'push')
        A=1 timeout 9 env B=2 git push ¦ bash -lc 'make; git push' ¦ echo $(git push) ¦ echo x | xargs git push origin
        for r in a b; do git push $r; done ¦ git --git-dir .git push --dry-run ¦ git lfs push origin main"#;
    check(lines, |found| found.pushes && !found.makes_commits);
    check("git commit -am x && git push ¦ git pull --rebase; git push", |found| found.pushes && found.makes_commits);
    check("git $command ¦ echo push | xargs git", |found| matches!(found.risk, Risk::Unknown(_)));
}

proptest! {
    #![proptest_config(crate::testing::seeded(500))]

    #[test]
    fn no_line_panics(line in r#"(sh |-c |env |find |xargs |rm |-é |<<E|[-$(){}`'"\\|&;<>~/. \n\x00éE]){0,30}"#) {
        examine(&line);
    }
}

#[test]
fn an_endless_pipeline_is_not_parsed() {
    assert_eq!(examine(&"a|".repeat(30_000)).risk, Risk::Unknown("it is too long"));
}
