//! The program from outside, against real servers. All modules share one binary, so that it is linked once.
//!
//! A test runs on either database server unless its name ends in `_on_mariadb` or `_on_mysql`. The latter are ignored
//! by default, and `scripts/test-servers` runs them.

#![cfg(feature = "cli")]

mod bad_input;
mod broker;
mod broker_access;
mod clusters;
mod copy_cascades;
mod copy_faults;
mod copy_guards;
mod copy_migrations;
mod copy_rows;
mod copy_verify;
mod ddl_generator;
mod debezium;
mod debezium_sinks;
mod debezium_values;
mod definitions;
mod endurance;
mod faults;
mod file_kinds;
mod file_sink;
mod fixtures;
mod following;
mod gaps;
mod generated;
mod growth;
mod history;
mod inspection;
mod keys_and_commits;
mod kinesis;
mod load_dumps;
mod load_keys;
mod load_races;
mod load_requests;
mod load_tables;
mod load_values;
mod masks;
mod masks_generated;
mod maxwell;
mod maxwell_monitoring;
mod maxwell_options;
mod mistyped_rules;
mod monitoring;
mod names;
mod pipelines;
mod policy;
mod positions;
mod real_causes;
mod receiver_loss;
mod recorded;
mod redis;
mod remote;
mod rewind;
mod schema_host;
mod sinks;
mod slips;
mod sql_ddl;
mod stalls;
mod statements;
mod stream_repeats;
mod streams;
mod support;
mod takeover;
mod undo;
mod undo_cascades;
mod undo_conflicts;
mod undo_generated;
mod undo_migrations;
mod undo_random;
mod unlogged;
mod unsure_values;
mod values;
