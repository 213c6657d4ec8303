//! Appends to a log and verifies its answers; witnesses, monitors and exports it.
