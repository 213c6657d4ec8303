//! Writes the pages as static files, which open without a server.

use std::path::Path;

use custody_plumbing::files;
use custody_store::Order;

use super::view::PageContext;
use super::{Console, case_page};
use crate::Result;
use crate::source::PAGE;
use crate::source::files::ensure_empty;

impl Console {
    /// Writes the list and each call's page, receipt and cases into `out`. Gives the number of calls.
    pub async fn write_site(&self, out: &Path) -> Result<usize> {
        ensure_empty(out, "write the pages into a new directory")?;
        files::create_dir(out.join("r"))?;
        let write = |name: String, text: &str| files::write_unsynced(&out.join(name), text);
        let context =
            PageContext { title: &self.title, root: "../", is_static: true, is_editable: false };
        let (mut lines, mut cursor, mut more) = (Vec::new(), None, true);
        while more {
            let found = self.search.next(&self.source, Order::NewestFirst, cursor, PAGE).await?;
            for (_, entry) in &found.receipts {
                let id = entry.summary.id;
                write(format!("r/{id}.html"), &self.receipt_page(context, entry).await?)?;
                if entry.proof.is_some() {
                    let case = self.case(entry).await?;
                    write(format!("r/{id}.json"), &case.pack.receipt.to_pretty())?;
                    write(format!("r/{id}.case.json"), &case.to_json())?;
                    write(format!("r/{id}.case.html"), &case_page(&case))?;
                }
            }
            lines.extend(self.lines(&found.receipts));
            (cursor, more) = (Some(found.cursor), found.more);
        }
        let calls = lines.len();
        write("style.css".into(), custody_web::STYLESHEET)?;
        write("filter.js".into(), include_str!("../../assets/filter.js"))?;
        write(
            "index.html".into(),
            &self.static_list(PageContext { root: "", ..context }, lines).await?,
        )?;
        Ok(calls)
    }
}
