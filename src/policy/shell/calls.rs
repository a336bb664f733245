//! Follows a command through the programs that only run another one.

use super::words::{COMPUTED, after_options, has_option, is_among, is_outside, is_unplaced, operands, resolve};
use super::{Effect, Survey, danger, reading};

/// Each wrapper, its options that take a value, and how many operands come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("sudo doas pkexec", "-u -g -C -D -h -p -R -T -U --user --group --chdir", 0),
    ("env", "-u -C --unset --chdir", 0),
    ("nohup setsid command builtin busybox coproc", "", 0),
    ("exec", "-a", 0),
    ("time", "-f -o", 0),
    ("nice ionice", "-n -c --adjustment --class", 0),
    ("stdbuf", "-i -o -e", 0),
    ("strace", "-e -o -s", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    ("chroot taskset chrt flock", "-w", 1),
    ("xargs", "-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter --arg-file", 0),
    ("systemd-run", "-u -p -E --unit --property --setenv --description --working-directory", 0),
];

impl Survey {
    /// `input` is the command's standard input, where the line itself supplies it.
    pub(super) fn call(&mut self, words: &[&str], input: Option<&str>) {
        self.deeper(|survey| survey.follow(words, input));
    }

    fn follow(&mut self, words: &[&str], input: Option<&str>) {
        let [path, arguments @ ..] = words else { return };
        if path.contains(COMPUTED) || (path.contains(['*', '?', '[', '{']) && *path != "[") {
            return self.unseen_code();
        }
        let (folder, program) = path.rsplit_once('/').unwrap_or(("/bin", path));
        if !is_among(folder, "/bin /usr/bin /usr/local/bin") {
            self.widen(Effect::Anything);
        }
        if let Some((_, valued, skipped)) = WRAPPERS.iter().find(|(names, ..)| is_among(program, names)) {
            let inner = after_options(arguments, valued).get(*skipped..).unwrap_or_default();
            return self.wrapper(program, arguments.split_at(arguments.len() - inner.len()).0, inner, input);
        }
        match program {
            "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" | "fish" | "su" => self.shell(program, arguments, input),
            "eval" => self.script(&arguments.join(" ")),
            "watch" => self.script(&after_options(arguments, "-n --interval").join(" ")),
            "trap" => self.script(after_options(arguments, "").first().unwrap_or(&"")),
            "find" => self.find(arguments),
            "cd" | "pushd" => {
                let target = resolve(&self.folder, operands(arguments).first().unwrap_or(&"~"));
                // The length limit keeps a long chain of `cd` from making every later path long.
                if target.len() > 1024 {
                    self.folder = COMPUTED.to_owned();
                } else if is_outside(&target) || is_unplaced(&target) {
                    self.folder = target;
                }
            }
            _ => {
                self.downloads |= is_among(program, "curl wget fetch nc");
                if is_among(program, "python python3 perl ruby node php source .") && runs_computed(arguments, input) {
                    self.unseen_code();
                }
                self.widen(reading::effect(program, arguments));
                self.note(danger::of_call(&self.folder, program, arguments));
            }
        }
    }

    fn wrapper(&mut self, program: &str, options: &[&str], mut inner: &[&str], input: Option<&str>) {
        self.findings.starts_service |= program == "systemd-run";
        let writes_report = program == "time" && has_option(options, &['o'], "output");
        if writes_report || !is_among(program, "env command builtin time nice stdbuf timeout xargs") {
            self.widen(Effect::Anything);
        }
        while let [assignment, rest @ ..] = inner
            && assignment.contains('=')
            && is_among(program, "env sudo")
            && !options.contains(&"-S")
        {
            self.assignment(assignment);
            inner = rest;
        }
        match (program, inner) {
            ("command", _) if has_option(options, &['v', 'V'], "") => {}
            ("env", _) if has_option(options, &['S'], "split-string") => {
                self.unseen_code();
                self.script(&inner.join(" "));
            }
            ("flock", ["-c", script, ..]) => self.script(script),
            ("sudo" | "doas", []) => self.shell("sh", &[], input),
            ("xargs", [_, ..]) => {
                let marker = options.iter().skip_while(|option| **option != "-I").nth(1);
                let attached = options.iter().find_map(|option| option.strip_prefix("-I"));
                let marker = marker.copied().or(attached).filter(|marker| !marker.is_empty()).unwrap_or("{}");
                self.call_with(&[inner, &[COMPUTED]].concat(), marker, COMPUTED);
            }
            _ => self.call(inner, input),
        }
    }

    fn call_with(&mut self, words: &[&str], marker: &str, replacement: &str) {
        let words: Vec<String> = words.iter().map(|word| word.replace(marker, replacement)).collect();
        self.call(&words.iter().map(String::as_str).collect::<Vec<_>>(), None);
    }

    fn shell(&mut self, program: &str, arguments: &[&str], input: Option<&str>) {
        if program == "su" {
            self.widen(Effect::Anything);
        }
        let valued = "-o -O --rcfile --init-file";
        let rest = after_options(arguments, valued);
        let options = if program == "su" { arguments } else { arguments.split_at(arguments.len() - rest.len()).0 };
        let script_at = options.iter().position(|option| has_option(&[option], &['c'], "command"));
        let reads_input = rest.is_empty() || rest == ["/dev/stdin"] || has_option(options, &['s'], "");
        match (script_at.and_then(|at| arguments.get(at..)), input) {
            (Some(from_option), _) => self.script(after_options(from_option, valued).first().unwrap_or(&COMPUTED)),
            (None, Some(script)) if reads_input => self.script(script),
            _ if runs_computed(arguments, None) => self.unseen_code(),
            _ => self.widen(Effect::Anything),
        }
    }

    fn find(&mut self, arguments: &[&str]) {
        let rest = arguments.iter().skip_while(|word| is_among(word, "-H -L -P"));
        let roots: Vec<String> =
            rest.take_while(|word| !word.starts_with('-')).map(|root| resolve(&self.folder, root)).collect();
        // A short stand-in for what is found, from the worst of the roots.
        let found = match roots.iter().chain(roots.is_empty().then_some(&self.folder)) {
            roots if roots.clone().any(|root| is_outside(root)) => "/*",
            roots if roots.clone().any(|root| is_unplaced(root)) => COMPUTED,
            _ => "found",
        };
        if arguments.iter().any(|word| word.starts_with("-fprint") || *word == "-fls" || word.starts_with(COMPUTED)) {
            self.widen(Effect::Anything);
        }
        for clause in arguments.split(|word| matches!(*word, ";" | "+")) {
            let action = clause.iter().position(|word| is_among(word, "-exec -execdir -ok -okdir"));
            let (tests, action) = clause.split_at(action.unwrap_or(clause.len()));
            if tests.contains(&"-delete") || action.get(1) == Some(&"rm") {
                self.call(&["rm", "-r", found], None);
            }
            self.call_with(action.get(1..).unwrap_or_default(), "{}", found);
        }
    }
}

/// Whether an interpreter takes its program from a pipe or a substitution.
fn runs_computed(arguments: &[&str], input: Option<&str>) -> bool {
    match operands(arguments).first() {
        Some(script) if *script != "/dev/stdin" && arguments.first() != Some(&"-") => *script == COMPUTED,
        _ => input == Some(COMPUTED),
    }
}
