//! Keys, grants, and the commands that check receipts.

mod grants;
mod privacy;
mod verifying;
