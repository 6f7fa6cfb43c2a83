//! Converts between Unix time and calendar dates, with the C library's time zone rules and formats.

#![expect(unsafe_code)]

/// The fields of a date, which may be out of range. Each index starts at 0, and a week on Sunday.
#[derive(Clone, Copy, Debug, Default)]
pub struct DateFields {
    pub years_since_1900: i32,
    pub month_index: i32,
    pub day: i32,
    pub hour: i32,
    pub minute: i32,
    pub second: i32,
    pub year_day_index: i32,
    pub weekday_index: i32,
    /// Whether daylight saving time applies, if that is known.
    pub is_dst: Option<bool>,
}

impl DateFields {
    /// Brings the fields into their ranges as a local date, and returns its Unix time if that is representable.
    pub fn normalize(&mut self) -> Option<i64> {
        let mut date = Date(libc::tm {
            tm_year: self.years_since_1900,
            tm_mon: self.month_index,
            tm_mday: self.day,
            tm_hour: self.hour,
            tm_min: self.minute,
            tm_sec: self.second,
            tm_isdst: self.is_dst.map_or(-1, i32::from),
            ..create_zeroed_tm()
        });
        // SAFETY: `mktime` accepts any values in these fields.
        let time = unsafe { libc::mktime(&mut date.0) };
        *self = date.get_fields();
        (time != -1).then_some(time)
    }
}

/// A date that the C library has computed, so its fields are in range and its zone name is valid.
pub struct Date(libc::tm);

impl Date {
    /// Returns `None` if the year of `unix_time` is not representable.
    pub fn new(unix_time: i64, is_utc: bool) -> Option<Date> {
        let (convert, mut date) = (if is_utc { libc::gmtime_r } else { libc::localtime_r }, create_zeroed_tm());
        // SAFETY: both pointers are valid.
        let result = unsafe { convert(&unix_time, &mut date) };
        (!result.is_null()).then_some(Date(date))
    }

    pub fn get_fields(&self) -> DateFields {
        let Date(date) = self;
        DateFields {
            years_since_1900: date.tm_year,
            month_index: date.tm_mon,
            day: date.tm_mday,
            hour: date.tm_hour,
            minute: date.tm_min,
            second: date.tm_sec,
            year_day_index: date.tm_yday,
            weekday_index: date.tm_wday,
            is_dst: (date.tm_isdst >= 0).then_some(date.tm_isdst > 0),
        }
    }

    /// Appends the text of `conversion` to `output`. That is at most [`Conversion::MAX_OUTPUT_BYTES`].
    pub fn append_conversion(&self, output: &mut Vec<u8>, conversion: Conversion) {
        let (format, mut text) = (conversion.0, [0u8; Conversion::MAX_OUTPUT_BYTES]);
        // SAFETY: `format` is a C string that C99 defines, `text` has the given size, and the date is valid.
        let length = unsafe { libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr().cast(), &self.0) };
        output.extend_from_slice(&text[..length]);
    }
}

/// A conversion specification of `strftime` that C99 defines, as a C string. Any other is undefined behavior.
#[derive(Clone, Copy)]
pub struct Conversion([u8; 4]);

impl Conversion {
    pub const MAX_OUTPUT_BYTES: usize = 250;

    /// Splits the conversion from the start of `text`, which follows a `%`.
    pub fn parse_prefix(text: &[u8]) -> Option<(Conversion, &[u8])> {
        let (is_defined, format, rest) = match *text {
            [b'E', letter, ref rest @ ..] => (b"cCxXyY".contains(&letter), [b'%', b'E', letter, 0], rest),
            [b'O', letter, ref rest @ ..] => (b"deHImMSuUVwWy".contains(&letter), [b'%', b'O', letter, 0], rest),
            [letter, ref rest @ ..] => {
                (b"aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%".contains(&letter), [b'%', letter, 0, 0], rest)
            }
            [] => return None,
        };
        is_defined.then_some((Conversion(format), rest))
    }
}

fn create_zeroed_tm() -> libc::tm {
    // SAFETY: it consists of integers and a pointer that may be null.
    unsafe { std::mem::zeroed() }
}
