//! The server's character sets, converted to UTF-8 exactly as the server converts them.

mod catalog;
mod gb18030;
mod legacy;

pub use catalog::Charset;
pub use legacy::general_ci_weight;
