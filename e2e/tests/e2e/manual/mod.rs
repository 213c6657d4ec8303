//! The manual's commands that need more than a shell, and completion in real shells.

mod completions;

use custody_e2e::manual::{Block, Page, Session};
use custody_e2e::{Postgres, installed};

const AT_HAND: [&str; 2] = ["postgres", "tools"];

#[test]
fn the_pages_run_as_they_are_written_with_postgres_and_other_tools() {
    let postgres = Postgres::start();
    let needs_more = |block: &Block| block.mark("needs").is_some_and(|it| AT_HAND.contains(&it));
    let mut pages = Page::all();
    pages.retain(|page| page.blocks.iter().any(needs_more));
    assert!(pages.len() >= 3);
    for (number, page) in pages.iter().enumerate() {
        let (url, python) = (postgres.database(&format!("page{number}")), installed("python/bin"));
        let mut session = Session::after_quickstart();
        session
            .run(&format!("export DATABASE_URL={url} PATH={}:$PATH", python.display()), "set-up");
        session.follow(page, &AT_HAND);
    }
}
