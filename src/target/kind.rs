//! Machine kinds: the shapes of the operands of AMD64 code.
//!
//! A kind says how many bytes an operand has, what its elements are and which registers hold it.
//! It says nothing about sign, which belongs to the instruction.

use std::fmt;

/// The register file that holds a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegisterClass {
    /// `rax` to `r15`.
    General,
    /// `xmm`, `ymm` and `zmm`, which also hold single floats.
    Vector,
    /// `k0` to `k7`.
    Mask,
}

macro_rules! kinds {
    ($($name:ident: $size:literal, $element:ident, $class:ident;)*) => {
        /// A scalar, a vector named by its bits and element, or a mask named by its bits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kind {
            $($name,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Kind] = &[$(Kind::$name,)*];

            /// Its size in bytes.
            pub const fn size(self) -> usize {
                match self {
                    $(Kind::$name => $size,)*
                }
            }

            /// The kind of a vector's elements. A scalar or a mask is its own element.
            pub const fn element(self) -> Kind {
                match self {
                    $(Kind::$name => Kind::$element,)*
                }
            }

            /// The registers that hold it.
            pub const fn class(self) -> RegisterClass {
                match self {
                    $(Kind::$name => RegisterClass::$class,)*
                }
            }
        }
    };
}

kinds! {
    Byte: 1, Byte, General;
    Word: 2, Word, General;
    Dword: 4, Dword, General;
    Qword: 8, Qword, General;
    Single: 4, Single, Vector;
    Double: 8, Double, Vector;

    V32Byte: 4, Byte, Vector;
    V32Word: 4, Word, Vector;
    V64Byte: 8, Byte, Vector;
    V64Word: 8, Word, Vector;
    V64Dword: 8, Dword, Vector;

    V128Byte: 16, Byte, Vector;
    V128Word: 16, Word, Vector;
    V128Dword: 16, Dword, Vector;
    V128Qword: 16, Qword, Vector;
    V128Single: 16, Single, Vector;
    V128Double: 16, Double, Vector;

    V256Byte: 32, Byte, Vector;
    V256Word: 32, Word, Vector;
    V256Dword: 32, Dword, Vector;
    V256Qword: 32, Qword, Vector;
    V256Single: 32, Single, Vector;
    V256Double: 32, Double, Vector;

    V512Byte: 64, Byte, Vector;
    V512Word: 64, Word, Vector;
    V512Dword: 64, Dword, Vector;
    V512Qword: 64, Qword, Vector;
    V512Single: 64, Single, Vector;
    V512Double: 64, Double, Vector;

    Mask8: 1, Mask8, Mask;
    Mask16: 2, Mask16, Mask;
    Mask32: 4, Mask32, Mask;
    Mask64: 8, Mask64, Mask;
}

impl Kind {
    /// How many elements it has: 1 for a scalar or a mask.
    pub const fn length(self) -> usize {
        self.size() / self.element().size()
    }

    /// The vector of `size` bytes whose elements are `self`, if the machine has one.
    pub fn vector(self, size: usize) -> Option<Kind> {
        let fits = |kind: &Kind| kind.element() == self && kind.size() == size && kind.length() > 1;
        Kind::ALL.iter().copied().find(fits)
    }

    /// The narrowest mask with a bit for each of `lanes`.
    pub fn mask(lanes: usize) -> Option<Kind> {
        let fits = |kind: &Kind| kind.class() == RegisterClass::Mask && kind.size() * 8 >= lanes;
        Kind::ALL.iter().copied().find(fits)
    }

    /// Its letter in dumps.
    pub const fn letter(self) -> char {
        match (self, self.class(), self.size()) {
            (Kind::Byte, ..) => 'b',
            (Kind::Word, ..) => 'w',
            (Kind::Dword, ..) => 'd',
            (Kind::Qword, ..) => 'q',
            (Kind::Single, ..) => 'S',
            (Kind::Double, ..) => 'D',
            (_, RegisterClass::Mask, _) => 'k',
            (_, _, 64) => 'z',
            (_, _, 32) => 'y',
            (_, _, 16) => 'x',
            _ => 'v',
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.letter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_follow_size_and_class() {
        let letters: String = Kind::ALL.iter().map(|kind| kind.letter()).collect();
        assert_eq!(letters, "bwdqSDvvvvvxxxxxxyyyyyyzzzzzzkkkk");
    }

    #[test]
    fn vectors_are_found_by_element_and_size() {
        assert_eq!(Kind::Double.vector(64), Some(Kind::V512Double));
        assert_eq!(Kind::Word.vector(4), Some(Kind::V32Word));
        assert_eq!(Kind::Dword.vector(4), None);
        assert_eq!(Kind::Single.vector(8), None);
        assert_eq!(Kind::V256Word.length(), 16);
        assert_eq!(Kind::V256Single.element(), Kind::Single);
        assert_eq!(Kind::Double.class(), RegisterClass::Vector);
        assert_eq!(Kind::mask(16), Some(Kind::Mask16));
        assert_eq!(Kind::mask(65), None);
    }
}
