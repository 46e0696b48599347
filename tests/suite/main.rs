//! The program from outside, against real servers. All modules share one binary, so that it is linked once.

mod bad_input;
mod broker;
mod ddl_generator;
mod faults;
mod file_kinds;
mod fixtures;
mod gaps;
mod generated;
mod inspection;
mod maxwell;
mod monitoring;
mod names;
mod policy;
mod remote;
mod sinks;
mod slips;
mod statements;
mod support;
mod undo;
mod values;
