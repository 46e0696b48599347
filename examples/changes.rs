//! Prints each change of the given binlogs: `cargo run --example changes testdata/values-people/binlog`

fn main() -> binferry::Result<()> {
    for change in binferry::Reader::new(std::env::args_os().skip(1)).changes() {
        let change = change?;
        println!("{} {}.{} at {}", change.operation.name(), change.database, change.table, change.position);
        for (column, value) in change.after.iter() {
            println!("    {column} = {value:?}");
        }
    }
    Ok(())
}
