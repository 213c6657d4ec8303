//! Parses a Markdown file of this repository into its headings, links and code blocks.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::repository;

/// What tests need of a page.
#[derive(Default)]
pub struct Page {
    /// Its file.
    pub path: PathBuf,
    /// The texts of its headings.
    pub headings: Vec<String>,
    /// Where its links and images lead.
    pub links: Vec<String>,
    /// The code within its sentences and tables.
    pub spans: Vec<String>,
    /// Its fenced blocks.
    pub blocks: Vec<Block>,
}

/// A fenced block.
pub struct Block {
    /// Its file and line, for messages.
    pub place: String,
    /// The heading above it.
    pub heading: String,
    /// The first word after the fence.
    pub language: String,
    /// Its contents.
    pub text: String,
    marks: Vec<String>,
}

impl Page {
    /// The page at a path in this repository.
    pub fn read(path: &str) -> Self {
        Self::at(&repository(path))
    }

    /// The README and its neighbours, the manual, and the pages of the examples and of these tests.
    pub fn all() -> Vec<Self> {
        let entries = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let dirs = [".", "docs", "docs/reference", "e2e"].map(repository).into_iter();
        let dirs = dirs.chain(entries(repository("examples")).map(|example| example.path()));
        let files = dirs.flat_map(entries).map(|entry| entry.path());
        let pages = files.filter(|path| path.extension().is_some_and(|end| end == "md"));
        pages.map(|path| Self::at(&path)).collect()
    }

    /// The page in a file.
    pub fn at(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let mut words = String::new();
        for (event, span) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(words.clone()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    let line = text[..span.start].lines().count() + 1;
                    page.blocks.push(page.empty_block(&info, line));
                    words.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().expect("blocks are fenced").text.clone_from(&words);
                }
                Event::Code(code) => {
                    words += &code;
                    page.spans.push(code.into());
                }
                Event::Text(more) => words += &more,
                _ => {}
            }
        }
        page
    }

    /// The last shell block under `heading`.
    pub fn script(&self, heading: &str) -> &Block {
        let found = self.blocks.iter().rfind(|it| it.heading == heading && it.language == "sh");
        found.unwrap_or_else(|| panic!("{:?} has no commands under {heading:?}", self.path))
    }

    /// Whether `#anchor` leads to one of its headings, as GitHub names them.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        self.headings.iter().any(|heading| {
            let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            kept.to_lowercase().replace(' ', "-") == anchor
        })
    }

    fn empty_block(&self, info: &str, line: usize) -> Block {
        let mut words = info.split_whitespace().map(str::to_owned);
        Block {
            place: format!("{}:{line}", self.path.display()),
            heading: self.headings.last().cloned().unwrap_or_default(),
            language: words.next().unwrap_or_default(),
            text: String::new(),
            marks: words.collect(),
        }
    }
}

impl Block {
    /// The value of the mark `name=value` after its fence.
    pub fn mark(&self, name: &str) -> Option<&str> {
        self.marks.iter().find_map(|mark| mark.strip_prefix(name)?.strip_prefix('='))
    }

    /// Its commands, each on one line. In a `console` block, those are the lines after a prompt.
    pub fn commands(&self) -> Vec<String> {
        let joined = self.text.replace("\\\n", "").replace("|\n", "|");
        let lines = joined.lines().filter_map(|line| match &*self.language {
            "sh" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        });
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
    }

    /// Its JSON. Members without braces round them count as an object.
    pub fn json(&self) -> serde_json::Value {
        let text =
            if self.text.starts_with('"') { &format!("{{{}}}", self.text) } else { &self.text };
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{}: {error}", self.place))
    }
}
