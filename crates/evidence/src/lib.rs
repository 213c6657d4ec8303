//! Keys, canonical JSON, grants, receipts, Merkle proofs and their checks, without I/O.
