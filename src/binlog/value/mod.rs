//! From the bytes of one cell to the value that SELECT shows.

mod codec;
pub mod decimal;
mod decoded;
pub mod json;
pub mod json_sql;
mod printed;
mod spelling;
mod temporal;

pub use codec::{Codec, LOST_CHARACTER, Labels, Scratch, SureText, Width};
pub use decoded::Value;
pub use printed::Printed;
use spelling::{POWERS_OF_TEN, two_digits, write_digits};
pub use spelling::{write_float, write_uuid};
pub use temporal::Temporal;
