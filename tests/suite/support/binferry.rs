use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::{Process, wait_until};

pub fn fixture(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(case).join("binlog")
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// The program with its settings. Clones share the working folder, and so the state.
#[derive(Clone)]
pub struct Binferry {
    home: Arc<TempDir>,
    settings: BTreeMap<String, OsString>,
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{:.2000}", self.stderr, self.stdout);
        self
    }

    /// The messages of a run that succeeded, without the time of processing.
    #[track_caller]
    pub fn messages(self) -> Vec<Value> {
        let mut messages = json_lines(&self.ok().stdout);
        messages.iter_mut().for_each(|message| _ = message.as_object_mut().unwrap().shift_remove("Ts"));
        messages
    }

    #[track_caller]
    pub fn fails(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!((self.code, self.stderr.matches("ERROR").count()), (Some(code), 1), "{}", self.stderr);
        self.says(phrases)
    }

    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        phrases.iter().for_each(|phrase| assert!(self.stderr.contains(phrase), "no {phrase:?} in: {}", self.stderr));
        self
    }

    #[track_caller]
    pub fn never_says(self, phrases: &[&str]) -> Self {
        phrases.iter().for_each(|phrase| assert!(!self.stderr.contains(phrase), "{phrase:?} in: {}", self.stderr));
        self
    }

    /// The value that an error tells the user to set.
    #[track_caller]
    pub fn advice(&self, setting: &str) -> String {
        self.stderr
            .split_once(&format!("{setting}="))
            .expect(&self.stderr)
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .to_owned()
    }
}

impl Binferry {
    pub fn new() -> Self {
        let home = Arc::new(tempfile::tempdir().unwrap());
        Self { settings: BTreeMap::new(), home: home.clone() }
            .with("TZ", "UTC")
            .with("HOME", home.path())
            .with("EXECUTE_INTERVAL", "0.05")
    }

    /// Polls a folder and prints.
    pub fn on(folder: impl AsRef<OsStr>) -> Self {
        Self::new().with("BINLOG_SOURCE", folder).with("PRODUCER_HOST", "stdout")
    }

    pub fn with(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut copy = self.clone();
        copy.settings.insert(name.to_owned(), value.as_ref().to_owned());
        copy
    }

    /// Takes `NAME=value` pairs that are joined by `;`.
    pub fn with_all(&self, pairs: &str) -> Self {
        pairs
            .split(';')
            .filter_map(|pair| pair.trim().split_once('='))
            .fold(self.clone(), |copy, (name, value)| copy.with(name, value))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn checkpoint(&self) -> String {
        self.text("binferry-state/default/checkpoint.json")
    }

    /// How many messages the saved state counts as confirmed.
    pub fn delivered(&self) -> u64 {
        let saved = serde_json::from_str::<Value>(&self.checkpoint()).unwrap_or_default();
        saved["state"]["delivered"]["count"].as_u64().unwrap_or(0)
    }

    /// The program, behind the words of `wrapper` if there are any.
    pub fn command(&self, wrapper: &[&str]) -> Command {
        let words = [wrapper, &[env!("CARGO_BIN_EXE_binferry")]].concat();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .envs(&self.settings)
            .current_dir(self.home.path());
        command
    }

    pub fn run<A: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = A>) -> Run {
        Run::of(self.command(&["timeout", "150"]).args(arguments))
    }

    pub fn read(&self, path: impl AsRef<OsStr>) -> Run {
        self.run(["read".as_ref(), path.as_ref()])
    }

    pub fn once(&self) -> Run {
        self.run(["--once"])
    }

    /// Runs a script in which `$0` is the program, and the folder `small` is an empty file system of this size.
    pub fn with_small_disk(&self, size: &str, script: &str) -> Run {
        let script = format!("mkdir -p small; mount -t tmpfs -o size={size} none small; {script}");
        Run::of(&mut self.command(&["unshare", "--map-root-user", "--mount", "bash", "-c", &script]))
    }

    /// Starts the poller, which appends to the files `out` and `log`.
    pub fn start(&self) -> Process {
        let append = |name| File::options().append(true).create(true).open(self.path(name)).unwrap();
        Process::start(self.command(&[]).stdout(append("out")).stderr(append("log")))
    }

    /// Starts a command that goes on running. It appends to the file `log`.
    pub fn start_command(&self, name: &str) -> Process {
        let log = File::options().append(true).create(true).open(self.path("log")).unwrap();
        Process::start(self.command(&[]).arg(name).stderr(log))
    }

    #[track_caller]
    pub fn await_log(&self, phrase: &str) {
        wait_until(phrase, || self.text("log").contains(phrase) || self.assert_no_error());
    }

    #[track_caller]
    pub fn await_lines(&self, count: usize) {
        wait_until("more messages", || self.text("out").matches('\n').count() >= count || self.assert_no_error());
    }

    #[track_caller]
    pub fn assert_no_error(&self) -> bool {
        assert!(!self.text("log").contains("ERROR"), "{}", self.text("log"));
        false
    }
}

/// The value of one column in each message's `Data`.
pub fn column(messages: &[Value], name: &str) -> Vec<String> {
    messages.iter().map(|message| message["Data"][name].as_str().unwrap_or("-").to_owned()).collect()
}
