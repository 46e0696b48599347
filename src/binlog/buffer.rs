//! Buffers that are used again and again.

pub const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// Empties a buffer, and gives back what a large event has made it take.
///
/// Do this before dropping a large buffer too. glibc serves all sizes up to the largest block that was freed from heaps
/// of each thread's own, which it then keeps.
pub fn shrink_buffer(buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.shrink_to(KEPT_BUFFER_BYTES);
}
