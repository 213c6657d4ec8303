//! The Merkle log: sequencer, storage, HTTP API, tenants and signer.
