//! The host's machine code as text: AMD64's in Intel syntax, and AArch64's as words.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};

use super::origins::{Commentary, Origins};

/// Prints instructions as every listing does.
pub fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    formatter
}

/// Lists `code` with one instruction on a line, each after its offset. The constants that follow the instructions,
/// which start at the lowest address that an instruction reads, are listed as words. `lines` has a comment for
/// each origin.
pub fn disassemble(code: &[u8], origins: &Origins, lines: &[String]) -> String {
    let (mut formatter, mut commentary) = (formatter(), Commentary::new(lines));
    let (mut text, mut end) = (String::new(), code.len());
    if cfg!(target_arch = "aarch64") {
        for (offset, &word) in (0..).step_by(4).zip(code.as_chunks().0) {
            commentary.write(origins.starting_at(offset), &mut text);
            text += &format!("{offset:5x}: .inst {:#010x}\n", u32::from_le_bytes(word));
        }
        return text;
    }
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        if instruction.next_ip() as usize > end {
            break;
        }
        // `lea` takes the address of a jump table, and those lie among the instructions.
        if instruction.is_ip_rel_memory_operand() && instruction.mnemonic() != Mnemonic::Lea {
            let target = instruction.ip_rel_memory_address();
            end = end.min(if target > instruction.ip() { target as usize } else { end });
        }
        commentary.write(origins.starting_at(instruction.ip()), &mut text);
        text += &format!("{:5x}: ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    for (index, word) in code[end..].chunks(8).enumerate() {
        let digits: String = word.iter().rev().map(|byte| format!("{byte:02x}")).collect();
        text += &format!("{:5x}: .quad 0x{digits}\n", end + index * 8);
    }
    text
}
