//! A worker's job: verifies a chunk's events and turns them into changes for an emitter.

mod chunk;
mod context;
mod ddl;
mod decoder;
mod loaded;
mod logged;
mod plan;
mod query;
mod recipes;
mod row_reader;
mod rows;
mod shared_plans;
mod statements;
mod tables;

pub use decoder::Decoder;

pub use loaded::emit_loaded;
pub use shared_plans::SharedPlans;
