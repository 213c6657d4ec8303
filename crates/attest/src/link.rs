//! Builds the link to a verifier's page for a receipt.

use std::path::Path;
use std::process::Command;

use url::{Url, form_urlencoded};

use crate::Sealed;

/// A verifier's page for one receipt.
pub struct Link<'a> {
    page: String,
    sealed: &'a Sealed,
    /// Where the reader's browser can load the receipt.
    source: Option<Url>,
}

impl<'a> Link<'a> {
    /// The page of the verifier at `base`, into which the reader pastes the receipt.
    pub fn new(base: &str, sealed: &'a Sealed) -> Self {
        Self { page: format!("{base}/verify/{}", sealed.digest), sealed, source: None }
    }

    /// If `root` is in a checkout from GitHub, lets the page load the receipt from its branch.
    pub fn with_source(mut self, root: &Path) -> Self {
        self.source = raw_file(root, &self.sealed.path());
        self
    }

    /// The address.
    pub fn url(&self) -> String {
        let Some(source) = &self.source else { return self.page.clone() };
        let query: String = form_urlencoded::byte_serialize(source.as_str().as_bytes()).collect();
        format!("{}?from={query}", self.page)
    }

    /// One line for a pull request's description.
    pub fn markdown(&self) -> String {
        format!("Session receipt: [verify]({}) · {} · signed", self.url(), self.sealed.counts())
    }
}

fn raw_file(root: &Path, path: &str) -> Option<Url> {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").arg("-C").arg(root).args(arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let repository = github_repository(&git(&["config", "--get", "remote.origin.url"])?)?;
    let branch = git(&["symbolic-ref", "--short", "HEAD"])?;
    let directory = git(&["rev-parse", "--show-prefix"])?;
    let mut url = Url::parse("https://raw.githubusercontent.com").ok()?;
    url.path_segments_mut()
        .ok()?
        .extend(format!("{repository}/{branch}/{directory}{path}").split('/'));
    Some(url)
}

/// The `owner/name` of a GitHub remote, without any credentials in its URL.
fn github_repository(remote: &str) -> Option<String> {
    let url = Url::parse(&remote.replacen("git@github.com:", "ssh://github.com/", 1)).ok()?;
    let path = url.path().trim_matches('/');
    (url.host_str() == Some("github.com"))
        .then(|| path.strip_suffix(".git").unwrap_or(path).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_gives_its_repository_and_never_its_token() {
        for remote in [
            "git@github.com:o/r.git",
            "https://me:token@github.com/o/r",
            "ssh://git@github.com/o/r.git/",
        ] {
            assert_eq!(github_repository(remote).as_deref(), Some("o/r"), "{remote}");
        }
        assert_eq!(github_repository("https://github.com.example/o/r"), None);
    }
}
