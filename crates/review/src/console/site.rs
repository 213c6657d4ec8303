//! The pages as files, to be opened with no server.

use std::fs;
use std::path::Path;

use custody_plumbing::files;
use custody_store::Order;

use super::view::Frame;
use super::{Console, case_page};
use crate::source::PAGE;
use crate::{Error, Result};

impl Console {
    /// Writes the list and each call's page, receipt and cases into `out`. Gives the number of calls.
    pub async fn write_site(&self, out: &Path) -> Result<usize> {
        // Pages left from a wider search would be handed on unseen.
        if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::Unfit(format!(
                "{} is not empty; write the pages into a new directory",
                out.display()
            )));
        }
        files::create_dir(out.join("r"))?;
        let write = |name: String, text: &str| files::write_unsynced(&out.join(name), text);
        let frame = Frame { title: &self.title, root: "../", is_static: true, is_editable: false };
        let (mut lines, mut cursor, mut more) = (Vec::new(), None, true);
        while more {
            let found = self.search.next(&self.source, Order::NewestFirst, cursor, PAGE).await?;
            for (_, entry) in &found.receipts {
                let id = entry.summary.id;
                write(format!("r/{id}.html"), &self.receipt_page(frame, entry).await?)?;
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
        write("index.html".into(), &self.whole_index(Frame { root: "", ..frame }, lines).await?)?;
        Ok(calls)
    }
}
