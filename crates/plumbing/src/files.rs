//! Reading files, and writing them so that a power cut loses nothing.
