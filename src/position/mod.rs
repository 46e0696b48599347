//! Every way of saying "where" in a log, and the rules that compare them.

mod bound;

pub use bound::Bound;
