//! The memory map, and with it nearly all of the crate's unsafe code.
//!
//! A file that shrinks under a map raises SIGBUS in whoever reads past its new end. The handler here puts a page of
//! zeros there and marks the map, and nothing that was read from a map is handed on before [`Mapping::is_intact`].
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

pub(super) const CACHE_LINE: u64 = 64;

/// Some bytes of a log, addressed by their offsets in it.
pub struct Mapping {
    base: u64,
    backing: Backing,
}

enum Backing {
    Owned(Vec<u8>),
    // The guard comes first so that it is dropped before the addresses are free for another map.
    Mapped { guard: Option<Guard>, map: Mmap, file: Arc<dyn AsFile>, file_end: u64 },
}

/// A file, or something that keeps one in being.
pub trait AsFile: Send + Sync {
    fn as_file(&self) -> &File;
}

impl AsFile for File {
    fn as_file(&self) -> &File {
        self
    }
}

impl AsFile for tempfile::NamedTempFile {
    fn as_file(&self) -> &File {
        self.as_file()
    }
}

impl Mapping {
    pub fn owned(base: u64, bytes: Vec<u8>) -> Self {
        Self { base, backing: Backing::Owned(bytes) }
    }

    /// Maps `file` from `skip` to its present end. The first mapped byte is at offset `base` of the log.
    pub fn map(file: Arc<dyn AsFile>, skip: u64, base: u64) -> io::Result<Self> {
        let file_end = file.as_file().metadata()?.len();
        let length = usize::try_from(file_end.saturating_sub(skip)).map_err(io::Error::other)?;
        if length == 0 {
            return Ok(Self::owned(base, Vec::new()));
        }
        // SAFETY: servers only append to a binlog and flip one flag in its first event, which is read from a copy.
        // Any other change shows as wrong bytes, which every reader checks, or as the SIGBUS that `Guard` handles.
        let map = unsafe { MmapOptions::new().offset(skip).len(length).map(file.as_file())? };
        Ok(Self { base, backing: Backing::Mapped { guard: Guard::new(&map), map, file, file_end } })
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.backing {
            Backing::Owned(bytes) => bytes,
            Backing::Mapped { map, .. } => map,
        }
    }

    pub fn start(&self) -> u64 {
        self.base
    }

    pub fn end(&self) -> u64 {
        self.base + self.bytes_len()
    }

    pub fn bytes_len(&self) -> u64 {
        self.bytes().len() as u64
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.backing, Backing::Owned(_))
    }

    /// Empty if the range is not wholly inside.
    #[inline]
    pub fn range(&self, start: u64, end: u64) -> &[u8] {
        self.bytes()
            .get(start.wrapping_sub(self.base) as usize..end.wrapping_sub(self.base) as usize)
            .unwrap_or_default()
    }

    /// False if the file has shrunk, so that zeros may have been read in place of its bytes.
    pub fn is_intact(&self) -> bool {
        let Backing::Mapped { guard, file, file_end, .. } = &self.backing else { return true };
        !guard.as_ref().is_some_and(|guard| guard.0.faulted.load(SeqCst))
            && file.as_file().metadata().is_ok_and(|metadata| metadata.len() >= *file_end)
    }

    /// Starts loading these whole lines into the processor's cache.
    #[inline]
    pub(super) fn prefetch(&self, offsets: std::ops::Range<u64>) {
        #[cfg(target_arch = "x86_64")]
        for line in self.range(offsets.start, offsets.end).as_chunks::<{ CACHE_LINE as usize }>().0 {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) };
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = offsets;
    }

    /// The same as [`Self::release`] for a slice of the map. Any other slice, such as a decrypted copy, is left alone.
    pub fn release_bytes(&self, bytes: &[u8]) {
        if let Some(index) = bytes.first().and_then(|first| self.bytes().element_offset(first)) {
            let start = self.base + index as u64;
            self.release(start, start + bytes.len() as u64);
        }
    }

    /// Stops these pages from counting as resident. They can still be read.
    pub fn release(&self, start: u64, end: u64) {
        let Backing::Mapped { map, .. } = &self.backing else { return };
        let inside = |offset: u64| (offset.saturating_sub(self.base) as usize).min(map.len());
        // SAFETY: the map is shared and read-only, so a released page comes back from the file with the same bytes.
        let _ = unsafe {
            map.unchecked_advise_range(UncheckedAdvice::DontNeed, inside(start), inside(end) - inside(start))
        };
    }
}

struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    faulted: AtomicBool,
}

/// Maps beyond this many at once go unguarded; the pipeline holds a few dozen at most.
static SLOTS: [Slot; 512] =
    [const { Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), faulted: AtomicBool::new(false) } }; _];
static PREVIOUS_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Tells the signal handler about one map for as long as it lives.
struct Guard(&'static Slot);

impl Guard {
    fn new(map: &[u8]) -> Option<Self> {
        PREVIOUS_HANDLER.get_or_init(install_handler);
        let addresses = map.as_ptr_range();
        let slot =
            SLOTS.iter().find(|slot| slot.start.compare_exchange(0, addresses.start.addr(), SeqCst, SeqCst).is_ok())?;
        slot.faulted.store(false, SeqCst);
        slot.end.store(addresses.end.addr(), SeqCst);
        Some(Self(slot))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        PAGE_SIZE.store(libc::sysconf(libc::_SC_PAGESIZE) as usize, SeqCst);
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

extern "C" fn on_bus_error(_signal: libc::c_int, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`. Only atomics and system calls are used, and the page that is replaced
    // lies in a live map of ours, since the faulting thread is reading it.
    unsafe {
        let address = (*info).si_addr();
        if let Some(slot) =
            SLOTS.iter().find(|slot| (slot.start.load(SeqCst)..slot.end.load(SeqCst)).contains(&address.addr()))
        {
            slot.faulted.store(true, SeqCst);
            let size = PAGE_SIZE.load(SeqCst);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            if libc::mmap(address.map_addr(|at| at - at % size), size, libc::PROT_READ, flags, -1, 0)
                != libc::MAP_FAILED
            {
                return;
            }
        }
        // Not ours: the fault repeats on return, and meets the handler that was there before.
        libc::sigaction(libc::SIGBUS, PREVIOUS_HANDLER.get().unwrap_or(&std::mem::zeroed()), std::ptr::null_mut());
    }
}
