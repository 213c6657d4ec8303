//! Finds the workspace's programs, the tools that `setup/` installed, and the test data.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// One of the workspace's programs, from the same build as the caller.
pub fn binary(name: &str) -> PathBuf {
    let caller = env::current_exe().expect("the running program has a path");
    let beside = caller.ancestors().skip(1).take(2).map(|directory| directory.join(name));
    beside.into_iter().find(|path| path.is_file()).unwrap_or_else(|| panic!("{name} is not built"))
}

/// The `custody` program.
pub fn custody() -> Command {
    Command::new(binary("custody"))
}

/// Something that a script in `setup/` installed, such as `node/bin/node`.
pub fn installed(path: &str) -> PathBuf {
    let cache = env::var_os("CUSTODY_E2E_CACHE").expect("e2e/run starts these tests");
    let path = Path::new(&cache).join(path);
    assert!(path.exists(), "no script in e2e/setup has installed {}", path.display());
    path
}

/// A script under `peers/`, such as `python/agent.py`, with the packages of its directory.
pub fn python(script: &str) -> Command {
    let (environment, _) = script.split_once('/').expect("the script is named with its directory");
    let mut command = Command::new(installed(&format!("{environment}/bin/python")));
    command.arg(repository("e2e/peers").join(script)).env("PYTHONUNBUFFERED", "1");
    command
}

/// A JavaScript or TypeScript file under `peers/`, such as `oidc/provider.ts`, run by Node 22.
pub fn node(script: &str) -> Command {
    let mut command = Command::new(installed("node/bin/node"));
    command.arg(repository("e2e/peers").join(script));
    command
}

/// A path in the outside test data. The caller's test has `vectors` in its name or its module's,
/// by which `e2e/run` leaves it out when there is no such data.
pub fn vectors(path: &str) -> PathBuf {
    Path::new(&env::var_os("CUSTODY_VECTORS").expect("CUSTODY_VECTORS is set")).join(path)
}
