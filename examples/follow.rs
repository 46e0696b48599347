//! Follows a folder until a row is deleted: `cargo run --example follow testdata/values-people/binlog`

use std::ops::ControlFlow;
use std::time::Duration;

use binferry::{Operation, Reader};

fn main() -> binferry::Result<()> {
    Reader::new(std::env::args_os().skip(1)).follow(Duration::from_secs(1), |change| {
        println!("{} {} {}", change.id, change.operation.name(), change.table);
        if change.operation == Operation::Delete { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}
