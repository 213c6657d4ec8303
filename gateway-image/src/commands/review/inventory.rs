//! Prints the result of a command whose answer is only as complete as its source.

use anyhow::Result;
use custody_review::audit::Inventory;

/// Says what the source lacks, and then whether the answer `is_complete`.
pub fn print_result(inventory: &Inventory, is_complete: bool) -> Result<()> {
    let Inventory { leaves, pruned, missing, failed, findings, .. } = inventory;
    if *pruned > 0 {
        outln!("{pruned} of the log's {leaves} leaves were pruned")?;
    }
    if missing + failed > 0 {
        outln!(
            "{missing} of the log's {leaves} leaves are missing, and {failed} entries do not verify"
        )?;
        findings.iter().try_for_each(|finding| outln!("  {finding}"))?;
    }
    let result = match is_complete {
        false => "INCOMPLETE",
        true if *missing > 0 => {
            "COMPLETE only for these files; their store or an export may have more"
        }
        true if !inventory.verified => "COMPLETE, but no signature was checked; give --trust",
        true => "COMPLETE",
    };
    Ok(outln!("RESULT: {result}")?)
}
