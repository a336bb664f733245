//! Walks a script's syntax tree to find every command and redirection, and follows each command through the programs
//! that only run another one.

use tree_sitter::Node;

use super::findings::{Effect, Findings, Risk};
use super::syntax::{MAX_BYTES, hides_substitution, is_too_long, parse};
use super::words::{
    COMPUTED, after_options, children, field, has_option, has_unknown_start, is_among, is_outside_project, operands,
    resolve, text, values,
};
use super::{danger, git, reading};

/// Levels of syntax, wrappers and nested scripts together.
const MAX_DEPTH: usize = 100;
const UNPARSED: Risk = Risk::Unknown("it could not be parsed");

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

pub fn examine(line: &str) -> Findings {
    let mut examiner = Examiner::default();
    examiner.script(line);
    if examiner.downloads && examiner.runs_unseen_code {
        examiner.note(Risk::Dangerous("runs code straight from the network"));
    }
    examiner.findings
}

/// What is known so far while a line is walked from left to right.
#[derive(Default)]
struct Examiner {
    findings: Findings,
    parsed_bytes: usize,
    depth: usize,
    /// Where relative paths start. A `cd` within the project is not followed, since it may have failed.
    folder: String,
    enclosing_functions: Vec<String>,
    in_pipeline: bool,
    downloads: bool,
    runs_unseen_code: bool,
}

impl Examiner {
    /// Records a risk, and the effect that it implies.
    fn note(&mut self, risk: Risk) {
        self.findings.risk = self.findings.risk.max(risk);
        if risk != Risk::Ordinary {
            self.widen(if matches!(risk, Risk::Unknown(_)) { Effect::Anything } else { Effect::Builds });
        }
    }

    fn widen(&mut self, effect: Effect) {
        self.findings.effect = self.findings.effect.max(effect);
    }

    fn unseen_code(&mut self) {
        self.runs_unseen_code = true;
        self.note(Risk::Unknown("what it runs is computed"));
    }

    /// Runs `step` one level down, unless that is too deep.
    fn deeper(&mut self, step: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            return self.note(Risk::Unknown("it is nested too deeply"));
        }
        self.depth += 1;
        step(self);
        self.depth -= 1;
    }

    fn script(&mut self, source: &str) {
        self.parsed_bytes += source.len();
        if self.parsed_bytes > MAX_BYTES || is_too_long(source) {
            return self.note(Risk::Unknown("it is too long"));
        }
        if source.contains(COMPUTED) {
            self.unseen_code();
        }
        let source = source.replace(COMPUTED, "${computed}");
        let Some(tree) = parse(&source) else { return self.note(UNPARSED) };
        if tree.root_node().has_error() {
            self.note(UNPARSED);
        }
        self.visit(tree.root_node(), &source, &[]);
    }

    /// The grammar attaches `redirects` to a whole statement, though they belong to its last command.
    fn visit(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) {
        let written = text(node, source);
        let was_in_pipeline = self.in_pipeline;
        let functions = self.enclosing_functions.len();
        match node.kind() {
            "command" => self.command(node, source, redirects),
            "file_redirect" => self.file_redirect(node, source),
            "heredoc_redirect" if hides_substitution(node, source) => self.note(UNPARSED),
            "word" | "regex" if written.contains('`') || written.contains("$(") => self.note(UNPARSED),
            "variable_assignment" => self.assignment(written),
            "pipeline" => self.in_pipeline = true,
            "function_definition" => {
                self.widen(Effect::Anything);
                self.enclosing_functions.extend(values(&field(node, "name"), source));
            }
            _ => {}
        }
        let parts = children(node);
        let own_redirects: Vec<Node<'_>> =
            parts.iter().copied().filter(|part| part.kind().ends_with("_redirect")).collect();
        for (index, part) in parts.iter().enumerate() {
            let handed_down = match node.kind() {
                "redirected_statement" if index == 0 => own_redirects.as_slice(),
                "list" | "pipeline" | "negated_command" if index + 1 == parts.len() => redirects,
                _ => &[],
            };
            self.deeper(|examiner| examiner.visit(*part, source, handed_down));
        }
        self.in_pipeline = was_in_pipeline;
        self.enclosing_functions.truncate(functions);
    }

    fn command(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) {
        let mut nodes = [field(node, "name"), field(node, "argument")].concat();
        let mut input = self.in_pipeline.then(|| COMPUTED.to_owned());
        for redirect in field(node, "redirect").iter().chain(redirects) {
            // Arguments written after a redirection are parsed as part of it.
            nodes.extend(field(*redirect, "destination").into_iter().skip(1).chain(field(*redirect, "argument")));
            for part in children(*redirect).into_iter().filter(Node::is_named) {
                match (redirect.kind(), part.kind()) {
                    (_, "heredoc_body") => input = Some(text(part, source).to_owned()),
                    ("herestring_redirect", _) | (_, "process_substitution") => input = values(&[part], source).pop(),
                    _ => {}
                }
            }
        }
        let words = values(&nodes, source);
        let is_recursive = words.first().is_some_and(|name| self.enclosing_functions.contains(name));
        if is_recursive && (self.in_pipeline || node.next_sibling().is_some_and(|next| next.kind() == "&")) {
            self.note(Risk::Dangerous("starts processes without end"));
        }
        self.call(&words.iter().map(String::as_str).collect::<Vec<_>>(), input.as_deref());
    }

    fn file_redirect(&mut self, node: Node<'_>, source: &str) {
        let Some(operator) = children(node).iter().map(Node::kind).find(|kind| kind.contains('>')) else { return };
        let Some(target) = values(&field(node, "destination"), source).into_iter().next() else { return };
        let is_descriptor = operator == ">&" && target.parse::<u32>().is_ok();
        if !is_descriptor && !is_among(&target, "/dev/null /dev/stdout /dev/stderr") {
            self.widen(Effect::Anything);
            self.note(danger::of_writing(&self.folder, &target));
        }
    }

    /// Variables such as `PATH` and `GIT_PAGER` can make a reading command run something else.
    fn assignment(&mut self, written: &str) {
        let name = written.split('=').next().unwrap_or_default();
        if name.contains(char::is_uppercase) && !is_among(name, "LANG LC_ALL TZ NO_COLOR COLUMNS") {
            self.widen(Effect::Builds);
        }
    }

    /// `input` is the command's standard input, where the line itself supplies it.
    fn call(&mut self, words: &[&str], input: Option<&str>) {
        self.deeper(|examiner| examiner.follow(words, input));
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
                } else if is_outside_project(&target) || has_unknown_start(&target) {
                    self.folder = target;
                }
            }
            _ => {
                self.downloads |= is_among(program, "curl wget fetch nc");
                if is_among(program, "python python3 perl ruby node php source .") && runs_computed(arguments, input) {
                    self.unseen_code();
                }
                if program == "git" {
                    self.findings.pushes |= git::pushes(arguments);
                    self.findings.makes_commits |= git::makes_commits(arguments);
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

    /// As `call`, with `marker` replaced in each word, as `xargs` and `find -exec` do.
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
        let mut roots: Vec<String> =
            rest.take_while(|word| !word.starts_with('-')).map(|root| resolve(&self.folder, root)).collect();
        if roots.is_empty() {
            roots.push(self.folder.clone());
        }
        // One path that is as risky as anything that can be found below the roots.
        let found = if roots.iter().any(|root| is_outside_project(root)) {
            "/*"
        } else if roots.iter().any(|root| has_unknown_start(root)) {
            COMPUTED
        } else {
            "found"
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
