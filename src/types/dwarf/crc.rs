//! The CRC-32 of IEEE 802.3, which `.gnu_debuglink` uses.

const REVERSED_POLYNOMIAL: u32 = 0xedb8_8320;

/// Uses slicing-by-8, since a debug file can have hundreds of megabytes.
pub fn compute_crc32(bytes: &[u8]) -> u32 {
    // `tables[n][byte]` is the remainder of `byte` followed by `n` zero bytes.
    let shift_bit = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * REVERSED_POLYNOMIAL);
    let tables: [[u32; 256]; 8] =
        std::array::from_fn(|n| std::array::from_fn(|byte| (0..8 * (n + 1)).fold(byte as u32, shift_bit)));
    let (words, rest) = bytes.as_chunks::<8>();
    let crc = words.iter().fold(u32::MAX, |crc, &word| {
        let word = (u64::from_le_bytes(word) ^ u64::from(crc)).to_be_bytes();
        tables.iter().zip(word).fold(0, |sum, (table, byte)| sum ^ table[usize::from(byte)])
    });
    !rest.iter().fold(crc, |crc, &byte| (crc >> 8) ^ tables[0][usize::from(crc as u8 ^ byte)])
}

#[test]
fn crc32_matches_the_standard_check_value() {
    assert_eq!((compute_crc32(b""), compute_crc32(b"123456789")), (0, 0xcbf4_3926));
}
