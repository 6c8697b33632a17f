//! Lets `cargo test` run the README's example, in this folder.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
