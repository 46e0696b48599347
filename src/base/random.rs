//! Numbers that no other process, and no later run, will have.

pub fn number() -> u64 {
    getrandom::u64().expect("Linux always has random bytes")
}

pub fn id() -> String {
    format!("{:016x}", number())
}
