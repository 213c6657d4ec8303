//! A sample shop, and a tour of Custody in front of it.

mod shop;
mod tour;

pub use shop::Shop;
pub use tour::tour;
