//! Lists the raw events of the given binlogs: `cargo run --example events testdata/values-people/binlog`

fn main() -> binferry::Result<()> {
    for event in binferry::Reader::new(std::env::args_os().skip(1)).events()? {
        let event = event?;
        println!("{}:{} {} ({} bytes)", event.file, event.offset, event.name, event.body.len());
    }
    Ok(())
}
