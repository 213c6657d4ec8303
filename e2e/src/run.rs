//! Running a program to its end.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::process::Command;

/// How a program ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status, or -1 if a signal ended it.
    pub code: i32,
    /// What it wrote to standard output.
    pub stdout: String,
    /// What it wrote to standard error.
    pub stderr: String,
}

/// Short ways to run a [`Command`].
pub trait Run {
    /// Gives the program `text` as its standard input.
    fn input(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    /// Runs the program, which may fail.
    fn finish(&mut self) -> Finished;

    /// Runs the program, which must succeed, and returns its output.
    #[track_caller]
    fn ok(&mut self) -> String;
}

impl Run for Command {
    fn input(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().expect("a temporary file can be made");
        file.write_all(text.as_ref()).and_then(|()| file.rewind()).expect("the input is written");
        self.stdin(file)
    }

    fn finish(&mut self) -> Finished {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        Finished {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    fn ok(&mut self) -> String {
        let Finished { code, stdout, stderr } = self.finish();
        assert_eq!(code, 0, "{self:?}\n{stdout}{stderr}");
        stdout
    }
}

/// `command`, run by a shell that has first run `script`, such as a `ulimit`.
pub fn after_shell(script: &str, command: &Command) -> Command {
    launched_by(&["sh", "-c", &format!(r#"{script} && exec "$0" "$@""#)], command)
}

/// `command`, run by a program that takes a command line after its own, such as `unshare`.
pub fn launched_by(launcher: &[impl AsRef<OsStr>], command: &Command) -> Command {
    let mut outer = Command::new(&launcher[0]);
    outer.args(&launcher[1..]);
    outer.arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.get_current_dir().into_iter().for_each(|dir| _ = outer.current_dir(dir));
    outer
}
