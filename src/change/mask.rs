//! What stands in for a value that must not leave.

use std::sync::Arc;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::plain_text::plain_bytes;
use crate::binlog::value::Value;

#[derive(Clone)]
pub enum Mask {
    Drop,
    Blank,
    /// It has taken in the key, and each value gets a copy.
    Hash(Arc<Hmac<Sha256>>),
}

/// ASCII text.
pub enum Replacement {
    Stars,
    Digest(const_hex::Buffer<32>),
}

impl Mask {
    pub fn hash(key: &[u8]) -> Self {
        Self::Hash(Arc::new(Hmac::new_from_slice(key).expect("HMAC takes a key of any length")))
    }

    /// `None` for NULL, which stays as it is.
    pub fn replacement(&self, value: Value) -> Option<Replacement> {
        let Self::Hash(keyed) = self else { return (value != Value::Null).then_some(Replacement::Stars) };
        let digest = Hmac::clone(keyed).chain_update(plain_bytes(value)?).finalize().into_bytes();
        let mut digits = const_hex::Buffer::new();
        digits.format(digest.as_ref());
        Some(Replacement::Digest(digits))
    }
}

/// All hashes of a run have the same key.
impl PartialEq for Mask {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl Replacement {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Stars => "***",
            Self::Digest(digits) => digits.as_str(),
        }
    }
}
