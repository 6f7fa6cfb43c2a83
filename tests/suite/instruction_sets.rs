//! What `ffi.target` says of each instruction set, against what the GNU assembler encodes and qemu does.

mod cross {
    use std::path::Path;

    use crate::command::{run, trufa};
    use crate::tools;

    /// For each CPU: a C expression for the displacement in the branch at `branch`, the branch's mnemonic, and `probe`.
    /// That makes a call, whose callee stores the saved address and how far the stack pointer has moved.
    const PROBES: [(&str, &str, &str); 6] = [
        (
            "(signed char)branch[1]",
            "jmp",
            "mov %rsp, %rdx; call callee; returns_to: ret
             callee: mov (%rsp), %rax; mov %rax, (%rdi); sub %rsp, %rdx; mov %rdx, 8(%rdi); ret",
        ),
        (
            "(signed char)branch[1]",
            "jmp",
            "mov 4(%esp), %ecx; mov %esp, %edx; call callee; returns_to: ret
             callee: mov (%esp), %eax; mov %eax, (%ecx); sub %esp, %edx; mov %edx, 4(%ecx); ret",
        ),
        (
            "(word & 0xffffff) * 4",
            "b",
            "mov r3, lr; mov r2, sp; bl callee; returns_to: bx r3
             callee: str lr, [r0]; sub r2, r2, sp; str r2, [r0, #4]; bx lr",
        ),
        (
            "(word & 0x3ffffff) * 4",
            "b",
            "mov x3, x30; mov x2, sp; bl callee; returns_to: ret x3
             callee: mov x1, sp; sub x2, x2, x1; stp x30, x2, [x0]; ret",
        ),
        (
            "word & 0x3fffffc",
            "b",
            "mflr 6; mr 5, 1; bl callee; returns_to: mtlr 6; blr
             callee: mflr 4; stw 4, 0(3); subf 5, 1, 5; stw 5, 4(3); blr",
        ),
        (
            "(word & 0x3fffff) * 4",
            "ba",
            "mov %o7, %o3; mov %sp, %o2; call callee; nop; returns_to: jmp %o3 + 8; nop
             callee: stx %o7, [%o0]; sub %o2, %sp, %o2; retl; stx %o2, [%o0 + 8]",
        ),
    ];

    /// Prints the facts as the script below does.
    const OBSERVE: &str = r#"#include <stdio.h>
        extern unsigned char branch[], after_branch[], after_nop[], landing[], returns_to[];
        void probe(long *);
        int main(void) {
          unsigned word = *(unsigned *)branch, one = 1;
          long seen[2], origin = landing - (DISPLACEMENT) - branch, size = after_branch - branch;
          probe(seen);
          (void)word;
          if (size == after_nop - after_branch) printf("RISC %ld ", size); else printf("CISC nil ");
          if (origin == size) printf("end"); else printf(origin ? "start+%ld" : "start", origin);
          printf(" %ld %s", (long)returns_to - seen[0], seen[1] ? "true" : "false");
          printf(" %s %s\n", *(char *)&one ? "little" : "big", (char)-1 < 0 ? "true" : "false");
        }"#;

    const CLAIM: &str = "local t = require 'ffi'.target(...)
        print(('%s %s %s %s %s %s %s'):format(t.category, t.instruction_width, t.branch_origin,
          t.return_address_offset, t.call_pushes_return_address, t.byte_order, t.char_is_signed))";

    #[test]
    #[ignore = "needs cross compilers and qemu-user"]
    fn branches_and_calls_are_as_described() {
        let folder = tools::empty_folder(Path::new(env!("CARGO_TARGET_TMPDIR")), "instruction-sets");
        for (cpu, (displacement, jump, probe)) in tools::EMULATED.iter().zip(PROBES) {
            let text = format!(
                ".globl branch, after_branch, after_nop, landing, returns_to, probe
                 .type probe, %function
                 .balign 4
                 probe: {probe}
                 .balign 4
                 branch: {jump} 1f; after_branch: nop; after_nop: .skip 64; 1: landing: nop
                 .section .note.GNU-stack, \"\"\n"
            );
            std::fs::write(folder.join("probe.s"), text).unwrap();
            let observed = cpu.run(&folder, &OBSERVE.replace("DISPLACEMENT", displacement), &[folder.join("probe.s")]);
            assert_eq!(run(trufa().args(["-", cpu.target]), CLAIM).stdout, observed, "{}", cpu.target);
        }
    }
}
