//! Every way of saying "where" in a log, and the rules that compare them.

mod binlog_name;
mod bookmark;
mod bound;
mod gtid_set;
mod intervals;

pub use binlog_name::BinlogName;
pub use bookmark::{Bookmark, Coordinates, GtidCoverage, Position};
pub use bound::Bound;
pub use gtid_set::GtidSet;
