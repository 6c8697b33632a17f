//! Rows and streams, below the operators.

mod collection;
mod hashing;
mod narrowing;
mod storage;
mod streams;
