//! What a gateway is told to do: its Cedar policy, and its [`settings`] as plain data. Nothing here does I/O.

pub mod settings;
