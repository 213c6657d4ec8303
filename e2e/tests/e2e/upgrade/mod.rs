//! Tests in which the last release's program writes a store, and this version takes it over.

mod sealed_data;
