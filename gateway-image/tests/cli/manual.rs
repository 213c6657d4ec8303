//! The manual: its sessions run, its samples load, and its links lead somewhere.

use std::fs;

use custody_api::{AgentGrant, CustodyLog, CustodyPolicy};
use custody_config::Config;
use custody_e2e::manual::{Block, Page, Session, merge};
use custody_e2e::repository;
use custody_evidence::trust::Trust;
use custody_policy::Policy;
use serde_json::{Value, json};

use crate::scratch::Scratch;

/// What a block may need beyond `custody` and a shell. CONTRIBUTING.md says which tests run those.
const NEEDS: [&str; 6] = ["checkout", "cluster", "postgres", "s3", "tools", "yours"];

#[test]
fn the_quickstart_runs_as_it_is_written() {
    let session = Session::after_quickstart();
    assert!(session.path("evidence/summary.csv").exists());
}

#[test]
fn the_other_pages_go_on_from_the_quickstart_as_they_are_written() {
    let runs_here = |block: &Block| block.language == "sh" && block.mark("needs").is_none();
    let mut pages = Page::all();
    pages.retain(|page| page.blocks.iter().any(runs_here) && !page.path.ends_with("quickstart.md"));
    assert!(pages.len() >= 6);
    pages.iter().for_each(|page| Session::after_quickstart().follow(page, &[]));
}

fn follow(page: &str) {
    let scratch = Scratch::new();
    scratch.write("page.md", page);
    Session::after_quickstart().follow(&Page::at(&scratch.path("page.md")), &[]);
}

#[test]
#[should_panic(expected = "page.md:1: `custody verify receipts` exits 2")]
fn a_stale_command_is_named() {
    follow("```sh\ncustody verify receipts\n```\n");
}

#[test]
#[should_panic(expected = "page.md:4: \"refunded\" is not in")]
fn a_stale_output_is_named() {
    follow("```sh\ncustody --version\n```\n```text\ncustody … refunded\n```\n");
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || Page::at(&target).has_anchor(anchor)) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 50, "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page_of_the_manual() {
    let links = Page::read("README.md").links;
    for page in Page::all() {
        let Ok(name) = page.path.strip_prefix(repository("docs")) else { continue };
        assert!(links.contains(&format!("docs/{}", name.display())), "{name:?}");
    }
}

#[test]
fn every_path_that_the_contributing_guide_names_exists() {
    let spans = Page::read("CONTRIBUTING.md").spans;
    let first_words = spans.iter().filter_map(|span| span.split(' ').next());
    let is_path =
        |word: &&str| word.contains('/') || word.ends_with(".rs") || word.ends_with(".toml");
    let (found, missing): (Vec<_>, Vec<_>) =
        first_words.filter(is_path).partition(|path| repository(path).exists());
    assert!(missing.is_empty() && found.len() > 30, "{missing:#?}");
}

#[test]
fn every_sample_loads() {
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    let faults =
        blocks.filter_map(|block| Some(format!("{}: {:#}", block.place, load(&block).err()?)));
    assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
}

fn load(block: &Block) -> anyhow::Result<()> {
    let is_known = block.mark("needs").is_none_or(|need| NEEDS.contains(&need));
    anyhow::ensure!(is_known, "a block needs one of {NEEDS:?}");
    let file = ["is", "add", "file"].into_iter().find_map(|mark| block.mark(mark));
    match (&*block.language, file) {
        ("cedar", _) => drop(Policy::compile(&block.text)?),
        ("json", Some("gateway.json")) => load_config(block.json())?,
        ("json", Some("upstream")) => load_config(json!({"upstreams": [block.json()]}))?,
        ("json", Some("trust.json")) => drop(Trust::parse(&block.text)?),
        ("json", Some("witness.json")) => {
            serde_json::from_value::<custody_log_client::witness::Config>(block.json())?.check()?;
        }
        ("json", Some(_)) => drop(block.json()),
        ("json", None) => anyhow::bail!("say what it is, with is=, add= or file="),
        ("yaml", None) => {
            serde_saphyr::from_multiple(&block.text)?.into_iter().try_for_each(load_resource)?;
        }
        ("yaml", Some(_)) => drop(serde_saphyr::from_str::<Value>(&block.text)?),
        _ => {}
    }
    Ok(())
}

/// `members` as part of the quickstart's config.
fn load_config(members: Value) -> anyhow::Result<()> {
    let (blocks, scratch) = (Page::read("docs/quickstart.md").blocks, Scratch::new());
    let whole = blocks.iter().find(|block| block.mark("file") == Some("gateway.json"));
    let mut config = whole.unwrap().json();
    merge(&mut config, members);
    scratch.write("gateway.json", config.to_string());
    Ok(Config::read(&scratch.path("gateway.json")).map(drop)?)
}

/// `fields` as part of the resource of their kind in examples/refunds.
fn load_resource(fields: Value) -> anyhow::Result<()> {
    let whole = |file: &str| {
        let text = fs::read_to_string(repository("examples/refunds").join(file)).unwrap();
        let mut resource = serde_saphyr::from_str(&text).unwrap();
        merge(&mut resource, fields.clone());
        resource
    };
    match fields["kind"].as_str() {
        Some("CustodyPolicy") => {
            drop(serde_json::from_value::<CustodyPolicy>(whole("policy.yaml"))?)
        }
        Some("AgentGrant") => drop(serde_json::from_value::<AgentGrant>(whole("grant.yaml"))?),
        Some("CustodyLog") => drop(serde_json::from_value::<CustodyLog>(whole("log.yaml"))?),
        _ => anyhow::bail!("name its kind, or say what else it is with is="),
    }
    Ok(())
}
