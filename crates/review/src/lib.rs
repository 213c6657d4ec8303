//! The auditor's side: search, explain, simulate, export and the console.
