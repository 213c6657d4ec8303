//! What all pages have in common.

use custody_evidence::Time;
use custody_evidence::receipt::Status;
use uuid::Uuid;

use crate::explain::Checked;

/// Where a page stands among the others.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub title: &'a str,
    /// The way from this page to the top.
    pub root: &'a str,
    pub is_static: bool,
    pub is_editable: bool,
}

impl Frame<'_> {
    pub fn home(&self) -> String {
        format!("{}{}", self.root, if self.is_static { "index.html" } else { "" })
    }

    pub fn receipt(&self, id: Uuid) -> String {
        format!("{}r/{id}{}", self.root, if self.is_static { ".html" } else { "" })
    }
}

/// A verdict in a few words. It has a mark as well as a colour, for those who cannot tell colours apart.
#[derive(Clone)]
pub struct Sign {
    /// The class: `ok`, `warn`, `bad` or `muted`.
    pub tone: &'static str,
    pub text: String,
    pub detail: String,
}

impl Sign {
    pub fn new(tone: &'static str, text: impl ToString, detail: impl ToString) -> Self {
        Self { tone, text: text.to_string(), detail: detail.to_string() }
    }

    pub fn of(checked: &Checked) -> Self {
        match checked {
            Checked::Unchecked => Self::new("muted", "not checked", ""),
            Checked::Pending => Self::new("warn", "not logged yet", ""),
            Checked::Report(report) if report.ok() => Self::new("ok", "verified", ""),
            Checked::Report(_) => Self::new("bad", "NOT VERIFIED", ""),
        }
    }

    pub fn is_failure(&self) -> bool {
        self.tone == "bad"
    }

    /// Takes the green off a sign that stands beside a failure.
    pub fn mute(&mut self) {
        if self.tone == "ok" {
            self.tone = "muted";
        }
    }

    pub fn mark(&self) -> char {
        match self.tone {
            "ok" => '✓',
            "warn" => '!',
            "bad" => '✗',
            _ => '–',
        }
    }
}

pub fn tone(status: Option<Status>) -> &'static str {
    match status {
        Some(Status::Executed) => "ok",
        Some(Status::Denied) => "bad",
        Some(_) => "warn",
        None => "muted",
    }
}

pub fn clock(time: Time) -> String {
    time.timestamp().strftime("%F %T").to_string()
}
