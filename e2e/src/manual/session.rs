//! Runs the shell blocks of the manual's pages in one shell, as a reader would.

use std::io::{self, PipeWriter, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{Block, Page, merge};
use crate::{Server, binary, free_port, repository, wait_until};

/// The ports that the manual's servers listen on. A session takes free ones in their place.
const PORTS: [&str; 9] = ["8080", "8787", "8788", "8789", "8790", "8791", "8792", "8793", "8794"];
/// What the shell prints after each command, before its exit status.
const PROMPT: &str = "\n<exit status> ";

/// `sh`, with `custody` on its `PATH` and no cluster in reach.
pub fn shell() -> Command {
    let (ours, path) = (binary("custody").with_file_name(""), env::var_os("PATH"));
    let path = [ours].into_iter().chain(path.iter().flat_map(env::split_paths));
    let mut shell = Command::new("sh");
    shell.env("PATH", env::join_paths(path).expect("the directories can be joined"));
    shell.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    shell
}

/// A shell in a directory of its own, which is also its home. Dropping it ends all that it started.
pub struct Session {
    shell: Server,
    keyboard: PipeWriter,
    dir: TempDir,
    ports: [String; PORTS.len()],
    /// What the last shell block printed.
    printed: String,
}

impl Session {
    /// A session that has followed the quickstart, from which the other pages go on.
    pub fn after_quickstart() -> Self {
        let dir = TempDir::new().expect("a temporary directory can be made");
        symlink(repository("examples"), dir.path().join("examples")).expect("a link can be made");
        let (input, keyboard) = io::pipe().expect("a pipe can be made");
        let mut shell = shell();
        shell.stdin(input).current_dir(&dir).envs([("HOME", dir.path()), ("TMPDIR", dir.path())]);
        let (shell, ports) = (Server::spawn(&mut shell), PORTS.map(|_| free_port().to_string()));
        let mut session = Self { shell, keyboard, dir, ports, printed: String::new() };
        session.follow(&Page::read("docs/quickstart.md"), &[]);
        session
    }

    /// Does what the page says. Of the blocks marked `needs=`, it takes those whose need is in `has`.
    pub fn follow(&mut self, page: &Page, has: &[&str]) {
        let can_do = |block: &&Block| block.mark("needs").is_none_or(|need| has.contains(&need));
        for block in page.blocks.iter().filter(can_do) {
            if let Some(name) = block.mark("file") {
                self.write(name, &block.text);
            } else if let Some(name) = block.mark("add") {
                let text = fs::read_to_string(self.path(name)).expect("the file is there");
                let mut document = serde_json::from_str(&text).expect("the file holds JSON");
                merge(&mut document, block.json());
                self.write(name, &document.to_string());
            } else if block.language == "sh" {
                let outputs =
                    block.commands().into_iter().map(|line| self.run(&line, &block.place));
                self.printed = outputs.collect();
            } else if block.language == "text" {
                self.expect(block);
            }
        }
    }

    /// Runs one command of `place`, which must end as its comment says, and returns what it printed.
    pub fn run(&mut self, line: &str, place: &str) -> String {
        let (line, start) = (self.on_free_ports(line), self.shell.output().len());
        let (command, comment) = line.split_once(" # ").unwrap_or((&line, ""));
        let expected = comment.strip_prefix("exits ").map_or("0", |rest| &rest[..1]);
        let output = wait_until(&format!("`{command}` of {place} succeeds"), || {
            let (output, status) = self.enter(command);
            let is_done = status == expected;
            assert!(
                is_done || comment.starts_with("repeat"),
                "{place}: `{command}` exits {status}"
            );
            is_done.then_some(output)
        });
        if command.trim_end().ends_with('&') {
            wait_until(&format!("`{command}` of {place} listens"), || {
                let said = self.shell.output().split_off(start);
                assert!(!said.contains("error: "), "{place}: `{command}` does not start");
                said.contains("listens on").then_some(())
            });
        }
        output
    }

    /// A path in the session's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn enter(&mut self, command: &str) -> (String, String) {
        let start = self.shell.output().len();
        writeln!(self.keyboard, "{{ {command}\n}} </dev/null; echo \"{PROMPT}$?\"")
            .expect("the shell reads on");
        wait_until(&format!("`{command}` ends"), || {
            assert!(self.shell.is_running(), "`{command}` ended the shell");
            let said = self.shell.output().split_off(start);
            let (output, rest) = said.split_once(PROMPT)?;
            Some((output.to_owned(), rest.split_once('\n')?.0.to_owned()))
        })
    }

    /// The lines of `block` must have been printed, in their order. `…` stands for anything.
    fn expect(&self, block: &Block) {
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let (printed, shown) = (words(&self.printed), self.on_free_ports(&block.text));
        shown.split(['\n', '…']).map(words).fold(printed.as_str(), |rest, piece| {
            let missing = || panic!("{}: {piece:?} is not in\n{}", block.place, self.printed);
            rest.split_once(&piece).unwrap_or_else(missing).1
        });
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), self.on_free_ports(text)).expect("the file can be written");
    }

    fn on_free_ports(&self, text: &str) -> String {
        let pieces = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
        let replaced = pieces.map(|piece| {
            let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
            let found = PORTS.iter().position(|port| *port == word);
            found.map_or(piece.to_owned(), |at| piece.replace(word, &self.ports[at]))
        });
        replaced.collect()
    }
}
