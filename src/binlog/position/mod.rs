//! Every way of saying "where" in a log, and the rules that compare them.

mod binlog_name;
mod bookmark;
mod bound;
mod cluster_place;
mod coordinates;
mod gtid_set;
mod intervals;
mod range;

pub use binlog_name::BinlogName;
pub use bookmark::{Anchor, Bookmark, GtidCoverage, Position};
pub use bound::Bound;
pub use bound::local_time;
pub use cluster_place::{ClusterId, ClusterPlace};
pub use coordinates::Coordinates;
pub use gtid_set::{GtidSet, parse_gtid};
pub use range::{EventRange, Extent, Side, StartSide};
