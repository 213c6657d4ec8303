//! The paths of a user's key, settings and sessions, and the versioned files kept there.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use custody_evidence::{PrivateKey, Time};
use custody_plumbing::files::{self, FileError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

const VERSION: u32 = 1;

/// A user's home directory.
#[derive(Clone, Debug)]
pub struct Home(pub PathBuf);

impl Home {
    /// `CUSTODY_ATTEST_HOME`, or else the user's own.
    pub fn from_env() -> Result<Self, Error> {
        let chosen = env::var_os("CUSTODY_ATTEST_HOME").filter(|path| !path.is_empty());
        chosen.map(PathBuf::from).or_else(env::home_dir).map(Self).ok_or(Error::NoHome)
    }

    /// The public key that readers of this user's receipts pin.
    pub fn public_key_file(&self) -> PathBuf {
        self.config("attest.pub")
    }

    /// The file to which hooks log their errors, since they must not disturb the agent.
    pub fn error_file(&self) -> PathBuf {
        self.state("attest.log")
    }

    /// The signing key, which is made on first use.
    pub fn key(&self) -> Result<PrivateKey, Error> {
        let path = self.config("attest.key");
        if !path.exists() {
            // Of several hooks that race here one wins, and all go on with its key.
            match files::create(&path, PrivateKey::generate().to_pem().expose()) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
                _ => {}
            }
        }
        let key = PrivateKey::from_pem(&files::read_text(&path)?)
            .map_err(|error| Error::content(&path, error))?;
        let public = key.public().to_pem();
        if files::read_text_if_present(self.public_key_file())?.as_ref() != Some(&public) {
            files::public::replace(self.public_key_file(), public)?;
        }
        Ok(key)
    }

    /// Appends a line to [`Home::error_file`], or to standard error if that fails too.
    pub fn log_error(&self, error: impl fmt::Display) {
        let line = format!("{} {error}\n", Time::now());
        let file = open_to_append(&self.error_file());
        if !file.is_ok_and(|mut file| file.write_all(line.as_bytes()).is_ok()) {
            eprint!("{line}");
        }
    }

    pub(crate) fn config(&self, name: &str) -> PathBuf {
        self.0.join(".config/custody").join(name)
    }

    pub(crate) fn state(&self, name: &str) -> PathBuf {
        self.0.join(".local/state/custody/attest").join(name)
    }

    /// Opens the lock file `name` in the state's directory `directory`. A lock on it ends with the
    /// process that holds it, so none is ever stale.
    pub(crate) fn lock_file(&self, directory: &str, name: &str) -> Result<File, FileError> {
        open_to_append(&self.state(directory).join(name))
    }
}

fn open_to_append(path: &Path) -> Result<File, FileError> {
    files::create_dir(files::parent_of(path))?;
    files::options().create(true).append(true).open(path).map_err(FileError::at("open", path))
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Reads one of our own files, if it is there.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let Some(text) = files::read_text_if_present(path)? else { return Ok(None) };
    match serde_json::from_str(&text) {
        Ok(Versioned { version: VERSION, content }) => Ok(Some(content)),
        Ok(Versioned { version, .. }) => {
            Err(Error::content(path, format!("it is of version {version}; upgrade custody")))
        }
        Err(error) => Err(Error::content(path, format!("{error}; mend or remove the file"))),
    }
}

/// Durably replaces one of our own files.
pub fn save(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(&Versioned { version: VERSION, content });
    Ok(files::replace(path, text.map_err(|error| Error::content(path, error))? + "\n")?)
}

/// The files in a directory whose names end in `suffix`, sorted. A missing directory has none.
pub fn files_in(directory: &Path, suffix: &str) -> Result<Vec<PathBuf>, FileError> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(vec![]),
        entries => entries.map_err(FileError::at("list", directory))?,
    };
    let paths = entries.flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(suffix)).collect();
    paths.sort();
    Ok(paths)
}
