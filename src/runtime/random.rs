//! Blackman and Vigna's xoshiro256**, seeded and scaled so that a seed gives the numbers it gives in `lua5.4`.

#[derive(Clone, Copy)]
pub struct Generator([u64; 4]);

impl Generator {
    pub fn new((first, second): (i64, i64)) -> Generator {
        let mut generator = Generator([first as u64, 0xff, second as u64, 0]);
        for _ in 0..16 {
            generator.bits();
        }
        generator
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        let [a, b, c, d] = self.0;
        self.0 = [a ^ d ^ b, b ^ c ^ a, c ^ a ^ b << 17, (d ^ b).rotate_left(45)];
        b.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub extern "C" fn float(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..=highest`: draws just enough bits, again until they fit.
    #[inline]
    pub extern "C" fn up_to(&mut self, highest: u64) -> u64 {
        let mask = u64::MAX.checked_shr(highest.leading_zeros()).unwrap_or(0);
        loop {
            let candidate = self.bits() & mask;
            if candidate <= highest {
                return candidate;
            }
        }
    }
}
