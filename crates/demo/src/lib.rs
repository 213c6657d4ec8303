//! A sample shop, and a tour of Custody in front of it.

mod shop;

pub use shop::Shop;
