//! Decryption of the events that follow a Start_encryption event.

use std::ops::Range;
use std::sync::Arc;

use aes::cipher::consts::U16;
use aes::cipher::inout::InOutBuf;
use aes::cipher::{BlockCipher, BlockDecrypt, BlockDecryptMut, BlockEncrypt, InnerIvInit, KeyInit, StreamCipherCore};
use aes::{Aes128, Aes192, Aes256};
use nom::Parser;
use nom::number::complete::{le_u8, le_u32};
use serde::{Deserialize, Serialize};

use super::event::{HEADER_LEN, Header};
use super::{Decoded, Malformed, bytes};

const BLOCK: usize = 16;
/// Encryption starts after this many bytes of an event.
const CLEAR_LEN: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Cbc,
    Ctr,
}

/// All that decryption needs but the key, so it is safe to store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encryption {
    pub key_version: u32,
    pub nonce: [u8; 12],
    /// The file does not record it; the reader tries both.
    pub mode: Mode,
}

impl Encryption {
    pub fn parse(body: &[u8]) -> Decoded<Self> {
        let (rest, (scheme, key_version)) = (le_u8, le_u32).parse(body)?;
        if scheme != 1 {
            return Err(Malformed::because(format!("the encryption scheme {scheme} is unknown")));
        }
        let mut nonce = [0; 12];
        nonce.copy_from_slice(bytes(rest, 12)?.1);
        Ok(Self { key_version, nonce, mode: Mode::Cbc })
    }
}

#[derive(Clone)]
pub struct Cipher {
    pub encryption: Encryption,
    schedule: KeySchedule,
}

#[derive(Clone)]
enum KeySchedule {
    Bits128(Arc<Aes128>),
    Bits192(Arc<Aes192>),
    Bits256(Arc<Aes256>),
}

impl Cipher {
    /// `None` unless the key has 16, 24 or 32 bytes.
    pub fn new(encryption: Encryption, key: &[u8]) -> Option<Self> {
        let schedule = match key.len() {
            16 => KeySchedule::Bits128(Aes128::new(key.into()).into()),
            24 => KeySchedule::Bits192(Aes192::new(key.into()).into()),
            32 => KeySchedule::Bits256(Aes256::new(key.into()).into()),
            _ => return None,
        };
        Some(Self { encryption, schedule })
    }

    /// Restores the event stored at file offset `offset` into `out`.
    pub fn decrypt(&self, stored: &[u8], offset: u64, out: &mut Vec<u8>) -> Decoded<()> {
        if stored.len() < HEADER_LEN {
            return Err(Malformed::TOO_SHORT);
        }
        out.clear();
        out.extend_from_slice(stored);
        self.decrypt_in_place(out, offset);
        Ok(())
    }

    /// The same for the header alone, which lies in the first block.
    pub fn decrypt_header(&self, stored: &[u8], offset: u64) -> Option<Header> {
        let mut start = [0; CLEAR_LEN + BLOCK];
        let length = stored.len().min(start.len());
        start[..length].copy_from_slice(&stored[..length]);
        self.decrypt_in_place(start.get_mut(..length.max(HEADER_LEN))?, offset);
        Header::parse(&start[..length])
    }

    fn decrypt_in_place(&self, event: &mut [u8], offset: u64) {
        const LENGTH: Range<usize> = 9..13;
        let mut iv = [0; BLOCK];
        iv[..12].copy_from_slice(&self.encryption.nonce);
        iv[12..].copy_from_slice(&(offset as u32).to_le_bytes());
        // The length stays in clear, so the server moves the timestamp out of its way before encrypting.
        let (clear, encrypted) = event.split_at_mut(CLEAR_LEN);
        let displaced = LENGTH.start - CLEAR_LEN..LENGTH.end - CLEAR_LEN;
        clear.swap_with_slice(&mut encrypted[displaced.clone()]);
        match &self.schedule {
            KeySchedule::Bits128(aes) => transform(&**aes, self.encryption.mode, &iv, encrypted),
            KeySchedule::Bits192(aes) => transform(&**aes, self.encryption.mode, &iv, encrypted),
            KeySchedule::Bits256(aes) => transform(&**aes, self.encryption.mode, &iv, encrypted),
        }
        clear.swap_with_slice(&mut encrypted[displaced]);
    }
}

#[inline]
fn transform<Aes>(aes: &Aes, mode: Mode, iv: &[u8; BLOCK], bytes: &mut [u8])
where
    Aes: BlockCipher<BlockSize = U16> + BlockEncrypt + BlockDecrypt,
{
    let mut rest = InOutBuf::from(bytes);
    if mode == Mode::Cbc {
        let (blocks, partial) = rest.into_chunks();
        cbc::Decryptor::inner_iv_init(aes, iv.into()).decrypt_blocks_inout_mut(blocks);
        rest = partial;
    }
    // CBC's last partial block is masked with the encrypted IV, which is what the first block of CTR does.
    if !rest.is_empty() {
        ctr::CtrCore::<_, ctr::flavors::Ctr128BE>::inner_iv_init(aes, iv.into()).apply_keystream_partial(rest);
    }
}
