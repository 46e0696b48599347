//! Decryption of the events that follow a Start_encryption event.

use nom::Parser;
use nom::number::complete::{le_u8, le_u32};
use openssl::cipher::{Cipher as Aes, CipherRef};
use openssl::cipher_ctx::CipherCtx;
use openssl::error::ErrorStack;
use serde::{Deserialize, Serialize};

use super::event::HEADER_LEN;
use super::{Decoded, Malformed, bytes};

const BLOCK: usize = 16;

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
    /// 16, 24 or 32 bytes.
    pub key: Vec<u8>,
}

impl Cipher {
    /// Restores the event stored at file offset `offset` into `out`.
    pub fn decrypt(&self, stored: &[u8], offset: u64, out: &mut Vec<u8>) -> Decoded<()> {
        if stored.len() < HEADER_LEN {
            return Err(Malformed::TOO_SHORT);
        }
        let mut iv = [0; BLOCK];
        iv[..12].copy_from_slice(&self.encryption.nonce);
        iv[12..].copy_from_slice(&(offset as u32).to_le_bytes());
        // The length stays in clear, so the server moves the timestamp into its place before encrypting.
        out.clear();
        out.extend_from_slice(stored);
        out.copy_within(0..4, 9);
        out.extend_from_slice(&[0; BLOCK]);
        self.transform(&iv, &mut out[4..]).map_err(|error| Malformed::library("AES", error))?;
        out.truncate(stored.len());
        out.copy_within(9..13, 0);
        out[9..13].copy_from_slice(&stored[9..13]);
        Ok(())
    }

    /// `buffer` has one spare block at its end, which OpenSSL's in-place interface asks for.
    fn transform(&self, iv: &[u8; BLOCK], buffer: &mut [u8]) -> Result<(), ErrorStack> {
        let (cbc, ctr): (&CipherRef, &CipherRef) = match self.key.len() {
            16 => (Aes::aes_128_cbc(), Aes::aes_128_ctr()),
            24 => (Aes::aes_192_cbc(), Aes::aes_192_ctr()),
            _ => (Aes::aes_256_cbc(), Aes::aes_256_ctr()),
        };
        let length = buffer.len() - BLOCK;
        let in_blocks = if self.encryption.mode == Mode::Cbc { length - length % BLOCK } else { 0 };
        // CBC's last partial block is masked with the encrypted IV, which is what the first block of CTR does.
        for (algorithm, mut range) in [(cbc, 0..in_blocks), (ctr, in_blocks..length)] {
            if range.is_empty() {
                continue;
            }
            let mut context = CipherCtx::new()?;
            context.decrypt_init(Some(algorithm), Some(&self.key), Some(iv))?;
            context.set_padding(false);
            while !range.is_empty() {
                // OpenSSL counts in a C int.
                let step = range.len().min(1 << 30);
                context.cipher_update_inplace(&mut buffer[range.start..range.start + step + BLOCK], step)?;
                range.start += step;
            }
        }
        Ok(())
    }
}
