//! A library whose unmangled symbols are found through its debug info.

pub mod inner {
    #[repr(C)]
    pub struct Pair {
        first: f32,
        second: f32,
    }

    #[unsafe(no_mangle)]
    pub static LIMIT: u32 = 9;

    #[unsafe(no_mangle)]
    pub extern "C" fn scale_sum(pair: Pair, factor: f32) -> f32 {
        (pair.first + pair.second) * factor
    }

    #[unsafe(export_name = "negate_integer")]
    pub extern "C" fn negate(value: i32) -> i32 {
        value.wrapping_neg()
    }
}
